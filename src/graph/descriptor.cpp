#include <functional>
#include <memory>
#include <ranges>
#include <tuple>

#include "graph/definitions/resize_taps.h"
#include "graph/hashing.h"
#include "graph/shape_rules/operands.h"
#include "graph/shape_rules/quantized.h"
#include "tercel/sdk/descriptors.h"

namespace tercel {
namespace {

/// A struct that has no `fields` adds nothing, which can only make more descriptors collide.
template <typename T>
size_t mix_field(size_t hash, const T& field) {
  if constexpr (std::is_arithmetic_v<T> || std::is_enum_v<T> || std::is_same_v<T, AxisSet>) {
    return mix(hash, std::hash<T>()(field));
  } else if constexpr (std::ranges::range<T>) {
    for (const auto& element : field) {
      hash = mix_field(hash, element);
    }
  } else if constexpr (requires { field.fields(); }) {
    std::apply([&](const auto&... members) { ((hash = mix_field(hash, members)), ...); }, field.fields());
  }
  return hash;
}

}  // namespace

Descriptor::Descriptor(const Descriptor& other) : index_(other.index_) {
  other.visit([this]<typename D>(const D& parameters) { new (storage_) D(parameters); });
}

Descriptor::Descriptor(Descriptor&& other) noexcept : index_(other.index_) {
  other.visit([this]<typename D>(D& parameters) { new (storage_) D(std::move(parameters)); });
}

Descriptor& Descriptor::operator=(const Descriptor& other) {
  return *this = Descriptor(other);
}

Descriptor& Descriptor::operator=(Descriptor&& other) noexcept {
  if (this != &other) {
    std::destroy_at(this);
    std::construct_at(this, std::move(other));
  }
  return *this;
}

Descriptor::~Descriptor() {
  visit([](auto& parameters) { std::destroy_at(&parameters); });
}

std::string_view Descriptor::name() const {
  return visit([](const auto& parameters) { return parameters.kName; });
}

bool Descriptor::is_composite() const {
  return visit([]<typename D>(const D& /*parameters*/) { return Composite<D>; });
}

OperationProperties Descriptor::properties() const {
  return visit([](const auto& parameters) { return parameters.properties(); });
}

bool Descriptor::permute_axes(const PermutationVector& order) {
  return visit([&](auto& parameters) { return parameters.properties().elementwise || parameters.permute_axes(order); });
}

double Descriptor::multiply_adds(std::span<const TensorInfo* const> inputs, const TensorInfo& output) const {
  return visit([&](const auto& parameters) { return parameters.multiply_adds(inputs, output); });
}

bool Descriptor::has_integer_form(const Shape& input) const {
  return visit([&](const auto& parameters) { return parameters.has_integer_form(input); });
}

const Epilogue* Descriptor::epilogue() const {
  return visit([](const auto& parameters) -> const Epilogue* {
    if constexpr (requires { parameters.epilogue; }) {
      return &parameters.epilogue;
    }
    return nullptr;
  });
}

const IntegerArithmetic* Descriptor::integer_arithmetic() const {
  return visit([](const auto& parameters) -> const IntegerArithmetic* {
    if constexpr (requires { parameters.quantized; }) {
      return parameters.quantized ? &*parameters.quantized : nullptr;
    }
    return nullptr;
  });
}

void Descriptor::set_integer_arithmetic(std::optional<IntegerArithmetic> arithmetic) {
  visit([&](auto& parameters) {
    if constexpr (requires { parameters.quantized; }) {
      parameters.quantized = std::move(arithmetic);
    }
  });
}

size_t Descriptor::hash() const {
  return visit([this](const auto& parameters) { return mix_field(index_, parameters); });
}

bool Descriptor::operator==(const Descriptor& other) const {
  return index_ == other.index_ && visit([&]<typename D>(const D& parameters) { return parameters == *other.as<D>(); });
}

bool ResizeDescriptor::has_integer_form(const Shape& input) const {
  size_t resized_axes = 0;
  for (size_t axis = 0; axis < input.size(); ++axis) {
    resized_axes += is_resized(*this, axis, input[axis]) ? 1 : 0;
  }
  return interpolation == Interpolation::Linear && !antialias && resized_axes <= 2 &&
         coordinates != CoordinateMode::TfCropAndResize;
}

std::vector<TensorInfo> infer_outputs(const Descriptor& descriptor, std::span<const TensorInfo* const> inputs) {
  const Operands in(inputs);
  if (descriptor.integer_arithmetic() != nullptr) {
    return {infer_quantized(descriptor, in)};
  }
  Outputs outputs = descriptor.visit([&](const auto& parameters) { return infer(parameters, in); });
  for (const TensorInfo& output : outputs) {
    element_count(output.shape);  // Throws if it overflows.
  }
  return outputs;
}

}  // namespace tercel
