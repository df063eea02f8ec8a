#include "engine/built_model.h"

namespace tercel::testing {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::SizeIs;

const TensorInfo kBatch = floats({2, 4, 4, 8});

/// The plan's operations, once the model has been seen to give the right answer.
std::vector<std::string> checked_operations(const BuiltModel::Recipe& recipe, size_t outputs = 1,
                                            const TensorInfo& input = kBatch) {
  BuiltModel model({input}, recipe, outputs);
  EXPECT_TRUE(model.agrees_with_reference(kQuiet));
  return model.operations(kQuiet);
}

/// Only the reference backend has it, and that takes no strided sub-tensors.
Value dense_only(Builder& b, const Value& x) {
  return b.apply(BitCastDescriptor{.shape = x.shape()}, {x});
}

TEST(GroupedConvolutionMutator, SplitsWideGroupsWithoutCopying) {
  BuiltModel model({floats({1, 4, 4, 64})}, [](Builder& b, const Values& x) {
    return Values{b.relu(b.add(conv(b, x[0], 64, {.kernel = 3, .groups = 2}), x[0]))};
  });
  EXPECT_THAT(model.operations({.strict = true}), ElementsAre("Conv", "Conv"));
  EXPECT_TRUE(model.agrees_with_reference({.strict = true}));

  SessionOptions without = kQuiet;
  without.disabled_mutators = {"GroupedConvolutionMutator"};
  EXPECT_EQ(model.plan(without).workloads.at(0).backend, "reference");
}

TEST(GroupedConvolutionMutator, LeavesGroupsThatTheBackendTakes) {
  EXPECT_THAT(checked_operations(
                  [](Builder& b, const Values& x) { return Values{conv(b, x[0], 8, {.kernel = 3, .groups = 8})}; }),
              ElementsAre("Conv"));
}

TEST(GroupedConvolutionMutator, LeavesAConvolutionThatIsDeclinedForAnotherReason) {
  BuiltModel model({{DataType::Float64, {1, 2, 4}}}, [](Builder& b, const Values& x) {
    return Values{
        b.apply(ConvolutionDescriptor{.window = {{}}, .groups = 2}, {x[0], b.full(DataType::Float64, {4, 1, 2}, 1)})};
  });
  EXPECT_THAT(model.operations(kQuiet), ElementsAre("Conv"));
}

TEST(NodeExecutionMethodMutator, UsesAValidRequestAndSaysWhyNotAnInvalidOne) {
  BuiltModel model({kBatch}, [](Builder& b, const Values& x) { return Values{conv(b, x[0], 4)}; });
  EXPECT_EQ(model.plan().workloads.at(0).method, "pointwise");
  for (const char* key : {"Conv", "test"}) {
    const SessionOptions valid{.methods = {{key, "indirect_gemm"}}};
    EXPECT_EQ(model.plan(valid).workloads.at(0).method, "indirect_gemm");
    EXPECT_TRUE(model.agrees_with_reference(valid));
  }
  const PlanReport invalid = model.plan({.methods = {{"Conv", "depthwise"}}});
  EXPECT_EQ(invalid.workloads.at(0).method, "pointwise");
  EXPECT_THAT(invalid.workloads.at(0).note, HasSubstr("'depthwise' is invalid"));
  EXPECT_THAT(changes_of(invalid, "NodeExecutionMethodMutator"), ElementsAre(HasSubstr("fell back")));
  const SessionOptions off{.disabled_mutators = {"NodeExecutionMethodMutator"}, .methods = {{"Conv", "indirect_gemm"}}};
  EXPECT_EQ(model.plan(off).workloads.at(0).method, "pointwise");
}

TEST(DepthConcatSubTensorMutator, HasProducersWriteNestedConcatenationsInPlace) {
  const auto nested = [](Builder& b, const Values& x) {
    const Value inner = b.concat({conv(b, x[0], 3), conv(b, x[0], 5)}, 3);
    return Values{b.concat({conv(b, inner, 2), inner}, 3)};
  };
  EXPECT_THAT(checked_operations(nested), ElementsAre("Conv", "Conv", "Conv"));
  EXPECT_EQ(BuiltModel({kBatch}, nested).plan().arena_bytes, 0U);
  EXPECT_THAT(BuiltModel({kBatch}, nested).operations({.disabled_mutators = {"DepthConcatSubTensorMutator"}}),
              Contains("Concat").Times(2));
}

TEST(DepthConcatSubTensorMutator, GivesConcatenationsOfPrefixesOneBuffer) {
  const auto dense_block = [](Builder& b, const Values& x) {
    Values features{conv(b, x[0], 4)};
    for (uint32_t layer = 0; layer < 4; ++layer) {
      features.push_back(conv(b, b.concat(features, 3), 4, {.seed = layer}));
    }
    return Values{conv(b, b.concat(features, 3), 2)};
  };
  EXPECT_THAT(checked_operations(dense_block), AllOf(SizeIs(6), Each("Conv")));
  EXPECT_EQ(BuiltModel({kBatch}, dense_block).plan().arena_bytes, floats({2, 4, 4, 20}).bytes());
}

TEST(DepthConcatSubTensorMutator, MovesAWholeSplitValueInOnePiece) {
  const auto cross_stage = [](Builder& b, const Values& x) {
    const Values halves = b.split(conv(b, x[0], 8), 3, {4, 4});
    return Values{b.concat({halves[0], halves[1], conv(b, halves[1], 4)}, 3)};
  };
  EXPECT_THAT(checked_operations(cross_stage), ElementsAre("Conv", "Conv"));
}

TEST(DepthConcatSubTensorMutator, JoinsReshapedDetectionHeadsInPlace) {
  const auto heads = [](Builder& b, const Values& x) {
    return Values{b.concat({b.reshape(conv(b, x[0], 6), {1, -1, 2}), b.reshape(conv(b, x[0], 4), {1, -1, 2})}, 1)};
  };
  EXPECT_THAT(checked_operations(heads), ElementsAre("Conv", "Conv"));
}

TEST(DepthConcatSubTensorMutator, CopiesOnlyWhatCannotMove) {
  const auto beside = [](const std::function<Value(Builder&, const Value&, const Value&)>& other) {
    return [other](Builder& b, const Values& x) {
      const Value y = conv(b, x[0], 4);
      return Values{b.concat({y, other(b, x[0], y)}, 3)};
    };
  };
  EXPECT_THAT(checked_operations(beside([](Builder&, const Value& x, const Value&) { return x; })),
              ElementsAre("Conv", "Copy"));
  EXPECT_THAT(checked_operations(beside([](Builder&, const Value&, const Value& y) { return y; })),
              ElementsAre("Conv", "Copy"));
  EXPECT_THAT(checked_operations(
                  beside([](Builder& b, const Value& x, const Value&) { return random_constant(b, x.shape()); })),
              ElementsAre("Conv", "Copy"));
  EXPECT_THAT(checked_operations(beside([](Builder& b, const Value& x, const Value&) { return dense_only(b, x); })),
              ElementsAre("Conv", "BitCast", "Copy"));
}

TEST(DepthConcatSubTensorMutator, LeavesAGraphOutputInTheCallersBuffer) {
  const auto both = [](Builder& b, const Values& x) {
    const Value y = conv(b, x[0], 4);
    return Values{b.concat({y, conv(b, x[0], 3)}, 3), y};
  };
  EXPECT_THAT(checked_operations(both, 2), ElementsAre("Conv", "Conv", "Copy"));
}

TEST(DepthConcatSubTensorMutator, LeavesAMiddleAxisOfABatch) {
  EXPECT_THAT(checked_operations([](Builder& b, const Values& x) {
                return Values{b.concat({b.abs(x[0]), b.neg(x[0])}, 1)};
              }),
              Contains("Concat"));
}

TEST(SplitLayerSubTensorMutator, HasReadersUseNestedPartsInPlace) {
  const auto nested = [](Builder& b, const Values& x) {
    const Values parts = b.split(x[0], 3, {2, 6});
    return Values{b.mul(conv(b, parts[0], 3), b.slice(parts[1], 3, 2, 3))};
  };
  EXPECT_THAT(checked_operations(nested), ElementsAre("Conv", "Binary"));
  EXPECT_THAT(BuiltModel({kBatch}, nested).operations({.disabled_mutators = {"SplitLayerSubTensorMutator"}}),
              AllOf(Contains("Split"), Contains("Slice")));
}

TEST(SplitLayerSubTensorMutator, CopiesAPartForAReaderThatNeedsDenseRowsOrForTheCaller) {
  const auto mixed = [](Builder& b, const Values& x) {
    const Values parts = b.split(x[0], 3, {2, 3, 3});
    return Values{b.abs(parts[0]), dense_only(b, parts[1]), parts[2]};
  };
  EXPECT_THAT(checked_operations(mixed, 3), ElementsAre("Copy", "Copy", "Unary", "BitCast"));
}

TEST(SplitLayerSubTensorMutator, LeavesAMiddleAxisOfABatchAndASliceWithSteps) {
  EXPECT_THAT(checked_operations([](Builder& b, const Values& x) {
                return Values{b.abs(b.split(x[0], 1, {1, 3})[1])};
              }),
              Contains("Split"));
  EXPECT_THAT(checked_operations([](Builder& b, const Values& x) { return Values{b.abs(b.slice(x[0], 3, 0, 4, 2))}; }),
              Contains("Slice"));
}

TEST(ReshapeSubTensorMutator, MovesNoDataEvenIntoTheCallersBuffer) {
  const auto flat = [](Builder& b, const Values& x) {
    return Values{b.reshape(b.abs(b.reshape(x[0], {16, 16})), {-1})};
  };
  EXPECT_THAT(checked_operations(flat), ElementsAre("Unary"));
}

TEST(ReshapeSubTensorMutator, CopiesFromTheCallersInputToItsOutputAndFromRowsWithGaps) {
  EXPECT_THAT(checked_operations([](Builder& b, const Values& x) { return Values{b.reshape(x[0], {-1})}; }),
              ElementsAre("Reshape"));
  EXPECT_THAT(checked_operations(
                  [](Builder& b, const Values& x) { return Values{b.abs(b.reshape(b.slice(x[0], 3, 1, 4), {-1}))}; }),
              SizeIs(2));
}

/// What the mutator changed, once the model has been seen to give the right answer.
std::vector<std::string> in_place_changes(const BuiltModel::Recipe& recipe, size_t outputs = 1) {
  BuiltModel model({kBatch}, recipe, outputs);
  EXPECT_TRUE(model.agrees_with_reference());
  return changes_of(model.plan(kWithoutRegions), "InPlaceOperationMutator");
}

TEST(InPlaceOperationMutator, RunsAChainInOneBuffer) {
  const auto chain = [](Builder& b, const Values& x) { return Values{b.neg(b.mul(b.exp(b.abs(x[0])), x[0]))}; };
  EXPECT_THAT(in_place_changes(chain), SizeIs(2));
  EXPECT_EQ(BuiltModel({kBatch}, chain).plan(kWithoutRegions).arena_bytes, kBatch.bytes());
  EXPECT_EQ(
      BuiltModel({kBatch}, chain).plan({.disabled_mutators = {"RegionMutator", "InPlaceOperationMutator"}}).arena_bytes,
      2 * kBatch.bytes());
}

TEST(InPlaceOperationMutator, NeverWritesOverAnInputAConstantOrAnOutput) {
  const auto borrowed = [](Builder& b, const Values& x) {
    const Value kept = b.abs(b.mul(b.reshape(x[0], {16, 16}), random_constant(b, {16, 16})));
    return Values{b.neg(b.exp(kept)), kept};
  };
  EXPECT_THAT(in_place_changes(borrowed, 2), IsEmpty());
}

TEST(InPlaceOperationMutator, KeepsATensorThatIsStillReadThroughAView) {
  for (const bool view_first : {false, true}) {
    const auto residual = [&](Builder& b, const Values& x) {
      const Value t = b.abs(x[0]);
      Value view = view_first ? b.reshape(t, {16, 16}) : Value();
      const Value sum = b.neg(b.add(t, x[0]));
      view = view_first ? view : b.reshape(t, {16, 16});
      return Values{sum, b.unary(UnaryOperation::Sigmoid, view)};
    };
    EXPECT_THAT(in_place_changes(residual, 2), IsEmpty());
  }
}

TEST(InPlaceOperationMutator, KeepsATensorThatTheSameNodeAlsoReadsAnotherWay) {
  const auto against_first_row = [](Builder& b, const Values& x) {
    const Value t = b.reshape(b.abs(x[0]), {16, 16});
    return Values{b.neg(b.sub(t, b.slice(t, 0, 0, 1)))};
  };
  EXPECT_THAT(in_place_changes(against_first_row), IsEmpty());
  const auto own_residual = [](Builder& b, const Values& x) {
    const Value t = b.abs(x[0]);
    return Values{b.neg(b.add(conv(b, t, 8, {.kernel = 3}), t))};
  };
  EXPECT_THAT(in_place_changes(own_residual), IsEmpty());
  const auto other_residual = [](Builder& b, const Values& x) {
    return Values{b.neg(b.add(conv(b, x[0], 8, {.kernel = 3}), b.abs(x[0])))};
  };
  EXPECT_THAT(in_place_changes(other_residual), Not(IsEmpty()));
}

}  // namespace
}  // namespace tercel::testing
