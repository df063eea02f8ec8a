#include "backends/cpu/emulated_kernels.h"

#include "backends/cpu/kernels/kernels.h"

namespace tercel::cpu {

namespace emulated_avx2 {
extern const Kernels kKernels;
extern const WordProduct kByteProduct;
}  // namespace emulated_avx2
namespace emulated_avx512 {
extern const Kernels kKernels;
extern const WordProduct kByteProduct;
}  // namespace emulated_avx512
namespace emulated_bf16 {
extern const Bfloat16Kernels kBfloat16;
}
namespace emulated_amx {
extern const MatrixKernels kMatrices;
}

std::vector<const Kernels*> emulated_kernels() {
  static const Kernels avx2_vnni =
      extended(emulated_avx2::kKernels, "emulated_avx2_vnni", &emulated_avx2::kByteProduct);
  static const Kernels avx512_vnni = extended(emulated_avx512::kKernels, "emulated_avx512_vnni",
                                              &emulated_avx512::kByteProduct, nullptr, &emulated_bf16::kBfloat16);
  static const Kernels amx = extended(emulated_avx512::kKernels, "emulated_amx", &emulated_avx512::kByteProduct,
                                      nullptr, &emulated_bf16::kBfloat16, &emulated_amx::kMatrices);
  return {&emulated_avx2::kKernels, &avx2_vnni, &emulated_avx512::kKernels, &avx512_vnni, &amx};
}

}  // namespace tercel::cpu
