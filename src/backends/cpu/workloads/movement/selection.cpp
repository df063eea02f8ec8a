// TopK, Unique, NonZero and NonMaxSuppression, with which detectors pick their results.

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <functional>
#include <limits>

#include "backends/cpu/workloads/copy_bytes.h"
#include "backends/cpu/workloads/offers.h"
#include "core/cancellation.h"
#include "core/element_types.h"
#include "graph/axes.h"
#include "graph/definitions/box_suppression.h"

namespace tercel::cpu {
namespace {

/// Sorts before another if it has the larger key, or the same key and the earlier position.
struct Candidate {
  int64_t key;
  int64_t position;

  bool operator<(const Candidate& other) const {
    return key != other.key ? key > other.key : position < other.position;
  }
};

constexpr std::less<Candidate> kBestFirst;

/// An integer that sorts as the value does. NaN is largest, and the two zeros are equal.
template <typename T>
int64_t key_of(T value) {
  if constexpr (std::is_same_v<T, float>) {
    const int64_t magnitude = std::bit_cast<int32_t>(std::abs(value));
    return std::isnan(value) ? std::numeric_limits<int32_t>::max() : value < 0 ? -magnitude : magnitude;
  } else {
    return value;
  }
}

/// For a few, it is fastest to keep them sorted as they come.
constexpr int64_t kMostInsertedCandidates = 8;

/// Lists the `k` best elements of a line, best first, in a buffer of 2k. Whenever that is full, a quickselect keeps its
/// better half. The k-th best so far is then a threshold that rejects most later elements with one comparison.
template <typename T>
void select_candidates(const std::byte* line, const AroundAxis& shape, const TopKDescriptor& top, Candidate* list,
                       CancellationPoll& poll) {
  const auto* values = reinterpret_cast<const T*>(line);
  const int64_t extent = shape.extent;
  const int64_t step = shape.inner;
  const int64_t k = top.k;
  const bool largest = top.largest;
  const int64_t flip = largest ? 0 : -1;  // Complementing the keys reverses their order.
  const bool inserts = k <= kMostInsertedCandidates;
  int64_t count = 0;
  bool has_threshold = false;
  for (int64_t position = 0; position < extent; ++position) {
    if (has_threshold) {
      // Comparing the values is quicker than making keys, and lets a NaN through to them.
      const T threshold = values[list[k - 1].position * step];
      const auto skip = [&](auto is_no_better) {
        while (position + 1 < extent && is_no_better(values[position * step], threshold)) {
          ++position;
        }
      };
      largest ? skip(std::less_equal<T>()) : skip(std::greater_equal<T>());
    }
    const Candidate candidate{key_of(values[position * step]) ^ flip, position};
    if (has_threshold && candidate.key <= list[k - 1].key) {
      continue;
    }
    int64_t place = count++;
    for (; inserts && place > 0 && candidate.key > list[place - 1].key; --place) {
      list[place] = list[place - 1];
    }
    list[place] = candidate;
    if (inserts ? count >= k : count == 2 * k) {
      if (!inserts) {
        std::nth_element(list, list + k - 1, list + count, poll.counting(kBestFirst));
      }
      count = k;
      has_threshold = true;
    }
  }
  if (!inserts) {
    std::sort(list, list + count, poll.counting(kBestFirst));
  }
}

using CandidateSelector = decltype(&select_candidates<float>);

class TopK final : public BaseWorkload<QueueOf<TopKDescriptor>> {
 public:
  TopK(Queue queue, CandidateSelector select_candidates, ThreadScratch scratch)
      : BaseWorkload(std::move(queue)), select_candidates_(select_candidates), scratch_(scratch) {}

  void execute(IScheduler& scheduler) override {
    const TensorInfo& info = data_.inputs.front()->info();
    const AroundAxis shape = around_axis(info.shape, data_.parameters.axis);
    const auto size = static_cast<int64_t>(size_of(info.type));
    const int64_t k = data_.parameters.k;
    const auto* input = static_cast<const std::byte*>(data_.inputs.front()->map());
    auto* values = static_cast<std::byte*>(data_.outputs[0]->map_for_writing());
    auto* positions = data_.outputs[1]->mutable_data<int64_t>();
    for_each_range(scheduler, k > 0 ? shape.outer * shape.inner : 0, shape.extent,
                   [&](int64_t first, int64_t end, int thread) {
                     auto* list = scratch_.of<Candidate>(data_, thread);
                     CancellationPoll poll;
                     for (int64_t line = first; line < end; ++line) {
                       const int64_t outer = line / shape.inner;
                       const int64_t inner = line % shape.inner;
                       const std::byte* source = input + (outer * shape.extent * shape.inner + inner) * size;
                       select_candidates_(source, shape, data_.parameters, list, poll);
                       for (int64_t rank = 0; rank < k; ++rank) {
                         poll.advance();
                         const int64_t target = (outer * k + rank) * shape.inner + inner;
                         positions[target] = list[rank].position;
                         copy_bytes(values + target * size, source + list[rank].position * shape.inner * size, size);
                       }
                     }
                   });
  }

 private:
  CandidateSelector select_candidates_;
  ThreadScratch scratch_;
};

template <typename T>
void list_least_first(const void* values, int64_t count, Candidate* list) {
  for (int64_t position = 0; position < count; ++position) {
    list[position] = {~key_of(static_cast<const T*>(values)[position]), position};
  }
}

using CandidateLister = decltype(&list_least_first<float>);

/// Of single values. Once they are sorted, each run of equals starts with its first occurrence.
class Unique final : public BaseWorkload<QueueOf<UniqueDescriptor>> {
 public:
  Unique(Queue queue, CandidateLister list_candidates)
      : BaseWorkload(std::move(queue)), list_candidates_(list_candidates) {}

  void execute(IScheduler& /*scheduler*/) override {
    const int64_t count = data_.inputs.front()->shape()[0];
    auto* list = static_cast<Candidate*>(data_.scratch->map_for_writing());
    auto* firsts = data_.outputs[0]->mutable_data<int64_t>();
    auto* occurrences = data_.outputs[1]->mutable_data<int64_t>();
    auto* which = data_.outputs[2]->mutable_data<int64_t>();
    CancellationPoll poll;
    list_candidates_(data_.inputs.front()->map(), count, list);
    std::sort(list, list + count, poll.counting(kBestFirst));
    const auto starts_run = [&](int64_t at) { return at == 0 || list[at].key != list[at - 1].key; };
    int64_t distinct = 0;
    for (int64_t at = 0; at < count; ++at) {
      if (starts_run(at)) {
        firsts[distinct++] = list[at].position;
      }
    }
    if (!data_.parameters.sorted) {
      std::sort(firsts, firsts + distinct, poll.counting(std::less<int64_t>()));
    }
    for (int64_t index = 0; index < distinct; ++index) {
      which[firsts[index]] = index;
    }
    std::fill(firsts + distinct, firsts + count, 0);
    std::fill_n(occurrences, count, 0);
    for (int64_t at = 0, index = 0; at < count; ++at) {
      index = starts_run(at) ? which[list[at].position] : index;
      which[list[at].position] = index;
      ++occurrences[index];
    }
    *data_.outputs[3]->mutable_data<int64_t>() = distinct;
  }

 private:
  CandidateLister list_candidates_;
};

template <typename T>
constexpr bool kHasKeys = std::is_same_v<T, float> || (is_integer(kDataTypeOf<T>) && !std::is_same_v<T, uint64_t>);

/// `Bits` is an unsigned integer of the elements' size. A float's sign bit is ignored, since -0 is zero.
template <typename Bits>
class NonZero final : public BaseWorkload<QueueOf<NonZeroDescriptor>> {
 public:
  using BaseWorkload::BaseWorkload;

  void execute(IScheduler& /*scheduler*/) override {
    const TensorInfo& info = data_.inputs.front()->info();
    const auto* input = static_cast<const std::byte*>(data_.inputs.front()->map());
    const Bits without_sign = std::numeric_limits<Bits>::max() >> (is_float(info.type) ? 1 : 0);
    const auto rank = static_cast<int64_t>(info.rank());
    const int64_t count = info.elements();
    auto* rows = data_.outputs[0]->mutable_data<int64_t>();
    int64_t found = 0;
    Shape position(info.rank(), 0);
    for (int64_t index = 0; index < count;) {
      // Columns are listed without a branch, since a mask is hard to predict.
      constexpr int64_t kChunk = 256;
      std::array<int64_t, kChunk> columns;
      const int64_t first = rank > 0 ? position.back() : 0;
      const int64_t end = std::min(first + kChunk, info.channels());
      int64_t listed = 0;
      for (int64_t column = first; column < end; ++column, ++index) {
        Bits bits = 0;
        std::memcpy(&bits, input + index * sizeof(Bits), sizeof(Bits));
        columns[listed] = column;
        listed += (bits & without_sign) != 0 ? 1 : 0;
      }
      for (int64_t axis = 0; axis < rank; ++axis) {
        for (int64_t row = 0; row < listed; ++row) {
          rows[(found + row) * rank + axis] = axis + 1 < rank ? position[axis] : columns[row];
        }
      }
      found += listed;
      for (int64_t axis = rank - 1, step = end - first; axis >= 0; --axis, step = 1) {
        position[axis] += step;
        if (position[axis] != info.shape[axis]) {
          break;
        }
        position[axis] = 0;
      }
    }
    std::fill(rows + found * rank, rows + count * rank, 0);
    *data_.outputs[1]->mutable_data<int64_t>() = found;
  }
};

class NonMaxSuppression final : public BaseWorkload<QueueOf<NonMaxSuppressionDescriptor>> {
 public:
  using BaseWorkload::BaseWorkload;

  void execute(IScheduler& /*scheduler*/) override {
    suppress_boxes(data_, data_.scratch != nullptr ? data_.scratch->map_for_writing() : nullptr);
  }
};

}  // namespace

template <>
Answer offer(const Request& request, const TopKDescriptor& top) {
  const CandidateSelector function = visit_type(request.input().type, []<typename T>(T) -> CandidateSelector {
    if constexpr (kHasKeys<T>) {
      return select_candidates<T>;
    }
    return nullptr;
  });
  if (function == nullptr) {
    return request.refuse_type();
  }
  const ThreadScratch scratch(checked_mul(top.k, 2 * sizeof(Candidate)));
  Offer offer = offer_of<TopK>("scalar", top, function, scratch);
  offer.scratch_bytes = scratch.total_bytes(request.target);
  return offer;
}

template <>
Answer offer(const Request& request, const UniqueDescriptor& unique) {
  const CandidateLister function = visit_type(request.input().type, []<typename T>(T) -> CandidateLister {
    if constexpr (kHasKeys<T>) {
      return list_least_first<T>;
    }
    return nullptr;
  });
  if (function == nullptr) {
    return request.refuse_type();
  }
  if (request.input().channels() != 1) {
    return Refusal{"it finds distinct values, but not distinct rows"};
  }
  Offer offer = offer_of<Unique>("scalar", unique, function);
  offer.scratch_bytes = checked_mul(request.input().elements() + 1, sizeof(Candidate));
  return offer;
}

template <>
Answer offer(const Request& request, const NonZeroDescriptor& non_zero) {
  switch (size_of(request.input().type)) {
    case 1:
      return offer_of<NonZero<uint8_t>>("scalar", non_zero);
    case 2:
      return offer_of<NonZero<uint16_t>>("scalar", non_zero);
    case 4:
      return offer_of<NonZero<uint32_t>>("scalar", non_zero);
    default:
      return offer_of<NonZero<uint64_t>>("scalar", non_zero);
  }
}

template <>
Answer offer(const Request& request, const NonMaxSuppressionDescriptor& suppression) {
  Offer offer = offer_of<NonMaxSuppression>("scalar", suppression);
  offer.scratch_bytes = suppression_scratch_bytes(request.input(1).shape.back());
  return offer;
}

}  // namespace tercel::cpu
