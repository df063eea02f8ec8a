#include "backends/cpu/emulated_kernels.h"

#include "backends/cpu/kernels/compressed/compressed_kernel.h"
#include "backends/cpu/kernels/kernels.h"

namespace tercel::cpu {

namespace emulated_avx2 {
extern const Kernels kKernels;
extern const ProductKernel kByteProduct;
extern const CompressedKernel kCompressedByteProducts[];
}  // namespace emulated_avx2
namespace emulated_avx512 {
extern const Kernels kKernels;
extern const ProductKernel kByteProduct;
extern const CompressedKernel kCompressedByteProducts[];
}  // namespace emulated_avx512
namespace emulated_bf16 {
extern const ProductKernel kBfloat16Product;
}
namespace emulated_amx {
extern const ProductKernel kByteProduct, kBfloat16Product;
extern const CompressedKernel kCompressedByteProducts[];
}  // namespace emulated_amx

std::vector<const Kernels*> emulated_kernels() {
  static const Kernels avx2_vnni = extended(emulated_avx2::kKernels, "emulated_avx2_vnni",
                                            {&emulated_avx2::kByteProduct}, emulated_avx2::kCompressedByteProducts);
  static const Kernels avx512_vnni = extended(emulated_avx512::kKernels, "emulated_avx512_vnni",
                                              {&emulated_avx512::kByteProduct, &emulated_bf16::kBfloat16Product},
                                              emulated_avx512::kCompressedByteProducts);
  static const Kernels amx =
      extended(avx512_vnni, "emulated_amx", {&emulated_amx::kByteProduct, &emulated_amx::kBfloat16Product},
               emulated_amx::kCompressedByteProducts);
  return {&emulated_avx2::kKernels, &avx2_vnni, &emulated_avx512::kKernels, &avx512_vnni, &amx};
}

}  // namespace tercel::cpu
