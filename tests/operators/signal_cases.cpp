#include "core/errors.h"
#include "operators/operator_cases.h"

namespace tercel::operator_tests {

void add_signal_cases(CaseList& list) {
  const auto add = [&](const Shape& shape, size_t axis) {
    for (const bool inverse : {false, true}) {
      list.add(text("axis {}{}", axis, inverse ? ", inverse" : ""), FftDescriptor{.axis = axis, .inverse = inverse},
               {list.random(shape)}, {.absolute = 1e-12, .relative = 2e-7});
    }
  };
  for (const int64_t length : {1, 2, 3, 4, 8, 15, 20, 49, 73, 400, 512}) {
    add({3, length, 2}, 1);
  }
  add({37, 12, 2}, 1);
  add({600, 20, 2}, 1);
  add({2, 10, 19, 2}, 1);
  add({6, 2}, 0);
  for (const int64_t length : {41, 2 * 257}) {  // With large prime factors.
    add({length, 2}, 0);
    add({length, 9, 2}, 0);
  }
  add({2, 3 << 13, 2}, 1);

  for (const int64_t count : {1, 37, 5000}) {
    list.add("uniform", RandomDescriptor{.shape = {count}}, {int64s({}, {count})});
    list.add("normal", RandomDescriptor{.shape = {count}, .distribution = Distribution::Normal}, {int64s({}, {count})});
  }
}

}  // namespace tercel::operator_tests
