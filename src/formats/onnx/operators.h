#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "formats/onnx/node.h"
#include "formats/onnx/signature.h"

namespace tercel::onnx {

/// An operator's quantized inputs: `count` triples of (integers, scale, zero point), from input `first`
/// on.
struct QuantizedLayout {
  static constexpr size_t kAll = ~size_t{0};

  size_t first = 0;
  size_t count = 0;
  std::optional<size_t> output_scale = {};  ///< The output's zero point follows it.

  constexpr bool has_integers_at(size_t index) const {
    return index >= first && (index - first) % 3 == 0 && (index - first) / 3 < count;
  }
};

/// An operator's name, its importer, and the signature that says which inputs and attributes the importer understands.
struct Operator {
  using ImportOne = Value (*)(Builder& b, const OnnxNode& node);
  using ImportMany = Operands (*)(Builder& b, const OnnxNode& node);

  constexpr Operator(std::string_view op_type, ImportOne importer, Signature understood = {},
                     QuantizedLayout layout = {})
      : name(op_type), import_one(importer), signature(understood), quantized(layout) {}
  constexpr Operator(std::string_view op_type, ImportMany importer, Signature understood = {})
      : name(op_type), import_many(importer), signature(understood) {}

  std::string_view name;
  ImportOne import_one = nullptr;
  ImportMany import_many = nullptr;
  Signature signature;
  QuantizedLayout quantized;
};

/// Null if there is none. The standard domain is the empty one.
const Operator* find_operator(std::string_view domain, std::string_view name, int64_t opset);

/// Stands for a call to any of the model's own functions.
const Operator& function_call_operator();

// The families, each in its file under operators/.

std::span<const Operator> attention_operators();
std::span<const Operator> cast_operators();
std::span<const Operator> control_operators();
std::span<const Operator> convolution_operators();
std::span<const Operator> elementwise_operators();
std::span<const Operator> generator_operators();
std::span<const Operator> indexing_operators();
std::span<const Operator> integer_product_operators();
std::span<const Operator> legacy_operators();
std::span<const Operator> linear_attention_operators();
std::span<const Operator> loop_operators();
std::span<const Operator> loss_operators();
std::span<const Operator> matrix_operators();
std::span<const Operator> movement_operators();
std::span<const Operator> ngram_operators();
std::span<const Operator> normalization_operators();
std::span<const Operator> packing_operators();
std::span<const Operator> pooling_operators();
std::span<const Operator> quantized_operators();
std::span<const Operator> random_operators();
std::span<const Operator> recurrent_operators();
std::span<const Operator> reduction_operators();
std::span<const Operator> sampling_operators();
std::span<const Operator> signal_operators();
std::span<const Operator> string_operators();
std::span<const Operator> preview_attention_operators();

// Those of ONNX Runtime's domain, com.microsoft.

std::span<const Operator> microsoft_attention_operators();
std::span<const Operator> microsoft_decoder_operators();
std::span<const Operator> microsoft_block_quantized_operators();
std::span<const Operator> microsoft_integer_product_operators();
std::span<const Operator> microsoft_layer_operators();
std::span<const Operator> microsoft_quantized_operators();
std::span<const Operator> microsoft_recurrent_operators();
std::span<const Operator> microsoft_string_operators();

// Those of the classical models' domain, ai.onnx.ml, under ml/.

std::span<const Operator> ml_feature_operators();
std::span<const Operator> ml_linear_operators();
std::span<const Operator> ml_tree_operators();

}  // namespace tercel::onnx
