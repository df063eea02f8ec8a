#pragma once

#include <atomic>
#include <functional>
#include <string>
#include <vector>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "runtime/engine.h"

namespace tercel::testing {

using Values = std::vector<Value>;

inline const SessionOptions kWithoutRegions{.disabled_mutators = {"RegionMutator"}};
inline const SessionOptions kQuiet{.log = [](std::string_view) {}};

/// A model written with the builder. Its inputs are named x0, x1, ... and its outputs y0, y1, ...
class BuiltModel final : public IModelSource {
 public:
  using Recipe = std::function<Values(Builder&, Values)>;

  /// The shapes may have free axes.
  BuiltModel(const std::vector<TensorInfo>& inputs, Recipe recipe, size_t output_count = 1);

  const ModelDescription& description() const override { return description_; }
  Values import(Builder& builder, Values inputs) const override;

  Engine engine(const SessionOptions& options = {}) { return {*this, constants_, options}; }

  Engine engine(SessionOptions options, Backends custom_backends) {
    options.custom_backends = std::move(custom_backends);
    return engine(options);
  }

  PlanReport plan(const SessionOptions& options = {}) { return engine(options).plan(); }

  /// The operation of each workload in the plan, without the two mutators that would hide what the others have done.
  std::vector<std::string> operations(SessionOptions options = {});

  TensorMap random_inputs(uint32_t seed) const;

  /// Whether a session with these options agrees with the unoptimised reference, over two runs on different inputs.
  /// The tolerance is a share of an output's largest value.
  ::testing::AssertionResult agrees_with_reference(const SessionOptions& options = {}, float tolerance = 1e-4F);

  ModelDescription& description() { return description_; }
  int import_count() const { return import_count_; }

 private:
  ModelDescription description_;
  Recipe recipe_;
  ConstantStore constants_;
  mutable std::atomic<int> import_count_ = 0;
};

inline TensorInfo floats(const Shape& shape) {
  return {DataType::Float32, shape};
}

/// Floats from -1 to 1.
Tensor random_tensor(const Shape& shape, uint32_t seed);

template <typename T>
Tensor tensor_of(const Shape& shape, const std::vector<T>& values) {
  Tensor tensor(kDataTypeOf<T>, shape);
  std::ranges::copy(values, tensor.mutable_values<T>().begin());
  return tensor;
}

template <typename T = float>
std::vector<T> values_of(const Tensor& tensor) {
  return {tensor.values<T>().begin(), tensor.values<T>().end()};
}

Value random_constant(Builder& b, const Shape& shape, uint32_t seed = 1, float magnitude = 1);

struct ConvOptions {
  int64_t kernel = 1;
  int64_t groups = 1;
  uint32_t seed = 1;
  bool padded = true;
};

/// A convolution of an NHWC tensor, with random weights and bias.
Value conv(Builder& b, const Value& x, int64_t channels, const ConvOptions& options = {});

/// The same on an NCHW tensor, as the ONNX importer builds it.
Value conv_nchw(Builder& b, const Value& x, int64_t channels, const ConvOptions& options = {});

const std::vector<std::string>& changes_of(const PlanReport& plan, std::string_view mutator);

/// Matches a function that throws an Error of this kind, with all of these texts in its message.
::testing::AssertionResult fails_with(const std::function<void()>& function, ErrorKind kind,
                                      const std::vector<std::string>& texts = {});

}  // namespace tercel::testing
