#pragma once

// The plan cache. Which plan comes after a graph break (graph/graph_break.h) depends on the value found there, so the
// cache is a tree. Each node holds the plan of one subgraph, and each edge has a guard: what a run must find in order
// to take it. For Conv, then a Reshape by the input s, then MatMul:
//
//   root ─┬─ x is [1,3,8,8] ─▶ Conv ─┬─ s = [4,64] ─▶ Reshape, MatMul
//         │                          └─ s = [1,256] ─▶ Reshape, MatMul
//         └─ x is [2,3,8,8] ─▶ Conv ─── s = [8,64] ─▶ Reshape, MatMul
//
// The subgraph before a loop is the loop's entry. Its children are the iterations, guarded by the shapes that they
// carry, and the ways out. The last subgraph of an iteration has no children, but a back edge: the run chooses among
// the entry's children again. So the tree does not grow with the count of iterations.
//
//   entry ─┬─ goes on, carrying [1,8] ─▶ body ─▶ (back to the entry's children)
//          └─ has ended, carrying [1,8] ─▶ the rest of the model
//
// An edge costs one look-up of one guard, however many breaks came before it. Plans are evicted least recently used
// first. A node that has lost its plan stays for as long as it leads to another plan, or a run stands on it.

#include <cstddef>
#include <list>
#include <optional>
#include <unordered_map>
#include <vector>

#include "core/fork.h"
#include "graph/graph_break.h"
#include "runtime/planning/plan.h"

namespace tercel {

/// What a plan takes for granted, beyond all that the plans before it did.
struct Guard {
  struct Hash {
    size_t operator()(const Guard& guard) const noexcept;
  };

  std::vector<std::optional<TensorInfo>> inputs = {};  ///< For a run's first plan.
  BreakValue value = {};                               ///< For any other.
  std::vector<const IDevice*> devices = {};   ///< Of the caller's inputs and outputs, or of what a loop carries.
  std::vector<size_t> unwanted_outputs = {};  ///< For a first plan.

  // For a first plan that serves a range of lengths. The shapes in `inputs` are then those at the capacity.

  std::optional<LengthRange> range = {};
  std::vector<std::optional<GrowingAxis>> growing = {};  ///< By input.

  bool operator==(const Guard&) const = default;
};

/// Any number of threads may use one tree, each with a cursor of its own.
class PlanTree {
 public:
  /// Only the tree and its cursors look inside one.
  struct Node {
    // These never change, so they are read without the lock.
    Node* parent = nullptr;
    const Guard* guard = nullptr;  ///< Its key among the parent's children.
    Node* loop_entry = nullptr;    ///< Of the innermost loop that it is in, and so the target of its back edge.

    PlanPtr plan = {};
    std::unordered_map<Guard, Node*, Guard::Hash> children = {};
    size_t cursors = 0;
    size_t depth = 0;             ///< As `Cursor::depth`.
    size_t depth_after_loop = 0;  ///< In an entry: that of its ways out.
    std::list<Node>::iterator place = {};
  };

  /// Where one run has got to. It keeps that node and its ancestors in the tree, and allocates only for a new node.
  class Cursor {
   public:
    Cursor(PlanTree& tree, const Guard& start);
    Cursor(const Cursor&) = delete;
    Cursor& operator=(const Cursor&) = delete;
    ~Cursor();

    /// Null on a miss.
    const PlanPtr& plan() const { return plan_; }

    /// Fills a miss, unless another thread has done so meanwhile. It may evict another plan.
    void set_plan(PlanPtr plan);

    /// Crosses the graph break at the end of the plan.
    void advance(const Guard& found);

    /// How many plans the run has used before this one, counting of each loop only its longest iteration.
    size_t depth() const { return depth_; }

    bool is_in_loop() const { return node_->loop_entry != nullptr; }

    /// The node of the run's first plan.
    const Node& start() const { return *start_; }

    /// The node among whose children `advance` will choose: this one or, by a back edge, its loop's entry.
    const Node& branch_point() const { return *find_branch_point(); }

    /// Whether an ancestor is the entry of a loop that has not ended.
    bool is_in_loop_of(const Node& ancestor) const { return node_->loop_entry != ancestor.loop_entry; }

    /// The values on the edges from an ancestor to here, the latest first. They last until the cursor moves.
    std::vector<const BreakValue*> values_since(const Node& ancestor) const;

   private:
    Node* find_branch_point() const;
    void move_to(Node& node, size_t depth);

    PlanTree& tree_;
    const Node* start_ = nullptr;
    Node* node_ = nullptr;
    PlanPtr plan_;
    size_t depth_ = 0;
  };

  /// Keeps `capacity` whole plans, or all those of one run if they are more: a run that evicted its own would miss
  /// every time.
  explicit PlanTree(size_t capacity) : capacity_(capacity) {}

  void forget_plans();

  /// With or without a plan.
  size_t node_count();

 private:
  // These three need the lock.
  Node& find_or_add_child(Node& parent, const Guard& guard, Node* loop_entry);
  void evict_oldest();
  void prune(Node* node);

  size_t capacity_;
  size_t shares_ = 0;  // Of all the plans.
  Mutex mutex_;
  Node root_;

  // The lists own the nodes, so that destroying a deep tree takes no recursion.
  std::list<Node> planned_;  // The most recently used first.
  std::list<Node> unplanned_;
};

}  // namespace tercel
