// Recognises scaled dot-product attention that an exporter has spelled out:
//
//   softmax(masks(scale * queries x keys)) x values
//
// As one Attention node, a backend can run it as flash attention, and never store the scores. The match starts at the
// second product and goes back through the softmax. Before that come any number of masks, scales and reshapes, which
// are taken one at a time until the first product is reached. attention_masks.cpp merges the masks into one.
//
// The new node reads the very operands of the two products. AttentionLayoutMutator then absorbs the reshapes and
// transposes that split them into heads.

#include <limits>
#include <numeric>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "mutators/matching.h"
#include "mutators/mutators.h"
#include "mutators/patterns/attention_masks.h"
#include "mutators/patterns/pattern.h"
#include "mutators/patterns/strided_view.h"

namespace tercel {
namespace {

using namespace pattern;

// More scales, masks and reshapes than any exporter puts between the products.
constexpr int kMaxScoreSteps = 12;

/// What lies between the two products.
struct Scores {
  ValueId queries = kNoValue;
  ValueId keys = kNoValue;
  bool keys_are_rows = false;
  Shape product_shape = {};
  Shape shape = {};                  ///< Where the masks are applied, or else at the softmax.
  std::vector<MaskStep> masks = {};  ///< In the order that they apply.
  float scale = 1;
  bool zeroes_nan_weights = false;
  ValueId length = kNoValue;  ///< Of the keys, if they are padded.
};

bool is_plain_product(const Graph& graph, const Node& node) {
  const auto* product = node.as<MatMulDescriptor>();
  return product != nullptr && node.inputs.size() == 2 && product->epilogue == Epilogue{} &&
         graph.info(node.inputs[0]).type == DataType::Float32 && graph.info(node.inputs[0]).elements() != 0;
}

constexpr Pattern matmul(const Pattern& a, const Pattern& b) {
  return operation(is_plain_product, a, b);
}

/// Along the last axis of a stack of matrices.
constexpr Pattern softmax(const Pattern& x) {
  const NodeTest test = [](const Graph& graph, const Node& node) {
    const auto* parameters = node.as<SoftmaxDescriptor>();
    return parameters != nullptr && !parameters->logarithm && parameters->axis != 0 &&
           parameters->axis + 1 == graph.info(node.inputs[0]).rank();
  };
  return operation(test, x);
}

/// A reshape that keeps the last axis, as when the batch is merged with the heads.
constexpr Pattern regroup_rows(const Pattern& x) {
  const NodeTest test = [](const Graph& graph, const Node& node) {
    return node.descriptor.is<ReshapeDescriptor>() &&
           graph.info(node.inputs[0]).channels() == graph.info(node.outputs[0]).channels();
  };
  return operation(test, x);
}

/// where(x != x, 0, x), as PyTorch writes after a softmax under a boolean mask. Nothing else reads x.
constexpr Pattern nan_to_zero(const Variable& x) {
  const NodeTest is_not_equal = [](const Graph&, const Node& node) {
    const auto* comparison = node.as<ComparisonDescriptor>();
    return comparison != nullptr && comparison->operation == ComparisonOperation::NotEqual;
  };
  const ValueTest is_read_only_here = [](const Graph& graph, ValueId value) { return graph.reader_count(value) == 3; };
  return select(read_once(operation(is_not_equal, x, x)), 0, Pattern(x).when(is_read_only_here));
}

/// The node that writes `value`, if that gives the last axis this `fill` from some length on, and nothing else reads
/// the result. An import for a range of lengths does so before a softmax, and before a product.
const Node* padding_fill(const Graph& graph, ValueId value, double fill) {
  const Node* node = private_producer(graph, value);
  const auto* update = parameters_of<CacheUpdateDescriptor>(node);
  const bool matches = update != nullptr && update->fill == fill && update->axis + 1 == graph.info(value).rank() &&
                       node->inputs.size() == CacheUpdateDescriptor::kCacheLengthInput + 1 &&
                       node->inputs[CacheUpdateDescriptor::kFreshInput] == kNoValue;
  return matches ? node : nullptr;
}

/// Goes back from `value` to the product of queries and keys. `scores` holds the steps that come after `value`.
std::optional<Scores> trace_scores(const Graph& graph, ValueId value, Scores scores, int steps_left) {
  static constexpr Variable queries;
  static constexpr Variable keys;
  static constexpr Variable earlier;
  static constexpr Variable mask;
  static constexpr Variable visible;
  static constexpr Variable hidden;
  static constexpr Scalar scale;
  static constexpr Pattern kProduct = matmul(queries, keys);
  static constexpr Pattern kScaled = earlier * scale;
  static constexpr Pattern kRegrouped = regroup_rows(earlier);
  static constexpr Pattern kMasked = (earlier + mask) | select(visible, earlier, mask) | select(hidden, mask, earlier);

  if (steps_left == 0 || graph.reader_count(value) != 1) {
    return std::nullopt;
  }
  const Shape& shape = graph.info(value).shape;
  if (const std::optional<Match> match = kProduct.match(graph, value)) {
    scores.queries = (*match)[queries];
    scores.keys = (*match)[keys];
    scores.keys_are_rows = graph.producer(value)->as<MatMulDescriptor>()->transpose_b;
    scores.product_shape = shape;
    return scores;
  }
  if (const std::optional<Match> match = kScaled.match(graph, value)) {
    scores.scale *= (*match)[scale];
    return is_moderate(scores.scale) ? trace_scores(graph, (*match)[earlier], std::move(scores), steps_left - 1)
                                     : std::nullopt;
  }
  if (const std::optional<Match> match = kRegrouped.match(graph, value)) {
    return trace_scores(graph, (*match)[earlier], std::move(scores), steps_left - 1);
  }
  // Attention scales first, and then applies one mask of one shape.
  if (scores.scale != 1 || shape.size() < 2 || (!scores.masks.empty() && scores.shape != shape)) {
    return std::nullopt;
  }
  // Either operand may be the scores.
  std::optional<Scores> found;
  kMasked.any_match(graph, value, [&](const Match& match) {
    if (graph.info(match[earlier]).shape == shape) {
      const bool hides = match[hidden] != kNoValue;
      Scores masked = scores;
      masked.shape = shape;
      masked.masks.insert(masked.masks.begin(), {match[mask], hides ? match[hidden] : match[visible], hides});
      found = trace_scores(graph, match[earlier], std::move(masked), steps_left - 1);
    }
    return found.has_value();
  });
  return found;
}

/// If the node is the product of attention's weights and values.
std::optional<Scores> match_attention(const Graph& graph, const Node& node) {
  static constexpr Variable scores;
  static constexpr Variable weights;
  static constexpr Variable raw_weights;
  static constexpr Pattern kWeights =
      (weights | read_once(regroup_rows(weights)))
          .where(weights, read_once(softmax(scores) | nan_to_zero(raw_weights).where(raw_weights, softmax(scores))));
  if (!is_plain_product(graph, node)) {
    return std::nullopt;
  }
  const Node* zeroed = padding_fill(graph, node.inputs[0], 0);
  const std::optional<Match> match = kWeights.match(graph, (zeroed != nullptr ? *zeroed : node).inputs[0]);
  if (!match) {
    return std::nullopt;
  }
  Scores last{.shape = graph.info((*match)[scores]).shape, .zeroes_nan_weights = (*match)[raw_weights] != kNoValue};
  const Node* hidden = padding_fill(graph, (*match)[scores], -std::numeric_limits<double>::infinity());
  if ((hidden == nullptr) != (zeroed == nullptr)) {
    return std::nullopt;
  }
  last.length = hidden != nullptr ? hidden->inputs[CacheUpdateDescriptor::kCacheLengthInput] : kNoValue;
  return trace_scores(graph, hidden != nullptr ? hidden->inputs[0] : (*match)[scores], std::move(last), kMaxScoreSteps);
}

Shape with_matrix(Shape shape, int64_t rows, int64_t columns) {
  shape[shape.size() - 2] = rows;
  shape.back() = columns;
  return shape;
}

int64_t rows_of(const Shape& shape) {
  return shape[shape.size() - 2];
}

/// Adds the Attention for a match. Its operands are stacks of matrices of any rank, which may broadcast; each gets the
/// layout that presents it as [batch, heads, rows, columns].
class AttentionWriter {
 public:
  /// `last` is the product of the weights and the values.
  AttentionWriter(Graph& graph, const Scores& scores, const Node& last) : graph_(graph), scores_(scores), last_(last) {}

  /// Returns kNoValue if the operands or the masks do not fit.
  ValueId write(BoundsAnalysis& bounds) {
    const Shape result = graph_.info(last_.outputs[0]).shape;
    attention_.queries = rows_of(scores_.shape);
    attention_.keys = scores_.shape.back();
    attention_.key_size = graph_.info(scores_.queries).channels();
    attention_.value_size = result.back();
    attention_.scale = scores_.scale;
    attention_.zeroes_nan_weights = scores_.zeroes_nan_weights;
    count_heads();
    const Shape& product = scores_.product_shape;
    const ValueId keys = scores_.keys_are_rows ? scores_.keys : transposed(scores_.keys);
    const ValueId values = last_.as<MatMulDescriptor>()->transpose_b ? transposed(last_.inputs[1]) : last_.inputs[1];
    const bool fits =
        rows_of(product) % attention_.queries == 0 && rows_of(result) % attention_.queries == 0 &&
        element_count(result) == matrices() * attention_.queries * attention_.value_size &&
        add_input(scores_.queries, with_matrix(product, rows_of(product), attention_.key_size), attention_.queries) &&
        add_input(keys, with_matrix(product, attention_.keys, attention_.key_size), attention_.keys) &&
        add_input(values, with_matrix(result, attention_.keys, attention_.value_size), attention_.keys) &&
        (scores_.masks.empty() || add_mask(bounds));
    if (fits && scores_.length != kNoValue) {
      inputs_.resize(AttentionDescriptor::kLengthsInput, kNoValue);
      inputs_.push_back(with_shape(graph_, scores_.length, {1}, last_.origin));
    }
    return fits ? graph_.add(attention_, inputs_, last_.origin) : kNoValue;
  }

 private:
  int64_t matrices() const { return element_count(scores_.shape) / attention_.queries / attention_.keys; }

  /// Where an exporter has merged the batch with the heads, the queries' strides still tell them apart.
  void count_heads() {
    const size_t rank = scores_.shape.size();
    attention_.heads = rank > 3 ? scores_.shape[rank - 3] : matrices();
    if (rank == 3 && scores_.shape == scores_.product_shape) {
      const StridedView queries = StridedView::traced(graph_, scores_.queries, true);
      attention_.heads = queries.sub_axes(0).size() == 2 ? queries.sub_axes(0).back().extent : attention_.heads;
    }
    attention_.batch = matrices() / attention_.heads;
  }

  /// With its last two axes swapped.
  ValueId transposed(ValueId stack) {
    PerAxis<int64_t> order(graph_.info(stack).rank(), 0);
    std::iota(order.begin(), order.end(), 0);
    std::swap(order[order.size() - 2], order.back());
    const PermutationVector swap{std::span<const int64_t>(order)};
    return graph_.add(TransposeDescriptor{.dim_mappings = swap}, {stack}, last_.origin);
  }

  bool add_mask(BoundsAnalysis& bounds) {
    const std::optional<MergedMask> mask = merge_masks(graph_, bounds, scores_.masks, last_.origin);
    attention_.greatest_fill = mask ? mask->greatest_fill : std::nullopt;
    return mask && add_input(mask->value, scores_.shape, attention_.queries);
  }

  /// `value` broadcasts to `stack`, which holds matrices of `rows` rows. If those are fewer than the heads, as in
  /// grouped-query attention, neighbouring heads share one.
  bool add_input(ValueId value, const Shape& stack, int64_t rows) {
    StridedView view(graph_, value);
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
        view.reshape({attention_.batch, attention_.heads, rows, columns}) ? view.head_layout() : std::nullopt;
    if (layout) {
      attention_.layouts[inputs_.size()] = *layout;
      inputs_.push_back(value);
    }
    return layout.has_value();
  }

  Graph& graph_;
  const Scores& scores_;
  const Node& last_;
  AttentionDescriptor attention_;
  std::vector<ValueId> inputs_;
};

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
  BoundsAnalysis bounds(graph);
  graph.rewrite([&](const Node& node) -> Graph::Replacement {
    const auto scores = node.descriptor.is<MatMulDescriptor>() ? match_attention(graph, node) : std::nullopt;
    const ValueId attention = scores ? AttentionWriter(graph, *scores, node).write(bounds) : kNoValue;
    if (attention == kNoValue || graph.constant(attention)) {
      return {};  // Nothing reads the new nodes, so they go.
    }
    const Placement fused = placement_of(*graph.producer(attention));
    if (fused.was_declined() && fused.backend != placement_of(node).backend) {
      return {};
    }
    changes.push_back({"recognised attention", node.origin});
    return {with_shape(graph, attention, graph.info(node.outputs[0]).shape, node.origin)};
  });
  return changes;
}

}  // namespace tercel
