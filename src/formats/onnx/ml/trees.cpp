// Tree ensembles. The files list nodes in two ways: the older operators by tree and node ids, and TreeEnsemble by
// position. Both are read into `ListedTrees`, from which the forest (graph/definitions/forest.h) is built once.

#include <algorithm>
#include <cmath>
#include <map>

#include "core/element_types.h"
#include "core/errors.h"
#include "formats/onnx/ml/scores.h"
#include "formats/onnx/operators.h"
#include "formats/onnx/operators/axis_lists.h"
#include "formats/onnx/stored_tensor.h"
#include "graph/definitions/forest.h"

namespace tercel::onnx {
namespace {

/// In the order of TreeEnsemble's numbers for them.
enum class NodeMode : uint8_t { AtMost, Less, AtLeast, Greater, Equal, NotEqual, Member, Leaf };

constexpr std::string_view kModeNames[] = {"BRANCH_LEQ", "BRANCH_LT",  "BRANCH_GTE",    "BRANCH_GT",
                                           "BRANCH_EQ",  "BRANCH_NEQ", "BRANCH_MEMBER", "LEAF"};

struct ListedNode {
  NodeMode mode = NodeMode::Leaf;
  bool nan_is_true = false;
  int64_t feature = 0;
  double threshold = 0;
  size_t if_true = 0;
  size_t if_false = 0;
  size_t first = 0;  ///< The range of a leaf's weights, or of a set's members.
  size_t end = 0;
};

struct ListedTrees {
  std::vector<ListedNode> nodes;
  std::vector<size_t> roots;
  std::vector<std::pair<int64_t, double>> weights;  ///< Each with its target.
  std::vector<double> members;
};

std::span<const int64_t> integers_for_each(const OnnxNode& node, std::string_view name, size_t count) {
  check_list_length(name, node.integers(name).size(), count);
  return node.integers(name);
}

std::vector<double> tensor_values(const OnnxNode& node, std::string_view name) {
  return node.has(name) ? elements_as<double>(*node.stored_tensor(name).constant->read()) : std::vector<double>();
}

/// A list of floats, or the tensor that may stand in its place for the sake of float64.
std::vector<double> reals_or_tensor(const OnnxNode& node, const std::string& name) {
  const std::span<const float> floats = node.reals(name);
  if (!floats.empty() && node.has(name + "_as_tensor")) {
    invalid("it must have only one of the attributes '{0}' and '{0}_as_tensor'", name);
  }
  return floats.empty() ? tensor_values(node, name + "_as_tensor") : std::vector<double>(floats.begin(), floats.end());
}

/// What both ways of listing have in common.
std::vector<ListedNode> listed_tests(const OnnxNode& node, std::string_view thresholds_name,
                                     const std::vector<double>& thresholds) {
  const std::span<const int64_t> features = node.integers("nodes_featureids");
  check_list_length(thresholds_name, thresholds.size(), features.size());
  const std::span<const int64_t> nan_ways = node.integers("nodes_missing_value_tracks_true");
  check_list_length("nodes_missing_value_tracks_true", nan_ways.size(), nan_ways.empty() ? 0 : features.size());
  std::vector<ListedNode> nodes(features.size());
  for (size_t index = 0; index < nodes.size(); ++index) {
    nodes[index] = {.nan_is_true = !nan_ways.empty() && nan_ways[index] != 0,
                    .feature = features[index],
                    .threshold = thresholds[index]};
  }
  return nodes;
}

/// `prefix` starts the names of the leaves' attributes: "class" or "target". A tree's root is its first node.
ListedTrees trees_by_id(const OnnxNode& node, const std::string& prefix) {
  ListedTrees listed{.nodes = listed_tests(node, "nodes_values", reals_or_tensor(node, "nodes_values"))};
  const size_t count = listed.nodes.size();
  const std::span<const int64_t> trees = integers_for_each(node, "nodes_treeids", count);
  const std::span<const int64_t> ids = integers_for_each(node, "nodes_nodeids", count);
  std::map<int64_t, std::vector<std::pair<int64_t, size_t>>> by_tree;
  for (size_t index = 0; index < count; ++index) {
    auto& own = by_tree[trees[index]];
    if (own.empty()) {
      listed.roots.push_back(index);
    }
    own.emplace_back(ids[index], index);
  }
  for (auto& [tree, own] : by_tree) {
    std::ranges::sort(own);
    if (std::ranges::adjacent_find(own, {}, &std::pair<int64_t, size_t>::first) != own.end()) {
      invalid("tree {} has two nodes with one id", tree);
    }
  }
  const auto index_of = [&](int64_t tree, int64_t id) {
    const auto& own = by_tree[tree];
    const auto found = std::ranges::lower_bound(own, std::pair(id, size_t{0}));
    if (found == own.end() || found->first != id) {
      invalid("tree {} has no node {}", tree, id);
    }
    return found->second;
  };

  const std::span<const std::string_view> modes = node.strings("nodes_modes");
  check_list_length("nodes_modes", modes.size(), count);
  const std::span<const int64_t> if_true = integers_for_each(node, "nodes_truenodeids", count);
  const std::span<const int64_t> if_false = integers_for_each(node, "nodes_falsenodeids", count);
  for (size_t index = 0; index < count; ++index) {
    ListedNode& listed_node = listed.nodes[index];
    const auto* mode = std::ranges::find(kModeNames, modes[index]);
    listed_node.mode = static_cast<NodeMode>(mode - kModeNames);
    if (mode == std::end(kModeNames) || listed_node.mode == NodeMode::Member) {
      invalid("a node's mode is {}, which is not one of this operator's", quote(modes[index]));
    }
    if (listed_node.mode != NodeMode::Leaf) {
      listed_node.if_true = index_of(trees[index], if_true[index]);
      listed_node.if_false = index_of(trees[index], if_false[index]);
    }
  }

  const std::vector<double> weights = reals_or_tensor(node, prefix + "_weights");
  const std::span<const int64_t> leaf_trees = integers_for_each(node, prefix + "_treeids", weights.size());
  const std::span<const int64_t> leaf_ids = integers_for_each(node, prefix + "_nodeids", weights.size());
  const std::span<const int64_t> targets = integers_for_each(node, prefix + "_ids", weights.size());
  std::vector<std::pair<size_t, size_t>> by_leaf(weights.size());
  for (size_t index = 0; index < weights.size(); ++index) {
    by_leaf[index] = {index_of(leaf_trees[index], leaf_ids[index]), index};
  }
  std::ranges::sort(by_leaf);
  for (const auto& [leaf, index] : by_leaf) {
    ListedNode& owner = listed.nodes[leaf];
    owner.first = owner.first == owner.end ? listed.weights.size() : owner.first;
    listed.weights.emplace_back(targets[index], weights[index]);
    owner.end = listed.weights.size();
  }
  return listed;
}

/// The leaves follow the other nodes.
ListedTrees trees_by_position(const OnnxNode& node) {
  ListedTrees listed{.nodes = listed_tests(node, "nodes_splits", tensor_values(node, "nodes_splits")),
                     .members = tensor_values(node, "membership_values")};
  const size_t count = listed.nodes.size();
  const std::vector<double> weights = tensor_values(node, "leaf_weights");
  const std::span<const int64_t> targets = integers_for_each(node, "leaf_targetids", weights.size());
  for (size_t leaf = 0; leaf < weights.size(); ++leaf) {
    listed.weights.emplace_back(targets[leaf], weights[leaf]);
    listed.nodes.push_back({.first = leaf, .end = leaf + 1});
  }
  const auto index_of = [&](int64_t position, bool is_leaf) {
    if (position < 0 || std::cmp_greater_equal(position, is_leaf ? weights.size() : count)) {
      invalid("there is no {} {}", is_leaf ? "leaf" : "node", position);
    }
    return static_cast<size_t>(position) + (is_leaf ? count : 0);
  };
  const std::vector<double> modes = tensor_values(node, "nodes_modes");
  check_list_length("nodes_modes", modes.size(), count);
  const std::span<const int64_t> if_true = integers_for_each(node, "nodes_truenodeids", count);
  const std::span<const int64_t> if_false = integers_for_each(node, "nodes_falsenodeids", count);
  const std::span<const int64_t> true_is_leaf = integers_for_each(node, "nodes_trueleafs", count);
  const std::span<const int64_t> false_is_leaf = integers_for_each(node, "nodes_falseleafs", count);
  auto next_set = listed.members.begin();  // A NaN ends each.
  for (size_t index = 0; index < count; ++index) {
    if (!(modes[index] >= 0 && modes[index] <= static_cast<int>(NodeMode::Member))) {
      invalid("a node's mode is {}, but must be from 0 to 6", modes[index]);
    }
    ListedNode& listed_node = listed.nodes[index];
    listed_node.mode = static_cast<NodeMode>(modes[index]);
    listed_node.if_true = index_of(if_true[index], true_is_leaf[index] != 0);
    listed_node.if_false = index_of(if_false[index], false_is_leaf[index] != 0);
    if (listed_node.mode == NodeMode::Member) {
      if (next_set == listed.members.end()) {
        invalid("'membership_values' has fewer sets than there are nodes to test them");
      }
      listed_node.first = next_set - listed.members.begin();
      next_set = std::find_if(next_set, listed.members.end(), [](double member) { return std::isnan(member); });
      listed_node.end = next_set - listed.members.begin();
      next_set += next_set != listed.members.end() ? 1 : 0;
    }
  }
  for (const int64_t root : node.integers("tree_roots")) {
    listed.roots.push_back(index_of(root, false));
  }
  return listed;
}

using Subtree = ForestBuilder::Subtree;

Subtree test_of(ForestBuilder& builder, const ListedTrees& listed, const ListedNode& node, const Subtree& if_true,
                const Subtree& if_false) {
  const ForestBuilder::Ways ways{if_true, if_false, node.nan_is_true};
  const ForestBuilder::Ways opposite{if_false, if_true, !node.nan_is_true};
  if (node.mode == NodeMode::Member) {
    return builder.among(node.feature, {listed.members.data() + node.first, listed.members.data() + node.end}, ways);
  }
  if (node.mode == NodeMode::NotEqual) {  // NaN differs from everything.
    return builder.among(node.feature, {node.threshold}, {if_false, if_true, false});
  }
  if (node.mode == NodeMode::Equal || std::isnan(node.threshold)) {
    return builder.among(node.feature, {node.threshold}, ways);
  }
  const bool is_upper_bound = node.mode == NodeMode::AtMost || node.mode == NodeMode::Less;
  return node.mode == NodeMode::AtMost || node.mode == NodeMode::Greater
             ? builder.at_most(node.feature, node.threshold, is_upper_bound ? ways : opposite)
             : builder.less_than(node.feature, node.threshold, is_upper_bound ? ways : opposite);
}

/// Visits children before their parent, on a stack of its own, since a tree may be as deep as it is large.
Forest build_forest(const ListedTrees& listed, DataType type, int64_t targets, ForestAggregate aggregate) {
  enum class Mark : uint8_t { New, Open, Built };
  ForestBuilder builder(type, targets, aggregate);
  std::vector<Mark> marks(listed.nodes.size());
  std::vector<Subtree> built(listed.nodes.size());
  for (const size_t root : listed.roots) {
    for (std::vector<size_t> stack = {root}; !stack.empty();) {
      const size_t index = stack.back();
      const ListedNode& node = listed.nodes[index];
      if (marks[index] == Mark::New && node.mode != NodeMode::Leaf) {
        marks[index] = Mark::Open;
        if (marks[node.if_true] == Mark::Open || marks[node.if_false] == Mark::Open) {
          invalid("a node of a tree leads back to itself");
        }
        stack.insert(stack.end(), {node.if_false, node.if_true});
        continue;
      }
      if (std::exchange(marks[index], Mark::Built) != Mark::Built) {
        built[index] = node.mode == NodeMode::Leaf
                           ? builder.leaf(std::span(listed.weights).subspan(node.first, node.end - node.first))
                           : test_of(builder, listed, node, built[node.if_true], built[node.if_false]);
      }
      stack.pop_back();
    }
    builder.add_tree(built[root]);
  }
  return std::move(builder).finish();
}

/// In the order of TreeEnsemble's numbers for them.
enum class Aggregate : uint8_t { Average, Sum, Min, Max };

struct Ensemble {
  std::shared_ptr<const Forest> forest;
  std::vector<double> base;
  std::optional<int64_t> only_target;  ///< If all the weights are for one.
  bool has_negative_weight;
};

template <typename List>
std::shared_ptr<const Ensemble> ensemble_of(const OnnxNode& node, int64_t targets, Aggregate aggregate,
                                            const List& list) {
  return node.prepared([&] {
    const ListedTrees listed = list();
    const DataType type = node.input(0).type() == DataType::Float64 ? DataType::Float64 : DataType::Float32;
    const ForestAggregate combine = aggregate == Aggregate::Min   ? ForestAggregate::Min
                                    : aggregate == Aggregate::Max ? ForestAggregate::Max
                                                                  : ForestAggregate::Sum;
    const auto is_for_first_target = [&](const auto& weight) { return weight.first == listed.weights[0].first; };
    const bool has_one_target = !listed.weights.empty() && std::ranges::all_of(listed.weights, is_for_first_target);
    return Ensemble{std::make_shared<Forest>(build_forest(listed, type, targets, combine)),
                    reals_or_tensor(node, "base_values"),
                    has_one_target ? std::optional(listed.weights[0].first) : std::nullopt,
                    std::ranges::any_of(listed.weights, [](const auto& weight) { return weight.second < 0; })};
  });
}

/// [rows, targets], in the forest's type.
Value forest_scores(Builder& b, const OnnxNode& node, const Ensemble& ensemble, Aggregate aggregate) {
  const Forest& forest = *ensemble.forest;
  Value scores = b.apply(TreeEnsembleDescriptor{.forest = ensemble.forest}, {feature_rows(b, node, forest.type)});
  if (aggregate == Aggregate::Average) {
    scores = b.div(scores, b.scalar_like(scores, static_cast<double>(forest.roots.size())));
  }
  const std::vector<double>& base = ensemble.base;
  if (std::ranges::count(base, 0.0) == std::ssize(base)) {
    return scores;
  }
  check_list_length("base_values", base.size(), base.size() == 1 && ensemble.only_target ? 1 : forest.targets);
  return b.add(scores, b.cast(b.literal({DataType::Float64, {std::ssize(base)}}, base.data()), forest.type));
}

Operands import_tree_regressor(Builder& b, const OnnxNode& node) {
  using enum Aggregate;
  const auto aggregate =
      node.choice<Aggregate>("aggregate_function", {{"SUM", Sum}, {"AVERAGE", Average}, {"MIN", Min}, {"MAX", Max}});
  const auto ensemble =
      ensemble_of(node, node.integer("n_targets"), aggregate, [&] { return trees_by_id(node, "target"); });
  const Value scores = transformed(b, forest_scores(b, node, *ensemble, aggregate), post_transform_of(node));
  return {Operand::in_float32(b.cast(scores, DataType::Float32))};
}

Operands import_tree_classifier(Builder& b, const OnnxNode& node) {
  const Operand labels = class_labels(b, node, "classlabels_int64s");
  const int64_t classes = labels.tensor.elements();
  const auto ensemble = ensemble_of(node, classes, Aggregate::Sum, [&] { return trees_by_id(node, "class"); });
  const PostTransform transform = post_transform_of(node);
  Value scores = forest_scores(b, node, *ensemble, Aggregate::Sum);
  if (classes == 2 && ensemble->only_target) {
    // Whichever class the weights name, they are the second's: its probability if they can be one, or else its margin.
    const bool is_probability = !ensemble->has_negative_weight && transform != PostTransform::Logistic;
    scores = with_first_class(b, b.slice(scores, 1, *ensemble->only_target, 1), is_probability ? 1 : 0);
  }
  return {best_labels(b, labels, scores),
          Operand::in_float32(b.cast(transformed(b, scores, transform), DataType::Float32))};
}

Value import_tree_ensemble(Builder& b, const OnnxNode& node) {
  const auto aggregate = static_cast<Aggregate>(node.integer("aggregate_function", 1));
  const auto ensemble =
      ensemble_of(node, node.integer("n_targets"), aggregate, [&] { return trees_by_position(node); });
  return transformed(b, forest_scores(b, node, *ensemble, aggregate),
                     static_cast<PostTransform>(node.integer("post_transform", 0)));
}

constexpr std::string_view kNodesByIdAttributes =
    "base_values:floats base_values_as_tensor:tensor nodes_falsenodeids:ints nodes_featureids:ints "
    "nodes_missing_value_tracks_true:ints nodes_modes:strings nodes_nodeids:ints nodes_treeids:ints "
    "nodes_truenodeids:ints "
    "nodes_values:floats nodes_values_as_tensor:tensor post_transform:string=NONE|SOFTMAX|LOGISTIC|SOFTMAX_ZERO|PROBIT";

constexpr Operator kTreeOperators[] = {
    {"TreeEnsemble",
     import_tree_ensemble,
     {.attributes = "aggregate_function:int=0|1|2|3 leaf_targetids:ints leaf_weights:tensor membership_values:tensor "
                    "n_targets:int nodes_falseleafs:ints nodes_falsenodeids:ints nodes_featureids:ints "
                    "nodes_missing_value_tracks_true:ints nodes_modes:tensor nodes_splits:tensor nodes_trueleafs:ints "
                    "nodes_truenodeids:ints post_transform:int=0|1|2|3|4 tree_roots:ints"}},
    {"TreeEnsembleClassifier",
     import_tree_classifier,
     {.outputs = 2,
      .attributes =
          "class_ids:ints class_nodeids:ints class_treeids:ints class_weights:floats class_weights_as_tensor:tensor "
          "classlabels_int64s:ints classlabels_strings:texts",
      .shared_attributes = kNodesByIdAttributes}},
    {"TreeEnsembleRegressor",
     import_tree_regressor,
     {.attributes = "aggregate_function:string=SUM|AVERAGE|MIN|MAX n_targets:int target_ids:ints target_nodeids:ints "
                    "target_treeids:ints target_weights:floats target_weights_as_tensor:tensor",
      .shared_attributes = kNodesByIdAttributes}},
};

}  // namespace

std::span<const Operator> ml_tree_operators() {
  return kTreeOperators;
}

}  // namespace tercel::onnx
