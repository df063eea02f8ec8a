#include "backends/cpu/workloads/denormals.h"

#include "backends/cpu/workloads/products/weighted_layer.h"
#include "core/float_mode.h"

namespace tercel::cpu {
namespace {

class FlushingWorkload final : public IWorkload, public ITileWorkload {
 public:
  explicit FlushingWorkload(std::unique_ptr<IWorkload> workload) : workload_(std::move(workload)) {}

  void execute(IScheduler& scheduler) override {
    const FloatModeScope flush(FloatMode::FlushDenormals);
    workload_->execute(scheduler);
  }

  void after_each_tile(TileFunction function) override {
    dynamic_cast<ITileWorkload&>(*workload_).after_each_tile(std::move(function));
  }

  void replace_input(size_t index, const ITensorHandle& handle) override { workload_->replace_input(index, handle); }
  void replace_output(size_t index, ITensorHandle& handle) override { workload_->replace_output(index, handle); }

 private:
  std::unique_ptr<IWorkload> workload_;
};

}  // namespace

bool sums_float_products(const Request& request) {
  const Node& node = request.node;
  if (const auto* convolution = node.as<ConvolutionDescriptor>()) {
    // With one weight for each channel it only scales and shifts, and may have been fused from a Mul and an Add.
    const bool only_scales = convolution->groups > 1 &&
                             convolution->groups == request.input(kWeightsInput).elements() &&
                             convolution->window == Window(convolution->window.size(), {});
    return !only_scales && is_float(request.input().type);
  }
  return node.descriptor.properties().sums_products && is_float(request.input().type);
}

void flush_denormals_in(Offer& offer) {
  offer.make_workload = [make = std::move(offer.make_workload)](QueueDescriptor queue) {
    return std::make_unique<FlushingWorkload>(make(std::move(queue)));
  };
}

}  // namespace tercel::cpu
