#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <span>
#include <string>

#include "tercel/error.h"

namespace tercel {

inline constexpr size_t kMaxRank = 10;

namespace detail {
[[noreturn]] TERCEL_API void throw_too_many_axes(size_t limit);
}

/// One value per axis, stored inline so that neither planning nor running allocates for it.
template <typename T, size_t Capacity = kMaxRank>
class PerAxis {
 public:
  using value_type = T;
  using iterator = T*;
  using const_iterator = const T*;

  PerAxis() = default;
  PerAxis(std::initializer_list<T> values) : PerAxis(values.begin(), values.end()) {}
  PerAxis(size_t count, const T& value) { resize(count, value); }
  explicit PerAxis(std::span<const T> values) : PerAxis(values.begin(), values.end()) {}

  template <std::input_iterator Iterator>
  PerAxis(Iterator first, const Iterator& last) {
    for (; first != last; ++first) {
      push_back(static_cast<T>(*first));
    }
  }

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }

  T* data() { return values_.data(); }
  const T* data() const { return values_.data(); }
  T* begin() { return data(); }
  const T* begin() const { return data(); }
  T* end() { return data() + size_; }
  const T* end() const { return data() + size_; }
  T& operator[](size_t axis) { return values_[axis]; }
  const T& operator[](size_t axis) const { return values_[axis]; }
  T& front() { return values_[0]; }
  const T& front() const { return values_[0]; }
  T& back() { return values_[size_ - 1]; }
  const T& back() const { return values_[size_ - 1]; }

  void push_back(const T& value) {
    if (size_ >= Capacity) {
      detail::throw_too_many_axes(Capacity);
    }
    values_[size_++] = value;
  }

  void pop_back() { --size_; }

  void resize(size_t count, const T& value = {}) {
    size_ = std::min(size_, count);
    while (size_ < count) {
      push_back(value);
    }
  }

  void insert(size_t axis, const T& value) {
    push_back(value);
    std::rotate(begin() + axis, end() - 1, end());
  }

  void erase(size_t axis) {
    std::rotate(begin() + axis, begin() + axis + 1, end());
    pop_back();
  }

  bool operator==(const PerAxis& other) const { return std::equal(begin(), end(), other.begin(), other.end()); }

 private:
  std::array<T, Capacity> values_{};
  size_t size_ = 0;
};

/// Extents, outermost first. A scalar has none.
using Shape = PerAxis<int64_t>;

/// The product of the extents. Throws if one is negative, or if the product is absurdly large.
TERCEL_API int64_t element_count(std::span<const int64_t> extents);

/// As in "[1,3,224,224]".
TERCEL_API std::string to_string(const Shape& shape);

}  // namespace tercel
