#include "backends/cpu/emulated_kernels.h"

namespace tercel::cpu {

namespace emulated_avx2 {
extern const Kernels kKernels, kVnniKernels;
}
namespace emulated_avx512 {
extern const Kernels kKernels, kVnniKernels;
}

std::vector<const Kernels*> emulated_kernels() {
  return {&emulated_avx2::kKernels, &emulated_avx2::kVnniKernels, &emulated_avx512::kKernels,
          &emulated_avx512::kVnniKernels};
}

}  // namespace tercel::cpu
