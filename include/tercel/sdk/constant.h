#pragma once

#include <cstddef>
#include <functional>
#include <limits>
#include <memory>
#include <span>
#include <vector>

#include "tercel/sdk/backend.h"
#include "tercel/sdk/tensor_handle.h"

namespace tercel {

/// The range of the absolute values in a tensor. NaN counts as infinity.
struct Magnitudes {
  float least = std::numeric_limits<float>::infinity();  ///< Of those that are not zero.
  float greatest = 0;
  bool has_zero = false;
};

/// A tensor that is the same in every run. Its values are computed when they are read, and last only while someone
/// holds them, so weights that have been packed take no other memory.
///
/// A constant's address is its name: one place in the file, with the same folds applied, is always the same object.
class TERCEL_API Constant {
 public:
  using Values = std::shared_ptr<const ConstTensorHandle>;

  struct Recipe {
    std::vector<std::shared_ptr<const Constant>> inputs = {};  ///< Null where one is absent.
    std::function<Values(std::span<const Values> inputs)> compute = {};
    size_t fold_count = 0;
    bool reads_file = false;     ///< Then `compute` may fail one day, since the file can be overwritten.
    bool only_reorders = false;  ///< It has the elements of its first input.
  };

  Constant(const TensorInfo& info, Recipe recipe);
  Constant(const TensorInfo& info, std::function<Values()> compute, size_t fold_count = 0);
  explicit Constant(Values values);
  Constant(const Constant&) = delete;
  Constant& operator=(const Constant&) = delete;
  ~Constant();

  const TensorInfo& info() const { return info_; }

  /// The most operations that one read computes.
  size_t fold_count() const { return recipe_.fold_count; }

  /// The values, dense and aligned for their type. What is read for one plan will be read for the next, so the small
  /// tensors of the file that they come from stay in memory from now on.
  Values read() const;

  /// For a rewrite or a method that is exact only on ordinary numbers. The values are read once, and not kept.
  Magnitudes magnitudes() const;

  /// The values, or the bytes that `packing` makes of them, on `device` or else on the host. All who ask for the same
  /// layout in the same place share them.
  std::shared_ptr<const ITensorHandle> hold(const Packing* packing, const IDevice* device, IScheduler& scheduler) const;

  /// Keeps in memory all the tensors of the file that it comes from, so that it never needs the file again.
  void keep_sources() const;

 private:
  struct Cache;

  /// These two keep each tensor of the file that they read, if it has at most `kept_bytes`.
  Values values(size_t kept_bytes) const;
  Values values_while_locked(size_t kept_bytes) const;

  TensorInfo info_;
  Recipe recipe_;
  Values literal_;  // In place of a recipe.
  std::unique_ptr<Cache> cache_;
};

using ConstantPtr = std::shared_ptr<const Constant>;

}  // namespace tercel
