// A program for ONNX Runtime's own C++ header, which knows nothing of Tercel. scripts/test-native links it against the
// real library, and runs it on both, in a folder of the models from tests/python/support/native_models.py.

#include <array>
#include <fstream>
#include <future>
#include <iterator>
#include <string>
#include <vector>

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <onnxruntime_cxx_api.h>

namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using Extents = std::vector<int64_t>;

std::vector<float> floats_in(const Ort::Value& value) {
  const auto* first = value.GetTensorData<float>();
  return {first, first + value.GetTensorTypeAndShapeInfo().GetElementCount()};
}

template <typename Call>
std::pair<OrtErrorCode, std::string> failure_of(const Call& call) {
  try {
    call();
    return {ORT_OK, ""};
  } catch (const Ort::Exception& error) {
    return {error.GetOrtErrorCode(), error.what()};
  }
}

class Program : public testing::Test {
 protected:
  template <typename T>
  Ort::Value tensor(std::vector<T>& values, const Extents& shape) {
    return Ort::Value::CreateTensor(memory, values.data(), values.size(), shape.data(), shape.size());
  }

  std::vector<Ort::Value> run(Ort::Session& session, const Ort::Value& input, const std::vector<const char*>& outputs) {
    return session.Run(run_options, input_names.data(), &input, 1, outputs.data(), outputs.size());
  }

  Ort::Env environment{ORT_LOGGING_LEVEL_FATAL, "test"};
  Ort::SessionOptions options;
  Ort::RunOptions run_options;
  Ort::AllocatorWithDefaultOptions allocator;
  Ort::MemoryInfo memory = Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault);
  Ort::Session arithmetic{environment, "arithmetic.onnx", options};
  std::array<const char*, 2> input_names{"x", "offset"};
  std::vector<float> x{1, 2, 3, 4, 5, 6};
};

TEST_F(Program, DescribesAModel) {
  EXPECT_THAT(arithmetic.GetInputNames(), ElementsAre("x"));
  EXPECT_THAT(arithmetic.GetOutputNames(), ElementsAre("shifted", "flipped"));
  EXPECT_STREQ(arithmetic.GetOverridableInitializerNameAllocated(0, allocator).get(), "offset");
  const Ort::TypeInfo input = arithmetic.GetInputTypeInfo(0);
  EXPECT_EQ(input.GetONNXType(), ONNX_TYPE_TENSOR);
  EXPECT_EQ(input.GetTensorTypeAndShapeInfo().GetElementType(), ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT);
  EXPECT_THAT(input.GetTensorTypeAndShapeInfo().GetShape(), ElementsAre(-1, 3));
  EXPECT_STREQ(input.GetTensorTypeAndShapeInfo().GetSymbolicDimensions()[0], "rows");
  EXPECT_THAT(arithmetic.GetOutputTypeInfo(1).GetTensorTypeAndShapeInfo().GetShape(), ElementsAre(3, -1));
  EXPECT_EQ(arithmetic.GetMemoryInfoForInputs()[0].GetDeviceType(), OrtMemoryInfoDeviceType_CPU);

  const Ort::ModelMetadata metadata = arithmetic.GetModelMetadata();
  EXPECT_STREQ(metadata.GetProducerNameAllocated(allocator).get(), "tests");
  EXPECT_STREQ(metadata.GetGraphNameAllocated(allocator).get(), "arithmetic");
  EXPECT_EQ(metadata.GetVersion(), 7);
  EXPECT_EQ(metadata.GetCustomMetadataMapKeysAllocated(allocator).size(), 2U);
  EXPECT_STREQ(metadata.LookupCustomMetadataMapAllocated("rate", allocator).get(), "16000");
  EXPECT_EQ(metadata.LookupCustomMetadataMapAllocated("absent", allocator), nullptr);
  EXPECT_EQ(Ort::GetAvailableProviders().back(), "CPUExecutionProvider");
}

TEST_F(Program, RunsIntoNewValuesAndIntoItsOwn) {
  std::vector<Ort::Value> results = run(arithmetic, tensor(x, {2, 3}), {"flipped", "shifted"});
  EXPECT_THAT(floats_in(results[0]), ElementsAre(1, 4, 2, 5, 3, 6));
  EXPECT_EQ(results[1].At<float>({1, 2}), 36);
  EXPECT_EQ(results[1].GetTensorSizeInBytes(), 24U);

  std::vector<float> offset{1, 1, 1};
  std::vector<float> shifted(6);
  const std::array inputs{tensor(x, {2, 3}), tensor(offset, {3})};
  const std::array names{"shifted", "flipped"};
  for (const size_t count : {1, 2}) {
    std::array outputs{tensor(shifted, {2, 3}), Ort::Value(nullptr)};
    offset[0] = count;
    arithmetic.Run(run_options, input_names.data(), inputs.data(), 2, names.data(), outputs.data(), count);
    EXPECT_THAT(shifted, ElementsAre(1 + count, 3, 4, 4 + count, 6, 7));
    EXPECT_EQ(outputs[1] != nullptr, count == 2);
  }
}

TEST_F(Program, HonoursItsOptions) {
  options.SetIntraOpNumThreads(1).SetInterOpNumThreads(1).SetGraphOptimizationLevel(ORT_DISABLE_ALL);
  options.DisableMemPattern().AddConfigEntry("session.intra_op.allow_spinning", "0");
  options.AddFreeDimensionOverrideByName("rows", 2);
  EXPECT_EQ(options.Clone().GetConfigEntry("session.intra_op.allow_spinning"), "0");
  std::ifstream file("arithmetic.onnx", std::ios::binary);
  const std::string bytes(std::istreambuf_iterator<char>(file), {});
  Ort::Session fixed(environment, bytes.data(), bytes.size(), options);
  EXPECT_THAT(fixed.GetOutputTypeInfo(1).GetTensorTypeAndShapeInfo().GetShape(), ElementsAre(3, 2));
  EXPECT_EQ(floats_in(run(fixed, tensor(x, {2, 3}), {"shifted"})[0])[0], 11);
  EXPECT_EQ(failure_of([&] { run(fixed, tensor(x, {1, 3}), {"shifted"}); }).first, ORT_INVALID_ARGUMENT);

  Ort::KeyValuePairs pairs;
  pairs.Add("a", "1");
  pairs.Add("b", "2");
  pairs.Remove("a");
  EXPECT_THAT(pairs.GetKeyValuePairs(), ElementsAre(testing::Pair("b", "2")));
}

TEST_F(Program, RunsWithABinding) {
  Ort::Allocator own(arithmetic, memory);
  const Extents shape{2, 3};
  const Ort::Value shifted = Ort::Value::CreateTensor<float>(own, shape.data(), 2);
  Ort::IoBinding binding(arithmetic);
  binding.BindInput("x", tensor(x, shape));
  binding.BindOutput("shifted", shifted);
  binding.BindOutput("flipped", memory);
  for (const float first : {1.0F, 7.0F}) {
    x[0] = first;
    arithmetic.Run(run_options, binding);
    binding.SynchronizeOutputs();
    EXPECT_EQ(floats_in(shifted)[0], first + 10);
    EXPECT_THAT(floats_in(binding.GetOutputValues()[1]), ElementsAre(first, 4, 2, 5, 3, 6));
  }
  EXPECT_THAT(binding.GetOutputNames(), ElementsAre("shifted", "flipped"));
  binding.ClearBoundInputs();
  EXPECT_NE(failure_of([&] { arithmetic.Run(run_options, binding); }).first, ORT_OK);
}

TEST_F(Program, RunsInTheBackground) {
  options.SetIntraOpNumThreads(2);
  Ort::Session session(environment, "arithmetic.onnx", options);
  const Ort::Value input = tensor(x, {2, 3});
  Ort::Value output(nullptr);
  const char* name = "shifted";
  std::promise<bool> succeeded;
  const auto report = [](void* promise, OrtValue**, size_t count, OrtStatus* status) {
    static_cast<std::promise<bool>*>(promise)->set_value(Ort::Status(status).IsOK() && count == 1);
  };
  session.RunAsync(run_options, input_names.data(), &input, 1, &name, &output, 1, report, &succeeded);
  ASSERT_TRUE(succeeded.get_future().get());
  EXPECT_THAT(floats_in(output), ElementsAre(11, 22, 33, 14, 25, 36));
}

TEST_F(Program, StopsWhileToldTo) {
  run_options.SetRunTag("mine").SetTerminate();
  EXPECT_THAT(failure_of([&] { run(arithmetic, tensor(x, {2, 3}), {"shifted"}); }).second, HasSubstr("terminate flag"));
  run_options.UnsetTerminate();
  EXPECT_EQ(run(arithmetic, tensor(x, {2, 3}), {"shifted"}).size(), 1U);
  EXPECT_STREQ(run_options.GetRunTag(), "mine");
}

TEST_F(Program, PassesStrings) {
  Ort::Session session(environment, "words.onnx", options);
  const int64_t count = 2;
  Ort::Value words = Ort::Value::CreateTensor(allocator, &count, 1, ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING);
  const std::array given{"one", "two"};
  words.FillStringTensor(given.data(), 2);
  words.FillStringTensorElement("three", 1);
  const std::vector<Ort::Value> results = run(session, words, {"y"});
  EXPECT_EQ(results[0].GetStringTensorElement(0), "three");
  std::string text(results[0].GetStringTensorDataLength(), ' ');
  std::array<size_t, 2> offsets{};
  results[0].GetStringTensorContent(text.data(), text.size(), offsets.data(), 2);
  EXPECT_EQ(text, "threeone");
  EXPECT_THAT(offsets, ElementsAre(0, 5));
  EXPECT_NE(failure_of([&] { results[0].GetStringTensorContent(text.data(), 7, offsets.data(), 2); }).first, ORT_OK);
  EXPECT_NE(failure_of([&] { words.FillStringTensorElement("four", 2); }).first, ORT_OK);
}

TEST_F(Program, PassesSequencesAndMaps) {
  Ort::Session items(environment, "items.onnx", options);
  std::vector<Ort::Value> parts;
  parts.push_back(tensor(x, {2}));
  parts.push_back(tensor(x, {3}));
  const std::vector<Ort::Value> results = run(items, Ort::Value::CreateSequence(parts), {"joined", "same"});
  EXPECT_THAT(floats_in(results[0]), ElementsAre(1, 2, 1, 2, 3));
  EXPECT_EQ(results[1].GetCount(), 2U);
  EXPECT_THAT(floats_in(results[1].GetValue(1, allocator)), ElementsAre(1, 2, 3));

  Ort::Session scores(environment, "scores.onnx", options);
  const Ort::TypeInfo row = scores.GetOutputTypeInfo(0).GetSequenceTypeInfo().GetSequenceElementType();
  EXPECT_EQ(row.GetMapTypeInfo().GetMapKeyType(), ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING);
  const Ort::Value map = run(scores, tensor(x, {1, 2}), {"y"})[0].GetValue(0, allocator);
  EXPECT_EQ(map.GetValue(0, allocator).GetStringTensorElement(1), "b");
  const Ort::Value again = Ort::Value::CreateMap(map.GetValue(0, allocator), map.GetValue(1, allocator));
  EXPECT_THAT(floats_in(again.GetValue(1, allocator)), ElementsAre(1, 2));
}

TEST_F(Program, HearsWhatWasWrong) {
  std::vector<double> doubles(3);
  std::vector<float> three(3);
  const auto code_of = [](const auto& call) { return failure_of(call).first; };
  EXPECT_EQ(code_of([&] { Ort::Session(environment, "absent.onnx", options); }), ORT_NO_SUCHFILE);
  EXPECT_NE(code_of([&] { Ort::Session(environment, "junk", 4, options); }), ORT_OK);
  EXPECT_EQ(code_of([&] { tensor(x, {3, 3}); }), ORT_INVALID_ARGUMENT);
  EXPECT_EQ(code_of([&] { tensor(x, {-1, 3}); }), ORT_INVALID_ARGUMENT);
  EXPECT_EQ(code_of([&] { run(arithmetic, tensor(doubles, {1, 3}), {"shifted"}); }), ORT_INVALID_ARGUMENT);
  EXPECT_EQ(code_of([&] { run(arithmetic, tensor(x, {3, 2}), {"shifted"}); }), ORT_INVALID_ARGUMENT);
  EXPECT_EQ(code_of([&] { run(arithmetic, tensor(x, {2, 3}), {"absent"}); }), ORT_INVALID_ARGUMENT);
  EXPECT_NE(code_of([&] { arithmetic.GetInputTypeInfo(1); }), ORT_OK);
  EXPECT_NE(code_of([&] { tensor(x, {2, 3}).At<float>({2, 0}); }), ORT_OK);
  EXPECT_NE(code_of([&] { tensor(x, {2, 3}).GetCount(); }), ORT_OK);

  const Ort::Value input = tensor(x, {2, 3});
  Ort::Value small = tensor(three, {1, 3});
  const char* name = "shifted";
  EXPECT_NE(code_of([&] { arithmetic.Run(run_options, input_names.data(), &input, 1, &name, &small, 1); }), ORT_OK);
}

}  // namespace
