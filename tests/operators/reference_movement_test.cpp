// The reference backend against values from outside it: data movement, gathers and scatters.

#include "operators/reference_checks.h"

namespace tercel::operator_tests {
namespace {

using testing::AllOf;
using testing::HasSubstr;

TEST(ReferenceTranspose, TakesEachOutputAxisFromTheInputAxisNamed) {
  EXPECT_OUTPUT(TransposeDescriptor{.dim_mappings = {1, 2, 0}}, {counting({2, 3, 2})},
                floats({3, 2, 2}, {0, 6, 1, 7, 2, 8, 3, 9, 4, 10, 5, 11}));
}

TEST(ReferenceReshape, KeepsTheOrderOfElements) {
  EXPECT_OUTPUT(ReshapeDescriptor{.shape = {3, 2}}, {counting({2, 3})}, counting({3, 2}));
  EXPECT_OUTPUT(CopyDescriptor{}, {counting({2, 3})}, counting({2, 3}));
}

TEST(ReferenceSlice, StepsEitherWayFromFixedOrRunTimeStarts) {
  const SliceDescriptor slice{.starts = {2, 0}, .steps = {-2, 2}, .shape = {2, 2}};
  EXPECT_OUTPUT(slice, {counting({3, 4})}, floats({2, 2}, {8, 10, 0, 2}));
  EXPECT_OUTPUT(slice, {counting({3, 4}), int64_row({2, 1})}, floats({2, 2}, {9, 11, 1, 3}));
  EXPECT_THAT(reference_error(slice, {counting({3, 4}), int64_row({2, 2})}),
              HasSubstr("from 2 to 4 on axis 1, whose extent is 4"));
}

TEST(ReferenceConcat, JoinsWhatSplitParts) {
  const Inputs parts{floats({2, 1}, {0, 3}), Tensor(DataType::Float32, {2, 0}), floats({2, 2}, {1, 2, 4, 5})};
  EXPECT_OUTPUT(ConcatDescriptor{.axis = 1}, parts, counting({2, 3}));
  const auto split = reference_outputs(SplitDescriptor{.axis = 1, .sizes = {1, 0, 2}}, {counting({2, 3})});
  for (size_t part = 0; part < parts.size(); ++part) {
    EXPECT_EQ(difference(split.at(part), *parts[part]), "");
  }
}

TEST(ReferenceBroadcast, RepeatsAxesOfExtentOne) {
  EXPECT_OUTPUT(BroadcastDescriptor{.shape = {2, 2, 2}}, {floats({1, 2, 1}, {1, 2})},
                floats({2, 2, 2}, {1, 1, 2, 2, 1, 1, 2, 2}));
}

TEST(ReferencePad, MatchesNumPyWhenTheBorderIsWiderThanTheInput) {
  using enum PadMode;
  const std::pair<PadMode, std::vector<double>> results[] = {{Constant, {9, 9, 9, 9, 9, 1, 2, 3, 9, 9, 9, 9}},
                                                             {Edge, {1, 1, 1, 1, 1, 1, 2, 3, 3, 3, 3, 3}},
                                                             {Reflect, {2, 1, 2, 3, 2, 1, 2, 3, 2, 1, 2, 3}},
                                                             {Symmetric, {2, 3, 3, 2, 1, 1, 2, 3, 3, 2, 1, 1}},
                                                             {Wrap, {2, 3, 1, 2, 3, 1, 2, 3, 1, 2, 3, 1}}};
  for (const auto& [mode, expected] : results) {
    EXPECT_OUTPUT(PadDescriptor{{}, mode, {5}, {4}}, {row({1, 2, 3}), row({9})}, row(expected));
  }
  EXPECT_OUTPUT(PadDescriptor{{}, Reflect, {2}, {1}}, {row({7}), row({9})}, row({7, 7, 7, 7}));
}

TEST(ReferencePad, FillsCorners) {
  EXPECT_OUTPUT(PadDescriptor{{}, PadMode::Reflect, {1, 1}, {0, 1}}, {counting({2, 2}, 1), row({0})},
                floats({3, 4}, {4, 3, 4, 3, 2, 1, 2, 1, 4, 3, 4, 3}));
}

TEST(ReferenceGather, PicksSlicesFromEitherEndAndPerBatch) {
  const Tensor x = counting({2, 3});
  EXPECT_OUTPUT(GatherDescriptor{}, {x, int64s({}, {-1})}, row({3, 4, 5}));
  EXPECT_OUTPUT(GatherDescriptor{.axis = 1}, {x, int64s({1, 2}, {2, 0})}, floats({2, 1, 2}, {2, 0, 5, 3}));
  EXPECT_OUTPUT(GatherDescriptor{.axis = 2, .batch_dims = 1}, {counting({2, 2, 3}), int64s({2, 1}, {2, 0})},
                floats({2, 2, 1}, {2, 5, 6, 9}));
}

TEST(ReferenceGather, MatchesTheExamplesOfOnnx) {
  EXPECT_OUTPUT(GatherElementsDescriptor{}, {counting({3, 3}, 1), int64s({2, 3}, {1, 2, 0, 2, 0, 0})},
                floats({2, 3}, {4, 8, 3, 7, 2, 3}));
  const Tensor cube = counting({2, 2, 2});
  EXPECT_OUTPUT(GatherNdDescriptor{}, {cube, int64s({2, 2}, {0, 1, 1, 0})}, floats({2, 2}, {2, 3, 4, 5}));
  EXPECT_OUTPUT(GatherNdDescriptor{.batch_dims = 1}, {cube, int64s({2, 1}, {1, 0})}, floats({2, 2}, {2, 3, 4, 5}));
}

TEST(ReferenceGather, NamesTheIndexAndTheExtentWhenOutOfRange) {
  for (const int64_t index : {3, -4}) {
    const Inputs inputs{counting({3, 1}), int64s({1, 1}, {index}), counting({1, 1})};
    const auto names_both = AllOf(HasSubstr("index " + std::to_string(index)), HasSubstr("extent is 3"));
    EXPECT_THAT(reference_error(GatherDescriptor{}, {inputs[0], inputs[1]}), names_both);
    EXPECT_THAT(reference_error(ScatterElementsDescriptor{}, inputs), names_both);
    EXPECT_THAT(reference_error(ScatterNdDescriptor{}, inputs), names_both);
  }
}

TEST(ReferenceScatter, AppliesRepeatedIndicesInOrder) {
  using enum ScatterOperation;
  const std::pair<ScatterOperation, double> results[] = {{Replace, 3}, {Add, 10}, {Mul, 30}, {Max, 5}, {Min, 2}};
  for (const DataType type : {DataType::Float32, DataType::Int16}) {
    for (const auto& [operation, value] : results) {
      const Tensor x = row({1, 2, 3}, type);
      const Tensor updates = row({5, 3}, type);
      const Tensor expected = row({1, value, 3}, type);
      EXPECT_OUTPUT(ScatterElementsDescriptor{.operation = operation}, {x, int64_row({1, -2}), updates}, expected);
      EXPECT_OUTPUT(ScatterNdDescriptor{.operation = operation}, {x, int64s({2, 1}, {1, -2}), updates}, expected);
    }
  }
}

TEST(ReferenceScatter, UpdatesElementsAlongAnAxisOrWholeBlocks) {
  const Tensor zeros(DataType::Float32, {3, 3});
  EXPECT_OUTPUT(ScatterElementsDescriptor{}, {zeros, int64s({2, 3}, {1, 0, 2, 0, 2, 1}), counting({2, 3}, 1)},
                floats({3, 3}, {4, 2, 0, 1, 0, 6, 0, 5, 3}));
  EXPECT_OUTPUT(ScatterNdDescriptor{}, {zeros, int64s({2, 1}, {2, 0}), counting({2, 3}, 1)},
                floats({3, 3}, {4, 5, 6, 0, 0, 0, 1, 2, 3}));
}

TEST(ReferenceNonZero, ListsPositionsAndCountsThem) {
  const auto outputs = reference_outputs(NonZeroDescriptor{}, {floats({2, 2}, {-0.0, kNan, 0, 2})});
  EXPECT_EQ(difference(outputs[0], int64s({4, 2}, {0, 1, 1, 1, 0, 0, 0, 0})), "");
  EXPECT_EQ(difference(outputs[1], int64s({}, {2})), "");
  EXPECT_EQ(difference(reference_outputs(NonZeroDescriptor{}, {floats({}, {3})})[1], int64s({}, {1})), "");
}

}  // namespace
}  // namespace tercel::operator_tests
