#include "backends/cpu/processor_features.h"

#include <algorithm>
#include <fstream>

#ifdef __x86_64__
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>
#else
#include <sys/auxv.h>
#endif

#include "backends/cpu/amx_permission.h"
#include "core/fork.h"

namespace tercel::cpu {

#ifdef __x86_64__
namespace {

// From Linux 5.16's <asm/prctl.h>, which older systems lack.
constexpr int kGetSupportedStates = 0x1021;
constexpr int kRequestState = 0x1023;
constexpr int kAmxTileDataState = 18;

bool has_amx() {
  constexpr unsigned kTileInt8AndBfloat16 = 1U << 22 | 1U << 24 | 1U << 25;  // CPUID leaf 7: AMX-BF16, -TILE, -INT8.
  unsigned edx = 0;
  unsigned unused = 0;
  __get_cpuid_count(7, 0, &unused, &unused, &unused, &edx);
  uint64_t states = 0;
  return (edx & kTileInt8AndBfloat16) == kTileInt8AndBfloat16 &&
         syscall(SYS_arch_prctl, kGetSupportedStates, &states) == 0 && (states >> kAmxTileDataState & 1) != 0;
}

}  // namespace
#endif

std::vector<std::string_view> processor_features() {
  std::vector<std::string_view> features;
  const auto note = [&](std::string_view name, auto present) {
    if (present) {
      features.push_back(name);
    }
  };
#ifdef __x86_64__
  // clang 14 cannot ask by name for AVX-VNNI, nor for F16C, which is older than AVX2.
  unsigned eax = 0;
  unsigned unused = 0;
  __get_cpuid_count(7, 1, &eax, &unused, &unused, &unused);
  note("avx2", __builtin_cpu_supports("avx2"));
  note("fma", __builtin_cpu_supports("fma"));
  note("avxvnni", eax & bit_AVXVNNI);
  note("avx512f", __builtin_cpu_supports("avx512f"));
  note("avx512dq", __builtin_cpu_supports("avx512dq"));
  note("avx512bw", __builtin_cpu_supports("avx512bw"));
  note("avx512vl", __builtin_cpu_supports("avx512vl"));
  note("avx512vnni", __builtin_cpu_supports("avx512vnni"));
  note("bf16", __builtin_cpu_supports("avx512bf16"));
  note("amx", has_amx());
#else
  note("neon", getauxval(AT_HWCAP) & HWCAP_ASIMD);
  note("fp16", getauxval(AT_HWCAP) & HWCAP_ASIMDHP);
  note("dotprod", getauxval(AT_HWCAP) & HWCAP_ASIMDDP);
  note("i8mm", getauxval(AT_HWCAP2) & HWCAP2_I8MM);
  note("bf16", getauxval(AT_HWCAP2) & HWCAP2_BF16);
#endif
  return features;
}

bool request_amx_permission() {
#ifdef __x86_64__
  const ForkGuard guard;
  static const bool withheld = has_amx() && syscall(SYS_arch_prctl, kRequestState, kAmxTileDataState) != 0;
  return !withheld;
#else
  return true;  // Only emulated tiles can ask, and they need none.
#endif
}

int multiplier_lanes() {
#ifdef __x86_64__
  return __builtin_cpu_is("amdfam19h") ? 8 : 16;  // Zen 4 runs AVX-512 as two 256-bit halves.
#else
  return 4;
#endif
}

int64_t second_level_cache_bytes() {
  const ForkGuard guard;
  static const int64_t bytes = [] {
    int64_t kibibytes = 512;
    std::ifstream("/sys/devices/system/cpu/cpu0/cache/index2/size") >> kibibytes;
    return std::clamp<int64_t>(kibibytes, 128, 2048) << 10;  // A larger one is shared by several cores.
  }();
  return bytes;
}

}  // namespace tercel::cpu
