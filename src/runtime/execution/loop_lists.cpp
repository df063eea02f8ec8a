#include "runtime/execution/loop_lists.h"

#include <algorithm>
#include <span>

#include "core/aligned_memory.h"

namespace tercel {
namespace {

size_t start_of_next_stack(size_t end) {
  return (end + kCacheLine - 1) / kCacheLine * kCacheLine;
}

bool holds_items_like(const TensorInfo& stack, const TensorInfo& item) {
  return stack.type == item.type && std::ranges::equal(std::span(stack.shape).subspan(1), item.shape);
}

}  // namespace

void LoopLists::append(const Plan& plan, Context& context) {
  const LoopEdge& edge = *plan.graph_break->loop_edge;
  stacks_.resize(std::max<size_t>(stacks_.size(), edge.first_carried));
  bytes_.resize(stacks_.size());
  for (uint32_t list = edge.first_list; edge.enters && list < edge.first_carried; ++list) {
    stacks_[list].clear();
    bytes_[list] = 0;
  }
  for (const auto& [output, list] : edge.appends) {
    const Plan::Port& item = plan.outputs()[output];
    std::vector<TensorInfo>& stacks = stacks_[list];
    if (stacks.empty() || !holds_items_like(stacks.back(), item.info)) {
      stacks.emplace_back(item.info).shape.insert(0, 0);
      bytes_[list] = start_of_next_stack(bytes_[list]);
    }
    ++stacks.back().shape[0];
    const size_t start = bytes_[list];
    bytes_[list] += item.info.bytes();
    std::byte* memory = context.grow_slot(list, bytes_[list]);
    std::copy_n(static_cast<const std::byte*>(context.slot(item.slot).host), item.info.bytes(), memory + start);
  }
}

void LoopLists::finish(const LoopEdge& edge, Context& context, std::vector<LoopHead::Stack>& stacks) const {
  size_t slot = edge.first_stack;
  for (uint32_t list = edge.first_list; list < edge.first_carried; ++list) {
    size_t start = 0;
    for (const TensorInfo& stack : stacks_[list]) {
      context.lend_slot(slot++, {.host = static_cast<std::byte*>(context.slot(list).host) + start});
      stacks.push_back({list - edge.first_list, stack});
      start = start_of_next_stack(start + stack.bytes());
    }
  }
}

}  // namespace tercel
