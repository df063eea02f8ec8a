// The product of bfloat16 in AMX tiles. A tile is loaded from rows at one stride, so the rows that the indirection
// buffer points at are gathered first. The segments must take the weights in order. Depths here count lanes: pairs.

#include "backends/cpu/kernels/products/amx_gemm.h"
#include "backends/cpu/kernels/products/bfloat16.h"

namespace tercel::cpu::TERCEL_SET {
namespace {

// A strip's rows are gathered this deep at a time, which leaves them in the first-level cache.
constexpr int64_t kPassDepth = 192;

// With an odd number of cache lines each, rows fall into different cache sets.
constexpr int64_t kRowStride = kPassDepth | kLanes;

struct PairProduct {
  template <int Sums, int A, int B>
  static void multiply(AmxTiles& tiles) {
    tiles.multiply_bfloat16<Sums, A, B>();
  }
};

const int32_t* as_lanes(const float* pairs) {
  return reinterpret_cast<const int32_t*>(pairs);
}

void copy_floats(float* to, const float* from, int64_t count) {
  for_each_vector(count, [=](int64_t at, auto lanes) { store(to + at, load(from + at, lanes)); });
}

/// Joins the segments of some rows, from lane `first` of each on. Zeros fill the last vector.
void gather(const GemmArgs<float>& args, int64_t first_row, int64_t rows, int64_t first, int64_t depth, float* to) {
  const int64_t segment_depth = args.depth / 2;
  int64_t segment = first / segment_depth;
  for (int64_t done = 0, k = first % segment_depth; done < depth; ++segment, k = 0) {
    const int64_t count = smaller(segment_depth - k, depth - done);
    const uint8_t* const* pixels = row_of(args.input.pixels, segment) + first_row;
    for (int64_t row = 0; row < rows; ++row) {
      copy_floats(to + row * kRowStride + done, reinterpret_cast<const float*>(pixels[row]) + args.offset / 2 + k,
                  count);
    }
    done += count;
  }
  for (int64_t row = 0; depth % kLanes != 0 && row < rows; ++row) {
    store(to + row * kRowStride + depth, Vec{});
  }
}

template <int Vectors>
[[gnu::flatten, gnu::noinline]] void multiply_panel(AmxTiles& tiles, const GemmArgs<float>& args, int64_t column) {
  constexpr int kWidth = Vectors * kLanes;
  const int64_t columns = smaller(args.columns - column, kWidth);
  const int64_t depth = args.input.count * args.depth / 2;
  const float* weights = static_cast<const float*>(args.weights) + column * args.panel_depth / 2;

  // What lies past the panel could be NaN, so its last steps are padded here.
  const int64_t whole = depth / kLanes * kLanes;
  alignas(Vec) float last_weights[kLanes * kWidth];
  for (int64_t at = 0; whole < depth && at < kLanes * kWidth; at += kLanes) {
    store(last_weights + at, whole * kWidth + at < depth * kWidth ? load(weights + whole * kWidth + at) : Vec{});
  }

  AmxStrip<PairProduct, Vectors> strip(tiles, args.rows, as_lanes(weights + depth * kWidth));
  const Rows<float> sums{reinterpret_cast<float*>(strip.sums()), kWidth};
  const FloatEpilogue<float>& epilogue = args.epilogue;
  alignas(Vec) float gathered[kStripRows * kRowStride];
  for (int64_t first = 0; first < args.rows; first += kStripRows) {
    const int64_t rows = smaller(args.rows - first, kStripRows);
    for_each_vector(columns, [&](int64_t at, auto lanes) {
      const Vec bias = epilogue.bias != nullptr ? load(epilogue.bias + column + at, lanes) : Vec{};
      for (int64_t row = 0; row < rows; ++row) {
        store(row_of(sums, row) + at, bias);
      }
    });
    for (int64_t k = 0; k < depth;) {
      const int64_t count = smaller((k < whole ? whole : depth) - k, kPassDepth);
      gather(args, first, rows, k, count, gathered);
      strip.multiply(rows, count, {as_lanes(gathered), kRowStride},
                     as_lanes(k < whole ? weights + k * kWidth : last_weights), /*adds=*/true);
      k += count;
    }
    apply_epilogue(
        rows, columns, sums,
        {nullptr, from(epilogue.residual, first, column), from(epilogue.output, first, column), epilogue.activation});
  }
}

void gemm(const GemmArgs<float>& args) {
  AmxTiles tiles;
  for (int64_t column = 0; column < args.columns; column += kPanelWidth) {
    with_vectors((args.columns - column + kLanes - 1) / kLanes,
                 [&]<int Vectors> { multiply_panel<Vectors>(tiles, args, column); });
  }
}

}  // namespace

extern constinit const ProductKernel kBfloat16Product{
    .name = "bfloat16 AMX",
    .method_suffix = "_bf16",
    .input = kBfloat16,
    .weights = kBfloat16,
    .sums = kFloat32,
    .tile = kAmxTile,
    .staging = {.convert = bfloat16::convert_rows},
    .packing = {.step = 2, .convert = bfloat16::convert_weights},
    .set_up = kAmxSetUp,
    .cost = {.time = kAmxTime, .least_products_per_input = bfloat16::kLeastProductsPerInput},
    .multiply = {.float32 = gemm},
};

}  // namespace tercel::cpu::TERCEL_SET
