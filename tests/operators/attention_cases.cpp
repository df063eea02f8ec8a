#include <algorithm>
#include <limits>

#include "core/errors.h"
#include "operators/operator_cases.h"

namespace tercel::operator_tests {
namespace {

constexpr Tolerance kAttentionTolerance{.absolute = 2e-6, .relative = 1e-5};

/// For a dense [batch, heads, rows, columns], whose axes of extent 1 broadcast.
HeadLayout heads_first(const Shape& shape) {
  const Strides strides = dense_strides(shape);
  const auto stride = [&](size_t axis) { return shape[axis] == 1 ? 0 : strides[axis]; };
  return {0, stride(0), stride(1), stride(2)};
}

/// Two sequences of two heads.
OperatorCase& add_heads(CaseList& list, const std::string& label, AttentionDescriptor attention,
                        const std::optional<Tensor>& mask = {}) {
  attention.batch = attention.heads = 2;
  attention.scale = 0.7F;
  Inputs inputs{list.random({2, 2, attention.queries, attention.key_size}, -2, 2),
                list.random({2, 2, attention.keys, attention.key_size}),
                list.random({2, 2, attention.keys, attention.value_size})};
  if (mask) {
    inputs.push_back(mask);
  }
  for (size_t index = 0; index < inputs.size(); ++index) {
    attention.layouts[index] = heads_first(inputs[index]->shape());
  }
  return list.add(label, attention, std::move(inputs), kAttentionTolerance);
}

void add_mask_cases(CaseList& list, int64_t queries, int64_t keys) {
  AttentionDescriptor attention{.queries = queries, .keys = keys, .key_size = 3, .value_size = 2};
  const auto mask = [&](double hidden, const auto& hides) {
    return generate(DataType::Float32, {1, 1, queries, keys}, [&](int64_t at) {
      return hides(at / keys, at % keys) ? hidden : 0.1 * static_cast<double>(at % 7);
    });
  };
  add_heads(list, "bias", attention, list.random({2, 2, queries, keys}, -3, 3));
  for (const float hidden : {-kInfinity, std::numeric_limits<float>::lowest()}) {
    const auto add = [&](std::string_view label, const Tensor& bias) {
      add_heads(list, text("{}, hidden by {}", label, hidden), attention, bias);
    };
    add("causal", mask(hidden, [&](int64_t query, int64_t key) { return key > query + keys - queries; }));
    add("padded at the start", mask(hidden, [&](int64_t, int64_t key) { return key < keys - 2; }));
    add("padded at the end", generate(DataType::Float32, {2, 1, 1, keys},
                                      [&](int64_t at) { return at % keys > at / keys * 3 ? hidden : 0; }));
    for (const bool zeroes : {true, false}) {
      attention.zeroes_nan_weights = zeroes;
      add(text("a query that sees nothing, zeroes {}", zeroes),
          mask(hidden, [&](int64_t query, int64_t key) { return query == queries / 2 || key > 2; }));
    }
  }
  for (const bool zeroes : {true, false}) {
    attention.zeroes_nan_weights = zeroes;
    for (const float odd : {kNan, kInfinity}) {
      add_heads(list, text("a score of {}, zeroes {}", odd, zeroes), attention,
                mask(odd, [](int64_t query, int64_t key) { return query == 0 && key == 1; }));
    }
  }
}

/// Where a fast form would give another answer than the definition, but for its precautions.
void add_extreme_cases(CaseList& list, int64_t queries) {
  constexpr int64_t kKeys = 21;
  constexpr float kLowest = std::numeric_limits<float>::lowest();
  const AttentionDescriptor attention{.queries = queries, .keys = kKeys, .key_size = 3, .value_size = 2};
  const auto hiding = [](double fill, int64_t first, int64_t end) {
    return generate(DataType::Float32, {1, 1, 1, kKeys},
                    [=](int64_t key) { return key >= first && key < end ? fill : 0; });
  };
  for (const float fill : {-kInfinity, kLowest, -1e20F}) {
    for (const float hidden : {kNan, kInfinity, 1e30F}) {
      AttentionDescriptor filling = attention;
      filling.greatest_fill = fill / 2;
      const OperatorCase& test =
          add_heads(list, text("a key of {} under a fill of {}", hidden, fill), filling, hiding(fill, 0, 2));
      test.inputs[1]->mutable_values<float>()[0] = hidden;
    }
  }
  const OperatorCase& revived = add_heads(list, "a score that outweighs its mask", attention, hiding(-1e30, 5, kKeys));
  revived.inputs[1]->mutable_values<float>()[(kKeys - 1) * 3] = 1e35F;

  const OperatorCase& sunk = add_heads(list, "scores of -infinity in sight", attention, hiding(kLowest, 1, kKeys));
  std::ranges::fill(sunk.inputs[0]->mutable_values<float>(), 1);
  sunk.inputs[1]->mutable_values<float>()[0] = -kInfinity;

  std::ranges::fill(add_heads(list, "values near overflow", attention).inputs[2]->mutable_values<float>(), -3e38F);

  const OperatorCase& scaled = add_heads(list, "a product that overflows unless it is scaled first", attention);
  scaled.inputs[0]->mutable_values<float>()[0] = 3e38F;
  scaled.inputs[1]->mutable_values<float>()[0] = 1.5F;

  add_heads(list, "a scale above 1", attention).descriptor.as<AttentionDescriptor>()->scale = 1.5F;
}

/// Four heads of queries, two of keys and two of values lie side by side in each row, as one projection leaves them.
void add_projection_cases(CaseList& list, int64_t positions) {
  constexpr int64_t kSize = 6;
  constexpr int64_t kRow = 8 * kSize;
  const Tensor projected = list.random({3, positions, kRow});
  AttentionDescriptor attention{
      .batch = 3, .heads = 4, .queries = positions, .keys = positions, .key_size = kSize, .value_size = kSize};
  attention.layouts = {{{0, positions * kRow, kSize, kRow},
                        {4 * kSize, positions * kRow, kSize, kRow, 2},
                        {6 * kSize, positions * kRow, kSize, kRow, 2}}};
  for (const PermutationVector& order : {PermutationVector{0, 2, 1, 3}, PermutationVector{2, 0, 1, 3}}) {
    attention.output_order = order;
    list.add("grouped heads", attention, {projected, projected, projected}, kAttentionTolerance);
  }
}

}  // namespace

void add_attention_cases(CaseList& list) {
  for (const int64_t length : kRowLengths) {
    add_heads(list, "queries", {.queries = length, .keys = 5, .key_size = 3, .value_size = 2});
    for (const int64_t queries : {1, 5}) {
      add_heads(list, "keys", {.queries = queries, .keys = length, .key_size = 2, .value_size = 3});
      add_heads(list, "sizes", {.queries = queries, .keys = 3, .key_size = length % 37, .value_size = length});
    }
  }
  add_mask_cases(list, 1, 7);
  add_mask_cases(list, 19, 21);
  add_mask_cases(list, 5, 101);
  add_extreme_cases(list, 1);
  add_extreme_cases(list, 19);
  add_heads(list, "many tasks", {.queries = 37, .keys = 200, .key_size = 16, .value_size = 16});
  add_heads(list, "wide heads", {.queries = 35, .keys = 70, .key_size = 72, .value_size = 80}).tolerance.absolute *= 4;
  add_projection_cases(list, 1);
  add_projection_cases(list, 18);
}

void add_attention_tile_cases(CaseList& list) {
  // Enough keys to be cut into slices, of which the mask hides the last from every query.
  const Tensor mask =
      generate(DataType::Float32, {1, 1, 1, 260}, [](int64_t key) { return key < 70 ? 0 : -kInfinity; });
  add_heads(list, "long", {.queries = 3, .keys = 260, .key_size = 8, .value_size = 8}, mask).method = "tiles";
}

}  // namespace tercel::operator_tests
