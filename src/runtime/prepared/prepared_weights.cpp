#include "runtime/prepared/prepared_weights.h"

#include <algorithm>
#include <cstring>
#include <iterator>
#include <mutex>
#include <system_error>
#include <utility>

#include "core/errors.h"
#include "core/raw_bytes.h"
#include "system/paths.h"

namespace tercel {
namespace {

void log_damage(const Log& log, const EntryName& name) {
  log(text("the prepared weights in {} are damaged or unreadable, so the model's own are packed; prepare it again",
           quote(to_utf8(name.path))));
}

/// Otherwise a session with graph breaks would back them up, as weights that some other branch may need.
void count_sources_as_read(const Constant& constant) {
  const Constant::Recipe& recipe = constant.recipe();
  if (recipe.stored) {
    recipe.stored->file->count_as_read(recipe.stored->range);
  }
  for (const ConstantPtr& input : recipe.inputs) {
    if (input) {
      count_sources_as_read(*input);
    }
  }
}

TensorInfo info_of(const Plan::Weight& weight) {
  return weight.packing ? raw_bytes(weight.packing->bytes) : weight.constant->info();
}

}  // namespace

std::unique_ptr<PreparedWeights> PreparedWeights::open(const IModelSource& source, const SessionOptions& options) {
  const std::filesystem::path folder = prepared_folder(options);
  std::error_code unknown;
  if (folder.empty() || !std::filesystem::is_directory(folder, unknown) || replaces_cpu_backend(options)) {
    return nullptr;
  }
  EntryName name = name_entry(source, folder);
  if (!std::filesystem::exists(name.path, unknown)) {
    return nullptr;
  }
  std::unique_ptr<EntryReader> reader = EntryReader::open(name);
  if (!reader) {
    log_damage(log_of(options), name);
    return nullptr;
  }
  return std::make_unique<PreparedWeights>(std::move(name), std::move(reader), options);
}

PreparedWeights::PreparedWeights(EntryName name, std::unique_ptr<EntryReader> reader, const SessionOptions& options)
    : name_(std::move(name)),
      reader_(std::move(reader)),
      file_(options.memory_limit == 0 ? SharedFile::map(name_.path) : nullptr),
      log_(log_of(options)) {}

bool PreparedWeights::find_fact(const Digest& key, std::span<std::byte> fact) {
  const EntryItem* item = reader_->find(key, fact.size());
  SerialScheduler serial;
  return item != nullptr && reader_->read(*item, fact, serial);
}

const EntryItem* PreparedWeights::item_of(const Plan::Weight& weight) const {
  try {
    const std::optional<Digest> key = weight_key(weight);
    return key ? reader_->find(*key, weight.bytes()) : nullptr;
  } catch (const Error&) {
    // The key needed values that cannot be had. Packing will say so, unless another session holds the weight.
    return nullptr;
  }
}

std::set<const EntryItem*> PreparedWeights::check_in_mapping(const std::set<const EntryItem*>& items,
                                                             IScheduler& scheduler) const {
  struct Chunk {
    const EntryItem* item;
    size_t index;
    std::optional<uint64_t> checksum = {};
  };
  std::vector<Chunk> chunks;
  for (const EntryItem* item : items) {
    const bool fits = item->offset + item->size <= file_->bytes().size();  // The file may be newer than the index.
    for (size_t index = 0; fits && index < chunk_count(item->size); ++index) {
      chunks.push_back({item, index});
    }
  }
  std::ranges::sort(chunks, {}, [](const Chunk& chunk) { return std::pair(chunk.item->offset, chunk.index); });
  scheduler.parallel_for(std::ssize(chunks), [&](int64_t task, int /*thread*/) {
    Chunk& chunk = chunks[static_cast<size_t>(task)];
    const std::span bytes = file_->bytes().subspan(chunk.item->offset, chunk.item->size);
    if (file_->fetch(chunk_of(bytes, chunk.index))) {
      chunk.checksum = chunk_checksum(bytes, chunk.index);
    }
  });
  std::map<const EntryItem*, std::optional<uint64_t>> sums;
  for (const Chunk& chunk : chunks) {
    std::optional<uint64_t>& sum = sums.try_emplace(chunk.item, 0).first->second;
    sum = sum && chunk.checksum ? std::optional(*sum + *chunk.checksum) : std::nullopt;
  }
  std::set<const EntryItem*> right;
  for (const auto& [item, sum] : sums) {
    if (sum == item->checksum) {
      right.insert(item);
    }
  }
  return right;
}

std::vector<PreparedWeights::Held> PreparedWeights::map_weights(std::span<const Plan::Weight> weights,
                                                                IScheduler& scheduler) {
  std::vector<Held> found(weights.size());
  if (!file_) {
    return found;
  }
  std::vector<const EntryItem*> items(weights.size());
  std::ranges::transform(weights, items.begin(), [&](const Plan::Weight& weight) { return item_of(weight); });

  const std::lock_guard lock(mutex_);
  std::set<const EntryItem*> unchecked;
  std::ranges::copy_if(items, std::inserter(unchecked, unchecked.end()),
                       [&](const EntryItem* item) { return item != nullptr && !mapped_.contains(item); });
  const std::set<const EntryItem*> checked = check_in_mapping(unchecked, scheduler);
  const ForkGuard guard;
  for (size_t index = 0; index < weights.size(); ++index) {
    const Plan::Weight& weight = weights[index];
    const EntryItem* item = items[index];
    if (checked.contains(item)) {
      Held memory = std::make_shared<ConstTensorHandle>(info_of(weight), file_->bytes().data() + item->offset);
      mapped_.try_emplace(item, MappedWeight{std::move(memory), weight.constant, weight.packing});
      count_sources_as_read(*weight.constant);
    }
    if (const auto known = mapped_.find(item); known != mapped_.end()) {
      found[index] = known->second.memory;
    }
  }
  return found;
}

PreparedWeights::Held PreparedWeights::read_weight(const Plan::Weight& weight, IScheduler& scheduler) {
  const EntryItem* item = item_of(weight);
  if (item == nullptr) {
    return nullptr;
  }
  Held held = weight.constant->hold_loaded(weight.packing ? &*weight.packing : nullptr, [&]() -> Held {
    const std::shared_ptr<ITensorHandle> memory =
        weight.packing ? allocate_bytes(item->size, nullptr) : std::make_unique<ScopedTensorHandle>(info_of(weight));
    const std::span target(static_cast<std::byte*>(memory->map_for_writing()), item->size);
    return reader_->read(*item, target, scheduler) ? memory : nullptr;
  });
  if (held) {
    count_sources_as_read(*weight.constant);
  } else if (!has_logged_damage_.exchange(true)) {
    log_damage(log_, name_);
  }
  return held;
}

void PreparedWeights::restore() {
  SerialScheduler serial;
  std::set<const EntryItem*> items;
  for (const auto& [item, weight] : mapped_) {
    items.insert(item);
  }
  if (file_->map_again() && check_in_mapping(items, serial) == items) {
    return;
  }
  const std::span<std::byte> memory = file_->make_private();
  for (const auto& [item, weight] : mapped_) {
    const std::span target = memory.subspan(item->offset, item->size);
    if (!reader_->read(*item, target, serial)) {
      const Held packed = weight.constant->hold(weight.packing ? &*weight.packing : nullptr, serial);
      std::memcpy(target.data(), packed->map(), target.size());
    }
  }
}

uint64_t PreparedWeights::start_run() {
  const uint64_t epoch = epoch_;
  if (!file_ || (epoch % 2 == 0 && file_->is_intact() && epoch_ == epoch)) {
    return epoch;
  }
  const std::lock_guard lock(mutex_);
  if (epoch_ % 2 != 0 || !file_->is_intact()) {
    epoch_ |= 1;
    restore();
    ++epoch_;
  }
  return epoch_;
}

void PreparedWeights::finish_run(uint64_t start) {
  if (file_ && (!file_->is_intact() || epoch_ != start)) {
    fail(ErrorKind::File, "the prepared weights in {} may have changed during this run; run it again",
         quote(to_utf8(name_.path)));
  }
}

}  // namespace tercel
