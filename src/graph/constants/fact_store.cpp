#include "graph/constants/fact_store.h"

#include <utility>

namespace tercel {
namespace {

thread_local IFactStore* this_threads_store = nullptr;

}  // namespace

IFactStore* current_fact_store() {
  return this_threads_store;
}

FactStoreScope::FactStoreScope(IFactStore* store) : outer_(std::exchange(this_threads_store, store)) {}

FactStoreScope::~FactStoreScope() {
  this_threads_store = outer_;
}

}  // namespace tercel
