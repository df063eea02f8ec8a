#include "backends/cpu/workloads/elementwise/strips.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "core/element_types.h"

namespace tercel::cpu {
namespace {

// Of the widest operand. All the buffers together take half of a first-level cache.
constexpr int64_t kStripBytes = 4096;

// The elements in one step of the widest kernels' loops. What is left over takes a scalar step each.
constexpr int64_t kWidestStep = 64;

// A shorter row would spend most of its time in the scalar remainder of a kernel's loop.
// Operands that only repeat are so cheap to write out that longer rows gain too.
constexpr int64_t kLeastUnjoinedColumns = kWidestStep;
constexpr int64_t kLeastUnjoinedRepeatingColumns = 4 * kWidestStep;

/// Rows of elements. The distances count bytes.
struct Grid {
  std::byte* data;
  int64_t row_stride;
  int64_t step;

  Grid from(int64_t row, int64_t column) const { return {data + row * row_stride + column * step, row_stride, step}; }
};

template <int64_t Size>
void copy_grid_of(Grid to, Grid from, int64_t rows, int64_t columns) {
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; ++column) {
      std::memcpy(to.from(row, column).data, from.from(row, column).data, Size);
    }
  }
}

void copy_grid(Grid to, Grid from, int64_t rows, int64_t columns, size_t size) {
  (size == 1   ? copy_grid_of<1>
   : size == 2 ? copy_grid_of<2>
   : size == 4 ? copy_grid_of<4>
               : copy_grid_of<8>)(to, from, rows, columns);
}

constexpr int64_t kRepeatedBytes = 32;

template <typename T>
void repeat_each_of(std::byte* to, Grid from, int64_t rows, int64_t columns) {
  using Lanes __attribute__((vector_size(kRepeatedBytes / 2))) = T;
  const int64_t bytes = columns * int64_t{sizeof(T)};
  for (int64_t row = 0; row < rows; ++row, to += bytes) {
    T element;
    std::memcpy(&element, from.from(row, 0).data, sizeof(T));
    const Lanes lanes = Lanes{} + element;
    for (int64_t at = 0; at < bytes; at += kRepeatedBytes) {
      std::memcpy(to + at, &lanes, sizeof(lanes));
      std::memcpy(to + at + sizeof(lanes), &lanes, sizeof(lanes));
    }
  }
}

/// Fills dense rows, each with one element. It may write up to `kRepeatedBytes` past their end.
void repeat_each(std::byte* to, Grid from, int64_t rows, int64_t columns, size_t size) {
  (size == 1   ? repeat_each_of<uint8_t>
   : size == 2 ? repeat_each_of<uint16_t>
   : size == 4 ? repeat_each_of<uint32_t>
               : repeat_each_of<uint64_t>)(to, from, rows, columns);
}

Grid grid_of(const Block& block, size_t operand, size_t size) {
  const auto bytes = static_cast<int64_t>(size);
  return {const_cast<std::byte*>(block.row_bytes(operand, 0, size)), block.rows.strides[operand] * bytes,
          block.columns.strides[operand] * bytes};
}

/// One operand's way to the kernel, or the output's from it.
class Stream {
 public:
  void open(Grid grid, size_t size) {
    grid_ = grid;
    size_ = size;
  }

  bool is_contiguous(int64_t rows, int64_t columns) const {
    const auto size = static_cast<int64_t>(size_);
    return (columns == 1 || grid_.step == size) && (rows == 1 || grid_.row_stride == columns * size);
  }

  bool repeats() const { return grid_.step == 0 || grid_.row_stride == 0; }

  /// No strip is larger than the first.
  const std::byte* read(int64_t row, int64_t column, int64_t rows, int64_t columns) {
    const Grid from = grid_.from(row, column);
    if (is_contiguous(rows, columns)) {
      return from.data;
    }
    if (from.data != buffered_ && from.step == 0) {
      const bool is_scalar = from.row_stride == 0;
      repeat_each(buffer_, from, is_scalar ? 1 : rows, is_scalar ? rows * columns : columns, size_);
    } else if (from.data != buffered_) {
      copy_grid(dense(columns), from, rows, columns, size_);
    }
    buffered_ = from.data;
    return buffer_;
  }

  /// Calls `produce(where)`.
  template <typename Produce>
  void write(int64_t row, int64_t column, int64_t rows, int64_t columns, Produce produce) {
    const Grid to = grid_.from(row, column);
    if (is_contiguous(rows, columns)) {
      return produce(to.data);
    }
    produce(buffer_);
    copy_grid(to, dense(columns), rows, columns, size_);
  }

 private:
  Grid dense(int64_t columns) { return {buffer_, columns * static_cast<int64_t>(size_), static_cast<int64_t>(size_)}; }

  alignas(64) std::byte buffer_[kStripBytes + kRepeatedBytes];
  Grid grid_ = {};
  size_t size_ = 0;
  const std::byte* buffered_ = nullptr;
};

struct StripLoop {
  void operator()(const Block& block) const {
    Stream output;
    std::array<Stream, kMaxOperands - 1> inputs;
    output.open(grid_of(block, 0, output_size), output_size);
    for (size_t index = 0; index < operands.size(); ++index) {
      const StripOperand& operand = operands[index];
      auto* constant = reinterpret_cast<std::byte*>(const_cast<uint64_t*>(&operand.constant));
      inputs[index].open(operand.input ? grid_of(block, *operand.input + 1, operand.size) : Grid{constant, 0, 0},
                         operand.size);
    }
    const int64_t width = block.columns.extent;
    const auto is_dense = [&](const Stream& stream) { return stream.is_contiguous(block.rows.extent, width); };
    const auto is_cheap = [&](const Stream& stream) { return is_dense(stream) || stream.repeats(); };
    const bool needs_no_buffer = is_dense(output) && std::ranges::all_of(inputs, is_dense);
    const int64_t length = needs_no_buffer ? block.rows.extent * width : buffer_length;
    const int64_t least_unjoined = is_dense(output) && std::ranges::all_of(inputs, is_cheap)
                                       ? kLeastUnjoinedRepeatingColumns
                                       : kLeastUnjoinedColumns;
    int64_t strip_rows = needs_no_buffer || width < least_unjoined ? length / width : 1;
    if (const int64_t multiple = kWidestStep / std::gcd(width, kWidestStep); strip_rows > multiple) {
      strip_rows -= strip_rows % multiple;
    }
    for (int64_t row = 0; row < block.rows.extent; row += strip_rows) {
      const int64_t rows = std::min(strip_rows, block.rows.extent - row);
      for (int64_t column = 0; column < width; column += length) {
        const int64_t columns = std::min(length, width - column);
        const auto read = [&](size_t index) { return inputs[index].read(row, column, rows, columns); };
        output.write(row, column, rows, columns,
                     [&](void* where) { kernel(rows * columns, where, read(0), read(1), read(2)); });
      }
    }
  }

  StripKernel kernel;
  size_t output_size;
  std::array<StripOperand, kMaxOperands - 1> operands;
  int64_t buffer_length;
};

}  // namespace

StripOperand StripOperand::constant_of(double value, DataType type) {
  StripOperand operand{.size = size_of(type)};
  convert_elements(DataType::Float64, &value, type, &operand.constant, 1);
  return operand;
}

BlockFunction on_strips(StripKernel kernel, DataType output, std::initializer_list<StripOperand> operands) {
  if (kernel == nullptr) {
    return nullptr;
  }
  const size_t widest = std::max(size_of(output), std::ranges::max(operands, {}, &StripOperand::size).size);
  StripLoop loop{
      .kernel = kernel, .output_size = size_of(output), .buffer_length = kStripBytes / static_cast<int64_t>(widest)};
  std::ranges::copy(operands, loop.operands.begin());
  return loop;
}

const TypedKernels& typed_kernels(const Kernels& kernels, DataType type) {
  using enum DataType;
  using T = TypedKernelTable;
  static constexpr std::pair<DataType, TypedKernels T::*> kMembers[] = {
      {Bool, &T::uint8},    {Int8, &T::int8},       {UInt8, &T::uint8},     {Int16, &T::int16},
      {UInt16, &T::uint16}, {Int32, &T::int32},     {UInt32, &T::uint32},   {Int64, &T::int64},
      {UInt64, &T::uint64}, {Float32, &T::float32}, {Float64, &T::float64},
  };
  static constexpr TypedKernels kNone{};
  const auto* found = std::ranges::find(kMembers, type, [](const auto& entry) { return entry.first; });
  return found != std::end(kMembers) ? kernels.typed.*found->second : kNone;
}

void copy_block(const Block& block, size_t element_size) {
  copy_grid(grid_of(block, 0, element_size), grid_of(block, 1, element_size), block.rows.extent, block.columns.extent,
            element_size);
}

}  // namespace tercel::cpu
