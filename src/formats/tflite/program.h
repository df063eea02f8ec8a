#pragma once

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
struct Step {
  const schema::Operator* table = nullptr;
  const OperatorImporter* importer = nullptr;  ///< Null if Tercel has none.
  const CustomOperator* custom = nullptr;      ///< The program's own, which the importer then calls.
  Origin origin;
  std::span<const int32_t> inputs;
  std::span<const int32_t> outputs;
  std::span<const int32_t> intermediates;  ///< Tensors with no values, which carry scales.
  std::span<const std::byte> custom_options;
  ModelFile::Bytes custom_options_owner;
  std::vector<size_t> callees;     ///< The subgraphs that it may run.
  std::optional<size_t> variable;  ///< The place in the model's state that it names, or keeps for itself.

  std::string obstacle;            ///< What keeps the importer from this use of the operator, such as "string".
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
  std::vector<Step> steps;
  std::vector<int32_t> unread_inputs;
  std::string obstacle;  ///< What the table itself says that Tercel does not read.
};

/// A verified file. The first subgraph is the model, and the others are signatures, branches and functions.
struct Program {
  std::shared_ptr<const ModelFile> file;
  const schema::Model* model = nullptr;
  std::vector<std::string> operator_names;  ///< By operator code. The steps' origins point into these.
  std::vector<CustomOperator> custom_operators;
  std::vector<Subgraph> subgraphs;
  size_t variable_count = 0;
  std::string obstacle = {};  ///< What the root table says that Tercel does not read.
};

inline bool has_seed(const schema::RandomOptions& options) {
  return options.seed() != 0 || options.seed2() != 0;
}

Program parse_program(std::shared_ptr<const ModelFile> file, std::vector<CustomOperator> custom_operators = {});

/// A subgraph, and all that it may run.
std::vector<const Subgraph*> reachable_subgraphs(const Program& program, size_t first);

}  // namespace tercel::tflite
