// Lets one kernel serve float32, float16, and 8- and 16-bit integers. The host defines FLOAT32, FLOAT16, BYTES or
// SHORTS. A tensor holds `Stored` elements, and arithmetic is on the accumulator type `Sum`: floats, or integers with
// their zero point subtracted.

#include "intrinsics.cl"
#include "rounding.cl"

#define PASTE_(a, b) a##b
#define PASTE(a, b) PASTE_(a, b)

#if defined(FLOAT32) || defined(FLOAT16)
#define FLOATS
#define Sum float
#define LOWEST (-INFINITY)
#define multiply_add(a, b, sum) fast_fma(a, b, sum)
#else
#define LOWEST INT_MIN
#define multiply_add(a, b, sum) ((a) * (b) + (sum))
#endif

#if defined(FLOAT32)
#define Stored float
#elif defined(FLOAT16)
#define Stored half
#elif defined(BYTES)
#define Stored uchar
#define Sum int
#else
#define Stored ushort
#define Sum long
#endif

#define Sum4 PASTE(Sum, 4)
#define Sum8 PASTE(Sum, 8)
#define to_sum4 PASTE(convert_, Sum4)
#define to_sum8 PASTE(convert_, Sum8)
#define Stored4 PASTE(Stored, 4)

// `read4` and `write4` need four aligned elements.
#if defined(FLOAT16)
#define read1(from, coding) vload_half(0, from)
#define Raw4 uint2
#define decode4(raw, coding) half4_to_floats(raw)
#define write1(value, to) vstore_half_rte(value, 0, to)
#define write4(values, to) (*(global uint2*)(to) = floats_to_half4(values))
#define STORED_BYTES 2
#else
#if defined(FLOAT32)
#define decode(values, coding) (values)
#else
#define decode(values, coding) (((values) ^ (Sum)(coding).flip) - (Sum)(coding).offset)
#endif
#define read1(from, coding) decode((Sum)(from)[0], coding)
#define Raw4 Stored4
#define decode4(raw, coding) decode(to_sum4(raw), coding)
#define write1(value, to) ((to)[0] = (Stored)(value))
#define write4(values, to) (*(global Stored4*)(to) = PASTE(convert_, Stored4)(values))
#define STORED_BYTES ((int)sizeof(Stored))
#endif
#define read4(from, coding) decode4(*(global const Raw4*)(from), coding)

#ifdef FLOATS
#define raw_zeros(coding) (Raw4)0
#else
#define raw_zeros(coding) (Raw4)(Stored)((coding).offset ^ (coding).flip)
#endif

/// From one to four elements, `step` apart. The other lanes are zero.
INLINE Sum4 load(global const Stored* from, int step, int count, Coding coding) {
  if (step == 1 && count >= 4 && is_aligned(from, 4 * STORED_BYTES)) {
    return read4(from, coding);
  }
  return (Sum4)(read1(from, coding), count > 1 ? read1(from + step, coding) : 0,
                count > 2 ? read1(from + 2 * step, coding) : 0, count > 3 ? read1(from + 3 * step, coding) : 0);
}

#define WRITE_LANES(write, values, to, step, count) \
  write((values).x, to);                            \
  if ((count) > 1) {                                \
    write((values).y, (to) + (step));               \
  }                                                 \
  if ((count) > 2) {                                \
    write((values).z, (to) + 2 * (step));           \
  }                                                 \
  if ((count) > 3) {                                \
    write((values).w, (to) + 3 * (step));           \
  }

INLINE void store(Sum4 values, global Stored* to, int step, int count) {
  if (step == 1 && count >= 4 && is_aligned(to, 4 * STORED_BYTES)) {
    write4(values, to);
  } else {
    WRITE_LANES(write1, values, to, step, count)
  }
}

#ifdef FLOATS

/// NaN if either is.
INLINE Sum4 larger(Sum4 a, Sum4 b) {
  return select(a, b, b > a | isnan(b));
}

#else

#define larger(a, b) max(a, b)

INLINE int requantize(Sum sum, Multiplier multiplier, OutputRange range) {
#ifdef BYTES
  return requantize_narrow(sum, multiplier, range);
#else
  return requantize_wide(sum, multiplier, range);
#endif
}

INLINE Sum4 requantize4(Sum4 sums, Multiplier multiplier, OutputRange range) {
  return (Sum4)(requantize(sums.x, multiplier, range), requantize(sums.y, multiplier, range),
                requantize(sums.z, multiplier, range), requantize(sums.w, multiplier, range));
}

#endif
