#pragma once

// Gives a session the weights that `tercel prepare` has packed, so that it need not read or pack the model's own.
//
// A weight is looked up by its key (entry_keys.h), and checked against its checksum. It is then used where it lies in
// a `SharedFile`, so all processes have one copy between them. Where the file cannot be mapped safely, or a memory
// limit must be able to free the weight, it is read into the session's own memory. One that is missing or damaged is
// packed as usual, so an entry can only save time.
//
// Workloads keep their weights' addresses. So if the mapping's protection lapses, as in a forked child, the next run
// first *restores* the weights in place: it maps the file again and checks them, or else fills private memory from the
// entry or the model.

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <vector>

#include "core/fork.h"
#include "runtime/backends.h"
#include "runtime/execution/weight_store.h"
#include "runtime/prepared/entry_reader.h"
#include "system/shared_file.h"

namespace tercel {

class PreparedWeights final : public IWeightStore {
 public:
  /// Null unless the options name a folder that has an entry for the model.
  static std::unique_ptr<PreparedWeights> open(const IModelSource& source, const SessionOptions& options);

  PreparedWeights(EntryName name, std::unique_ptr<EntryReader> reader, const SessionOptions& options);

  bool find_fact(const Digest& key, std::span<std::byte> fact) override;
  void add_fact(const Digest& /*key*/, std::span<const std::byte> /*fact*/) override {}
  std::vector<Held> map_weights(std::span<const Plan::Weight> weights, IScheduler& scheduler) override;
  Held read_weight(const Plan::Weight& weight, IScheduler& scheduler) override;
  uint64_t start_run() override;
  void finish_run(uint64_t start) override;

 private:
  struct MappedWeight {
    Held memory;
    ConstantPtr constant;
    std::optional<Packing> packing;
  };

  /// Null if the entry has none.
  const EntryItem* item_of(const Plan::Weight& weight) const;

  /// Those whose bytes in the mapping are the ones that were saved.
  std::set<const EntryItem*> check_in_mapping(const std::set<const EntryItem*>& items, IScheduler& scheduler) const;

  void restore();

  EntryName name_;
  std::unique_ptr<EntryReader> reader_;
  std::unique_ptr<SharedFile> file_;  // Or null.
  Log log_;
  std::atomic<bool> has_logged_damage_ = false;

  LongMutex mutex_;  // For `mapped_`, and for restoring.
  std::map<const EntryItem*, MappedWeight> mapped_;

  // As in a seqlock, it is odd from the start of a restoration until one succeeds.
  std::atomic<uint64_t> epoch_ = 0;
};

}  // namespace tercel
