// Caches whose memory is smaller than their shape, and caches that are written in place.

#include <deque>
#include <map>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "backends/cpu/cpu_backend.h"
#include "backends/cpu/kernel_sets.h"
#include "backends/reference/reference_backend.h"
#include "graph/definitions/cache_bytes.h"
#include "operators/workload_runner.h"

namespace tercel::operator_tests {
namespace {

cpu::CpuBackend cache_test_cpu() {
  return {*cpu::available_kernels().front(), 1};
}

/// Runs a case that is planned with `capacities` for some inputs, on guarded memory of just the size that it has.
Tensor run_with_pitches(const IBackend& backend, const OperatorCase& test, const std::map<size_t, Shape>& capacities,
                        const Shape& output) {
  OperatorCase planned = test;
  for (const auto& [input, shape] : capacities) {
    planned.inputs[input] = Tensor(DataType::Float32, shape);
  }
  const CaseGraph graph(planned, /*constant_operands=*/false);
  Offer offer = std::get<Offer>(graph.ask(backend, ""));
  std::deque<PassthroughTensorHandle> handles;
  offer.make_workload = [&, make = offer.make_workload](QueueDescriptor queue) {
    for (const auto& [input, shape] : capacities) {
      queue.inputs[input] =
          &handles.emplace_back(TensorInfo{DataType::Float32, shape}, const_cast<void*>(queue.inputs[input]->map()));
    }
    queue.outputs[0] = &handles.emplace_back(graph.outputs()[0], queue.outputs[0]->map_for_writing());
    return make(std::move(queue));
  };
  return run_offer(offer, test.inputs, {{DataType::Float32, output}}, {}).front();
}

Tensor scalar_length(int64_t value) {
  return int64s({}, {value});
}

TEST(CacheUpdate, RefusesShiftsOrWrapsWhatPassesTheEnd) {
  const auto updated = [](CacheOverflow overflow, int64_t start) {
    return numbers_in(reference_output(CacheUpdateDescriptor{.extent = 5, .overflow = overflow, .fill = 9},
                                       {counting({3}), floats({2}, {7, 8}), int64s({1}, {start})}));
  };
  using testing::ElementsAre;
  EXPECT_THAT(updated(CacheOverflow::Refuse, 2), ElementsAre(0, 1, 7, 8, 9));
  EXPECT_THAT(updated(CacheOverflow::Shift, 4), ElementsAre(0, 1, 2, 7, 8));
  EXPECT_THAT(updated(CacheOverflow::Shift, -3), ElementsAre(7, 8, 2, 9, 9));
  EXPECT_THAT(updated(CacheOverflow::Wrap, 9), ElementsAre(8, 1, 2, 9, 7));
  EXPECT_THAT(reference_error(CacheUpdateDescriptor{.extent = 5, .name = "input 'past'"},
                              {counting({3}), floats({2}, {7, 8}), int64s({1}, {4})}),
              testing::HasSubstr("the cache in input 'past' is full"));
}

TEST(CacheUpdate, TouchesNothingPastItsLengthsAndPitches) {
  const OperatorCase test{
      .descriptor = CacheUpdateDescriptor{.axis = 1, .extent = 65},
      .inputs = {floats({2, 3, 1}, {1, 2, -1, 3, 4, -1}), floats({2, 1, 1}, {7, 8}), int64s({1}, {2}), scalar_length(2),
                 scalar_length(3), scalar_length(3), scalar_length(4)}};
  const Tensor expected = floats({2, 4, 1}, {1, 2, 7, kNan, 3, 4, 8, kNan});  // The runner's memory starts as NaN.
  EXPECT_EQ(difference(run_with_pitches(reference::ReferenceBackend(), test, {{0, {2, 64, 1}}}, {2, 4, 1}), expected),
            "");
  EXPECT_EQ(difference(run_with_pitches(cache_test_cpu(), test, {{0, {2, 64, 1}}}, {2, 4, 1}), expected), "");
}

TEST(CacheUpdate, InPlaceWritesOnlyTheNewPositionsAndCanPutBackTheOldOnes) {
  const OperatorCase test{.descriptor = CacheUpdateDescriptor{.axis = 1, .extent = 4, .overflow = CacheOverflow::Wrap},
                          .inputs = {counting({2, 4, 1}), counting({2, 2, 1}, 10), int64s({2}, {1, 3})}};
  const Offer offer = std::get<Offer>(CaseGraph(test, /*constant_operands=*/false).ask(cache_test_cpu(), ""));
  ASSERT_TRUE(offer.in_place_inputs.contains(0));
  std::deque<PassthroughTensorHandle> handles;
  for (const std::optional<Tensor>& input : test.inputs) {
    handles.emplace_back(info_of(*input), input->mutable_data());
  }
  const auto workload = offer.make_workload({{&handles[0], &handles[1], &handles[2]}, {&handles[0]}});
  SerialScheduler scheduler;
  const int64_t before = cache_bytes_written;
  workload->execute(scheduler);
  EXPECT_EQ(cache_bytes_written - before, 4 * int64_t{sizeof(float)});
  EXPECT_THAT(numbers_in(*test.inputs[0]), testing::ElementsAre(0, 10, 11, 3, 13, 5, 6, 12));

  std::ranges::fill(test.inputs[2]->mutable_values<int64_t>(), 0);  // Later steps reuse the memory of the starts.
  workload->roll_back();
  EXPECT_EQ(difference(*test.inputs[0], counting({2, 4, 1})), "");
}

TEST(PitchedAttention, GivesTheBitsOfTheSameKeysAtTheirExactShape) {
  constexpr int64_t kLength = 300;
  CaseList list;
  for (const int64_t queries : {1, 21}) {
    const auto causal_attention = [&](int64_t keys) {
      AttentionDescriptor attention{.batch = 2,
                                    .heads = 4,
                                    .queries = queries,
                                    .keys = keys,
                                    .key_size = 5,
                                    .value_size = 5,
                                    .window = {.after = 0}};
      const HeadLayout cache{0, 10 * keys, 5 * keys, 5, 2};
      attention.layouts = {{{0, 20 * queries, 5 * queries, 5}, cache, cache}};
      return attention;
    };
    const OperatorCase exact{
        .descriptor = causal_attention(kLength),
        .inputs = {list.random({2, 4, queries, 5}), list.random({2, 2, kLength, 5}), list.random({2, 2, kLength, 5})}};
    const Tensor padded_values =
        reference_output(CacheUpdateDescriptor{.axis = 2, .extent = kLength + 7, .fill = kNan}, {exact.inputs[2]});
    OperatorCase pitched{.descriptor = causal_attention(2048),
                         .inputs = {exact.inputs[0], exact.inputs[1], padded_values, std::nullopt,
                                    int64s({1}, {kLength}), scalar_length(kLength), scalar_length(kLength + 7)}};
    const std::map<size_t, Shape> capacities{{1, {2, 2, 2048, 5}}, {2, {2, 2, 2048, 5}}};
    const Shape output{2, 4, queries, 5};
    EXPECT_TRUE(same_bits(run_with_pitches(cache_test_cpu(), pitched, capacities, output),
                          run_with_pitches(cache_test_cpu(), exact, {}, output)));
    EXPECT_EQ(difference(run_with_pitches(reference::ReferenceBackend(), pitched, capacities, output),
                         exact.expected_outputs().front(), {.absolute = 1e-6}),
              "");

    pitched.inputs[AttentionDescriptor::kLengthsInput] = int64s({1}, {kLength + 1});
    EXPECT_THROW(run_with_pitches(cache_test_cpu(), pitched, capacities, output), Error);
    EXPECT_THROW(run_with_pitches(reference::ReferenceBackend(), pitched, capacities, output), Error);
  }
}

}  // namespace
}  // namespace tercel::operator_tests
