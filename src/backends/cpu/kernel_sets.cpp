#include "backends/cpu/kernel_sets.h"

#include <algorithm>
#include <cstdlib>

#include "backends/cpu/kernels/kernels.h"
#include "backends/cpu/processor_features.h"
#include "core/errors.h"
#include "core/fork.h"

namespace tercel::cpu {

namespace generic {
extern const Kernels kKernels;
}
namespace avx2 {
extern const Kernels kKernels;
extern const WordProduct kByteProduct;
}  // namespace avx2
namespace avx512 {
extern const Kernels kKernels;
extern const WordProduct kByteProduct;
}  // namespace avx512
namespace avx512_bf16 {
extern const Bfloat16Kernels kBfloat16;
}
namespace amx {
extern const MatrixKernels kMatrices;
}
namespace neon_bf16 {
extern const Bfloat16Kernels kBfloat16;
}
namespace neon {
extern const Kernels kKernels;
}
namespace neon_fp16 {
extern const RealKernels<Half> kReals;
}
namespace neon_dot {
extern const WordProduct kByteProduct;
}
namespace neon_i8mm {
extern const WordProduct kByteProduct;
}

namespace {

struct KernelSet {
  Kernels kernels;
  std::vector<std::string_view> needs;
};

/// From the plainest to the best.
std::vector<KernelSet> compiled_sets() {
  // It changes nothing unless it is asked for, so it does not make a set of its own.
  const bool has_bfloat16 = std::ranges::count(processor_features(), "bf16") > 0;
  return {
      {generic::kKernels, {}},
#ifdef __x86_64__
      {avx2::kKernels, {"avx2", "fma"}},
      {extended(avx2::kKernels, "avx2_vnni", &avx2::kByteProduct), {"avx2", "fma", "avxvnni"}},
      {avx512::kKernels, {"avx512f", "avx512dq", "avx512bw", "avx512vl"}},
      {extended(avx512::kKernels, "avx512_vnni", &avx512::kByteProduct, nullptr,
                has_bfloat16 ? &avx512_bf16::kBfloat16 : nullptr),
       {"avx512f", "avx512dq", "avx512bw", "avx512vl", "avx512vnni"}},
      {extended(avx512::kKernels, "amx", &avx512::kByteProduct, nullptr, &avx512_bf16::kBfloat16, &amx::kMatrices),
       {"avx512f", "avx512dq", "avx512bw", "avx512vl", "avx512vnni", "bf16", "amx"}},
#else
      {neon::kKernels, {"neon"}},
      {extended(neon::kKernels, "neon_fp16", nullptr, &neon_fp16::kReals), {"neon", "fp16"}},
      {extended(neon::kKernels, "neon_dot", &neon_dot::kByteProduct, &neon_fp16::kReals), {"neon", "fp16", "dotprod"}},
      {extended(neon::kKernels, "neon_i8mm", &neon_i8mm::kByteProduct, &neon_fp16::kReals,
                has_bfloat16 ? &neon_bf16::kBfloat16 : nullptr),
       {"neon", "fp16", "dotprod", "i8mm"}},
#endif
  };
}

}  // namespace

std::string_view name_of(const Kernels& kernels) {
  return kernels.name;
}

Kernels extended(Kernels kernels, const char* name, const WordProduct* byte_product, const RealKernels<Half>* halves,
                 const Bfloat16Kernels* bfloat16, const MatrixKernels* matrices) {
  kernels.name = name;
  kernels.byte_product = byte_product;
  kernels.halves = halves;
  kernels.bfloat16 = bfloat16;
  kernels.matrices = matrices;
  return kernels;
}

const MatrixKernels* usable_matrices(const Kernels& kernels) {
  return kernels.matrices != nullptr && !are_matrix_registers_withheld() ? kernels.matrices : nullptr;
}

std::vector<const Kernels*> available_kernels() {
  const ForkGuard guard;
  // Never destroyed, since another thread may be in a run when the process ends.
  static const auto& compiled = *new std::vector(compiled_sets());
  const std::vector<std::string_view> features = processor_features();
  const auto is_present = [&](std::string_view feature) { return std::ranges::count(features, feature) > 0; };
  std::vector<const Kernels*> sets;
  for (const KernelSet& set : compiled) {
    if (std::ranges::all_of(set.needs, is_present)) {
      sets.push_back(&set.kernels);
    }
  }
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
