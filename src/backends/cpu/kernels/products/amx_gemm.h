#pragma once

// The microkernel that the AMX products share. Of the eight tiles, four hold 32 x 32 sums, two hold rows of the input,
// and two hold weights. A tile of weights is 16 steps of one vector of a panel, so the vector kernels' panels serve.

#include "backends/cpu/amx_permission.h"
#include "backends/cpu/kernels/entry_points.h"
#include "backends/cpu/kernels/products/product_tile.h"
#include "backends/cpu/simd/amx.h"

namespace tercel::cpu::TERCEL_SET {

constexpr int kStripRows = 2 * kAmxRows;

// For the kernels' records.
constexpr ProductTile kAmxTile{kAmxRows, kLanes, kTiles.gemm_vectors};
constexpr ProductSetUp kAmxSetUp{request_amx_permission, AmxTiles::configure, AmxTiles::release};
constexpr double kAmxTime = 0.25;  // With its loads and stores, far from the peak of the tiles.

/// The sums of some rows times one panel. `Product::multiply<Sums, A, B>(tiles)` multiplies two tiles.
template <typename Product, int Vectors>
class AmxStrip {
 public:
  static constexpr int kWidth = Vectors * kLanes;

  /// While it multiplies `rows` rows in all, it fetches the next panel, which often comes from main memory.
  AmxStrip(AmxTiles& tiles, int64_t rows, const int32_t* next_panel)
      : tiles_(tiles),
        lines_in_step_(smaller(kWidth / (kBlocks * ((rows + kStripRows - 1) / kStripRows)) + 1, kMostLinesInStep)),
        ahead_(next_panel) {}

  int32_t* sums() { return sums_; }

  /// Reads whole tiles, so `rows` and `depth` are rounded up to multiples of 16.
  void multiply(int64_t rows, int64_t depth, Rows<const int32_t> input, const int32_t* weights, bool adds = false) {
    rows > kAmxRows ? blocks<2>(depth, input, weights, adds) : blocks<1>(depth, input, weights, adds);
  }

 private:
  static constexpr int kBlocks = (Vectors + 1) / 2;
  static constexpr int64_t kRowBytes = kWidth * sizeof(int32_t);
  static constexpr int64_t kMostLinesInStep = 16;  // As many as the core can wait for at once.
  static constexpr int kInputs = 4;
  static constexpr int kWeights = 6;

  /// Calls `action<tile, row, column>()` for each tile of sums.
  template <int Height, int Width, int Index = 0, typename Action>
  static void for_each_tile(Action action) {
    action.template operator()<Index, Index / Width, Index % Width>();
    if constexpr (Index + 1 < Height * Width) {
      for_each_tile<Height, Width, Index + 1>(action);
    }
  }

  template <int Height, int Vector = 0>
  void blocks(int64_t depth, Rows<const int32_t> input, const int32_t* weights, bool adds) {
    constexpr int kColumns = smaller(Vectors - Vector, 2);
    const auto place = [&](int i, int j) { return sums_ + i * kAmxRows * kWidth + (Vector + j) * kLanes; };
    for_each_tile<Height, kColumns>(
        [&]<int Sums, int I, int J> { adds ? tiles_.load<Sums>(place(I, J), kRowBytes) : tiles_.zero<Sums>(); });
    for (int64_t k = 0; k < depth; k += kLanes) {
      for_each_tile<Height, kColumns>([&]<int Sums, int I, int J> {
        if constexpr (J == 0) {
          tiles_.load<kInputs + I>(row_of(input, I * kAmxRows) + k, input.stride * sizeof(int32_t));
        }
        if constexpr (I == 0) {
          tiles_.stream<kWeights + J>(weights + k * kWidth + (Vector + J) * kLanes, kRowBytes);
        }
        Product::template multiply<Sums, kInputs + I, kWeights + J>(tiles_);
      });
      for (int64_t line = 0; line < lines_in_step_; ++line, ahead_ += kLanes) {
        __builtin_prefetch(ahead_, 0, 2);
      }
    }
    for_each_tile<Height, kColumns>([&]<int Sums, int I, int J> { tiles_.store<Sums>(place(I, J), kRowBytes); });

    if constexpr (Vector + kColumns < Vectors) {
      blocks<Height, Vector + kColumns>(depth, input, weights, adds);
    }
  }

  AmxTiles& tiles_;
  int64_t lines_in_step_;
  const int32_t* ahead_;
  alignas(Vec) int32_t sums_[kStripRows * kWidth];
};

}  // namespace tercel::cpu::TERCEL_SET
