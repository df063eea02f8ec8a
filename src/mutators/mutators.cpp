#include "mutators/mutators.h"

namespace tercel {

std::vector<std::unique_ptr<IGraphMutator>> standard_mutators(const PlaceNode& place, const SessionOptions& options) {
  std::vector<std::unique_ptr<IGraphMutator>> mutators;
  mutators.push_back(std::make_unique<DeadNodeMutator>());
  mutators.push_back(std::make_unique<IntegerArithmeticMutator>());
  mutators.push_back(std::make_unique<ActivationPatternMutator>());
  mutators.push_back(std::make_unique<TransposeSinkingMutator>());
  mutators.push_back(std::make_unique<DuplicateNodeMutator>());  // Sinking can transpose one value twice.
  mutators.push_back(std::make_unique<NodeFusionMutator>());
  mutators.push_back(std::make_unique<SyntheticDataTypeMutator>(options.synthetic_type));

  // The set of workloads is settled first, since what each accepts decides which memory can be shared. Splits come
  // before the other views because they replace values, and in-place last because it needs to see every view.
  mutators.push_back(std::make_unique<GroupedConvolutionMutator>(place));
  mutators.push_back(
      std::make_unique<NodeExecutionMethodMutator>(MethodMap(options.methods.begin(), options.methods.end())));
  mutators.push_back(std::make_unique<SplitLayerSubTensorMutator>(place));
  mutators.push_back(std::make_unique<ReshapeSubTensorMutator>());
  mutators.push_back(std::make_unique<DepthConcatSubTensorMutator>(place));
  mutators.push_back(std::make_unique<InPlaceOperationMutator>());
  return mutators;
}

}  // namespace tercel
