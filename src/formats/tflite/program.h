#pragma once

// A TFLite model, prepared for importing. A model is imported again for each new set of input shapes, so whatever does
// not depend on shapes is done once, at load time: the flatbuffer is verified, every index is range-checked, each
// operator is matched with its importer, and liveness analysis finds the dead operators and each tensor's last use.
//
// What Tercel does not support is not thrown here, but recorded as an "obstacle": a short reason, kept with the tensor,
// operator or subgraph that has it. An ADD of strings is labelled "ADD (string)", for example. So the model can still
// be inspected, one error can name every cause, and a signature that reaches no obstacle still runs.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "formats/tflite/tensors.h"
#include "graph/builder.h"
#include "tercel/custom_operator.h"

namespace tercel::tflite {

struct OperatorImporter;

/// In place of a tensor's index, for an optional input that is absent.
inline constexpr int32_t kAbsent = -1;

/// An operator, with every index checked.
struct ParsedOperator {
  const schema::Operator* table = nullptr;
  const OperatorImporter* importer = nullptr;  ///< Null if Tercel has none.
  const CustomOperator* custom = nullptr;      ///< If the application registered one, for the importer to call.
  Origin origin;
  std::span<const int32_t> inputs;
  std::span<const int32_t> outputs;
  std::span<const int32_t> intermediates;  ///< Tensors with no values, which carry scales.
  std::span<const std::byte> custom_options;
  ModelFile::Bytes custom_options_owner;
  std::vector<size_t> callees;     ///< The subgraphs that it may run.
  std::optional<size_t> variable;  ///< The index in the model's state that it refers to, or owns.

  std::string obstacle;            ///< Why this use of the operator is unsupported, such as "string".
  bool needed = false;             ///< It may change the state, or an output of the subgraph depends on it.
  std::vector<int32_t> last_uses;  ///< The inputs and outputs that nothing reads afterwards.

  bool supported() const { return importer != nullptr && obstacle.empty(); }

  bool is_loop() const;

  /// As in "ADD", or with an obstacle, "ADD (string)".
  std::string label() const;
};

struct Subgraph {
  std::vector<TensorEntry> tensors;
  std::span<const int32_t> inputs;
  std::span<const int32_t> outputs;
  std::vector<ParsedOperator> operators;
  std::vector<int32_t> unread_inputs;
  std::string obstacle;  ///< The fields of the SubGraph table itself that are unsupported.
};

/// A verified file. The first subgraph is the model, and the others are signatures, branches and functions.
struct Program {
  std::shared_ptr<const ModelFile> file;
  const schema::Model* model = nullptr;
  std::vector<std::string> operator_names;  ///< By operator code. The operators' origins point into these.
  std::vector<CustomOperator> custom_operators;
  std::vector<Subgraph> subgraphs;
  size_t variable_count = 0;
  std::string obstacle = {};  ///< The fields of the root table that are unsupported.
  std::shared_ptr<StringTable> strings = std::make_shared<StringTable>();
  std::vector<int32_t> widened_outputs = {};  ///< Of the first subgraph, if it gives its intermediate tensors too.
};

inline bool has_seed(const schema::RandomOptions& options) {
  return options.seed() != 0 || options.seed2() != 0;
}

Program parse_program(std::shared_ptr<const ModelFile> file, std::vector<CustomOperator> custom_operators = {});

/// Makes outputs, after the first subgraph's own, of all the other tensors of numbers that its operators write.
void expose_intermediates(Program& program);

/// Subgraph number `first`, and all that it may call, directly or not.
std::vector<const Subgraph*> reachable_subgraphs(const Program& program, size_t first);

}  // namespace tercel::tflite
