// The released C and C++ APIs: the names that the README, docs/ and examples/ show. A line that has to change here is
// a break for users, and goes in CHANGELOG.md with its upgrade step.

#include <concepts>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tercel/builder.h"
#include "tercel/c_api.h"
#include "tercel/custom_operator.h"
#include "tercel/sdk/mutator.h"
#include "tercel/sdk/plugin.h"
#include "tercel/tercel.h"
#include "tercel/tflite.h"

namespace tercel::api_tests {
namespace {

using Names = std::vector<std::string>;

#define GIVES(call, ...) static_assert(std::convertible_to<decltype(call), __VA_ARGS__>)
#define IS(function, ...) static_assert(std::same_as<decltype(function), __VA_ARGS__>)

// Programs that were built against an earlier release call these, so their types and numbers are exact.
IS(tercel_version, const char*());
IS(tercel_last_error, const char*());
IS(tercel_model_load, int32_t(const char*, TercelModel**));
IS(tercel_model_from_bytes, int32_t(const void*, size_t, TercelModel**));
IS(tercel_model_free, void(TercelModel*));
IS(tercel_model_count, int32_t(const TercelModel*, int32_t, size_t*));
IS(tercel_model_describe, int32_t(const TercelModel*, int32_t, size_t, const char**, int32_t*, const int64_t**, int*));
IS(tercel_model_axis_name, int32_t(const TercelModel*, int32_t, size_t, int, const char**));
IS(tercel_model_quantization,
   int32_t(const TercelModel*, int32_t, size_t, const float**, const int32_t**, size_t*, int*));
IS(tercel_model_metadata, int32_t(const TercelModel*, const char*, const char**, size_t*));
IS(tercel_model_signature_key, int32_t(const TercelModel*, size_t, const char**));
IS(tercel_model_signature, int32_t(const TercelModel*, const char*, TercelModel**));
IS(tercel_options_create, int32_t(TercelOptions**));
IS(tercel_options_free, void(TercelOptions*));
IS(tercel_options_set, int32_t(TercelOptions*, const char*, const char*));
IS(tercel_options_set_log, int32_t(TercelOptions*, void (*)(void*, const char*), void*));
IS(tercel_tensors_create, int32_t(TercelTensors**));
IS(tercel_tensors_free, void(TercelTensors*));
IS(tercel_tensors_borrow, int32_t(TercelTensors*, const char*, int32_t, const int64_t*, int, void*, size_t));
IS(tercel_tensors_borrow_const,
   int32_t(TercelTensors*, const char*, int32_t, const int64_t*, int, const void*, size_t));
IS(tercel_tensors_get,
   int32_t(const TercelTensors*, const char*, int32_t*, const int64_t**, int*, const void**, size_t*));
IS(tercel_stop_create, int32_t(TercelStop**));
IS(tercel_stop_free, void(TercelStop*));
IS(tercel_stop_request, int32_t(TercelStop*));
IS(tercel_session_create, int32_t(const TercelModel*, const TercelOptions*, TercelSession**));
IS(tercel_session_signature, int32_t(const TercelSession*, const char*, TercelSession**));
IS(tercel_session_free, void(TercelSession*));
IS(tercel_session_prepare, int32_t(const TercelSession*, const TercelTensors*));
IS(tercel_session_run, int32_t(const TercelSession*, const TercelTensors*, const TercelStop*, TercelTensors**));
IS(tercel_session_run_into,
   int32_t(const TercelSession*, const TercelTensors*, const TercelStop*, const TercelTensors*));
IS(tercel_session_reset_state, int32_t(const TercelSession*));

template <typename Enum>
constexpr bool count_from_zero(std::initializer_list<Enum> values) {
  int next = 0;
  return std::ranges::all_of(values, [&](Enum value) { return static_cast<int>(value) == next++; });
}

static_assert(count_from_zero({TERCEL_OK, TERCEL_ERROR_FILE, TERCEL_ERROR_INVALID_MODEL, TERCEL_ERROR_UNSUPPORTED,
                               TERCEL_ERROR_INVALID_ARGUMENT, TERCEL_ERROR_MEMORY_LIMIT, TERCEL_ERROR_CANCELLED,
                               TERCEL_ERROR_INTERNAL, TERCEL_ERROR_DEVICE, TERCEL_ERROR_OUT_OF_MEMORY}));
static_assert(count_from_zero({TERCEL_FLOAT32, TERCEL_FLOAT16, TERCEL_BFLOAT16, TERCEL_FLOAT64, TERCEL_INT8,
                               TERCEL_UINT8, TERCEL_INT16, TERCEL_UINT16, TERCEL_INT32, TERCEL_UINT32, TERCEL_INT64,
                               TERCEL_UINT64, TERCEL_BOOL}));
static_assert(count_from_zero({TERCEL_INPUT, TERCEL_OUTPUT, TERCEL_OPTIONAL_INPUT}));
static_assert(TERCEL_FREE_AXIS == -1);
static_assert(TERCEL_UNKNOWN_RANK == -1);

// C++ programs are built again for a release, so a call need only compile and give what it did.
[[maybe_unused]] void running(const Model& model, const Session& session, const Tensor& tensor, const TensorMap& map,
                              const Error& error, ITensorHandle& handle, const std::stop_token& stop,
                              const std::vector<CustomOperator>& operators) {
  GIVES(Model::load("path"), Model);
  GIVES(Model::load("path", operators), Model);
  GIVES(model.signatures(), Names);
  GIVES(model.signature("key"), Model);
  GIVES(model.inputs(), std::vector<TensorSpec>);
  GIVES(model.outputs(), std::vector<TensorSpec>);
  GIVES(model.metadata(), std::map<std::string, std::string>);
  GIVES(model.has_state(), bool);
  GIVES(tflite_tables(model), TfliteTables);
  GIVES(with_resizable_inputs(model), Model);

  GIVES(Session(model), Session);
  GIVES(Session(model, {}), Session);
  GIVES(session.run(map), TensorMap);
  GIVES(session.run(map, stop), TensorMap);
  GIVES(session.run_into(map, map), void);
  GIVES(session.run_into(map, map, stop), void);
  GIVES(session.plan({{"x", {1, 2}}}), PlanReport);
  GIVES(session.profile(map), PlanReport);
  GIVES(session.prepare(), void);
  GIVES(session.prepare({{"x", {1, 2}}}), void);
  GIVES(session.reset_state(), void);
  GIVES(session.signature("key"), Session);
  GIVES(verify(model, {}, map), Verification);
  GIVES(list_devices(), DeviceList);
  GIVES(&error, const std::exception*);
  GIVES(error.kind(), ErrorKind);

  GIVES(Tensor(DataType::UInt8, {2, 3}), Tensor);
  GIVES(Tensor::borrow(DataType::Float32, tensor.shape(), tensor.values<float>().data()), Tensor);
  GIVES(Tensor::borrow(DataType::Float32, Shape{1}, tensor.mutable_values<float>().data()), Tensor);
  GIVES(Tensor::borrow(handle), Tensor);
  GIVES(TensorMap({{"x", tensor}}), TensorMap);
  GIVES(map.at("x"), const Tensor&);
}

[[maybe_unused]] void building(ModelBuilder& b, const Operand& x, const Tensor& tensor, const CustomNode& node) {
  GIVES(b.input("x", DataType::Float32, {kFreeAxis, 1}), Operand);
  GIVES(b.div(b.matmul(x, b.constant(tensor)), b.scalar(1)), Operand);
  GIVES(b.reshape(b.cast(b.softmax(b.relu(x)), DataType::Float32), {-1}), Operand);
  GIVES(b.apply(ConvolutionDescriptor(), {x, x}), Operand);
  GIVES(b.output("y", x), void);
  GIVES(b.build(), Model);
  GIVES(node.inputs.at(0), TensorInfo);
  GIVES(node.attribute<double>("name", 1.0), double);
  GIVES(node.input_values(0), Tensor);
}

/// Programs fill these with initializers, which must come in the order of the fields, so that order is a promise too.
[[maybe_unused]] std::tuple<SessionOptions, CustomOperator, CustomKernel> fields() {
  return {{.backends = Names(),
           .strict = true,
           .threads = 1,
           .memory_limit = SIZE_MAX,
           .plan_cache_size = SIZE_MAX,
           .disabled_mutators = Names(),
           .methods = {{"node", "method"}},
           .float_io = true,
           .synthetic_type = DataType::Int8,
           .log = [](std::string_view) {},
           .precision = DataType::Float16,
           .compact_weights = true,
           .device = {.name = "", .library = "", .cache_folder = "", .tune = true},
           .custom_backends = {std::shared_ptr<IBackend>()},
           .custom_mutators = {std::shared_ptr<IGraphMutator>()},
           .time_limit_ms = 1},
          {"domain", "name", [](const CustomNode&) { return CustomKernel(); }},
          {.outputs = {TensorInfo()}, .compute = [](std::span<const Tensor>, std::span<const Tensor>) {}}};
}

// A backend or a mutator needs no more than these, so a later release can add no pure virtual function.

struct ReleasedWorkload final : BaseWorkload<SoftmaxQueueDescriptor> {
  using BaseWorkload::BaseWorkload;
  void execute(IScheduler& scheduler) override {
    scheduler.parallel_for(0, [](int64_t, int) {});
  }
};

struct ReleasedBackend final : IBackend {
  std::string_view name() const override { return ""; }
  Answer offer(const Graph& graph, const Node& node, std::string_view /*method*/) const override {
    const auto* softmax = node.as<SoftmaxDescriptor>();
    if (softmax == nullptr || graph.info(node.inputs[0]).type != DataType::Float32) {
      return Refusal{"reason"};
    }
    return Offer{.method = "",
                 .scratch_bytes = 1,
                 .packings = {},
                 .strided_inputs = {0},
                 .strided_outputs = true,
                 .in_place_inputs = {0},
                 .make_workload = [parameters = *softmax](QueueDescriptor handles) {
                   return std::make_unique<ReleasedWorkload>(make_queue_descriptor(std::move(handles), parameters));
                 }};
  }
};

struct ReleasedMutator final : IGraphMutator {
  std::string_view name() const override { return ""; }
  MutatorStage stage() const override { return MutatorStage::Ir; }
  std::vector<Change> mutate(Graph& /*graph*/) const override { return {}; }
};

static_assert(!std::is_abstract_v<ReleasedBackend> && !std::is_abstract_v<ReleasedMutator>);

#undef GIVES
#undef IS

TEST(ReleasedApi, OptionsKeepTheirDefaults) {
  const SessionOptions options;
  EXPECT_EQ(options.backends, Names{"cpu"});
  EXPECT_EQ(options.precision, DataType::Float32);
  EXPECT_FALSE(options.strict || options.float_io || options.compact_weights || options.synthetic_type ||
               options.device.tune);
  EXPECT_EQ(options.threads, 0);
  EXPECT_EQ(options.memory_limit, 0U);
  EXPECT_EQ(options.time_limit_ms, 0U);
  EXPECT_EQ(options.plan_cache_size, 32U);
}

TEST(ReleasedApi, MutatorsKeepTheirNames) {
  EXPECT_THAT(mutator_names(), ::testing::IsSupersetOf({"ConstantFolding",
                                                        "DeadNodeMutator",
                                                        "IntegerArithmeticMutator",
                                                        "ActivationPatternMutator",
                                                        "NormalizationPatternMutator",
                                                        "AttentionPatternMutator",
                                                        "TransposeSinkingMutator",
                                                        "DuplicateNodeMutator",
                                                        "NodeFusionMutator",
                                                        "UnusedRowsMutator",
                                                        "SyntheticDataTypeMutator",
                                                        "GroupedConvolutionMutator",
                                                        "HalfPrecisionMutator",
                                                        "NodeExecutionMethodMutator",
                                                        "ChainMutator",
                                                        "SplitLayerSubTensorMutator",
                                                        "ReshapeSubTensorMutator",
                                                        "DepthConcatSubTensorMutator",
                                                        "SharedMemoryMutator",
                                                        "InPlaceOperationMutator"}));
}

TEST(ReleasedApi, COptionsKeepTheirKeys) {
  TercelOptions* options = nullptr;
  ASSERT_EQ(tercel_options_create(&options), TERCEL_OK);
  for (const char* key :
       {"backends", "strict", "threads", "memory_limit", "time_limit_ms", "plan_cache_size", "disabled_mutators",
        "float_io", "compact_weights", "device.name", "device.library", "device.cache_folder", "device.tune"}) {
    EXPECT_EQ(tercel_options_set(options, key, "1"), TERCEL_OK) << key;
  }
  for (const auto& [key, value] : {std::pair("methods", "a=b"), {"precision", "float16"}, {"synthetic_type", "int8"}}) {
    EXPECT_EQ(tercel_options_set(options, key, value), TERCEL_OK) << key;
  }
  tercel_options_free(options);
}

}  // namespace
}  // namespace tercel::api_tests
