#include "runtime/planning/plan_tree.h"

#include <algorithm>
#include <functional>
#include <mutex>
#include <string_view>
#include <utility>

#include "graph/hashing.h"

namespace tercel {

// Types and devices are left out, since siblings seldom differ in those alone.
size_t Guard::Hash::operator()(const Guard& guard) const noexcept {
  const auto& [bytes, head] = guard.value;
  size_t hash = std::hash<std::string_view>()({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
  for (const auto* infos : {&guard.inputs, &head.carried}) {
    for (const std::optional<TensorInfo>& info : *infos) {
      hash = info ? mix(hash, info->shape) : hash;
    }
  }
  for (const LoopHead::Stack& stack : head.stacks) {
    hash = mix(hash, stack.info.shape);
  }
  return mix(hash, size_t{head.goes_on});
}

PlanTree::Node& PlanTree::find_or_add_child(Node& parent, const Guard& guard, Node* loop_entry) {
  if (const auto known = parent.children.find(guard); known != parent.children.end()) {
    return *known->second;
  }
  std::list<Node> added(1);  // Joins the tree only when nothing more can fail.
  Node& child = added.front();
  child.parent = &parent;
  child.guard = &parent.children.emplace(guard, &child).first->first;
  child.loop_entry = loop_entry;
  child.place = added.begin();
  unplanned_.splice(unplanned_.begin(), added);
  return child;
}

/// Removes the node if nothing needs it, and then likewise its ancestors.
void PlanTree::prune(Node* node) {
  while (node != &root_ && !node->plan && node->children.empty() && node->cursors == 0) {
    Node* parent = node->parent;
    parent->children.erase(parent->children.find(*node->guard));
    unplanned_.erase(node->place);
    node = parent;
  }
}

void PlanTree::evict_oldest() {
  Node& oldest = planned_.back();
  shares_ -= std::exchange(oldest.plan, nullptr)->cache_share;
  unplanned_.splice(unplanned_.begin(), planned_, oldest.place);
  prune(&oldest);
}

void PlanTree::forget_plans() {
  const std::lock_guard lock(mutex_);
  while (!planned_.empty()) {
    evict_oldest();
  }
}

size_t PlanTree::node_count() {
  const std::lock_guard lock(mutex_);
  return planned_.size() + unplanned_.size();
}

PlanTree::Cursor::Cursor(PlanTree& tree, const Guard& start) : tree_(tree) {
  const std::lock_guard lock(tree_.mutex_);
  move_to(tree_.find_or_add_child(tree_.root_, start, nullptr), 0);
  start_ = node_;
}

PlanTree::Cursor::~Cursor() {
  const std::lock_guard lock(tree_.mutex_);
  --node_->cursors;
  tree_.prune(node_);
}

void PlanTree::Cursor::move_to(Node& node, size_t depth) {
  ++node.cursors;
  if (Node* left = std::exchange(node_, &node)) {
    --left->cursors;
    tree_.prune(left);
  }
  node.depth = depth;
  depth_ = depth;
  plan_ = node.plan;
  if (plan_) {
    tree_.planned_.splice(tree_.planned_.begin(), tree_.planned_, node.place);
  }
}

void PlanTree::Cursor::set_plan(PlanPtr plan) {
  const std::lock_guard lock(tree_.mutex_);
  if (!node_->plan) {
    tree_.shares_ += plan->cache_share;
    node_->plan = std::move(plan);
    tree_.planned_.splice(tree_.planned_.begin(), tree_.unplanned_, node_->place);
  }
  plan_ = node_->plan;
  while (whole_plans(tree_.shares_) > tree_.capacity_ && tree_.planned_.size() > depth_ + 1) {
    tree_.evict_oldest();
  }
}

PlanTree::Node* PlanTree::Cursor::find_branch_point() const {
  const std::optional<LoopEdge>& edge = plan_->graph_break->loop_edge;
  return edge && !edge->enters ? node_->loop_entry : node_;
}

void PlanTree::Cursor::advance(const Guard& found) {
  Node& from = *find_branch_point();
  const std::lock_guard lock(tree_.mutex_);
  if (!plan_->graph_break->loop_edge) {
    return move_to(tree_.find_or_add_child(from, found, from.loop_entry), depth_ + 1);
  }
  from.depth_after_loop = std::max(from.depth_after_loop, depth_ + 1);
  if (found.value.head.goes_on) {
    move_to(tree_.find_or_add_child(from, found, &from), from.depth + 1);
  } else {
    move_to(tree_.find_or_add_child(from, found, from.loop_entry), from.depth_after_loop);
  }
}

std::vector<const BreakValue*> PlanTree::Cursor::values_since(const Node& ancestor) const {
  std::vector<const BreakValue*> values;
  for (const Node* node = node_; node != &ancestor; node = node->parent) {
    values.push_back(&node->guard->value);
  }
  return values;
}

}  // namespace tercel
