#pragma once

// Workloads that can be fused with their neighbours, because they make their output a part at a time.

#include <functional>

#include "backends/cpu/workloads/offers.h"

namespace tercel::cpu {

/// Some rows and columns of a tensor.
struct OutputTile {
  int64_t first_row;
  int64_t rows;
  int64_t first_column;
  int64_t columns;
};

using TileFunction = std::function<void(const OutputTile&)>;

/// What a workload is if its offer has the role of a producer.
class ITileWorkload {
 public:
  virtual ~ITileWorkload() = default;

  /// From now on `function` is called for each tile of the output, by the thread that has just written it.
  virtual void after_each_tile(TileFunction function) = 0;
};

/// Some lines of a layer's output, within one image. The strides count bytes.
struct LineRange {
  int64_t first_line;
  int64_t lines;
  Rows<const uint8_t> input;
  int64_t buffer_lines;  ///< Line i of the input is at i modulo this.
  Rows<uint8_t> output;  ///< From the first line on.
  int thread;
};

/// A workload that can also make a range of lines, on the calling thread, with the same bits. It takes its other inputs
/// and its scratch from its handles.
class ILineWorkload {
 public:
  virtual ~ILineWorkload() = default;

  /// Starts an execution, at the handles' present addresses.
  virtual void begin_lines() {}

  virtual void execute_lines(const LineRange& range) = 0;
};

/// Rows of bytes, as the elements that they hold.
template <typename T, typename Byte>
Rows<T> rows_as(Rows<Byte> bytes) {
  return {reinterpret_cast<T*>(bytes.data), bytes.stride / int64_t{sizeof(T)}};
}

}  // namespace tercel::cpu
