#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tercel/sdk/mutator.h"
#include "tercel/session.h"

namespace tercel {

/// Any backend, or only those on one device. A null device is the host.
using Whereabouts = std::optional<const IDevice*>;

/// Places a node that a backend-stage mutator has added.
using PlaceNode = std::function<void(const Graph& graph, Node& node, Whereabouts where)>;

/// Requested methods, by node name or by operation.
using MethodMap = std::map<std::string, std::string, std::less<>>;

/// Dead code elimination: removes the nodes that no output depends on.
class DeadNodeMutator final : public IGraphMutator {
 public:
  std::string_view name() const override { return "DeadNodeMutator"; }
  MutatorStage stage() const override { return MutatorStage::Ir; }
  std::vector<Change> mutate(Graph& graph) const override;
};

/// Turns quantize(operation(dequantize(x), ...)) into the operation on integers, where the core has that. This defines
/// a quantized model's results; without it the model is simulated in float, which may differ by a step at each node.
class IntegerArithmeticMutator final : public IGraphMutator {
 public:
  static constexpr std::string_view kName = "IntegerArithmeticMutator";

  std::string_view name() const override { return kName; }
  MutatorStage stage() const override { return MutatorStage::Ir; }
  std::vector<Change> mutate(Graph& graph) const override;
};

/// Whether the node computes in float on what a Dequantize gives.
bool reads_dequantized(const Graph& graph, const Node& node);

/// Where a matrix product, a recurrent layer or a gather reads constants that were widened from 16 bits or fewer, gives
/// it the stored form instead. It does so only where the node's backend takes that.
class CompressedWeightsMutator final : public IGraphMutator {
 public:
  CompressedWeightsMutator(PlaceNode place, const SessionOptions& options)
      : place_(std::move(place)), precision_(options.precision), is_synthetic_(options.synthetic_type.has_value()) {}

  std::string_view name() const override { return "CompressedWeightsMutator"; }
  MutatorStage stage() const override { return MutatorStage::Ir; }
  std::vector<Change> mutate(Graph& graph) const override;

 private:
  PlaceNode place_;
  DataType precision_;
  bool is_synthetic_;
};

/// Recognises activations that exporters spell out, such as x * sigmoid(x), so that they can be fused.
class ActivationPatternMutator final : public IGraphMutator {
 public:
  std::string_view name() const override { return "ActivationPatternMutator"; }
  MutatorStage stage() const override { return MutatorStage::Ir; }
  std::vector<Change> mutate(Graph& graph) const override;
};

/// Recognises layer and RMS normalisation that exporters spell out as means, powers and roots.
class NormalizationPatternMutator final : public IGraphMutator {
 public:
  std::string_view name() const override { return "NormalizationPatternMutator"; }
  MutatorStage stage() const override { return MutatorStage::Ir; }
  std::vector<Change> mutate(Graph& graph) const override;
};

/// Makes one Attention of two matrix products and the scales, masks and softmax between them. It does so only where
/// the backend of the products offers Attention.
class AttentionPatternMutator final : public IGraphMutator {
 public:
  explicit AttentionPatternMutator(PlaceNode place) : place_(std::move(place)) {}

  std::string_view name() const override { return "AttentionPatternMutator"; }
  MutatorStage stage() const override { return MutatorStage::Ir; }
  std::vector<Change> mutate(Graph& graph) const override;

 private:
  PlaceNode place_;
};

/// Turns the slices, reshapes, transposes and broadcasts before any Attention into the strides of its operands, and a
/// transpose after it into the order of its output.
class AttentionLayoutMutator final : public IGraphMutator {
 public:
  std::string_view name() const override { return "AttentionLayoutMutator"; }
  MutatorStage stage() const override { return MutatorStage::Ir; }
  std::vector<Change> mutate(Graph& graph) const override;
};

/// Makes one CacheUpdate of the padding, the update and the cropping of a cache that grows.
class CacheMergingMutator final : public IGraphMutator {
 public:
  std::string_view name() const override { return "CacheMergingMutator"; }
  MutatorStage stage() const override { return MutatorStage::Ir; }
  std::vector<Change> mutate(Graph& graph) const override;
};

/// Folds a rotary embedding into the Attention or the CacheUpdate that reads it, and lets a CacheUpdate find its new
/// heads by strides. It does so only where that keeps the node on its backend.
class RotaryFusionMutator final : public IGraphMutator {
 public:
  explicit RotaryFusionMutator(PlaceNode place) : place_(std::move(place)) {}

  std::string_view name() const override { return "RotaryFusionMutator"; }
  MutatorStage stage() const override { return MutatorStage::Ir; }
  std::vector<Change> mutate(Graph& graph) const override;

 private:
  PlaceNode place_;
};

/// Replaces a composite operation by its decomposition, where the session's backends decline it. The mutators after
/// this one then optimise the parts like any other nodes.
class DecompositionMutator final : public IGraphMutator {
 public:
  static constexpr std::string_view kName = "DecompositionMutator";

  DecompositionMutator(std::vector<std::shared_ptr<const IBackend>> backends, DataType precision)
      : backends_(std::move(backends)), precision_(precision) {}

  std::string_view name() const override { return kName; }
  MutatorStage stage() const override { return MutatorStage::Ir; }
  std::vector<Change> mutate(Graph& graph) const override;

 private:
  std::vector<std::shared_ptr<const IBackend>> backends_;  // In order of preference.
  DataType precision_;
};

/// Moves transposes past the operations that do not care about layout, until they meet and cancel. This is what puts
/// an NCHW model into NHWC from end to end.
class TransposeSinkingMutator final : public IGraphMutator {
 public:
  std::string_view name() const override { return "TransposeSinkingMutator"; }
  MutatorStage stage() const override { return MutatorStage::Ir; }
  std::vector<Change> mutate(Graph& graph) const override;
};

/// Common subexpression elimination: keeps one of the nodes that apply the same operation to the same inputs.
class DuplicateNodeMutator final : public IGraphMutator {
 public:
  std::string_view name() const override { return "DuplicateNodeMutator"; }
  MutatorStage stage() const override { return MutatorStage::Ir; }
  std::vector<Change> mutate(Graph& graph) const override;
};

/// Makes one dynamically quantized layer of its int32 sums, and the cast, scales and integer bias that follow them.
class DynamicLayerPatternMutator final : public IGraphMutator {
 public:
  std::string_view name() const override { return "DynamicLayerPatternMutator"; }
  MutatorStage stage() const override { return MutatorStage::Ir; }
  std::vector<Change> mutate(Graph& graph) const override;
};

/// Folds padding, scale, bias (and so batch normalisation), residual add and activation into a convolution or matrix
/// product, and scale and shift into a normalisation, where nothing else reads the value between them.
class NodeFusionMutator final : public IGraphMutator {
 public:
  std::string_view name() const override { return "NodeFusionMutator"; }
  MutatorStage stage() const override { return MutatorStage::Ir; }
  std::vector<Change> mutate(Graph& graph) const override;
};

/// Where only some rows of a result are used, as when a classifier takes one token, computes only those rows, as far
/// back as each row is independent of the others.
class UnusedRowsMutator final : public IGraphMutator {
 public:
  std::string_view name() const override { return "UnusedRowsMutator"; }
  MutatorStage stage() const override { return MutatorStage::Ir; }
  std::vector<Change> mutate(Graph& graph) const override;
};

/// On request, turns a float graph into int8, uint8 or float16, with made-up scales, so that a model can be timed
/// before it is quantized. The outputs are meaningless.
class SyntheticDataTypeMutator final : public IGraphMutator {
 public:
  /// Throws unless the type is absent or one of those three.
  explicit SyntheticDataTypeMutator(std::optional<DataType> type);

  std::string_view name() const override { return "SyntheticDataTypeMutator"; }
  MutatorStage stage() const override { return MutatorStage::Ir; }
  std::vector<Change> mutate(Graph& graph) const override;

 private:
  std::optional<DataType> type_;
};

/// Rewrites a grouped convolution that the first backend declines as a split, convolutions that it takes, and a
/// concatenation.
class GroupedConvolutionMutator final : public IGraphMutator {
 public:
  explicit GroupedConvolutionMutator(PlaceNode place) : place_(std::move(place)) {}

  std::string_view name() const override { return "GroupedConvolutionMutator"; }
  MutatorStage stage() const override { return MutatorStage::Backend; }
  std::vector<Change> mutate(Graph& graph) const override;

 private:
  PlaceNode place_;
};

/// On request, runs layers in float16 where their backend can, and with them whatever reads only their results and is
/// safe from overflow (precision/float16_hazards.h). Casts go in between, ahead of any nodes that only move a layer's
/// input.
class HalfPrecisionMutator final : public IGraphMutator {
 public:
  /// Throws unless the precision is float16, or else float32 or bfloat16, which leave tensors as they are.
  HalfPrecisionMutator(PlaceNode place, DataType precision, int threads);

  std::string_view name() const override { return "HalfPrecisionMutator"; }
  MutatorStage stage() const override { return MutatorStage::Backend; }
  std::vector<Change> mutate(Graph& graph) const override;

 private:
  PlaceNode place_;
  DataType precision_;
  int threads_;  // For reading the weights.
};

/// Gives each node the method requested for it. Where its backend refuses that, the backend's own choice stays, and
/// the node's fallbacks say why.
class NodeExecutionMethodMutator final : public IGraphMutator {
 public:
  explicit NodeExecutionMethodMutator(MethodMap methods) : methods_(std::move(methods)) {}

  std::string_view name() const override { return "NodeExecutionMethodMutator"; }
  MutatorStage stage() const override { return MutatorStage::Backend; }
  std::vector<Change> mutate(Graph& graph) const override;

 private:
  MethodMap methods_;
};

/// Widens a quantized convolution that has too few output channels for its backend's vectors, so that it computes
/// several neighbouring pixels as one.
class PixelFoldingMutator final : public IGraphMutator {
 public:
  explicit PixelFoldingMutator(PlaceNode place) : place_(std::move(place)) {}

  std::string_view name() const override { return "PixelFoldingMutator"; }
  MutatorStage stage() const override { return MutatorStage::Backend; }
  std::vector<Change> mutate(Graph& graph) const override;

 private:
  PlaceNode place_;
};

/// Drops a channel shuffle on the host, where only convolutions read the result, and reorders their weights instead.
class ChannelShuffleMutator final : public IGraphMutator {
 public:
  explicit ChannelShuffleMutator(PlaceNode place) : place_(std::move(place)) {}

  std::string_view name() const override { return "ChannelShuffleMutator"; }
  MutatorStage stage() const override { return MutatorStage::Backend; }
  std::vector<Change> mutate(Graph& graph) const override;

 private:
  PlaceNode place_;
};

/// Offers a device an RMS normalisation and the compressed products that read it, as one launch.
class DecoderFusionMutator final : public IGraphMutator {
 public:
  static constexpr std::string_view kName = "DecoderFusionMutator";

  std::string_view name() const override { return kName; }
  MutatorStage stage() const override { return MutatorStage::Backend; }
  std::vector<Change> mutate(Graph& graph) const override;
};

/// Offers each backend the chains among its nodes, in which each node is the only reader of the one before. A chain
/// that it claims becomes one node, which it may run with depth-first tiling, or as one fused kernel.
class ChainMutator final : public IGraphMutator {
 public:
  std::string_view name() const override { return "ChainMutator"; }
  MutatorStage stage() const override { return MutatorStage::Backend; }
  std::vector<Change> mutate(Graph& graph) const override;
};

/// Offers each backend the connected sets of its elementwise nodes, each with the layer before it or the reduction
/// after it. A region that it claims becomes one node, which takes one pass over memory.
class RegionMutator final : public IGraphMutator {
 public:
  static constexpr std::string_view kName = "RegionMutator";

  std::string_view name() const override { return kName; }
  MutatorStage stage() const override { return MutatorStage::Backend; }
  std::vector<Change> mutate(Graph& graph) const override;
};

/// Makes the outputs of a split, or of a slice along one axis, views of its input.
class SplitLayerSubTensorMutator final : public IGraphMutator {
 public:
  explicit SplitLayerSubTensorMutator(PlaceNode place) : place_(std::move(place)) {}

  std::string_view name() const override { return "SplitLayerSubTensorMutator"; }
  MutatorStage stage() const override { return MutatorStage::Backend; }
  std::vector<Change> mutate(Graph& graph) const override;

 private:
  PlaceNode place_;
};

/// Gives a reshape's input and output the same memory.
class ReshapeSubTensorMutator final : public IGraphMutator {
 public:
  std::string_view name() const override { return "ReshapeSubTensorMutator"; }
  MutatorStage stage() const override { return MutatorStage::Backend; }
  std::vector<Change> mutate(Graph& graph) const override;
};

/// Makes a concatenation's inputs views of its output, so that their producers write in place. Concatenations of
/// prefixes of one list share one buffer.
class DepthConcatSubTensorMutator final : public IGraphMutator {
 public:
  explicit DepthConcatSubTensorMutator(PlaceNode place) : place_(std::move(place)) {}

  std::string_view name() const override { return "DepthConcatSubTensorMutator"; }
  MutatorStage stage() const override { return MutatorStage::Backend; }
  std::vector<Change> mutate(Graph& graph) const override;

 private:
  PlaceNode place_;
};

/// Zero-copy transfers: on a device that shares the host's memory, makes the device's value a view of the host's.
class SharedMemoryMutator final : public IGraphMutator {
 public:
  std::string_view name() const override { return "SharedMemoryMutator"; }
  MutatorStage stage() const override { return MutatorStage::Backend; }
  std::vector<Change> mutate(Graph& graph) const override;
};

/// Lets an output take over an input's memory, where no later node uses that memory through any view.
class InPlaceOperationMutator final : public IGraphMutator {
 public:
  std::string_view name() const override { return "InPlaceOperationMutator"; }
  MutatorStage stage() const override { return MutatorStage::Backend; }
  std::vector<Change> mutate(Graph& graph) const override;
};

using MutatorList = std::vector<std::shared_ptr<const IGraphMutator>>;

/// The mutators, in the order that they run.
struct StandardMutators {
  MutatorList ir;
  MutatorList workloads;  ///< These settle what runs, and where.
  MutatorList regions;    ///< These let a backend run several nodes as one workload.
  MutatorList memory;     ///< These make values share memory, once the copies to and from devices are in place.
};

StandardMutators standard_mutators(const std::vector<std::shared_ptr<const IBackend>>& backends, const PlaceNode& place,
                                   const SessionOptions& options);

}  // namespace tercel
