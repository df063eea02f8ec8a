// Finds the compressed weights behind a float constant. A constant is a recipe, so nothing has been widened yet, and
// the recipe can be read backwards. For an int4 matrix that ONNX stores as [depth, outputs], it is
//
//   Transpose(Decompress(Transpose(unpacked bytes), Transpose(scales)))
//
// The search steps through reshapes, transposes and concatenations, keeping track of how their input is seen as a
// matrix, until it meets the Cast, Dequantize or Decompress that made floats.

#include "mutators/precision/stored_weights.h"

#include <algorithm>
#include <numeric>
#include <vector>

#include "graph/axes.h"
#include "mutators/matching.h"

namespace tercel {
namespace {

// With a float32 scale for fewer neighbours than this, bytes save too little to pay for being widened.
constexpr int64_t kShortestBlock = 8;

const Descriptor* operation_of(const ConstantPtr& constant) {
  return constant->recipe().operation.get();
}

/// Whether a transpose of a tensor of this shape is that of a matrix, and gives `rows` rows.
bool transposes_matrix(const PermutationVector& order, const Shape& shape, int64_t rows) {
  int64_t moved_ahead = 1;
  size_t split = shape.size();
  while (split > 0 && moved_ahead < rows) {
    moved_ahead *= shape[--split];
  }
  // Axes of extent 1 may go anywhere. The others must be rotated, so that those from `split` on come first.
  std::vector<size_t> places;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[order[axis]] != 1) {
      places.push_back((order[axis] + shape.size() - split) % shape.size());
    }
  }
  return moved_ahead == rows && std::ranges::is_sorted(places);
}

/// As [outputs, depth].
ValueId add_fields(Graph& graph, const ConstantPtr& stored, const WeightMatrix& matrix) {
  const ValueId fields = graph.add_constant(stored);
  if (!matrix.is_transposed) {
    return with_shape(graph, fields, {matrix.outputs, matrix.depth}, {});
  }
  return graph.add(TransposeDescriptor{.dim_mappings = {1, 0}},
                   {with_shape(graph, fields, {matrix.depth, matrix.outputs}, {})});
}

std::optional<StoredWeights> behind_dequantize(Graph& graph, const ConstantPtr& integers,
                                               const Quantization& quantization, const WeightMatrix& matrix) {
  // Each scale serves a run of neighbours, and the list starts again after its last.
  const int64_t count = std::ssize(quantization.scales);
  const int64_t run =
      count == 1 ? integers->info().elements() : around_axis(integers->info().shape, quantization.axis).inner;
  const bool is_per_output =
      count == 1 || (matrix.is_transposed ? matrix.outputs % (count * run) : run % matrix.depth) == 0;
  const int64_t block = is_per_output ? matrix.depth : std::gcd(run, matrix.depth);
  if (size_of(integers->info().type) != 1 || (!is_per_output && (matrix.is_transposed || block < kShortestBlock))) {
    return std::nullopt;
  }
  StoredWeights weights{{.depth = matrix.depth, .block = block}, add_fields(graph, integers, matrix)};
  const TensorInfo per_block{DataType::Float32, {matrix.outputs, weights.compression.blocks()}};
  const auto add_list = [&](const auto& list) {
    std::vector<float> values(static_cast<size_t>(per_block.elements()));
    for (int64_t index = 0; index < std::ssize(values); ++index) {
      const int64_t first_element = matrix.is_transposed ? index : index * block;
      values[index] = static_cast<float>(list[first_element / run % count]);
    }
    return graph.add_literal(per_block, values.data());
  };
  weights.scales = add_list(quantization.scales);
  if (std::ranges::count(quantization.zero_points, quantization.zero_points[0]) == count) {
    weights.compression.zero_point = quantization.zero_points[0];
  } else {
    weights.zero_points = add_list(quantization.zero_points);
  }
  return with_narrowest_fields(graph, weights);
}

std::optional<StoredWeights> behind_decompress(Graph& graph, const std::vector<ConstantPtr>& inputs,
                                               WeightCompression compression, const WeightMatrix& matrix) {
  // Rows of whole blocks may be joined into longer ones.
  const bool rows_fit = matrix.depth == compression.depth ||
                        (matrix.depth % compression.depth == 0 && compression.depth % compression.block == 0);
  const bool has_short_blocks = compression.block < std::min(kShortestBlock, matrix.depth);
  if (matrix.is_transposed || !rows_fit || has_short_blocks || compression.stored_bits != 8 ||
      inputs[0]->info().channels() != compression.depth) {
    return std::nullopt;
  }
  compression.depth = matrix.depth;
  const auto per_block = [&](size_t input) {
    return with_shape(graph, graph.add_constant(inputs[input]), {matrix.outputs, compression.blocks()}, {});
  };
  StoredWeights weights{compression, add_fields(graph, inputs[0], matrix),
                        per_block(DecompressDescriptor::kScalesInput)};
  if (constexpr size_t kZeroPoints = DecompressDescriptor::kZeroPointsInput; inputs.size() > kZeroPoints) {
    weights.compression.zero_point = 0;
    weights.zero_points = inputs[kZeroPoints]->magnitudes().greatest == 0 ? kNoValue : per_block(kZeroPoints);
  }
  return with_narrowest_fields(graph, weights);
}

/// For matrices that are stacked along their outputs, as an LSTM's gates are.
std::optional<StoredWeights> behind_concat(Graph& graph, const std::vector<ConstantPtr>& inputs, int64_t depth) {
  std::vector<StoredWeights> parts;
  for (const ConstantPtr& input : inputs) {
    const int64_t elements = input->info().elements();
    const auto part =
        elements % depth == 0 ? find_stored_weights(graph, input, {elements / depth, depth}) : std::nullopt;
    const auto is_alike = [&](const StoredWeights& other) {
      return part->compression == other.compression && graph.info(part->fields).type == graph.info(other.fields).type &&
             (part->zero_points == kNoValue) == (other.zero_points == kNoValue);
    };
    if (!part || (!parts.empty() && !is_alike(parts[0]))) {
      return std::nullopt;
    }
    parts.push_back(*part);
  }
  const auto stacked = [&](ValueId StoredWeights::*operand) {
    std::vector<ValueId> values(parts.size());
    std::ranges::transform(parts, values.begin(), operand);
    return values[0] == kNoValue ? kNoValue : graph.add(ConcatDescriptor{.axis = 0}, std::move(values));
  };
  return StoredWeights{parts[0].compression, stacked(&StoredWeights::fields), stacked(&StoredWeights::scales),
                       stacked(&StoredWeights::zero_points)};
}

}  // namespace

StoredWeights with_narrowest_fields(Graph& graph, StoredWeights weights) {
  ConstantPtr source = graph.constant(weights.fields);
  bool is_in_order = true;
  while (source && source->recipe().only_reorders) {
    is_in_order = is_in_order && operation_of(source)->is<ReshapeDescriptor>();
    source = source->recipe().inputs[0];
  }
  const int bits = source ? source->recipe().packed_bits : 0;
  if (bits == 0 || weights.compression.stored_bits != 8) {
    return weights;
  }
  weights.compression.bits = bits;
  TensorInfo packed = graph.info(weights.fields);
  if (const int per_byte = 8 / bits; is_in_order && packed.shape[1] % per_byte == 0) {
    packed.shape[1] /= per_byte;
    const ValueId bytes = graph.add_constant(source->recipe().inputs[0]);
    weights.fields = packed.type == DataType::UInt8
                         ? with_shape(graph, bytes, packed.shape, {})
                         : graph.add(BitCastDescriptor{.type = packed.type, .shape = packed.shape}, {bytes});
    weights.compression.stored_bits = bits;
  }
  return weights;
}

std::optional<StoredWeights> find_stored_weights(Graph& graph, const ConstantPtr& reals, WeightMatrix matrix) {
  const Descriptor* operation = operation_of(reals);
  if (operation == nullptr || reals->info().elements() == 0) {
    return std::nullopt;
  }
  const std::vector<ConstantPtr>& inputs = reals->recipe().inputs;
  if (operation->is<ReshapeDescriptor>()) {
    return find_stored_weights(graph, inputs[0], matrix);
  }
  if (const auto* transpose = operation->as<TransposeDescriptor>()) {
    const Shape& shape = inputs[0]->info().shape;
    if (keeps_element_order(transpose->dim_mappings, shape)) {
      return find_stored_weights(graph, inputs[0], matrix);
    }
    return transposes_matrix(transpose->dim_mappings, shape, matrix.is_transposed ? matrix.depth : matrix.outputs)
               ? find_stored_weights(graph, inputs[0], {matrix.outputs, matrix.depth, !matrix.is_transposed})
               : std::nullopt;
  }
  if (const auto* concat = operation->as<ConcatDescriptor>()) {
    const bool appends = around_axis(reals->info().shape, concat->axis).outer == 1;
    return appends && !matrix.is_transposed ? behind_concat(graph, inputs, matrix.depth) : std::nullopt;
  }
  if (const auto* dequantize = operation->as<DequantizeDescriptor>()) {
    return behind_dequantize(graph, inputs[0], dequantize->quantization, matrix);
  }
  if (const auto* decompress = operation->as<DecompressDescriptor>()) {
    return behind_decompress(graph, inputs, decompress->compression, matrix);
  }
  if (operation->is<CastDescriptor>() && is_float(inputs[0]->info().type) && size_of(inputs[0]->info().type) == 2) {
    return StoredWeights{{.depth = matrix.depth, .block = matrix.depth, .stored_bits = 16},
                         add_fields(graph, inputs[0], matrix)};
  }
  return std::nullopt;
}

}  // namespace tercel
