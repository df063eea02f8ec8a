#include "backends/cpu/workloads/products/float_product.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "backends/cpu/cost_model.h"

namespace tercel::cpu {
namespace {

/// The positions of a phase's taps in the whole kernel.
void list_taps(const Subproduct& subproduct, int64_t* taps) {
  const std::array<WindowAxis, 3>& axes = subproduct.geometry.axes;
  const Phase& phase = *subproduct.phase;
  for (int64_t z = 0; z < axes[0].kernel; ++z) {
    for (int64_t y = 0; y < axes[1].kernel; ++y) {
      for (int64_t x = 0; x < axes[2].kernel; ++x) {
        *taps++ = phase.first_tap + z * phase.tap_steps[0] + y * phase.tap_steps[1] + x * phase.tap_steps[2];
      }
    }
  }
}

}  // namespace

FloatProductPlan::FloatProductPlan(const Request& request, Product layer, const ProductKernel& kernel)
    : kernels(request.kernels()),
      gemm(kernels, kernel),
      product(std::move(layer)),
      first(product.subproduct(0)),
      layout(is_depthwise()
                 ? depthwise_layout(kernels, request.input().type, product.weights.taps, product.weights.groups)
                 : gemm_layout(kernel, product.weights.groups, product.weights.taps * product.weights.channels,
                               product.weights.columns)),
      tasks(kernel, first.rows(), layout.groups, layout.depth / values_per_lane(kernel), layout.columns,
            ceil_div(request.target.threads, product.subproducts)),
      workspace_offset(round_up(thread_bytes(), 64)),
      scratch(workspace_offset + workspace_bytes(kernel, tasks.block_rows(), layout.depth / values_per_lane(kernel))),
      converted_offset(scratch.total_bytes(request.target)) {}

bool FloatProductPlan::may_join_taps() const {
  return reads_windows() && !first.phase && product.weights.groups == 1 && first.geometry.axes[2].dilation == 1 &&
         product.weights.channels / values_per_lane(gemm.kernel()) < cost::kLeastLanesPerSegment;
}

int64_t FloatProductPlan::thread_bytes() const {
  constexpr int64_t kPointer = sizeof(void*);
  const int64_t taps = product.weights.taps;
  if (first.phase) {
    // A task's sums; its indirection buffer and its list of taps; and another buffer and list, for one row.
    const int64_t sums = tasks.block_rows() * tasks.block_columns() * gemm.kernel().sums.bits / 8;
    const int64_t pointers = phase_entries(tasks.block_rows()) + phase_entries(1);
    return sums + taps * (pointers * kPointer + 2 * int64_t{sizeof(int64_t)});
  }
  // The indirection buffer, and copies of the joined taps that are partly padding.
  return reads_windows() ? tasks.block_rows() * taps * (kPointer + (may_join_taps() ? pixel_bytes() : 0)) : 0;
}

Offer FloatProductPlan::with_memory(const Request& request, Offer offer) const {
  const ProductKernel& kernel = gemm.kernel();
  const int64_t converted_values = kernel.staging.convert != nullptr ? request.input().elements() : 0;
  offer.scratch_bytes = converted_offset + static_cast<size_t>(converted_values * kernel.input.bits / 8);

  PanelLayout all_matrices = layout;
  all_matrices.groups *= product.weights.count;
  const auto order = product.weights.channel_stride == 1 ? WeightOrder::ColumnsByDepth : WeightOrder::DepthByColumns;
  offer.packings.push_back(panel_packing(request, all_matrices, order, &kernel));
  return over_residual(with_row_strides(std::move(offer), {0, Epilogue::kResidualInput}));
}

template <typename T>
FloatProduct<T>::FloatProduct(const QueueDescriptor& queue, const Epilogue& epilogue, const Plan& plan)
    : queue_(queue), layer_epilogue_(epilogue), plan_(plan) {
  const WindowGeometry& geometry = plan.first.geometry;
  const bool is_dense =
      plan.gemm.kernel().staging.convert != nullptr || queue.inputs.front()->row_stride() == geometry.input_channels;
  segment_taps_ = plan.may_join_taps() && is_dense ? geometry.axes[2].kernel : 1;
  if (plan.reads_windows()) {
    zeros_.resize(plan.pixel_bytes() * segment_taps_);
    weight_indices_.resize(geometry.taps() / segment_taps_);
    std::iota(weight_indices_.begin(), weight_indices_.end(), 0);
  }
  if (segment_taps_ > 1 && plan.product.subproducts == 1 && PaddedWindows::pays(geometry, plan.pixel_bytes())) {
    padded_windows_ = std::make_unique<PaddedWindows>(geometry, plan.pixel_bytes());
  }
}

template <typename T>
void FloatProduct<T>::begin(IScheduler& scheduler) {
  const ITensorHandle& x = *queue_.inputs.front();
  input_ = read_bytes(x);
  epilogue_ = epilogue_of<T>(queue_, layer_epilogue_, plan_.kernels);
  if (const auto convert = plan_.gemm.kernel().staging.convert) {
    const int64_t channels = x.info().channels();
    const Rows<uint8_t> converted{static_cast<uint8_t*>(queue_.scratch->map_for_writing()) + plan_.converted_offset,
                                  plan_.pixel_bytes()};
    for_each_range(scheduler, x.info().elements() / channels, channels, [&](int64_t first, int64_t end, int) {
      convert(end - first, channels, rows_from(read_rows(&x), first), rows_from(converted, first));
    });
    input_ = {converted.data, converted.stride};
  }
  if (padded_windows_ && input_.data != nullptr) {  // Inside a depth-first chain it has only a line buffer.
    padded_windows_->fill(input_.data);
  }
}

template <typename T>
void FloatProduct<T>::run(const Subproduct& subproduct, const GemmTask& task, int thread) const {
  if (subproduct.phase) {
    return run_phase(subproduct, task, thread);
  }
  const Rows<const uint8_t> input = rows_from(input_, subproduct.first_input_row);
  const auto epilogue = epilogue_from(epilogue_, subproduct.first_output_row + task.first_row, task.first_column);
  if (padded_windows_) {
    const Segments<uint8_t> windows{std::ssize(weight_indices_), padded_windows_->table_from(task.first_row),
                                    weight_indices_.data()};
    multiply(task, subproduct.matrix, windows, epilogue, thread);
  } else if (plan_.reads_windows()) {
    const WindowReader reader(subproduct.geometry, input, zeros_.data());
    multiply(task, subproduct.matrix, point_at_windows(reader, task, thread), epilogue, thread);
  } else {
    multiply(task, subproduct.matrix, RowPointers(rows_from(input, task.first_row), task.rows).segments(), epilogue,
             thread);
  }
}

template <typename T>
void FloatProduct<T>::run_lines(const LineRange& range) const {
  const WindowGeometry& geometry = plan_.first.geometry;
  const WindowReader reader(geometry, range.input, zeros_.data(), range.buffer_lines);
  const FloatEpilogue<T> epilogue = epilogue_of<T>(queue_, layer_epilogue_, plan_.kernels, range);
  const int64_t first = range.first_line * geometry.output[2];
  plan_.tasks.for_each_block(first, range.lines * geometry.output[2], [&](const GemmTask& task) {
    multiply(task, 0, point_at_windows(reader, task, range.thread), epilogue_from(epilogue, task.first_row - first),
             range.thread);
  });
}

template <typename T>
Segments<uint8_t> FloatProduct<T>::point_at_windows(const WindowReader<uint8_t>& reader, const GemmTask& task,
                                                    int thread) const {
  const int64_t segments = std::ssize(weight_indices_);
  const Rows<const uint8_t*> table{plan_.scratch.of<const uint8_t*>(queue_, thread), task.rows};
  if (segment_taps_ > 1) {
    auto* patches = reinterpret_cast<uint8_t*>(rows_from(table, segments).data);
    reader.point_at_lines(table, task.first_row, task.rows, patches);
  } else {
    reader.point_at_taps(table, task.first_row, task.rows);
  }
  return {segments, {table.data, table.stride}, weight_indices_.data()};
}

template <typename T>
void FloatProduct<T>::multiply(const GemmTask& task, int64_t matrix, const Segments<uint8_t>& input,
                               const FloatEpilogue<T>& epilogue, int thread) const {
  const PanelLayout& layout = plan_.layout;
  const int64_t channels = plan_.product.weights.channels;
  const auto* weights = packed_weights<uint8_t>(queue_);
  const int64_t weight_bits = plan_.gemm.kernel().weights.bits;
  const bool has_workspace = plan_.gemm.kernel().staging.workspace_bytes != nullptr;
  uint8_t* workspace = has_workspace ? plan_.scratch.of<uint8_t>(queue_, thread) + plan_.workspace_offset : nullptr;
  plan_.tasks.for_each_group(task, [&](int64_t group, int64_t column, const GemmTask& own) {
    plan_.gemm(GemmArgs<T>{.rows = own.rows,
                           .columns = own.columns,
                           .depth = channels * segment_taps_,
                           .input = input,
                           .offset = group * channels,
                           .weights = weights + layout.offset(matrix * layout.groups + group, column) * weight_bits / 8,
                           .panel_depth = layout.depth,
                           .epilogue = epilogue_from(epilogue, 0, own.first_column - task.first_column),
                           .workspace = workspace});
  });
}

/// A phase's outputs do not lie evenly apart. So its sums are made in scratch, and the epilogue scatters them.
template <typename T>
void FloatProduct<T>::run_phase(const Subproduct& subproduct, const GemmTask& task, int thread) const {
  const int64_t segments = subproduct.geometry.taps();
  const Rows<T> sums{plan_.scratch.of<T>(queue_, thread), plan_.tasks.block_columns()};
  const Rows<const uint8_t*> table{reinterpret_cast<const uint8_t**>(rows_from(sums, task.rows).data),
                                   plan_.phase_entries(task.rows)};
  auto* taps = reinterpret_cast<int64_t*>(rows_from(table, segments).data);
  list_taps(subproduct, taps);
  Rows<const uint8_t> input = input_;
  if (plan_.is_depthwise()) {
    std::fill_n(table.data, segments * table.stride, zeros_.data());
    input = rows_from(input, 0, task.first_column * int64_t{sizeof(T)});
  }
  WindowReader(subproduct.geometry, input, zeros_.data()).point_at_taps(table, task.first_row, task.rows);

  const Segments<uint8_t> pixels{segments, {table.data, table.stride}, taps};
  sum_phase(task, pixels, sums, thread);
  redo_spoilt_borders(task, pixels, sums, taps + segments, thread);

  subproduct.for_each_output_run(task, [&](int64_t position, int64_t count, int64_t row, int64_t step) {
    FloatEpilogue<T> strided = epilogue_from(epilogue_, row, task.first_column);
    strided.residual.stride *= step;
    strided.output.stride *= step;
    real_kernels<T>(plan_.kernels).apply_epilogue(count, task.columns, rows_from(sums, position), strided);
  });
}

/// With the bias.
template <typename T>
void FloatProduct<T>::sum_phase(const GemmTask& task, const Segments<uint8_t>& input, Rows<T> sums, int thread) const {
  const FloatEpilogue<T> bias_only{
      epilogue_from(epilogue_, 0, task.first_column).bias, {}, sums, no_activation(plan_.kernels)};
  if (!plan_.is_depthwise()) {
    return multiply(task, 0, input, bias_only, thread);
  }
  const int64_t taps = plan_.layout.depth;
  const Segments<T> pixels{
      input.count, {reinterpret_cast<const T* const*>(input.pixels.data), input.pixels.stride}, input.weight_indices};
  real_kernels<T>(plan_.kernels)
      .find_depthwise(1, 1)(
          {task.rows, task.columns, pixels, packed_weights<T>(queue_) + task.first_column * taps, taps, bias_only, 1});
}

/// A tap that has no input meets zeros, which makes NaN of an infinite weight that does not reach this output. So a row
/// that has such a tap and a NaN is summed again, over its other taps alone.
template <typename T>
void FloatProduct<T>::redo_spoilt_borders(const GemmTask& task, const Segments<uint8_t>& input, Rows<T> sums,
                                          int64_t* scratch, int thread) const {
  const Rows<const uint8_t*> table{reinterpret_cast<const uint8_t**>(scratch + input.count), plan_.phase_entries(1)};
  const auto is_nan = [](T sum) { return std::isnan(static_cast<float>(sum)); };
  for (int64_t row = 0; row < task.rows && input.count != 0; ++row) {
    const auto pixel = [&](int64_t segment) { return *rows_from(input.pixels, segment, row).data; };
    const T* own_sums = rows_from(sums, row).data;
    // The first and the last tap are the outermost along every axis.
    const bool is_inside = pixel(0) != zeros_.data() && pixel(input.count - 1) != zeros_.data();
    if (is_inside || std::none_of(own_sums, own_sums + task.columns, is_nan)) {
      continue;
    }
    int64_t present = 0;
    for (int64_t segment = 0; segment < input.count; ++segment) {
      if (pixel(segment) != zeros_.data()) {
        std::fill_n(rows_from(table, present).data, table.stride, pixel(segment));
        scratch[present++] = input.weight_indices[segment];
      }
    }
    GemmTask alone = task;
    alone.rows = 1;
    sum_phase(alone, {present, {table.data, table.stride}, scratch}, rows_from(sums, row), thread);
  }
}

template class FloatProduct<float>;
#ifdef __aarch64__
template class FloatProduct<Half>;
#endif

}  // namespace tercel::cpu
