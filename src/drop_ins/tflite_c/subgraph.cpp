#include "drop_ins/tflite_c/subgraph.h"

#include <algorithm>
#include <utility>

namespace tercel::litert {

OwnedTensor::OwnedTensor(const TfliteTensor& description, const Reporter& messages)
    : TfLiteTensor{.type = litert_type_of(description.spec.type),
                   .allocation_type = description.spec.type == DataType::String ? TfLiteAllocationType::Dynamic
                                                                                : TfLiteAllocationType::Arena,
                   .name = description.spec.name.c_str(),
                   .buffer_handle = -1},
      reporter_(messages) {
  set_shape(description.shape);
  if (const std::optional<Shape>& declared = description.spec.shape; declared && *declared != description.shape) {
    dims_signature_ = make_dims(*declared);
    dims_signature = dims_signature_.get();
  }
  if (const std::optional<Quantization>& given = description.spec.quantization) {
    scales_ = make_array<float>(given->scales);
    zero_points_ = make_array<int>(given->zero_points);
    affine_ = {scales_.get(), zero_points_.get(), static_cast<int32_t>(given->axis)};
    quantization_type = TfLiteQuantizationType::Affine;
    quantization = &affine_;
    if (given->is_per_tensor()) {
      params = {given->scales[0], given->zero_points[0]};
    }
  }
}

void OwnedTensor::set_shape(const Shape& shape) {
  const auto count = static_cast<size_t>(element_count(shape));
  if (dims == nullptr || shape != shape_of(*this)) {
    dims_ = make_dims(shape);
    dims = dims_.get();
  }
  if (type != TfLiteType::String) {
    bytes = count * size_of(data_type_of(type).value_or(DataType::Int8));
  }
}

void OwnedTensor::reserve(size_t count) {
  if (count > capacity_) {
    if (allocation_type == TfLiteAllocationType::Custom) {
      fail(ErrorKind::InvalidArgument, "the tensor {} needs {} bytes, but its custom allocation has {}", quote(name),
           count, capacity_);
    }
    Tensor larger(DataType::UInt8, {static_cast<int64_t>(count)});
    std::copy_n(static_cast<const uint8_t*>(data), capacity_, larger.mutable_values<uint8_t>().begin());
    memory_ = std::move(larger);
    data = memory_.mutable_data();
    capacity_ = count;
  }
  bytes = count;
}

void OwnedTensor::check_copy(const void* other, size_t count) const {
  if (count != bytes) {
    fail(ErrorKind::InvalidArgument, "the buffer has {} bytes, but the tensor {} has {}", count, quote(name), bytes);
  }
  if (count > capacity_) {
    fail(ErrorKind::InvalidArgument, "the tensor {} has no memory; inputs and outputs get it from AllocateTensors",
         quote(name));
  }
  if (count != 0) {
    not_null(other, "buffer");
  }
}

void OwnedTensor::use_memory(const TfLiteCustomAllocation& memory) {
  if (allocation_type == TfLiteAllocationType::Dynamic) {
    fail(ErrorKind::InvalidArgument, "only a run can tell the size of the tensor {}", quote(name));
  }
  data = not_null(memory.data, "allocation's data");
  capacity_ = memory.bytes;
  allocation_type = TfLiteAllocationType::Custom;
  memory_ = {};
}

void OwnedTensor::hold_weights(const Tensor& values) {
  const bool is_text = values.type() == DataType::String;
  const std::string packed = is_text ? pack_strings(values) : "";
  reserve(is_text ? packed.size() : values.byte_size());
  std::copy_n(is_text ? packed.data() : static_cast<const char*>(values.data()), bytes, static_cast<char*>(data));
  allocation_type = TfLiteAllocationType::ReadOnly;
}

Subgraph::Subgraph(const TfliteSubgraph& table, const Model& model, Session session, const Reporter& reporter)
    : inputs_(table.inputs.begin(), table.inputs.end()),
      outputs_(table.outputs.begin(), table.outputs.end()),
      has_resources_(std::ranges::any_of(
          model.operators(),
          [](const OperatorUse& use) { return use.name == "VAR_HANDLE" || use.name == "HASHTABLE"; })),
      runner_(model, std::move(session), inputs_, outputs_) {
  for (const TfliteTensor& description : table.tensors) {
    tensors_.emplace_back(description, reporter);
  }
}

bool Subgraph::is_port(int index) const {
  return std::ranges::count(inputs_, index) + std::ranges::count(outputs_, index) > 0;
}

OwnedTensor& Subgraph::tensor(int index) {
  return tensors_[checked_position(index, tensors_.size(), "tensor")];
}

void Subgraph::resize_input(int index, const int* extents, int rank) {
  if (rank < 0 || (rank > 0 && extents == nullptr)) {
    fail(ErrorKind::InvalidArgument, "a shape of rank {} needs that many extents", rank);
  }
  if (const Shape shape(extents, extents + rank); shape != shape_of(tensor(index))) {
    tensor(index).set_shape(shape);
    is_allocated_ = false;
  }
}

void Subgraph::use_memory(int index, const TfLiteCustomAllocation& memory) {
  if (!is_port(index)) {
    fail(ErrorKind::InvalidArgument, "tensor {} is not an input or an output, so Tercel places it", index);
  }
  tensor(index).use_memory(memory);
  is_allocated_ = false;
}

void Subgraph::allocate() {
  if (is_allocated_) {
    return;
  }
  for (const int index : inputs_) {
    tensor(index).reserve(tensor(index).bytes);
  }
  try {
    runner_.prepare(*this);
  } catch (const Error& error) {
    // Another signature may have yet to assign a variable that this one reads. Then the run is what fails.
    if (!has_resources_ || error.kind() != ErrorKind::InvalidModel) {
      throw;
    }
    runner_.prepare_later(*this);
  }
  session().reset_layer_states();  // As LiteRT does here.
  is_allocated_ = true;
}

void Subgraph::invoke(const std::stop_token& stop) {
  if (!is_allocated_) {
    fail(ErrorKind::InvalidArgument, "the tensors are not allocated: call AllocateTensors first");
  }
  runner_.run(*this, stop);
}

void Subgraph::resize(int index, const Shape& shape, size_t bytes) {
  tensor(index).set_shape(shape);
  tensor(index).reserve(bytes);
}

void Subgraph::make_dynamic(int index) {
  OwnedTensor& target = tensor(index);
  if (target.allocation_type != TfLiteAllocationType::Custom) {
    target.allocation_type = TfLiteAllocationType::Dynamic;
  }
  target.reserve(target.bytes);  // Programs read an output's address and size before the first run.
}

}  // namespace tercel::litert
