// Comes before every program. The host defines GROUP_SIZE, the size of the work groups that share local memory.
//
// Throughout the kernels, a quad is four consecutive elements, as in a float4, and a vec is 16 bytes of them.

#include "parameters.h"

// Each fused multiply-add is written out, since quantized results depend on every rounding.
#pragma OPENCL FP_CONTRACT OFF

typedef struct Divisor Divisor;
typedef struct Indexer Indexer;
typedef struct Coding Coding;
typedef struct OutputRange OutputRange;
typedef struct Multiplier Multiplier;
typedef struct Function Function;
typedef struct SlidingAxis SlidingAxis;
typedef struct SlidingWindow SlidingWindow;
typedef struct Layer Layer;
typedef struct Tile Tile;
typedef struct Tiling Tiling;
typedef struct Heads Heads;
typedef struct Attention Attention;
typedef struct IndexedAxes IndexedAxes;
typedef struct Segments Segments;
typedef struct Fault Fault;

#define INLINE static inline __attribute__((always_inline))
#define GROUP_KERNEL(size) kernel __attribute__((reqd_work_group_size(size, 1, 1)))

// Without an instruction for it, fma is a long routine. Only the last bit depends on which is used.
#if defined(FAST_FMA) || defined(FP_FAST_FMAF)
#define fast_fma(a, b, c) fma(a, b, c)
#else
#define fast_fma(a, b, c) ((a) * (b) + (c))
#endif

// For a value in local memory that is still used after a later barrier, when its place may hold another. PoCL 7 does
// not keep such a value but loads it again at each use ("rematerialisation"), unless the load is volatile.
#define READ_NOW(type, pointer) (*(volatile local const type*)(pointer))

// An array stays in registers only if every loop over it is unrolled. Some compilers do that before they inline, so a
// count that comes from an argument needs a constant bound too.
#define UNROLLED(i, count) _Pragma("unroll") for (int i = 0; i < (count); ++i)
#define UNROLLED_TO(i, count, most) UNROLLED(i, most) if (i < (count))

// A tensor is a buffer and an offset, so a sub-tensor needs no sub-buffer, and no alignment beyond its type's.
//
// A kernel's tensors come first, starting with its output `y`. A launch costs the host more for each argument, and most
// for each buffer, so the offsets are one argument, and a tensor in the same buffer as `y` has a null pointer. OpenCL
// C 1.2 has no variadic macros, so the names come with their count: TENSORS(3, (y, a, b)).
// clang-format off
#define TENSORS(count, names) TENSORS_##count names
#define BUFFER(name) global uchar* name##_buffer
#define BUFFERS_2(a, b) BUFFER(a), BUFFER(b)
#define BUFFERS_3(a, b, c) BUFFERS_2(a, b), BUFFER(c)
#define BUFFERS_4(a, b, c, d) BUFFERS_3(a, b, c), BUFFER(d)
#define BUFFERS_5(a, b, c, d, e) BUFFERS_4(a, b, c, d), BUFFER(e)
#define BUFFERS_6(a, b, c, d, e, f) BUFFERS_5(a, b, c, d, e), BUFFER(f)
#define BUFFERS_7(a, b, c, d, e, f, g) BUFFERS_6(a, b, c, d, e, f), BUFFER(g)
#define BUFFERS_8(a, b, c, d, e, f, g, h) BUFFERS_7(a, b, c, d, e, f, g), BUFFER(h)
#define BUFFERS_9(a, b, c, d, e, f, g, h, i) BUFFERS_8(a, b, c, d, e, f, g, h), BUFFER(i)
#define BUFFERS_10(a, b, c, d, e, f, g, h, i, j) BUFFERS_9(a, b, c, d, e, f, g, h, i), BUFFER(j)
#define TENSORS_2(a, b) BUFFERS_2(a, b), struct { ulong a, b; } byte_offsets
#define TENSORS_3(a, b, c) BUFFERS_3(a, b, c), struct { ulong a, b, c; } byte_offsets
#define TENSORS_4(a, b, c, d) BUFFERS_4(a, b, c, d), struct { ulong a, b, c, d; } byte_offsets
#define TENSORS_5(a, b, c, d, e) BUFFERS_5(a, b, c, d, e), struct { ulong a, b, c, d, e; } byte_offsets
#define TENSORS_6(a, b, c, d, e, f) BUFFERS_6(a, b, c, d, e, f), struct { ulong a, b, c, d, e, f; } byte_offsets
#define TENSORS_7(a, b, c, d, e, f, g) BUFFERS_7(a, b, c, d, e, f, g), struct { ulong a, b, c, d, e, f, g; } byte_offsets
#define TENSORS_8(a, b, c, d, e, f, g, h) \
  BUFFERS_8(a, b, c, d, e, f, g, h), struct { ulong a, b, c, d, e, f, g, h; } byte_offsets
#define TENSORS_9(a, b, c, d, e, f, g, h, i) \
  BUFFERS_9(a, b, c, d, e, f, g, h, i), struct { ulong a, b, c, d, e, f, g, h, i; } byte_offsets
#define TENSORS_10(a, b, c, d, e, f, g, h, i, j) \
  BUFFERS_10(a, b, c, d, e, f, g, h, i, j), struct { ulong a, b, c, d, e, f, g, h, i, j; } byte_offsets
// clang-format on
#define IS_PRESENT(name) (byte_offsets.name != ULONG_MAX)
#define DATA(name) ((global void*)((name##_buffer != 0 ? name##_buffer : y_buffer) + byte_offsets.name))
#define OPTIONAL_DATA(name) (IS_PRESENT(name) ? DATA(name) : (global void*)0)

// For kernels whose last argument is `items`. The global size is rounded up to whole work groups, so the extra work
// items return here.
#define THIS_ITEM(item)                    \
  if (get_global_id(0) >= (size_t)items) { \
    return;                                \
  }                                        \
  const int item = get_global_id(0)

INLINE bool is_aligned(global const void* address, int bytes) {
  return ((size_t)address & (bytes - 1)) == 0;
}

INLINE int divide(int value, Divisor divisor) {
  return (mul_hi((uint)value, divisor.multiplier) + (uint)value) >> divisor.shift;
}

/// Returns the remainder, and leaves the quotient in `value`. Successive calls turn a flat index into coordinates,
/// innermost first.
INLINE int divmod(int* value, Divisor divisor) {
  const int whole = *value;
  *value = divide(whole, divisor);
  return whole - *value * divisor.value;
}

/// Where a work item's elements start in each operand of an Indexer.
typedef struct {
  int at[kMaxOperands];  // In elements.
  int count;             // How many of the work item's lanes lie within the innermost axis.
} Place;

INLINE Place locate(const Indexer* indexer, int item) {
  Place place = {{0}, 0};
#pragma unroll
  for (int axis = 0; axis < kMaxAxes; ++axis) {
    if (axis >= indexer->rank) {
      break;
    }
    const int position = divmod(&item, indexer->extents[axis]) * (axis == 0 ? indexer->lanes : 1);
    if (axis == 0) {
      place.count = min(indexer->lanes, indexer->length - position);
    }
#pragma unroll
    for (int operand = 0; operand < kMaxOperands; ++operand) {
      place.at[operand] += position * indexer->strides[axis].of[operand];
    }
  }
  return place;
}

/// Records wrong data, for the host to throw. Only the first report of a run is kept.
INLINE void report(global Fault* fault, int where, long value) {
  if (atomic_cmpxchg(&fault->is_set, 0, 1) == 0) {
    fault->where = where;
    fault->value_low = (uint)value;
    fault->value_high = (uint)(value >> 32);
  }
}
