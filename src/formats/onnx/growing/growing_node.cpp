#include "formats/onnx/growing/growing_node.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "core/errors.h"
#include "formats/onnx/declared_types.h"
#include "formats/onnx/import_block.h"

namespace tercel::onnx {

bool is_among(std::string_view name, std::string_view names) {
  for (size_t start = 0; start < names.size();) {
    const size_t end = std::min(names.find(' ', start), names.size());
    if (names.substr(start, end - start) == name) {
      return true;
    }
    start = end + 1;
  }
  return false;
}

GrowingNode::GrowingNode(Builder& b, const LinkedNode& linked, Operands& inputs, std::shared_ptr<const Length> length)
    : OnnxNode(b, linked, inputs), b_(b), linked_(linked), inputs_(inputs), length_(std::move(length)) {
  for (const Operand& input : inputs) {
    growths_.push_back(input.growth);
  }
}

void GrowingNode::require(bool condition, std::string_view otherwise) const {
  if (!condition) {
    throw NeedsExactLength{text("{} {}", to_string(linked_.origin), otherwise)};
  }
}

std::optional<GrowingAxis> GrowingNode::growing_axis(size_t index) const {
  return growth(index) != nullptr ? growth(index)->axis : std::nullopt;
}

bool GrowingNode::has_growing_tensor() const {
  return std::ranges::any_of(growths_, [](const auto& own) { return own && own->axis; });
}

void GrowingNode::require_growing_only(std::initializer_list<size_t> indices) const {
  for (size_t index = 0; index < growths_.size(); ++index) {
    require(!growing_axis(index) || std::ranges::count(indices, index) != 0, "has a parameter that grows");
  }
}

Linear GrowingNode::extent(size_t index, size_t axis) const {
  const std::optional<GrowingAxis> own = growing_axis(index);
  return own && own->axis == axis ? Linear{1, own->offset}
                                  : Linear::fixed(stored_input(index).extent(static_cast<int64_t>(axis)));
}

std::vector<Linear> GrowingNode::sizes(size_t index) const {
  require(is_known(index) && is_integer(stored_input(index).type()), "takes its sizes from data");
  if (growth(index) != nullptr) {
    return growth(index)->sizes;
  }
  std::vector<Linear> values;
  for (const int64_t value : b_.resolve_integers(stored_input(index))) {
    values.push_back(Linear::fixed(value));
  }
  return values;
}

void GrowingNode::replace_input(size_t index, Value value) {
  inputs_[index].tensor = std::move(value);
  inputs_[index].growth = nullptr;
}

Value GrowingNode::padded(size_t index) {
  if (operand(index).growth) {
    replace_input(index, padded_value(b_, operand(index)).value);
  }
  return stored_input(index);
}

void GrowingNode::fix_sizes(size_t index, int64_t length) {
  if (growth(index) == nullptr) {
    return;
  }
  replace_input(index, sizes_at(b_, sizes(index), length, stored_input(index).info()));
}

void GrowingNode::fill_padding(size_t index, double fill) {
  const Value x = padded(index);
  const std::optional<GrowingAxis> own = growing_axis(index);
  if (own && (fill != 0 || !has_zero_padding(index))) {
    const CacheUpdateDescriptor update{.axis = own->axis, .extent = x.shape()[own->axis], .fill = fill};
    replace_input(index, b_.apply(update, {x, {}, {}, length_->now(b_, {1, own->offset})}));
  }
}

Operands GrowingNode::import_plainly() {
  for (size_t index = 0; index < inputs_.size(); ++index) {
    if (inputs_[index].growth) {
      padded(index);
    }
  }
  return import_operator(b_, linked_, inputs_);
}

Operands GrowingNode::import_growing(const std::optional<GrowingAxis>& axis, bool has_zero_padding) {
  Operands results = import_plainly();
  results.at(0) = growing(std::move(results.at(0)), axis, has_zero_padding);
  return results;
}

Operand GrowingNode::growing(Operand result, const std::optional<GrowingAxis>& axis, bool has_zero_padding) const {
  if (axis) {
    const Shape& shape = result.tensor.shape();
    require(axis->axis < shape.size() && shape[axis->axis] == length_->at_capacity({1, axis->offset}) &&
                result.tensor.elements() != 0,
            "gives a result that does not follow the length");
    result.growth = std::make_shared<Growth>(Growth{length_, axis, {}, has_zero_padding});
  }
  return result;
}

Operand GrowingNode::with_sizes(Operand result, std::vector<Linear> sizes) const {
  if (std::ranges::any_of(sizes, [](const Linear& size) { return size.slope != 0; })) {
    require(result.tensor.is_constant(), "is not folded");
    result.growth = std::make_shared<Growth>(Growth{.length = length_, .sizes = std::move(sizes)});
  }
  return result;
}

std::optional<GrowingAxis> GrowingNode::axis_of(std::span<const Linear> shape) const {
  std::optional<GrowingAxis> found;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis].slope != 0) {
      require(!found && shape[axis].slope == 1, "gives a result that grows faster than the length");
      require(length_->is_at_most(Linear::fixed(length_->is_count() ? 0 : 1), shape[axis]),
              "gives a result that may be empty");
      found = {axis, shape[axis].offset};
    }
  }
  return found;
}

Operand GrowingNode::appended(size_t index, const Value& fresh) {
  const Growth& past = *growth(index);
  const GrowingAxis along = past.axis.value();
  const GrowingAxis longer{along.axis, along.offset + fresh.extent(static_cast<int64_t>(along.axis))};
  const Value kept = length_->now(b_, {1, along.offset});
  const CacheUpdateDescriptor update{.axis = along.axis, .extent = length_->at_capacity({1, longer.offset})};

  // A half-precision cache stays as it is stored, though the new positions were computed in float32.
  const Value& cache = stored_input(index);
  const bool is_callers = inputs_[index].growth && past.pitch;
  Operand result = b_.apply(
      update,
      {cache, b_.cast(fresh, cache.type()), b_.reshape(kept, {1}), kept, {}, is_callers ? past.pitch : Value()});
  declare_type(result, operand(index).declared_type);
  return growing(std::move(result), longer, true);
}

}  // namespace tercel::onnx
