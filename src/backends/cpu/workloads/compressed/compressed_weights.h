#pragma once

// Packs compressed weights into the layout of kernels/compressed/compressed_kernel.h. A product and a look-up of the
// same constants ask for the same layouts, so a table that serves as both is held once.

#include <cstdint>
#include <vector>

#include "backends/cpu/kernels/compressed/compressed_kernel.h"
#include "backends/cpu/workloads/offers.h"

namespace tercel::cpu {

class CompressedWeights {
 public:
  /// The weights are the request's input `weights_input`, and the zero points follow the scales. Float weights are
  /// one block, unless they must follow the blocks by which the input is rounded.
  CompressedWeights(const Request& request, const WeightCompression& format, size_t weights_input, size_t scales_input,
                    bool follows_blocks = false);

  /// For the weights, and then the scales and zero points, if there are any.
  std::vector<Packing> packings() const;

  // The packed tensors of a workload whose offer had those packings.
  const uint8_t* fields_of(const QueueDescriptor& queue) const {
    return static_cast<const uint8_t*>(queue.packed.front()->map());
  }
  BlockValues scales_of(const QueueDescriptor& queue) const { return values_of(queue, 0); }
  BlockValues zero_points_of(const QueueDescriptor& queue) const { return values_of(queue, 1); }

  /// The depth, cut at the start of each block, and wherever a segment would grow longer than `most_depth`.
  std::vector<DepthSegment> segments(int64_t most_depth) const;

  int64_t panels() const { return ceil_div(columns, panel_width); }
  int64_t chunk_bytes() const { return panel_width * kChunkDepth * bits / 8; }
  int64_t panel_bytes() const { return chunks * chunk_bytes(); }

  /// What is added to each field to make it unsigned.
  int32_t sign_offset() const { return type_ == DataType::Int8 ? 1 << (bits - 1) : 0; }

  /// Of the packed fields. A tensor of zero points adds to it.
  int64_t zero_point() const { return sign_offset() + (block_inputs_.size() == 1 ? int64_t{format_.zero_point} : 0); }

  int64_t columns;
  int64_t depth;
  int64_t block;  ///< At most the depth.
  int64_t blocks;
  int64_t chunks;  ///< In a panel.
  int64_t panel_width;
  int bits;
  FieldType fields;

 private:
  struct BlockInput {
    size_t input;
    DataType packed_type;
  };

  BlockValues values_of(const QueueDescriptor& queue, size_t which) const;

  void copy_chunks(const uint8_t* row, int64_t first, int64_t count, uint8_t* to) const;
  void pack_fields(const uint8_t* stored, int64_t panel, uint8_t* packed) const;
  void pack_block_values(const float* stored, DataType type, int64_t panel, uint8_t* packed) const;

  const Kernels* kernels_;
  WeightCompression format_;
  DataType type_;
  size_t weights_input_;
  int64_t row_bytes_;
  std::vector<BlockInput> block_inputs_;
};

}  // namespace tercel::cpu
