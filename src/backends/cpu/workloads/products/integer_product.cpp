#include "backends/cpu/workloads/products/integer_product.h"

#include <cstring>

#include "backends/cpu/workloads/convolution/window_reader.h"
#include "backends/cpu/workloads/products/gemm_plan.h"
#include "backends/cpu/workloads/products/integer_layer.h"
#include "graph/definitions/requantize.h"

namespace tercel::cpu {
namespace {

// A 16-bit input's sums move to int64 after this many pairs: 256 * 32,768 * 255 < 2^31.
constexpr int64_t kWidePassWords = 128;

constexpr int64_t kLeastRowsForMatrices = 5;

struct ProductPlan {
  IntegerWeights weights;
  ProductParts parts;
  GemmPlan tasks;
  bool wide;  ///< The input has 16 bits.
  int threads;

  int64_t row_words() const {
    const WordProduct& product = weights.product();
    if (product.split != nullptr) {
      return 4 * weights.words() + 1;
    }
    // A register's rows are read at once. With an odd number of cache lines each, they fall into different sets.
    return product.in_matrices ? weights.panel_words() | kMatrixRows : weights.words();
  }

  /// A product may start at any row of a block, and matrix registers read whole.
  int64_t staged_rows() const { return tasks.block_rows() + (weights.product().in_matrices ? kMatrixRows - 1 : 0); }

  /// Both products of bytes read the same panels, and give the same sums.
  IntegerGemmKernel gemm_for(int64_t rows) const {
    const bool has_few_rows = weights.product().in_matrices && rows < kLeastRowsForMatrices;
    return has_few_rows ? tasks.kernels().byte_product->gemm : weights.product().gemm;
  }

  /// Scratch holds a block of rows and a vector to spare, and for a wide input then its int64 and its int32 sums.
  int64_t staged_bytes() const { return round_up(checked_mul(staged_rows(), row_words() * 4), 64) + 64; }
  int64_t wide_sums() const { return wide ? tasks.block_rows() * tasks.block_columns() : 0; }
  ThreadScratch scratch() const { return ThreadScratch(staged_bytes() + wide_sums() * (8 + 4)); }
};

/// Builds rows of the left operand: each output pixel's taps in turn, as words, with the zero point for padding.
class RowStager {
 public:
  RowStager(const ProductPlan& plan, const FlippedInput& flipped, const WindowGeometry& geometry,
            Rows<const uint8_t> input)
      : flipped_(flipped),
        geometry_(geometry),
        reader_(geometry, input, nullptr),
        words_(plan.weights.words()),
        pixel_stride_(input.stride),
        tap_bytes_(plan.weights.channels() * (plan.wide ? 2 : 1)),
        growth_(plan.wide || plan.weights.has_bytes() ? 1 : 2),
        kernel_(growth_ == 1 ? plan.tasks.kernels().integer_layers.copy : plan.tasks.kernels().integer_layers.widen) {}

  void stage(int64_t first, int64_t count, Rows<uint8_t> rows) const {
    // A row ends with a whole step, which is one word or two.
    for (int64_t word = geometry_.taps() * tap_bytes_ * growth_ / 4; word < words_; ++word) {
      for (int64_t row = 0; row < count; ++row) {
        std::memset(rows_from(rows, row, word * 4).data, 0, 4);
      }
    }
    const WindowAxis& width = geometry_.axes[2];
    const bool joins_taps = width.dilation == 1 && pixel_stride_ == tap_bytes_;
    for_each_run(first, count, geometry_.output[2], [&](const PixelRun& run) {
      reader_.for_each_kernel_line(run.line, [&](int64_t index, const uint8_t* line) {
        const Rows<uint8_t> to = rows_from(rows, run.position, index * width.kernel * tap_bytes_ * growth_);
        const int64_t x = reader_.input_x(run.x);
        const Span whole = joins_taps ? reader_.inside({0, run.count}, line, x, width.stride, width.kernel) : Span{};
        copy(whole, line, x, width.kernel, to);
        for (const Span border : {Span{0, whole.first}, Span{whole.end, run.count}}) {
          const bool has_few_pixels = joins_taps && line != nullptr && border.end - border.first < width.kernel;
          has_few_pixels ? stage_each_pixel(border, line, run.x, to) : stage_each_tap(border, line, run.x, to);
        }
      });
    });
  }

 private:
  /// For taps that are one run of bytes.
  void stage_each_pixel(Span pixels, const uint8_t* line, int64_t output_x, Rows<uint8_t> rows) const {
    const int64_t taps = geometry_.axes[2].kernel;
    for (int64_t pixel = pixels.first; pixel < pixels.end; ++pixel) {
      const Rows<uint8_t> to{rows_from(rows, pixel).data, tap_bytes_ * growth_};
      const int64_t x = reader_.input_x(output_x + pixel);
      const Span inside = reader_.inside({0, taps}, line, x, 1);
      pad({0, inside.first}, to);
      if (inside.first < inside.end) {
        copy({0, 1}, line, x + inside.first, inside.end - inside.first, rows_from(to, inside.first));
      }
      pad({inside.end, taps}, to);
    }
  }

  void stage_each_tap(Span pixels, const uint8_t* line, int64_t output_x, Rows<uint8_t> rows) const {
    const WindowAxis& width = geometry_.axes[2];
    for (int64_t tap = 0; pixels.first < pixels.end && tap < width.kernel; ++tap) {
      const Rows<uint8_t> to = rows_from(rows, 0, tap * tap_bytes_ * growth_);
      const int64_t x = reader_.input_x(output_x, tap);
      const Span inside = reader_.inside(pixels, line, x, width.stride);
      pad({pixels.first, inside.first}, to);
      copy(inside, line, x, 1, to);
      pad({inside.end, pixels.end}, to);
    }
  }

  void copy(Span pixels, const uint8_t* line, int64_t x, int64_t taps, Rows<uint8_t> to) const {
    if (pixels.first < pixels.end) {
      const int64_t stride = geometry_.axes[2].stride;
      kernel_({pixels.end - pixels.first,
               taps * tap_bytes_,
               {line + (x + pixels.first * stride) * pixel_stride_, stride * pixel_stride_},
               rows_from(to, pixels.first),
               flipped_.flip});
    }
  }

  void pad(Span pixels, Rows<uint8_t> to) const {
    if (pixels.first < pixels.end) {
      kernel_({pixels.end - pixels.first,
               tap_bytes_,
               {flipped_.padding.data(), 0},
               rows_from(to, pixels.first),
               flipped_.flip});
    }
  }

  const FlippedInput& flipped_;
  const WindowGeometry& geometry_;
  WindowReader<uint8_t> reader_;
  int64_t words_;
  int64_t pixel_stride_;
  int64_t tap_bytes_;
  int64_t growth_;  // Staged bytes for each byte of the input.
  StageKernel kernel_;
};

/// Calls `visit(position, count, output rows)` for each stretch of a task's rows whose outputs lie evenly apart.
template <typename Visit>
void for_each_stretch(const ProductPart& part, const GemmTask& task, Rows<uint8_t> output, const Visit& visit) {
  if (!part.output_steps) {
    return visit(0, task.rows, rows_from(output, part.first_output_row + task.first_row));
  }
  const std::array<int64_t, 3>& extents = part.geometry.output;
  const std::array<int64_t, 4>& steps = *part.output_steps;
  for_each_run(task.first_row, task.rows, extents[2], [&](const PixelRun& run) {
    const int64_t plane = run.line / extents[1];
    const int64_t row = part.first_output_row + plane / extents[0] * steps[0] + plane % extents[0] * steps[1] +
                        run.line % extents[1] * steps[2] + run.x * steps[3];
    visit(run.position, run.count, Rows<uint8_t>{rows_from(output, row).data, output.stride * steps[3]});
  });
}

/// Each task stages a block of rows in its thread's scratch, and multiplies it by a range of panels. The input's zero
/// point stays in the rows, and comes off with the sums of the weights' columns.
class IntegerProduct {
 public:
  IntegerProduct(const QueueDescriptor& queue, const IntegerArithmetic& arithmetic, const ProductPlan& plan)
      : queue_(queue),
        arithmetic_(arithmetic),
        plan_(plan),
        scratch_(plan.scratch()),
        channels_(plan.weights.groups() * plan.weights.columns()),
        flipped_(queue.inputs.front()->info().type, arithmetic, plan.weights.channels(),
                 plan.weights.product().signed_bytes),
        lists_(arithmetic, plan.tasks.kernels().tiles, channels_, plan.weights.matrices()),
        row_factors_(plan.weights.row_factors()),
        staged_(plan.threads) {
    if (plan.wide) {
      zeros_.resize(plan.tasks.block_columns());
      for (int64_t channel = 0; channel < channels_; ++channel) {
        requantizers_.emplace_back(for_channel(arithmetic.multipliers, channel), arithmetic.output_type);
      }
    }
  }

  void execute(IScheduler& scheduler) {
    input_ = read_bytes(*queue_.inputs.front());
    packed_ = static_cast<const std::byte*>(queue_.packed.front()->map());
    ending_ = plan_.wide ? IntegerEnding{.output = write_bytes(*queue_.outputs.front())}
                         : lists_.update(queue_, IntegerWeights::column_sums(packed_), flipped_.zero_point);
    std::ranges::fill(staged_, StagedBlock{});
    const int64_t tasks = plan_.tasks.tasks();
    scheduler.parallel_for(plan_.parts.count * tasks, [&](int64_t index, int thread) {
      run(index / tasks, plan_.tasks.task(index % tasks), thread);
    });
  }

 private:
  /// What a thread's scratch holds, which its next task often needs too.
  struct alignas(64) StagedBlock {
    int64_t part = -1;
    int64_t first_row = 0;
    int64_t group = 0;

    bool operator==(const StagedBlock&) const = default;
  };

  void run(int64_t part_index, GemmTask task, int thread) {
    const ProductPart part = plan_.parts.at(part_index);
    task.rows = std::min(task.rows, part.geometry.batch * part.geometry.output_pixels() - task.first_row);
    const IntegerWeights& weights = plan_.weights;
    auto* scratch = scratch_.of<uint8_t>(queue_, thread);
    const int64_t end = task.rows > 0 ? task.first_column + task.columns : 0;

    for (; task.first_column < end; task.first_column += task.columns) {
      const int64_t group = task.first_column / weights.columns();
      task.columns = std::min(end, (group + 1) * weights.columns()) - task.first_column;
      if (const StagedBlock block{part_index, task.first_row, group}; staged_[thread] != block) {
        staged_[thread] = block;
        const int64_t first_byte = group * weights.channels() * (plan_.wide ? 2 : 1);
        RowStager(plan_, flipped_, part.geometry, rows_from(input_, part.first_input_row, first_byte))
            .stage(task.first_row, task.rows, {scratch, plan_.row_words() * 4});
        if (const auto split = weights.product().split) {
          split(task.rows, weights.words(), {reinterpret_cast<int32_t*>(scratch), plan_.row_words()});
        }
      }
      plan_.wide ? multiply_wide(part, task, scratch) : multiply(part, task, scratch);
    }
  }

  /// The product of a task that lies within one group, without its ending.
  IntegerGemmArgs product_of(const ProductPart& part, const GemmTask& task, const uint8_t* staged,
                             int64_t plane = 0) const {
    const IntegerWeights& weights = plan_.weights;
    const int64_t offset = weights.panel_offset(part.matrix, task.first_column / weights.columns(),
                                                task.first_column % weights.columns(), plane);
    return {.rows = task.rows,
            .columns = task.columns,
            .depth = weights.words(),
            .input = {reinterpret_cast<const int32_t*>(staged), plan_.row_words()},
            .weights = reinterpret_cast<const int32_t*>(packed_ + offset),
            .panel_depth = weights.panel_words(),
            .row_factors = row_factors_.empty() ? nullptr : &row_factors_[task.first_column]};
  }

  void multiply(const ProductPart& part, const GemmTask& task, const uint8_t* staged) const {
    IntegerGemmArgs args = product_of(part, task, staged);
    const Rows<const int32_t> rows = args.input;
    args.ending = ending_;
    args.ending.offsets += part.matrix * channels_ + task.first_column;
    int64_t element_size = sizeof(int32_t);
    if (ending_.multipliers != nullptr) {
      args.ending.multipliers += task.first_column;
      element_size = 1;
    }
    for_each_stretch(part, task, rows_from(ending_.output, 0, task.first_column * element_size),
                     [&](int64_t position, int64_t count, Rows<uint8_t> output) {
                       args.rows = count;
                       args.input = rows_from(rows, position);
                       args.ending.output = output;
                       plan_.gemm_for(count)(args);
                     });
  }

  /// Leaves the int64 sums after the staged rows, densely.
  int64_t* sum_wide(const ProductPart& part, const GemmTask& task, uint8_t* scratch) const {
    auto* sums = reinterpret_cast<int64_t*>(scratch + plan_.staged_bytes());
    auto* partial = reinterpret_cast<int32_t*>(sums + plan_.wide_sums());
    const int64_t count = task.rows * task.columns;
    const PanelLayout& layout = plan_.tasks.layout();
    std::fill_n(sums, count, 0);
    for (int64_t plane = plan_.weights.planes(); plane-- > 0;) {
      const IntegerGemmArgs whole = product_of(part, task, scratch, plane);
      for (int64_t k = 0; k < whole.depth; k += kWidePassWords) {
        // Panels differ in width, so each has its own distance to word k.
        for (int64_t column = 0; column < task.columns; column += layout.width) {
          IntegerGemmArgs pass = whole;
          pass.columns = std::min(task.columns - column, layout.width);
          pass.depth = std::min(whole.depth - k, kWidePassWords);
          pass.input.data += k;
          pass.weights += column * whole.depth + k * round_up(pass.columns, layout.lanes);
          pass.ending = {.offsets = zeros_.data(),
                         .output = {reinterpret_cast<uint8_t*>(partial + column), task.columns * 4}};
          plan_.weights.product().gemm(pass);
        }
        std::transform(sums, sums + count, partial, sums, std::plus<>());
      }
      if (plane > 0) {
        std::for_each_n(sums, count, [](int64_t& sum) { sum *= IntegerWeights::kPlaneFactor; });
      }
    }
    return sums;
  }

  void multiply_wide(const ProductPart& part, const GemmTask& task, uint8_t* scratch) const {
    const Rows<const int64_t> sums{sum_wide(part, task, scratch), task.columns};
    const ITensorHandle* bias_input = queue_.optional_input(Epilogue::kBiasInput);
    const int64_t* bias = bias_input != nullptr ? bias_input->data<int64_t>() : nullptr;
    const int64_t* column_sums = IntegerWeights::column_sums(packed_) + part.matrix * channels_;

    for_each_stretch(part, task, ending_.output, [&](int64_t position, int64_t count, Rows<uint8_t> output) {
      for (int64_t column = 0; column < task.columns; ++column) {
        const int64_t channel = task.first_column + column;
        const uint64_t offset =
            static_cast<uint64_t>(bias != nullptr ? bias[channel] : 0) - flipped_.zero_point * column_sums[channel];
        for (int64_t row = 0; row < count; ++row) {
          const auto sum = static_cast<int64_t>(offset + *rows_from(sums, position + row, column).data);
          reinterpret_cast<uint16_t*>(rows_from(output, row).data)[channel] =
              static_cast<uint16_t>(requantizers_[channel](sum, arithmetic_));
        }
      }
    });
  }

  const QueueDescriptor& queue_;
  const IntegerArithmetic& arithmetic_;
  ProductPlan plan_;
  ThreadScratch scratch_;
  int64_t channels_;
  FlippedInput flipped_;
  EndingLists lists_;
  std::vector<int32_t> row_factors_;
  std::vector<StagedBlock> staged_;

  // For a wide input.
  std::vector<int32_t> zeros_;
  std::vector<Requantizer> requantizers_;

  // Of the present execution.
  Rows<const uint8_t> input_ = {};
  const std::byte* packed_ = nullptr;
  IntegerEnding ending_ = {};
};

template <typename QD>
class IntegerProductWorkload final : public BaseWorkload<QD> {
 public:
  IntegerProductWorkload(QD queue, const ProductPlan& plan)
      : BaseWorkload<QD>(std::move(queue)), product_(this->data_, *this->data_.parameters.quantized, plan) {}

  void execute(IScheduler& scheduler) override { product_.execute(scheduler); }

 private:
  IntegerProduct product_;
};

}  // namespace

template <typename D>
Offer offer_integer_product(const Request& request, std::string_view method, const D& layer, WeightMatrices matrices,
                            const ProductParts& parts) {
  const IntegerWeights weights(request, *layer.quantized, std::move(matrices));
  const WindowGeometry largest = parts.at(0).geometry;
  const GemmPlan tasks(request.kernels(), DataType::Int32, largest.batch * largest.output_pixels(), weights.groups(),
                       weights.words(), weights.columns(), {.in_matrices = weights.product().in_matrices});
  const ProductPlan plan{weights, parts, tasks, size_of(request.input().type) > 1, request.target.threads};

  Offer offer = offer_of<IntegerProductWorkload<QueueOf<D>>>(method, layer, plan);
  offer.scratch_bytes = plan.scratch().total_bytes(request.target);
  offer.packings.push_back(weights.packing());
  return with_gaps(std::move(offer), {0});
}

template Offer offer_integer_product(const Request&, std::string_view, const ConvolutionDescriptor&, WeightMatrices,
                                     const ProductParts&);
template Offer offer_integer_product(const Request&, std::string_view, const TransposeConvolutionDescriptor&,
                                     WeightMatrices, const ProductParts&);
template Offer offer_integer_product(const Request&, std::string_view, const MatMulDescriptor&, WeightMatrices,
                                     const ProductParts&);

}  // namespace tercel::cpu
