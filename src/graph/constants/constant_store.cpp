// Constant folding with hash-consing (interning).
//
// A graph is built anew for each set of input shapes, and each build folds the same operations on the same weights.
// If each got a new constant, each plan would pack its own copy. So the store remembers, by weak pointers, which
// constant came of which operation on which inputs, and returns that again while it is alive.
//
// Large folds are lazy: Transpose(w) is a recipe that is evaluated when it is packed. Small ones, such as the
// Shape-Gather-Concat chains that exporters write, are evaluated at once and become literals, which are interned by
// their bytes. So Reshape(w, [64, -1]) is the same constant in every plan, however each arrived at [64, -1].

#include "graph/constants/constant_store.h"

#include <algorithm>
#include <cstring>
#include <mutex>
#include <string_view>

#include "core/cancellation.h"
#include "core/element_types.h"
#include "core/limits.h"
#include "graph/axes.h"
#include "graph/hashing.h"

namespace tercel {
namespace {

// Folds up to this size are evaluated at once. It is enough for shape arithmetic.
constexpr int64_t kEagerElements = 64;

// About a megabyte, and the shape arithmetic of several plans.
constexpr size_t kRecentSmallFolds = 1024;

// Bounds the recursion, and the repeated work, of reading a constant at the end of a long chain of folds.
constexpr size_t kMaxFoldCount = 256;

size_t hash_of(const TensorInfo& info) {
  return mix(static_cast<size_t>(info.type), info.shape);
}

std::string_view bytes_of(const TensorInfo& info, const void* data) {
  return {static_cast<const char*>(data), info.bytes()};
}

bool is_within_folding_limits(const Descriptor& descriptor, std::span<const TensorInfo* const> inputs,
                              std::span<const TensorInfo> outputs) {
  int64_t input_elements = 0;
  for (const TensorInfo* input : inputs) {
    input_elements += input != nullptr ? input->elements() : 0;
  }
  int64_t output_elements = 0;
  for (const TensorInfo& output : outputs) {
    output_elements += output.elements();
  }
  const bool grows_too_much =
      output_elements > kMaxGeneratedElements && output_elements / kMaxFoldGrowth > input_elements;
  return output_elements <= kMaxFoldedElements && !grows_too_much &&
         descriptor.multiply_adds(inputs, outputs[0]) <= kMaxFoldedMultiplyAdds;
}

}  // namespace

bool is_foldable(const Descriptor& descriptor) {
  const OperationProperties properties = descriptor.properties();
  return properties.deterministic && properties.foldable;
}

struct ConstantStore::Fold {
  Evaluator evaluator;
  Descriptor descriptor;
  std::vector<ConstantPtr> inputs;
  std::vector<TensorInfo> outputs;

  bool only_reshapes() const {
    const auto* transpose = descriptor.as<TransposeDescriptor>();
    return transpose != nullptr ? keeps_element_order(transpose->dim_mappings, inputs[0]->info().shape)
                                : descriptor.is<ReshapeDescriptor>();
  }

  std::vector<Constant::Values> evaluate(std::span<const Constant::Values> operands) const {
    QueueDescriptor handles;
    for (const Constant::Values& operand : operands) {
      handles.inputs.push_back(operand.get());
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
    throw_if_cancelled();
    evaluator(descriptor, std::move(handles));
    return results;
  }
};

ConstantPtr ConstantStore::literal(const TensorInfo& info, const void* data) {
  if (info.type == DataType::Bool && !are_canonical_bools(data, info.bytes())) {
    return literal(info, Tensor::borrow(info.type, info.shape, data).cast(info.type).data());
  }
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
  bytes.copy(static_cast<char*>(values->map_for_writing()), bytes.size());
  return remember(hash, std::make_shared<Constant>(values), {});
}

std::vector<ConstantPtr> ConstantStore::fold(const Descriptor& descriptor, std::span<const ConstantPtr> inputs) {
  std::vector<const TensorInfo*> input_infos(inputs.size());
  std::ranges::transform(inputs, input_infos.begin(),
                         [](const ConstantPtr& input) { return input ? &input->info() : nullptr; });
  std::vector<TensorInfo> outputs = infer_outputs(descriptor, input_infos);
  size_t hash = mix(descriptor.hash(), hash_of(outputs[0]));
  for (const ConstantPtr& input : inputs) {
    hash = mix(hash, std::hash<ConstantPtr>()(input));
  }

  std::vector<ConstantPtr> results(outputs.size());
  const auto find_all = [&] {
    for (size_t output = 0; output < results.size(); ++output) {
      results[output] = find_output(mix(hash, output), descriptor, inputs, output);
    }
    return std::ranges::count(results, nullptr) == 0;
  };
  if (const std::lock_guard lock(mutex_); find_all()) {
    return results;
  }
  if (std::ranges::all_of(outputs, [](const TensorInfo& info) { return info.elements() == 0; })) {
    std::ranges::transform(outputs, results.begin(), [&](const TensorInfo& info) { return literal(info, nullptr); });
    return results;
  }

  if (!is_within_folding_limits(descriptor, input_infos, outputs)) {
    return {};
  }

  bool small = std::ranges::all_of(outputs, [](const TensorInfo& info) { return info.elements() <= kEagerElements; });
  size_t fold_count = 1;
  for (const ConstantPtr& input : inputs) {
    small = small && (!input || (input->info().elements() <= kEagerElements && input->fold_count() == 0));
    fold_count += input ? input->fold_count() : 0;
  }
  const auto fold =
      std::make_shared<const Fold>(Fold{evaluator_, descriptor, {inputs.begin(), inputs.end()}, std::move(outputs)});
  if (small || fold_count > kMaxFoldCount) {
    std::vector<Constant::Values> operands(inputs.size());
    std::ranges::transform(inputs, operands.begin(),
                           [](const ConstantPtr& input) { return input ? input->read() : nullptr; });
    std::ranges::transform(fold->evaluate(operands), results.begin(),
                           [&](const Constant::Values& values) { return literal(values->info(), values->map()); });
    const std::lock_guard lock(mutex_);
    for (size_t output = 0; output < results.size() && small; ++output) {
      recent_small_folds_.emplace_back(fold,
                                       remember(mix(hash, output), results[output], {.fold = fold, .output = output}));
      if (recent_small_folds_.size() > kRecentSmallFolds) {
        recent_small_folds_.pop_front();
      }
    }
    return results;
  }

  const std::lock_guard lock(mutex_);
  find_all();  // Another thread may have made some by now.
  for (size_t output = 0; output < results.size(); ++output) {
    if (!results[output]) {
      const auto compute = [fold, output](std::span<const Constant::Values> operands) {
        return fold->evaluate(operands)[output];
      };
      const Constant::Recipe recipe{
          .inputs = fold->inputs,
          .compute = compute,
          .fold_count = fold_count,
          .only_reorders = descriptor.is<TransposeDescriptor>() || descriptor.is<ReshapeDescriptor>(),
          .operation = {fold, &fold->descriptor},
          .output = output};
      results[output] = remember(mix(hash, output), std::make_shared<Constant>(fold->outputs[output], recipe),
                                 {.fold = fold, .output = output});
    }
  }
  return results;
}

ConstantPtr ConstantStore::find_output(size_t hash, const Descriptor& descriptor, std::span<const ConstantPtr> inputs,
                                       size_t output) const {
  for (auto [entry, end] = entries_.equal_range(hash); entry != end; ++entry) {
    const auto known = entry->second.fold.lock();
    if (known && entry->second.output == output && std::ranges::equal(known->inputs, inputs) &&
        known->descriptor == descriptor) {
      if (ConstantPtr constant = entry->second.constant.lock()) {
        return constant;
      }
    }
  }
  return nullptr;
}

ConstantPtr ConstantStore::remember(size_t hash, ConstantPtr constant, Entry entry) {
  if (entries_.size() >= sweep_at_) {
    std::erase_if(entries_, [](const auto& item) { return item.second.has_expired(); });
    sweep_at_ = 2 * entries_.size() + 1024;
  }
  entry.constant = constant;
  entries_.emplace(hash, std::move(entry));
  return constant;
}

}  // namespace tercel
