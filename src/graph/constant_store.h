#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <unordered_map>
#include <vector>

#include "core/mapped_file.h"
#include "tercel/sdk/constant.h"
#include "tercel/sdk/descriptors.h"

namespace tercel {

/// A constant whose values lie in `file`, at any alignment. Throws unless `bytes` is the size that `info` needs.
ConstantPtr mapped_constant(const TensorInfo& info, std::shared_ptr<const MappedFile> file,
                            std::span<const std::byte> bytes);

/// A constant that the file holds in another form, such as sparse. When it is read, `decode` fills zeroed memory.
ConstantPtr decoded_constant(const TensorInfo& info, std::function<void(std::byte* values)> decode);

/// Computes one operation on dense host tensors.
using Evaluator = void (*)(const Descriptor& descriptor, QueueDescriptor handles);

/// Gives a model's derived constants their identity: while one is in use, by any plan of any session, asking for it
/// again returns the same object, and with it the weights packed from it.
class ConstantStore {
 public:
  explicit ConstantStore(Evaluator evaluator) : evaluator_(evaluator) {}

  /// A constant that holds a copy of `data`.
  ConstantPtr literal(const TensorInfo& info, const void* data);

  /// The outputs of an operation on constants. Absent inputs are null. Large outputs are computed only when read.
  std::vector<ConstantPtr> fold(const Descriptor& descriptor, std::vector<ConstantPtr> inputs,
                                std::vector<TensorInfo> outputs);

 private:
  struct Fold;
  struct Entry {
    std::weak_ptr<const Constant> constant;
    std::weak_ptr<const Fold> fold = {};  // Empty for a literal.
    size_t output = 0;
  };

  ConstantPtr remember(size_t hash, ConstantPtr constant, Entry entry);

  Evaluator evaluator_;
  std::mutex mutex_;
  std::unordered_multimap<size_t, Entry> entries_;
  size_t sweep_at_ = 1024;
};

}  // namespace tercel
