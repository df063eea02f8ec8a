#pragma once

#include <cstddef>
#include <span>
#include <string_view>
#include <vector>

#include "core/errors.h"
#include "tercel/sdk/descriptors.h"

namespace tercel {

/// The element types that an operation takes.
struct TypeSet {
  bool floats = false;  // Not bfloat16, which is only moved and cast.
  bool integers = false;
  bool booleans = false;
};

inline constexpr TypeSet kFloats{.floats = true};
inline constexpr TypeSet kNumbers{.floats = true, .integers = true};
inline constexpr TypeSet kNumbersAndBool{.floats = true, .integers = true, .booleans = true};

/// An operation's inputs, with the checks that shape rules share.
class Operands {
 public:
  explicit Operands(std::span<const TensorInfo* const> inputs) : inputs_(inputs) {}

  size_t size() const { return inputs_.size(); }

  const TensorInfo* optional(size_t index) const { return index < size() ? inputs_[index] : nullptr; }

  const TensorInfo& operator[](size_t index) const {
    if (optional(index) == nullptr) {
      invalid("input {} is missing", index);
    }
    return *inputs_[index];
  }

  const TensorInfo& of_type(size_t index, DataType type) const {
    const TensorInfo& input = (*this)[index];
    if (input.type != type) {
      invalid("input {} is {}, but must be {}", index, to_string(input), to_string(type));
    }
    return input;
  }

  const TensorInfo& of_type(size_t index, TypeSet types) const {
    const TensorInfo& input = (*this)[index];
    const bool computable_float = is_float(input.type) && input.type != DataType::BFloat16;
    if (!(types.floats && computable_float) && !(types.integers && is_integer(input.type)) &&
        !(types.booleans && input.type == DataType::Bool)) {
      unsupported("input {} is {}, but the operation takes only{}{}{}", index, to_string(input),
                  types.floats ? " float16 float32 float64" : "", types.integers ? " integers" : "",
                  types.booleans ? " bool" : "");
    }
    return input;
  }

  /// Checks an input, if it is there, against the only type and shape that would do.
  void expect_optional(size_t index, std::string_view role, const TensorInfo& expected) const {
    if (optional(index) != nullptr) {
      expect(index, role, expected);
    }
  }

  void expect(size_t index, std::string_view role, const TensorInfo& expected) const {
    if ((*this)[index] != expected) {
      invalid("the {} must be {}, but found {}", role, to_string(expected), to_string((*this)[index]));
    }
  }

 private:
  std::span<const TensorInfo* const> inputs_;
};

inline void expect_rank(const TensorInfo& input, size_t rank, std::string_view role) {
  if (input.rank() != rank) {
    invalid("the {} must have {} axes, but found {}", role, rank, to_string(input));
  }
}

inline void expect_axis(const TensorInfo& input, size_t axis) {
  if (axis >= input.rank()) {
    invalid("there is no axis {} in {}", axis, to_string(input));
  }
}

inline TensorInfo with_extent(TensorInfo info, size_t axis, int64_t extent) {
  expect_axis(info, axis);
  info.shape[axis] = extent;
  return info;
}

/// What a shape rule returns. Most give one tensor, which converts to this.
struct Outputs : std::vector<TensorInfo> {
  using vector::vector;
  Outputs(const TensorInfo& only) : vector{only} {}
  Outputs(std::vector<TensorInfo> all) : vector(std::move(all)) {}
};

/// An operation's shape rule, which checks every operand. Each operation specialises it in its family's file; one that
/// does not fails to link.
template <typename D>
Outputs infer(const D& /*parameters*/, const Operands& in);

}  // namespace tercel
