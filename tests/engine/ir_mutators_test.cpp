#include <numbers>

#include "engine/built_model.h"

namespace tercel::testing {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using Operations = std::vector<std::string>;
using Function = std::function<Value(Builder&, const Value&)>;

const TensorInfo kImage = floats({1, 5, 6, 8});

/// The plan's operations, once the model has been seen to give the right answer.
Operations checked_operations(const Function& function, const TensorInfo& input = kImage) {
  BuiltModel model({input}, [&](Builder& b, const Values& x) { return Values{function(b, x[0])}; });
  EXPECT_TRUE(model.agrees_with_reference());
  return model.operations();
}

Value sigmoid(Builder& b, const Value& x) {
  return b.unary(UnaryOperation::Sigmoid, x);
}

Value pad_border(Builder& b, const Value& x, double value, PadMode mode = PadMode::Constant) {
  return b.pad(x, {.mode = mode, .before = {0, 1, 2, 0}, .after = {0, 1, 0, 0}}, b.scalar_like(x, value));
}

TEST(DeadNodeMutator, RemovesWhatNoOutputDependsOnUnlessSwitchedOff) {
  BuiltModel model({kImage}, [](Builder& b, const Values& x) {
    b.exp(b.neg(x[0]));
    return Values{b.abs(x[0])};
  });
  EXPECT_EQ(model.operations().size(), 1U);
  EXPECT_EQ(changes_of(model.plan(), "DeadNodeMutator").size(), 2U);
  EXPECT_EQ(model.operations({.disabled_mutators = {"DeadNodeMutator"}}).size(), 3U);
}

TEST(DuplicateNodeMutator, KeepsOneOfTwoEqualNodes) {
  EXPECT_THAT(checked_operations([](Builder& b, const Value& x) { return b.mul(conv(b, x, 4), conv(b, x, 4)); }),
              ElementsAre("Conv", "Binary"));
}

TEST(DuplicateNodeMutator, KeepsNodesThatDifferInAConstantOrAParameter) {
  EXPECT_THAT(
      checked_operations([](Builder& b, const Value& x) { return b.mul(conv(b, x, 4), conv(b, x, 4, {.seed = 2})); }),
      ElementsAre("Conv", "Conv", "Binary"));
  EXPECT_THAT(
      checked_operations([](Builder& b, const Value& x) { return b.mul(b.clamp(x, 0, 1), b.clamp(x, 0, 0.5)); }),
      ElementsAre("Unary", "Unary", "Binary"));
}

TEST(ConstantFolding, RunsOnceUnlessSwitchedOff) {
  BuiltModel model({kImage}, [](Builder& b, const Values& x) {
    return Values{b.sub(x[0], b.exp(random_constant(b, kImage.shape)))};
  });
  EXPECT_THAT(model.operations(), ElementsAre("Binary"));
  EXPECT_THAT(changes_of(model.plan(), "ConstantFolding"), Not(IsEmpty()));
  EXPECT_THAT(model.operations({.disabled_mutators = {"ConstantFolding"}}), ElementsAre("Unary", "Binary"));
}

TEST(ActivationPatternMutator, RecognisesWhatExportersSpellOut) {
  const auto plus = [](Builder& b, const Value& x, double y) { return b.add(x, b.scalar_like(x, y)); };
  const auto over = [](Builder& b, const Value& x, double y) { return b.div(x, b.scalar_like(x, y)); };
  const auto half = [](Builder& b, const Value& x) { return b.mul(b.scalar_like(x, 0.5), x); };
  const auto integral = [&](Builder& b, const Value& x) {
    return plus(b, b.unary(UnaryOperation::Erf, over(b, x, std::numbers::sqrt2)), 1);
  };
  const std::vector<Function> spellings{
      [](Builder& b, const Value& x) { return b.mul(sigmoid(b, x), x); },
      [](Builder& b, const Value& x) { return b.mul(x, b.unary(UnaryOperation::HardSigmoid, x, 1.0F / 6, 0.5F)); },
      [](Builder& b, const Value& x) {
        return b.mul(x, b.unary(UnaryOperation::Tanh, b.unary(UnaryOperation::Softplus, x)));
      },
      [&](Builder& b, const Value& x) { return over(b, b.clamp(plus(b, x, 3), 0, 6), 6); },
      [&](Builder& b, const Value& x) { return over(b, b.mul(x, b.clamp(plus(b, x, 3), 0, 6)), 6); },
      [&](Builder& b, const Value& x) { return b.mul(x, over(b, b.clamp(plus(b, x, 3), 0, 6), 6)); },
      [&](Builder& b, const Value& x) { return half(b, b.mul(x, integral(b, x))); },
      [&](Builder& b, const Value& x) { return b.mul(half(b, x), integral(b, x)); },
      [](Builder& b, const Value& x) { return b.min(b.max(x, b.scalar_like(x, 0)), b.scalar_like(x, 0.5)); },
      [](Builder& b, const Value& x) { return b.binary(BinaryOperation::PRelu, x, b.scalar_like(x, 0.1)); },
  };
  for (size_t index = 0; index < spellings.size(); ++index) {
    EXPECT_THAT(checked_operations(spellings[index]), ElementsAre("Unary")) << "spelling " << index;
  }
}

TEST(ActivationPatternMutator, LeavesNearMisses) {
  EXPECT_THAT(checked_operations([](Builder& b, const Value& x) { return b.mul(x, sigmoid(b, b.neg(x))); }),
              Contains("Binary"));
  EXPECT_THAT(checked_operations([](Builder& b, const Value& x) {
                return b.mul(x, b.unary(UnaryOperation::HardSigmoid, x, 0.2F, 0.5F));
              }),
              Contains("Binary"));
}

TEST(NodeFusionMutator, MultipliesAnEnlargedPixelOnceIfThereIsOneImage) {
  for (const int64_t batch : {1, 2}) {
    BuiltModel model({floats({batch, 4, 5, 3}), floats({batch, 1, 1, 6})}, [batch](Builder& b, const Values& x) {
      const Value enlarged = b.apply(BroadcastDescriptor{.shape = {batch, 4, 5, 6}}, {x[1]});
      return Values{b.relu(conv(b, b.concat({x[0], enlarged, b.neg(x[0])}, 3), 7))};
    });
    EXPECT_TRUE(model.agrees_with_reference());
    EXPECT_EQ(model.plan().workloads.back().inputs[0].back(), batch == 1 ? 6 : 12);
  }
}

TEST(NodeFusionMutator, FoldsPaddingNormalisationResidualAndActivation) {
  const auto block = [](Builder& b, const Value& x) {
    const Value y = conv(b, pad_border(b, x, 0), 8, {.kernel = 3, .padded = false});
    return b.relu(b.add(x, b.sub(b.mul(random_constant(b, {8}, 2), y), random_constant(b, {8}, 3))));
  };
  EXPECT_THAT(checked_operations(block), ElementsAre("Conv"));
}

TEST(NodeFusionMutator, AddsAResidualAfterTheActivation) {
  EXPECT_THAT(checked_operations([](Builder& b, const Value& x) { return b.add(x, sigmoid(b, conv(b, x, 8))); }),
              ElementsAre("Conv"));
}

TEST(NodeFusionMutator, FoldsIntoAMatrixProductInEitherLayout) {
  for (const bool transposed : {false, true}) {
    const auto layer = [&](Builder& b, const Value& x) {
      const Value y = b.apply(MatMulDescriptor{.transpose_b = transposed}, {x, random_constant(b, {8, 8})});
      return b.relu(b.div(b.add(y, random_constant(b, {8}, 2)), b.exp(random_constant(b, {8}, 3))));
    };
    EXPECT_THAT(checked_operations(layer), ElementsAre("MatMul"));
  }
}

TEST(NodeFusionMutator, JoinsAScaleBiasAndActivationThatFollowNoLayer) {
  const auto normalise = [](Builder& b, const Value& x) {
    return b.relu(b.add(b.mul(x, random_constant(b, {8})), random_constant(b, {8}, 2)));
  };
  EXPECT_THAT(checked_operations(normalise), ElementsAre("Conv"));
}

TEST(NodeFusionMutator, KeepsAValueThatSomethingElseReads) {
  BuiltModel model(
      {kImage},
      [](Builder& b, const Values& x) {
        const Value y = conv(b, x[0], 4);
        return Values{b.relu(y), y};
      },
      2);
  EXPECT_THAT(model.operations(), ElementsAre("Conv", "Unary"));
  EXPECT_TRUE(model.agrees_with_reference());
}

TEST(NodeFusionMutator, DoesNotMoveAScaleOrBiasAcrossAnActivationOrAResidual) {
  EXPECT_THAT(checked_operations(
                  [](Builder& b, const Value& x) { return b.mul(b.relu(conv(b, x, 4)), random_constant(b, {4})); }),
              ElementsAre("Conv", "Binary"));
  EXPECT_THAT(checked_operations(
                  [](Builder& b, const Value& x) { return b.add(b.relu(conv(b, x, 4)), random_constant(b, {4})); }),
              ElementsAre("Conv", "Binary"));
  EXPECT_THAT(checked_operations(
                  [](Builder& b, const Value& x) { return b.mul(b.add(conv(b, x, 8), x), random_constant(b, {8})); }),
              ElementsAre("Conv", "Binary"));
  EXPECT_THAT(
      checked_operations([](Builder& b, const Value& x) { return b.relu(b.add(sigmoid(b, conv(b, x, 8)), x)); }),
      ElementsAre("Conv", "Unary"));
}

TEST(NodeFusionMutator, DoesNotTakeAScaleThatVariesOverTheImage) {
  EXPECT_THAT(checked_operations([](Builder& b, const Value& x) {
                return b.mul(conv(b, x, 6), random_constant(b, {6, 1}));
              }),
              ElementsAre("Conv", "Binary"));
}

TEST(NodeFusionMutator, FoldsASingleNumberOnlyIntoAConvolutionAndOnlyIfItIsModerate) {
  const auto times = [](Builder& b, const Value& x, double y) { return b.mul(x, b.scalar_like(x, y)); };
  EXPECT_THAT(checked_operations([&](Builder& b, const Value& x) { return times(b, conv(b, x, 4), 0.2); }),
              ElementsAre("Conv"));
  EXPECT_THAT(checked_operations([&](Builder& b, const Value& x) { return times(b, conv(b, x, 4), 1e30); }),
              ElementsAre("Conv", "Binary"));
  EXPECT_THAT(checked_operations([&](Builder& b, const Value& x) {
                return times(b, b.matmul(x, random_constant(b, {8, 3})), 0.2);
              }),
              ElementsAre("MatMul", "Binary"));
}

TEST(NodeFusionMutator, FoldsOnlyZeroPaddingAndOnlyIntoAConvolution) {
  EXPECT_THAT(checked_operations([](Builder& b, const Value& x) { return conv(b, pad_border(b, x, 1), 4); }),
              ElementsAre("Pad", "Conv"));
  EXPECT_THAT(
      checked_operations([](Builder& b, const Value& x) { return conv(b, pad_border(b, x, 0, PadMode::Reflect), 4); }),
      ElementsAre("Pad", "Conv"));
  const auto pooled = [](Builder& b, const Value& x) {
    return b.apply(PoolingDescriptor{.window = Window(2, {.kernel = 3})}, {pad_border(b, x, 0)});
  };
  EXPECT_THAT(checked_operations(pooled), ElementsAre("Pad", "Pool"));
}

int transposes_in(const Function& function, const TensorInfo& input = floats({2, 8, 6, 4})) {
  return static_cast<int>(std::ranges::count(checked_operations(function, input), "Transpose"));
}

TEST(TransposeSinkingMutator, LeavesTransposesOnlyAtTheEndsOfAnNchwNetwork) {
  const auto network = [](Builder& b, const Value& x) {
    const Value y = b.relu(conv_nchw(b, x, 8));
    const Value gate = sigmoid(b, conv_nchw(b, b.reduce(ReduceOperation::Mean, y, 0b1100, true), 8));
    const Values halves = b.split(b.mul(y, gate), 1, {3, 5});
    const Value joined = b.concat({b.softmax(halves[1], 1), b.sub(halves[0], random_constant(b, {3, 1, 1}))}, 1);
    return conv_nchw(b, b.slice(b.pad(joined, {.before = {0, 1, 0, 2}, .after = {0, 0, 1, 0}}), 2, 1, 3, 2), 4);
  };
  EXPECT_EQ(transposes_in(network), 2);
}

TEST(TransposeSinkingMutator, CancelsAcrossAReshapeThatMergesTheImageAxes) {
  const auto tokens = [](Builder& b, const Value& x) {
    return b.transpose(b.reshape(conv_nchw(b, x, 5), {2, 5, 24}), {0, 2, 1});
  };
  EXPECT_EQ(transposes_in(tokens), 1);
}

TEST(TransposeSinkingMutator, DoesAChannelShuffleInOneTranspose) {
  const auto shuffled = [](Builder& b, const Value& x) {
    const Value groups = b.reshape(conv_nchw(b, x, 6), {2, 2, 3, 6, 4});
    return b.channels_last(b.reshape(b.transpose(groups, {0, 2, 1, 3, 4}), {2, 6, 6, 4}));
  };
  EXPECT_EQ(transposes_in(shuffled), 2);
}

TEST(TransposeSinkingMutator, DoesAFinalPixelShuffleInOneTranspose) {
  const auto shuffled = [](Builder& b, const Value& x) {
    const Value blocks = b.reshape(conv_nchw(b, x, 12), {2, 3, 2, 2, 6, 4});
    return b.reshape(b.transpose(blocks, {0, 1, 4, 2, 5, 3}), {2, 3, 12, 8});
  };
  EXPECT_EQ(transposes_in(shuffled), 2);
}

TEST(TransposeSinkingMutator, PoolsPlanesWhereNoLayerNeedsChannelsLast) {
  BuiltModel model({floats({2, 3, 5, 37})}, [](Builder& b, const Values& x) {
    const PoolingDescriptor pooling{.window = {{3, 2, 1, 1, 1}, {3, 1, 1, 1, 1}}};
    return Values{b.channels_first(b.apply(pooling, {b.channels_last(x[0])}))};
  });
  EXPECT_THAT(model.operations(), ::testing::ElementsAre("Pool"));
  EXPECT_TRUE(model.agrees_with_reference());
}

TEST(TransposeSinkingMutator, KeepsTheTransposeThatAFlattenNeeds) {
  EXPECT_EQ(transposes_in([](Builder& b, const Value& x) { return b.reshape(conv_nchw(b, x, 5), {2, -1}); }), 2);
}

TEST(TransposeSinkingMutator, DoesNotTransposeALargeOperandToSuitASmallOne) {
  BuiltModel model({floats({3, 2, 1}), floats({2, 3, 50})}, [](Builder& b, const Values& x) {
    return Values{b.mul(b.transpose(x[0], {1, 0, 2}), x[1])};
  });
  EXPECT_THAT(changes_of(model.plan(), "TransposeSinkingMutator"), IsEmpty());
}

TEST(TransposeSinkingMutator, HandsATransposedRightOperandToTheProduct) {
  EXPECT_EQ(transposes_in([](Builder& b, const Value& x) { return b.matmul(x, b.transpose(x, {0, 1, 3, 2})); }), 0);
}

TEST(Mutators, AnUnknownNameListsTheKnownOnes) {
  BuiltModel model({kImage}, [](Builder&, const Values& x) { return x; });
  std::vector<std::string> texts = mutator_names();
  EXPECT_THAT(texts, Contains(HasSubstr("InPlace")));
  texts.emplace_back("'Fusion'");
  EXPECT_TRUE(fails_with([&] { model.plan({.disabled_mutators = {"Fusion"}}); }, ErrorKind::InvalidArgument, texts));
}

}  // namespace
}  // namespace tercel::testing
