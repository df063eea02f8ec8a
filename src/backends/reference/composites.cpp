#include "backends/reference/composites.h"

#include <algorithm>
#include <cstring>
#include <functional>
#include <span>
#include <utility>

#include "backends/reference/reference_backend.h"
#include "core/cancellation.h"
#include "graph/decomposition.h"
#include "graph/definitions/key_lengths.h"

namespace tercel::reference {
namespace {

// A decomposition stores all of attention's scores, several times over. Beyond this many, it is run on blocks.
constexpr int64_t kMostScores = int64_t{1} << 18;

std::vector<const TensorInfo*> infos_of(std::span<const ITensorHandle* const> handles) {
  std::vector<const TensorInfo*> infos(handles.size());
  std::ranges::transform(handles, infos.begin(),
                         [](const ITensorHandle* handle) { return handle != nullptr ? &handle->info() : nullptr; });
  return infos;
}

void compute_from_parts(const Descriptor& composite, const QueueDescriptor& queue) {
  std::vector<SharedHandle> inputs(queue.inputs.size());
  std::ranges::transform(queue.inputs, inputs.begin(), [](const ITensorHandle* input) {
    return SharedHandle(SharedHandle(), input);  // It points at the input, and owns nothing.
  });
  const auto run_part = [](const Descriptor& part, const std::vector<SharedHandle>& operands) {
    std::vector<const ITensorHandle*> handles(operands.size());
    std::ranges::transform(operands, handles.begin(), [](const SharedHandle& operand) { return operand.get(); });
    return evaluate_into_new_tensors(part, std::move(handles));
  };
  const Decomposition decomposition(composite, infos_of(queue.inputs), DataType::Float64);
  const std::vector<SharedHandle> results = decomposition.replay(inputs, SharedHandle(), std::identity(), run_part);
  for (size_t index = 0; index < results.size(); ++index) {
    evaluate(CopyDescriptor{}, {{results[index].get()}, {queue.outputs[index]}});
  }
}

/// Some rows of one head of an attention's operand.
struct HeadRows {
  int64_t batch;
  int64_t head;
  int64_t first;
  int64_t count;
};

/// A dense copy, of shape [1, 1, rows, columns].
std::unique_ptr<ScopedTensorHandle> copy_head_rows(const ITensorHandle& x, const HeadLayout& layout,
                                                   const HeadRows& rows, int64_t columns) {
  auto copy = std::make_unique<ScopedTensorHandle>(TensorInfo{x.info().type, {1, 1, rows.count, columns}});
  const size_t size = size_of(x.info().type);
  for (int64_t row = 0; row < rows.count; ++row) {
    std::memcpy(static_cast<std::byte*>(copy->map_for_writing()) + row * columns * size,
                static_cast<const std::byte*>(x.map()) + layout.start(rows.batch, rows.head, rows.first + row) * size,
                columns * size);
  }
  return copy;
}

/// The part of `x` from `first` on along `axis`, unless that axis broadcasts.
SharedHandle narrowed(const SharedHandle& x, size_t axis, int64_t first, int64_t count) {
  const size_t rank = x->info().rank();
  SliceDescriptor slice{.starts = Shape(rank, 0), .steps = Shape(rank, 1), .shape = x->shape()};
  slice.starts[axis] = first;
  slice.shape[axis] = count;
  return x->shape()[axis] == 1 ? x : evaluate_into_new_tensors(slice, {x.get()}).front();
}

/// The inputs of an attention of some queries of one head, to the keys that their sequence has.
std::vector<SharedHandle> block_inputs(const AttentionDescriptor& whole, const QueueDescriptor& queue,
                                       const KeyLengths& lengths, const HeadRows& queries) {
  using Self = AttentionDescriptor;
  std::vector<SharedHandle> inputs(Self::kSinksInput + 1);
  const HeadRows keys{queries.batch, queries.head, 0, lengths.of(queries.batch)};
  inputs[0] = copy_head_rows(*queue.inputs[0], whole.layouts[0], queries, whole.key_size);
  inputs[1] = copy_head_rows(*queue.inputs[1], lengths.key_layout, keys, whole.key_size);
  inputs[2] = copy_head_rows(*queue.inputs[2], lengths.value_layout, keys, whole.value_size);
  if (const ITensorHandle* mask = queue.optional_input(Self::kMaskInput)) {
    inputs[Self::kMaskInput] = copy_head_rows(*mask, whole.layouts[Self::kMaskInput], queries, keys.count);
  }
  const bool has_positions = queue.optional_input(Self::kCosinesInput + 2) != nullptr;
  for (size_t index = Self::kCosinesInput; index < inputs.size(); ++index) {
    SharedHandle& input = inputs[index] = SharedHandle(SharedHandle(), queue.optional_input(index));
    if (input && index == Self::kSinksInput) {
      input = narrowed(input, 0, queries.head, 1);
    } else if (input && (!has_positions || index == Self::kCosinesInput + 2)) {
      input = narrowed(narrowed(input, 0, queries.batch, 1), 1, queries.first, queries.count);
    }
  }
  return inputs;
}

/// Some queries of one head are an attention of their own, with no lengths and no pitches.
void compute_attention_block(const AttentionDescriptor& whole, const QueueDescriptor& queue, const KeyLengths& lengths,
                             const HeadRows& queries) {
  AttentionDescriptor block = whole;
  block.batch = block.heads = 1;
  block.queries = queries.count;
  block.keys = lengths.of(queries.batch);
  block.layouts = {{{.row_stride = whole.key_size},
                    {.row_stride = whole.key_size},
                    {.row_stride = whole.value_size},
                    {.row_stride = block.keys}}};
  block.window.first_position = whole.window.first_position.value_or(block.keys - whole.queries) + queries.first;
  block.output_order = PermutationVector::identity(4);

  ScopedTensorHandle result(TensorInfo{queue.outputs[0]->info().type, {1, 1, queries.count, whole.value_size}});
  if (block.keys == 0) {
    std::memset(result.map_for_writing(), 0, result.info().bytes());
  } else {
    const std::vector<SharedHandle> inputs = block_inputs(whole, queue, lengths, queries);
    QueueDescriptor handles{{}, {&result}};
    for (const SharedHandle& input : inputs) {
      handles.inputs.push_back(input.get());
    }
    compute_from_parts(block, handles);
  }

  const HeadLayout output = whole.output_layout(whole.value_size);
  const size_t size = size_of(result.info().type);
  for (int64_t row = 0; row < queries.count; ++row) {
    std::memcpy(static_cast<std::byte*>(queue.outputs[0]->map_for_writing()) +
                    output.start(queries.batch, queries.head, queries.first + row) * size,
                static_cast<const std::byte*>(result.map()) + row * whole.value_size * size, whole.value_size * size);
  }
}

void compute_attention(const AttentionDescriptor& attention, const QueueDescriptor& queue) {
  const KeyLengths lengths(attention, queue);
  const bool has_pitch = queue.optional_input(AttentionDescriptor::kKeyPitchInput) != nullptr ||
                         queue.optional_input(AttentionDescriptor::kValuePitchInput) != nullptr;
  if (!has_pitch && attention.batch * attention.heads * attention.queries <= kMostScores / attention.keys) {
    compute_from_parts(attention, queue);
    return;
  }
  const int64_t step = std::max<int64_t>(kMostScores / attention.keys, 1);
  for (int64_t batch = 0; batch < attention.batch; ++batch) {
    for (int64_t head = 0; head < attention.heads; ++head) {
      for (int64_t first = 0; first < attention.queries; first += step) {
        compute_attention_block(attention, queue, lengths,
                                {batch, head, first, std::min(step, attention.queries - first)});
      }
    }
  }
}

}  // namespace

std::vector<SharedHandle> evaluate_into_new_tensors(const Descriptor& descriptor,
                                                    std::vector<const ITensorHandle*> inputs) {
  throw_if_cancelled();
  QueueDescriptor handles{std::move(inputs), {}};
  std::vector<SharedHandle> outputs;
  for (const TensorInfo& info : infer_outputs(descriptor, infos_of(handles.inputs))) {
    auto output = std::make_shared<ScopedTensorHandle>(info);
    handles.outputs.push_back(output.get());
    outputs.push_back(std::move(output));
  }
  evaluate(descriptor, std::move(handles));
  return outputs;
}

void compute_composite(const Descriptor& composite, const QueueDescriptor& queue) {
  if (const auto* attention = composite.as<AttentionDescriptor>()) {
    compute_attention(*attention, queue);
  } else {
    compute_from_parts(composite, queue);
  }
}

}  // namespace tercel::reference
