// Run in a folder of the models from tests/python/support/native_models.py. The suite `LiteRtApi` also passes on
// LiteRT's own library, which checks the layouts in abi.h, and makes that library a host for the delegate.

#include <array>
#include <atomic>
#include <cstdio>
#include <cstring>
#include <fstream>
#include <iterator>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "drop_ins/tflite_c/api.h"

extern "C" TfLiteDelegate* tflite_plugin_create_delegate(const char* const* keys, const char* const* values,
                                                         size_t count, void (*report_error)(const char*));
extern "C" void tflite_plugin_destroy_delegate(TfLiteDelegate* delegate);

namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using enum TfLiteStatus;

void append_message(void* messages, const char* format, va_list arguments) {
  std::array<char, 1000> line{};
  std::vsnprintf(line.data(), line.size(), format, arguments);
  *static_cast<std::string*>(messages) += line.data();
}

template <typename T = float>
void fill(TfLiteTensor* tensor, const std::vector<T>& values) {
  ASSERT_EQ(TfLiteTensorCopyFromBuffer(tensor, values.data(), values.size() * sizeof(T)), Ok);
}

std::vector<float> floats_in(const TfLiteTensor* tensor) {
  std::vector<float> values(TfLiteTensorByteSize(tensor) / sizeof(float));
  EXPECT_EQ(TfLiteTensorCopyToBuffer(tensor, values.data(), values.size() * sizeof(float)), Ok);
  return values;
}

template <typename T>
std::vector<T> listed(const TfLiteArray<T>* array) {
  return {items_of(array).begin(), items_of(array).end()};
}

class Interpreted : public testing::Test {
 protected:
  Interpreted() { TfLiteInterpreterOptionsSetErrorReporter(options, append_message, &messages); }

  ~Interpreted() override {
    TfLiteInterpreterDelete(interpreter);
    TfLiteInterpreterOptionsDelete(options);
    tflite_plugin_destroy_delegate(delegate);
  }

  void open(const std::string& name) {
    TfLiteModel* model = TfLiteModelCreateFromFile((name + ".tflite").c_str());
    interpreter = TfLiteInterpreterCreate(model, options);
    TfLiteModelDelete(model);
    ASSERT_NE(interpreter, nullptr) << messages;
    ASSERT_EQ(TfLiteInterpreterAllocateTensors(interpreter), Ok) << messages;
  }

  TfLiteTensor* input(int position = 0) const { return TfLiteInterpreterGetInputTensor(interpreter, position); }
  const TfLiteTensor* output(int position = 0) const { return TfLiteInterpreterGetOutputTensor(interpreter, position); }

  std::vector<float> run(const std::vector<float>& values) {
    fill(input(), values);
    EXPECT_EQ(TfLiteInterpreterInvoke(interpreter), Ok) << messages;
    return floats_in(output());
  }

  std::string messages;
  TfLiteInterpreterOptions* options = TfLiteInterpreterOptionsCreate();
  TfLiteDelegate* delegate = nullptr;
  TfLiteInterpreter* interpreter = nullptr;
};

/// With the delegate, and without.
class LiteRtApi : public Interpreted, public testing::WithParamInterface<bool> {
 protected:
  LiteRtApi() {
    if (GetParam()) {
      const std::array keys{"logging-severity"};
      const std::array values{"error"};
      delegate = tflite_plugin_create_delegate(keys.data(), values.data(), 1, nullptr);
      TfLiteInterpreterOptionsAddDelegate(options, delegate);
    }
  }
};

INSTANTIATE_TEST_SUITE_P(Any, LiteRtApi, testing::Bool());

TEST_P(LiteRtApi, RunsAndFollowsAResizedInput) {
  ASSERT_NO_FATAL_FAILURE(open("two_signatures"));
  EXPECT_EQ(TfLiteInterpreterGetInputTensorCount(interpreter), 2);
  EXPECT_EQ(TfLiteInterpreterGetOutputTensorCount(interpreter), 2);
  EXPECT_EQ(TfLiteInterpreterInputTensorIndices(interpreter)[1], 3);
  EXPECT_EQ(TfLiteInterpreterGetOutputTensorIndex(interpreter, 1), 1);
  fill(input(1), {1, 2, 3});
  EXPECT_THAT(run({4, 5, 6}), ElementsAre(5, 7, 9));

  const std::array shape{2, 3};
  ASSERT_EQ(TfLiteInterpreterResizeInputTensor(interpreter, 0, shape.data(), 2), Ok);
  EXPECT_EQ(TfLiteInterpreterInvoke(interpreter), Error);
  ASSERT_EQ(TfLiteInterpreterAllocateTensors(interpreter), Ok);
  EXPECT_EQ(TfLiteTensorDim(output(), 0), 2);
  fill(input(1), {1, 2, 3});
  EXPECT_THAT(run({1, 1, 1, 2, 2, 2}), ElementsAre(2, 3, 4, 3, 4, 5));
  EXPECT_THAT(floats_in(output(1)), ElementsAre(1, 2, 3, 2, 4, 6));
}

TEST_P(LiteRtApi, KeepsItsBuffersInPlaceFromRunToRun) {
  ASSERT_NO_FATAL_FAILURE(open("two_signatures"));
  auto* left = static_cast<float*>(TfLiteTensorData(input()));
  const auto* total = static_cast<const float*>(TfLiteTensorData(output()));
  for (const float value : {1.0F, 2.0F}) {
    fill(input(1), {1, 2, 3});
    left[2] = value;
    ASSERT_EQ(TfLiteInterpreterInvoke(interpreter), Ok);
    EXPECT_EQ(total[2], value + 3);
  }
}

TEST_P(LiteRtApi, HasTensorsWhoseFieldsCanBeRead) {
  ASSERT_NO_FATAL_FAILURE(open("two_signatures"));
  const TfLiteTensor& left = *input();
  EXPECT_EQ(left.type, TfLiteType::Float32);
  EXPECT_EQ(left.data, TfLiteTensorData(&left));
  EXPECT_THAT(listed(left.dims), ElementsAre(1, 3));
  EXPECT_THAT(listed(left.dims_signature), ElementsAre(-1, 3));
  EXPECT_EQ(left.bytes, 12U);
  EXPECT_STREQ(left.name, "left");
  EXPECT_EQ(left.allocation_type, TfLiteAllocationType::Arena);
  EXPECT_EQ(left.buffer_handle, -1);
  EXPECT_FALSE(left.is_variable);
  EXPECT_STREQ(TfLiteTypeGetName(TfLiteType::UInt16), "UINT16");
}

TEST_P(LiteRtApi, GivesQuantizationAndWeights) {
  ASSERT_NO_FATAL_FAILURE(open("dequantization"));
  EXPECT_EQ(TfLiteTensorType(input()), TfLiteType::Int8);
  EXPECT_EQ(TfLiteTensorQuantizationParams(input()).scale, 0.5F);
  EXPECT_EQ(TfLiteTensorQuantizationParams(input()).zero_point, -3);
  ASSERT_EQ(input()->quantization_type, TfLiteQuantizationType::Affine);
  const auto& affine = *static_cast<const TfLiteAffineQuantization*>(input()->quantization);
  EXPECT_THAT(listed(affine.scales), ElementsAre(0.5F));
  EXPECT_THAT(listed(affine.zero_points), ElementsAre(-3));
  fill<int8_t>(input(), {-1, 5});
  ASSERT_EQ(TfLiteInterpreterInvoke(interpreter), Ok);
  EXPECT_THAT(floats_in(output()), ElementsAre(11, 24));

  const TfLiteTensor* weights = TfLiteInterpreterGetTensor(interpreter, 2);
  EXPECT_EQ(weights->allocation_type, TfLiteAllocationType::ReadOnly);
  EXPECT_THAT(floats_in(weights), ElementsAre(10, 20));
}

TEST_P(LiteRtApi, SizesAnOutputByEachRun) {
  ASSERT_NO_FATAL_FAILURE(open("positive_values"));
  EXPECT_THAT(run({1, -2, 3, -4}), ElementsAre(1, 3));
  EXPECT_THAT(run({1, 2, 3, 4}), ElementsAre(1, 2, 3, 4));
  EXPECT_THAT(run({-1, -2, 3, -4}), ElementsAre(3));
}

TEST_P(LiteRtApi, KeepsStateUntilItIsReset) {
  ASSERT_NO_FATAL_FAILURE(open("running_sum"));
  EXPECT_THAT(run({2}), ElementsAre(2));
  EXPECT_THAT(run({3}), ElementsAre(5));
  ASSERT_EQ(TfLiteInterpreterResetVariableTensors(interpreter), Ok);
  EXPECT_THAT(run({4}), ElementsAre(4));
}

TEST_P(LiteRtApi, PassesPackedStrings) {
  using std::string_literals::operator""s;
  ASSERT_NO_FATAL_FAILURE(open("swapped_words"));
  const std::string given = "\2\0\0\0\20\0\0\0\21\0\0\0\24\0\0\0xcat"s;
  ASSERT_EQ(TfLiteTensorRealloc(given.size(), input()), Ok);
  ASSERT_EQ(TfLiteTensorCopyFromBuffer(input(), given.data(), given.size()), Ok);
  ASSERT_EQ(TfLiteInterpreterInvoke(interpreter), Ok);
  EXPECT_EQ(std::string(static_cast<const char*>(output()->data), output()->bytes),
            "\2\0\0\0\20\0\0\0\23\0\0\0\24\0\0\0catx"s);
}

TEST_P(LiteRtApi, WritesIntoTheCallersMemory) {
  ASSERT_NO_FATAL_FAILURE(open("two_signatures"));
  alignas(64) std::array<float, 3> total{};
  const TfLiteCustomAllocation memory{total.data(), sizeof total};
  ASSERT_EQ(TfLiteInterpreterSetCustomAllocationForTensor(interpreter, 0, &memory, 0), Ok);
  ASSERT_EQ(TfLiteInterpreterAllocateTensors(interpreter), Ok);
  fill(input(1), {1, 2, 3});
  run({1, 1, 1});
  EXPECT_THAT(total, ElementsAre(2, 3, 4));

  const std::array shape{2, 3};
  ASSERT_EQ(TfLiteInterpreterResizeInputTensor(interpreter, 0, shape.data(), 2), Ok);
  EXPECT_EQ(TfLiteInterpreterAllocateTensors(interpreter), Error);
}

TEST_P(LiteRtApi, RunsSignaturesByName) {
  ASSERT_NO_FATAL_FAILURE(open("two_signatures"));
  EXPECT_EQ(TfLiteInterpreterGetSignatureCount(interpreter), 2);
  EXPECT_STREQ(TfLiteInterpreterGetSignatureKey(interpreter, 1), "combine");
  EXPECT_EQ(TfLiteInterpreterGetSignatureRunner(interpreter, "absent"), nullptr);
  using Runner = std::unique_ptr<TfLiteSignatureRunner, decltype(&TfLiteSignatureRunnerDelete)>;
  const Runner combine(TfLiteInterpreterGetSignatureRunner(interpreter, "combine"), TfLiteSignatureRunnerDelete);
  EXPECT_EQ(TfLiteSignatureRunnerGetInputCount(combine.get()), 2U);
  EXPECT_STREQ(TfLiteSignatureRunnerGetInputName(combine.get(), 0), "a");
  EXPECT_STREQ(TfLiteSignatureRunnerGetOutputName(combine.get(), 1), "sum");
  EXPECT_EQ(TfLiteSignatureRunnerGetInputTensor(combine.get(), "b"), input(1));
  EXPECT_EQ(TfLiteSignatureRunnerGetInputTensor(combine.get(), "c"), nullptr);

  const Runner negate(TfLiteInterpreterGetSignatureRunner(interpreter, "negate"), TfLiteSignatureRunnerDelete);
  const int length = 3;
  ASSERT_EQ(TfLiteSignatureRunnerResizeInputTensor(negate.get(), "x", &length, 1), Ok);
  ASSERT_EQ(TfLiteSignatureRunnerAllocateTensors(negate.get()), Ok);
  fill(TfLiteSignatureRunnerGetInputTensor(negate.get(), "x"), {1, -2, 3});
  ASSERT_EQ(TfLiteSignatureRunnerInvoke(negate.get()), Ok);
  EXPECT_THAT(floats_in(TfLiteSignatureRunnerGetOutputTensor(negate.get(), "y")), ElementsAre(-1, 2, -3));
}

TEST_P(LiteRtApi, CancelsARunFromAnotherThread) {
  ASSERT_EQ(TfLiteInterpreterOptionsEnableCancellation(options, true), Ok);
  ASSERT_NO_FATAL_FAILURE(open("endless_loop"));
  fill(input(), {1});
  const std::jthread canceller([&](const std::stop_token& finished) {
    while (!finished.stop_requested()) {
      TfLiteInterpreterCancel(interpreter);
      std::this_thread::yield();
    }
  });
  EXPECT_EQ(TfLiteInterpreterInvoke(interpreter), Cancelled);
}

class TercelsLiteRtApi : public Interpreted {
 protected:
  std::string said() { return std::exchange(messages, ""); }
};

TEST_F(TercelsLiteRtApi, ReadsAModelFromMemoryAndTakesXnnpacksDelegate) {
  std::ifstream file("running_sum.tflite", std::ios::binary);
  const std::string bytes(std::istreambuf_iterator<char>(file), {});
  TfLiteModel* model = TfLiteModelCreate(bytes.data(), bytes.size());
  const TfLiteXNNPackDelegateOptions defaults = TfLiteXNNPackDelegateOptionsDefault();
  TfLiteDelegate* xnnpack = TfLiteXNNPackDelegateCreate(&defaults);
  TfLiteInterpreterOptionsAddDelegate(options, xnnpack);
  interpreter = TfLiteInterpreterCreate(model, options);
  ASSERT_EQ(TfLiteInterpreterAllocateTensors(interpreter), Ok);
  EXPECT_THAT(run({2}), ElementsAre(2));
  TfLiteXNNPackDelegateDelete(xnnpack);
  TfLiteModelDelete(model);

  EXPECT_EQ(TfLiteModelCreateWithErrorReporter(bytes.data(), bytes.size() / 2, append_message, &messages), nullptr);
  EXPECT_THAT(said(), HasSubstr("truncated"));
  EXPECT_EQ(TfLiteModelCreateFromFileWithErrorReporter("words.onnx", append_message, &messages), nullptr);
  EXPECT_THAT(said(), HasSubstr("not loaded from a TFLite file"));
}

TEST_F(TercelsLiteRtApi, RefusesWhatOnlyLiteRtCanHost) {
  TfLiteModel* model = TfLiteModelCreateFromFile("running_sum.tflite");
  TfLiteDelegate foreign{};
  TfLiteInterpreterOptionsAddDelegate(options, &foreign);
  EXPECT_EQ(TfLiteInterpreterCreate(model, options), nullptr);
  EXPECT_THAT(said(), HasSubstr("neither Tercel's nor XNNPACK's"));
  const TfLiteRegistration kernel{};
  TfLiteInterpreterOptionsAddCustomOp(options, "Own", &kernel, 1, 1);
  EXPECT_EQ(TfLiteInterpreterCreate(model, options), nullptr);
  EXPECT_THAT(said(), HasSubstr("TfLiteInterpreterOptionsAddCustomOp adds a kernel"));
  TfLiteModelDelete(model);
}

TEST_F(TercelsLiteRtApi, NamesAWrongArgument) {
  ASSERT_NO_FATAL_FAILURE(open("two_signatures"));
  std::array<float, 6> values{};
  EXPECT_EQ(TfLiteTensorCopyFromBuffer(input(), values.data(), 8), Error);
  EXPECT_THAT(said(), HasSubstr("the buffer has 8 bytes, but the tensor 'left' has 12"));
  EXPECT_EQ(TfLiteTensorCopyToBuffer(output(), nullptr, 12), Error);
  EXPECT_THAT(said(), HasSubstr("the buffer is null"));
  EXPECT_EQ(input(2), nullptr);
  EXPECT_THAT(said(), HasSubstr("there is no input 2"));
  EXPECT_EQ(TfLiteTensorDim(input(), -1), -1);
  EXPECT_EQ(TfLiteInterpreterGetTensor(interpreter, 99), nullptr);
  EXPECT_EQ(TfLiteInterpreterCancel(interpreter), Error);
  EXPECT_EQ(TfLiteInterpreterResizeInputTensor(interpreter, 0, nullptr, 2), Error);

  std::array shape{-2, 3};
  EXPECT_EQ(TfLiteInterpreterResizeInputTensor(interpreter, 0, shape.data(), 2), Error);
  shape = {3, 2};
  ASSERT_EQ(TfLiteInterpreterResizeInputTensor(interpreter, 0, shape.data(), 2), Ok);
  EXPECT_EQ(TfLiteTensorCopyFromBuffer(input(), values.data(), 24), Error);
  EXPECT_THAT(said(), HasSubstr("has no memory"));
  EXPECT_EQ(TfLiteInterpreterAllocateTensors(interpreter), Error);
  EXPECT_THAT(said(), HasSubstr("[3,2]"));
}

TEST_F(TercelsLiteRtApi, RefusesStringsThatAreNotPacked) {
  ASSERT_NO_FATAL_FAILURE(open("swapped_words"));
  ASSERT_EQ(TfLiteTensorRealloc(16, input()), Ok);
  fill<int32_t>(input(), {2, 16, 17, 4000});
  EXPECT_EQ(TfLiteInterpreterInvoke(interpreter), Error);
  EXPECT_THAT(said(), HasSubstr("packed form"));
}

TEST_F(TercelsLiteRtApi, TakesNullForAnyHandle) {
  testing::internal::CaptureStderr();
  EXPECT_EQ(TfLiteModelCreate(nullptr, 4), nullptr);
  EXPECT_EQ(TfLiteModelCreateFromFile(nullptr), nullptr);
  EXPECT_EQ(TfLiteInterpreterCreate(nullptr, nullptr), nullptr);
  EXPECT_EQ(TfLiteInterpreterInvoke(nullptr), Error);
  EXPECT_EQ(TfLiteSignatureRunnerInvoke(nullptr), Error);
  EXPECT_EQ(TfLiteTensorData(nullptr), nullptr);
  EXPECT_EQ(TfLiteInterpreterGetInputTensorCount(nullptr), -1);
  TfLiteInterpreterOptionsSetNumThreads(nullptr, 2);
  EXPECT_EQ(tflite_plugin_create_delegate(nullptr, nullptr, 1, nullptr), nullptr);
  EXPECT_THAT(testing::internal::GetCapturedStderr(), HasSubstr("TfLiteInterpreterInvoke: the first argument is null"));
}

}  // namespace
