#pragma once

#include <cstddef>
#include <span>

#include "core/digest.h"

namespace tercel {

/// Keeps what planning has found out by reading constants, such as their magnitudes, so that another process need not
/// read them. A fact is a few bytes, and its key stands for both the constant and the question.
class IFactStore {
 public:
  virtual ~IFactStore() = default;

  /// Fills `fact`, or returns false.
  virtual bool find_fact(const Digest& key, std::span<std::byte> fact) = 0;

  virtual void add_fact(const Digest& key, std::span<const std::byte> fact) = 0;
};

/// The store of this thread's call, or null.
IFactStore* current_fact_store();

/// While it lasts, this thread's constants use `store`, which may be null.
class FactStoreScope {
 public:
  explicit FactStoreScope(IFactStore* store);
  FactStoreScope(const FactStoreScope&) = delete;
  FactStoreScope& operator=(const FactStoreScope&) = delete;
  ~FactStoreScope();

 private:
  IFactStore* outer_;
};

}  // namespace tercel
