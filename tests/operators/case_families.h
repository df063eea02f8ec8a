#pragma once

// The operator cases by family, each with the outputs that it must give.

#include <ostream>
#include <vector>

#include "operators/operator_cases.h"
#include "operators/sme_kernels.h"

namespace tercel::operator_tests {

struct Family {
  using AddCases = void (*)(CaseList&);

  const char* name;  ///< A float16 family may have the name of a float32 one, so this is no key.
  AddCases add_cases;
};

inline void PrintTo(const Family& family, std::ostream* out) {
  *out << family.name;
}

inline constexpr Family kFamilies[] = {
    {"unary", add_unary_cases},
    {"binary", add_binary_cases},
    {"comparison", add_comparison_cases},
    {"cast", add_cast_cases},
    {"quantization", add_quantization_cases},
    {"quantized_binary", add_quantized_binary_cases},
    {"integer_pooling", add_integer_pooling_cases},
    {"integer_reduction", add_integer_reduction_cases},
    {"integer_sampling", add_integer_sampling_cases},
    {"convolution", add_convolution_cases},
    {"winograd", add_winograd_cases},
    {"depthwise", add_depthwise_cases},
    {"transpose_convolution", add_transpose_convolution_cases},
    {"col2im", add_col2im_cases},
    {"matmul", add_matmul_cases},
    {"fusion", add_fusion_cases},
    {"quantized_convolution", add_quantized_convolution_cases},
    {"quantized_matmul", add_quantized_matmul_cases},
    {"dynamic", add_dynamic_cases},
    {"pooling", add_pooling_cases},
    {"roi_pooling", add_roi_pooling_cases},
    {"sampling", add_sampling_cases},
    {"movement", add_movement_cases},
    {"indexing", add_indexing_cases},
    {"reduction", add_reduction_cases},
    {"scan", add_scan_cases},
    {"signal", add_signal_cases},
    {"normalization", add_normalization_cases},
    {"attention", add_attention_cases},
    {"rotary", add_rotary_cases},
    {"cache", add_cache_cases},
    {"recurrent", add_recurrent_cases},
};

inline constexpr Family kHalfFamilies[] = {
    {"layers", add_half_layer_cases},
    {"winograd", add_half_winograd_cases},
    {"elementwise", add_half_elementwise_cases},
    {"reduction", add_half_reduction_cases},
    {"normalization", add_half_normalization_cases},
    {"sampling", add_half_sampling_cases},
    {"attention", add_half_attention_cases},
};

inline constexpr Family kCompressedFamilies[] = {{"compressed_product", add_compressed_product_cases},
                                                 {"compressed_gather", add_compressed_gather_cases}};

inline constexpr Family kSmeFamilies[] = {{"large_float", add_sme_float_cases},
                                          {"large_byte", add_sme_byte_cases},
                                          {"large_compressed_float", add_sme_compressed_float_cases},
                                          {"large_compressed_byte", add_sme_compressed_byte_cases}};

inline constexpr Family kProductFamilies[] = {{"convolution", add_convolution_cases},
                                              {"transpose_convolution", add_transpose_convolution_cases},
                                              {"matmul", add_matmul_cases},
                                              {"quantized_convolution", add_quantized_convolution_cases},
                                              {"quantized_matmul", add_quantized_matmul_cases},
                                              {"dynamic", add_dynamic_cases},
                                              {"compressed_product", add_compressed_product_cases}};

/// Oclgrind interprets kernels, a thousand times slower than they run.
bool is_emulated_run();

struct SolvedCase {
  OperatorCase test;
  std::vector<Tensor> expected;
};

/// Worked out once for all backends.
const std::vector<SolvedCase>& solved_cases(const Family& family);

}  // namespace tercel::operator_tests
