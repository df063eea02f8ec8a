#pragma once

#include <string>
#include <vector>

#include "core/string_table.h"
#include "graph/model_source.h"
#include "tercel/session.h"

namespace tercel {

/// Converts one call's strings, narrow numbers, sequences and maps to their carriers (graph/carriers.h), and back. The
/// call's strings last as long as this does.
class Edges {
 public:
  /// The model has `declared` ends, and must outlive this.
  Edges(const ModelDescription& model, MeterPtr meter);

  TensorMap carriers_of(const TensorMap& inputs) const;

  /// The names of the outputs' carriers and companions.
  std::vector<std::string> carriers_of(const std::vector<std::string>& outputs) const;

  TensorMap results_of(const TensorMap& carriers) const;

  /// Throws unless a plan can write each of these itself.
  void check_writable(const TensorMap& outputs) const;

 private:
  const ModelDescription& model_;
  const DeclaredEnds& declared_;
  StringScope strings_;
};

/// Throws if `carry` names an input or an output that is converted: a string's number means nothing in the next run.
void check_carry_is_plain(const ModelDescription& model, const std::map<std::string, std::string>& carry);

/// Throws if an input is a sequence or a map, whose plan depends on more than a shape.
void check_shapes_suffice(const ModelDescription& model);

}  // namespace tercel
