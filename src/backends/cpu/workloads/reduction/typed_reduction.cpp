// Reductions of integers, bool and float64, and products. The totals start as the operation's identity, and are
// broadcast over the input, so one strided loop serves any set of axes.

#include <limits>

#include "backends/cpu/workloads/elementwise/strips.h"
#include "backends/cpu/workloads/reduction/reduction.h"
#include "core/element_types.h"

namespace tercel::cpu {
namespace {

/// How the totals begin and end.
struct Totals {
  size_t size;
  void (*start)(ReduceOperation operation, void* totals, int64_t count);

  /// Null if the totals are the output.
  void (*finish)(const void* totals, int64_t count, int64_t divisor, void* output) = nullptr;
};

template <typename Total>
void start_totals(ReduceOperation operation, void* totals, int64_t count) {
  using Limits = std::numeric_limits<Total>;
  const Total lowest = Limits::has_infinity ? static_cast<Total>(0 - Limits::infinity()) : Limits::lowest();
  const Total highest = Limits::has_infinity ? Limits::infinity() : Limits::max();
  std::fill_n(static_cast<Total*>(totals), count,
              operation == ReduceOperation::Max   ? lowest
              : operation == ReduceOperation::Min ? highest
                                                  : static_cast<Total>(operation == ReduceOperation::Product));
}

template <typename T>
Totals totals_of(bool picks) {
  using Wide = std::conditional_t<std::is_floating_point_v<T>, double,
                                  std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>>;
  if (picks) {
    return {sizeof(T), start_totals<T>};
  }
  return {sizeof(Wide), start_totals<Wide>, [](const void* totals, int64_t count, int64_t divisor, void* output) {
            const auto* first = static_cast<const Wide*>(totals);
            std::transform(first, first + count, static_cast<T*>(output), [=](Wide total) {
              return static_cast<T>(divisor == 1 ? total : total / static_cast<Wide>(divisor));
            });
          }};
}

class TypedReduction final : public BaseWorkload<QueueOf<ReduceDescriptor>> {
 public:
  TypedReduction(Queue queue, FoldKernel kernel, const Totals& totals)
      : BaseWorkload(std::move(queue)), totals_(totals), loop_(loop_of(*data_.inputs.front(), *data_.outputs.front())) {
    fold_ = [kernel, total_size = totals.size, size = size_of(data_.inputs.front()->info().type)](const Block& block) {
      kernel({block.rows.extent, block.columns.extent, block.untyped_input(0, size), block.untyped_output(total_size),
              block.columns.strides[0] == 0});
    };
  }

  void execute(IScheduler& /*scheduler*/) override {
    const ITensorHandle& input = *data_.inputs.front();
    ITensorHandle& output = *data_.outputs.front();
    const int64_t count = output.info().elements();
    const int64_t terms = input.info().elements() / count;
    void* totals = (totals_.finish != nullptr ? *data_.scratch : output).map_for_writing();
    totals_.start(data_.parameters.operation, totals, count);
    if (terms > 0) {
      SerialScheduler in_order;  // Different blocks add to the same totals.
      loop_.run(in_order, {totals, input.map()}, fold_);
    }
    if (totals_.finish != nullptr) {
      // The mean of no integers is 0, and of no floats NaN.
      const bool averages =
          data_.parameters.operation == ReduceOperation::Mean && (terms > 0 || is_float(input.info().type));
      totals_.finish(totals, count, averages ? terms : 1, output.map_for_writing());
    }
  }

 private:
  static StridedLoop loop_of(const ITensorHandle& input, const ITensorHandle& output) {
    return {input.shape(), std::array{broadcast_strides(output.shape(), output.strides()), input.strides()}};
  }

  Totals totals_;
  StridedLoop loop_;
  BlockFunction fold_;
};

}  // namespace

Answer offer_typed_reduction(const Request& request, const ReduceDescriptor& reduce) {
  using enum ReduceOperation;
  const TypedKernels& kernels = typed_kernels(request.kernels(), request.input().type);
  const FoldKernel kernel = reduce.operation == Max       ? kernels.largest
                            : reduce.operation == Min     ? kernels.least
                            : reduce.operation == Product ? kernels.product
                                                          : kernels.sum;
  if (kernel == nullptr) {
    return request.refuse_type();
  }
  const Totals totals = visit_type(request.input().type, [&]<typename T>(T) -> Totals {
    if constexpr (std::is_arithmetic_v<T>) {
      return totals_of<T>(reduce.operation == Max || reduce.operation == Min);
    } else {
      return {};
    }
  });
  Offer offer = offer_of<TypedReduction>("vector", reduce, kernel, totals);
  offer.scratch_bytes = totals.finish != nullptr ? request.output().elements() * totals.size : 0;
  return offer;
}

}  // namespace tercel::cpu
