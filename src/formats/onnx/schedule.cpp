// Orders and prunes a block's nodes. ONNX asks for topological order, but not every file has it, so a depth-first
// search sorts them. A backward liveness analysis then removes dead nodes, and marks the last read of each
// slot.
//
// For example, with the output c, the nodes {c = Relu(b), d = Neg(a), b = Abs(a)} become {b = Abs(a), c = Relu(b)}, and
// both reads are last ones.

#include <algorithm>
#include <utility>
#include <vector>

#include "core/errors.h"
#include "formats/onnx/program.h"

namespace tercel::onnx {
namespace {

constexpr size_t kNoNode = ~size_t{0};

std::vector<size_t> producers_of_slots(const Block& block) {
  std::vector<size_t> producers(block.slot_count, kNoNode);
  for (size_t index = 0; index < block.nodes.size(); ++index) {
    for (const Slot slot : block.nodes[index].outputs) {
      if (slot != kNoSlot) {
        producers[slot] = index;
      }
    }
  }
  return producers;
}

/// A topological order that keeps the file's own where that is valid. The search has an explicit stack, since recursion
/// along a long chain of nodes could overflow the thread's.
std::vector<size_t> topological_order(const Block& block) {
  enum class Mark : uint8_t { Unseen, InProgress, Placed };
  struct Visit {
    size_t linked;
    size_t next_input = 0;
  };

  const std::vector<size_t> producers = producers_of_slots(block);
  std::vector<Mark> marks(block.nodes.size(), Mark::Unseen);
  std::vector<Visit> stack;
  const auto visit = [&](size_t index) {
    if (index == kNoNode || marks[index] == Mark::Placed) {
      return;
    }
    if (marks[index] == Mark::InProgress) {
      invalid("the graph has a cycle: {} depends on its own output", to_string(block.nodes[index].origin));
    }
    marks[index] = Mark::InProgress;
    stack.push_back({index});
  };

  std::vector<size_t> order;
  for (size_t root = 0; root < block.nodes.size(); ++root) {
    visit(root);
    while (!stack.empty()) {
      Visit& top = stack.back();
      const std::vector<Read>& inputs = block.nodes[top.linked].inputs;
      if (top.next_input < inputs.size()) {
        const Slot slot = inputs[top.next_input++].slot;
        visit(slot == kNoSlot ? kNoNode : producers[slot]);
      } else {
        marks[top.linked] = Mark::Placed;
        order.push_back(top.linked);
        stack.pop_back();
      }
    }
  }
  return order;
}

}  // namespace

void schedule(Block& block) {
  std::vector<bool> read_later(block.slot_count);
  const auto is_unread = [&](Slot slot) { return slot == kNoSlot || !read_later[slot]; };
  for (const Slot slot : block.outputs) {
    read_later[slot] = true;
  }

  const std::vector<size_t> order = topological_order(block);
  std::vector<LinkedNode> needed;
  for (auto index = order.rbegin(); index != order.rend(); ++index) {
    LinkedNode& linked = block.nodes[*index];
    if (std::all_of(linked.outputs.begin(), linked.outputs.end(), is_unread)) {
      continue;
    }
    std::replace_if(linked.outputs.begin(), linked.outputs.end(), is_unread, kNoSlot);
    for (auto read = linked.inputs.rbegin(); read != linked.inputs.rend(); ++read) {
      if (read->slot != kNoSlot) {
        read->is_last = !read_later[read->slot];
        read_later[read->slot] = true;
      }
    }
    needed.push_back(std::move(linked));
  }
  std::reverse(needed.begin(), needed.end());
  block.nodes = std::move(needed);

  std::replace_if(block.inputs.begin(), block.inputs.end(), is_unread, kNoSlot);
  std::erase_if(block.captures, [&](const Block::Capture& capture) { return is_unread(capture.slot); });
  std::erase_if(block.initializers, [&](const Block::Initializer& entry) { return is_unread(entry.slot); });
}

}  // namespace tercel::onnx
