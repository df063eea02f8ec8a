#pragma once

// Strings, kept out of the numeric core by interning.
//
// Inside a plan a string is an int64: its number in a table. So moving, comparing and looking up strings are the
// operations on integers, and only those that read or make text need the table. A model's table holds the strings of
// its file, and never changes after loading. Each run has a table of its own on top of that, for its inputs and for
// what it makes, which the call puts in a thread-local variable.

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>

#include "core/memory_meter.h"
#include "tercel/tensor.h"

namespace tercel {

class StringTable {
 public:
  /// The base must outlive this, and not change meanwhile. The empty string is number 0, so zeros pad strings too.
  explicit StringTable(const StringTable* base = nullptr);
  StringTable(const StringTable&) = delete;
  StringTable& operator=(const StringTable&) = delete;

  /// Equal strings get equal numbers.
  int64_t intern(std::string_view string);

  std::optional<int64_t> find(std::string_view string) const;

  /// Valid for as long as the table. Throws if there is no such number.
  std::string_view at(int64_t number) const;

  /// The same for each element of an int64 tensor.
  Tensor strings_of(const Tensor& numbers) const;

  int64_t size() const { return first_ + std::ssize(strings_); }

 private:
  const StringTable* base_;
  int64_t first_;
  std::deque<std::string> strings_;
  std::unordered_map<std::string_view, int64_t> numbers_;
  size_t bytes_ = 0;
  MemoryCharge memory_;
};

/// A run's table, which is `current_strings` on this thread while it lasts.
class StringScope {
 public:
  /// What the table holds counts on `meter`, which may be null.
  StringScope(const StringTable* base, MeterPtr meter);
  StringScope(const StringScope&) = delete;
  StringScope& operator=(const StringScope&) = delete;
  ~StringScope();

 private:
  std::optional<StringTable> table_;
  StringTable* outer_;
};

StringTable& current_strings();

}  // namespace tercel
