// Two bfloat16 take the room of a float. So the layer is a float one with half the input channels, and another
// multiply.

#include "backends/cpu/workloads/products/bfloat16_layer.h"

#include <vector>

#include "backends/cpu/kernel_sets.h"
#include "backends/cpu/workloads/convolution/convolution_methods.h"
#include "backends/cpu/workloads/products/weighted_layer.h"
#include "core/aligned_memory.h"
#include "graph/constants/constant_store.h"

namespace tercel::cpu {
namespace {

// With fewer, the pass that rounds the input costs more than the product saves.
constexpr int64_t kLeastProductsPerInput = 64;

struct PairedLayer {
  Offer offer;
  TensorInfo input;
  TensorInfo weights;
  const Bfloat16Kernels* kernels;

  /// The rounded input follows the layer's own scratch.
  size_t input_offset() const { return static_cast<size_t>(round_up(static_cast<int64_t>(offer.scratch_bytes), 64)); }
};

template <typename QD>
class RoundingWorkload final : public BaseWorkload<QD> {
 public:
  RoundingWorkload(QD queue, const PairedLayer& layer)
      : BaseWorkload<QD>(std::move(queue)),
        kernels_(layer.kernels),
        pairs_(layer.input, *this->data_.scratch, layer.input_offset(), layer.input.channels()),
        weights_(layer.weights, nullptr) {
    QueueDescriptor handles = static_cast<const QueueDescriptor&>(this->data_);
    handles.inputs[0] = &pairs_;
    handles.inputs[kWeightsInput] = &weights_;
    layer_ = layer.offer.make_workload(std::move(handles));
  }

  void replace_input(size_t index, const ITensorHandle& handle) override {
    BaseWorkload<QD>::replace_input(index, handle);
    if (index > kWeightsInput) {
      layer_->replace_input(index, handle);
    }
  }

  void replace_output(size_t index, ITensorHandle& handle) override {
    BaseWorkload<QD>::replace_output(index, handle);
    layer_->replace_output(index, handle);
  }

  void execute(IScheduler& scheduler) override {
    const ITensorHandle* x = this->data_.inputs[0];
    const int64_t channels = x->info().channels();
    const Rows<uint16_t> rounded{static_cast<uint16_t*>(pairs_.map_for_writing()), channels};
    for_each_range(scheduler, x->info().elements() / channels, channels, [&](int64_t first, int64_t end, int) {
      kernels_->round(end - first, channels, rows_from(read_rows(x), first), rows_from(rounded, first));
    });
    layer_->execute(scheduler);
  }

 private:
  const Bfloat16Kernels* kernels_;
  SubTensorHandle pairs_;
  ConstTensorHandle weights_;
  std::unique_ptr<IWorkload> layer_;
};

/// `step` is the distance between neighbours along the depth.
Packing rounding_first(Packing packing, const PairedLayer& layer, int64_t step) {
  packing.layout += " in bfloat16";
  packing.pack = [pack = std::move(packing.pack), info = layer.weights, kernels = layer.kernels, step](
                     const ITensorHandle& weights, ITensorHandle& packed, IScheduler& scheduler) {
    MeteredVector<uint16_t> rounded(weights.info().elements());
    kernels->round(1, std::ssize(rounded), read_rows(&weights), {rounded.data(), 0});
    ScopedTensorHandle pairs(info);
    auto* next = static_cast<uint16_t*>(pairs.map_for_writing());
    for (int64_t first = 0; first < std::ssize(rounded); first += 2 * step) {
      for (int64_t at = first; at < first + step; ++at) {
        *next++ = rounded[at];
        *next++ = rounded[at + step];
      }
    }
    pack(pairs, packed, scheduler);
  };
  return packing;
}

Multiplier multiplier_of(const Kernels& kernels) {
  const MatrixKernels* matrices = usable_matrices(kernels);
  return {matrices != nullptr ? &matrices->bfloat16 : kernels.bfloat16, matrices != nullptr};
}

/// `depth_axis` is that of the weights.
template <typename D>
Offer offer_paired(const Request& request, const D& descriptor, const Offer& in_floats, std::string_view method,
                   size_t depth_axis) {
  PairedLayer layer{{}, request.input(), request.input(kWeightsInput), request.kernels().bfloat16};
  const int64_t outputs = request.output().elements() / request.output().channels();
  if (layer.weights.shape[depth_axis] % 2 != 0 || layer.input.elements() == 0 ||
      layer.weights.elements() < kLeastProductsPerInput * (layer.input.elements() / outputs)) {
    return in_floats;
  }
  layer.input.shape.back() /= 2;
  layer.weights.shape[depth_axis] /= 2;

  ConstantStore no_constants(nullptr);
  Graph graph(no_constants);
  const Node node{
      descriptor, {graph.add_input(layer.input), graph.add_input(layer.weights)}, {graph.add_input(request.output())}};
  layer.offer =
      std::get<Offer>(offer({graph, node, method, request.target, multiplier_of(request.kernels())}, descriptor));

  Offer paired = layer.offer;
  paired.method += "_bf16";
  paired.scratch_bytes = layer.input_offset() + layer.input.bytes();
  paired.packings = {rounding_first(layer.offer.packings[0], layer,
                                    row_major_strides(layer.weights.shape, layer.weights.channels())[depth_axis])};
  paired.make_workload = offer_of<RoundingWorkload<QueueOf<D>>>({}, descriptor, layer).make_workload;
  return paired;
}

}  // namespace

Offer in_bfloat16(const Request& request, Offer in_floats) {
  const auto* convolution = request.node.as<ConvolutionDescriptor>();
  const auto* product = request.node.as<MatMulDescriptor>();
  if ((convolution == nullptr && product == nullptr) || request.kernels().bfloat16 == nullptr ||
      request.input().type != DataType::Float32 || !request.graph.constant(request.node.inputs[kWeightsInput])) {
    return in_floats;
  }
  const size_t last_axis = request.input(kWeightsInput).rank() - 1;
  if (product != nullptr) {
    return offer_paired(request, *product, in_floats, in_floats.method,
                        product->transpose_b ? last_axis : last_axis - 1);
  }
  // Matrix registers save more than Winograd's methods do.
  const bool leaves_winograd = (in_floats.method == kWinograd2 || in_floats.method == kWinograd4) &&
                               multiplier_of(request.kernels()).in_matrices;
  const std::string_view method = leaves_winograd ? kIndirectGemm : std::string_view(in_floats.method);
  const bool is_direct = method == kPointwise || method == kIndirectGemm;
  return is_direct ? offer_paired(request, *convolution, in_floats, method, last_axis) : in_floats;
}

}  // namespace tercel::cpu
