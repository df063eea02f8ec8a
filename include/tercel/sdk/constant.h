#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "tercel/sdk/backend.h"
#include "tercel/sdk/tensor_handle.h"

namespace tercel {

class QueuedWeights;
class Descriptor;
struct StoredBytes;

/// The range of the absolute values in a tensor. NaN counts as infinity.
struct Magnitudes {
  float least = std::numeric_limits<float>::infinity();  ///< Of those that are not zero.
  float greatest = 0;
  bool has_zero = false;
};

/// A tensor that is the same in every run. It is a recipe and not a buffer: a range of the model's file, or an
/// operation on other constants (a fold). The values are computed on demand, and last only while someone holds them, so
/// weights that have been packed take no other memory.
///
/// Constants are interned: one range of the file, with the same folds applied, is always the same object. So their
/// addresses can be compared, and all plans and sessions share what is packed from one.
class TERCEL_API Constant {
 public:
  using Values = std::shared_ptr<const ConstTensorHandle>;
  using RetainedValues = std::map<std::shared_ptr<const Constant>, Values>;

  struct Recipe {
    std::vector<std::shared_ptr<const Constant>> inputs = {};  ///< Null where one is absent.
    std::function<Values(std::span<const Values> inputs)> compute = {};
    size_t fold_count = 0;
    bool only_reorders = false;  ///< It has the elements of its first input, as a transpose does.

    /// Set if `compute` reads a file, which may be overwritten. Copies those bytes somewhere safe, or returns false if
    /// it is too late.
    std::function<bool()> back_up = {};

    std::shared_ptr<const Descriptor> operation = {};  ///< What `compute` does, if this is a fold.
    int packed_bits = 0;  ///< 4 or 2, if `compute` widens such integers in its input to a byte each.
    size_t output = 0;    ///< Which of `operation`'s outputs this is.
    std::shared_ptr<const StoredBytes> stored = {};  ///< Set if the values are these bytes of a file, as they are.
  };

  Constant(const TensorInfo& info, Recipe recipe);
  explicit Constant(Values values);
  Constant(const Constant&) = delete;
  Constant& operator=(const Constant&) = delete;
  ~Constant();

  const TensorInfo& info() const { return info_; }

  /// Empty if the values were given.
  const Recipe& recipe() const { return recipe_; }

  /// The most operations that one read computes.
  size_t fold_count() const { return recipe_.fold_count; }

  /// Whether it has another number of elements than the largest stored tensor that it comes from. A mask or a slice
  /// that was made for one input shape does, and weights that were only transposed, scaled or cast do not.
  bool is_resized() const { return info_.elements() != stored_elements_; }

  /// The values, dense and aligned for their type, for planning. A plan may be made again after the model's file has
  /// been overwritten, so what this takes from the file stays in memory if it is small, and is otherwise backed up.
  Values read() const;

  /// For a rewrite or a method that is exact only on ordinary numbers. The result is cached, and the values are not.
  Magnitudes magnitudes() const;

  /// For float32 values: bfloat16 or float16 if that holds them all exactly, as it does those that were widened from
  /// it, and otherwise float32. The result is cached too.
  DataType narrowest_exact_type() const;

  /// A hash of the type, the shape and the values, which is the same in every process that runs this build. It follows
  /// the recipe where it can, and so reads no weights. Equal values with different recipes may have different hashes.
  std::array<uint64_t, 2> digest() const;

  /// The values, or the bytes that `packing` makes of them, on the host. All who ask for the same layout in the same
  /// place share them.
  std::shared_ptr<const ITensorHandle> hold(const Packing* packing, IScheduler& scheduler) const;

  /// The same on a device, for work that is queued after this call. What the queue has yet to read joins `queued`.
  std::shared_ptr<const ITensorHandle> hold_on(const IDevice& device, const Packing* packing,
                                               QueuedWeights& queued) const;

  /// The values that `hold_on` would upload to `device`, or null if it has no need of them. While they are kept, it
  /// does not compute them again.
  Values values_to_upload(const Packing* packing, const IDevice& device) const;

  /// What `hold` would give on the host, if someone holds that already, and otherwise what `load` gives. That is null,
  /// or the same bytes from another place, which are then shared in the same way.
  std::shared_ptr<const ITensorHandle> hold_loaded(
      const Packing* packing, const std::function<std::shared_ptr<const ITensorHandle>()>& load) const;

  /// Sees to it that the values can be computed again without the model's file. If the file has been overwritten
  /// already, inputs that are still in memory may serve, and are added to `retained` for the caller to hold. False if
  /// that is not enough.
  bool back_up(RetainedValues& retained) const;

 private:
  struct Cache;

  /// These two keep each tensor of the file that they read, if it has at most `kept_bytes`.
  Values values(size_t kept_bytes) const;
  Values values_while_locked(size_t kept_bytes) const;

  /// Fills `cached` from this thread's store of facts, or else with `inspect(values)`.
  template <typename Fact, typename Inspect>
  Fact fact(std::string_view name, std::optional<Fact>& cached, Inspect inspect) const;

  TensorInfo info_;
  Recipe recipe_;
  Values literal_;  // In place of a recipe.
  int64_t stored_elements_ = 0;
  std::unique_ptr<Cache> cache_;
};

using ConstantPtr = std::shared_ptr<const Constant>;

}  // namespace tercel
