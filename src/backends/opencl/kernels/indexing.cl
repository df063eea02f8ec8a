// Copies in which a table, or a tensor of indices, says where each element comes from.

#include "elements.cl"

/// For each of the walk's axes in turn, `sources` has each position's offset in x, or -1 for the one element of `fill`.
kernel void remap(TENSORS(y, x, fill, sources), Walk walk, int size, int items) {
  THIS_ITEM(item);
  global const int* sources = DATA(sources);
  int rest = item;
  int to = 0;
  int from = 0;
  bool is_outside = false;
#pragma unroll
  for (int axis = 0; axis < kMaxAxes; ++axis) {
    if (axis >= walk.rank) {
      break;
    }
    const int position = take_digit(&rest, walk.extents[axis]);
    to += position * walk.strides[axis][0];
    from += sources[position];
    is_outside |= sources[position] < 0;
    sources += walk.extents[axis].value;
  }
  store_bits(is_outside ? load_bits(DATA(fill), 0, size) : load_bits(DATA(x), from, size), DATA(y), to, size);
}

/// The walk has the output, the input apart from the picked axes, and the first of the element's indices.
kernel void gather(TENSORS(y, x, indices, fault), Walk walk, Picks picks, int size, int items) {
  THIS_ITEM(item);
  const Place place = locate(&walk, item);
  global const long* indices = (global long*)DATA(indices) + place.at[2];
  int from = place.at[1];
#pragma unroll
  for (int i = 0; i < kMaxAxes; ++i) {
    if (i >= picks.count) {
      break;
    }
    const long index = indices[i];
    if (index < picks.axes[i].lowest || index > picks.axes[i].highest) {
      report(DATA(fault), i, index);
      store_bits(0, DATA(y), place.at[0], size);
      return;
    }
    from += ((int)index + (index < 0 ? picks.axes[i].wrap : 0)) * picks.axes[i].stride;
  }
  store_bits(load_bits(DATA(x), from, size), DATA(y), place.at[0], size);
}
