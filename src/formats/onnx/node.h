#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "formats/onnx/sequence.h"
#include "graph/builder.h"

namespace tercel::onnx {

struct AttributeProto;
struct Block;
struct Growth;
struct Operator;
struct LinkedNode;
struct StoredTensor;

/// What an encoder gives for an unknown key, unless it names another string.
inline constexpr std::string_view kUnusedLabel = "_Unused";

/// What passes between nodes: a tensor, a sequence of them, a map, or none of those for an absent input.
struct Operand {
  Operand(Value value = {}) : tensor(std::move(value)) {}
  explicit Operand(Sequence items) : sequence(std::make_shared<Sequence>(std::move(items))) {}

  /// A result that is float32 in the model too, even if the node's inputs are of half precision.
  static Operand in_float32(const Value& value) {
    Operand result = value;
    result.declared_type = DataType::Float32;
    return result;
  }

  /// A tensor that carries this type, which may be an edge type.
  static Operand of_type(const Value& carrier, DataType type) {
    Operand result = carrier;
    result.declared_type = is_edge_type(type) ? std::optional(type) : std::nullopt;
    return result;
  }

  /// The type in the model, or that of a sequence's items. Nothing if that is not known.
  std::optional<DataType> type() const { return declared_type || !tensor ? declared_type : tensor.type(); }

  Value tensor;
  std::shared_ptr<const Sequence> sequence;
  std::shared_ptr<const Operand> keys;    ///< Of a map, whose values are `tensor`; or of one for each of its rows.
  std::optional<DataType> declared_type;  ///< The type in the model, where float32 or a carrier may stand in for it.
  std::shared_ptr<const Growth> growth;   ///< Null unless it follows a length that is data (growing/growth.h).
};

using Operands = std::vector<Operand>;

/// A node as its importer sees it. Whatever is asked for and is missing, or of the wrong kind, throws.
class OnnxNode {
 public:
  OnnxNode(Builder& builder, const LinkedNode& linked, Operands& inputs)
      : builder_(builder), linked_(linked), inputs_(inputs) {}

  const Operator& op() const;
  int64_t opset() const;

  // Inputs. Those of float16 and bfloat16 arrive as float32.

  size_t input_count() const;
  bool has_input(size_t index) const;
  Value input(size_t index) const;
  Value optional_input(size_t index) const { return has_input(index) ? input(index) : Value(); }
  std::vector<Value> inputs() const;

  /// Throws unless it has at least `rank` axes.
  Value input_of_rank_at_least(size_t index, size_t rank) const;

  /// An input of one element, with no axes.
  Value scalar_input(size_t index) const;

  /// An input in the type that it has, without widening.
  const Value& stored_input(size_t index) const;

  /// An input in the type that the model gives it. Half-precision values that were computed in float32 are rounded.
  Value declared_input(size_t index) const;

  const Operand& operand(size_t index) const;
  bool holds_strings(size_t index) const { return has_input(index) && inputs_[index].type() == DataType::String; }
  const Sequence& sequence_input(size_t index) const;

  /// Moves some inputs out of the node, so that a graph break does not keep them alive.
  Operands take_inputs(size_t first, size_t count) const;

  /// The outer values that the node's graph attributes read.
  std::span<Operand> captures() const { return std::span(inputs_).subspan(input_count()); }

  /// As in "input 'x' [1,24,56,56]".
  std::string describe_input(size_t index) const;

  std::string_view input_name(size_t index) const;

  size_t output_count() const;
  std::string_view output_name(size_t index) const;

  /// Whether anything reads the output. An importer may return an empty Value, or nothing, for one that is unread.
  bool wants_output(size_t index) const;

  // Attributes. Without a fallback, one is required. An absent list is empty.

  bool has(std::string_view name) const { return find(name) != nullptr; }
  int64_t integer(std::string_view name, std::optional<int64_t> fallback = {}) const;
  bool flag(std::string_view name, bool fallback = false) const { return integer(name, fallback) != 0; }
  float real(std::string_view name, std::optional<float> fallback = {}) const;
  std::string_view string(std::string_view name, std::optional<std::string_view> fallback = {}) const;
  std::span<const int64_t> integers(std::string_view name) const;
  std::span<const float> reals(std::string_view name) const;
  std::span<const std::string_view> strings(std::string_view name) const;
  Value tensor(std::string_view name) const;
  const StoredTensor& stored_tensor(std::string_view name) const;

  /// The numbers of the strings in an attribute of the kind "texts", or "text". For one of those that is absent,
  /// `fallback` must be in every model's table.
  std::vector<int64_t> text_numbers(std::string_view name) const;
  int64_t text_number(std::string_view name, std::string_view fallback) const;

  const Block& graph(std::string_view name, size_t inputs) const;

  /// The meaning of a string attribute. The first choice is the default.
  template <typename T>
  T choice(std::string_view name, std::initializer_list<std::pair<std::string_view, T>> choices) const {
    const std::string_view given = string(name, choices.begin()->first);
    for (const auto& [word, meaning] : choices) {
      if (word == given) {
        return meaning;
      }
    }
    std::vector<std::string_view> words;
    for (const auto& known : choices) {
      words.push_back(known.first);
    }
    refuse_choice(name, words);
  }

  /// What `make` returns, which must depend only on the node's attributes and types. It is kept with the model, so that
  /// a large table is made once and not for each plan. A node has room for one.
  template <typename Make>
  auto prepared(const Make& make) const {
    using Prepared = const decltype(make());
    return std::static_pointer_cast<Prepared>(prepare_once([&] { return std::make_shared<Prepared>(make()); }));
  }

  /// For what older opsets give as an attribute and newer ones as an input: whether it is the input. Throws if both.
  bool has_input_in_place_of(std::string_view name, size_t index) const;

  /// A list that older opsets give as an attribute and newer ones as an input. Empty if absent. An input that is not a
  /// constant causes a graph break, to learn its value.
  std::vector<int64_t> integers_or_input(std::string_view name, size_t index) const;

  /// Imports a graph attribute inline. This consumes the node's inputs, so that a graph break inside keeps none alive.
  Operands import_branch(std::string_view name) const;

  /// The same for the body of the function that the node calls.
  Operands import_function() const;

  /// Imports a graph attribute on these arguments, no more than the node has inputs. It may be called many times.
  Operands import_body(std::string_view name, const Operands& arguments) const;

  /// A value to use in place of one of the node's inputs. Errors call it by that input's name.
  struct StandIn {
    size_t index;
    Value value;
  };

  /// Runs a standard operator's importer on `inputs`, with this node's attributes, and returns its first output. This
  /// is how FusedConv, say, reuses Conv.
  Value import_as(std::string_view op_type, int64_t opset, const std::vector<StandIn>& inputs) const;

  /// The same with these attributes, and none of this node's.
  using Setting = std::pair<std::string_view, std::variant<int64_t, float>>;
  Value import_as(std::string_view op_type, int64_t opset, const std::vector<StandIn>& inputs,
                  const std::vector<Setting>& attributes) const;

 private:
  const AttributeProto* find(std::string_view name) const;
  std::shared_ptr<const void> prepare_once(const std::function<std::shared_ptr<const void>()>& make) const;

  template <typename T>
  const T* find_as(std::string_view name, std::string_view kind) const;

  template <typename T>
  T get(std::string_view name, std::string_view kind, const std::optional<T>& fallback) const;

  [[noreturn]] void refuse_choice(std::string_view name, std::span<const std::string_view> words) const;

  Builder& builder_;
  const LinkedNode& linked_;
  Operands& inputs_;
};

/// Half-precision floats as float32, and any other type as it is.
Value widen(Builder& b, const Value& x);

}  // namespace tercel::onnx
