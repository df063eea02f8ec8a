#include "formats/tflite/tensors.h"

#include <algorithm>
#include <cctype>

#include "core/errors.h"
#include "formats/tflite/sparse_tensor.h"
#include "graph/axes.h"
#include "graph/constant_store.h"

namespace tercel::tflite {
namespace {

using schema::TensorType;

constexpr std::pair<TensorType, DataType> kTypes[] = {
    {TensorType::FLOAT32, DataType::Float32},   {TensorType::FLOAT16, DataType::Float16},
    {TensorType::BFLOAT16, DataType::BFloat16}, {TensorType::FLOAT64, DataType::Float64},
    {TensorType::INT8, DataType::Int8},         {TensorType::UINT8, DataType::UInt8},
    {TensorType::INT16, DataType::Int16},       {TensorType::UINT16, DataType::UInt16},
    {TensorType::INT32, DataType::Int32},       {TensorType::UINT32, DataType::UInt32},
    {TensorType::INT64, DataType::Int64},       {TensorType::UINT64, DataType::UInt64},
    {TensorType::BOOL, DataType::Bool},
};

std::string type_name(TensorType type) {
  std::string name = schema::EnumNameTensorType(type);
  std::ranges::transform(name, name.begin(), [](char letter) { return static_cast<char>(std::tolower(letter)); });
  return name.empty() ? text("type {}", static_cast<int>(type)) : name;
}

std::string_view storage_obstacle(const schema::Tensor& table) {
  if (table.is_variable()) {
    return "variable";
  }
  if (table.external_buffer() != 0) {
    return "external weights";
  }
  return or_defaults(table.quantization()).details_type() != 0 ? "blockwise quantization" : "";
}

std::optional<Quantization> parse_quantization(const std::shared_ptr<const MappedFile>& file,
                                               const schema::QuantizationParameters& table, const Shape& shape) {
  const std::span<const float> scales = view(table.scale());
  if (scales.empty() || (scales.size() == 1 && scales[0] == 0)) {
    return std::nullopt;
  }
  Shape along_axis;
  if (scales.size() > 1) {
    // A vector's only axis is the one meant: old converters gave a bias the axis of its weights.
    const size_t axis = shape.size() == 1 ? 0 : normalize_axis(table.quantized_dimension(), shape.size());
    if (shape[axis] != std::ssize(scales)) {
      invalid("there are {} scales for axis {} of {}", scales.size(), axis, to_string(shape));
    }
    along_axis.resize(shape.size(), 1);
    along_axis[axis] = shape[axis];
  }
  Quantization quantization{.scale = mapped_constant({DataType::Float32, along_axis}, file, std::as_bytes(scales))};
  if (const std::span<const int64_t> zero_points = view(table.zero_point()); !zero_points.empty()) {
    const TensorInfo info{DataType::Int64, zero_points.size() == 1 ? Shape() : along_axis};
    quantization.zero_point = mapped_constant(info, file, std::as_bytes(zero_points));
  }
  return quantization;
}

ConstantPtr dense_constant(const TensorInfo& info, const std::shared_ptr<const MappedFile>& file,
                           std::span<const std::byte> bytes) {
  if (bytes.size() < info.bytes()) {
    invalid("its buffer has {} bytes, but {} needs {}", bytes.size(), to_string(info), info.bytes());
  }
  bytes = bytes.first(info.bytes());  // A writer may pad its buffers.
  if (info.type != DataType::Bool) {
    return mapped_constant(info, file, bytes);
  }
  // The file may write any byte for true, which C++ may not read as a bool.
  return decoded_constant(info, [file, bytes](std::byte* values) {
    std::ranges::transform(bytes, values, [](std::byte value) { return std::byte{value != std::byte{0}}; });
  });
}

}  // namespace

TensorEntry parse_tensor(const std::shared_ptr<const MappedFile>& file, const schema::Model& model,
                         const schema::Tensor& table, ReadBudget& budget) {
  TensorEntry tensor{.table = &table, .name = view(table.name())};
  const std::span<const std::byte> bytes = buffer_bytes(*file, model, table.buffer());
  const auto* type = std::ranges::find(kTypes, table.type(), &std::pair<TensorType, DataType>::first);
  if (type == std::end(kTypes)) {
    tensor.obstacle = type_name(table.type());
    return tensor;
  }
  tensor.type = type->second;
  tensor.obstacle = storage_obstacle(table);
  if (!tensor.obstacle.empty()) {
    return tensor;
  }

  const std::span<const int32_t> extents = view(table.shape());
  const TensorInfo info{tensor.type, Shape(extents.begin(), extents.end())};
  if (is_integer(tensor.type)) {
    tensor.quantization = parse_quantization(file, or_defaults(table.quantization()), info.shape);
  }
  if (table.sparsity() != nullptr) {
    tensor.constant = sparse_constant(info, *table.sparsity(), file, bytes, budget);
  } else if (!bytes.empty() || std::ranges::count(extents, 0) > 0) {
    tensor.constant = dense_constant(info, file, bytes);
  }
  return tensor;
}

}  // namespace tercel::tflite
