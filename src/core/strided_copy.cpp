#include "core/strided_copy.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "core/arithmetic.h"

namespace tercel {
namespace {

// Small enough to stay in the second-level cache, and large enough to be worth a task.
constexpr int64_t kBytesPerPart = int64_t{64} << 10;

// A transpose reads one cache line for each column of a tile, and reuses it for the following rows.
constexpr int64_t kColumnsPerTile = 64;

// A contiguous run up to this long is copied as one element, since a call of memcpy would cost more than the copy.
constexpr int64_t kLongestElement = 64;

/// An element takes one move of `Piece` bytes, or two that overlap.
template <int64_t Piece, bool Overlaps, typename Axis>
void copy_elements(const std::byte* source, std::byte* target, Axis rows, Axis columns, int64_t size) {
  const bool rows_share_lines = std::abs(rows.source) < std::abs(columns.source) || rows.target < columns.target;
  const int64_t tile = rows_share_lines ? kColumnsPerTile : columns.extent;
  for (int64_t first = 0; first < columns.extent; first += tile) {
    const int64_t count = std::min(tile, columns.extent - first);
    for (int64_t row = 0; row < rows.extent; ++row) {
      const std::byte* from = source + row * rows.source + first * columns.source;
      std::byte* to = target + row * rows.target + first * columns.target;
#pragma GCC unroll 4
      for (int64_t column = 0; column < count; ++column) {
        std::memcpy(to + column * columns.target, from + column * columns.source, Piece);
        if constexpr (Overlaps) {
          std::memcpy(to + column * columns.target + size - Piece, from + column * columns.source + size - Piece,
                      Piece);
        }
      }
    }
  }
}

template <int64_t Piece = 1, typename Axis>
void copy_in_pieces(const std::byte* source, std::byte* target, Axis rows, Axis columns, int64_t size) {
  if constexpr (2 * Piece < kLongestElement) {
    if (size >= 2 * Piece) {
      return copy_in_pieces<2 * Piece>(source, target, rows, columns, size);
    }
  }
  (size == Piece ? copy_elements<Piece, false, Axis> : copy_elements<Piece, true, Axis>)(source, target, rows, columns,
                                                                                         size);
}

template <typename Axis>
void copy_plane(const std::byte* source, std::byte* target, Axis rows, Axis columns, int64_t size) {
  if (columns.source == size && columns.target == size) {
    for (int64_t row = 0; row < rows.extent; ++row) {
      std::memcpy(target + row * rows.target, source + row * rows.source, static_cast<size_t>(columns.extent * size));
    }
    return;
  }
  if (columns.extent <= 4 && rows.extent > columns.extent) {
    std::swap(rows, columns);
  }
  copy_in_pieces(source, target, rows, columns, size);
}

}  // namespace

StridedCopy::StridedCopy(const Shape& shape, const Strides& source, const Strides& target, size_t element_size)
    : element_size_(element_size) {
  if (element_count(shape) == 0) {
    return;
  }
  auto size = static_cast<int64_t>(element_size);
  for (size_t i = 0; i < shape.size(); ++i) {
    if (shape[i] == 1) {
      continue;
    }
    const Axis axis{shape[i], source[i] * size, target[i] * size};
    if (!outer_.empty() && outer_.back().source == axis.source * axis.extent &&
        outer_.back().target == axis.target * axis.extent) {
      outer_.back() = {outer_.back().extent * axis.extent, axis.source, axis.target};
    } else {
      outer_.push_back(axis);
    }
  }
  if (!outer_.empty() && outer_.back().source == size && outer_.back().target == size &&
      outer_.back().extent * size <= kLongestElement) {
    size *= outer_.back().extent;
    element_size_ = static_cast<size_t>(size);
    outer_.pop_back();
  }
  if (!outer_.empty()) {
    columns_ = outer_.back();
    outer_.pop_back();
  }
  if (!outer_.empty()) {
    // Where the columns are scattered in the source, the rows run along its closest elements.
    size_t rows = outer_.size() - 1;
    for (size_t i = 0; i < outer_.size() && columns_.source != size; ++i) {
      rows = std::abs(outer_[i].source) == size ? i : rows;
    }
    rows_ = outer_[rows];
    outer_.erase(rows);
  }
  for (const Axis& axis : outer_) {
    planes_ *= axis.extent;
  }
  const int64_t least_rows = columns_.source == size ? 1 : 64 / size;  // Whole cache lines of a transpose's source.
  rows_per_part_ = std::min(rows_.extent, std::max(kBytesPerPart / (columns_.extent * size), least_rows));
  if (rows_per_part_ == rows_.extent) {
    planes_per_part_ = std::max<int64_t>(kBytesPerPart / (rows_.extent * columns_.extent * size), 1);
  }
  parts_ = ceil_div(planes_, planes_per_part_) * ceil_div(rows_.extent, rows_per_part_);
}

void StridedCopy::run_part(const void* source, void* target, int64_t part) const {
  const int64_t parts_per_plane = ceil_div(rows_.extent, rows_per_part_);
  const int64_t first_row = part % parts_per_plane * rows_per_part_;
  const int64_t first_plane = part / parts_per_plane * planes_per_part_;
  const Axis rows{std::min(rows_per_part_, rows_.extent - first_row), rows_.source, rows_.target};
  for (int64_t plane = first_plane; plane < std::min(first_plane + planes_per_part_, planes_); ++plane) {
    int64_t from = first_row * rows.source;
    int64_t to = first_row * rows.target;
    int64_t rest = plane;
    for (size_t i = outer_.size(); i-- > 0; rest /= outer_[i].extent) {
      from += rest % outer_[i].extent * outer_[i].source;
      to += rest % outer_[i].extent * outer_[i].target;
    }
    copy_plane(static_cast<const std::byte*>(source) + from, static_cast<std::byte*>(target) + to, rows, columns_,
               static_cast<int64_t>(element_size_));
  }
}

void StridedCopy::run(const void* source, void* target) const {
  for (int64_t part = 0; part < parts_; ++part) {
    run_part(source, target, part);
  }
}

}  // namespace tercel
