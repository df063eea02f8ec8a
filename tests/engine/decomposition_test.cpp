#include <algorithm>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "backends/cpu/cpu_backend.h"
#include "backends/cpu/kernels/kernels.h"
#include "engine/built_model.h"
#include "graph/composites/attention.h"

namespace tercel::testing {
namespace {

/// Has the CPU's kernels for the operations that `takes` picks, and declines the rest.
class PickyBackend final : public IBackend {
 public:
  explicit PickyBackend(std::function<bool(const Descriptor&)> takes) : takes_(std::move(takes)) {}

  std::string_view name() const override { return "picky"; }
  Answer offer(const Graph& graph, const Node& node, std::string_view method) const override {
    return takes_(node.descriptor) ? cpu_.offer(graph, node, method) : Refusal{"not that"};
  }

 private:
  std::function<bool(const Descriptor&)> takes_;
  cpu::CpuBackend cpu_{*cpu::available_kernels().front(), 1};
};

/// Each workload as "operation on backend", for a session that prefers a PickyBackend. It also checks the results.
std::vector<std::string> placed_with(BuiltModel& model, std::function<bool(const Descriptor&)> takes) {
  SessionOptions options = kQuiet;
  options.threads = 1;
  options.backends = {"picky"};
  options.custom_backends = {std::make_shared<PickyBackend>(std::move(takes))};
  EXPECT_TRUE(model.agrees_with_reference(options));
  std::vector<std::string> placed;
  for (const WorkloadReport& workload : model.plan(options).workloads) {
    placed.push_back(workload.op + " on " + workload.backend);
  }
  return placed;
}

bool is_simple_operation(const Descriptor& descriptor) {
  return !descriptor.is_composite();
}

Values grouped_attention(Builder& b, const Values& x) {
  return {attend(b, {.queries = x[0], .keys = x[1], .values = x[1], .mask = random_constant(b, {5})})};
}

TEST(DecompositionMutator, GivesThePartsToABackendThatTakesTheirProducts) {
  BuiltModel model({floats({2, 4, 3, 8}), floats({2, 2, 5, 8})}, grouped_attention);
  const auto placed = placed_with(model, [](const Descriptor& part) { return part.is<MatMulDescriptor>(); });
  EXPECT_EQ(std::ranges::count(placed, "MatMul on picky"), 2);
  EXPECT_THAT(placed, ::testing::Contains("Softmax on cpu"));
}

TEST(DecompositionMutator, KeepsACompositeWholeForALaterKernelIfTheWorkWouldLandThereAnyway) {
  BuiltModel model({floats({2, 4, 3, 8}), floats({2, 2, 5, 8})}, grouped_attention);
  EXPECT_THAT(placed_with(model, [](const Descriptor& part) { return part.is<SoftmaxDescriptor>(); }),
              ::testing::ElementsAre("Attention on cpu"));
}

TEST(DecompositionMutator, DecomposesTheCompositesInADecomposition) {
  BuiltModel model({floats({2, 6, 5})}, [](Builder& b, const Values& x) {
    return Values{
        b.apply(GroupNormalizeDescriptor{.groups = 2}, {x[0], random_constant(b, {6}), random_constant(b, {6}, 2)})};
  });
  EXPECT_THAT(model.operations(), ::testing::Contains("Normalize"));
  EXPECT_THAT(placed_with(model, is_simple_operation), ::testing::Each(::testing::EndsWith(" on picky")));
}

TEST(DecompositionMutator, FindsHeadsThatAreStridedInTheirInput) {
  // Each of 3 rows holds two heads of queries, one of keys and one of values.
  AttentionDescriptor attention{.heads = 2, .queries = 3, .keys = 3, .key_size = 4, .value_size = 4};
  attention.layouts = {{{0, 0, 4, 16}, {8, 0, 4, 16, 2}, {12, 0, 0, 16}}};
  attention.output_order = {0, 2, 1, 3};
  BuiltModel model({floats({3, 16})}, [&](Builder& b, const Values& x) {
    return Values{b.apply(attention, {x[0], x[0], x[0]})};
  });
  EXPECT_TRUE(model.agrees_with_reference());
  EXPECT_THAT(placed_with(model, is_simple_operation), ::testing::Each(::testing::EndsWith(" on picky")));
}

}  // namespace
}  // namespace tercel::testing
