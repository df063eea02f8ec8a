#include "backends/cpu/kernel_sets.h"

#include <cstdlib>

#ifdef __x86_64__
#include <cpuid.h>
#endif

#include "backends/cpu/kernels/kernels.h"
#include "core/errors.h"

namespace tercel::cpu {

namespace generic {
extern const Kernels kKernels;
}
namespace avx2 {
extern const Kernels kKernels, kVnniKernels;
}
namespace avx512 {
extern const Kernels kKernels, kVnniKernels;
}

#ifdef __x86_64__
namespace {

// clang 14 cannot ask for it by name.
bool has_avx_vnni() {
  unsigned eax = 0;
  unsigned unused = 0;
  return __get_cpuid_count(7, 1, &eax, &unused, &unused, &unused) != 0 && (eax & bit_AVXVNNI) != 0;
}

}  // namespace
#endif

std::string_view name_of(const Kernels& kernels) {
  return kernels.name;
}

std::vector<const Kernels*> available_kernels() {
  std::vector<const Kernels*> sets{&generic::kKernels};
#ifdef __x86_64__
  // F16C is older than both, and clang 14 cannot ask for it.
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    sets.push_back(&avx2::kKernels);
    if (has_avx_vnni()) {
      sets.push_back(&avx2::kVnniKernels);
    }
  }
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512vl")) {
    sets.push_back(&avx512::kKernels);
    if (__builtin_cpu_supports("avx512vnni")) {
      sets.push_back(&avx512::kVnniKernels);
    }
  }
#endif
  return sets;
}

const Kernels& select_kernels() {
  const std::vector<const Kernels*> sets = available_kernels();
  const char* requested = std::getenv("TERCEL_ISA");
  if (requested == nullptr || *requested == '\0') {
    return *sets.back();
  }
  for (const Kernels* kernels : sets) {
    if (name_of(*kernels) == requested) {
      return *kernels;
    }
  }
  fail(ErrorKind::InvalidArgument, "TERCEL_ISA is {}, but the instruction sets of this processor are: {}",
       quote(requested), join(sets, [](const Kernels* kernels) { return kernels->name; }));
}

}  // namespace tercel::cpu
