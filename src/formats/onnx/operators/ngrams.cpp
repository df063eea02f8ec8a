// TfIdfVectorizer: counts the n-grams of each row of tokens, which are integers or the numbers of strings.

#include <algorithm>
#include <unordered_map>

#include "core/arithmetic.h"
#include "core/cancellation.h"
#include "core/errors.h"
#include "formats/onnx/operators.h"
#include "formats/onnx/operators/axis_lists.h"
#include "graph/custom_node.h"
#include "graph/hashing.h"

namespace tercel::onnx {
namespace {

/// The n-grams that count, as a trie.
class NgramCounter {
 public:
  explicit NgramCounter(const OnnxNode& node) : most_skipped_(node.integer("max_skip_count")) {
    const std::span<const int64_t> integers = node.integers("pool_int64s");
    const std::vector<int64_t> pool =
        node.holds_strings(0) ? node.text_numbers("pool_strings") : std::vector(integers.begin(), integers.end());
    const std::span<const int64_t> starts = node.integers("ngram_counts");
    const std::span<const int64_t> places = node.integers("ngram_indexes");
    if (pool.empty() || places.empty() || std::ranges::min(places) < 0 || most_skipped_ < 0 || starts.empty() ||
        starts[0] < 0 || !std::ranges::is_sorted(starts) || starts.back() > std::ssize(pool)) {
      invalid("it needs a pool of its input's type, ngram_counts that rise within that, and no negative index or skip");
    }
    width_ = checked_add(std::ranges::max(places), 1);
    size_t listed = 0;
    for (int64_t n = 1; n <= std::ssize(starts); ++n) {
      const int64_t end = n < std::ssize(starts) ? starts[n] : std::ssize(pool);
      const bool is_counted = n >= node.integer("min_gram_length") && n <= node.integer("max_gram_length");
      if ((end - starts[n - 1]) % n != 0) {
        invalid("its pool has {} tokens for the n-grams of length {}", end - starts[n - 1], n);
      }
      for (int64_t start = starts[n - 1]; start < end; start += n, ++listed) {
        if (is_counted && listed < places.size()) {
          add(std::span(pool).subspan(start, n), places[listed]);
        }
      }
    }
    check_list_length("ngram_indexes", places.size(), listed);
  }

  int64_t width() const { return width_; }

  /// An n-gram may skip tokens, the same number between each two of its own.
  void count(std::span<const int64_t> tokens, std::span<float> counts) const {
    CancellationPoll poll;
    const size_t longest_stride = std::min(static_cast<size_t>(most_skipped_) + 1, tokens.size());
    for (size_t stride = 1; stride <= longest_stride; ++stride) {
      for (size_t start = 0; start < tokens.size(); ++start) {
        size_t node = 0;
        for (size_t at = start; at < tokens.size(); at += stride) {
          poll.advance();
          const auto child = children_.find({node, tokens[at]});
          if (child == children_.end()) {
            break;
          }
          node = child->second;
          if (places_[node] >= 0 && (at != start || stride == 1)) {
            ++counts[places_[node]];
          }
        }
      }
    }
  }

 private:
  using Edge = std::pair<size_t, int64_t>;  // A node and a token.
  struct EdgeHash {
    size_t operator()(const Edge& edge) const { return mix(mix(0, edge.first), static_cast<size_t>(edge.second)); }
  };

  void add(std::span<const int64_t> ngram, int64_t place) {
    size_t node = 0;
    for (const int64_t token : ngram) {
      node = children_.emplace(Edge{node, token}, places_.size()).first->second;
      places_.resize(std::max(places_.size(), node + 1), -1);
    }
    if (std::exchange(places_[node], place) >= 0) {
      invalid("an n-gram of length {} is in its pool twice", ngram.size());
    }
  }

  int64_t most_skipped_;
  int64_t width_ = 0;
  std::unordered_map<Edge, size_t, EdgeHash> children_;
  std::vector<int64_t> places_ = {-1};  // In the output, of the n-gram that ends at each node; or -1.
};

Value import_tf_idf_vectorizer(Builder& b, const OnnxNode& node) {
  const Value x = node.input(0);
  if (x.rank() > 2 || !is_integer(x.type())) {
    invalid("{} must be a vector or a matrix, of integers or strings", node.describe_input(0));
  }
  const auto counter = node.prepared([&] { return NgramCounter(node); });
  const Value tokens = b.cast(b.with_rank(x, 2), DataType::Int64);
  const auto compute = [counter](std::span<const Tensor> in, std::span<const Tensor> out) {
    const int64_t length = in[0].shape()[1];
    std::ranges::fill(out[0].mutable_values<float>(), 0.0F);
    for (int64_t row = 0; row < in[0].shape()[0]; ++row) {
      throw_if_cancelled();
      counter->count(in[0].values<int64_t>().subspan(row * length, length),
                     out[0].mutable_values<float>().subspan(row * counter->width(), counter->width()));
    }
  };
  Value y = apply_on_host(b, {tokens}, {{{DataType::Float32, {tokens.extent(0), counter->width()}}}, compute})[0];

  enum class Mode : uint8_t { Count, Weight, Product };
  const auto mode = node.choice<Mode>("mode", {{"TF", Mode::Count}, {"IDF", Mode::Weight}, {"TFIDF", Mode::Product}});
  y = mode == Mode::Weight ? b.clamp(y, 0, 1) : y;
  if (const std::span<const float> weights = node.reals("weights"); mode != Mode::Count && !weights.empty()) {
    y = b.mul(y, b.literal({DataType::Float32, {std::ssize(weights)}}, weights.data()));
  }
  return x.rank() < 2 ? b.squeeze(y, Shape{0}) : y;
}

constexpr Operator kNgramOperators[] = {
    {"TfIdfVectorizer",
     import_tf_idf_vectorizer,
     {.attributes = "max_gram_length:int max_skip_count:int min_gram_length:int mode:string=TF|IDF|TFIDF "
                    "ngram_counts:ints ngram_indexes:ints pool_int64s:ints pool_strings:texts weights:floats",
      .elements = Elements::Known}},
};

}  // namespace

std::span<const Operator> ngram_operators() {
  return kNgramOperators;
}

}  // namespace tercel::onnx
