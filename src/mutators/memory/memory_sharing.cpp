#include "mutators/memory/memory_sharing.h"

#include <algorithm>

#include "graph/axes.h"
#include "graph/memory_places.h"

namespace tercel {
namespace {

// Every question about a view follows its chain of parents. Past this length, a copy starts a new chain.
constexpr size_t kMostNestedViews = 128;

}  // namespace

std::optional<SubTensor> part_along_axis(const Graph& graph, ValueId whole, size_t axis, int64_t start) {
  const Shape& shape = graph.info(whole).shape;
  if (axis + 1 == shape.size()) {
    return SubTensor{whole, SubTensor::Kind::Channels, start};
  }
  const AroundAxis around = around_axis(shape, axis);
  return around.outer == 1 ? std::optional(SubTensor{whole, SubTensor::Kind::Range, start * around.inner})
                           : std::nullopt;
}

bool is_strided_at(const Graph& graph, const SubTensor& place) {
  const TensorInfo& parent = graph.info(place.parent);
  return place.kind == SubTensor::Kind::Channels ? parent.elements() != parent.channels()
                                                 : is_strided_view(graph, place.parent);
}

Placement place_copy(const Graph& graph, const Node& node, ValueId value, const PlaceNode& place) {
  Node copy{CopyDescriptor{}, {value}, {value}};  // A backend looks only at the output's type and shape.
  place(graph, copy, node.placement.device);
  return std::move(copy.placement);
}

ValueId add_copy(Graph& graph, ValueId value, Placement placement, const Origin& origin) {
  const ValueId copy = graph.add(CopyDescriptor{}, {value}, origin);
  graph.nodes().back().placement = std::move(placement);
  return copy;
}

MemorySharing::MemorySharing(Graph& graph) : graph_(graph), values_(graph.value_count()) {
  for (const ValueId output : graph.outputs()) {
    values_[output].is_output = true;
  }
  for (ValueId value = 0; value < values_.size(); ++value) {
    if (const std::optional<SubTensor>& place = graph.sub_tensor(value)) {
      note_sub_tensor(value, place->parent);
    }
  }
  for (const Node& node : graph.nodes()) {
    const Offer& offer = node.placement.offer;
    for (size_t index = 0; index < node.inputs.size() && !node.is_view; ++index) {
      const bool packed = std::ranges::count(offer.packings, index, &Packing::input) != 0;
      if (node.inputs[index] != kNoValue && (packed || !offer.strided_inputs.contains(index))) {
        values_[node.inputs[index]].needs_dense = true;
      }
    }
    for (size_t index = 0; index < node.outputs.size() && !node.is_view && !offer.strided_outputs; ++index) {
      values_[node.outputs[index]].needs_dense = true;
    }
  }
}

ValueId MemorySharing::owner(ValueId value) const {
  while (graph_.sub_tensor(value) &&
         graph_.info(graph_.sub_tensor(value)->parent).elements() == graph_.info(value).elements()) {
    value = graph_.sub_tensor(value)->parent;
  }
  return value;
}

bool MemorySharing::is_movable(ValueId value) const {
  return graph_.producer(value) != nullptr && !graph_.sub_tensor(value) && !is_graph_output(value);
}

bool MemorySharing::keeps_rows(ValueId value, const SubTensor& place) const {
  const int64_t channels = graph_.info(place.parent).channels();
  return place.kind == SubTensor::Kind::Channels ||
         (graph_.info(value).channels() == channels && place.offset % channels == 0);
}

bool MemorySharing::can_be_strided(ValueId value) const {
  const auto follows = [&](ValueId part) { return keeps_rows(part, *graph_.sub_tensor(part)) && can_be_strided(part); };
  const bool one_row = graph_.info(value).elements() == graph_.info(value).channels();
  return one_row || (!values_[value].needs_dense && std::ranges::all_of(values_[value].sub_tensors, follows));
}

bool MemorySharing::fits(ValueId value, const SubTensor& place) const {
  size_t nesting = values_[value].height + 1;
  for (ValueId above = place.parent; graph_.sub_tensor(above); above = graph_.sub_tensor(above)->parent) {
    ++nesting;
  }
  return nesting <= kMostNestedViews &&
         (!is_strided_at(graph_, place) || (keeps_rows(value, place) && can_be_strided(value)));
}

void MemorySharing::put(ValueId value, const SubTensor& place) {
  graph_.set_sub_tensor(value, place);
  note_sub_tensor(value, place.parent);
}

void MemorySharing::note_sub_tensor(ValueId value, ValueId parent) {
  values_[parent].sub_tensors.push_back(value);
  for (size_t height = values_[value].height + 1; parent != kNoValue && values_[parent].height < height; ++height) {
    values_[parent].height = height;
    parent = graph_.sub_tensor(parent).value_or(SubTensor()).parent;
  }
}

}  // namespace tercel
