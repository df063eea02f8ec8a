// Tuning that users have stored must still apply after an upgrade. The keys here are those that earlier versions
// stored.

#include <cstdint>
#include <optional>
#include <vector>

#include "backends/opencl/launch_plan.h"
#include "backends/opencl/tuner.h"
#include "engine/built_model.h"
#include "opencl/test_runtime.h"

namespace tercel::testing {
namespace {

using opencl::Method;
using ::testing::ElementsAre;

/// Of each launch of the operation on an H100, whichever device is present.
std::vector<uint64_t> tuning_keys(const Descriptor& descriptor, const std::vector<TensorInfo>& inputs,
                                  std::optional<Method> method = {}) {
  opencl::Device device = opencl::Driver::of(*opencl::test_runtime()).device;
  device.compute_units = 132;
  device.largest_group = 1024;
  device.local_bytes = 48 << 10;
  device.has_local_memory = device.takes_ptx = true;
  device.has_warpgroups = false;

  std::vector<const TensorInfo*> given;
  given.reserve(inputs.size());
  for (const TensorInfo& input : inputs) {
    given.push_back(&input);
  }
  const TensorInfo output = infer_outputs(descriptor, given).front();
  using Kind = opencl::Operand::Kind;
  const opencl::LaunchPlan plan(device, descriptor, dense_operands(Kind::Input, given), {{Kind::Output, 0, output}},
                                method);
  std::vector<uint64_t> keys;
  keys.reserve(plan.launches.size());
  for (const opencl::Launch& launch : plan.launches) {
    keys.push_back(tuning_key(launch.where_aligned.empty() ? launch : launch.where_aligned.front()));
  }
  return keys;
}

TEST(OpenClTuningKeys, OfLayersAreThoseOfEarlierVersions) {
  const ConvolutionDescriptor dense{.window = Window(2, {.kernel = 3})};
  const ConvolutionDescriptor depthwise{.window = Window(2, {.kernel = 3}), .groups = 64};
  const TensorInfo x = floats({32, 30, 30, 64});
  const TensorInfo weights = floats({64, 3, 3, 64});
  EXPECT_THAT(tuning_keys(dense, {x, weights}), ElementsAre(8805593757238158257U, 10798175264666157294U));
  EXPECT_THAT(tuning_keys(dense, {{DataType::Float16, x.shape}, {DataType::Float16, weights.shape}}),
              ElementsAre(11589749793103168932U, 9993308018255276322U));
  EXPECT_THAT(tuning_keys(dense, {x, weights}, Method::Blocks),
              ElementsAre(18270855995749224114U, 17626455228263248956U));
  EXPECT_THAT(tuning_keys(dense, {x, weights}, Method::Winograd4),
              ElementsAre(16719411353624424507U, 9770964985303742424U, 9810360764195079516U, 16506621287215365662U));
  EXPECT_THAT(tuning_keys(depthwise, {x, floats({64, 3, 3, 1})}),
              ElementsAre(16071758463760821289U, 16516216273975016623U));
}

TEST(OpenClTuningKeys, OfOtherOperationsAreThoseOfEarlierVersions) {
  const TensorInfo x = floats({32, 30, 30, 64});
  EXPECT_THAT(tuning_keys(PoolingDescriptor{.window = Window(2, {.kernel = 3})}, {x}),
              ElementsAre(1573044287322363115U));
  EXPECT_THAT(tuning_keys(ElementwiseUnaryDescriptor{.operation = UnaryOperation::Silu}, {x}),
              ElementsAre(3473580658224676642U));
  EXPECT_THAT(tuning_keys(ElementwiseBinaryDescriptor{}, {x, x}), ElementsAre(16262663181937034991U));
  EXPECT_THAT(tuning_keys(CopyDescriptor{}, {x}), ElementsAre(10811246827055051409U));
}

}  // namespace
}  // namespace tercel::testing
