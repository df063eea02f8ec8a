#pragma once

#include <cstdint>
#include <vector>

#include "backends/cpu/workloads/convolution/window_reader.h"

namespace tercel::cpu {

/// The indirection buffer of a whole small layer, with one segment for each line of the kernel.
///
/// On a narrow image many windows cross a border, and to copy each costs as much as its arithmetic. So the input is
/// copied once, between zeros that stay. The pointers into that copy are then the same in every run.
class PaddedWindows {
 public:
  static bool pays(const WindowGeometry& geometry, int64_t pixel_bytes);

  PaddedWindows(const WindowGeometry& geometry, int64_t pixel_bytes);
  PaddedWindows(const PaddedWindows&) = delete;
  PaddedWindows& operator=(const PaddedWindows&) = delete;

  /// From dense pixels.
  void fill(const uint8_t* input);

  Rows<const uint8_t* const> table_from(int64_t row) const { return {table_.data() + row, rows_}; }

 private:
  int64_t lines_;
  int64_t line_bytes_;
  int64_t margin_bytes_;
  int64_t pitch_;
  int64_t rows_;
  std::vector<uint8_t> padded_;  // Its last line is all zeros.
  std::vector<const uint8_t*> table_;
};

}  // namespace tercel::cpu
