#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "formats/onnx/growing/growth.h"

namespace tercel::onnx {

/// A node as a rule sees it (growth.h). The rule prepares the inputs, has the operator's own importer run on them, and
/// says how the results grow.
class GrowingNode : public OnnxNode {
 public:
  GrowingNode(Builder& b, const LinkedNode& linked, Operands& inputs, std::shared_ptr<const Length> length);

  const Length& length() const { return *length_; }

  /// Gives up on the range unless the condition holds. `otherwise` ends the sentence "the node ...".
  void require(bool condition, std::string_view otherwise) const;

  // How the inputs came, whatever has been done to them since.

  /// Null unless the input follows the length.
  const Growth* growth(size_t index) const { return index < growths_.size() ? growths_[index].get() : nullptr; }
  std::optional<GrowingAxis> growing_axis(size_t index) const;
  bool has_growing_tensor() const;
  bool has_zero_padding(size_t index) const { return growth(index) != nullptr && growth(index)->has_zero_padding; }

  /// Gives up if an input other than these is a growing tensor.
  void require_growing_only(std::initializer_list<size_t> indices) const;

  Linear extent(size_t index, size_t axis) const;

  /// Whether the input is a constant, or sizes.
  bool is_known(size_t index) const {
    return growth(index) != nullptr ? !growing_axis(index) : stored_input(index).is_constant();
  }

  /// The elements of a known input. Gives up if it is not.
  std::vector<Linear> sizes(size_t index) const;

  // Preparing the inputs.

  /// The input as it is in this run, padded if it grows.
  Value padded(size_t index);

  /// Makes sizes a constant: their values at this length, or at the capacity.
  void fix_sizes(size_t index, int64_t length);
  void fix_sizes(size_t index) { fix_sizes(index, length_->range().capacity); }

  /// Gives a growing input's padding this value.
  void fill_padding(size_t index, double fill);

  void replace_input(size_t index, Value value);

  /// Runs the operator's own importer. The inputs that are still as they came are `padded` first.
  Operands import_plainly();

  /// `import_plainly`, for a first result that grows along this axis, if any.
  Operands import_growing(const std::optional<GrowingAxis>& axis, bool has_zero_padding = false);

  // Results.

  Operand growing(Operand result, const std::optional<GrowingAxis>& axis, bool has_zero_padding = false) const;

  /// `result` is a constant that holds them at the capacity.
  Operand with_sizes(Operand result, std::vector<Linear> sizes) const;

  /// The axis of a shape that grows, if any. Gives up unless the shape is one that a padded tensor can have.
  std::optional<GrowingAxis> axis_of(std::span<const Linear> shape) const;

  /// Concat(input, fresh) along the input's growing axis.
  Operand appended(size_t index, const Value& fresh);

 private:
  Builder& b_;
  const LinkedNode& linked_;
  Operands& inputs_;
  std::shared_ptr<const Length> length_;
  std::vector<std::shared_ptr<const Growth>> growths_;
};

/// For the operators in `names`, which spaces separate.
struct GrowthRule {
  std::string_view names;
  Operands (*import)(Builder& b, GrowingNode& node);
};

/// The results, if the node only does arithmetic on sizes, and they are sizes or constants again.
std::optional<Operands> import_size_arithmetic(Builder& b, GrowingNode& node);

std::span<const GrowthRule> attention_growth_rules();
std::span<const GrowthRule> arithmetic_growth_rules();
std::span<const GrowthRule> movement_growth_rules();

/// Whether `name` is among `names`, which spaces separate.
bool is_among(std::string_view name, std::string_view names);

}  // namespace tercel::onnx
