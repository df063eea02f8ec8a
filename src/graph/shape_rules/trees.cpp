#include "graph/definitions/forest.h"
#include "graph/shape_rules/operands.h"

namespace tercel {

template <>
Outputs infer(const TreeEnsembleDescriptor& ensemble, const Operands& in) {
  if (!ensemble.forest) {
    fail(ErrorKind::InvalidArgument, "a tree ensemble needs a forest");
  }
  const Forest& forest = *ensemble.forest;
  const TensorInfo& x = in.of_type(0, forest.type);
  if (x.rank() != 2 || x.channels() < forest.features) {
    invalid("the input is {}, but the trees need rows of at least {} features", to_string(x), forest.features);
  }
  return TensorInfo{x.type, {x.shape[0], forest.targets}};
}

}  // namespace tercel
