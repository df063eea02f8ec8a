#include "backends/cpu/workloads/products/weighted_layer.h"

#include <algorithm>
#include <limits>

#include "backends/cpu/workloads/elementwise/elementwise.h"
#include "core/errors.h"

namespace tercel::cpu {
namespace {

// A piece of a panel this deep stays in the first-level cache while it is written.
constexpr int64_t kPackDepth = 128;

template <typename T>
void pack_panel(const Kernels& kernels, const PanelLayout& layout, WeightOrder order, const T* matrix, int64_t column,
                T* panel) {
  const int64_t columns = std::min(layout.columns - column, layout.width);
  const int64_t width = round_up(columns, layout.lanes);
  const bool transposes = order == WeightOrder::ColumnsByDepth;
  for (int64_t k = 0; k < layout.depth; k += kPackDepth) {
    const int64_t depth = std::min(layout.depth - k, kPackDepth);
    const Rows<const T> source = transposes ? rows_from<const T>({matrix, layout.depth}, column, k)
                                            : rows_from<const T>({matrix, layout.columns}, k, column);
    const Rows<T> piece{panel + k * width, width};
    if (columns < width) {
      std::fill_n(piece.data, depth * width, T{});
    }
    if constexpr (std::is_same_v<T, float>) {
      transposes ? kernels.transpose(depth, columns, source, piece)
                 : kernels.unary.identity({depth, columns, source, piece});
    } else {
      for (int64_t row = 0; row < depth; ++row) {
        for (int64_t at = 0; at < columns; ++at) {
          piece.data[row * width + at] = source.data[transposes ? at * source.stride + row : row * source.stride + at];
        }
      }
    }
  }
}

template <typename T>
void pack_panels(const Kernels& kernels, const PanelLayout& layout, WeightOrder order, const T* weights, T* packed,
                 IScheduler& scheduler) {
  const int64_t per_group = layout.panels_per_group();
  for_each_range(scheduler, layout.groups * per_group, layout.depth * layout.width,
                 [&](int64_t first, int64_t end, int) {
                   for (int64_t panel = first; panel < end; ++panel) {
                     const int64_t group = panel / per_group;
                     const int64_t column = panel % per_group * layout.width;
                     pack_panel(kernels, layout, order, weights + group * layout.columns * layout.depth, column,
                                packed + layout.offset(group, column));
                   }
                 });
}

}  // namespace

Offer with_panels(Offer offer, const Request& request, const PanelLayout& layout, WeightOrder order) {
  const DataType type = request.input().type;
  offer.packings.push_back({
      .input = kWeightsInput,
      .layout = text("cpu {} {}x{}x{} {} {} {}", to_string(type), layout.groups, layout.depth, layout.columns,
                     layout.width, layout.lanes, static_cast<int>(order)),
      .bytes = static_cast<size_t>(layout.offset(layout.groups)) * size_of(type),
      .pack =
          [&kernels = request.kernels(), type, layout, order](const ITensorHandle& weights, ITensorHandle& packed,
                                                              IScheduler& scheduler) {
            visit_real(type, [&]<typename T> {
              pack_panels(kernels, layout, order, read_rows<T>(&weights).data,
                          static_cast<T*>(packed.map_for_writing()), scheduler);
            });
          },
      .writes_in_tasks = true,
  });
  return with_gaps(std::move(offer), {0, Epilogue::kResidualInput});
}

Ending<float> ending_of(const QueueOf<ConvolutionDescriptor>& queue, const Kernels& kernels, const Band& band) {
  Ending<float> ending = ending_from(ending_of<float>(queue, queue.parameters.epilogue, kernels),
                                     band.first_line * queue.outputs.front()->shape()[2]);
  ending.output = band.output;
  return ending;
}

Activation no_activation(const Kernels& kernels) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  return {kernels.unary.identity, -kInfinity, kInfinity, true, false};
}

Activation activation_of(const Epilogue& epilogue, const Kernels& kernels) {
  const ElementwiseUnaryDescriptor& unary = epilogue.activation;
  if (unary.operation == UnaryOperation::Identity) {
    return no_activation(kernels);
  }
  return {find_unary_kernel(kernels, unary.operation), unary.alpha, unary.beta,
          unary.operation == UnaryOperation::Clamp, epilogue.residual_last};
}

}  // namespace tercel::cpu
