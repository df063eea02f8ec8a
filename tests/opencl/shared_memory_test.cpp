// Sessions on a device that shares the host's memory.

#include <numeric>

#include "backends/opencl/driver.h"
#include "engine/built_model.h"
#include "opencl/test_runtime.h"
#include "tercel/cl/functions.h"

namespace tercel::testing {
namespace {

using ::testing::ElementsAre;

/// The OpenCL backend, but leaving Abs to the next one.
class WithoutAbs final : public IBackend {
 public:
  std::string_view name() const override { return "opencl"; }
  const IDevice* device() const override { return backend_->device(); }

  Answer offer(const Graph& graph, const Node& node, std::string_view method) const override {
    const auto* unary = node.as<ElementwiseUnaryDescriptor>();
    return unary != nullptr && unary->operation == UnaryOperation::Abs ? Refusal{"it is for the host"}
                                                                       : backend_->offer(graph, node, method);
  }

 private:
  std::shared_ptr<const IBackend> backend_ = opencl::test_runtime()->backend();
};

/// Any device can borrow, though one with memory of its own copies behind the scenes.
class OpenClSharedMemory : public ::testing::Test {
 protected:
  ~OpenClSharedMemory() override { driver_.device.shares_host_memory = really_shares_; }

  size_t bytes_copied_by(const std::function<void()>& action) const {
    const size_t before = driver_.transfers.copied_bytes();
    action();
    return driver_.transfers.copied_bytes() - before;
  }

  size_t bytes_copied_in_a_run(BuiltModel& model) const {
    EXPECT_TRUE(model.agrees_with_reference(options_));
    Engine engine = model.engine(options_);
    engine.prepare();
    return bytes_copied_by([&] { engine.run(model.random_inputs(1)); });
  }

  opencl::Driver& driver_ = opencl::Driver::of(*opencl::test_runtime());
  const bool really_shares_ = std::exchange(driver_.device.shares_host_memory, true);
  SessionOptions options_{.backends = {"opencl", "cpu"},
                          .strict = true,
                          .log = kQuiet.log,
                          .custom_backends = {std::make_shared<WithoutAbs>()}};
};

Value abs_on_host(Builder& b, const Value& x) {
  return b.unary(UnaryOperation::Abs, x);
}

TEST_F(OpenClSharedMemory, CopiesNoInputOutputOrValueThatCrossesUnlessAskedTo) {
  BuiltModel model({floats({2, 6})}, [](Builder& b, const Values& x) {
    return Values{b.reshape(b.neg(abs_on_host(b, b.neg(x[0]))), {12})};
  });
  EXPECT_EQ(bytes_copied_in_a_run(model), 0);
  EXPECT_THAT(model.operations(options_), ElementsAre("Unary", "Unary", "Unary"));
  options_.disabled_mutators = {"SharedMemoryMutator"};
  EXPECT_EQ(bytes_copied_in_a_run(model), 4 * 12 * sizeof(float));
}

TEST_F(OpenClSharedMemory, KernelsWriteTheHostsMemoryItself) {
  if (!really_shares_) {
    GTEST_SKIP() << "the device has memory of its own";
  }
  const auto& runtime = opencl::test_runtime();
  const CLTensor x(runtime, tensor_of<float>({3}, {1, 2, 3}));
  const Tensor y = tensor_of<float>({3}, {0, 0, 0});
  const auto borrower = runtime->make_borrower(floats({3}), /*writes=*/true);
  CLTensor lent(floats({3}), dynamic_cast<const CLTensor&>(borrower->tensor()), 0, 3);
  CLElementwiseUnaryLayer negation;
  negation.configure({&x}, {&lent}, {.operation = UnaryOperation::Neg});
  borrower->borrow(y.mutable_data());
  negation.run();
  runtime->wait();
  EXPECT_THAT(values_of(y), ElementsAre(-1, -2, -3));  // Before it is given back, so no copy can have brought them.
  borrower->give_back();
  runtime->wait();
  EXPECT_EQ(lent.buffer(), nullptr);
}

TEST_F(OpenClSharedMemory, NeitherSideOverwritesWhatTheOtherStillNeeds) {
  BuiltModel model(
      {floats({2, 8})},
      [](Builder& b, const Values& x) {
        const Value from_device = b.neg(x[0]);
        const Value from_host = abs_on_host(b, from_device);
        const Value joined = b.concat(Values{b.neg(from_host), from_device}, 0);
        const Value later = b.add(abs_on_host(b, from_host), x[0]);
        return Values{b.neg(abs_on_host(b, joined)), b.mul(later, later), from_host};
      },
      3);
  EXPECT_TRUE(model.agrees_with_reference(options_));
}

TEST_F(OpenClSharedMemory, CopiesAValueThatIsPartOfALargerBufferOnTheDevice) {
  BuiltModel model({floats({2, 8})}, [](Builder& b, const Values& x) {
    return Values{b.neg(b.concat(Values{abs_on_host(b, x[0]), b.neg(x[0])}, 0))};
  });
  EXPECT_EQ(bytes_copied_in_a_run(model), 16 * sizeof(float));
}

TEST_F(OpenClSharedMemory, CopiesOnlyACallersMemoryThatIsMisaligned) {
  BuiltModel model({floats({3})}, [](Builder& b, const Values& x) { return Values{b.neg(b.mul(x[0], x[0]))}; });
  Engine engine = model.engine(options_);
  for (const size_t shift : {0, 1, 4, 3}) {
    alignas(16) std::array<float, 16> memory{};
    const auto at = [&](size_t first) { return Tensor::borrow(DataType::Float32, {3}, &memory[first]); };
    std::iota(&memory[shift], &memory[shift + 3], 1);
    const size_t copied = bytes_copied_by([&] { engine.run_into({{"x0", at(shift)}}, {{"y0", at(8 + shift)}}); });
    EXPECT_EQ(copied == 0, shift % 4 == 0);
    EXPECT_THAT(values_of(at(shift)), ElementsAre(1, 2, 3));
    EXPECT_THAT(values_of(at(8 + shift)), ElementsAre(-1, -4, -9));
  }
}

TEST_F(OpenClSharedMemory, AnOutputThatIsAlsoAnInputOutlivesTheCallersArray) {
  BuiltModel model({floats({3})}, [](Builder&, const Values& x) { return x; });
  Engine engine = model.engine(options_);
  std::vector<Tensor> results;
  for (const float value : {1.0F, 2.0F}) {
    std::vector<float> array(3, value);
    results.push_back(engine.run({{"x0", Tensor::borrow(DataType::Float32, {3}, array.data())}}).at("y0"));
    std::ranges::fill(array, -1);
  }
  EXPECT_THAT(values_of(results[0]), ElementsAre(1, 1, 1));
  EXPECT_THAT(values_of(results[1]), ElementsAre(2, 2, 2));
}

}  // namespace
}  // namespace tercel::testing
