#include "tercel/sdk/graph.h"

#include <algorithm>
#include <numeric>

#include "core/cancellation.h"
#include "core/errors.h"
#include "graph/constants/constant_store.h"

namespace tercel {
namespace {

// The subgraphs between graph breaks are many and small, and would spend their time on growing their lists.
constexpr size_t kLeastRoom = 16;

}  // namespace

std::string to_string(const Origin& origin) {
  return text("node {} ({})", quote(origin.name), printable(origin.op));
}

ValueId Graph::add_value(const TensorInfo& info, ConstantPtr constant) {
  const auto value = static_cast<ValueId>(values_.size());
  values_.reserve(kLeastRoom);
  values_.push_back({.info = info, .constant = std::move(constant), .substitute = value});
  return value;
}

ValueId Graph::add_input(const TensorInfo& info) {
  return inputs_.emplace_back(add_value(info, nullptr));
}

ValueId Graph::add_constant(ConstantPtr constant) {
  const TensorInfo& info = constant->info();
  return add_value(info, std::move(constant));
}

ValueId Graph::add_literal(const TensorInfo& info, const void* data) {
  return add_constant(constants_->literal(info, data));
}

std::vector<ValueId> Graph::add_node(Descriptor descriptor, std::vector<ValueId> inputs, const Origin& origin) {
  while (!inputs.empty() && inputs.back() == kNoValue) {
    inputs.pop_back();
  }
  std::vector<ValueId> outputs;
  if (fold_constants_ && is_foldable(descriptor) &&
      std::ranges::all_of(inputs, [&](ValueId input) { return input == kNoValue || constant(input); })) {
    std::vector<ConstantPtr> operands(inputs.size());
    std::ranges::transform(inputs, operands.begin(),
                           [&](ValueId input) { return input == kNoValue ? nullptr : constant(input); });
    for (ConstantPtr& result : constants_->fold(descriptor, operands)) {
      outputs.push_back(add_constant(std::move(result)));
    }
    if (!outputs.empty()) {
      return outputs;
    }
  }

  std::vector<const TensorInfo*> input_infos(inputs.size());
  std::ranges::transform(inputs, input_infos.begin(),
                         [&](ValueId input) { return input == kNoValue ? nullptr : &info(input); });
  const std::vector<TensorInfo> output_infos = infer_outputs(descriptor, input_infos);
  const bool is_empty =
      std::ranges::all_of(output_infos, [](const TensorInfo& output) { return output.elements() == 0; });
  for (const TensorInfo& output : output_infos) {
    outputs.push_back(is_empty ? add_literal(output, nullptr) : add_value(output, nullptr));
  }
  if (!is_empty) {
    append({std::move(descriptor), std::move(inputs), outputs, origin});
  }
  return outputs;
}

ValueId Graph::add_dequantize(ValueId integers, const Quantization& quantization, const Origin& origin) {
  const bool was_folding = std::exchange(fold_constants_, false);
  const ValueId real = add(DequantizeDescriptor{.quantization = quantization}, {integers}, origin);
  fold_constants_ = was_folding;
  return real;
}

void Graph::add_output(ValueId value) {
  outputs_.push_back(value);
  ++values_[value].readers;
}

void Graph::set_output(size_t index, ValueId value) {
  --values_[std::exchange(outputs_.at(index), value)].readers;
  ++values_[value].readers;
}

const Node* Graph::producer(ValueId value) const {
  return values_[value].producer == kNoNode ? nullptr : &nodes_[values_[value].producer];
}

void Graph::append(Node&& node) {
  for (const ValueId input : node.inputs) {
    if (input != kNoValue && !rewriting_) {
      ++values_[input].readers;
    }
  }
  for (const ValueId output : node.outputs) {
    values_[output].producer = static_cast<uint32_t>(nodes_.size());
  }
  nodes_.reserve(kLeastRoom);
  nodes_.push_back(std::move(node));
}

void Graph::rewrite(const std::function<Replacement(Node&)>& rule) {
  throw_if_cancelled();
  for (ValueId value = 0; value < values_.size(); ++value) {
    ValueRecord& record = values_[value];
    record.was_unread = record.readers == 0;
    record.substitute = value;
    record.producer = kNoNode;
  }

  std::vector<Node> old_nodes = std::exchange(nodes_, std::move(spare_nodes_));
  if (nodes_.capacity() < old_nodes.size()) {
    nodes_.reserve(2 * old_nodes.size());
  }
  rewriting_ = true;
  for (Node& node : old_nodes) {
    for (ValueId& input : node.inputs) {
      input = input == kNoValue ? kNoValue : values_[input].substitute;
    }
    const Replacement replacement = rule(node);
    if (replacement.empty()) {
      append(std::move(node));
      continue;
    }
    if (!std::ranges::equal(replacement, node.outputs, [&](ValueId a, ValueId b) { return info(a) == info(b); })) {
      fail(ErrorKind::Internal, "a rewrite of {} changed the types or shapes of its outputs", to_string(node.origin));
    }
    for (size_t index = 0; index < replacement.size(); ++index) {
      values_[node.outputs[index]].substitute = replacement[index];
      values_[replacement[index]].readers += values_[node.outputs[index]].readers;
    }
  }
  rewriting_ = false;
  old_nodes.clear();
  spare_nodes_ = std::move(old_nodes);
  for (ValueId& output : outputs_) {
    output = values_[output].substitute;
  }
  remove_orphans();
}

void Graph::remove_orphans() {
  for (ValueRecord& value : values_) {
    value.readers = 0;
    value.producer = kNoNode;
  }
  for (const ValueId output : outputs_) {
    ++values_[output].readers;
  }
  const auto is_orphan = [&](const Node& node) {
    return std::ranges::all_of(node.outputs, [&](ValueId output) { return values_[output].readers == 0; }) &&
           !std::ranges::all_of(node.outputs, [&](ValueId output) { return values_[output].was_unread; });
  };
  for (size_t index = nodes_.size(); index-- > 0;) {
    if (is_orphan(nodes_[index])) {
      continue;
    }
    for (const ValueId input : nodes_[index].inputs) {
      if (input != kNoValue) {
        ++values_[input].readers;
      }
    }
  }
  uint32_t kept = 0;
  for (size_t index = 0; index < nodes_.size(); ++index) {
    if (is_orphan(nodes_[index])) {
      continue;
    }
    for (const ValueId output : nodes_[index].outputs) {
      values_[output].producer = kept;
    }
    if (kept++ != index) {
      nodes_[kept - 1] = std::move(nodes_[index]);
    }
  }
  nodes_.erase(nodes_.begin() + kept, nodes_.end());
}

void Graph::merge(std::vector<Merger> mergers) {
  if (mergers.empty()) {
    return;
  }
  for (Merger& merger : mergers) {
    for (const Node* member : merger.members) {
      nodes_[member - nodes_.data()].outputs.clear();
    }
    nodes_[merger.members.back() - nodes_.data()] = std::move(merger.merged);
  }
  std::erase_if(nodes_, [](const Node& node) { return node.outputs.empty(); });
  for (ValueRecord& value : values_) {
    value.was_unread = true;
  }
  remove_orphans();  // This only counts the readers again.
}

void Graph::remove_unread_nodes() {
  for (ValueRecord& value : values_) {
    value.was_unread = false;
  }
  remove_orphans();
}

}  // namespace tercel
