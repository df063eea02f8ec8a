#pragma once

#include "graph/builder.h"
#include "graph/model_source.h"
#include "runtime/execution/arguments.h"

namespace tercel {

/// Builds a model's subgraphs for one run's inputs. It knows nothing of plans.
class Importer {
 public:
  Importer(const IModelSource& source, ConstantStore& constants, bool folds_constants)
      : source_(source), constants_(constants), folds_constants_(folds_constants) {}

  /// Goes through the whole model. Each subgraph that ends in a graph break goes to `on_break`, and the last is
  /// returned. Throws NeedsExactLength if the model cannot be built for the arguments' range of lengths.
  Subgraph import(const Arguments& arguments, const Builder::BreakHandler& on_break) const;

  /// For planning ahead, when there is no data to get past a graph break with.
  Subgraph import_first(const Arguments& arguments) const;

 private:
  const IModelSource& source_;
  ConstantStore& constants_;
  bool folds_constants_;
};

}  // namespace tercel
