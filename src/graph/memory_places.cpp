#include "graph/memory_places.h"

namespace tercel {

MemoryPlace memory_place(const Graph& graph, ValueId value) {
  const int64_t channels = graph.info(value).channels();
  const std::optional<SubTensor>& part = graph.sub_tensor(value);
  if (!part) {
    return {value, 0, channels};
  }
  const MemoryPlace parent = memory_place(graph, part->parent);
  const bool one_row = graph.info(value).elements() == channels;
  if (part->kind == SubTensor::Kind::Channels) {
    return {parent.root, parent.offset + part->offset, one_row ? channels : parent.row_stride};
  }
  if (parent.row_stride == graph.info(part->parent).channels()) {
    return {parent.root, parent.offset + part->offset, channels};
  }
  // A range of a strided parent is made of whole rows.
  return {parent.root, parent.offset + part->offset / channels * parent.row_stride,
          one_row ? channels : parent.row_stride};
}

}  // namespace tercel
