#include <algorithm>

#include "backends/reference/operations.h"
#include "backends/reference/walk.h"
#include "backends/reference/working_type.h"
#include "core/element_types.h"
#include "core/errors.h"
#include "graph/axes.h"

namespace tercel::reference {

template <>
void compute(const QueueDescriptorWithParameters<CacheUpdateDescriptor>& queue) {
  using Self = CacheUpdateDescriptor;
  const Self& update = queue.parameters;
  const auto integer = [&](size_t input, int64_t fallback, int64_t index = 0) {
    const ITensorHandle* given = queue.optional_input(input);
    return given != nullptr ? static_cast<const int64_t*>(given->map())[index] : fallback;
  };
  const ITensorHandle& cache = *queue.inputs[0];
  const ITensorHandle* fresh = queue.optional_input(Self::kFreshInput);
  ITensorHandle& output = *queue.outputs[0];
  const int64_t cache_pitch = integer(Self::kCachePitchInput, cache.shape()[update.axis]);
  const int64_t output_pitch = integer(Self::kOutputPitchInput, update.extent);
  const int64_t kept = integer(Self::kCacheLengthInput, cache.shape()[update.axis]);
  const int64_t length = integer(Self::kOutputLengthInput, update.extent);
  const int64_t count = fresh != nullptr ? fresh->shape()[update.axis] : 0;
  const AroundAxis around = around_axis(output.shape(), update.axis);
  const int64_t size = element_size(output);
  const int64_t bytes = around.inner * size;
  for (int64_t outer = 0; outer < around.outer; ++outer) {
    const int64_t sequences = count != 0 ? queue.inputs[Self::kStartsInput]->shape()[0] : 1;
    const int64_t start = integer(Self::kStartsInput, 0, outer / (around.outer / sequences));
    if (start < 0 || start > length - count) {
      invalid("the cache is full");
    }
    for (int64_t position = 0; position < length; ++position) {
      std::byte* to = writable_bytes_of(output) + (outer * output_pitch + position) * bytes;
      if (position >= start && position < start + count) {
        std::copy_n(bytes_of(*fresh) + (outer * count + position - start) * bytes, bytes, to);
      } else if (position < kept) {
        std::copy_n(bytes_of(cache) + (outer * cache_pitch + position) * bytes, bytes, to);
      } else {
        for (int64_t index = 0; index < around.inner; ++index) {
          convert_elements(DataType::Float64, &update.fill, output.info().type, to + index * size, 1);
        }
      }
    }
  }
}

}  // namespace tercel::reference
