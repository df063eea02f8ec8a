#include "tercel/c_api.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <filesystem>
#include <random>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tercel/tensor.h"

namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

// Enough of protobuf for one small ONNX file: every number and length here is below 2^14.
std::string number(int field, int value) {
  return {static_cast<char>(field << 3), static_cast<char>(value)};
}

std::string message(int field, const std::string& body) {
  const std::string head{static_cast<char>(field << 3 | 2), static_cast<char>(body.size() | 0x80),
                         static_cast<char>(body.size() >> 7)};
  return head + body;
}

std::string value_info(const char* name, int onnx_type, const std::string& shape = "") {
  return message(1, name) + message(2, message(1, number(1, onnx_type) + shape));
}

/// x float32 [n] -> found = NonZero(x), steps = QuantizeLinear(x, 0.5), and shifted = x + offset, which is 0.5 unless
/// it is fed.
std::string small_model() {
  const auto half = [](const char* name) {
    return message(5, number(2, 1) + message(8, name) + message(9, {"\0\0\0\x3F", 4}));
  };
  const std::string vector = message(2, message(1, message(2, "n")));
  const std::string graph =
      message(1, message(1, "x") + message(2, "found") + message(4, "NonZero")) +
      message(1, message(1, "x") + message(1, "scale") + message(2, "steps") + message(4, "QuantizeLinear")) +
      message(1, message(1, "x") + message(1, "offset") + message(2, "shifted") + message(4, "Add")) + half("scale") +
      half("offset") + message(11, value_info("x", 1, vector)) + message(11, value_info("offset", 1, message(2, ""))) +
      message(12, value_info("found", 7)) + message(12, value_info("steps", 2, vector)) +
      message(12, value_info("shifted", 1, vector));
  return number(1, 8) + message(7, graph) + message(8, number(2, 13)) +
         message(14, message(1, "labels") + message(2, {"a\0b", 3}));
}

/// Copies a tensor of strings, a sequence, and a map from strings.
std::string model_of_containers() {
  const auto typed = [](const char* name, const std::string& type) { return message(1, name) + message(2, type); };
  const auto node = [](const char* from, const char* to, const char* type) {
    return message(1, message(1, from) + message(2, to) + message(4, type));
  };
  const std::string floats = message(1, number(1, 1));
  const std::string sequence = message(4, message(1, floats));
  const std::string map = message(5, number(1, 8) + message(2, floats));
  const std::string graph =
      node("words", "same", "Identity") + node("items", "list", "Identity") + node("scores", "map", "Identity") +
      message(11, value_info("words", 8)) + message(11, typed("items", sequence)) + message(11, typed("scores", map)) +
      message(12, value_info("same", 8)) + message(12, typed("list", sequence)) + message(12, typed("map", map));
  return number(1, 8) + message(7, graph) + message(8, number(2, 16));
}

MATCHER_P2(fails_with, status, text, "") {
  *result_listener << "with the text: " << tercel_last_error();
  return arg == status && std::strstr(tercel_last_error(), text) != nullptr;
}

MATCHER(succeeds, "") {
  *result_listener << "with the text: " << tercel_last_error();
  return arg == TERCEL_OK;
}

auto refuses(const char* text) {
  return fails_with(TERCEL_ERROR_INVALID_ARGUMENT, text);
}

class CApi : public ::testing::Test {
 protected:
  void SetUp() override {
    const std::string bytes = small_model();
    const auto log = [](void* context, const char* text) { *static_cast<std::string*>(context) += text; };
    ASSERT_THAT(tercel_model_from_bytes(bytes.data(), bytes.size(), &model), succeeds());
    ASSERT_THAT(tercel_options_create(&options), succeeds());
    ASSERT_THAT(tercel_options_set_log(options, log, &logged), succeeds());
    ASSERT_THAT(tercel_session_create(model, options, &session), succeeds());
    ASSERT_THAT(tercel_stop_create(&stop), succeeds());
    ASSERT_THAT(tercel_tensors_create(&inputs), succeeds());
    ASSERT_THAT(tercel_tensors_create(&buffers), succeeds());
    ASSERT_THAT(tercel_tensors_borrow_const(inputs, "x", TERCEL_FLOAT32, &length, 1, x.data(), sizeof x), succeeds());
  }

  void TearDown() override {
    tercel_model_free(model);
    tercel_options_free(options);
    tercel_session_free(session);
    tercel_stop_free(stop);
    tercel_tensors_free(inputs);
    tercel_tensors_free(buffers);
    tercel_tensors_free(results);
  }

  /// Makes the session again with one more option, and runs it.
  TercelStatus run_with(const char* key, const char* value) {
    tercel_session_free(std::exchange(session, nullptr));
    TercelStatus status = tercel_options_set(options, key, value);
    status = status != TERCEL_OK ? status : tercel_session_create(model, options, &session);
    return status != TERCEL_OK ? status : tercel_session_run_into(session, inputs, nullptr, buffers);
  }

  TercelModel* model = nullptr;
  TercelOptions* options = nullptr;
  TercelSession* session = nullptr;
  TercelStop* stop = nullptr;
  TercelTensors* inputs = nullptr;
  TercelTensors* buffers = nullptr;
  TercelTensors* results = nullptr;
  std::string logged;
  std::array<float, 4> x{0, 1, 0, 3};
  int64_t length = 4;
};

TEST_F(CApi, NumbersTypesAsCppDoes) {
  std::string names;
  for (const TercelType type :
       {TERCEL_FLOAT32, TERCEL_FLOAT16, TERCEL_BFLOAT16, TERCEL_FLOAT64, TERCEL_INT8, TERCEL_UINT8, TERCEL_INT16,
        TERCEL_UINT16, TERCEL_INT32, TERCEL_UINT32, TERCEL_INT64, TERCEL_UINT64, TERCEL_BOOL}) {
    names += std::string(to_string(static_cast<tercel::DataType>(type))) + " ";
  }
  EXPECT_EQ(names, "float32 float16 bfloat16 float64 int8 uint8 int16 uint16 int32 uint32 int64 uint64 bool ");
  EXPECT_STREQ(tercel_version(), TERCEL_VERSION);
}

TEST_F(CApi, DescribesAModel) {
  size_t count = 0;
  const char* text = nullptr;
  TercelType type = -1;
  const int64_t* shape = nullptr;
  int rank = 0;
  ASSERT_THAT(tercel_model_count(model, TERCEL_OUTPUT, &count), succeeds());
  EXPECT_EQ(count, 3);
  ASSERT_THAT(tercel_model_describe(model, TERCEL_INPUT, 0, &text, &type, &shape, &rank), succeeds());
  EXPECT_STREQ(text, "x");
  EXPECT_EQ(type, TERCEL_FLOAT32);
  EXPECT_THAT(std::vector(shape, shape + rank), ElementsAre(TERCEL_FREE_AXIS));
  ASSERT_THAT(tercel_model_axis_name(model, TERCEL_INPUT, 0, 0, &text), succeeds());
  EXPECT_STREQ(text, "n");
  ASSERT_THAT(tercel_model_describe(model, TERCEL_OUTPUT, 0, nullptr, &type, nullptr, &rank), succeeds());
  EXPECT_EQ(type, TERCEL_INT64);
  EXPECT_EQ(rank, TERCEL_UNKNOWN_RANK);
  ASSERT_THAT(tercel_model_describe(model, TERCEL_OPTIONAL_INPUT, 0, &text, nullptr, nullptr, nullptr), succeeds());
  EXPECT_STREQ(text, "offset");

  const float* scales = nullptr;
  const int32_t* zero_points = nullptr;
  ASSERT_THAT(tercel_model_quantization(model, TERCEL_OUTPUT, 1, &scales, &zero_points, &count, nullptr), succeeds());
  EXPECT_THAT(std::vector(scales, scales + count), ElementsAre(0.5F));
  EXPECT_THAT(std::vector(zero_points, zero_points + count), ElementsAre(0));
  ASSERT_THAT(tercel_model_quantization(model, TERCEL_OUTPUT, 2, nullptr, nullptr, &count, nullptr), succeeds());
  EXPECT_EQ(count, 0);

  ASSERT_THAT(tercel_model_metadata(model, "labels", &text, &count), succeeds());
  EXPECT_EQ(std::string(text, count), std::string("a\0b", 3));
  ASSERT_THAT(tercel_model_metadata(model, "author", &text, nullptr), succeeds());
  EXPECT_EQ(text, nullptr);
}

TEST_F(CApi, GivesOutputsOfRunTimeShapeThatOutliveTheSession) {
  tercel_model_free(std::exchange(model, nullptr));
  ASSERT_THAT(tercel_session_run(session, inputs, nullptr, &results), succeeds());
  tercel_session_free(std::exchange(session, nullptr));

  TercelType type = -1;
  const int64_t* shape = nullptr;
  int rank = 0;
  const void* data = nullptr;
  size_t size = 0;
  ASSERT_THAT(tercel_tensors_get(results, "found", &type, &shape, &rank, &data, &size), succeeds());
  EXPECT_EQ(type, TERCEL_INT64);
  EXPECT_THAT(std::vector(shape, shape + rank), ElementsAre(1, 2));
  ASSERT_EQ(size, 16);
  const auto* found = static_cast<const int64_t*>(data);
  EXPECT_THAT(std::vector(found, found + 2), ElementsAre(1, 3));
}

TEST_F(CApi, ReadsAndWritesTheCallersBuffers) {
  std::array<float, 5> y{9, 9, 9, 9, 9};
  ASSERT_THAT(tercel_tensors_borrow(buffers, "shifted", TERCEL_FLOAT32, &length, 1, y.data(), sizeof y), succeeds());
  ASSERT_THAT(tercel_session_prepare(session, inputs), succeeds());
  ASSERT_THAT(tercel_session_reset_state(session), succeeds());
  ASSERT_THAT(tercel_session_run_into(session, inputs, nullptr, buffers), succeeds());
  EXPECT_THAT(y, ElementsAre(0.5, 1.5, 0.5, 3.5, 9));

  x[0] = 5;
  const float offset = 10;
  ASSERT_THAT(tercel_tensors_borrow_const(inputs, "offset", TERCEL_FLOAT32, nullptr, 0, &offset, 4), succeeds());
  ASSERT_THAT(tercel_session_run_into(session, inputs, stop, buffers), succeeds());
  EXPECT_THAT(y, ElementsAre(15, 11, 10, 13, 9));
}

TEST_F(CApi, SavesPreparedWeightsInTheCacheFolder) {
  const std::filesystem::path folder = ::testing::TempDir() + "prepared " + std::to_string(std::random_device()());
  ASSERT_THAT(run_with("device.cache_folder", folder.string().c_str()), succeeds());
  EXPECT_FALSE(std::filesystem::exists(folder));
  EXPECT_THAT(tercel_session_save_prepared(nullptr, inputs), refuses("'session'"));
  EXPECT_THAT(tercel_session_save_prepared(session, nullptr), refuses("its shape must be given"));
  ASSERT_THAT(tercel_session_save_prepared(session, inputs), succeeds());
  EXPECT_EQ(std::filesystem::directory_iterator(folder)->path().extension(), ".weights");
  EXPECT_THAT(run_with("threads", "1"), succeeds());
  tercel_session_free(std::exchange(session, nullptr));
  std::filesystem::remove_all(folder);
}

TEST_F(CApi, RefusesWrongTensors) {
  const auto borrow = [&](TercelType type, int64_t extent, int rank, size_t size) {
    return tercel_tensors_borrow(buffers, "shifted", type, &extent, rank, x.data(), size);
  };
  EXPECT_THAT(borrow(TERCEL_FLOAT32, 4, 1, 15), refuses("'size' is 15, but 'shifted' is float32 [4], which needs 16"));
  EXPECT_THAT(borrow(99, 4, 1, 16), refuses("'type' is 99"));
  EXPECT_THAT(borrow(TERCEL_STRING, 4, 1, 16), refuses("a string tensor"));
  EXPECT_THAT(borrow(TERCEL_FLOAT32, 4, -1, 16), refuses("'rank' is -1"));
  EXPECT_THAT(borrow(TERCEL_FLOAT32, 4, 11, 16), refuses("'rank' is 11"));
  EXPECT_THAT(borrow(TERCEL_FLOAT32, TERCEL_FREE_AXIS, 1, 16), refuses("'shape' is [-1]"));
  EXPECT_THAT(borrow(TERCEL_FLOAT32, INT64_MAX, 1, 16), fails_with(TERCEL_ERROR_UNSUPPORTED, "limit"));
  EXPECT_THAT(tercel_tensors_get(buffers, "shifted", nullptr, nullptr, nullptr, nullptr, nullptr),
              refuses("no tensor 'shifted'"));

  ASSERT_THAT(borrow(TERCEL_FLOAT32, 3, 1, 16), succeeds());
  EXPECT_THAT(tercel_session_run_into(session, inputs, nullptr, buffers), refuses("output 'shifted' is float32 [3]"));
  ASSERT_THAT(borrow(TERCEL_INT32, 4, 1, 16), succeeds());
  EXPECT_THAT(tercel_session_run_into(session, inputs, nullptr, buffers), refuses("output 'shifted' is int32 [4]"));
  ASSERT_THAT(tercel_tensors_borrow_const(buffers, "shifted", TERCEL_FLOAT32, &length, 1, x.data(), 16), succeeds());
  EXPECT_THAT(tercel_session_run_into(session, inputs, nullptr, buffers), refuses("const"));
  ASSERT_THAT(tercel_tensors_borrow(inputs, "x", TERCEL_INT32, &length, 1, x.data(), 16), succeeds());
  EXPECT_THAT(tercel_session_run(session, inputs, nullptr, &results), refuses("input 'x' is int32"));
}

TEST_F(CApi, NamesANullOrOutOfRangeArgument) {
  TercelModel* new_model = model;
  TercelSession* new_session = session;
  const char* text = nullptr;
  size_t count = 0;
  EXPECT_THAT(tercel_model_load(nullptr, &new_model), refuses("tercel_model_load: the argument 'path' is null"));
  EXPECT_EQ(new_model, nullptr);
  EXPECT_THAT(tercel_model_load(TERCEL_DIGITS, nullptr), refuses("'model'"));
  EXPECT_THAT(tercel_model_from_bytes(nullptr, 1, &new_model), refuses("'bytes'"));
  EXPECT_THAT(tercel_model_count(nullptr, TERCEL_INPUT, &count), refuses("'model'"));
  EXPECT_THAT(tercel_model_count(model, TERCEL_INPUT, nullptr), refuses("'count'"));
  EXPECT_THAT(tercel_model_count(model, 3, &count), refuses("'role' is 3"));
  EXPECT_THAT(tercel_model_describe(model, TERCEL_INPUT, 1, &text, nullptr, nullptr, nullptr), refuses("'index' is 1"));
  EXPECT_THAT(tercel_model_axis_name(model, TERCEL_INPUT, 0, 1, &text), refuses("'axis' is 1"));
  EXPECT_THAT(tercel_model_axis_name(model, TERCEL_OUTPUT, 0, 0, &text), refuses("'axis' is 0"));
  EXPECT_THAT(tercel_model_axis_name(model, TERCEL_INPUT, 0, 0, nullptr), refuses("'name'"));
  EXPECT_THAT(tercel_model_metadata(model, nullptr, &text, nullptr), refuses("'key'"));
  EXPECT_THAT(tercel_model_metadata(model, "labels", nullptr, nullptr), refuses("'value'"));
  EXPECT_THAT(tercel_options_create(nullptr), refuses("'options'"));
  EXPECT_THAT(tercel_options_set(nullptr, "threads", "1"), refuses("'options'"));
  EXPECT_THAT(tercel_options_set(options, nullptr, "1"), refuses("'key'"));
  EXPECT_THAT(tercel_options_set(options, "threads", nullptr), refuses("'value'"));
  EXPECT_THAT(tercel_options_set_log(nullptr, nullptr, nullptr), refuses("'options'"));
  EXPECT_THAT(tercel_tensors_create(nullptr), refuses("'tensors'"));
  EXPECT_THAT(tercel_tensors_borrow(nullptr, "x", TERCEL_INT8, &length, 1, &x, 4), refuses("'tensors'"));
  EXPECT_THAT(tercel_tensors_borrow(inputs, nullptr, TERCEL_INT8, &length, 1, &x, 4), refuses("'name'"));
  EXPECT_THAT(tercel_tensors_borrow(inputs, "x", TERCEL_INT8, nullptr, 1, &x, 4), refuses("'shape'"));
  EXPECT_THAT(tercel_tensors_borrow(inputs, "x", TERCEL_INT8, &length, 1, nullptr, 4), refuses("'data'"));
  EXPECT_THAT(tercel_tensors_get(nullptr, "x", nullptr, nullptr, nullptr, nullptr, nullptr), refuses("'tensors'"));
  EXPECT_THAT(tercel_tensors_get(inputs, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr), refuses("'name'"));
  EXPECT_THAT(tercel_stop_create(nullptr), refuses("'stop'"));
  EXPECT_THAT(tercel_stop_request(nullptr), refuses("'stop'"));
  EXPECT_THAT(tercel_session_create(nullptr, nullptr, &new_session), refuses("'model'"));
  EXPECT_THAT(tercel_session_create(model, nullptr, nullptr), refuses("'session'"));
  EXPECT_THAT(tercel_session_reset_state(nullptr), refuses("'session'"));
  EXPECT_THAT(tercel_session_prepare(nullptr, inputs), refuses("'session'"));
  EXPECT_THAT(tercel_session_prepare(session, nullptr), refuses("'inputs'"));
  EXPECT_THAT(tercel_session_run(nullptr, inputs, nullptr, &results), refuses("'session'"));
  EXPECT_THAT(tercel_session_run(session, nullptr, nullptr, &results), refuses("'inputs'"));
  EXPECT_THAT(tercel_session_run(session, inputs, nullptr, nullptr), refuses("'outputs'"));
  EXPECT_THAT(tercel_session_run_into(nullptr, inputs, nullptr, buffers), refuses("'session'"));
  EXPECT_THAT(tercel_session_run_into(session, nullptr, nullptr, buffers), refuses("'inputs'"));
  EXPECT_THAT(tercel_session_run_into(session, inputs, nullptr, nullptr), refuses("'outputs'"));
}

TEST_F(CApi, SaysWhyAModelDoesNotLoad) {
  TercelModel* other = nullptr;
  EXPECT_THAT(tercel_model_load(TERCEL_DIGITS ".absent", &other), fails_with(TERCEL_ERROR_FILE, "digits.onnx.absent"));
  EXPECT_THAT(tercel_model_from_bytes("<html>", 6, &other), fails_with(TERCEL_ERROR_INVALID_MODEL, "HTML"));
  EXPECT_THAT(tercel_model_load(TERCEL_DIGITS, &other), succeeds());
  tercel_model_free(other);
}

TEST_F(CApi, AppliesOptions) {
  EXPECT_THAT(run_with("threads", "2"), succeeds());
  EXPECT_THAT(run_with("device.library", TERCEL_DIGITS ".absent"), succeeds());
  EXPECT_THAT(run_with("backends", "opencl"), succeeds());
  EXPECT_THAT(logged, HasSubstr("'opencl' cannot start"));
  EXPECT_THAT(run_with("strict", "true"), fails_with(TERCEL_ERROR_DEVICE, "'opencl' cannot start"));
  EXPECT_THAT(run_with("backends", "cpu,reference"), succeeds());
  EXPECT_THAT(run_with("memory_limit", "1"), fails_with(TERCEL_ERROR_MEMORY_LIMIT, "limit"));
  EXPECT_THAT(run_with("memory_limit", "0"), succeeds());
  EXPECT_THAT(run_with("disabled_mutators", "DeadNodeMutator,Mutant"), refuses("'Mutant'"));
  EXPECT_THAT(run_with("disabled_mutators", ""), succeeds());

  std::array<float, 4> reals{};
  x[0] = 1.2F;
  ASSERT_THAT(tercel_tensors_borrow(buffers, "steps", TERCEL_FLOAT32, &length, 1, &reals, sizeof reals), succeeds());
  EXPECT_THAT(run_with("float_io", "1"), succeeds());
  EXPECT_THAT(reals, ElementsAre(1, 1, 0, 3));
}

TEST_F(CApi, RefusesAWrongOptionAndKeepsTheOldValue) {
  EXPECT_THAT(tercel_options_set(options, "thread", "1"), refuses("no option 'thread'; the options are backends, "));
  for (const char* count : {"", "two", "-1", "1.5", "2 ", "9999x", "99999999999"}) {
    EXPECT_THAT(tercel_options_set(options, "threads", count), refuses("must be a whole number")) << count;
  }
  EXPECT_THAT(tercel_options_set(options, "device.tune", "yes"), refuses("'device.tune' is 'yes'"));
  EXPECT_THAT(tercel_options_set(options, "precision", "half"), refuses("such as float16"));
  EXPECT_THAT(tercel_options_set(options, "methods", "Conv=direct,Pool"), refuses("NAME=VALUE"));
  EXPECT_THAT(run_with("synthetic_type", ""), succeeds());
}

TEST_F(CApi, CancelsOnlyTheRunsThatWereGivenTheStop) {
  std::thread([&] { EXPECT_THAT(tercel_stop_request(stop), succeeds()); }).join();
  EXPECT_THAT(tercel_session_run(session, inputs, stop, &results), fails_with(TERCEL_ERROR_CANCELLED, "cancelled"));
  EXPECT_EQ(results, nullptr);
  EXPECT_THAT(tercel_session_run_into(session, inputs, stop, buffers), fails_with(TERCEL_ERROR_CANCELLED, "cancelled"));
  EXPECT_THAT(tercel_session_run(session, inputs, nullptr, &results), succeeds());
}

TEST_F(CApi, LetsNoExceptionOut) {
  // A synthetic type always draws a warning.
  const auto throw_number = [](void*, const char*) { throw 7; };
  const auto throw_bad_alloc = [](void*, const char*) { throw std::bad_alloc(); };
  ASSERT_THAT(tercel_options_set_log(options, throw_number, nullptr), succeeds());
  EXPECT_THAT(run_with("synthetic_type", "int8"), fails_with(TERCEL_ERROR_INTERNAL, "unknown type"));
  ASSERT_THAT(tercel_options_set_log(options, throw_bad_alloc, nullptr), succeeds());
  EXPECT_THAT(run_with("synthetic_type", "int8"), fails_with(TERCEL_ERROR_OUT_OF_MEMORY, "out of memory"));
}

TEST_F(CApi, KeepsALastErrorForEachThread) {
  ASSERT_THAT(tercel_stop_request(nullptr), refuses("'stop'"));
  std::thread([] {
    EXPECT_STREQ(tercel_last_error(), "");
    EXPECT_THAT(tercel_options_create(nullptr), refuses("'options'"));
  }).join();
  EXPECT_THAT(tercel_stop_request(stop), succeeds());
  EXPECT_THAT(tercel_last_error(), HasSubstr("'stop'"));
}

TEST_F(CApi, PassesStringsSequencesAndMaps) {
  const std::string bytes = model_of_containers();
  tercel_session_free(std::exchange(session, nullptr));
  tercel_model_free(std::exchange(model, nullptr));
  ASSERT_THAT(tercel_model_from_bytes(bytes.data(), bytes.size(), &model), succeeds());
  ASSERT_THAT(tercel_session_create(model, options, &session), succeeds());
  TercelContainer container = TERCEL_CONTAINER_NONE;
  TercelType key_type = TERCEL_FLOAT32;
  ASSERT_THAT(tercel_model_container(model, TERCEL_OUTPUT, 2, &container, &key_type, nullptr), succeeds());
  EXPECT_EQ(std::pair(container, key_type), (std::pair<int32_t, int32_t>(TERCEL_CONTAINER_MAP, TERCEL_STRING)));

  const int64_t two = 2;
  const char* const words[] = {"a\0b", "é"};
  const size_t sizes[] = {3, 2};
  ASSERT_THAT(tercel_tensors_set_strings(buffers, "words", &two, 1, words, sizes), succeeds());
  ASSERT_THAT(tercel_tensors_set_parts(buffers, "items", TERCEL_SEQUENCE, inputs), succeeds());
  TercelTensors* parts = nullptr;
  ASSERT_THAT(tercel_tensors_create(&parts), succeeds());
  EXPECT_THAT(tercel_tensors_set_strings(parts, "keys", &two, 1, words, nullptr), succeeds());
  EXPECT_THAT(tercel_tensors_set_parts(buffers, "scores", TERCEL_MAP, parts), refuses("values"));
  EXPECT_THAT(tercel_tensors_borrow_const(parts, "values", TERCEL_FLOAT32, &two, 1, x.data(), 8), succeeds());
  EXPECT_THAT(tercel_tensors_set_parts(buffers, "scores", TERCEL_MAP, parts), succeeds());
  tercel_tensors_free(parts);
  ASSERT_THAT(tercel_session_run(session, buffers, nullptr, &results), succeeds());

  const auto string_of = [](const TercelTensors* tensors, const char* name, size_t index) {
    const char* string = "";
    size_t size = 0;
    EXPECT_THAT(tercel_tensors_get_string(tensors, name, index, &string, &size), succeeds());
    return std::string(string, size);
  };
  EXPECT_EQ(string_of(results, "same", 0), std::string("a\0b", 3));
  const char* string = nullptr;
  EXPECT_THAT(tercel_tensors_get_string(results, "same", 2, &string, nullptr), refuses("2"));

  ASSERT_THAT(tercel_tensors_get_parts(results, "map", &parts), succeeds());
  EXPECT_EQ(string_of(parts, "keys", 1), "é");
  tercel_tensors_free(parts);

  ASSERT_THAT(tercel_tensors_get_parts(results, "list", &parts), succeeds());
  tercel_tensors_free(std::exchange(results, parts));
  const void* data = nullptr;
  ASSERT_THAT(tercel_tensors_get(parts, "0", nullptr, nullptr, nullptr, &data, nullptr), succeeds());
  EXPECT_TRUE(std::equal(x.begin(), x.end(), static_cast<const float*>(data)));
  ASSERT_THAT(tercel_tensors_name(parts, 1, &string), succeeds());
  EXPECT_EQ(string, nullptr);
}

}  // namespace
