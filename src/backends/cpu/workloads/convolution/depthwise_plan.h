#pragma once

#include <cstring>
#include <tuple>
#include <vector>

#include "backends/cpu/workloads/convolution/convolution_methods.h"
#include "backends/cpu/workloads/convolution/window_reader.h"
#include "backends/cpu/workloads/partial_workloads.h"

namespace tercel::cpu {

/// Outputs of one line that lie `step` pixels apart, and their input.
template <typename T>
struct DepthwiseChunk {
  int64_t first;
  int64_t count;
  int64_t step;
  Segments<T> input;
  int thread;

  template <typename U>
  Rows<U> own(Rows<U> rows) const {
    return {rows_from(rows, first).data, rows.stride * step};
  }
};

/// Splits the lines of a depthwise layer's output into chunks, and makes the indirection buffer of each. A
/// sliding-window kernel takes a line of taps from each segment, and loads each pixel once for all of them. Where there
/// is no such kernel for the window, each tap is a segment. With a dilation of d, the outputs that lie d apart share
/// their inputs, so the window slides over each of those d phases.
template <typename Kernel>
class DepthwisePlan {
 public:
  /// `find(width, stride)` gives a kernel, or null. Lines of taps that lie in the padding are left out, unless it
  /// `needs_every_segment`.
  template <typename Find>
  DepthwisePlan(const Kernels& kernels, Find find, const WindowGeometry& layer, bool needs_every_segment = false)
      : kernels_(&kernels), geometry_(with_longest_lines(layer)), needs_every_segment_(needs_every_segment) {
    const WindowAxis& width = geometry_.axes[2];
    const int64_t tile = kernels.tiles.depthwise_pixels;
    slides_ = find(width.kernel, width.stride) != nullptr &&
              (width.dilation == 1 || (width.stride == 1 && geometry_.output[2] >= width.dilation * (tile - 2)));
    phases_ = slides_ ? width.dilation : 1;
    kernel_ = slides_ ? find(width.kernel, width.stride) : find(1, 1);
    chunk_pixels_ =
        std::min(tile * std::clamp(items_per_task(tile * channels()), cost::kLeastChunkTiles, cost::kMostChunkTiles),
                 ceil_div(geometry_.output[2], phases_));
    chunks_per_line_ = phases_ * ceil_div(geometry_.output[2], phases_ * chunk_pixels_);
    chunk_entries_ = entries(chunk_pixels_);
    segments_ = slides_ ? taps() / width.kernel : taps();
    if (cost::keeps_depthwise_tables(channels(), chunk_count() * table_words() * 8)) {
      kept_tables_.resize(chunk_count() * table_words());  // Here, so that no run allocates.
      kept_chunks_.resize(chunk_count());
    }
  }

  const Kernels& kernels() const { return *kernels_; }
  Kernel kernel() const { return kernel_; }
  int64_t channels() const { return geometry_.input_channels; }
  int64_t taps() const { return geometry_.taps(); }
  int64_t width() const { return slides_ ? geometry_.axes[2].kernel : 1; }
  int64_t chunk_pixels() const { return chunk_pixels_; }

  ThreadScratch scratch() const { return ThreadScratch(table_words() * int64_t{sizeof(int64_t)}); }

  /// Calls `work(DepthwiseChunk)`.
  template <typename T, typename Work>
  void for_each_chunk(IScheduler& scheduler, const QueueDescriptor& queue, Rows<const T> input, const T* padding,
                      const Work& work) const {
    for_each_slice(scheduler, queue, input, padding, channels(),
                   [&](const DepthwiseChunk<T>& chunk, Span /*all*/) { work(chunk); });
  }

  /// The same, as `work(DepthwiseChunk, Span of channels)`. Where there are few chunks, threads share their channels
  /// too, in whole vectors of `lanes`.
  template <typename T, typename Work>
  void for_each_slice(IScheduler& scheduler, const QueueDescriptor& queue, Rows<const T> input, const T* padding,
                      int64_t lanes, const Work& work) const {
    const int64_t chunks = chunk_count();
    const int64_t width =
        round_up(ceil_div(channels(), cost::depthwise_slices(chunks, channels(), scheduler.threads())), lanes);
    const int64_t slice_cost = cost::kElementsPerDepthwiseOutput * chunk_pixels_ * width;
    if (width >= channels() && !kept_chunks_.empty()) {
      keep_tables(input, padding, queue);
      return for_each_range(scheduler, kept_count_, slice_cost, [&](int64_t first, int64_t end, int thread) {
        for (int64_t index = first; index < end; ++index) {
          const KeptChunk& kept = kept_chunks_[index];
          const int64_t* table = &kept_tables_[index * table_words()];
          const Segments<T> segments{
              kept.segments, {reinterpret_cast<const T* const*>(table + segments_), kept.length}, table};
          work(DepthwiseChunk<T>{kept.first, kept.count, phases_, segments, thread}, Span{0, channels()});
        }
      });
    }
    for_each_range(
        scheduler, ceil_div(channels(), width) * chunks, slice_cost, [&](int64_t first, int64_t end, int thread) {
          for_each_run(first, end - first, chunks, [&](const PixelRun& run) {
            const Span slice{run.line * width, std::min(run.line * width + width, channels())};
            visit(WindowReader(geometry_, rows_from(input, 0, slice.first), padding), {run.x, run.x + run.count}, queue,
                  thread, [&](const DepthwiseChunk<T>& chunk) { work(chunk, slice); });
          });
        });
  }

  /// `for_each_chunk` for a range of lines, whose pixels are counted from its first.
  template <typename T, typename Work>
  void for_each_chunk(const LineRange& range, const QueueDescriptor& queue, const T* padding, const Work& work) const {
    visit(WindowReader(geometry_, rows_as<const T>(range.input), padding, range.buffer_lines),
          {range.first_line * chunks_per_line_, (range.first_line + range.lines) * chunks_per_line_}, queue,
          range.thread, [&](DepthwiseChunk<T> chunk) {
            chunk.first -= range.first_line * geometry_.output[2];
            work(chunk);
          });
  }

 private:
  struct KeptChunk {
    int64_t first;
    int64_t count;
    int64_t segments;
    int64_t length;
  };

  int64_t chunk_count() const { return geometry_.batch * geometry_.output[0] * geometry_.output[1] * chunks_per_line_; }

  /// A chunk's table is its segments' weight indices, and then their pointers.
  int64_t table_words() const { return segments_ * (1 + chunk_entries_); }

  /// Makes the tables of all the chunks, unless the input lies where it did in the last run.
  template <typename T>
  void keep_tables(Rows<const T> input, const T* padding, const QueueDescriptor& queue) const {
    const std::tuple<const void*, int64_t, const void*> source{input.data, input.stride, padding};
    if (kept_source_ == source) {
      return;
    }
    kept_source_ = {};
    kept_count_ = 0;
    visit(WindowReader(geometry_, input, padding), {0, chunk_count()}, queue, 0, [&](const DepthwiseChunk<T>& chunk) {
      std::memcpy(&kept_tables_[kept_count_ * table_words()], chunk.input.weight_indices,
                  table_words() * sizeof(int64_t));
      kept_chunks_[kept_count_++] = {chunk.first, chunk.count, chunk.input.count, chunk.input.pixels.stride};
    });
    kept_source_ = source;
  }

  template <typename T, typename Work>
  void visit(const WindowReader<T>& reader, Span chunks, const QueueDescriptor& queue, int thread,
             const Work& work) const {
    auto* table = scratch().template of<int64_t>(queue, thread);
    const int64_t width = geometry_.output[2];
    for_each_run(chunks.first, chunks.end - chunks.first, chunks_per_line_, [&](const PixelRun& line) {
      for (int64_t chunk = line.x; chunk < line.x + line.count; ++chunk) {
        const int64_t x =
            phases_ == 1 ? chunk * chunk_pixels_ : chunk / phases_ * phases_ * chunk_pixels_ + chunk % phases_;
        if (x < width) {
          const PixelRun run{line.line, x,
                             std::min(chunk_pixels_, phases_ == 1 ? width - x : ceil_div(width - x, phases_)), 0};
          work(DepthwiseChunk<T>{run.line * width + x, run.count, phases_, read(reader, run, table), thread});
        }
      }
    });
  }

  /// Entries in a segment, for a chunk of this many pixels.
  int64_t entries(int64_t pixels) const {
    const int64_t whole_tiles = round_up(pixels, kernels_->tiles.depthwise_pixels);
    return slides_ ? (whole_tiles - 1) * geometry_.axes[2].stride + geometry_.axes[2].kernel : whole_tiles;
  }

  template <typename T>
  Segments<T> read(const WindowReader<T>& reader, const PixelRun& run, int64_t* weight_indices) const {
    const WindowAxis& width = geometry_.axes[2];
    const int64_t length = run.count == chunk_pixels_ ? chunk_entries_ : entries(run.count);
    const int64_t per_line = slides_ ? 1 : width.kernel;
    auto* table = reinterpret_cast<const T**>(weight_indices + segments_);
    int64_t count = 0;
    reader.for_each_kernel_line(run.line, [&](int64_t index, const T* line) {
      for (int64_t tap = 0; (line != nullptr || needs_every_segment_) && tap < per_line; ++tap, ++count) {
        reader.point(table + count * length, length, line, reader.input_x(run.x, tap),
                     slides_ ? phases_ : width.stride);
        weight_indices[count] = index * per_line + tap;
      }
    });
    return {count, {table, length}, weight_indices};
  }

  const Kernels* kernels_;
  WindowGeometry geometry_;
  bool needs_every_segment_;
  Kernel kernel_;
  bool slides_;
  int64_t phases_;
  int64_t chunk_pixels_;
  int64_t chunks_per_line_;
  int64_t chunk_entries_;
  int64_t segments_;

  // Each workload has its own copy of the plan, and one run at a time.
  mutable std::tuple<const void*, int64_t, const void*> kept_source_;
  mutable std::vector<int64_t> kept_tables_;
  mutable std::vector<KeptChunk> kept_chunks_;
  mutable int64_t kept_count_ = 0;  // A phase with no pixels has no chunk.
};

}  // namespace tercel::cpu
