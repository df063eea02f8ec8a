#pragma once

// The tasks of a product with floating-point sums. Its left operand is never built. Each task makes an indirection
// buffer (Dukhan, "The Indirect Convolution Algorithm"): for each tap of the window, a pointer to the pixel that each
// of the task's rows reads there, or to zeros where that is padding.

#include <cstdint>
#include <memory>
#include <vector>

#include "backends/cpu/workloads/products/gemm_caller.h"
#include "backends/cpu/workloads/products/padded_windows.h"
#include "backends/cpu/workloads/products/product.h"
#include "backends/cpu/workloads/products/weighted_layer.h"

namespace tercel::cpu {

struct FloatProductPlan {
  FloatProductPlan(const Request& request, Product layer, const ProductKernel& kernel);

  /// Adds the scratch, the packing, and the strided and in-place tensors.
  Offer with_memory(const Request& request, Offer offer) const;

  /// The phases of one block of rows read the same pixels, and write the same cache lines.
  bool interleaves_subproducts() const { return first.phase.has_value(); }

  /// A transposed depthwise layer is tiled as a product of one channel, but runs the depthwise kernel.
  bool is_depthwise() const { return product.method == Method::Depthwise; }

  bool reads_windows() const { return product.method != Method::Gemm && product.method != Method::Pointwise; }

  /// Whether a line of taps is best read as one segment. That also needs an input whose pixels are dense.
  bool may_join_taps() const;

  /// Of one pixel, as the kernel reads it.
  int64_t pixel_bytes() const { return first.geometry.input_channels * gemm.kernel().input.bits / 8; }

  /// In each segment of a phase's indirection buffer. A depthwise kernel reads whole tiles.
  int64_t phase_entries(int64_t rows) const { return round_up(rows, kernels.tiles.depthwise_pixels); }

  const Kernels& kernels;
  GemmCaller gemm;
  Product product;
  Subproduct first;
  PanelLayout layout;  ///< Of one matrix.
  GemmPlan tasks;
  int64_t workspace_offset;  ///< The kernel's workspace ends each thread's scratch.
  ThreadScratch scratch;
  size_t converted_offset;  ///< The converted input, if the kernel needs one, follows the threads' scratch.

 private:
  int64_t thread_bytes() const;
};

/// T is the type of the sums and of the tensors.
template <typename T>
class FloatProduct {
 public:
  using Plan = FloatProductPlan;

  template <typename QD>
  FloatProduct(const QD& queue, const Plan& plan) : FloatProduct(queue, queue.parameters.epilogue, plan) {}

  /// Starts an execution, at the handles' present addresses.
  void begin(IScheduler& scheduler);

  void run(const Subproduct& subproduct, const GemmTask& task, int thread) const;

  /// For a convolution that reads windows of unconverted input.
  void run_lines(const LineRange& range) const;

 private:
  FloatProduct(const QueueDescriptor& queue, const Epilogue& epilogue, const Plan& plan);

  Segments<uint8_t> point_at_windows(const WindowReader<uint8_t>& reader, const GemmTask& task, int thread) const;

  /// The epilogue starts at the task's first row and column.
  void multiply(const GemmTask& task, int64_t matrix, const Segments<uint8_t>& input, const FloatEpilogue<T>& epilogue,
                int thread) const;

  void run_phase(const Subproduct& subproduct, const GemmTask& task, int thread) const;
  void sum_phase(const GemmTask& task, const Segments<uint8_t>& input, Rows<T> sums, int thread) const;
  void redo_spoilt_borders(const GemmTask& task, const Segments<uint8_t>& input, Rows<T> sums, int64_t* scratch,
                           int thread) const;

  const QueueDescriptor& queue_;
  const Epilogue& layer_epilogue_;
  const Plan& plan_;
  int64_t segment_taps_;
  std::vector<uint8_t> zeros_;
  std::vector<int64_t> weight_indices_;  // 0, 1, 2 and so on.
  std::unique_ptr<PaddedWindows> padded_windows_;

  // Of the present execution.
  Rows<const uint8_t> input_ = {};
  FloatEpilogue<T> epilogue_ = {};
};

}  // namespace tercel::cpu
