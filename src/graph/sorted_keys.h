#pragma once

// Look-ups in a table of keys, for the encoders of classical models and for hash tables.

#include <cstdint>
#include <span>
#include <vector>

#include "graph/builder.h"

namespace tercel {

/// Where the keys are in ascending order, each value once: at its first place, or at its last. NaN is the largest key,
/// and equals itself. `T` is int64_t or double.
template <typename T>
std::vector<int64_t> sorted_key_places(std::span<const T> keys, bool prefers_last);

/// For each element of `x`, its int64 position among `sorted_keys`, which have its type. One that is absent gets their
/// count, if it `may_be_absent`, and is otherwise an error.
Value find_keys(Builder& b, const Value& sorted_keys, const Value& x, bool may_be_absent = true);

}  // namespace tercel
