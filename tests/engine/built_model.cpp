#include "engine/built_model.h"

#include <cmath>
#include <random>

#include "backends/reference/reference_backend.h"

namespace tercel::testing {

using ::testing::AssertionFailure;
using ::testing::AssertionResult;
using ::testing::AssertionSuccess;

BuiltModel::BuiltModel(const std::vector<TensorInfo>& inputs, Recipe recipe, size_t output_count)
    : recipe_(std::move(recipe)), constants_(reference::evaluate) {
  for (const TensorInfo& input : inputs) {
    description_.inputs.push_back({"x" + std::to_string(description_.inputs.size()), input.type, input.shape, {}});
  }
  while (description_.outputs.size() < output_count) {
    description_.outputs.push_back({.name = "y" + std::to_string(description_.outputs.size())});
  }
}

Values BuiltModel::import(Builder& builder, Values inputs) const {
  ++import_count_;
  return builder.within({"test", "Test"}, [&] { return recipe_(builder, std::move(inputs)); });
}

std::vector<std::string> BuiltModel::operations(SessionOptions options) {
  options.disabled_mutators.insert(options.disabled_mutators.end(), {"PixelFoldingMutator", "RegionMutator"});
  std::vector<std::string> names;
  for (const WorkloadReport& workload : plan(options).workloads) {
    names.push_back(workload.op);
  }
  return names;
}

TensorMap BuiltModel::random_inputs(uint32_t seed) const {
  TensorMap inputs;
  for (const TensorSpec& spec : description_.inputs) {
    inputs.set(spec.name, random_tensor(spec.shape.value(), seed * 100 + static_cast<uint32_t>(inputs.size())));
  }
  return inputs;
}

AssertionResult BuiltModel::agrees_with_reference(const SessionOptions& options, float tolerance) {
  Engine optimised = engine(options);
  Engine plain = engine({.backends = {"reference"}, .disabled_mutators = {"all"}});
  for (const uint32_t seed : {1U, 2U}) {
    const TensorMap inputs = random_inputs(seed);
    const TensorMap found = optimised.run(inputs);
    for (const auto& [name, tensor] : random_inputs(seed)) {
      if (values_of(tensor) != values_of(inputs.at(name))) {
        return AssertionFailure() << "the run wrote to its input " << name;
      }
    }
    for (const auto& [name, tensor] : plain.run(inputs)) {
      if (found.at(name).shape() != tensor.shape()) {
        return AssertionFailure() << name << " has the shape " << to_string(found.at(name).shape());
      }
      const std::vector<float> got = values_of(found.at(name));
      const std::vector<float> wanted = values_of(tensor);
      float largest = 1;
      for (const float value : wanted) {
        largest = std::max(largest, std::abs(value));
      }
      for (size_t index = 0; index < wanted.size(); ++index) {
        if (!(std::abs(got[index] - wanted[index]) <= tolerance * largest)) {
          return AssertionFailure() << "in run " << seed << ", " << name << "[" << index << "] is " << got[index]
                                    << ", not " << wanted[index];
        }
      }
    }
  }
  return AssertionSuccess();
}

Tensor random_tensor(const Shape& shape, uint32_t seed) {
  Tensor tensor(DataType::Float32, shape);
  std::minstd_rand random(seed * 7919 + 1);
  std::ranges::generate(tensor.mutable_values<float>(),
                        [&] { return std::uniform_real_distribution(-1.0F, 1.0F)(random); });
  return tensor;
}

Value random_constant(Builder& b, const Shape& shape, uint32_t seed, float magnitude) {
  const Tensor tensor = random_tensor(shape, seed);
  for (float& value : tensor.mutable_values<float>()) {
    value *= magnitude;
  }
  return b.literal(floats(shape), tensor.data());
}

Value conv(Builder& b, const Value& x, int64_t channels, const ConvOptions& options) {
  const int64_t pad = options.padded ? options.kernel / 2 : 0;
  const WindowAxis axis{.kernel = options.kernel, .pad_before = pad, .pad_after = pad};
  const int64_t depth = x.extent(-1) / options.groups;
  const float magnitude = 1.5F / std::sqrt(static_cast<float>(depth * options.kernel * options.kernel));
  return b.apply(ConvolutionDescriptor{.window = {axis, axis}, .groups = options.groups},
                 {x, random_constant(b, {channels, options.kernel, options.kernel, depth}, options.seed, magnitude),
                  random_constant(b, {channels}, options.seed + 1000)});
}

Value conv_nchw(Builder& b, const Value& x, int64_t channels, const ConvOptions& options) {
  return b.channels_first(conv(b, b.channels_last(x), channels, options));
}

const std::vector<std::string>& changes_of(const PlanReport& plan, std::string_view mutator) {
  return plan.passes
      .at(static_cast<size_t>(std::ranges::find(plan.passes, mutator, &PassReport::name) - plan.passes.begin()))
      .changes;
}

AssertionResult fails_with(const std::function<void()>& function, ErrorKind kind,
                           const std::vector<std::string>& texts) {
  try {
    function();
  } catch (const Error& error) {
    const std::string message = error.what();
    const auto is_said = [&](const std::string& text) { return message.find(text) != std::string::npos; };
    return (error.kind() == kind && std::ranges::all_of(texts, is_said) ? AssertionSuccess() : AssertionFailure())
           << "it threw kind " << static_cast<int>(error.kind()) << ": " << message;
  }
  return AssertionFailure() << "it did not throw";
}

}  // namespace tercel::testing
