// The operators that read or make text. They work on the numbers of strings (core/string_table.h), on the host.

#include <algorithm>
#include <cstring>
#include <functional>
#include <set>

#include "core/cancellation.h"
#include "core/errors.h"
#include "core/regular_expression.h"
#include "core/string_table.h"
#include "formats/onnx/operators.h"
#include "graph/axes.h"
#include "graph/custom_node.h"

namespace tercel::onnx {
namespace {

using Words = std::vector<std::string_view>;

Value string_input(const OnnxNode& node, size_t index) {
  if (!node.holds_strings(index)) {
    invalid("{} must hold strings", node.describe_input(index));
  }
  return node.stored_input(index);
}

Operand as_strings(const Value& numbers) {
  return Operand::of_type(numbers, DataType::String);
}

/// Calls `function` with each string, and makes a tensor of the results.
template <typename Function>
Value map_strings(Builder& b, const Value& x, Function function) {
  using Result = decltype(function(std::string_view()));
  const auto compute = [function](std::span<const Tensor> in, std::span<const Tensor> out) {
    std::ranges::transform(in[0].values<int64_t>(), out[0].mutable_values<Result>().begin(), [&](int64_t number) {
      throw_if_cancelled();
      return function(current_strings().at(number));
    });
  };
  return apply_on_host(b, {x}, {{{kDataTypeOf<Result>, x.shape()}}, compute})[0];
}

struct Pieces {
  Value strings;  ///< With a new last axis, as long as the longest list.
  Value counts;
};

/// How long that axis is must be known before the tensor is made, which takes a graph break. So that the text is split
/// only once, each list of pieces crosses the break as one more string: the bytes of their numbers.
Pieces split_strings(Builder& b, const Value& x, std::string padding, std::function<Words(std::string_view)> split) {
  const Value lists = map_strings(b, x, [split = std::move(split)](std::string_view string) {
    StringTable& table = current_strings();
    std::vector<int64_t> numbers;
    CancellationPoll poll;
    for (const std::string_view piece : split(string)) {
      poll.advance(16);
      numbers.push_back(table.intern(piece));
    }
    return table.intern({reinterpret_cast<const char*>(numbers.data()), numbers.size() * sizeof(int64_t)});
  });
  const Value counts =
      map_strings(b, lists, [](std::string_view list) { return std::ssize(list) / int64_t{sizeof(int64_t)}; });
  const int64_t longest =
      x.elements() == 0 ? 0 : b.resolve_integer(b.reduce(ReduceOperation::Max, counts, axis_range(0, x.rank()), false));
  Shape shape = x.shape();
  shape.push_back(longest);
  const auto spread = [longest, padding = std::move(padding)](std::span<const Tensor> in, std::span<const Tensor> out) {
    const std::span<int64_t> pieces = out[0].mutable_values<int64_t>();
    std::ranges::fill(pieces, current_strings().intern(padding));
    for (size_t index = 0; index < in[0].values<int64_t>().size() && longest > 0; ++index) {
      const std::string_view list = current_strings().at(in[0].values<int64_t>()[index]);
      list.copy(reinterpret_cast<char*>(&pieces[index * longest]), longest * sizeof(int64_t));
    }
  };
  return {apply_on_host(b, {lists}, {{{DataType::Int64, shape}}, spread})[0], counts};
}

Operands import_string_concat(Builder& b, const OnnxNode& node) {
  const Shape shape = broadcast_shapes(string_input(node, 0).shape(), string_input(node, 1).shape());
  const auto compute = [](std::span<const Tensor> in, std::span<const Tensor> out) {
    StringTable& table = current_strings();
    std::ranges::transform(in[0].values<int64_t>(), in[1].values<int64_t>(), out[0].mutable_values<int64_t>().begin(),
                           [&](int64_t left, int64_t right) {
                             throw_if_cancelled();
                             const MemoryCharge memory(table.at(left).size() + table.at(right).size());
                             return table.intern(std::string(table.at(left)).append(table.at(right)));
                           });
  };
  const std::vector<Value> operands = {b.broadcast(node.input(0), shape), b.broadcast(node.input(1), shape)};
  return {as_strings(apply_on_host(b, operands, {{{DataType::Int64, shape}}, compute})[0])};
}

/// Without a delimiter, a run of white space is one, and there is none at the ends.
Words split_at_delimiter(std::string_view rest, std::string_view delimiter, int64_t most_splits) {
  constexpr std::string_view kSpace = " \t\n\v\f\r";
  const auto skip_space = [&] {
    rest.remove_prefix(delimiter.empty() ? std::min(rest.find_first_not_of(kSpace), rest.size()) : 0);
  };
  rest = delimiter.empty() ? rest.substr(0, rest.find_last_not_of(kSpace) + 1) : rest;
  Words pieces;
  for (skip_space(); std::ssize(pieces) != most_splits; skip_space()) {
    const size_t end = delimiter.empty() ? rest.find_first_of(kSpace) : rest.find(delimiter);
    if (end == std::string_view::npos) {
      break;
    }
    pieces.push_back(rest.substr(0, end));
    rest.remove_prefix(end + delimiter.size());
  }
  if (!rest.empty() || !delimiter.empty()) {
    pieces.push_back(rest);
  }
  return pieces;
}

Operands import_string_split(Builder& b, const OnnxNode& node) {
  const auto split = [delimiter = std::string(node.string("delimiter", "")), most = node.integer("maxsplit", -1)](
                         std::string_view string) { return split_at_delimiter(string, delimiter, most); };
  const Pieces pieces = split_strings(b, string_input(node, 0), "", split);
  return {as_strings(pieces.strings), pieces.counts};
}

Value import_regex_full_match(Builder& b, const OnnxNode& node) {
  const auto pattern = node.prepared([&] { return RegularExpression(node.string("pattern")); });
  return map_strings(b, string_input(node, 0), [pattern](std::string_view string) {
    return RegularExpression::Search(*pattern, string).matches_whole();
  });
}

Operands import_string_normalizer(Builder& b, const OnnxNode& node) {
  Value x = string_input(node, 0);
  if (x.rank() == 0 || x.rank() > 2 || x.extent(-1) != x.elements()) {
    invalid("{} must be [strings] or [1, strings]", node.describe_input(0));
  }
  if (const std::string_view locale = node.string("locale", ""); locale.starts_with("tr") || locale.starts_with("az")) {
    unsupported("the locale {} has cases of its own for the letter I; change the case before the model", quote(locale));
  }
  if (!node.strings("stopwords").empty()) {
    const auto spelling = [keeps_case = node.flag("is_case_sensitive")](std::string_view word) {
      return keeps_case ? std::string(word) : with_case(word, false);
    };
    const auto stop_words = node.prepared([&] {
      std::set<std::string> words;
      std::ranges::transform(node.strings("stopwords"), std::inserter(words, words.end()), spelling);
      return words;
    });
    const Value is_kept = map_strings(b, b.reshape(x, {x.elements()}),
                                      [=](std::string_view word) { return !stop_words->contains(spelling(word)); });
    const Value kept = b.counted_rows(b.apply_many(NonZeroDescriptor{}, {is_kept}));
    x = kept.elements() == 0 ? b.full(DataType::Int64, Shape(x.rank(), 1), 0)
                             : b.gather(x, b.reshape(kept, {kept.elements()}), -1);
  }
  if (const std::string_view action = node.string("case_change_action", "NONE"); action != "NONE") {
    x = map_strings(b, x, [is_upper = action == "UPPER"](std::string_view word) {
      return current_strings().intern(with_case(word, is_upper));
    });
  }
  return {as_strings(x)};
}

/// ONNX Runtime's tokenizer: the matches of one expression, or what lies between those of several, or each character.
class Tokenizer {
 public:
  explicit Tokenizer(const OnnxNode& node)
      : keeps_matches_(node.has("tokenexp")),
        marks_ends_(node.flag("mark")),
        least_length_(node.integer("mincharnum")) {
    Words patterns(node.strings("separators").begin(), node.strings("separators").end());
    if (keeps_matches_ == !patterns.empty()) {
      invalid("it must have one of the attributes 'tokenexp' and 'separators'");
    }
    patterns = keeps_matches_ ? Words{node.string("tokenexp")} : patterns;
    if (patterns == Words{keeps_matches_ ? "." : ""}) {
      keeps_matches_ = true;
      patterns = {"(?s)."};
    }
    for (const std::string_view pattern : patterns) {
      expressions_.emplace_back(pattern);
    }
  }

  Words split(std::string_view string) const {
    Words tokens = {string};
    for (const RegularExpression& expression : expressions_) {
      for (const std::string_view part : std::exchange(tokens, {})) {
        split_by(expression, part, tokens);
      }
    }
    if (marks_ends_) {
      tokens.insert(tokens.begin(), "\x02");
      tokens.emplace_back("\x03");
    }
    return tokens;
  }

 private:
  void split_by(const RegularExpression& expression, std::string_view string, Words& tokens) const {
    const auto add = [&](std::string_view token) {
      const bool is_long = std::ranges::count_if(token, starts_character) >= std::max<int64_t>(least_length_, 1);
      if (is_long) {
        tokens.push_back(token);
      }
      return is_long;
    };
    RegularExpression::Search search(expression, string);
    size_t token_start = 0;
    size_t next = 0;
    while (const std::optional<std::string_view> match = search.find(next)) {
      const auto start = static_cast<size_t>(match->data() - string.data());
      const bool is_token = add(keeps_matches_ ? *match : string.substr(token_start, start - token_start));
      token_start = start + match->size();
      next = match->empty() || (keeps_matches_ && !is_token) ? start + 1 : token_start;
    }
    if (!keeps_matches_) {
      add(string.substr(token_start));
    }
  }

  bool keeps_matches_;
  bool marks_ends_;
  int64_t least_length_;  // In characters.
  std::vector<RegularExpression> expressions_;
};

Operands import_tokenizer(Builder& b, const OnnxNode& node) {
  const Value x = string_input(node, 0);
  const auto tokenizer = node.prepared([&] { return Tokenizer(node); });
  if (x.elements() == 0) {
    return {as_strings(x)};
  }
  const auto split = [tokenizer](std::string_view string) { return tokenizer->split(string); };
  return {as_strings(split_strings(b, x, std::string(node.string("pad_value")), split).strings)};
}

constexpr Operator kStringOperators[] = {
    {"RegexFullMatch", import_regex_full_match, {.attributes = "pattern:string", .elements = Elements::Known}},
    {"StringConcat", import_string_concat, {.inputs = 2, .elements = Elements::Known}},
    {"StringNormalizer",
     import_string_normalizer,
     {.attributes = "case_change_action:string=LOWER|UPPER|NONE is_case_sensitive:flag locale:string stopwords:strings",
      .elements = Elements::Known}},
    {"StringSplit",
     import_string_split,
     {.outputs = 2, .attributes = "delimiter:string maxsplit:int", .elements = Elements::Known}},
};

constexpr Operator kMicrosoftStringOperators[] = {
    {"Tokenizer",
     import_tokenizer,
     {.attributes = "mark:flag mincharnum:int pad_value:string separators:strings tokenexp:string",
      .elements = Elements::Known}},
};

}  // namespace

std::span<const Operator> string_operators() {
  return kStringOperators;
}

std::span<const Operator> microsoft_string_operators() {
  return kMicrosoftStringOperators;
}

}  // namespace tercel::onnx
