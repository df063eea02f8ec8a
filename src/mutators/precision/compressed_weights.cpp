// Keeps weights compressed. Importers spell weight-only quantization and half precision as float operations on
// constants that are widened, and a dynamic-range layer as such a product of rounded rows. Here
//
//   matmul(round_rows(x), dequantize(w))   becomes   CompressedMatMul(x, w, scales), which rounds its input
//   gather(dequantize(table), indices)     becomes   CompressedGather(table, indices, scales)
//
// and so does dequantize(gather(table, indices)). An Lstm or a Gru gets its matrices in the same form. The widened
// constant is then unread, and is never computed.

#include <optional>
#include <variant>

#include "mutators/matching.h"
#include "mutators/mutators.h"
#include "mutators/precision/stored_weights.h"

namespace tercel {
namespace {

// A table of shorter rows would grow by their scales.
constexpr int64_t kShortestTableRow = 4;

class WeightCompressor {
 public:
  WeightCompressor(Graph& graph, const PlaceNode& place, bool keeps_halves)
      : graph_(graph), place_(place), keeps_halves_(keeps_halves) {}

  Graph::Replacement compress(const Node& node) {
    if (graph_.info(node.outputs[0]).type != DataType::Float32) {
      return {};
    }
    if (node.as<LstmDescriptor>() || node.as<GruDescriptor>()) {
      return compress_recurrence(node);
    }
    if (node.as<MatMulDescriptor>()) {
      return compress_product(node);
    }
    if (node.as<GatherDescriptor>()) {
      return compress_gather(node, node.inputs[0]);
    }
    if (const auto* gather = node.as<CompressedGatherDescriptor>()) {
      return narrow_table(node, gather->compression);
    }
    const auto* dequantize = node.as<DequantizeDescriptor>();
    const bool widens_alike =
        node.as<CastDescriptor>() || (dequantize != nullptr && dequantize->quantization.is_per_tensor());
    const Node* before = widens_alike ? private_producer(graph_, node.inputs[0]) : nullptr;
    if (parameters_of<GatherDescriptor>(before) == nullptr || !graph_.constant(before->inputs[0])) {
      return {};
    }
    const Node gather = *before;
    return compress_gather(gather, graph_.add(node.descriptor, {gather.inputs[0]}));
  }

 private:
  std::optional<StoredWeights> product_weights(ValueId value, const WeightMatrix& matrix) {
    const ConstantPtr reals = graph_.constant(value);
    const bool is_one_matrix = reals && reals->info().elements() == matrix.outputs * matrix.depth;
    const auto weights = is_one_matrix ? find_stored_weights(graph_, reals, matrix) : std::nullopt;
    return weights && (weights->scales != kNoValue || keeps_halves_) ? weights : std::nullopt;
  }

  Graph::Replacement compress_recurrence(const Node& node) {
    Descriptor layer = node.descriptor;
    std::vector<ValueId> inputs = node.inputs;
    const auto compress_matrix = [&](size_t input, size_t scales_input, std::optional<WeightCompression>& compression) {
      const ValueId matrix = node.optional_input(input);
      const auto weights = matrix == kNoValue || graph_.info(matrix).type != DataType::Float32
                               ? std::nullopt
                               : product_weights(matrix, {graph_.info(matrix).shape[0], graph_.info(matrix).shape[1]});
      if (weights) {
        inputs.resize(scales_input, kNoValue);
        inputs.insert(inputs.end(), {weights->scales, weights->zero_points});
        inputs[input] = weights->fields;
        compression = weights->compression;
      }
    };
    auto* lstm = layer.as<LstmDescriptor>();
    Recurrence& recurrence = lstm != nullptr ? lstm->recurrence : layer.as<GruDescriptor>()->recurrence;
    compress_matrix(Recurrence::kWeightsInput, Recurrence::kBlockScalesInput, recurrence.compression);
    if (lstm != nullptr) {
      compress_matrix(LstmDescriptor::kProjectionInput, LstmDescriptor::kProjectionBlockScalesInput,
                      lstm->projection_compression);
    }
    return inputs == node.inputs ? Graph::Replacement() : add_if_offered(node, std::move(layer), std::move(inputs));
  }

  Graph::Replacement compress_product(const Node& node) {
    const MatMulDescriptor& matmul = *node.as<MatMulDescriptor>();
    const auto weights = product_weights(node.inputs[1], {graph_.info(node.outputs[0]).channels(),
                                                          graph_.info(node.inputs[0]).channels(), !matmul.transpose_b});
    if (!weights) {
      return {};
    }
    CompressedMatMulDescriptor product{.compression = weights->compression, .epilogue = matmul.epilogue};
    ValueId rows = node.inputs[0];
    const auto* round = parameters_of<RoundRowsDescriptor>(graph_.producer(rows));
    if (round != nullptr && weights->scales != kNoValue) {
      product.rounding = round->has_zero_point ? InputRounding::AsymmetricRows : InputRounding::SymmetricRows;
      rows = graph_.producer(rows)->inputs[0];
    }
    return add_if_offered(node, product,
                          {rows, weights->fields, node.optional_input(Epilogue::kBiasInput),
                           node.optional_input(Epilogue::kResidualInput), weights->scales, weights->zero_points});
  }

  /// `table` is the gather's own, or what that is widened to.
  Graph::Replacement compress_gather(const Node& node, ValueId table) {
    const ConstantPtr reals = graph_.constant(table);
    if (!reals || node.as<GatherDescriptor>()->axis != 0 || reals->info().elements() == 0) {
      return {};
    }
    const int64_t rows = reals->info().shape[0];
    const int64_t depth = reals->info().elements() / rows;
    const auto weights = depth >= kShortestTableRow ? find_stored_weights(graph_, reals, {rows, depth}) : std::nullopt;
    const Graph::Replacement picked = weights ? add_gather(node, *weights) : Graph::Replacement();
    if (picked.empty()) {
      return {};
    }
    const Shape shape = graph_.info(node.outputs[0]).shape;
    return {with_shape(graph_, picked[0], shape, node.origin)};
  }

  /// An importer sees 4- and 2-bit tensors as a byte for each element.
  Graph::Replacement narrow_table(const Node& node, const WeightCompression& compression) {
    const StoredWeights weights = with_narrowest_fields(
        graph_, {compression, node.inputs[0], node.optional_input(CompressedGatherDescriptor::kScalesInput),
                 node.optional_input(CompressedGatherDescriptor::kZeroPointsInput)});
    return weights.compression == compression ? Graph::Replacement() : add_gather(node, weights);
  }

  Graph::Replacement add_gather(const Node& node, const StoredWeights& table) {
    return add_if_offered(node, CompressedGatherDescriptor{.compression = table.compression},
                          {table.fields, node.inputs[1], table.scales, table.zero_points});
  }

  /// Adds the operation, and returns its outputs if the backend that would run `plain` takes it.
  Graph::Replacement add_if_offered(Node plain, Descriptor descriptor, std::vector<ValueId> inputs) {
    place_(graph_, plain, {});
    const Graph::Replacement outputs = graph_.add_node(std::move(descriptor), std::move(inputs), plain.origin);
    const IBackend* backend = plain.placement.backend;
    const Node* added = graph_.producer(outputs[0]);
    const bool is_offered =
        backend != nullptr && added != nullptr && std::holds_alternative<Offer>(backend->offer(graph_, *added, {}));
    return is_offered ? outputs : Graph::Replacement();
  }

  Graph& graph_;
  const PlaceNode& place_;
  bool keeps_halves_;
};

}  // namespace

std::vector<Change> CompressedWeightsMutator::mutate(Graph& graph) const {
  std::vector<Change> changes;
  if (is_synthetic_ || !graph.folds_constants()) {
    return changes;
  }
  // At a lower precision, the plain product holds its weights in 16 bits too, and has faster arithmetic.
  WeightCompressor compressor(graph, place_, /*keeps_halves=*/precision_ == DataType::Float32);
  graph.rewrite([&](const Node& node) -> Graph::Replacement {
    Graph::Replacement outputs = compressor.compress(node);
    if (!outputs.empty()) {
      changes.push_back({"keeps its weights compressed", node.origin});
    }
    return outputs;
  });
  return changes;
}

}  // namespace tercel
