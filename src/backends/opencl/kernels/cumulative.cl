// Running sums and products (a scan) along one axis, by reduce-then-scan.
//
// A few long lines would leave most of a GPU idle, so `parts` work items of one work group share each line. Each first
// totals its own part. After a barrier it combines the totals of the parts before its own, and scans its part from
// there. With one part there is only the last step.

#include "elements.cl"

/// One of the two is in use, by the tensor's type.
typedef struct {
  ulong integer;
  float real;
  float lost;  // Kahan's correction, since a line can be long.
} Running;

INLINE Running advance(Running total, ulong integer, float real, int multiplies) {
  const float term = real - total.lost;
  const float next = multiplies ? total.real * term : total.real + term;
  const float lost = multiplies || !isfinite(next) ? 0 : next - total.real - term;
  return (Running){multiplies ? total.integer * integer : total.integer + integer, next, lost};
}

INLINE Running advance_by_element(Running total, global void* x, int at, int type, int multiplies) {
  return is_float_type(type) ? advance(total, 0, load_float(x, at, type), multiplies)
                             : advance(total, load_integer(x, at, type), 0, multiplies);
}

/// `indexer` finds the start of each line in the output and in the input.
GROUP_KERNEL(GROUP_SIZE)
void scan(TENSORS(2, (y, x)), Indexer indexer, int lines, int length, int parts, int y_step, int x_step, int type,
          int multiplies, int is_exclusive, int is_reversed) {
  local ulong part_integers[GROUP_SIZE];
  local float part_reals[GROUP_SIZE];

  // Neighbouring work items take neighbouring lines, so that their reads coalesce where the axis is not the last.
  const int id = get_local_id(0);
  const int lines_in_group = GROUP_SIZE / parts;
  const int line = get_group_id(0) * lines_in_group + id % lines_in_group;
  const int part = id / lines_in_group;
  const int part_length = (length - 1) / parts + 1;
  const int first = part * part_length;
  const int end = line < lines ? min(first + part_length, length) : 0;
  const Place place = locate(&indexer, line);
  const Running identity = {multiplies, multiplies, 0};

  Running own = identity;
  for (int i = first; i < end && part + 1 < parts; ++i) {
    const int position = is_reversed ? length - 1 - i : i;
    own = advance_by_element(own, DATA(x), place.at[1] + position * x_step, type, multiplies);
  }
  part_integers[id] = own.integer;
  part_reals[id] = own.real;
  barrier(CLK_LOCAL_MEM_FENCE);

  Running total = identity;
  for (int earlier = id % lines_in_group; earlier < id; earlier += lines_in_group) {
    total = advance(total, part_integers[earlier], part_reals[earlier], multiplies);
  }
  for (int i = first; i < end; ++i) {
    const int position = is_reversed ? length - 1 - i : i;
    const Running before = total;
    total = advance_by_element(total, DATA(x), place.at[1] + position * x_step, type, multiplies);
    const Running result = is_exclusive ? before : total;
    if (is_float_type(type)) {
      store_float(result.real, DATA(y), place.at[0] + position * y_step, type);
    } else {
      store_integer(result.integer, DATA(y), place.at[0] + position * y_step, type);
    }
  }
}
