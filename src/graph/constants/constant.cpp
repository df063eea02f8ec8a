// Evaluates constants on demand, and caches what is made of them.
//
// A convolution with a fused scale has the weights Mul(Transpose(w), s): two folds over two ranges of the file.
// Planning only builds that tree. `hold` then reads w and s, evaluates both folds, packs the result for the backend,
// and frees all but the packed bytes. The caches are weak pointers, so a second plan or session gets the same packed
// bytes while any other holds them, and nothing stays in memory merely because the model does.
//
// There are two exceptions, both tensors of the file: small ones that planning has read, and ones that many different
// folds are made from. Those stay for the model's life.

#include "tercel/sdk/constant.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

#include "core/element_types.h"
#include "core/errors.h"
#include "core/fork.h"
#include "core/memory_meter.h"
#include "core/raw_bytes.h"
#include "graph/constants/fact_store.h"
#include "graph/constants/packing.h"
#include "graph/constants/queued_weights.h"
#include "graph/constants/recipe_digest.h"

namespace tercel {
namespace {

// Enough for the per-channel scales of a layer with an output for each token of a vocabulary.
constexpr size_t kKeptForPlanning = size_t{256} << 10;

// A tensor that has been fetched for this many different folds, as when each takes a slice, is cheaper to keep.
constexpr int kMostFetches = 8;

using Held = std::shared_ptr<const ITensorHandle>;

Held checked_against(const Packing& packing, Held held) {
  if (held->info().bytes() != packing.bytes) {
    fail(ErrorKind::Internal, "the layout {} names packings of both {} and {} bytes", quote(packing.layout),
         held->info().bytes(), packing.bytes);
  }
  return held;
}

/// Non-negative floats are ordered as their bit patterns are, and as integers they compare with no branch for NaN.
Magnitudes magnitudes_of(std::span<const float> values) {
  constexpr size_t kLanes = 4;
  using Ints = int32_t __attribute__((vector_size(4 * kLanes)));
  constexpr int32_t kMagnitudeMask = 0x7fffffff;
  constexpr auto kInfinityBits = std::bit_cast<int32_t>(std::numeric_limits<float>::infinity());
  Ints zeros{};
  Ints below_least_nonzero = Ints{} + (kInfinityBits - 1);
  Ints greatest{};
  const auto take = [&](Ints bits) {
    bits &= kMagnitudeMask;
    const Ints below = (bits - 1) & kMagnitudeMask;  // Zero wraps around.
    zeros |= bits == 0;
    below_least_nonzero = below < below_least_nonzero ? below : below_least_nonzero;
    greatest = bits > greatest ? bits : greatest;
  };
  for (; values.size() >= kLanes; values = values.subspan(kLanes)) {
    Ints bits;
    std::memcpy(&bits, values.data(), sizeof bits);
    take(bits);
  }
  for (const float value : values) {
    take(Ints{} + std::bit_cast<int32_t>(value));
  }
  const auto lanes = [](Ints vector) { return std::bit_cast<std::array<int32_t, kLanes>>(vector); };
  return {std::bit_cast<float>(std::ranges::min(lanes(below_least_nonzero)) + 1),
          std::bit_cast<float>(std::min(std::ranges::max(lanes(greatest)), kInfinityBits)),
          std::ranges::min(lanes(zeros)) != 0};
}

bool is_exact_in_float16(float value) {
  const float size = std::abs(value);
  if (size < 0x1p-14F) {  // Its denormals are multiples of 2^-24.
    return size * 0x1p24F == std::trunc(size * 0x1p24F);
  }
  return size <= 65504 && std::bit_cast<uint32_t>(size) % (1U << 13) == 0;
}

DataType narrowest_exact_type_of(std::span<const float> values) {
  const auto is_exact_in_bfloat16 = [](float value) { return std::bit_cast<uint32_t>(value) % (1U << 16) == 0; };
  return std::ranges::all_of(values, is_exact_in_bfloat16)  ? DataType::BFloat16
         : std::ranges::all_of(values, is_exact_in_float16) ? DataType::Float16
                                                            : DataType::Float32;
}

// A fact is stored as an array of numbers, which unlike a struct has no padding.

std::array<float, 3> stored_form(const Magnitudes& fact) {
  return {fact.least, fact.greatest, fact.has_zero ? 1.0F : 0.0F};
}

Magnitudes from_stored_form(const std::array<float, 3>& stored) {
  return {stored[0], stored[1], stored[2] != 0};
}

std::array<DataType, 1> stored_form(DataType fact) {
  return {fact};
}

DataType from_stored_form(const std::array<DataType, 1>& stored) {
  return stored[0];
}

}  // namespace

/// A forked child may take the mutex over at any moment, so the rest changes only under a ForkGuard.
struct Constant::Cache {
  template <typename Make>
  Held find_or_make(const IDevice* device, const std::string& layout, const Make& make) {
    const std::pair key(device, layout);
    const auto known = held.find(key);
    Held result = known != held.end() ? known->second.lock() : nullptr;
    if (!result) {
      result = make();
      const ForkGuard guard;
      held[key] = result;
    }
    return result;
  }

  bool holds(const IDevice* device, const std::string& layout) const {
    const auto known = held.find({device, layout});
    return known != held.end() && !known->second.expired();
  }

  LongMutex mutex;
  std::weak_ptr<const ConstTensorHandle> values;
  Values kept;
  int fetches_for_folds = 0;
  bool was_computed = false;
  std::optional<Digest> digest;
  std::optional<Magnitudes> magnitudes;
  std::optional<DataType> narrowest_exact_type;
  std::map<std::pair<const IDevice*, std::string>, std::weak_ptr<const ITensorHandle>> held;
};

Constant::Constant(const TensorInfo& info, Recipe recipe)
    : info_(info), recipe_(std::move(recipe)), cache_(std::make_unique<Cache>()) {
  const bool is_decoded = recipe_.fold_count == 0 && !recipe_.inputs.empty();  // As sparse and 4-bit tensors are.
  if (recipe_.back_up || is_decoded) {
    stored_elements_ = info_.elements();
    return;
  }
  int64_t all_stored = 0;
  for (const ConstantPtr& input : recipe_.inputs) {
    stored_elements_ = std::max(stored_elements_, input ? input->stored_elements_ : 0);
    all_stored += input ? input->stored_elements_ : 0;
  }
  if (all_stored == info_.elements()) {
    stored_elements_ = all_stored;  // Stored tensors that are joined do not depend on any input's shape either.
  }
}

Constant::Constant(Values values)
    : info_(values->info()),
      literal_(std::move(values)),
      stored_elements_(info_.elements()),
      cache_(std::make_unique<Cache>()) {}

Constant::~Constant() = default;

Constant::Values Constant::read() const {
  Values result = values(kKeptForPlanning);
  RetainedValues held_by_others;
  back_up(held_by_others);
  return result;
}

Constant::Values Constant::values(size_t kept_bytes) const {
  if (literal_) {
    return literal_;
  }
  const std::lock_guard lock(cache_->mutex);
  return values_while_locked(kept_bytes);
}

Constant::Values Constant::values_while_locked(size_t kept_bytes) const {
  Values result = literal_ ? literal_ : cache_->values.lock();
  if (!result) {
    // Packing the same weights again, for another session, is no reason to keep them.
    const bool is_new_fold = !std::exchange(cache_->was_computed, true) && !current_meter();
    std::vector<Values> operands(recipe_.inputs.size());
    std::ranges::transform(recipe_.inputs, operands.begin(), [&](const ConstantPtr& input) -> Values {
      if (input && is_new_fold && input->recipe_.back_up) {
        const std::lock_guard lock(input->cache_->mutex);
        input->cache_->fetches_for_folds += input->cache_->values.expired() ? 1 : 0;
      }
      return input ? input->values(kept_bytes) : nullptr;
    });
    result = recipe_.compute(operands);
  }
  const ForkGuard guard;
  cache_->values = result;
  if (recipe_.back_up && (info_.bytes() <= kept_bytes || cache_->fetches_for_folds >= kMostFetches)) {
    cache_->kept = result;
  }
  return result;
}

Digest Constant::digest() const {
  const std::lock_guard lock(cache_->mutex);
  if (cache_->digest) {
    return *cache_->digest;
  }
  Digester digester;
  digester.add(info_.type).add(info_.rank());
  for (const int64_t extent : info_.shape) {
    digester.add(extent);
  }
  if (const std::optional<Digest> recipe = digest_of(recipe_)) {
    digester.add("recipe").add(*recipe);
  } else {
    const Values held = values_while_locked(0);
    digester.add("values").add(digest_of({static_cast<const std::byte*>(held->map()), info_.bytes()}));
  }
  const Digest found = digester.digest();
  const ForkGuard guard;
  cache_->digest = found;
  return found;
}

template <typename Fact, typename Inspect>
Fact Constant::fact(std::string_view name, std::optional<Fact>& cached, Inspect inspect) const {
  IFactStore* store = literal_ ? nullptr : current_fact_store();
  const Digest key = store != nullptr ? Digester().add(digest()).add(name).digest() : Digest();
  const std::lock_guard lock(cache_->mutex);
  auto stored = stored_form(cached.value_or(Fact()));
  if (!cached) {
    const bool is_known = store != nullptr && store->find_fact(key, std::as_writable_bytes(std::span(stored)));
    const Fact found = is_known ? from_stored_form(stored) : inspect(*values_while_locked(0));
    stored = stored_form(found);
    const ForkGuard guard;
    cached = found;
  }
  if (store != nullptr) {
    store->add_fact(key, std::as_bytes(std::span(stored)));
  }
  return from_stored_form(stored);
}

Magnitudes Constant::magnitudes() const {
  if (recipe_.only_reorders) {
    return recipe_.inputs.front()->magnitudes();
  }
  return fact("magnitudes", cache_->magnitudes, [&](const ConstTensorHandle& held) {
    return info_.type == DataType::Float32 ? magnitudes_of({held.data<float>(), static_cast<size_t>(info_.elements())})
                                           : magnitudes_of(elements_as<float>(held));
  });
}

DataType Constant::narrowest_exact_type() const {
  if (recipe_.only_reorders) {
    return recipe_.inputs.front()->narrowest_exact_type();
  }
  return fact("narrowest exact type", cache_->narrowest_exact_type, [&](const ConstTensorHandle& held) {
    return narrowest_exact_type_of({held.data<float>(), static_cast<size_t>(info_.elements())});
  });
}

bool Constant::back_up(RetainedValues& retained) const {
  if (recipe_.back_up) {
    const std::lock_guard lock(cache_->mutex);
    return cache_->kept || recipe_.back_up();
  }
  return std::ranges::all_of(recipe_.inputs, [&](const ConstantPtr& input) {
    if (!input || input->back_up(retained)) {
      return true;
    }
    const std::lock_guard lock(input->cache_->mutex);
    const Values in_memory = input->cache_->values.lock();
    if (in_memory) {
      retained[input] = in_memory;
    }
    return in_memory != nullptr;
  });
}

Held Constant::hold(const Packing* packing, IScheduler& scheduler) const {
  const std::lock_guard lock(cache_->mutex);
  if (packing == nullptr) {
    return values_while_locked(0);
  }
  const auto pack = [&] { return pack_constant(values_while_locked(0), *packing, scheduler); };
  return checked_against(*packing, cache_->find_or_make(nullptr, packing->layout, pack));
}

Held Constant::hold_on(const IDevice& device, const Packing* packing, QueuedWeights& queued) const {
  const std::lock_guard lock(cache_->mutex);
  const auto upload_to = [&](std::shared_ptr<ITensorHandle> copy) -> Held {
    Values values = values_while_locked(0);
    device.upload(values->map(), *copy);
    queued.add(device, std::move(values));
    return copy;
  };
  const auto upload = [&] { return upload_to(device.allocate(info_)); };
  if (packing == nullptr) {
    return cache_->find_or_make(&device, "", upload);
  }
  const auto pack = [&]() -> Held {
    std::shared_ptr<ITensorHandle> staged = cache_->holds(&device, "") ? nullptr : queued.stage(device, info_);
    Held plain = staged ? upload_to(std::move(staged)) : cache_->find_or_make(&device, "", upload);
    std::shared_ptr<ITensorHandle> packed = allocate_bytes(packing->bytes, &device);
    SerialScheduler serial;
    packing->pack(*plain, *packed, serial);
    queued.add(device, std::move(plain));
    return packed;
  };
  return checked_against(*packing, cache_->find_or_make(&device, packing->layout, pack));
}

Constant::Values Constant::values_to_upload(const Packing* packing, const IDevice& device) const {
  const std::lock_guard lock(cache_->mutex);
  const bool is_held = cache_->holds(&device, "") || (packing != nullptr && cache_->holds(&device, packing->layout));
  return is_held ? nullptr : values_while_locked(0);
}

Held Constant::hold_loaded(const Packing* packing, const std::function<Held()>& load) const {
  const std::lock_guard lock(cache_->mutex);
  if (const Values plain = packing == nullptr ? cache_->values.lock() : nullptr) {
    return plain;
  }
  return cache_->find_or_make(nullptr, packing != nullptr ? packing->layout : "", load);
}

}  // namespace tercel
