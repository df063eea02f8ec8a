// Looks rows up in a compressed table. It reads the layout of the product's kernels, in which a row is one column of a
// panel, so that a table which is also a model's output layer is held once.

#include <array>
#include <bit>
#include <cstring>

#include "backends/cpu/workloads/compressed/compressed_weights.h"
#include "core/element_types.h"
#include "graph/definitions/indices.h"

namespace tercel::cpu {
namespace {

using ChunkValues = std::array<float, kChunkDepth>;

template <typename T>
T element_at(const uint8_t* values, int64_t index) {
  T value;
  std::memcpy(&value, values + index * sizeof(T), sizeof(T));
  return value;
}

float real_at(const uint8_t* values, NumberType type, int64_t index) {
  return type == kFloat32   ? element_at<float>(values, index)
         : type == kFloat16 ? to_float(element_at<Float16>(values, index))
                            : to_float(element_at<BFloat16>(values, index));
}

/// The fields of one column of a chunk, as they were stored.
template <int Bits>
ChunkValues stored_fields(const uint8_t* chunk, int64_t width, int64_t column, int32_t sign_offset) {
  ChunkValues fields;
  for (int quad = 0; quad < kChunkDepth / 4; ++quad) {
    const uint32_t word = element_at<uint32_t>(chunk, quad * Bits / 8 * width + column) >> (quad * Bits % 8);
    for (int byte = 0; byte < 4; ++byte) {
      fields[4 * quad + byte] =
          static_cast<float>(static_cast<int32_t>(word >> (8 * byte) & ((1U << Bits) - 1)) - sign_offset);
    }
  }
  return fields;
}

class CompressedGatherWorkload final : public BaseWorkload<QueueOf<CompressedGatherDescriptor>> {
 public:
  CompressedGatherWorkload(Queue queue, CompressedWeights table)
      : BaseWorkload(std::move(queue)), table_(std::move(table)) {}

  void execute(IScheduler& scheduler) override {
    const ITensorHandle& indices = *data_.inputs[1];
    const int64_t* picked = read_rows<int64_t>(&indices).data;
    const Rows<float> output = write_rows(data_.outputs.front());
    for_each_range(scheduler, indices.info().elements(), table_.depth * cost::kElementsPerGatheredField,
                   [&](int64_t first, int64_t end, int) {
                     for (int64_t at = first; at < end; ++at) {
                       const int64_t index = picked[at];
                       if (index < -table_.columns || index >= table_.columns) {
                         invalid("{}", index_out_of_range(index, 0, table_.columns));
                       }
                       widen_row(index < 0 ? index + table_.columns : index, rows_from(output, at).data);
                     }
                   });
  }

 private:
  void widen_row(int64_t row, float* to) const {
    const int64_t width = table_.panel_width;
    const int64_t panel = row / width;
    const int64_t column = row % width;
    const uint8_t* chunk = table_.fields_of(data_) + panel * table_.panel_bytes();
    if (table_.bits == 16) {
      for (int64_t k = 0; k < table_.depth; ++k) {
        to[k] = real_at(chunk, table_.fields == kFloat16Fields ? kFloat16 : kBfloat16, k * width + column);
      }
      return;
    }
    const auto read = table_.bits == 2 ? stored_fields<2> : table_.bits == 4 ? stored_fields<4> : stored_fields<8>;
    const BlockValues scales = table_.scales_of(data_);
    const BlockValues zero_points = table_.zero_points_of(data_);
    for (int64_t block = 0; block < table_.blocks; ++block) {
      const int64_t place = (panel * table_.blocks + block) * width + column;
      const float scale = real_at(scales.data, scales.type, place);
      const float zero_point = zero_points.data != nullptr
                                   ? real_at(zero_points.data, zero_points.type, place)
                                   : static_cast<float>(data_.parameters.compression.zero_point);
      const int64_t end = std::min((block + 1) * table_.block, table_.depth);
      for (int64_t k = block * table_.block; k < end; k += kChunkDepth, chunk += table_.chunk_bytes()) {
        ChunkValues values = read(chunk, width, column, table_.sign_offset());
        for (float& value : values) {
          value = (value - zero_point) * scale;
        }
        std::copy_n(values.begin(), std::min<int64_t>(end - k, kChunkDepth), to + k);
      }
    }
  }

  CompressedWeights table_;
};

}  // namespace

template <>
Answer offer(const Request& request, const CompressedGatherDescriptor& gather) {
  const CompressedWeights table(request, gather.compression, 0, CompressedGatherDescriptor::kScalesInput);
  Offer offer = offer_of<CompressedGatherWorkload>("compressed", gather, table);
  offer.packings = table.packings();
  return with_row_strides(std::move(offer), {});
}

}  // namespace tercel::cpu
