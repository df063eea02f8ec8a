// Tree ensembles. One step down a tree is two loads that depend on each other, so a row alone leaves the core idle.
// Here eight walks advance together, and only a deep tree has a branch, which asks whether any has moved. They are
// eight rows in one tree, and a block of rows meets each tree in turn, while that is in the cache. Rows that are left
// over, such as a single one, go down eight trees at once.

#include <algorithm>
#include <array>

#include "backends/cpu/workloads/offers.h"
#include "core/cancellation.h"
#include "graph/definitions/forest.h"

namespace tercel::cpu {
namespace {

constexpr int64_t kWalks = 8;  // Their places, and what a step needs, fill x86's sixteen registers.

// Of eight walks, one nearly always goes this far if the tree does. Most boosted trees are no deeper.
constexpr uint32_t kUncheckedSteps = 10;

/// Takes each walk to its leaf, which is at most `depth` steps away. Their rows lie `row_step` apart.
template <typename T>
[[gnu::always_inline]] inline void descend(const ForestNode<T>* nodes, const T* rows, int64_t row_step, uint32_t depth,
                                           std::array<uint32_t, kWalks>& places) {
  for (uint32_t step = 0; step < std::min(depth, kUncheckedSteps); ++step) {
#pragma GCC unroll 8
    for (int64_t walk = 0; walk < kWalks; ++walk) {
      places[walk] = nodes[places[walk]].next(rows + walk * row_step);
    }
  }
  for (uint32_t moved = depth > kUncheckedSteps; moved != 0;) {
    moved = 0;
#pragma GCC unroll 8
    for (int64_t walk = 0; walk < kWalks; ++walk) {
      const uint32_t next = nodes[places[walk]].next(rows + walk * row_step);
      moved |= next ^ places[walk];
      places[walk] = next;
    }
  }
}

template <typename T>
class TreeEnsemble final : public BaseWorkload<QueueOf<TreeEnsembleDescriptor>> {
 public:
  TreeEnsemble(Queue queue, int64_t block_rows, const ThreadScratch& scratch)
      : BaseWorkload(std::move(queue)), forest_(*data_.parameters.forest), block_rows_(block_rows), scratch_(scratch) {}

  void execute(IScheduler& scheduler) override {
    const int64_t rows = data_.inputs[0]->shape()[0];
    const Rows<const T> input = read_rows<T>(data_.inputs[0]);
    const Rows<T> output = write_rows<T>(data_.outputs[0]);
    scheduler.parallel_for(ceil_div(rows, block_rows_), [&](int64_t block, int thread) {
      const int64_t first = block * block_rows_;
      const int64_t count = std::min(block_rows_, rows - first);
      const Rows<double> totals{scratch_.of<double>(data_, thread), forest_.targets + 1};
      std::fill_n(totals.data, count * totals.stride, forest_.first_total());
      const int64_t grouped = count - count % kWalks;
      walk_rows_together(rows_from(input, first), grouped, totals);
      for (int64_t row = grouped; row < count; ++row) {
        walk_trees_together(rows_from(input, first + row).data, rows_from(totals, row).data);
      }
      for (int64_t row = 0; row < count; ++row) {
        const double* own = rows_from(totals, row).data;
        std::transform(own, own + forest_.targets, rows_from(output, first + row).data,
                       [&](double total) { return static_cast<T>(forest_.result_of(total)); });
      }
    });
  }

 private:
  void walk_rows_together(Rows<const T> input, int64_t count, Rows<double> totals) const {
    const ForestNode<T>* nodes = forest_.nodes<T>();
    for (size_t tree = 0; tree < forest_.roots.size() && count > 0; ++tree) {
      throw_if_cancelled();
      for (int64_t row = 0; row < count; row += kWalks) {
        std::array<uint32_t, kWalks> places{};
        places.fill(forest_.roots[tree]);
        descend(nodes, input.data + row * input.stride, input.stride, forest_.depths[tree], places);
        for (int64_t walk = 0; walk < kWalks; ++walk) {
          forest_.add_leaf(nodes[places[walk]].flip, totals.data + (row + walk) * totals.stride);
        }
      }
    }
  }

  void walk_trees_together(const T* row, double* totals) const {
    const ForestNode<T>* nodes = forest_.nodes<T>();
    const int64_t trees = std::ssize(forest_.roots);
    CancellationPoll poll;
    for (int64_t first = 0; first < trees; first += kWalks) {
      poll.advance(kWalks * kWalks);
      std::array<uint32_t, kWalks> places{};
      uint32_t depth = 0;
      for (int64_t walk = 0; walk < kWalks; ++walk) {
        const int64_t tree = std::min(first + walk, trees - 1);
        places[walk] = forest_.roots[tree];
        depth = std::max(depth, forest_.depths[tree]);
      }
      descend(nodes, row, 0, depth, places);
      for (int64_t walk = 0; walk < std::min(kWalks, trees - first); ++walk) {
        forest_.add_leaf(nodes[places[walk]].flip, totals);
      }
    }
  }

  const Forest& forest_;
  int64_t block_rows_;
  ThreadScratch scratch_;
};

}  // namespace

template <>
Answer offer(const Request& request, const TreeEnsembleDescriptor& ensemble) {
  const Forest& forest = *ensemble.forest;
  const TensorInfo& x = request.input();
  const int64_t total_bytes = (forest.targets + 1) * int64_t{sizeof(double)};
  const int64_t row_bytes = x.channels() * static_cast<int64_t>(size_of(x.type)) + total_bytes;
  const int64_t block_rows = round_up(
      cost::forest_block_rows(x.shape[0], row_bytes, std::ssize(forest.roots), request.target.threads), kWalks);
  const ThreadScratch scratch(std::min(block_rows, x.shape[0]) * total_bytes);
  Offer made = x.type == DataType::Float32
                   ? offer_of<TreeEnsemble<float>>("interleaved", ensemble, block_rows, scratch)
                   : offer_of<TreeEnsemble<double>>("interleaved", ensemble, block_rows, scratch);
  made.scratch_bytes = scratch.total_bytes(request.target);
  return with_row_strides(std::move(made));
}

}  // namespace tercel::cpu
