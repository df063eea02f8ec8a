// The forms in which exporters write attention, normalisation and GELU.

#include <limits>

#include "backends/reference/reference_backend.h"
#include "engine/built_model.h"

namespace tercel::testing {
namespace {

using ::testing::Contains;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::Not;

constexpr double kMinusInfinity = -std::numeric_limits<double>::infinity();

// Two sequences of five positions, with four heads of six.
const TensorInfo kTokens = floats({2, 5, 24});

/// Those of the plan that move or compute anything, once the model has been seen to give the right answer.
std::vector<std::string> planned_for(const std::vector<TensorInfo>& inputs,
                                     const std::function<Value(Builder&, const Values&)>& function) {
  BuiltModel model(inputs, [&](Builder& b, const Values& x) { return Values{function(b, x)}; });
  EXPECT_TRUE(model.agrees_with_reference());
  return model.operations();
}

std::vector<std::string> planned_for(const std::function<Value(Builder&, const Values&)>& function) {
  return planned_for({kTokens, kTokens, kTokens}, function);
}

Value scaled(Builder& b, const Value& x, double factor) {
  return b.mul(x, b.scalar_like(x, factor));
}

Value shifted(Builder& b, const Value& x, double term) {
  return b.add(x, b.scalar_like(x, term));
}

Value heads_of(Builder& b, const Value& x, const PermutationVector& order = {0, 2, 1, 3}) {
  return b.transpose(b.reshape(x, {x.extent(0), x.extent(1), -1, 6}), order);
}

Value merged(Builder& b, const Value& heads) {
  return b.reshape(b.transpose(heads, {0, 2, 1, 3}), {heads.extent(0), heads.extent(2), -1});
}

Value scores_of(Builder& b, const Values& x) {
  return b.matmul(heads_of(b, x[0]), heads_of(b, x[1], {0, 2, 3, 1}));
}

Value weighed(Builder& b, const Value& weights, const Values& x) {
  return merged(b, b.matmul(weights, heads_of(b, x[2])));
}

Value attended(Builder& b, const Value& queries, const Value& keys, const Value& values) {
  return merged(b, b.matmul(b.softmax(b.matmul(queries, b.transpose(keys, {0, 1, 3, 2})), -1), values));
}

/// The first query sees nothing.
Value is_earlier(Builder& b) {
  return b.compare(ComparisonOperation::Less, b.iota(5), b.unsqueeze(b.iota(5), Shape{1}));
}

TEST(AttentionPatternMutator, TakesInTheScaleTheMaskAndEveryTranspose) {
  EXPECT_THAT(planned_for([](Builder& b, const Values& x) {
                const Value scores = b.div(scores_of(b, x), b.scalar_like(x[0], 2.5));
                return weighed(b, b.softmax(b.add(random_constant(b, {2, 1, 1, 5}), scores), -1), x);
              }),
              ElementsAre("Attention"));
}

TEST(AttentionPatternMutator, RecognisesScaledDotProductAttentionWithItsGuardAgainstNan) {
  EXPECT_THAT(planned_for([](Builder& b, const Values& x) {
                const Value stacked = b.transpose(b.reshape(heads_of(b, x[1]), {8, 5, 6}), {0, 2, 1});
                const Value scores =
                    b.matmul(scaled(b, heads_of(b, x[0]), 0.6), scaled(b, b.reshape(stacked, {2, 4, 6, 5}), 0.6));
                const Value zero = b.scalar_like(scores, 0);
                const Value mask = b.select(is_earlier(b), zero, b.scalar_like(scores, kMinusInfinity));
                const Value weights = b.softmax(b.add(scores, mask), -1);
                return weighed(b, b.select(b.compare(ComparisonOperation::NotEqual, weights, weights), zero, weights),
                               x);
              }),
              ElementsAre("Attention"));
}

TEST(AttentionPatternMutator, TakesAFillOnlyIfItLiesWellBelowTheAddedMask) {
  const auto filled_with = [](double fill) {
    return planned_for([=](Builder& b, const Values& x) {
      const Value scores = b.select(is_earlier(b), scores_of(b, x), b.scalar_like(x[0], fill));
      return weighed(b, b.softmax(b.add(scores, random_constant(b, {4, 5, 5})), -1), x);
    });
  };
  EXPECT_THAT(filled_with(std::numeric_limits<float>::lowest()), ElementsAre("Attention"));
  EXPECT_THAT(filled_with(-100), ElementsAre("Attention"));
  EXPECT_THAT(filled_with(-1), Not(Contains("Attention")));
  EXPECT_THAT(filled_with(100), Not(Contains("Attention")));
}

TEST(AttentionPatternMutator, KeepsARowFiniteThatTwoMasksFill) {
  EXPECT_THAT(planned_for([](Builder& b, const Values& x) {
                const Value lowest = b.scalar_like(x[0], std::numeric_limits<float>::lowest());
                const Value biased = b.add(scores_of(b, x), random_constant(b, {4, 5, 5}));
                const Value scores = b.select(is_earlier(b), b.select(is_earlier(b), biased, lowest), lowest);
                return weighed(b, b.softmax(scores, -1), x);
              }),
              ElementsAre("Attention"));
}

TEST(AttentionPatternMutator, ReadsQueriesKeysAndValuesFromOneProjection) {
  const std::vector projection{floats({2, 5, 72})};
  EXPECT_THAT(planned_for(projection,
                          [](Builder& b, const Values& x) {
                            const Values parts = b.split(x[0], -1, {24, 24, 24});
                            return attended(b, heads_of(b, parts[0]), heads_of(b, parts[1]), heads_of(b, parts[2]));
                          }),
              ElementsAre("Attention"));
  EXPECT_THAT(planned_for(projection,
                          [](Builder& b, const Values& x) {
                            const Value all = b.transpose(b.reshape(x[0], {2, 5, 3, 4, 6}), {2, 0, 3, 1, 4});
                            const Value values = b.gather(all, b.scalar(DataType::Int64, 2), 0);
                            const auto part = [&](int64_t at) { return b.squeeze(b.slice(all, 0, at, 1), Shape{0}); };
                            return attended(b, part(0), part(1), values);
                          }),
              ElementsAre("Attention"));
}

TEST(AttentionPatternMutator, LetsHeadsShareKeysAndValuesInPlaceOfRepeatingThem) {
  for (const int64_t groups : {1, 2}) {
    const TensorInfo cache = floats({2, groups, 7, 6});
    EXPECT_THAT(planned_for({kTokens, cache, cache},
                            [&](Builder& b, const Values& x) {
                              const auto repeated = [&](const Value& heads) {
                                const Shape wide{2, groups, 4 / groups, 7, 6};
                                return b.reshape(b.broadcast(b.unsqueeze(heads, Shape{2}), wide), {2, 4, 7, 6});
                              };
                              return attended(b, heads_of(b, x[0]), repeated(x[1]), repeated(x[2]));
                            }),
                ElementsAre("Attention"));
  }
}

TEST(AttentionPatternMutator, TakesABatchThatIsMergedWithTheHeads) {
  EXPECT_THAT(planned_for([](Builder& b, const Values& x) {
                const auto stack = [&](size_t index) { return b.reshape(heads_of(b, x[index]), {8, 5, 6}); };
                const Value weights = b.softmax(b.matmul(stack(0), b.transpose(stack(1), {0, 2, 1})), -1);
                return merged(b, b.reshape(b.matmul(weights, stack(2)), {2, 4, 5, 6}));
              }),
              ElementsAre("Attention"));
}

TEST(AttentionPatternMutator, TakesPositionsThatComeBeforeTheBatch) {
  EXPECT_THAT(planned_for([](Builder& b, const Values& x) {
                const auto stack = [&](size_t index) {
                  return b.reshape(b.transpose(b.reshape(x[index], {2, 20, 6}), {1, 0, 2}), {5, 4, 2, 6});
                };
                const Value weights = b.softmax(b.matmul(stack(0), b.transpose(stack(1), {0, 1, 3, 2})), -1);
                return b.transpose(b.matmul(weights, stack(2)), {2, 0, 1, 3});
              }),
              ElementsAre("Attention"));
}

TEST(AttentionPatternMutator, TransposesKeysWhoseElementsAreNotNeighbours) {
  EXPECT_THAT(
      planned_for({floats({5, 6}), floats({6, 7}), floats({7, 3})},
                  [](Builder& b, const Values& x) { return b.matmul(b.softmax(b.matmul(x[0], x[1]), 1), x[2]); }),
      ElementsAre("Transpose", "Attention"));
}

TEST(AttentionPatternMutator, LeavesWhatIsNotAttention) {
  const std::function<Value(Builder&, const Values&)> others[] = {
      [](Builder& b, const Values& x) { return weighed(b, b.softmax(scores_of(b, x), 2), x); },
      [](Builder& b, const Values& x) { return weighed(b, b.softmax(scores_of(b, x), -1, true), x); },
      [](Builder& b, const Values& x) {
        return weighed(b, b.softmax(scaled(b, b.add(scores_of(b, x), random_constant(b, {5, 5})), 3), -1), x);
      },
      [](Builder& b, const Values& x) {
        const Value weights = b.softmax(scores_of(b, x), -1);
        return b.concat({weighed(b, weights, x), b.reshape(weights, {2, 5, 20})}, -1);
      }};
  for (const auto& function : others) {
    EXPECT_THAT(planned_for(function), Not(Contains("Attention")));
  }
}

TEST(AttentionPatternMutator, KeepsTheProductsOnABackendThatHasNoAttention) {
  struct WithoutAttention final : IBackend {
    std::string_view name() const override { return "plain"; }
    Answer offer(const Graph& graph, const Node& node, std::string_view method) const override {
      return node.as<AttentionDescriptor>() ? Refusal{"no"} : reference::ReferenceBackend().offer(graph, node, method);
    }
  };
  BuiltModel model({kTokens, kTokens, kTokens},
                   [](Builder& b, const Values& x) { return Values{weighed(b, b.softmax(scores_of(b, x), -1), x)}; });
  const PlanReport plan = model.engine({.backends = {"plain"}}, {std::make_shared<WithoutAttention>()}).plan();
  EXPECT_THAT(plan.workloads, Each(::testing::Field(&WorkloadReport::backend, "plain")));
}

/// Four dense heads of six at five positions, in two sequences.
AttentionDescriptor dense_attention() {
  constexpr HeadLayout kDense{.batch_stride = 120, .head_stride = 30, .row_stride = 6};
  return {.batch = 2,
          .heads = 4,
          .queries = 5,
          .keys = 5,
          .key_size = 6,
          .value_size = 6,
          .layouts = {kDense, kDense, kDense}};
}

TEST(AttentionLayoutMutator, AbsorbsTheViewsAroundAnAttentionThatArrivesWhole) {
  EXPECT_THAT(
      planned_for({floats({2, 5, 48})},
                  [](Builder& b, const Values& x) {
                    const Values parts = b.split(heads_of(b, x[0]), 1, {4, 2, 2});
                    const auto repeated = [&](const Value& heads) {
                      return b.reshape(b.broadcast(b.unsqueeze(heads, Shape{2}), {2, 2, 2, 5, 6}), {2, 4, 5, 6});
                    };
                    const Values operands{scaled(b, parts[0], 0.4), repeated(parts[1]), repeated(parts[2])};
                    return merged(b, b.apply(dense_attention(), operands));
                  }),
      ElementsAre("Attention"));
}

TEST(AttentionLayoutMutator, ComposesViewsWithLayoutsAndAnOrderThatAreNotDense) {
  EXPECT_THAT(planned_for([](Builder& b, const Values& x) {
                AttentionDescriptor attention = dense_attention();
                attention.queries = 3;
                attention.layouts[0].offset = 12;
                attention.layouts[1].offset = 30;
                attention.layouts[1].head_stride = 60;
                attention.layouts[1].sharing_heads = 2;
                attention.layouts[2].batch_stride = 0;
                attention.output_order = {2, 0, 1, 3};
                const Value y = b.apply(attention, {heads_of(b, x[0]), heads_of(b, x[1]), heads_of(b, x[2])});
                return b.transpose(y, {1, 0, 2, 3});
              }),
              ElementsAre("Attention"));
}

TEST(AttentionLayoutMutator, KeepsAViewWhoseRowsTheLayoutCrosses) {
  for (const int64_t offset : {3, 18}) {
    EXPECT_THAT(planned_for([=](Builder& b, const Values& x) {
                  AttentionDescriptor attention = dense_attention();
                  attention.queries = 3;
                  attention.batch = 1;
                  attention.layouts[0].offset = offset;
                  return b.apply(attention, {heads_of(b, x[0]), heads_of(b, x[1]), heads_of(b, x[2])});
                }),
                ElementsAre("Transpose", "Attention"));
  }
}

Value mean_of(Builder& b, const Value& x, AxisSet axes = 0b100) {
  return b.reduce(ReduceOperation::Mean, x, axes, true);
}

Value squared(Builder& b, const Value& x) {
  return b.pow(x, b.scalar_like(x, 2));
}

TEST(NormalizationPatternMutator, RecognisesALayerNormalizationAndTakesItsScaleAndShift) {
  EXPECT_THAT(planned_for([](Builder& b, const Values& x) {
                const Value centred = b.sub(x[0], mean_of(b, x[0]));
                const Value y = b.div(centred, b.sqrt(shifted(b, mean_of(b, squared(b, centred)), 0.1)));
                return b.add(b.mul(y, random_constant(b, {24})), random_constant(b, {24}, 2));
              }),
              ElementsAre("Normalize"));
}

TEST(NormalizationPatternMutator, RecognisesRmsNormalizationHoweverTheRootIsInverted) {
  const std::function<Value(Builder&, const Value&)> inversions[] = {
      [](Builder& b, const Value& v) { return b.div(b.scalar_like(v, 1), b.sqrt(v)); },
      [](Builder& b, const Value& v) { return b.unary(UnaryOperation::Reciprocal, b.sqrt(v)); },
      [](Builder& b, const Value& v) { return b.unary(UnaryOperation::Rsqrt, v); },
      [](Builder& b, const Value& v) { return b.pow(v, b.scalar_like(v, -0.5)); }};
  for (const auto& invert : inversions) {
    EXPECT_THAT(planned_for([&](Builder& b, const Values& x) {
                  const Value spread = shifted(b, mean_of(b, b.mul(x[0], x[0])), 0.1);
                  return b.mul(random_constant(b, {24}), b.mul(x[0], invert(b, spread)));
                }),
                ElementsAre("Normalize"));
  }
}

TEST(NormalizationPatternMutator, KeepsApartWhatBelongsToOtherAxesOrValues) {
  EXPECT_THAT(planned_for([](Builder& b, const Values& x) {
                const Value centred = b.sub(x[0], mean_of(b, x[0], 0b010));
                return b.div(centred, b.sqrt(shifted(b, mean_of(b, squared(b, centred)), 0.1)));
              }),
              ElementsAre("Reduce", "Binary", "Normalize"));
  EXPECT_THAT(planned_for([](Builder& b, const Values& x) {
                return b.div(x[1], b.sqrt(shifted(b, mean_of(b, squared(b, x[0])), 0.1)));
              }),
              Not(Contains("Normalize")));
}

TEST(NodeFusionMutator, KeepsAScaleThatFollowsANormalizationsShift) {
  EXPECT_THAT(planned_for([](Builder& b, const Values& x) {
                const Value y = b.apply(NormalizeDescriptor{.axes = 0b100}, {x[0]});
                return b.mul(b.add(y, random_constant(b, {24})), random_constant(b, {24}, 2));
              }),
              ElementsAre("Normalize", "Binary"));
}

TEST(NodeFusionMutator, FusesAcrossTheReshapesAroundAProductOfMatrices) {
  EXPECT_THAT(planned_for([](Builder& b, const Values& x) {
                const Value product = b.matmul(b.reshape(x[0], {10, 24}), random_constant(b, {24, 24}));
                return b.add(b.relu(b.reshape(product, kTokens.shape)), x[1]);
              }),
              ElementsAre("MatMul"));
}

/// Attention under a mask, then a residual layer, of which `pick` takes some rows.
BuiltModel last_block(const std::function<Values(Builder&, const Value&, const Value&)>& pick, size_t outputs = 1) {
  const auto recipe = [=](Builder& b, const Values& x) {
    const Value weights = b.softmax(b.add(scores_of(b, x), random_constant(b, {5, 5})), -1);
    const Value stream = b.add(b.matmul(weighed(b, weights, x), random_constant(b, {24, 24})), x[0]);
    const Value hidden =
        b.matmul(b.apply(NormalizeDescriptor{.axes = 0b100}, {stream}), random_constant(b, {24, 24}, 2));
    return pick(b, b.sub(b.mul(b.relu(hidden), random_constant(b, {5, 1})), stream), stream);
  };
  return {{kTokens, kTokens, kTokens}, recipe, outputs};
}

/// Of each attention and matrix product, once the model has been seen to give the right answer.
std::vector<int64_t> rows_computed(BuiltModel&& model) {
  EXPECT_TRUE(model.agrees_with_reference());
  std::vector<int64_t> rows;
  for (const WorkloadReport& workload : model.plan(kWithoutRegions).workloads) {
    if (workload.op == "Attention" || workload.op == "MatMul") {
      rows.push_back(workload.outputs[0][1]);
    }
  }
  return rows;
}

TEST(UnusedRowsMutator, ComputesOnlyThePickedRowsBackToTheLastAttention) {
  EXPECT_THAT(rows_computed(last_block([](Builder& b, const Value& y, const Value&) {
                return Values{b.gather(y, b.scalar(DataType::Int64, -2), 1)};
              })),
              ElementsAre(1, 1, 1));
  EXPECT_THAT(
      rows_computed(last_block([](Builder& b, const Value& y, const Value&) { return Values{b.slice(y, 1, 1, 3)}; })),
      ElementsAre(3, 3, 3));
}

TEST(UnusedRowsMutator, KeepsEveryRowOfWhatIsAlsoReadWholeOrElsewhere) {
  const auto with_stream = [](Builder& b, const Value& y, const Value& stream) {
    return Values{b.slice(y, 1, 0, 1), stream};
  };
  EXPECT_THAT(rows_computed(last_block(with_stream, 2)), ElementsAre(5, 5, 1));
  const auto two_rows = [](Builder& b, const Value& y, const Value&) {
    return Values{b.slice(y, 1, 0, 1), b.slice(y, 1, 1, 1)};
  };
  EXPECT_THAT(rows_computed(last_block(two_rows, 2)), ElementsAre(5, 5, 5));
}

TEST(ActivationPatternMutator, RecognisesTheTanhFormOfGeluByItsPolynomial) {
  const auto gelu_of = [](const std::function<Value(Builder&, const Value&)>& argument) {
    return planned_for([&](Builder& b, const Values& x) {
      return b.mul(scaled(b, x[0], 0.5), shifted(b, b.unary(UnaryOperation::Tanh, argument(b, x[0])), 1));
    });
  };
  const auto with_cube = [](double coefficient) {
    return [=](Builder& b, const Value& x) {
      return scaled(b, b.add(x, scaled(b, b.pow(x, b.scalar_like(x, 3)), coefficient)), 0.7978845608);
    };
  };
  EXPECT_THAT(gelu_of(with_cube(0.044715)), ElementsAre("Unary"));
  EXPECT_THAT(gelu_of([](Builder& b, const Value& x) {
                return b.mul(scaled(b, x, 0.79788456), shifted(b, b.mul(scaled(b, x, 0.044715), x), 1));
              }),
              ElementsAre("Unary"));
  EXPECT_THAT(gelu_of(with_cube(0.05)), Contains("Binary"));
}

}  // namespace
}  // namespace tercel::testing
