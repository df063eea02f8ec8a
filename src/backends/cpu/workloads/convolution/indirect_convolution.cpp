#include <numeric>
#include <vector>

#include "backends/cpu/workloads/convolution/convolution_methods.h"
#include "backends/cpu/workloads/convolution/window_reader.h"
#include "backends/cpu/workloads/products/gemm_plan.h"

namespace tercel::cpu {
namespace {

// Below this a segment for each tap is so short that changing segments takes much of the time.
constexpr int64_t kFewChannels = 32;

/// Whether a line of the kernel is best read as one segment. That also needs an input without gaps.
bool joins_taps(const WindowGeometry& geometry, int64_t groups) {
  return geometry.input_channels < kFewChannels && groups == 1 && geometry.axes[2].dilation == 1;
}

/// A product whose left operand is never built: each task makes a table of pointers to its rows' taps.
template <typename T>
class IndirectConvolution final : public BaseWorkload<QueueOf<ConvolutionDescriptor>>, public IBandWorkload {
 public:
  IndirectConvolution(Queue queue, const WindowGeometry& geometry, const GemmPlan& plan, ThreadScratch scratch)
      : BaseWorkload(std::move(queue)),
        geometry_(geometry),
        plan_(plan),
        scratch_(scratch),
        joined_(joins_taps(geometry, data_.parameters.groups) &&
                data_.inputs.front()->row_stride() == geometry.input_channels),
        zeros_(geometry.input_channels * (joined_ ? geometry.axes[2].kernel : 1)),
        parts_(geometry.taps() / (joined_ ? geometry.axes[2].kernel : 1)) {
    std::iota(parts_.begin(), parts_.end(), 0);
  }

  void execute(IScheduler& scheduler) override {
    const WindowReader reader(geometry_, read_rows<T>(data_.inputs.front()), zeros_.data());
    const Ending<T> ending = ending_of<T>(data_, data_.parameters.epilogue, plan_.kernels());
    scheduler.parallel_for(plan_.tasks(), [&](int64_t index, int thread) {
      const GemmTask task = plan_.task(index);
      run(reader, task, ending_from(ending, task.first_row, task.first_column), thread);
    });
  }

  void execute_band(const Band& band) const override {
    if constexpr (std::is_same_v<T, float>) {
      const WindowReader reader(geometry_, band.input, zeros_.data(), band.ring_lines);
      const int64_t first = band.first_line * geometry_.output[2];
      const int64_t rows = band.lines * geometry_.output[2];
      const Ending<T> ending = ending_of(data_, plan_.kernels(), band);
      const int64_t block =
          std::min(round_up(ceil_div(rows, ceil_div(rows, plan_.block_rows())), plan_.kernels().tiles.gemm_rows),
                   plan_.block_rows());
      for (int64_t row = 0; row < rows; row += block) {
        run(reader, {first + row, std::min(block, rows - row), 0, geometry_.output_channels}, ending_from(ending, row),
            band.thread);
      }
    }
  }

 private:
  void run(const WindowReader<T>& reader, const GemmTask& task, const Ending<T>& ending, int thread) const {
    const auto segments = static_cast<int64_t>(parts_.size());
    const Rows<const T*> table{scratch_.of<const T*>(data_, thread), task.rows};
    if (joined_) {
      auto* patches = reinterpret_cast<T*>(rows_from(table, segments).data);
      reader.point_at_lines(table, task.first_row, task.rows, patches);
    } else {
      reader.point_at_taps(table, task.first_row, task.rows);
    }
    plan_.run(task, {segments, {table.data, table.stride}, parts_.data()}, plan_.layout().depth / segments,
              packed_weights<T>(data_), ending);
  }

  WindowGeometry geometry_;
  GemmPlan plan_;
  ThreadScratch scratch_;
  bool joined_;
  std::vector<T> zeros_;
  std::vector<int64_t> parts_;
};

}  // namespace

Offer offer_indirect(const Request& request, const ConvolutionDescriptor& convolution, const WindowGeometry& geometry) {
  const DataType type = request.input().type;
  const int64_t groups = convolution.groups;
  const int64_t depth = geometry.taps() * (geometry.input_channels / groups);
  const GemmPlan plan(request.kernels(), type, geometry.batch * geometry.output_pixels(), groups, depth,
                      geometry.output_channels / groups, request.multiplier);
  const int64_t patch_values = joins_taps(geometry, groups) ? depth : 0;
  const ThreadScratch scratch(plan.block_rows() * (geometry.taps() * sizeof(void*) + patch_values * size_of(type)));

  Offer offer = visit_real(type, [&]<typename T> {
    return offer_of<IndirectConvolution<T>>(kIndirectGemm, convolution, geometry, plan, scratch);
  });
  offer.scratch_bytes = scratch.total_bytes(request.target);
  return over_residual(with_panels(std::move(offer), request, plan.layout()));
}

}  // namespace tercel::cpu
