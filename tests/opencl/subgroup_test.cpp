// Reductions on a driver that has subgroups.

#include "backends/opencl/driver.h"
#include "engine/built_model.h"
#include "opencl/test_runtime.h"

namespace tercel::testing {
namespace {

/// As on a GPU, where work items share a reduction. Any warning fails the test, since plain kernels would stand in.
SessionOptions reducing_with(opencl::Shuffles shuffles) {
  const auto runtime = CLRuntime::on_queue(opencl::test_runtime()->queue(), {.cache_folder = "/dev/null"});
  opencl::Device& device = opencl::Driver::of(*runtime).device;
  device.has_local_memory = true;
  device.shuffles = shuffles;
  return {.backends = {"opencl"},
          .strict = true,
          .log = [](std::string_view line) { ADD_FAILURE() << line; },
          .custom_backends = {runtime->backend()}};
}

Values each_kind_of_reduction(Builder& b, const Values& x) {
  const Value sum = b.add(x[0], x[1]);
  return {b.apply(SoftmaxDescriptor{.axis = 0}, {x[0]}),      b.apply(SoftmaxDescriptor{.axis = 1}, {x[0]}),
          b.apply(NormalizeDescriptor{.axes = 0b10}, {x[0]}), b.apply(NormalizeDescriptor{.axes = 0b10}, {sum}),
          b.reduce(ReduceOperation::Max, x[0], 0b10, true),   b.reduce(ReduceOperation::Sum, x[0], 0b01, true)};
}

TEST(OpenClSubgroups, GiveTheBitsOfTheTreeInLocalMemory) {
  const opencl::Shuffles offered = opencl::Driver::of(*opencl::test_runtime()).device.shuffles;
  if (offered == opencl::Shuffles::None) {
    GTEST_SKIP() << "the driver has no subgroups";
  }
  const SessionOptions shuffling = reducing_with(offered);
  const SessionOptions plain = reducing_with(opencl::Shuffles::None);
  for (const Shape& shape : {Shape{3, 5}, Shape{37, 20}, Shape{197, 768}, Shape{2, 9001}, Shape{1500, 12}}) {
    BuiltModel model({floats(shape), floats(shape)}, each_kind_of_reduction, 6);
    const TensorMap inputs = model.random_inputs(1);
    const TensorMap expected = model.engine(plain).run(inputs);
    for (const auto& [name, output] : model.engine(shuffling).run(inputs)) {
      EXPECT_EQ(values_of(output), values_of(expected.at(name))) << name << " of " << to_string(shape);
    }
  }
}

}  // namespace
}  // namespace tercel::testing
