// A panel is packed a few chunks at a time, in three steps that stay in the first-level cache: each column's stored
// bytes are copied and padded; a transposition of 32-bit words puts one column in each lane; and the fields are moved
// to their places within those words.

#include "backends/cpu/workloads/compressed/compressed_weights.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "core/errors.h"

namespace tercel::cpu {
namespace {

// Of the fields or the scales that are transposed at once.
constexpr int64_t kTransposedWords = 2048;

/// Four columns. Every processor has vectors of this size.
using Words = uint32_t __attribute__((vector_size(16)));

Words load_words(const void* from) {
  Words words;
  std::memcpy(&words, from, sizeof(words));
  return words;
}

template <typename Change>
void change_words(const void* from, void* to, int64_t count, Change change) {
  for (int64_t at = 0; at < count * int64_t{sizeof(uint32_t)}; at += sizeof(Words)) {
    const Words words = change(load_words(static_cast<const uint8_t*>(from) + at), at);
    std::memcpy(static_cast<uint8_t*>(to) + at, &words, sizeof(words));
  }
}

/// Exchanges the bits in `mask` with those `distance` places above them: a delta swap.
Words swap_bits(Words x, uint32_t mask, int distance) {
  const Words difference = (x ^ (x >> distance)) & mask;
  return x ^ difference ^ (difference << distance);
}

/// Moves field i of each word into its byte i % 4, and flips some bits.
void spread_over_bytes(const void* from, void* to, int64_t count, int bits, uint32_t flips) {
  if (bits == 2) {
    change_words(from, to, count,
                 [=](Words x, int64_t) { return swap_bits(swap_bits(x, 0x00cc00cc, 6), 0x0000f0f0, 12) ^ flips; });
  } else if (bits == 4) {
    change_words(from, to, count,
                 [=](Words x, int64_t) { return swap_bits(swap_bits(x, 0x0000ff00, 8), 0x00f000f0, 4) ^ flips; });
  } else {
    change_words(from, to, count, [=](Words x, int64_t) { return x ^ flips; });
  }
}

/// Keeps the low `bits` of each field of one chunk.
void narrow_chunk(const float* from, int stored_bits, uint8_t* to, int bits, int64_t width) {
  const uint32_t mask = ((1U << bits) - 1) * 0x01010101U;
  for (int quad = 0; quad < kChunkDepth / 4; ++quad) {
    uint8_t* target = to + quad * bits / 8 * width * sizeof(uint32_t);
    const int from_place = quad * stored_bits % 8;
    const int to_place = quad * bits % 8;
    change_words(from + quad * stored_bits / 8 * width, target, width, [=](Words x, int64_t at) {
      return (x >> from_place & mask) << to_place | (to_place == 0 ? Words{} : load_words(target + at));
    });
  }
}

/// Splits rows of pairs of 16-bit values into a row of the first ones, and a row of the second.
void split_pairs(const float* from, int64_t rows, int64_t width, uint8_t* to) {
  using Halves = uint16_t __attribute__((vector_size(sizeof(Words))));
  for (int64_t row = 0; row < rows; ++row, to += width * sizeof(float)) {
    for (int64_t column = 0; column < width; column += 8, from += 8) {
      const auto left = std::bit_cast<Halves>(load_words(from));
      const auto right = std::bit_cast<Halves>(load_words(from + 4));
      const Halves first = __builtin_shufflevector(left, right, 0, 2, 4, 6, 8, 10, 12, 14);
      const Halves second = __builtin_shufflevector(left, right, 1, 3, 5, 7, 9, 11, 13, 15);
      std::memcpy(to + column * sizeof(uint16_t), &first, sizeof(first));
      std::memcpy(to + (width + column) * sizeof(uint16_t), &second, sizeof(second));
    }
  }
}

/// `pack_panel(stored, panel, packed)` fills `panel_bytes`.
template <typename PackPanel>
Packing packing_by_panels(size_t input, const std::string& layout, int64_t panels, int64_t panel_bytes,
                          PackPanel pack_panel) {
  return {.input = input,
          .layout = layout,
          .bytes = static_cast<size_t>(checked_mul(panels, panel_bytes)),
          .pack =
              [=](const ITensorHandle& stored, ITensorHandle& packed, IScheduler& scheduler) {
                const void* from = stored.map();
                auto* to = static_cast<uint8_t*>(packed.map_for_writing());
                for_each_range(scheduler, panels, panel_bytes / 4, [&](int64_t first, int64_t end, int) {
                  for (int64_t panel = first; panel < end; ++panel) {
                    pack_panel(from, panel, to + panel * panel_bytes);
                  }
                });
              },
          .writes_in_tasks = true};
}

}  // namespace

CompressedWeights::CompressedWeights(const Request& request, const WeightCompression& format, size_t weights_input,
                                     size_t scales_input, bool follows_blocks)
    : kernels_(&request.kernels()),
      format_(format),
      type_(request.input(weights_input).type),
      weights_input_(weights_input) {
  const Shape& shape = request.input(weights_input).shape;
  row_bytes_ = shape[1] * static_cast<int64_t>(size_of(type_));
  columns = shape[0];
  depth = format.depth;
  block = is_float(type_) && !follows_blocks ? depth : std::min(format.block, depth);
  blocks = ceil_div(depth, block);
  chunks = (blocks - 1) * ceil_div(block, kChunkDepth) + ceil_div(depth - (blocks - 1) * block, kChunkDepth);
  panel_width = int64_t{kCompressedPanelVectors} * kernels_->tiles.lanes;
  bits = is_float(type_) ? 16 : format.bits;
  fields = type_ == DataType::BFloat16 ? kBfloat16Fields : static_cast<FieldType>(bits);

  const std::vector<ValueId>& inputs = request.node.inputs;
  for (size_t input = scales_input; input < inputs.size() && inputs[input] != kNoValue; ++input) {
    const ConstantPtr& constant = request.graph.constant(inputs[input]);
    block_inputs_.push_back({input, constant ? constant->narrowest_exact_type() : DataType::Float32});
  }
}

std::vector<Packing> CompressedWeights::packings() const {
  std::vector<Packing> all;
  all.push_back(packing_by_panels(
      weights_input_, text("cpu compressed {} {} {} {} {}", depth, block, format_.stored_bits, bits, panel_width),
      panels(), panel_bytes(), [self = *this](const void* stored, int64_t panel, uint8_t* packed) {
        self.pack_fields(static_cast<const uint8_t*>(stored), panel, packed);
      }));
  for (const BlockInput& values : block_inputs_) {
    const DataType type = values.packed_type;
    all.push_back(packing_by_panels(values.input, text("cpu block values {} {}", to_string(type), panel_width),
                                    panels(), blocks * panel_width * static_cast<int64_t>(size_of(type)),
                                    [self = *this, type](const void* stored, int64_t panel, uint8_t* packed) {
                                      self.pack_block_values(static_cast<const float*>(stored), type, panel, packed);
                                    }));
  }
  return all;
}

BlockValues CompressedWeights::values_of(const QueueDescriptor& queue, size_t which) const {
  if (which >= block_inputs_.size()) {
    return {};
  }
  const DataType packed = block_inputs_[which].packed_type;
  const NumberType type = packed == DataType::Float32 ? kFloat32 : packed == DataType::Float16 ? kFloat16 : kBfloat16;
  return {static_cast<const uint8_t*>(queue.packed[1 + which]->map()), type};
}

std::vector<DepthSegment> CompressedWeights::segments(int64_t most_depth) const {
  std::vector<DepthSegment> all;
  for (int64_t index = 0; index < blocks; ++index) {
    const int64_t end = std::min((index + 1) * block, depth);
    for (int64_t first = index * block; first < end; first += most_depth) {
      const int64_t count = std::min(end - first, most_depth);
      all.push_back({first, index, static_cast<int32_t>(count), static_cast<int32_t>(ceil_div(count, kChunkDepth))});
    }
  }
  return all;
}

/// Copies some chunks of one column, as they are stored, with zeros for the padding.
void CompressedWeights::copy_chunks(const uint8_t* row, int64_t first, int64_t count, uint8_t* to) const {
  const int stored_bits = format_.stored_bits;
  const int64_t bytes = kChunkDepth * stored_bits / 8;
  if (blocks == 1 || block % kChunkDepth == 0) {
    const int64_t present = std::min(count * bytes, row_bytes_ - first * bytes);
    std::fill(std::copy_n(row + first * bytes, present, to), to + count * bytes, 0);
    return;
  }
  std::fill_n(to, count * bytes, 0);
  const int64_t block_chunks = ceil_div(block, kChunkDepth);
  for (int64_t chunk = first; chunk < first + count; ++chunk, to += bytes) {
    const int64_t block_start = chunk / block_chunks * block;
    const int64_t start = block_start + chunk % block_chunks * kChunkDepth;
    const int64_t end = std::min({start + kChunkDepth, block_start + block, depth});
    const int64_t first_byte = start * stored_bits / 8;
    const int64_t present = ceil_div(end * stored_bits, 8) - first_byte;
    if (const int64_t skipped_bits = start * stored_bits % 8; skipped_bits == 0) {
      std::copy_n(row + first_byte, present, to);
    } else {
      for (int64_t at = 0; at < std::min(present, bytes); ++at) {
        const int next = at + 1 < present ? row[first_byte + at + 1] : 0;
        to[at] = static_cast<uint8_t>((row[first_byte + at] | next << 8) >> skipped_bits);
      }
    }
  }
}

void CompressedWeights::pack_fields(const uint8_t* stored, int64_t panel, uint8_t* packed) const {
  const int stored_bits = format_.stored_bits;
  const int64_t chunk_words = kChunkDepth * stored_bits / 32;
  const int64_t row_words = kTransposedWords / panel_width;
  const int64_t present = std::min(columns - panel * panel_width, panel_width);
  uint32_t flips = 0;
  for (int place = 0; place < 32; place += stored_bits) {
    flips |= static_cast<uint32_t>(sign_offset()) << place;
  }
  // Floats only because the transposition's kernel moves those.
  alignas(64) std::array<float, kTransposedWords> by_columns;
  alignas(64) std::array<float, kTransposedWords> by_words;
  std::fill(by_columns.begin() + present * row_words, by_columns.end(), 0.0F);
  for (int64_t first = 0; first < chunks; first += row_words / chunk_words) {
    const int64_t count = std::min(chunks - first, row_words / chunk_words);
    for (int64_t column = 0; column < present; ++column) {
      copy_chunks(stored + (panel * panel_width + column) * row_bytes_, first, count,
                  reinterpret_cast<uint8_t*>(by_columns.data() + column * row_words));
    }
    const int64_t words = count * chunk_words;
    kernels_->transpose(words, panel_width, {by_columns.data(), row_words}, {by_words.data(), panel_width});

    uint8_t* to = packed + first * chunk_bytes();
    if (bits == 16) {
      split_pairs(by_words.data(), words, panel_width, to);
    } else if (bits == stored_bits) {
      spread_over_bytes(by_words.data(), to, words * panel_width, stored_bits, flips);
    } else {
      spread_over_bytes(by_words.data(), by_words.data(), words * panel_width, stored_bits, flips);
      for (int64_t chunk = 0; chunk < count; ++chunk) {
        narrow_chunk(by_words.data() + chunk * chunk_words * panel_width, stored_bits, to + chunk * chunk_bytes(), bits,
                     panel_width);
      }
    }
  }
}

void CompressedWeights::pack_block_values(const float* stored, DataType type, int64_t panel, uint8_t* packed) const {
  const int64_t present = std::min(columns - panel * panel_width, panel_width);
  alignas(64) std::array<float, kTransposedWords> by_blocks;
  if (present < panel_width) {
    by_blocks.fill(0);
  }
  for (int64_t first = 0; first < blocks; first += kTransposedWords / panel_width) {
    const int64_t count = std::min(blocks - first, kTransposedWords / panel_width);
    kernels_->transpose(count, present, {stored + panel * panel_width * blocks + first, blocks},
                        {by_blocks.data(), panel_width});
    uint8_t* to = packed + first * panel_width * size_of(type);
    if (type == DataType::Float32) {
      std::memcpy(to, by_blocks.data(), count * panel_width * sizeof(float));
    } else if (type == DataType::Float16) {
      kernels_->cast.float_to_half(by_blocks.data(), to, count * panel_width);
    } else {
      std::transform(by_blocks.begin(), by_blocks.begin() + count * panel_width, reinterpret_cast<uint16_t*>(to),
                     [](float value) { return static_cast<uint16_t>(std::bit_cast<uint32_t>(value) >> 16); });
    }
  }
}

}  // namespace tercel::cpu
