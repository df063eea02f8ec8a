#include "elements.cl"

/// A work item has one line, of `length` elements that lie a step apart. The operands are the output and the input.
kernel void accumulate(TENSORS(y, x), Indexer indexer, int length, int y_step, int x_step, int type, int multiplies,
                       int is_exclusive, int is_reversed, int items) {
  THIS_ITEM(item);
  const Place place = locate(&indexer, item);
  ulong whole = multiplies;
  float real = multiplies;
  float lost = 0;  // Kahan's correction, since a line can be long.
  for (int i = 0; i < length; ++i) {
    const int position = is_reversed ? length - 1 - i : i;
    const int from = place.at[1] + position * x_step;
    const int to = place.at[0] + position * y_step;
    if (is_float_type(type)) {
      const float before = real;
      const float value = load_float(DATA(x), from, type) - lost;
      real = multiplies ? before * value : before + value;
      lost = multiplies || !isfinite(real) ? 0 : real - before - value;
      store_float(is_exclusive ? before : real, DATA(y), to, type);
    } else {
      const ulong before = whole;
      const ulong value = load_integer(DATA(x), from, type);
      whole = multiplies ? before * value : before + value;
      store_integer(is_exclusive ? before : whole, DATA(y), to, type);
    }
  }
}
