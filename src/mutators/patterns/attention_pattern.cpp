#include "mutators/matching.h"
#include "mutators/mutators.h"
#include "mutators/strided_view.h"

namespace tercel {
namespace {

// A select by a fill this low becomes part of the mask. Attention tells fills from added masks by their size alone,
// which is safe because adding such a number would have swallowed the score too.
constexpr float kLeastSwallowingFill = -1e15F;

// More scales, masks and reshapes than any exporter puts between the products.
constexpr int kMaxScoreSteps = 12;

/// Added to the scores; or, with a condition, put in their place where that is `fills_where`.
struct Mask {
  ValueId value;
  ValueId condition = kNoValue;
  bool fills_where = true;
};

/// What lies between the two products.
struct Scores {
  ValueId queries = kNoValue;
  ValueId keys = kNoValue;
  bool keys_are_rows = false;
  Shape product_shape = {};
  Shape shape = {};              ///< Where the masks are added, or else at the softmax.
  std::vector<Mask> masks = {};  ///< The last to be applied comes first.
  float scale = 1;
  bool zeroes_nan_weights = false;
};

const MatMulDescriptor* plain_product(const Graph& graph, const Node* node) {
  const auto* product = parameters_of<MatMulDescriptor>(node);
  const bool is_plain = product != nullptr && node->inputs.size() == 2 && product->epilogue == Epilogue{} &&
                        graph.info(node->inputs[0]).type == DataType::Float32 &&
                        graph.info(node->inputs[0]).elements() != 0;
  return is_plain ? product : nullptr;
}

/// Walks back from the weights to the product of queries and keys. Nothing else may read what lies between.
class ScoreMatcher {
 public:
  explicit ScoreMatcher(const Graph& graph) : graph_(graph) {}

  std::optional<Scores> match(ValueId weights) const {
    weights = before_reshapes(weights);
    const Node* node = private_producer(graph_, weights);
    const bool is_guarded = is_nan_guard(node);
    node = is_guarded ? graph_.producer(node->inputs[2]) : node;
    const auto* softmax = parameters_of<SoftmaxDescriptor>(node);
    const Shape& shape = graph_.info(weights).shape;
    if (softmax == nullptr || softmax->logarithm || softmax->axis + 1 != shape.size() || shape.size() < 2) {
      return std::nullopt;
    }
    return trace(node->inputs[0], {.shape = shape, .zeroes_nan_weights = is_guarded}, kMaxScoreSteps);
  }

 private:
  ValueId before_reshapes(ValueId value) const {
    const Node* node = private_producer(graph_, value);
    const bool keeps_rows = parameters_of<ReshapeDescriptor>(node) != nullptr &&
                            graph_.info(node->inputs[0]).channels() == graph_.info(value).channels();
    return keeps_rows ? node->inputs[0] : value;
  }

  /// select(x != x, 0, x), as PyTorch writes after a softmax under a boolean mask.
  bool is_nan_guard(const Node* node) const {
    if (parameters_of<SelectDescriptor>(node) == nullptr || scalar_of(graph_, node->inputs[1]) != 0.0F) {
      return false;
    }
    const ValueId x = node->inputs[2];
    const Node* test = private_producer(graph_, node->inputs[0]);
    const auto* comparison = parameters_of<ComparisonDescriptor>(test);
    return comparison != nullptr && comparison->operation == ComparisonOperation::NotEqual && test->inputs[0] == x &&
           test->inputs[1] == x && graph_.reader_count(x) == 3;
  }

  std::optional<Scores> trace(ValueId value, Scores scores, int steps) const {
    const Node* node = steps > 0 ? private_producer(graph_, value) : nullptr;
    const Shape& shape = graph_.info(value).shape;
    if (const MatMulDescriptor* product = plain_product(graph_, node)) {
      scores.queries = node->inputs[0];
      scores.keys = node->inputs[1];
      scores.keys_are_rows = product->transpose_b;
      scores.product_shape = shape;
      return scores;
    }
    if (const auto product = with_factor(graph_, node)) {
      scores.scale *= product->scalar;
      return trace(product->value, std::move(scores), steps - 1);
    }
    if (node != nullptr && before_reshapes(value) != value) {
      return trace(node->inputs[0], std::move(scores), steps - 1);
    }
    if (scores.scale != 1 || shape.size() < 2 || (!scores.masks.empty() && scores.shape != shape)) {
      return std::nullopt;
    }
    for (size_t side = 0; side < 2 && node != nullptr; ++side) {
      const auto [masked, mask] = take_mask(*node, side);
      if (masked != kNoValue && graph_.info(masked).shape == shape) {
        Scores earlier = scores;
        earlier.shape = shape;
        earlier.masks.push_back(mask);
        if (auto found = trace(masked, std::move(earlier), steps - 1)) {
          return found;
        }
      }
    }
    return std::nullopt;
  }

  /// The operand on one side, and the mask that the other is.
  std::pair<ValueId, Mask> take_mask(const Node& node, size_t side) const {
    if (is(&node, BinaryOperation::Add)) {
      return {node.inputs[side], {node.inputs[1 - side]}};
    }
    if (node.as<SelectDescriptor>() && scalar_of(graph_, node.inputs[2 - side]).value_or(0) <= kLeastSwallowingFill) {
      return {node.inputs[1 + side], {node.inputs[2 - side], node.inputs[0], side == 1}};
    }
    return {kNoValue, {}};
  }

  const Graph& graph_;
};

Shape with_matrix(Shape shape, int64_t rows, int64_t columns) {
  shape[shape.size() - 2] = rows;
  shape.back() = columns;
  return shape;
}

int64_t rows_of(const Shape& shape) {
  return shape[shape.size() - 2];
}

PermutationVector matrix_transposition(size_t rank) {
  PerAxis<int64_t> order;
  for (size_t axis = 0; axis < rank; ++axis) {
    order.push_back(static_cast<int64_t>(axis + 2 < rank ? axis : 2 * rank - 3 - axis));
  }
  return PermutationVector(std::span<const int64_t>(order));
}

/// For a view of [batch, heads, rows, columns].
std::optional<HeadLayout> layout_of(const StridedView& view) {
  const auto stride = [&](size_t axis) { return view.runs(axis).empty() ? 0 : view.runs(axis).front().stride; };
  const auto heads = view.runs(1);
  const bool shares = heads.size() == 2 && heads.back().stride == 0;
  if (view.runs(0).size() > 1 || (heads.size() > 1 && !shares) || view.runs(2).size() > 1 || view.runs(3).size() > 1 ||
      (view.shape()[3] > 1 && stride(3) != 1)) {
    return std::nullopt;
  }
  return HeadLayout{view.offset(), stride(0), stride(1), stride(2), shares ? heads.back().extent : 1};
}

/// Finds the layouts of an Attention's operands, as far back in the graph as strides can reach.
class AttentionWriter {
 public:
  AttentionWriter(Graph& graph, const Scores& scores, const Node& last) : graph_(graph), scores_(scores), last_(last) {}

  /// Returns kNoValue if the operands do not fit.
  ValueId write() {
    const Shape result = graph_.info(last_.outputs[0]).shape;
    attention_.queries = rows_of(scores_.shape);
    attention_.keys = scores_.shape.back();
    attention_.key_size = graph_.info(scores_.queries).channels();
    attention_.value_size = result.back();
    attention_.scale = scores_.scale;
    attention_.zeroes_nan_weights = scores_.zeroes_nan_weights;
    count_heads();
    const Shape& product = scores_.product_shape;
    const bool fits =
        rows_of(product) % attention_.queries == 0 && rows_of(result) % attention_.queries == 0 &&
        element_count(result) == matrices() * attention_.queries * attention_.value_size &&
        add_input(scores_.queries, with_matrix(product, rows_of(product), attention_.key_size), attention_.queries) &&
        add_input(scores_.keys, with_matrix(product, attention_.keys, attention_.key_size), attention_.keys,
                  !scores_.keys_are_rows) &&
        add_input(last_.inputs[1], with_matrix(result, attention_.keys, attention_.value_size), attention_.keys,
                  last_.as<MatMulDescriptor>()->transpose_b) &&
        (scores_.masks.empty() || add_input(sum_of_masks(), scores_.shape, attention_.queries));
    return fits && is_moderate(attention_.scale) ? graph_.add(attention_, inputs_, last_.origin) : kNoValue;
  }

 private:
  int64_t matrices() const { return element_count(scores_.shape) / attention_.queries / attention_.keys; }

  /// Where an exporter has merged the batch with the heads, the queries' strides still tell them apart.
  void count_heads() {
    const size_t rank = scores_.shape.size();
    attention_.heads = rank > 3 ? scores_.shape[rank - 3] : matrices();
    if (rank == 3 && scores_.shape == scores_.product_shape) {
      const StridedView queries = StridedView::traced(graph_, scores_.queries, true);
      attention_.heads = queries.runs(0).size() == 2 ? queries.runs(0).back().extent : attention_.heads;
    }
    attention_.batch = matrices() / attention_.heads;
  }

  /// A fill takes the place of the masks before it too. Added to them, two of the lowest floats would make -inf.
  ValueId sum_of_masks() {
    ValueId sum = kNoValue;
    for (auto mask = scores_.masks.rbegin(); mask != scores_.masks.rend(); ++mask) {
      if (mask->condition == kNoValue) {
        sum =
            sum == kNoValue ? mask->value : graph_.add(ElementwiseBinaryDescriptor{}, {sum, mask->value}, last_.origin);
        continue;
      }
      // Half of it, so that it is still known once a later mask has been added.
      const float fill = scalar_of(graph_, mask->value).value_or(kLeastSwallowingFill) / 2;
      attention_.greatest_fill = std::max(attention_.greatest_fill.value_or(fill), fill);
      const float zero = 0;
      const ValueId kept = sum != kNoValue ? sum : graph_.add_literal(TensorInfo(graph_.info(mask->value)), &zero);
      sum =
          graph_.add(SelectDescriptor{},
                     {mask->condition, mask->fills_where ? mask->value : kept, mask->fills_where ? kept : mask->value},
                     last_.origin);
    }
    return sum;
  }

  /// `value` broadcasts to `stack`, once transposed if it must be. Where the rows of several heads were stacked to
  /// meet one matrix, those heads share it.
  bool add_input(ValueId value, const Shape& stack, int64_t rows, bool transposes = false) {
    const bool takes_factors = inputs_.size() < 2;
    const PermutationVector swap = matrix_transposition(graph_.info(value).rank());
    StridedView view = StridedView::traced(graph_, value, takes_factors);
    if (transposes) {
      view.transpose(swap);
    }
    if (add_view(std::move(view), stack, rows)) {
      return true;
    }
    value = transposes ? graph_.add(TransposeDescriptor{.dim_mappings = swap}, {value}, last_.origin) : value;
    return add_view({graph_, value}, stack, rows);
  }

  bool add_view(StridedView view, const Shape& stack, int64_t rows) {
    Shape ranked = view.shape();
    while (ranked.size() < stack.size()) {
      ranked.insert(0, 1);
    }
    const int64_t columns = stack.back();
    const int64_t count = element_count(stack) / rows / columns;
    if (!view.reshape(ranked)) {
      return false;
    }
    view.broadcast(stack);
    if (!view.reshape({count, 1, rows, columns})) {
      return false;
    }
    view.broadcast({count, matrices() / count, rows, columns});
    const auto layout =
        view.reshape({attention_.batch, attention_.heads, rows, columns}) ? layout_of(view) : std::nullopt;
    if (layout) {
      attention_.layouts[inputs_.size()] = *layout;
      attention_.scale *= view.factor();
      inputs_.push_back(view.source());
    }
    return layout.has_value();
  }

  Graph& graph_;
  const Scores& scores_;
  const Node& last_;
  AttentionDescriptor attention_;
  std::vector<ValueId> inputs_;
};

/// transpose(reshape(attention)), as an Attention that writes in that order.
ValueId reordered_attention(Graph& graph, const Node& transpose) {
  const Node* before = private_producer(graph, transpose.inputs[0]);
  // The reshape that this mutator has just put after an Attention is not yet counted as its reader.
  while (parameters_of<ReshapeDescriptor>(before) != nullptr && graph.reader_count(before->inputs[0]) <= 1) {
    before = graph.producer(before->inputs[0]);
  }
  const auto* attention = parameters_of<AttentionDescriptor>(before);
  if (attention == nullptr || !attention->output_order.is_identity()) {
    return kNoValue;
  }
  StridedView wanted = StridedView::traced(graph, transpose.inputs[0]);
  wanted.transpose(transpose.as<TransposeDescriptor>()->dim_mappings);
  const Shape flat{element_count(wanted.shape()), 1};
  wanted.reshape(flat);
  for (const PermutationVector& order : {PermutationVector{0, 2, 1, 3}, PermutationVector{2, 0, 1, 3}}) {
    StridedView written(graph, before->outputs[0]);
    written.transpose(order);
    if (written.reshape(flat) && written == wanted) {
      AttentionDescriptor reordered = *attention;
      reordered.output_order = order;
      return graph.add(reordered, before->inputs, Origin(before->origin));
    }
  }
  return kNoValue;
}

}  // namespace

std::vector<Change> AttentionPatternMutator::mutate(Graph& graph) const {
  std::vector<Change> changes;
  if (!has_operation<SoftmaxDescriptor>(graph)) {
    return changes;
  }
  const auto placement_of = [&](Node node) {
    place_(graph, node, {});
    return node.placement;
  };
  graph.rewrite([&](const Node& node) -> Graph::Replacement {
    ValueId attention = kNoValue;
    if (node.as<TransposeDescriptor>()) {
      attention = reordered_attention(graph, node);
    } else if (const auto scores =
                   plain_product(graph, &node) ? ScoreMatcher(graph).match(node.inputs[0]) : std::nullopt) {
      attention = AttentionWriter(graph, *scores, node).write();
    }
    if (attention == kNoValue || graph.constant(attention)) {
      return {};  // Nothing reads the new nodes, so they go.
    }
    if (node.as<MatMulDescriptor>()) {
      const Placement fused = placement_of(*graph.producer(attention));
      if (fused.was_declined() && fused.backend != placement_of(node).backend) {
        return {};
      }
    }
    changes.push_back(
        {node.as<MatMulDescriptor>() ? "recognised attention" : "left to the attention before it", node.origin});
    const Shape shape = graph.info(node.outputs[0]).shape;
    return {shape == graph.info(attention).shape
                ? attention
                : graph.add(ReshapeDescriptor{.shape = shape}, {attention}, node.origin)};
  });
  return changes;
}

}  // namespace tercel
