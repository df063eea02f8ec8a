#include <random>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "engine/built_model.h"

namespace tercel::testing {
namespace {

Value shuffle_channels(Builder& b, const Value& x, int64_t groups) {
  const Value grouped = b.reshape(x, {x.extent(0), x.extent(1), x.extent(2), groups, -1});
  return b.reshape(b.transpose(grouped, {0, 1, 2, 4, 3}), x.shape());
}

/// ShuffleNet V2's.
Value shuffled_block(Builder& b, const Value& x, uint32_t seed) {
  const int64_t half = x.extent(3) / 2;
  const Values halves = b.split(x, 3, {half, half});
  return shuffle_channels(b, b.concat({halves[0], b.relu(conv(b, halves[1], half, {.seed = seed}))}, 3), 2);
}

TEST(ChannelShuffleMutator, LeavesNoTransposeInAStageOfShuffledBlocks) {
  BuiltModel model({floats({1, 5, 6, 28})}, [](Builder& b, const Values& x) {
    const Value y = shuffled_block(b, shuffled_block(b, shuffled_block(b, x[0], 1), 2), 3);
    return Values{b.add(conv(b, y, 9), conv(b, conv(b, y, 28, {.kernel = 3, .groups = 28}), 9, {.seed = 2}))};
  });
  EXPECT_THAT(model.operations(), ::testing::Not(::testing::Contains("Transpose")));
  EXPECT_TRUE(model.agrees_with_reference());
}

TEST(ChannelShuffleMutator, KeepsTheOrderForWhateverNeedsIt) {
  int folded = 0;
  for (uint32_t seed = 0; seed < 200; ++seed) {
    BuiltModel model({floats({1, 3, 4, 12})}, [seed](Builder& b, const Values& x) {
      std::mt19937 random(seed);
      Values values{shuffle_channels(b, x[0], 3)};
      for (uint32_t step = 1; step < 3 + seed % 5; ++step) {
        const Value last = values.back();
        const Value other = values[random() % values.size()];
        const std::function<Value()> steps[] = {
            [&] { return shuffle_channels(b, last, 2 + step % 3); },
            [&] { return shuffled_block(b, last, step); },
            [&] { return conv(b, last, 12, {.kernel = 3, .groups = 12, .seed = step}); },
            [&] { return conv(b, last, 12, {.groups = step % 2 == 0 ? 1 : 3, .seed = step}); },
            [&] {
              return b.concat({b.slice(other, 3, 2, 5), b.slice(last, 3, 4, 7)}, 3);
            },
            [&] { return b.add(conv(b, last, 12, {.seed = step}), other); },
        };
        values.push_back(steps[random() % std::size(steps)]());
      }
      return Values{seed % 4 == 0 ? values.back() : conv(b, values.back(), 5)};
    });
    folded += changes_of(model.plan(), "ChannelShuffleMutator").empty() ? 0 : 1;
    ASSERT_TRUE(model.agrees_with_reference()) << "seed " << seed;
  }
  EXPECT_GT(folded, 80);
}

}  // namespace
}  // namespace tercel::testing
