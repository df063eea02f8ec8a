// The product of bytes in AMX tiles.

#include "backends/cpu/kernels/products/amx_gemm.h"
#include "backends/cpu/kernels/products/integer_gemm.h"

namespace tercel::cpu::TERCEL_SET {
namespace {

struct TileProduct : integers::ByteDotProducts {
  template <int Sums, int A, int B>
  static void multiply(AmxTiles& tiles) {
    tiles.multiply_bytes<Sums, A, B>();
  }
};

template <int Vectors>
[[gnu::flatten, gnu::noinline]] void multiply_panel(AmxTiles& tiles, const IntegerGemmArgs& args,
                                                    const integers::PanelPass& __restrict pass) {
  AmxStrip<TileProduct, Vectors> strip(tiles, args.rows, pass.ahead);
  for (int64_t first = 0; first < args.rows; first += kStripRows) {
    const int64_t rows = smaller(args.rows - first, kStripRows);
    strip.multiply(rows, pass.depth, {row_of(pass.input, first), pass.input.stride}, pass.weights);
    for (int64_t row = 0; row < rows; ++row) {
      Ints sums[1][Vectors];
      integers::start_tile(sums, pass, first + row);
      for_each_sum(sums, [&](Ints& sum, int, int vector) {
        sum = wrapping_add(sum, load_ints(strip.sums() + (row * Vectors + vector) * kLanes));
      });
      integers::end_tile(sums, pass, first + row);
    }
  }
}

void multiply_bytes(const IntegerGemmArgs& args) {
  AmxTiles tiles;
  integers::for_each_panel<TileProduct>(
      args, [&]<int Vectors>(const integers::PanelPass& pass) { multiply_panel<Vectors>(tiles, args, pass); });
}

/// A tile's rows are read at once. With an odd number of cache lines each, they fall into different cache sets.
int64_t row_stride(int64_t depth) {
  return (depth + kLanes - 1) / kLanes * kLanes | kLanes;
}

}  // namespace

extern constinit const ProductKernel kByteProduct{
    .name = "byte AMX",
    .input = kUInt8,
    .weights = kInt8,
    .sums = kInt32,
    .tile = kAmxTile,
    // Tiles are loaded whole. Whatever lies past the depth meets the zeros that pad the panel.
    .staging = {.row_stride = row_stride, .spare_rows = kAmxRows - 1},
    .packing = {.step = 4, .depth_multiple = kLanes},
    .set_up = kAmxSetUp,
    // A shallow product's time goes into its epilogue, which the sums in tiles reach only through memory.
    .cost = {.time = kAmxTime, .least_depth = 33, .least_rows = 5},
    .multiply = {.int32 = multiply_bytes},
};

}  // namespace tercel::cpu::TERCEL_SET
