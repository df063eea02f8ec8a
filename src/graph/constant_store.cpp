#include "graph/constant_store.h"

#include <algorithm>
#include <cstring>
#include <string_view>

#include "graph/axes.h"

namespace tercel {
namespace {

// Shape arithmetic is this small. It is cheaper to do at once than to remember, and naming the result by its content
// lets what is folded from it keep its name from one input shape to the next.
constexpr int64_t kEagerElements = 64;

// Bounds the recursion, and the repeated work, of reading a constant at the end of a long chain of folds.
constexpr size_t kMaxFoldCount = 256;

size_t mix(size_t hash, size_t value) {
  return (hash ^ value) * 0x9E3779B97F4A7C15 + (hash >> 29);
}

size_t hash_of(const TensorInfo& info) {
  auto hash = static_cast<size_t>(info.type);
  for (const int64_t extent : info.shape) {
    hash = mix(hash, static_cast<size_t>(extent));
  }
  return hash;
}

std::string_view bytes_of(const TensorInfo& info, const void* data) {
  return {static_cast<const char*>(data), info.bytes()};
}

}  // namespace

struct ConstantStore::Fold {
  Evaluator evaluator;
  Descriptor descriptor;
  std::vector<ConstantPtr> inputs;
  std::vector<TensorInfo> outputs;

  bool only_reshapes() const {
    const auto* transpose = std::get_if<TransposeDescriptor>(&descriptor);
    return transpose != nullptr ? keeps_element_order(transpose->dim_mappings, inputs[0]->info().shape)
                                : std::holds_alternative<ReshapeDescriptor>(descriptor);
  }

  std::vector<Constant::Values> evaluate() const {
    std::vector<Constant::Values> operands;
    QueueDescriptor handles;
    for (const ConstantPtr& input : inputs) {
      handles.inputs.push_back(operands.emplace_back(input ? input->read() : nullptr).get());
    }
    if (only_reshapes()) {
      return {{new ConstTensorHandle(outputs[0], operands[0]->map()),
               [source = operands[0]](const ConstTensorHandle* view) mutable {
                 delete view;
                 source.reset();  // The deleter itself lasts as long as any weak pointer.
               }}};
    }
    std::vector<Constant::Values> results;
    for (const TensorInfo& output : outputs) {
      auto result = std::make_shared<ScopedTensorHandle>(output);
      handles.outputs.push_back(result.get());
      results.push_back(std::move(result));
    }
    evaluator(descriptor, std::move(handles));
    return results;
  }
};

ConstantPtr ConstantStore::literal(const TensorInfo& info, const void* data) {
  const std::string_view bytes = bytes_of(info, data);
  const size_t hash = mix(hash_of(info), std::hash<std::string_view>()(bytes));
  const std::lock_guard lock(mutex_);
  for (auto [entry, end] = entries_.equal_range(hash); entry != end; ++entry) {
    ConstantPtr known = entry->second.constant.lock();
    if (known && known->fold_count() == 0 && known->info() == info && bytes_of(info, known->read()->map()) == bytes) {
      return known;
    }
  }
  auto values = std::make_shared<ScopedTensorHandle>(info);
  std::ranges::copy(bytes, static_cast<char*>(values->map_for_writing()));
  return remember(hash, std::make_shared<Constant>(info, [values] { return values; }), {});
}

std::vector<ConstantPtr> ConstantStore::fold(const Descriptor& descriptor, std::vector<ConstantPtr> inputs,
                                             std::vector<TensorInfo> outputs) {
  bool small = std::ranges::all_of(outputs, [](const TensorInfo& info) { return info.elements() <= kEagerElements; });
  size_t fold_count = 1;
  size_t hash = mix(descriptor.index(), hash_of(outputs[0]));
  for (const ConstantPtr& input : inputs) {
    small = small && (!input || (input->info().elements() <= kEagerElements && input->fold_count() == 0));
    fold_count += input ? input->fold_count() : 0;
    hash = mix(hash, std::hash<ConstantPtr>()(input));
  }
  const auto fold = std::make_shared<const Fold>(Fold{evaluator_, descriptor, std::move(inputs), std::move(outputs)});

  std::vector<ConstantPtr> results;
  if (small || fold_count > kMaxFoldCount) {
    for (const Constant::Values& values : fold->evaluate()) {
      results.push_back(literal(values->info(), values->map()));
    }
    return results;
  }

  const std::lock_guard lock(mutex_);
  for (size_t output = 0; output < fold->outputs.size(); ++output) {
    ConstantPtr result;
    for (auto [entry, end] = entries_.equal_range(mix(hash, output)); entry != end && !result; ++entry) {
      const auto known = entry->second.fold.lock();
      if (known && entry->second.output == output && known->inputs == fold->inputs && known->descriptor == descriptor) {
        result = entry->second.constant.lock();
      }
    }
    if (!result) {
      const auto compute = [fold, output] { return fold->evaluate()[output]; };
      result = remember(mix(hash, output), std::make_shared<Constant>(fold->outputs[output], compute, fold_count),
                        {.fold = fold, .output = output});
    }
    results.push_back(std::move(result));
  }
  return results;
}

ConstantPtr ConstantStore::remember(size_t hash, ConstantPtr constant, Entry entry) {
  if (entries_.size() >= sweep_at_) {
    std::erase_if(entries_, [](const auto& item) { return item.second.constant.expired(); });
    sweep_at_ = 2 * entries_.size() + 1024;
  }
  entry.constant = constant;
  entries_.emplace(hash, std::move(entry));
  return constant;
}

}  // namespace tercel
