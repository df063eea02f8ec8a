// Sessions on the OpenCL backend.

#include <future>

#include "backends/opencl/driver.h"
#include "engine/built_model.h"
#include "opencl/test_runtime.h"
#include "tercel/cl/tensor.h"

namespace tercel::testing {
namespace {

SessionOptions on_runtime(const std::shared_ptr<CLRuntime>& runtime) {
  return {.backends = {"opencl"}, .strict = true, .custom_backends = {runtime->backend()}};
}

Values small_network(Builder& b, const Values& x) {
  const Value features = conv_nchw(b, b.relu(conv_nchw(b, x[0], 16, {.kernel = 3})), 16, {.kernel = 3, .groups = 16});
  const Value gate = b.unary(UnaryOperation::Sigmoid, b.reduce(ReduceOperation::Mean, features, 0b1100, true));
  return {b.softmax(conv_nchw(b, b.mul(features, gate), 10), 1)};
}

TEST(OpenClSession, BuildsNoProgramForANewShape) {
  BuiltModel model({floats({kFreeAxis, 8, kFreeAxis, kFreeAxis})}, small_network);
  const auto runtime = CLRuntime::on_queue(opencl::test_runtime()->queue(), {.cache_folder = "/dev/null"});
  Engine engine = model.engine(on_runtime(runtime));
  engine.run({{"x0", random_tensor({1, 8, 6, 6}, 1)}});
  const int built = opencl::Driver::of(*runtime).programs.build_count();
  EXPECT_LE(built, 6);
  for (const Shape& shape : {Shape{3, 8, 37, 21}, Shape{1, 8, 1, 2}, Shape{1, 8, 6, 6}, Shape{2, 8, 64, 64}}) {
    const TensorMap inputs{{"x0", random_tensor(shape, 2)}};
    EXPECT_THAT(values_of(engine.run(inputs).at("y0")),
                ::testing::Pointwise(::testing::FloatNear(1e-5F), values_of(model.engine().run(inputs).at("y0"))));
  }
  EXPECT_EQ(opencl::Driver::of(*runtime).programs.build_count(), built);
}

TEST(OpenClSession, FusesADepthwiseConvolutionOnlyWhereALaunchCostsMore) {
  const auto runtime = CLRuntime::on_queue(opencl::test_runtime()->queue(), {.cache_folder = "/dev/null"});
  opencl::Driver::of(*runtime).device.has_local_memory = true;
  BuiltModel model({floats({kFreeAxis, 16, 8, 8})}, [](Builder& b, const Values& x) {
    return Values{conv_nchw(b, b.relu(conv_nchw(b, x[0], 16, {.kernel = 3, .groups = 16})), 8)};
  });
  Engine engine = model.engine(on_runtime(runtime));
  const auto chains = [&](int64_t batch) {
    return std::ranges::count(engine.plan({{"x0", {batch, 16, 8, 8}}}).workloads, "Region", &WorkloadReport::op);
  };
  EXPECT_EQ(chains(1), 1);
  EXPECT_EQ(chains(100'000), 0);
}

TEST(OpenClSession, ChoosesWinogradOnlyWhereItPaysAndWeightsMayGrow) {
  const opencl::PretendedComputeUnits pretence(100);
  BuiltModel model({floats({kFreeAxis, 8, 8, 128})},
                   [](Builder& b, const Values& x) { return Values{conv(b, x[0], 128, {.kernel = 3})}; });
  const auto uses_winograd = [&](int64_t batch, bool compact_weights) {
    SessionOptions options = on_runtime(opencl::test_runtime());
    options.custom_backends = {opencl::test_runtime()->backend(compact_weights)};
    const PlanReport plan = model.engine(options).plan({{"x0", {batch, 8, 8, 128}}});
    return std::ranges::count(plan.workloads, "winograd4", &WorkloadReport::method) == 1;
  };
  EXPECT_TRUE(uses_winograd(64, false));
  EXPECT_FALSE(uses_winograd(64, true));
  EXPECT_FALSE(uses_winograd(1, false));

  Engine engine = model.engine(on_runtime(opencl::test_runtime()));
  const opencl::Programs& programs = opencl::Driver::of(*opencl::test_runtime()).programs;
  engine.prepare({{"x0", {1, 8, 8, 128}}});
  const int built = programs.build_count();
  engine.prepare({{"x0", {64, 8, 8, 128}}});
  EXPECT_EQ(programs.build_count(), built);
}

TEST(OpenClSession, ProfilesOnTheDevicesOwnClock) {
  BuiltModel model({floats({1, 8, 9, 9})}, small_network);
  const PlanReport report = model.engine(on_runtime(opencl::test_runtime())).profile(model.random_inputs(1));
  EXPECT_THAT(report.workloads, ::testing::Each(::testing::Field(&WorkloadReport::seconds, ::testing::Gt(0))));
  EXPECT_EQ(opencl::test_runtime()->time([] {}), 0);
}

TEST(OpenClTransfers, DeliverThroughPinnedMemoryAndPastItsEnd) {
  const opencl::Driver& driver = opencl::Driver::of(*opencl::test_runtime());
  opencl::Transfers transfers(driver.api, driver.context.get(), driver.queue, /*pins=*/true);
  for (const int64_t count : {3, 300'000, 600'000, 5}) {
    const Tensor values = random_tensor({count}, count);
    const CLTensor tensor(opencl::test_runtime(), floats({count}));
    std::vector<float> back(count);
    transfers.upload(values.data(), tensor.buffer(), 0, values.byte_size());
    transfers.download(tensor.buffer(), 0, values.byte_size(), back.data());
    transfers.wait();
    EXPECT_TRUE(std::ranges::equal(back, values.values<float>()));
  }
}

TEST(OpenClSession, RunsOnTheCallersContextQueueAndBuffers) {
  const opencl::Api& api = opencl::load_api("");
  cl_device_id device = opencl::test_runtime()->device_id();
  const auto context =
      opencl::create("", api.clReleaseContext, api.clCreateContext, nullptr, 1, &device, nullptr, nullptr);
  const auto queue = opencl::create("", api.clReleaseCommandQueue, api.clCreateCommandQueue, context.get(), device, 0);
  const auto buffer =
      opencl::create("", api.clReleaseMemObject, api.clCreateBuffer, context.get(), CL_MEM_READ_WRITE, 64, nullptr);
  const auto runtime = CLRuntime::on_queue(queue.get(), {.cache_folder = "/dev/null"});
  BuiltModel model({floats({3})}, [](Builder& b, const Values& x) { return Values{b.mul(b.neg(x[0]), x[0])}; });
  Engine engine = model.engine(on_runtime(runtime));

  std::array<float, 16> values{1, 2, 3, 4, 5, 6};
  ASSERT_EQ(api.clEnqueueWriteBuffer(queue.get(), buffer.get(), CL_FALSE, 0, 64, values.data(), 0, nullptr, nullptr),
            CL_SUCCESS);
  for (const size_t offset : {0, 12}) {
    CLTensor input(runtime, floats({3}), buffer.get(), offset);
    CLTensor output(runtime, floats({3}), buffer.get(), offset + 28);
    engine.run_into({{"x0", Tensor::borrow(input)}}, {{"y0", Tensor::borrow(output)}});
  }
  ASSERT_EQ(api.clEnqueueReadBuffer(queue.get(), buffer.get(), CL_TRUE, 0, 64, values.data(), 0, nullptr, nullptr),
            CL_SUCCESS);
  EXPECT_THAT(values, ::testing::ElementsAre(1, 2, 3, 4, 5, 6, 0, -1, -4, -9, -16, -25, -36, 0, 0, 0));
  EXPECT_TRUE(fails_with([&] { CLTensor(opencl::test_runtime(), floats({3}), buffer.get()); },
                         ErrorKind::InvalidArgument, {"context"}));
}

TEST(OpenClSession, GivesEachOfSeveralThreadsItsOwnAnswerWithTheSameBits) {
  BuiltModel model({floats({1, 8, 9, 9})}, small_network);
  Engine engine = model.engine(on_runtime(opencl::test_runtime()));
  const auto answer = [&](uint32_t seed) { return values_of(engine.run(model.random_inputs(seed)).at("y0")); };
  std::vector<std::future<bool>> threads(4);
  for (uint32_t seed = 0; seed < threads.size(); ++seed) {
    threads[seed] = std::async(std::launch::async, [&, seed, expected = answer(seed)] {
      return std::ranges::all_of(std::array<int, 20>(), [&](int) { return answer(seed) == expected; });
    });
  }
  for (std::future<bool>& thread : threads) {
    EXPECT_TRUE(thread.get());
  }
}

TEST(OpenClSession, ReportsAnIndexOutOfRangeAndStaysUsable) {
  BuiltModel model({floats({3}), {DataType::Int64, {1}}},
                   [](Builder& b, const Values& x) { return Values{b.gather(x[0], x[1], 0)}; });
  Engine engine = model.engine(on_runtime(opencl::test_runtime()));
  const auto pick = [&](int64_t index) {
    return values_of(
        engine.run({{"x0", tensor_of<float>({3}, {5, 6, 7})}, {"x1", tensor_of<int64_t>({1}, {index})}}).at("y0"));
  };
  EXPECT_TRUE(
      fails_with([&] { pick(int64_t{1} << 32); }, ErrorKind::InvalidModel, {"node 'test'", "index 4294967296"}));
  EXPECT_THAT(pick(-1), ::testing::ElementsAre(7));
}

TEST(OpenClSession, FreesItsMemory) {
  const opencl::PretendedComputeUnits pretence(1);  // Split-K has a table of counters, which no plan counts.
  const opencl::Driver& driver = opencl::Driver::of(*opencl::test_runtime());
  const uint64_t before = driver.allocated_bytes;
  BuiltModel model({floats({1, 8, 9, 9})}, small_network);
  {
    Engine engine = model.engine(on_runtime(opencl::test_runtime()));
    engine.prepare();
    const PlanReport plan = engine.plan();
    EXPECT_EQ(driver.allocated_bytes - before, plan.arena_bytes + plan.weight_bytes);
  }
  EXPECT_EQ(driver.allocated_bytes, before);
}

}  // namespace
}  // namespace tercel::testing
