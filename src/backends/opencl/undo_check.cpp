#include "backends/opencl/undo_check.h"

#include <algorithm>
#include <numeric>

#include "backends/opencl/command_list.h"
#include "core/errors.h"

namespace tercel::opencl {
namespace {

Tensor counting_from(int64_t first, DataType type, const Shape& shape) {
  Tensor values(DataType::Int64, shape);
  const std::span elements = values.mutable_values<int64_t>();
  std::iota(elements.begin(), elements.end(), first);
  return values.cast(type);
}

bool holds(const CLTensor& tensor, const Tensor& expected) {
  return std::ranges::equal(tensor.read().cast(DataType::Int64).values<int64_t>(),
                            expected.cast(DataType::Int64).values<int64_t>());
}

bool can_undo_update(const CLRuntime& runtime, const Device& device, DataType type) {
  // Negative, so that each byte of an integer differs from the one that replaces it.
  const Tensor before = counting_from(-120, type, {3, 7, 5});
  CLTensor cache(runtime.shared_from_this(), before);
  const CLTensor fresh(runtime.shared_from_this(), counting_from(1, type, {3, 2, 5}));
  const CLTensor starts(runtime.shared_from_this(), counting_from(0, DataType::Int64, {3}));
  const std::vector infos{&cache.info(), &fresh.info(), &starts.info()};
  LaunchPlan plan(device, CacheUpdateDescriptor{.axis = 1, .extent = 7}, dense_operands(Operand::Kind::Input, infos),
                  {{Operand::Kind::Output, 0, cache.info()}}, std::nullopt);
  QueueDescriptor tensors;
  tensors.inputs = {&cache, &fresh, &starts};
  tensors.outputs = {&cache};
  CommandList commands(runtime, std::move(plan), tensors, CommandList::Purpose::SelfCheck);
  commands.run();
  const bool was_updated = !holds(cache, before);
  commands.undo();
  return was_updated && holds(cache, before);
}

}  // namespace

std::string check_undo(const CLRuntime& runtime, const Device& planned_for) {
  for (const DataType type : {DataType::Int8, DataType::Int16, DataType::Int32, DataType::Int64}) {
    if (!can_undo_update(runtime, planned_for, type)) {
      return text("a small cache of {} is not as it was before its update", to_string(type));
    }
  }
  return {};
}

}  // namespace tercel::opencl
