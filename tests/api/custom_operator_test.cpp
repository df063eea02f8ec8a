#include "tercel/custom_operator.h"

#include <algorithm>
#include <stdexcept>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "model_files.h"
#include "tercel/tercel.h"

namespace tercel::api_tests {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

/// gain * x + shift, as many times over as the third input says.
CustomKernel prepare_repeat(const CustomNode& node) {
  const auto gain = node.attribute<double>("gain");
  const auto shift = node.attribute<double>("shift");
  const int64_t count = node.input_values(2).values<int64_t>()[0];
  return {{{DataType::Float32, {node.inputs[0].elements() * count}}},
          [gain, shift](std::span<const Tensor> inputs, std::span<const Tensor> outputs) {
            const std::span<const float> x = inputs[0].values<float>();
            size_t index = 0;
            for (float& y : outputs[0].mutable_values<float>()) {
              y = static_cast<float>(gain * x[index++ % x.size()] + shift);
            }
          }};
}

Model load_with(const std::string& file, std::function<CustomKernel(const CustomNode&)> prepare) {
  return Model::from_bytes(bytes_of(file), {{"com.example", "Repeat", std::move(prepare)}});
}

template <typename T = float>
std::vector<T> repeated(const Session& session, const std::vector<T>& x = {2, -4}, int64_t count = 1) {
  const TensorMap outputs = session.run({{"x", Tensor::borrow(kDataTypeOf<T>, {std::ssize(x)}, x.data())},
                                         {"count", Tensor::borrow(DataType::Int64, {1}, &count)}});
  return {outputs.at("y").values<T>().begin(), outputs.at("y").values<T>().end()};
}

class CustomOperatorIn : public ::testing::TestWithParam<std::string_view> {
 protected:
  const std::string file_ = GetParam() == "onnx" ? onnx_with_repeat() : tflite_with_repeat();
};

TEST_P(CustomOperatorIn, RunsOnAnyShapeAndBackend) {
  for (const char* backend : {"cpu", "reference"}) {
    const Session session(load_with(file_, prepare_repeat), {.backends = {backend}, .strict = true});
    EXPECT_THAT(repeated<float>(session, {2, -4}, 2), ElementsAre(4, 1, 4, 1));
    EXPECT_THAT(repeated<float>(session, {6, 0}, 2), ElementsAre(6, 3, 6, 3));
    EXPECT_THAT(repeated<float>(session, {8}, 3), ElementsAre(7, 7, 7));
    EXPECT_THAT(repeated<float>(session, {8}, 0), ElementsAre());
  }
}

TEST_P(CustomOperatorIn, IsUnsupportedInAModelLoadedWithoutIt) {
  EXPECT_TRUE(load_with(file_, prepare_repeat).operators().at(0).supported);
  const Model model = Model::from_bytes(bytes_of(file_), {{"com.example", "Other", prepare_repeat}});
  EXPECT_THAT([&] { Session{model}; }, ThrowsMessage<Error>(AllOf(HasSubstr("unsupported"), HasSubstr("Repeat"))));
}

TEST(CustomOperator, IsRefusedWithAnAttributeThatItCannotBeGiven) {
  const Model model = load_with(onnx_with_repeat(/*has_type_attribute=*/true), prepare_repeat);
  EXPECT_THAT([&] { Session{model}; }, ThrowsMessage<Error>(HasSubstr("com.example.Repeat attribute 'like'")));
}

TEST_P(CustomOperatorIn, SeesItsInputsAndAttributes) {
  const auto prepare = [&](const CustomNode& node) {
    EXPECT_THAT(node.inputs, ElementsAre(TensorInfo{DataType::Float32, {2}}, TensorInfo{DataType::Float32, {0}},
                                         TensorInfo{DataType::Int64, {1}}));
    EXPECT_EQ(node.output_count, 1U);
    EXPECT_EQ(node.attribute<int64_t>("shift", 9), 3);
    EXPECT_EQ(node.attribute<int64_t>("absent", 9), 9);
    EXPECT_EQ(node.attribute<std::string>("mode"), "edge");
    EXPECT_THAT(node.attribute<std::vector<int64_t>>("taps"), ElementsAre(1, 2));
    EXPECT_THAT(node.attribute<std::vector<double>>("taps"), ElementsAre(1.0, 2.0));
    EXPECT_EQ(node.options.empty(), GetParam() == "onnx");
    if (GetParam() == "onnx") {
      EXPECT_EQ(node.attribute<Tensor>("table").values<float>()[1], 8);
    }
    return prepare_repeat(node);
  };
  EXPECT_THAT(repeated(Session(load_with(file_, prepare))), ElementsAre(4, 1));
}

TEST_P(CustomOperatorIn, IsToldWhatIsWrongAndWhere) {
  const auto expect_error = [&](const std::function<void(const CustomNode&, CustomKernel&)>& spoil, const char* text) {
    const Session session(load_with(file_, [&](const CustomNode& node) {
      CustomKernel kernel = prepare_repeat(node);
      spoil(node, kernel);
      return kernel;
    }));
    EXPECT_THAT([&] { repeated(session); }, ThrowsMessage<Error>(AllOf(HasSubstr("'y' (Repeat)"), HasSubstr(text))));
  };
  expect_error([](const CustomNode& node, auto&) { node.attribute<int64_t>("gain"); },
               "a real, but must be an integer");
  expect_error([](const CustomNode& node, auto&) { node.attribute<double>("bias"); }, "'bias' is missing");
  expect_error([](const CustomNode& node, auto&) { node.input_values(3); }, "input 3 is missing");
  expect_error([](const auto&, CustomKernel& kernel) { kernel.outputs.clear(); }, "gives 0");
  expect_error([](const auto&, CustomKernel& kernel) { kernel.outputs[0].shape = {-2}; }, "-2");
  expect_error([](const auto&, CustomKernel& kernel) { kernel.compute = nullptr; }, "needs a compute function");
  EXPECT_THAT([&] { load_with(file_, nullptr); }, ThrowsMessage<Error>(HasSubstr("prepare function")));
}

TEST_P(CustomOperatorIn, MayThrowAndLeavesTheSessionUsable) {
  bool fails = true;
  const Session session(load_with(file_, [&](const CustomNode& node) {
    CustomKernel kernel = prepare_repeat(node);
    kernel.compute = [&, compute = kernel.compute](auto inputs, auto outputs) {
      std::exchange(fails, false) ? throw std::domain_error("mine") : compute(inputs, outputs);
    };
    return kernel;
  }));
  EXPECT_THROW(repeated(session), std::domain_error);
  EXPECT_THAT(repeated(session), ElementsAre(4, 1));
}

INSTANTIATE_TEST_SUITE_P(, CustomOperatorIn, ::testing::Values("onnx", "tflite"));

TEST(CustomOperator, WorksOnTheRealsOfAQuantizedTfliteFile) {
  const Session session(load_with(tflite_with_repeat(/*quantized=*/true), prepare_repeat));
  EXPECT_THAT(repeated<int8_t>(session, {4, -8}), ElementsAre(4 * 4 + 10, 1 * 4 + 10));
}

TEST(CustomOperator, MustHaveTheDomainOfAnOnnxNode) {
  const Model model = Model::from_bytes(bytes_of(onnx_with_repeat()), {{"org.other", "Repeat", prepare_repeat}});
  EXPECT_FALSE(model.operators().at(0).supported);
}

}  // namespace
}  // namespace tercel::api_tests
