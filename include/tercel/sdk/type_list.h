#pragma once

#include <cstddef>
#include <type_traits>

namespace tercel {

template <typename... Types>
struct TypeList {
  static constexpr size_t kSize = sizeof...(Types);

  /// `kSize` if the type is not in the list.
  template <typename T>
  static constexpr size_t position_of() {
    size_t position = 0;
    static_cast<void>(((std::is_same_v<T, Types> || (++position, false)) || ...));
    return position;
  }

  template <typename T>
  static constexpr bool kHas = position_of<T>() < kSize;

  /// Joins two lists, as in `decltype(First() + Second())`.
  template <typename... Others>
  TypeList<Types..., Others...> operator+(TypeList<Others...> others) const;
};

}  // namespace tercel
