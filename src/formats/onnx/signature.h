#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

// What each importer understands, so that everything else can be refused.
//
// An importer runs for each new shape, reads some attributes only in some modes, and never runs for a branch that is
// not taken. What it happens to read therefore says little. Instead each operator declares its inputs, outputs and
// attributes beside its importer, and every node is held against that when the file is loaded. An operator that
// declares nothing takes one input, gives one output, and has no attributes.

namespace tercel::onnx {

struct Attribute;

inline constexpr size_t kAnyNumber = ~size_t{0};

/// What an operator does with inputs of the edge types, which it sees as their carriers (graph/carriers.h).
enum class Elements : uint8_t {
  Numbers,  ///< It computes on them, and so refuses strings.
  Moved,    ///< It only moves or picks them, so its results have their type.
  Known,    ///< Its importer looks at their type, or does not read them.
  Maps,     ///< The same, and it takes maps too.
};

struct Signature {
  int64_t since = 0;          ///< The first opset, where an operator has several importers.
  int64_t until = INT64_MAX;  ///< The last, for an importer of an old form. That comes before the others.
  size_t inputs = 1;
  size_t outputs = 1;

  /// As in "axis:int keepdims:flag mode:string=DCR|CRD". The kinds are int, float, string, their lists ints, floats
  /// and strings, text and texts (strings that are data), tensor, graph, flag (0 or 1), type (the result's element
  /// type) and any. After "=" come the only values that are understood; those of a list may be in either case.
  std::string_view attributes = {};
  std::string_view shared_attributes = {};  ///< More of them, which a family of operators has in common.

  /// The index and the name of an optional input that Tercel does not support, and refuses if it is given.
  std::optional<std::pair<size_t, std::string_view>> lacked_input = {};

  /// The input whose float type the results have, if that is not the first input of a float type.
  std::optional<size_t> typed_like = {};

  Elements elements = Elements::Numbers;
};

/// Checks an attribute against a signature. Returns nothing if it is understood, an empty string if its name is
/// unknown, and otherwise what is wrong with its value, as in "is 2, but must be one of 0, 1".
std::optional<std::string> fault_in(const Attribute& attribute, std::string_view op_type, const Signature& signature);

/// Whether an attribute has no bearing on what the operator computes, beyond rounding.
bool cannot_change_result(std::string_view op_type, std::string_view attribute);

/// Whether the attribute's strings are data, which must be in the model's table.
bool holds_text(std::string_view attribute, const Signature& signature);

/// The attribute of the kind "type". Empty if there is none.
std::string_view result_type_attribute(const Signature& signature);

}  // namespace tercel::onnx
