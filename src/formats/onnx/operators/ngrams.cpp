// TfIdfVectorizer, on tokens that are integers.

#include <algorithm>

#include "core/arithmetic.h"
#include "core/errors.h"
#include "formats/onnx/operators.h"
#include "formats/onnx/operators/axis_lists.h"
#include "graph/axes.h"

namespace tercel::onnx {
namespace {

/// tokens [rows, length], ngrams [count, n] -> [rows, count]: how often each occurs with at most `most_skipped` tokens
/// between its parts, and the same number each time.
Value count_ngrams(Builder& b, const Value& tokens, const Value& ngrams, int64_t most_skipped) {
  const int64_t length = tokens.extent(1);
  const int64_t n = ngrams.extent(1);
  const int64_t longest_stride = n == 1 ? 1 : std::min(std::min(most_skipped, length) + 1, (length - 1) / (n - 1));
  Value counts = b.full(DataType::Float32, {tokens.extent(0), ngrams.extent(0)}, 0);
  for (int64_t stride = 1; stride <= longest_stride; ++stride) {
    const Value starts = b.reshape(b.iota(length - (n - 1) * stride), {length - (n - 1) * stride, 1, 1});
    const Value windows = b.gather(tokens, b.add(starts, b.mul(b.iota(n), b.integers(Shape{stride}))), 1);
    const Value equal = b.cast(b.compare(ComparisonOperation::Equal, windows, ngrams), DataType::UInt8);
    const Value found = b.cast(b.reduce(ReduceOperation::Min, equal, axis_range(3, 4), false), DataType::Float32);
    counts = b.add(counts, b.reduce(ReduceOperation::Sum, found, axis_range(1, 2), false));
  }
  return counts;
}

Value import_tf_idf_vectorizer(Builder& b, const OnnxNode& node) {
  if (node.has("pool_strings")) {
    unsupported("its n-grams are strings, which are not supported; number the words, and give them as pool_int64s");
  }
  const Value x = node.input_of_rank_at_least(0, 1);
  const std::span<const int64_t> pool = node.integers("pool_int64s");
  const std::span<const int64_t> starts = node.integers("ngram_counts");
  const std::span<const int64_t> places = node.integers("ngram_indexes");
  if (x.rank() > 2 || places.empty() || starts.empty() || starts[0] < 0 || !std::ranges::is_sorted(starts) ||
      starts.back() > std::ssize(pool)) {
    invalid("{} must have 1 or 2 axes, ngram_indexes must not be empty, and ngram_counts must rise within the pool",
            node.describe_input(0));
  }
  const Value tokens = b.cast(b.with_rank(x, 2), DataType::Int64);
  std::vector<Value> counts;
  for (int64_t n = 1; n <= std::ssize(starts); ++n) {
    const int64_t size = (n < std::ssize(starts) ? starts[n] : std::ssize(pool)) - starts[n - 1];
    const Value ngrams = b.reshape(b.integers(pool.subspan(starts[n - 1], size)), {size / n, n});
    const bool is_counted = n >= node.integer("min_gram_length") && n <= node.integer("max_gram_length");
    counts.push_back(is_counted ? count_ngrams(b, tokens, ngrams, node.integer("max_skip_count"))
                                : b.full(DataType::Float32, {tokens.extent(0), size / n}, 0));
  }
  const Value found = b.concat(std::move(counts), 1);
  check_list_length("ngram_indexes", places.size(), found.extent(1));
  Value y = b.apply(ScatterElementsDescriptor{.axis = 1, .operation = ScatterOperation::Add},
                    {b.full(DataType::Float32, {tokens.extent(0), checked_add(std::ranges::max(places), 1)}, 0),
                     b.broadcast(b.integers(places), found.shape()), found});

  enum class Mode : uint8_t { Count, Weight, Product };
  const auto mode = node.choice<Mode>("mode", {{"TF", Mode::Count}, {"IDF", Mode::Weight}, {"TFIDF", Mode::Product}});
  y = mode == Mode::Weight ? b.clamp(y, 0, 1) : y;
  if (const std::span<const float> weights = node.reals("weights"); mode != Mode::Count && !weights.empty()) {
    y = b.mul(y, b.literal({DataType::Float32, {std::ssize(weights)}}, weights.data()));
  }
  return x.rank() == 1 ? b.squeeze(y, Shape{0}) : y;
}

constexpr Operator kNgramOperators[] = {
    {"TfIdfVectorizer",
     import_tf_idf_vectorizer,
     {.attributes = "max_gram_length:int max_skip_count:int min_gram_length:int mode:string=TF|IDF|TFIDF "
                    "ngram_counts:ints ngram_indexes:ints pool_int64s:ints pool_strings:strings weights:floats"}},
};

}  // namespace

std::span<const Operator> ngram_operators() {
  return kNgramOperators;
}

}  // namespace tercel::onnx
