// A use-def analysis of loop bodies. It follows an output backwards through Identity, SequenceInsert at the end, and
// nested If and Loop nodes, to see whether it reaches the matching input. For example, a body with
// `list_out = SequenceInsert(list_in, x)` and no other reader of either list only appends. The loop can then collect
// the items in a growing buffer, and the body's plan does not depend on the list's length.

#include "formats/onnx/loop_carried.h"

#include <algorithm>

#include "formats/onnx/operators.h"
#include "formats/onnx/program.h"

namespace tercel::onnx {
namespace {

/// Where one of a block's outputs comes from, looking through all the nodes that pass it on or append to it.
struct Provenance {
  Slot source = kNoSlot;
  bool is_appended_to = false;      ///< Something is appended on the way.
  bool has_no_other_reader = true;  ///< No other node reads it on the way.
};

Provenance trace_output(const Block& block, size_t output);

bool is_at(const std::vector<Slot>& slots, size_t index, Slot slot) {
  return index < slots.size() && slots[index] == slot && slot != kNoSlot;
}

/// Traces a node's output back to one of its inputs. There is no source if the node computes that output.
Provenance trace_through(const LinkedNode& linked, size_t output) {
  const std::string_view op = linked.op != nullptr ? linked.op->name : "";
  const auto input = [&](size_t index) { return index < linked.inputs.size() ? linked.inputs[index].slot : kNoSlot; };
  if (op == "Identity" || (op == "SequenceInsert" && input(2) == kNoSlot)) {
    return {.source = output == 0 ? input(0) : kNoSlot, .is_appended_to = op != "Identity"};
  }
  if (op == "Loop" && linked.blocks.size() == 1) {
    // A body's outputs start with the condition, and its inputs, like the node's, with a count and the condition.
    Provenance provenance = trace_output(linked.blocks[0], output + 1);
    provenance.source = is_at(linked.blocks[0].inputs, output + 2, provenance.source) ? input(output + 2) : kNoSlot;
    return provenance;
  }
  if (op != "If" || linked.blocks.size() != 2) {
    return {};
  }
  const auto through_branch = [&](const Block& branch) {
    Provenance provenance = trace_output(branch, output);
    const auto capture = std::ranges::find(branch.captures, provenance.source, &Block::Capture::slot);
    provenance.source = capture != branch.captures.end() ? input(capture->input) : kNoSlot;
    return provenance;
  };
  const Provenance a = through_branch(linked.blocks[0]);
  const Provenance b = through_branch(linked.blocks[1]);
  return {a.source == b.source ? a.source : kNoSlot, a.is_appended_to || b.is_appended_to,
          a.has_no_other_reader && b.has_no_other_reader};
}

Provenance trace_output(const Block& block, size_t output) {
  if (output >= block.outputs.size()) {
    return {};
  }
  std::vector<size_t> reads(block.slot_count);
  for (const LinkedNode& linked : block.nodes) {
    for (const Read& read : linked.inputs) {
      if (read.slot != kNoSlot) {
        ++reads[read.slot];
      }
    }
  }
  for (const Slot slot : block.outputs) {
    ++reads[slot];
  }

  Provenance provenance{.source = block.outputs[output], .has_no_other_reader = reads[block.outputs[output]] == 1};
  for (auto linked = block.nodes.rbegin(); linked != block.nodes.rend(); ++linked) {
    if (const auto written = std::ranges::find(linked->outputs, provenance.source); written != linked->outputs.end()) {
      const Provenance before = trace_through(*linked, written - linked->outputs.begin());
      if (before.source == kNoSlot) {
        return {};
      }
      const size_t own_reads = std::max<size_t>(linked->blocks.size(), 1);  // Each branch captures it.
      provenance = {before.source, provenance.is_appended_to || before.is_appended_to,
                    provenance.has_no_other_reader && before.has_no_other_reader && reads[before.source] == own_reads};
    }
  }
  return provenance;
}

}  // namespace

CarriedUse classify_carried(const Block& body, size_t input, size_t output) {
  const Provenance provenance = trace_output(body, output);
  if (!is_at(body.inputs, input, provenance.source)) {
    return CarriedUse::Changed;
  }
  return !provenance.is_appended_to       ? CarriedUse::Invariant
         : provenance.has_no_other_reader ? CarriedUse::AppendOnly
                                          : CarriedUse::Changed;
}

}  // namespace tercel::onnx
