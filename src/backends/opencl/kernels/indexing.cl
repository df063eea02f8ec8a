// Copies in which a table, or a tensor of indices, says where each element comes from.

#include "elements.cl"

/// For each of the indexer's axes in turn, `sources` has each position's offset in x, or -1 for the one element of
/// `fill`.
kernel void remap(TENSORS(4, (y, x, fill, sources)), Indexer indexer, int size, int items) {
  THIS_ITEM(item);
  global const int* sources = DATA(sources);
  int rest = item;
  int to = 0;
  int from = 0;
  bool is_outside = false;
#pragma unroll
  for (int axis = 0; axis < kMaxAxes; ++axis) {
    if (axis >= indexer.rank) {
      break;
    }
    const int position = divmod(&rest, indexer.extents[axis]);
    to += position * indexer.strides[axis].of[0];
    from += sources[position];
    is_outside |= sources[position] < 0;
    sources += indexer.extents[axis].value;
  }
  store_bits(is_outside ? load_bits(DATA(fill), 0, size) : load_bits(DATA(x), from, size), DATA(y), to, size);
}

/// The indexer's operands are the output, the input without its indexed axes, and the first of the element's indices.
kernel void gather(TENSORS(4, (y, x, indices, fault)), Indexer indexer, IndexedAxes indexed, int size, int items) {
  THIS_ITEM(item);
  const Place place = locate(&indexer, item);
  global const long* indices = (global long*)DATA(indices) + place.at[2];
  int from = place.at[1];
#pragma unroll
  for (int i = 0; i < kMaxAxes; ++i) {
    if (i >= indexed.count) {
      break;
    }
    const long index = indices[i];
    if (index < indexed.axes[i].lowest || index > indexed.axes[i].highest) {
      report(DATA(fault), i, index);
      store_bits(0, DATA(y), place.at[0], size);
      return;
    }
    from += ((int)index + (index < 0 ? indexed.axes[i].wrap : 0)) * indexed.axes[i].stride;
  }
  store_bits(load_bits(DATA(x), from, size), DATA(y), place.at[0], size);
}
