#include "mutators/mutators.h"

#include "system/cores.h"

namespace tercel {

StandardMutators standard_mutators(const std::vector<std::shared_ptr<const IBackend>>& backends, const PlaceNode& place,
                                   const SessionOptions& options) {
  StandardMutators mutators;
  mutators.ir.push_back(std::make_unique<DeadNodeMutator>());
  mutators.ir.push_back(std::make_unique<IntegerArithmeticMutator>());
  // Of the layers that stay in float, and before fusion folds anything into their weights.
  mutators.ir.push_back(std::make_unique<CompressedWeightsMutator>(place, options));
  mutators.ir.push_back(std::make_unique<ActivationPatternMutator>());
  mutators.ir.push_back(std::make_unique<NormalizationPatternMutator>());
  // After the normalisations are recognised, which would undo it; and before attention's operands become strides.
  mutators.ir.push_back(std::make_unique<DecompositionMutator>(backends, options.precision));
  mutators.ir.push_back(std::make_unique<AttentionPatternMutator>(place));
  mutators.ir.push_back(std::make_unique<AttentionLayoutMutator>());  // Before its transposes move.
  mutators.ir.push_back(std::make_unique<TransposeSinkingMutator>());
  mutators.ir.push_back(std::make_unique<DuplicateNodeMutator>());  // Sinking can transpose one value twice.
  mutators.ir.push_back(
      std::make_unique<DynamicLayerPatternMutator>());  // Once no transpose parts a layer from its Cast.
  mutators.ir.push_back(std::make_unique<NodeFusionMutator>());
  mutators.ir.push_back(std::make_unique<UnusedRowsMutator>());
  mutators.ir.push_back(std::make_unique<CacheMergingMutator>());  // Last: a tensor with a pitch must stay as it is.
  mutators.ir.push_back(std::make_unique<SyntheticDataTypeMutator>(options.synthetic_type));
  mutators.ir.push_back(std::make_unique<RotaryFusionMutator>(place));  // No mutator above knows its extra inputs.

  mutators.workloads.push_back(std::make_unique<ChannelShuffleMutator>(place));
  mutators.workloads.push_back(std::make_unique<GroupedConvolutionMutator>(place));
  mutators.workloads.push_back(std::make_unique<HalfPrecisionMutator>(
      place, options.precision, options.threads != 0 ? options.threads : available_cpus()));
  mutators.workloads.push_back(
      std::make_unique<NodeExecutionMethodMutator>(MethodMap(options.methods.begin(), options.methods.end())));
  mutators.workloads.push_back(std::make_unique<PixelFoldingMutator>(place));

  mutators.regions.push_back(std::make_unique<DecoderFusionMutator>());
  mutators.regions.push_back(std::make_unique<ChainMutator>());
  mutators.regions.push_back(std::make_unique<RegionMutator>());

  // Splits come before the other views because they replace values, and in-place last because it needs to see every
  // view.
  mutators.memory.push_back(std::make_unique<SplitLayerSubTensorMutator>(place));
  mutators.memory.push_back(std::make_unique<ReshapeSubTensorMutator>());
  mutators.memory.push_back(std::make_unique<DepthConcatSubTensorMutator>(place));
  mutators.memory.push_back(std::make_unique<SharedMemoryMutator>());
  mutators.memory.push_back(std::make_unique<InPlaceOperationMutator>());
  return mutators;
}

}  // namespace tercel
