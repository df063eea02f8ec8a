#include "formats/tflite/tensors.h"

#include <algorithm>
#include <cctype>
#include <cstring>
#include <utility>

#include "core/arithmetic.h"
#include "core/errors.h"
#include "formats/tflite/sparse_tensor.h"
#include "formats/tflite/unread_fields.h"
#include "graph/constants/constant_store.h"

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
    {TensorType::BOOL, DataType::Bool},         {TensorType::INT4, DataType::Int8},
    {TensorType::UINT4, DataType::UInt8},       {TensorType::INT2, DataType::Int8},
    {TensorType::RESOURCE, DataType::Int32},    {TensorType::COMPLEX64, DataType::Int64},
    {TensorType::STRING, DataType::Int64},
};

/// For a type with several elements to the byte, and otherwise 0.
int packed_bits(TensorType type) {
  if (type == TensorType::INT4 || type == TensorType::UINT4) {
    return 4;
  }
  return type == TensorType::INT2 ? 2 : 0;
}

std::string type_name(TensorType type) {
  std::string name = schema::EnumNameTensorType(type);
  std::ranges::transform(name, name.begin(), [](char letter) { return static_cast<char>(std::tolower(letter)); });
  return name.empty() ? text("type {}", static_cast<int>(type)) : name;
}

std::string_view storage_obstacle(const schema::Tensor& table, bool has_values) {
  if (table.is_variable() && has_values) {
    return "variable with values";
  }
  if (table.external_buffer() != 0) {
    return "external weights";
  }
  const auto details = or_defaults(table.quantization()).details_type();
  if (details == schema::QuantizationDetails::MultiAxisQuantization) {
    return "multi-axis quantization";
  }
  return details == schema::QuantizationDetails::CustomQuantization ? "custom quantization" : "";
}

/// 4- or 2-bit integers, packed across the whole tensor with no padding at the ends of rows.
ConstantPtr packed_constant(const TensorInfo& info, int bits, const std::shared_ptr<const ModelFile>& file,
                            FileRange bytes) {
  const int per_byte = 8 / bits;
  const int64_t count = info.elements();
  if (std::cmp_less(bytes.size, ceil_div(count, per_byte))) {
    invalid("its buffer has {} bytes, but {} elements of {} bits need {}", bytes.size, count, bits,
            ceil_div(count, per_byte));
  }
  return unpacked_constant(info, bits,
                           file_bytes(file, {bytes.offset, static_cast<size_t>(ceil_div(count, per_byte))}));
}

ConstantPtr dense_constant(const TensorInfo& info, const std::shared_ptr<const ModelFile>& file, FileRange bytes) {
  if (bytes.size < info.bytes()) {
    invalid("its buffer has {} bytes, but {} needs {}", bytes.size, to_string(info), info.bytes());
  }
  return file_constant(info, file, {bytes.offset, info.bytes()});  // A writer may pad its buffers.
}

/// The buffer is int32s, and then the text. They are the count of strings, where each starts, and where the last ends.
ConstantPtr string_numbers(const TensorInfo& info, std::string_view buffer, StringTable& strings) {
  const auto word = [&](size_t index) {
    uint32_t value = 0;
    if (index >= buffer.size() / sizeof(value)) {
      invalid("its buffer of {} bytes is too short for its strings", buffer.size());
    }
    std::memcpy(&value, &buffer[index * sizeof(value)], sizeof(value));
    return size_t{value};
  };
  if (std::cmp_not_equal(word(0), info.elements())) {
    invalid("it has {} strings, but the shape {}", word(0), to_string(info.shape));
  }
  std::vector<int64_t> numbers;
  for (size_t index = 1; index <= word(0); ++index) {
    if (word(index) < (word(0) + 2) * sizeof(uint32_t) || word(index) > word(index + 1) ||
        word(index + 1) > buffer.size()) {
      invalid("string {} lies outside its buffer", index - 1);
    }
    numbers.push_back(strings.intern(buffer.substr(word(index), word(index + 1) - word(index))));
  }
  return copied_constant(info, numbers.data());
}

}  // namespace

TensorEntry parse_tensor(const std::shared_ptr<const ModelFile>& file, const schema::Model& model,
                         const schema::Tensor& table, ReadBudget& budget, StringTable& strings) {
  TensorEntry tensor{.table = &table, .name = view(table.name())};
  const FileRange bytes = buffer_range(*file, model, table.buffer());
  const auto* type = std::ranges::find(kTypes, table.type(), &std::pair<TensorType, DataType>::first);
  const int bits = packed_bits(table.type());
  if (type == std::end(kTypes) || (bits != 0 && (bytes.size == 0 || table.sparsity() != nullptr)) ||
      (tensor.holds_strings() && (table.is_variable() || table.sparsity() != nullptr))) {
    tensor.obstacle = type_name(table.type());
    return tensor;
  }
  tensor.type = type->second;
  if (table.type() == TensorType::RESOURCE || table.type() == TensorType::COMPLEX64 || tensor.holds_strings()) {
    tensor.opaque_type = type_name(table.type());
  }
  tensor.obstacle = storage_obstacle(table, bytes.size != 0);
  if (tensor.obstacle.empty()) {
    const auto& buffers = tables(model.buffers());
    const schema::Buffer* buffer = table.buffer() < buffers.size() ? buffers[table.buffer()] : nullptr;
    tensor.obstacle = to_phrase(unread_in(table, buffer, file->outline(), budget));
  }
  if (!tensor.obstacle.empty() || table.is_variable() || table.type() == TensorType::RESOURCE) {
    return tensor;
  }

  const TensorInfo info{tensor.type, declared_shape(tensor)};
  if (bits != 0) {
    tensor.constant = packed_constant(info, bits, file, bytes);
  } else if (tensor.holds_strings() && bytes.size != 0) {
    budget.spend(bytes.size);
    tensor.constant =
        string_numbers(info, {reinterpret_cast<const char*>(file->read(bytes).get()), bytes.size}, strings);
  } else if (table.sparsity() != nullptr) {
    tensor.constant = sparse_constant(info, *table.sparsity(), file, bytes, budget);
  } else if (bytes.size != 0 || std::ranges::count(info.shape, 0) > 0) {
    tensor.constant = dense_constant(info, file, bytes);
  }
  return tensor;
}

Shape declared_shape(const TensorEntry& tensor) {
  const std::span<const int32_t> extents = view(tensor.table->shape());
  return Shape(extents.begin(), extents.end());
}

TensorSpec describe_tensor(const TensorEntry& tensor, bool is_input) {
  TensorSpec spec{.type = tensor.holds_strings() ? DataType::String : tensor.type};
  const std::span<const int32_t> signature = view(tensor.table->shape_signature());
  const std::span<const int32_t> extents = signature.empty() ? view(tensor.table->shape()) : signature;
  // Converters leave out the shapes of outputs that they cannot infer, which then look like scalars.
  if (is_input || !extents.empty() || tensor.table->has_rank()) {
    spec.shape.emplace(extents.begin(), extents.end());
    std::ranges::replace_if(
        *spec.shape, [](int64_t extent) { return extent < 0; }, kFreeAxis);
    spec.axis_names.resize(extents.size());
  }
  return spec;
}

}  // namespace tercel::tflite
