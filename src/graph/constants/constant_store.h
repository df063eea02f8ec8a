#pragma once

#include <cstddef>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "core/fork.h"
#include "core/model_file.h"
#include "tercel/sdk/constant.h"
#include "tercel/sdk/descriptors.h"

namespace tercel {

/// A constant whose values lie in `file`, at any alignment. Throws unless `range` is the size that `info` needs.
ConstantPtr file_constant(const TensorInfo& info, const std::shared_ptr<const ModelFile>& file, FileRange range);

/// A range of the file, as a vector of bytes.
ConstantPtr file_bytes(const std::shared_ptr<const ModelFile>& file, FileRange range);

/// A constant that is stored in another form, such as sparse. When it is read, `decode` fills zeroed memory.
ConstantPtr decoded_constant(const TensorInfo& info, ConstantPtr stored,
                             std::function<void(std::span<const std::byte> stored, std::byte* values)> decode);

/// The same, where `decode` itself holds all that it needs.
ConstantPtr decoded_constant(const TensorInfo& info, std::function<void(std::byte* values)> decode);

/// A constant that holds a copy of `data`.
ConstantPtr copied_constant(const TensorInfo& info, const void* data);

/// Widens sub-byte integers, such as int4, to a byte each, with sign extension if `info` is int8. The first element is
/// in a byte's lowest bits.
ConstantPtr unpacked_constant(const TensorInfo& info, int bits, ConstantPtr packed);

/// Whether the operation, given constants, may be replaced by constants.
bool is_foldable(const Descriptor& descriptor);

/// Computes one operation on dense host tensors.
using Evaluator = void (*)(const Descriptor& descriptor, QueueDescriptor handles);

/// Interns a model's literals and folded constants: while one is in use, by any plan of any session, asking for it
/// again returns the same object, and with it the weights packed from it.
class ConstantStore {
 public:
  explicit ConstantStore(Evaluator evaluator) : evaluator_(evaluator) {}

  /// A constant that holds a copy of `data`.
  ConstantPtr literal(const TensorInfo& info, const void* data);

  /// Checks an operation on constants, and returns its outputs. Absent inputs are null. Large outputs are computed only
  /// when read. There are none if the operation passes a limit on folding.
  std::vector<ConstantPtr> fold(const Descriptor& descriptor, std::span<const ConstantPtr> inputs);

 private:
  struct Fold;
  struct Entry {
    std::weak_ptr<const Constant> constant;
    std::weak_ptr<const Fold> fold = {};  // These two are empty for a literal.
    std::optional<size_t> output = {};

    bool has_expired() const { return constant.expired() || (output && fold.expired()); }
  };

  ConstantPtr find_output(size_t hash, const Descriptor& descriptor, std::span<const ConstantPtr> inputs,
                          size_t output) const;
  ConstantPtr remember(size_t hash, ConstantPtr constant, Entry entry);

  Evaluator evaluator_;
  Mutex mutex_;
  std::unordered_multimap<size_t, Entry> entries_;
  size_t sweep_at_ = 1024;

  // No plan holds the shape arithmetic that led to it, but the next layer and the next plan repeat most of that.
  std::deque<std::pair<std::shared_ptr<const Fold>, ConstantPtr>> recent_small_folds_;
};

}  // namespace tercel
