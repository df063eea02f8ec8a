#pragma once

#include <cstddef>
#include <memory>

#include "backends/cpu/workloads/offers.h"

namespace tercel::cpu {

/// A recurrent layer's product with compressed weights: the workload of a CompressedMatMul, which the layer's own
/// executes at each time step.
class CompressedGateProduct {
 public:
  /// Positions among the layer's inputs.
  struct Inputs {
    size_t state;  ///< It has the shape of the rows that are multiplied.
    size_t weights;
    size_t scales;
  };

  /// What an offer keeps, to make one from.
  struct Plan {
    Offer product;
    Inputs inputs;
    size_t first_packing;
    size_t scratch_offset;
  };

  /// Adds the product's packings and scratch to those of the layer.
  static std::shared_ptr<const Plan> plan(const Request& request, const WeightCompression& compression,
                                          const Inputs& inputs, Offer& layer);

  /// The strides are those of the rows that `run` will get.
  CompressedGateProduct(const Plan& plan, const QueueDescriptor& layer, int64_t input_stride, int64_t sums_stride);
  CompressedGateProduct(const CompressedGateProduct&) = delete;
  CompressedGateProduct& operator=(const CompressedGateProduct&) = delete;

  void run(IScheduler& scheduler, const float* input, float* sums);

 private:
  /// Strided rows, in memory that changes from call to call.
  struct MovingRows {
    MovingRows(int64_t count, int64_t width, int64_t stride)
        : memory({DataType::Float32, {count, stride}}, nullptr),
          rows({DataType::Float32, {count, width}}, memory, 0, stride) {}

    PassthroughTensorHandle memory;
    SubTensorHandle rows;
  };

  MovingRows input_;
  MovingRows sums_;
  SubTensorHandle scratch_;
  std::unique_ptr<IWorkload> product_;
};

}  // namespace tercel::cpu
