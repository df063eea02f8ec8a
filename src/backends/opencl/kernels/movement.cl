// Strided copies of elements of any size. An indexer's first operand is the output.

#include "elements.cl"

/// A work item has 16 bytes' worth of elements.
kernel void copy(TENSORS(2, (y, x)), Indexer indexer, int size, int items) {
  THIS_ITEM(item);
  const Place place = locate(&indexer, item);
  global uchar* to = (global uchar*)DATA(y) + (long)place.at[0] * size;
  global const uchar* from = (global uchar*)DATA(x) + (long)place.at[1] * size;
  const int to_step = indexer.strides[0].of[0];
  const int from_step = indexer.strides[0].of[1];
  if (to_step == 1 && from_step == 1 && place.count * size == 16 && is_aligned(to, 16) && is_aligned(from, 16)) {
    *(global uint4*)to = *(global const uint4*)from;
    return;
  }
  for (int lane = 0; lane < place.count; ++lane) {
    store_bits(load_bits(from, lane * from_step, size), to, lane * to_step, size);
  }
}

#define TILE 32

/// Each work group reads a tile along the input's rows, and writes it along the output's, so that both coalesce. The
/// indexer goes from tile to tile, and its last two operands are each tile's first column and row in the input.
GROUP_KERNEL(GROUP_SIZE)
void transpose(TENSORS(2, (y, x)), Indexer indexer, int size, int columns, int rows, int x_stride, int y_stride) {
  local ulong tile[TILE][TILE + 1];  // The extra column avoids bank conflicts.
  const Place place = locate(&indexer, get_group_id(0));
  columns -= place.at[2];
  rows -= place.at[3];
  for (int i = get_local_id(0); i < TILE * TILE; i += GROUP_SIZE) {
    const int row = i / TILE;
    const int column = i % TILE;
    if (row < rows && column < columns) {
      tile[row][column] = load_bits(DATA(x), place.at[1] + row * x_stride + column, size);
    }
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int i = get_local_id(0); i < TILE * TILE; i += GROUP_SIZE) {
    const int row = i % TILE;
    const int column = i / TILE;
    if (row < rows && column < columns) {
      store_bits(tile[row][column], DATA(y), place.at[0] + column * y_stride + row, size);
    }
  }
}
