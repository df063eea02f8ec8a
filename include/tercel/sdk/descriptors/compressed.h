#pragma once

#include "tercel/sdk/descriptors/base.h"
#include "tercel/sdk/descriptors/layers.h"

namespace tercel {
// NOLINTBEGIN(bugprone-derived-method-shadowing-base-method): that is how a descriptor replaces a default.
/// How a matrix [rows, depth] of float32 weights is stored in fewer bits, with the depth along its last axis.
///
/// Float16 and bfloat16 weights are a tensor [rows, depth] of that type, and have no scales. Block-quantized weights
/// are an int8 or uint8 tensor [rows, bytes], whose type says whether its fields are signed. Each row holds at least
/// `depth` fields, lowest bits first. They come with float32 scales [rows, blocks] and optional float32 zero points of
/// that shape, and a weight is (field - zero point) * scale.
struct WeightCompression {
  int64_t depth = 1;
  int64_t block = 1;       ///< Neighbours that share a scale; the last block may be short. `depth` is per channel.
  int stored_bits = 8;     ///< Of a field: 2, 4 or 8. It is 16 for floats.
  int bits = stored_bits;  ///< Every field's value fits in so many, so a backend may pack it that tightly.
  int32_t zero_point = 0;  ///< Of every block, if there is no tensor of them.

  int64_t blocks() const { return (depth - 1) / block + 1; }

  auto fields() const { return std::tie(depth, block, stored_bits, bits, zero_point); }
  bool operator==(const WeightCompression&) const = default;
};

/// Whether a product first rounds its float32 rows to 8 bits, by a range that it finds at run time.
/// docs/quantization.md gives the arithmetic.
enum class InputRounding : uint8_t {
  None,
  SymmetricBlocks,  ///< A scale for each of the weights' blocks: ONNX Runtime's accuracy level 4.
  SymmetricRows,    ///< A scale for each row.
  AsymmetricRows,   ///< A scale and a zero point for each row: TFLite's dynamic range.
};

/// float32 a [..., K], weights, [bias], [residual], [scales], [zero points] -> [..., N]: a matrix product with
/// compressed weights [N, K].
struct CompressedMatMulDescriptor : CompositeDescriptor {
  static constexpr std::string_view kName = "CompressedMatMul";

  static constexpr size_t kScalesInput = 4;
  static constexpr size_t kZeroPointsInput = 5;

  WeightCompression compression = {};
  InputRounding rounding = InputRounding::None;
  Epilogue epilogue = {};

  /// The residual is a gate, as in SwiGLU: the result is activation(sum + bias) * residual.
  bool is_gated = false;

  auto fields() const { return std::tie(compression, rounding, epilogue, is_gated); }
  OperationProperties properties() const { return {.sums_products = true}; }
  double multiply_adds(std::span<const TensorInfo* const> /*inputs*/, const TensorInfo& output) const {
    return static_cast<double>(output.elements()) * static_cast<double>(compression.depth);
  }
  bool operator==(const CompressedMatMulDescriptor&) const = default;
};

/// weights, indices, [scales], [zero points] -> float32 [indices..., K]: rows of a compressed table [N, K], as Gather
/// picks them.
struct CompressedGatherDescriptor : CompositeDescriptor {
  static constexpr std::string_view kName = "CompressedGather";

  static constexpr size_t kScalesInput = 2;
  static constexpr size_t kZeroPointsInput = 3;

  WeightCompression compression = {};

  auto fields() const { return std::tie(compression); }
  bool operator==(const CompressedGatherDescriptor&) const = default;
};

/// weights, [scales], [zero points] -> float32 [N, K]: all of a compressed matrix.
struct DecompressDescriptor : CompositeDescriptor {
  static constexpr std::string_view kName = "Decompress";

  static constexpr size_t kScalesInput = 1;
  static constexpr size_t kZeroPointsInput = 2;

  WeightCompression compression = {};

  auto fields() const { return std::tie(compression); }
  bool operator==(const DecompressDescriptor&) const = default;
};

/// float32 x [..., K] -> the reals that x stands for once each row is rounded to 8 bits, as SymmetricRows or
/// AsymmetricRows does it. CompressedMatMul is a MatMul of this and a Decompress.
struct RoundRowsDescriptor : CompositeDescriptor {
  static constexpr std::string_view kName = "RoundRows";

  bool has_zero_point = true;

  auto fields() const { return std::tie(has_zero_point); }
  bool operator==(const RoundRowsDescriptor&) const = default;
};

using CompressedOperations =
    TypeList<CompressedMatMulDescriptor, CompressedGatherDescriptor, DecompressDescriptor, RoundRowsDescriptor>;
// NOLINTEND(bugprone-derived-method-shadowing-base-method)
}  // namespace tercel
