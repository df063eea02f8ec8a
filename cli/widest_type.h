#pragma once

#include <cstdint>

#include "tercel/tensor.h"

namespace tercel::cli {

/// Calls `function` with a double, an int64_t or a uint64_t: the one that holds every value of `type`.
template <typename Function>
auto with_widest(DataType type, Function function) {
  return is_float(widened_type(type)) ? function(0.0)
         : type == DataType::UInt64   ? function(uint64_t{0})
                                      : function(int64_t{0});
}

}  // namespace tercel::cli
