#include "core/string_table.h"

#include <utility>

#include "core/errors.h"
#include "core/limits.h"

namespace tercel {
namespace {

constexpr size_t kBytesBesideAString = 80;  // Its place in the list, and its node in the index.

thread_local StringTable* strings_of_this_run = nullptr;

void check_string_bytes(size_t bytes) {
  if (bytes > kMaxStringBytes) {
    unsupported("the strings take more than {} bytes, which is the limit", kMaxStringBytes);
  }
}

}  // namespace

StringTable::StringTable(const StringTable* base) : base_(base), first_(base != nullptr ? base->size() : 0) {
  intern({});
}

int64_t StringTable::intern(std::string_view string) {
  if (const std::optional<int64_t> known = find(string)) {
    return *known;
  }
  const size_t bytes = string.size() + kBytesBesideAString;
  check_string_bytes(bytes_ + bytes);
  memory_.add(bytes);
  bytes_ += bytes;
  const int64_t number = size();
  numbers_.emplace(strings_.emplace_back(string), number);
  return number;
}

std::optional<int64_t> StringTable::find(std::string_view string) const {
  if (const std::optional<int64_t> known = base_ != nullptr ? base_->find(string) : std::nullopt) {
    return known;
  }
  const auto found = numbers_.find(string);
  return found != numbers_.end() ? std::optional(found->second) : std::nullopt;
}

std::string_view StringTable::at(int64_t number) const {
  if (number < 0 || number >= size()) {
    invalid("the integer {} is used as a string", number);
  }
  return number < first_ ? base_->at(number) : strings_[static_cast<size_t>(number - first_)];
}

Tensor StringTable::strings_of(const Tensor& numbers) const {
  std::vector<std::string> strings;
  size_t bytes = 0;  // Each element is a copy, so a few numbers can stand for a great deal.
  for (const int64_t number : numbers.values<int64_t>()) {
    check_string_bytes(bytes += at(number).size());
    strings.emplace_back(at(number));
  }
  return Tensor::of_strings(numbers.shape(), std::move(strings));
}

StringScope::StringScope(const StringTable* base, MeterPtr meter) : outer_(strings_of_this_run) {
  const MeterScope metered(std::move(meter));
  strings_of_this_run = &table_.emplace(base);
}

StringScope::~StringScope() {
  strings_of_this_run = outer_;
}

StringTable& current_strings() {
  if (strings_of_this_run == nullptr) {
    fail(ErrorKind::Internal, "an operator reads strings, but the model was not known to have any");
  }
  return *strings_of_this_run;
}

}  // namespace tercel
