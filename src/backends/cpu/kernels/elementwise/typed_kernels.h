#pragma once

// Elementwise kernels and reductions for every type of element. The rules of kernels.h hold here too.
//
// There are hundreds of these, so each is one plain loop over a "strip": operands that are contiguous, and have the
// same length. Broadcasting and row strides are left to the one driver in workloads/elementwise/strips.h.

#include "backends/cpu/kernels/kernels.h"

namespace tercel::cpu {

/// Operands that it does not have are not read. The output may be an operand whose elements are no smaller.
using StripKernel = void (*)(int64_t count, void* output, const void* a, const void* b, const void* c);

/// Combines values with the totals so far: a total for each row if `along_rows`, and otherwise one for each value.
struct FoldArgs {
  int64_t rows;
  int64_t columns;
  Rows<const void> values;
  Rows<void> totals;
  bool along_rows;
};
using FoldKernel = void (*)(const FoldArgs&);

constexpr int kLongestVectorShift = 62;

/// Requantizes rows of a 16-bit layer: each sum plus its offset, times its mantissa / 2^shift.
struct WideRequantizeArgs {
  int64_t rows;
  int64_t columns;
  Rows<const void> sums;
  const int64_t* offsets;
  const int64_t* mantissas;
  const uint64_t* shifts;
  OutputRange range;
  Rows<uint16_t> output;
};

/// Returns false, and leaves rubbish, unless a row fills half a vector, and each sum plus its offset fits int32.
using WideRequantizeKernel = bool (*)(const WideRequantizeArgs&);

/// For one type. A kernel is null if it makes no sense there, or if float32 has a faster one. A bool is a uint8.
struct TypedKernels {
  StripKernel identity, abs, neg, sign;
  StripKernel clamp;  ///< Of a, between b and c.
  StripKernel floor, ceil, reciprocal, sqrt, exp, tanh, sigmoid;
  StripKernel add, sub, mul, div, max, min, bit_and, bit_or, bit_xor;
  StripKernel equal, not_equal, less, less_or_equal;
  StripKernel select;  ///< b where the bool a holds, and c elsewhere.
  StripKernel from_float, to_float, to_int32, to_int64;

  FoldKernel sum, product;    ///< The totals have 64 bits.
  FoldKernel largest, least;  ///< The totals have the values' type.
  WideRequantizeKernel requantize;
};

struct TypedKernelTable {
  TypedKernels int8, uint8, int16, uint16, int32, uint32, int64, uint64, float32, float64;
};

}  // namespace tercel::cpu
