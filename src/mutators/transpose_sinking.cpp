// Layout propagation, by sinking transposes. Tercel's convolutions are channels-last (NHWC), and ONNX's are
// channels-first (NCHW), so the importer wraps each one in two transposes. Most operations between them work in any
// layout, once their axes are renumbered: f(transpose(x)) = transpose(g(x)). So each transpose is pushed towards the
// outputs, until it meets its inverse and the two cancel. With T to NHWC, and U back:
//
//   T conv U relu T conv U   ->   T conv relu U T conv U   ->   T conv relu conv U
//
// A first pass sinks. A second tidies up the transposes that are left: it turns those that move no data into reshapes,
// joins two across a reshape, and gives a matrix product's to its `transpose_b` flag.

#include "graph/axes.h"
#include "mutators/matching.h"
#include "mutators/mutators.h"
#include "mutators/patterns/pattern.h"
#include "mutators/reshape_commutation.h"

namespace tercel {
namespace {

class Sinker {
 public:
  Sinker(Graph& graph, std::vector<Change>& changes) : graph_(graph), changes_(changes) {}

  /// Puts the transposes that feed a node after it, where they can be.
  Graph::Replacement sink(const Node& node) {
    origin_ = node.origin;
    if (const auto* parameters = node.as<TransposeDescriptor>()) {
      if (!transposed(node.inputs[0])) {
        return {};
      }
      return note("merged with the transpose before it", {transpose(node.inputs[0], parameters->dim_mappings)});
    }
    return node.as<ReshapeDescriptor>() ? sink_past_reshape(node) : sink_past_operation(node);
  }

  /// Deals with the transposes that found nothing to cancel.
  Graph::Replacement settle(const Node& node) {
    origin_ = node.origin;
    if (node.as<TransposeDescriptor>()) {
      return settle_transpose(node);
    }
    if (const auto* parameters = node.as<ReshapeDescriptor>()) {
      if (parameters_of<ReshapeDescriptor>(graph_.producer(node.inputs[0])) != nullptr) {
        return note("merged with the reshape before it", {reshape(node.inputs[0], parameters->shape)});
      }
    }
    return node.as<MatMulDescriptor>() ? absorb_into_product(node) : Graph::Replacement();
  }

 private:
  struct Transposed {
    ValueId source;
    PermutationVector permutation;
  };

  std::optional<Transposed> transposed(ValueId value) const {
    const Node* node = graph_.producer(value);
    const auto* parameters = parameters_of<TransposeDescriptor>(node);
    return parameters == nullptr ? std::nullopt : std::optional(Transposed{node->inputs[0], parameters->dim_mappings});
  }

  ValueId transpose(ValueId value, PermutationVector p) {
    if (const std::optional<Transposed> earlier = transposed(value)) {
      value = earlier->source;
      p = earlier->permutation.then(p);
    }
    return p.is_identity() ? value : graph_.add(TransposeDescriptor{.dim_mappings = p}, {value}, origin_);
  }

  ValueId reshape(ValueId value, const Shape& shape) {
    if (const Node* before = graph_.producer(value); before != nullptr && before->as<ReshapeDescriptor>()) {
      value = before->inputs[0];
    }
    return with_shape(graph_, value, shape, origin_);
  }

  Graph::Replacement note(std::string_view action, Graph::Replacement replacement) {
    changes_.push_back({action, origin_});
    return replacement;
  }

  /// The permutation of the largest transposed operand, unless giving the other operands its layout would move more
  /// elements than are saved.
  std::optional<PermutationVector> choose_layout(std::span<const ValueId> operands) const {
    std::optional<PermutationVector> layout;
    int64_t largest = 0;
    for (const ValueId operand : operands) {
      if (const auto found = transposed(operand); found && graph_.info(operand).elements() > largest) {
        layout = found->permutation;
        largest = graph_.info(operand).elements();
      }
    }
    int64_t saved = 0;
    for (size_t index = 0; index < operands.size() && layout; ++index) {
      const TensorInfo& info = graph_.info(operands[index]);
      if (const auto found = transposed(operands[index])) {
        const PermutationVector rest = found->permutation.then(layout->inverse());
        saved += keeps_element_order(rest, graph_.info(found->source).shape) ? info.elements() : 0;
      } else if (!graph_.constant(operands[index]) && !keeps_element_order(layout->inverse(), info.shape)) {
        saved -= info.elements();
      }
    }
    return saved >= 0 ? layout : std::nullopt;
  }

  Graph::Replacement sink_past_operation(const Node& node) {
    if (node.as<SliceDescriptor>() && node.inputs.size() > 1) {
      return {};  // Its run-time starts are in the old order.
    }
    const InputSet permuted = node.descriptor.properties().permuted_inputs;
    size_t operand_count = 0;
    while (operand_count < node.inputs.size() && permuted.contains(operand_count)) {
      ++operand_count;
    }
    const std::span<const ValueId> operands(node.inputs.data(), operand_count);
    const auto has_output_rank = [&](ValueId operand) {
      return operand != kNoValue && graph_.info(operand).rank() == graph_.info(node.outputs[0]).rank();
    };
    const auto layout = std::ranges::all_of(operands, has_output_rank) ? choose_layout(operands) : std::nullopt;
    if (!layout) {
      return {};
    }
    const bool scales_channels = node.as<NormalizeDescriptor>() != nullptr && node.inputs.size() > 1;
    if (scales_channels && (*layout)[layout->size() - 1] != layout->size() - 1) {
      return sink_past_scaled_normalization(node, *layout);
    }
    Descriptor descriptor = node.descriptor;
    if (!descriptor.permute_axes(*layout)) {
      return {};
    }
    std::vector<ValueId> inputs = node.inputs;
    for (size_t index = 0; index < operand_count; ++index) {
      inputs[index] = transpose(inputs[index], layout->inverse());
    }
    Graph::Replacement outputs = graph_.add_node(std::move(descriptor), std::move(inputs), origin_);
    for (ValueId& output : outputs) {
      output = graph_.info(output).rank() == 0 ? output : transpose(output, *layout);
    }
    return note("moved a transpose past it", std::move(outputs));
  }

  /// A Normalize's own scale and shift run along the last axis. Where that axis moves, they become a Mul and an Add.
  Graph::Replacement sink_past_scaled_normalization(const Node& node, const PermutationVector& layout) {
    Descriptor bare = node.descriptor;
    if (!bare.permute_axes(layout)) {
      return {};
    }
    Shape along_channels(layout.size(), 1);
    along_channels[layout[layout.size() - 1]] = graph_.info(node.inputs[0]).channels();
    ValueId result = graph_.add(std::move(bare), {transpose(node.inputs[0], layout.inverse())}, origin_);
    for (const auto& [input, operation] : {std::pair(NormalizeDescriptor::kScaleInput, BinaryOperation::Mul),
                                           std::pair(NormalizeDescriptor::kShiftInput, BinaryOperation::Add)}) {
      if (const ValueId factor = node.optional_input(input); factor != kNoValue) {
        result = graph_.add(ElementwiseBinaryDescriptor{.operation = operation},
                            {result, reshape(factor, along_channels)}, origin_);
      }
    }
    return note("moved a transpose past it", {transpose(result, layout)});
  }

  Graph::Replacement sink_past_reshape(const Node& node) {
    const std::optional<Transposed> input = transposed(node.inputs[0]);
    if (!input) {
      return {};
    }
    const Shape& shape = node.as<ReshapeDescriptor>()->shape;
    const auto [before, middle, after, is_free] =
        commute_with_reshape(graph_.info(input->source).shape, input->permutation, shape);
    // A channel shuffle (ShuffleNet) or a pixel shuffle has to move data anyway. It is split into a shuffle within NHWC
    // and a transpose, which the next convolution's cancels. If there is none, `settle` joins the two again.
    const bool stays_channels_last =
        shape.size() >= 4 && after.inverse() == PermutationVector::channels_last(shape.size());
    if (!is_free && !stays_channels_last) {
      return {};
    }
    const ValueId regrouped = is_free ? input->source : transpose(input->source, before);
    return note("moved a transpose past it", {transpose(reshape(regrouped, middle), after)});
  }

  Graph::Replacement settle_transpose(const Node& node) {
    const PermutationVector& p = node.as<TransposeDescriptor>()->dim_mappings;
    const Shape shape = graph_.info(node.outputs[0]).shape;
    if (keeps_element_order(p, graph_.info(node.inputs[0]).shape)) {
      return note("made a reshape, since it moves no data", {reshape(node.inputs[0], shape)});
    }
    if (const std::optional<ValueId> pooled = pool_planes(node)) {
      return note("left its pooling to the planes", {reshape(*pooled, shape)});
    }
    // In transpose(reshape(transpose(x))), the last transpose may go back across the reshape and join the first.
    using namespace pattern;
    static constexpr Variable first;
    static constexpr Pattern kReshapedTranspose =
        read_once(operation<ReshapeDescriptor>(read_once(first & operation<TransposeDescriptor>())));
    const std::optional<Match> match = kReshapedTranspose.match(graph_, node.inputs[0]);
    if (!match) {
      return {};
    }
    const ValueId inner = (*match)[first];
    const ReshapeCommutation backwards = commute_with_reshape(shape, p.inverse(), graph_.info(inner).shape);
    if (!backwards.is_free) {
      return {};
    }
    return note("merged with the transpose before its reshape",
                {reshape(transpose(inner, backwards.after.inverse()), shape)});
  }

  /// Between two transposes that only serve it, a pooling can take each plane as an image of one channel. Its vectors
  /// then run along the lines, which must be long. A stride wastes some lanes, but fewer than a handful of channels
  /// would.
  std::optional<ValueId> pool_planes(const Node& node) {
    constexpr int64_t kLeastWidth = 32;
    constexpr int64_t kMostStridedChannels = 4;
    const Node* pool = private_producer(graph_, node.inputs[0]);
    const auto* parameters = parameters_of<PoolingDescriptor>(pool);
    if (parameters == nullptr || graph_.reader_count(pool->inputs[0]) != 1 ||
        (parameters->window.back().stride != 1 && graph_.info(pool->inputs[0]).channels() > kMostStridedChannels)) {
      return std::nullopt;
    }
    const auto channels_last = PermutationVector::channels_last(parameters->window.size() + 2);
    const std::optional<Transposed> input = transposed(pool->inputs[0]);
    if (!input || input->permutation != channels_last ||
        node.as<TransposeDescriptor>()->dim_mappings != channels_last.inverse() ||
        graph_.info(input->source).channels() < kLeastWidth) {
      return std::nullopt;
    }
    Shape planes = graph_.info(input->source).shape;
    planes[1] *= planes[0];
    planes.erase(0);
    planes.push_back(1);
    const PoolingDescriptor pooling = *parameters;
    return graph_.add(pooling, {reshape(input->source, planes)}, origin_);
  }

  Graph::Replacement absorb_into_product(const Node& node) {
    const std::optional<Transposed> b = transposed(node.inputs[1]);
    if (!b) {
      return {};
    }
    const size_t rank = b->permutation.size();
    for (size_t axis = 0; axis + 2 < rank; ++axis) {
      if (b->permutation[axis] != axis) {
        return {};
      }
    }
    MatMulDescriptor product = *node.as<MatMulDescriptor>();
    product.transpose_b ^= !b->permutation.is_identity();
    std::vector<ValueId> inputs = node.inputs;
    inputs[1] = b->source;
    return note("took in the transpose of its right operand", {graph_.add(product, std::move(inputs), origin_)});
  }

  Graph& graph_;
  std::vector<Change>& changes_;
  Origin origin_;
};

}  // namespace

std::vector<Change> TransposeSinkingMutator::mutate(Graph& graph) const {
  std::vector<Change> changes;
  Sinker sinker(graph, changes);
  if (has_operation<TransposeDescriptor>(graph)) {
    graph.rewrite([&](const Node& node) { return sinker.sink(node); });
  }
  graph.rewrite([&](const Node& node) { return sinker.settle(node); });
  return changes;
}

}  // namespace tercel
