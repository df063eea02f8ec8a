// The constants that come straight from a model's file.

#include <algorithm>
#include <cstring>
#include <utility>

#include "core/aligned_memory.h"
#include "core/errors.h"
#include "core/raw_bytes.h"
#include "graph/constants/constant_store.h"

namespace tercel {
namespace {

// Shapes, axes and the like are read for every plan, so each is read at once, and kept.
constexpr size_t kLiteralBytes = 256;

// A smaller tensor, such as a bias, is worth a copy to start it on a cache line.
constexpr size_t kInPlaceBytes = size_t{64} << 10;

class FileValues final : public ConstTensorHandle {
 public:
  FileValues(const TensorInfo& info, ModelFile::Bytes bytes)
      : ConstTensorHandle(info, bytes.get()), bytes_(std::move(bytes)) {}

 private:
  ModelFile::Bytes bytes_;
};

Constant::Values values_in(const ModelFile& file, FileRange range, const TensorInfo& info) {
  return std::make_shared<FileValues>(info,
                                      file.read(range, range.size < kInPlaceBytes ? kCacheLine : size_of(info.type)));
}

ConstantPtr verbatim_constant(const TensorInfo& info, const std::shared_ptr<const ModelFile>& file, FileRange range) {
  if (range.size <= kLiteralBytes) {
    return std::make_shared<Constant>(values_in(*file, range, info));
  }
  const auto compute = [info, file, range](std::span<const Constant::Values>) { return values_in(*file, range, info); };
  const auto back_up = [file, range] { return file->back_up(range); };
  const auto stored = std::make_shared<StoredBytes>(StoredBytes{file, range});
  return std::make_shared<Constant>(info, Constant::Recipe{.compute = compute, .back_up = back_up, .stored = stored});
}

std::shared_ptr<ScopedTensorHandle> zeroed_values(const TensorInfo& info) {
  auto values = std::make_shared<ScopedTensorHandle>(info);
  std::memset(values->map_for_writing(), 0, info.bytes());
  return values;
}

Constant::Recipe decoding(const TensorInfo& info, ConstantPtr stored,
                          std::function<void(std::span<const std::byte> stored, std::byte* values)> decode) {
  element_count(info.shape);
  auto compute = [info, decode = std::move(decode)](std::span<const Constant::Values> inputs) {
    auto values = zeroed_values(info);
    decode({static_cast<const std::byte*>(inputs[0]->map()), inputs[0]->info().bytes()},
           static_cast<std::byte*>(values->map_for_writing()));
    return values;
  };
  return {.inputs = {std::move(stored)}, .compute = std::move(compute)};
}

}  // namespace

ConstantPtr file_constant(const TensorInfo& info, const std::shared_ptr<const ModelFile>& file, FileRange range) {
  if (range.size != info.bytes()) {
    invalid("a {} tensor needs {} bytes, but the file gives it {}", to_string(info), info.bytes(), range.size);
  }
  if (info.type != DataType::Bool) {
    return verbatim_constant(info, file, range);
  }
  // The file may write any byte for true, which C++ may not read as a bool.
  return decoded_constant(info, file_bytes(file, range), [](std::span<const std::byte> stored, std::byte* values) {
    std::ranges::transform(stored, values, [](std::byte value) { return std::min(value, std::byte{1}); });
  });
}

ConstantPtr file_bytes(const std::shared_ptr<const ModelFile>& file, FileRange range) {
  return verbatim_constant(raw_bytes(range.size), file, range);
}

ConstantPtr copied_constant(const TensorInfo& info, const void* data) {
  const auto* first = static_cast<const std::byte*>(data);
  return decoded_constant(info, [copy = std::vector(first, first + info.bytes())](std::byte* values) {
    std::copy(copy.begin(), copy.end(), values);
  });
}

ConstantPtr unpacked_constant(const TensorInfo& info, int bits, ConstantPtr packed) {
  Constant::Recipe recipe =
      decoding(info, std::move(packed), [info, bits](std::span<const std::byte> stored, std::byte* values) {
        const std::byte* fields = stored.data();
        const int sign = info.type == DataType::Int8 ? 1 << (bits - 1) : 0;
        for (int64_t index = 0, count = info.elements(); index < count; ++index) {
          const int field = std::to_integer<int>(fields[index * bits / 8] >> (index * bits % 8)) & ((1 << bits) - 1);
          values[index] = static_cast<std::byte>((field ^ sign) - sign);
        }
      });
  recipe.packed_bits = bits;
  return std::make_shared<Constant>(info, std::move(recipe));
}

ConstantPtr decoded_constant(const TensorInfo& info, ConstantPtr stored,
                             std::function<void(std::span<const std::byte> stored, std::byte* values)> decode) {
  return std::make_shared<Constant>(info, decoding(info, std::move(stored), std::move(decode)));
}

ConstantPtr decoded_constant(const TensorInfo& info, std::function<void(std::byte* values)> decode) {
  element_count(info.shape);
  auto compute = [info, decode = std::move(decode)](std::span<const Constant::Values>) {
    auto values = zeroed_values(info);
    decode(static_cast<std::byte*>(values->map_for_writing()));
    return values;
  };
  return std::make_shared<Constant>(info, Constant::Recipe{.compute = std::move(compute)});
}

}  // namespace tercel
