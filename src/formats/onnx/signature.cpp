#include "formats/onnx/signature.h"

#include <algorithm>
#include <cctype>
#include <functional>
#include <utility>
#include <variant>
#include <vector>

#include "core/errors.h"
#include "formats/onnx/operator_tally.h"
#include "formats/onnx/program.h"

namespace tercel::onnx {
namespace {

struct InertAttributes {
  std::string_view op_type;  ///< Empty for any operator.
  std::string_view names;
};

/// The only attributes that are accepted and then never read.
constexpr InertAttributes kInertAttributes[] = {
    // The precision of intermediate values, which is at least float32 here.
    {"", "stash_type"},
    {"Attention", "softmax_precision"},
    {"FlexAttention", "softmax_precision"},
    // They apply only together with a type, an input, an output or a mode that is refused.
    {"Dropout", "ratio seed"},
    {"Attention", "rotary_embedding_dim"},
    {"GroupQueryAttention", "kv_cache_bit_width qk_norm_epsilon q_norm_epsilon k_norm_epsilon"},
    // Hints for shape inference and memory planning.
    {"", "consumed_inputs"},
    {"Optional", "type"},
    {"EmbedLayerNormalization", "mask_index_type"},
    {"LinearAttention", "chunk_size"},
    {"", "nodes_hitrates nodes_hitrates_as_tensor"},
    // Before opset 7: whether a recurrent layer's first output may be left out.
    {"", "output_sequence"},
    // How the model was trained.
    {"LinearClassifier", "multi_class"},
    // A sorted result is right either way.
    {"TopK", "sorted"},
    // ONNX Runtime, which defines the operator, does not use it.
    {"RotaryEmbedding", "scale"},
};

/// Takes the text up to the next separator off the front of `rest`.
std::string_view take_until(std::string_view& rest, char separator) {
  const std::string_view word = rest.substr(0, rest.find(separator));
  rest.remove_prefix(std::min(word.size() + 1, rest.size()));
  return word;
}

template <typename Predicate>
bool any_word(std::string_view words, char separator, Predicate predicate) {
  while (!words.empty()) {
    if (predicate(take_until(words, separator))) {
      return true;
    }
  }
  return false;
}

/// One "name:kind=value|value" of a signature.
struct AttributeRule {
  std::string_view name;
  std::string_view kind;
  std::string_view values;
};

std::optional<AttributeRule> find_rule(const Signature& signature, std::string_view AttributeRule::*field,
                                       std::string_view wanted) {
  for (std::string_view rules : {signature.attributes, signature.shared_attributes}) {
    while (!rules.empty()) {
      std::string_view rest = take_until(rules, ' ');
      const AttributeRule rule{take_until(rest, ':'), take_until(rest, '='), rest};
      if (rule.*field == wanted) {
        return rule.kind == "flag" ? AttributeRule{rule.name, rule.kind, "0|1"} : rule;
      }
    }
  }
  return std::nullopt;
}

/// The type that a kind needs, in words, or nothing if the attribute is of that type.
std::optional<std::string_view> missed_type(const AttributeProto& attribute, std::string_view kind) {
  struct Kind {
    std::string_view name;
    std::string_view type;
    bool is_held;
  };
  const auto& value = attribute.value;
  const Kind kinds[] = {
      {"int", "an integer", std::holds_alternative<int64_t>(value)},
      {"flag", "an integer", std::holds_alternative<int64_t>(value)},
      {"type", "an integer", std::holds_alternative<int64_t>(value)},
      {"float", "a float", std::holds_alternative<float>(value)},
      {"string", "a string", std::holds_alternative<std::string_view>(value)},
      {"ints", "a list of integers", std::holds_alternative<std::vector<int64_t>>(value)},
      {"floats", "a list of floats", std::holds_alternative<std::vector<float>>(value)},
      {"strings", "a list of strings", std::holds_alternative<std::vector<std::string_view>>(value)},
      {"text", "a string", std::holds_alternative<std::string_view>(value)},
      {"texts", "a list of strings", std::holds_alternative<std::vector<std::string_view>>(value)},
      {"tensor", "a tensor", std::holds_alternative<StoredTensor>(value)},
      {"graph", "a graph", std::holds_alternative<std::shared_ptr<const GraphProto>>(value)},
      {"any", "", true},
  };
  const auto* found = std::ranges::find(kinds, kind, &Kind::name);
  if (found == std::end(kinds)) {
    fail(ErrorKind::Internal, "a signature has the kind {}, which does not exist", quote(kind));
  }
  return found->is_held ? std::nullopt : std::optional(found->type);
}

bool equal_but_for_case(std::string_view a, std::string_view b) {
  const auto lower = [](unsigned char c) { return std::tolower(c); };
  return std::ranges::equal(a, b, {}, lower, lower);
}

/// The attribute's value as a message shows it, if that is not among `values`.
std::optional<std::string> unlisted_value(const AttributeProto& attribute, std::string_view values) {
  const auto is_listed = [&](std::string_view given, auto equal) {
    return any_word(values, '|', [&](std::string_view known) { return equal(known, given); });
  };
  if (const auto* number = std::get_if<int64_t>(&attribute.value)) {
    std::string digits = std::to_string(*number);
    return is_listed(digits, std::equal_to()) ? std::nullopt : std::optional(std::move(digits));
  }
  if (const auto* word = std::get_if<std::string_view>(&attribute.value)) {
    return is_listed(*word, std::equal_to()) ? std::nullopt : std::optional(quote_briefly(*word));
  }
  for (const std::string_view word : std::get<std::vector<std::string_view>>(attribute.value)) {
    if (!is_listed(word, equal_but_for_case)) {
      return quote_briefly(word);
    }
  }
  return std::nullopt;
}

std::string listing_of(const AttributeRule& rule) {
  std::vector<std::string> values;
  for (std::string_view rest = rule.values; !rest.empty();) {
    const std::string_view value = take_until(rest, '|');
    values.push_back(rule.kind.starts_with("string") ? quote(value) : std::string(value));
  }
  return text("{}{}", values.size() > 1 ? "one of " : "", join(values, std::identity()));
}

}  // namespace

std::optional<std::string> fault_in(const Attribute& attribute, std::string_view op_type, const Signature& signature) {
  const std::optional<AttributeRule> rule = find_rule(signature, &AttributeRule::name, attribute.name);
  if (!rule) {
    return cannot_change_result(op_type, attribute.name) ? std::nullopt : std::optional<std::string>("");
  }
  if (const auto type = missed_type(*attribute.proto, rule->kind)) {
    return text("is of the wrong type; it must be {}", *type);
  }
  if (const auto value = rule->values.empty() ? std::nullopt : unlisted_value(*attribute.proto, rule->values)) {
    return text("is {}, but must be {}", *value, listing_of(*rule));
  }
  return std::nullopt;
}

bool cannot_change_result(std::string_view op_type, std::string_view attribute) {
  // ONNX's checker leaves names that start with two underscores to tools, for their own notes.
  return attribute.starts_with("__") || std::ranges::any_of(kInertAttributes, [&](const InertAttributes& inert) {
           return (inert.op_type.empty() || inert.op_type == op_type) &&
                  any_word(inert.names, ' ', [&](std::string_view name) { return name == attribute; });
         });
}

bool holds_text(std::string_view attribute, const Signature& signature) {
  return find_rule(signature, &AttributeRule::name, attribute).value_or(AttributeRule()).kind.starts_with("text");
}

std::string_view result_type_attribute(const Signature& signature) {
  return find_rule(signature, &AttributeRule::kind, "type").value_or(AttributeRule()).name;
}

}  // namespace tercel::onnx
