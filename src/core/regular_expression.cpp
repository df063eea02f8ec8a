#include "core/regular_expression.h"

#include <algorithm>
#include <array>
#include <new>
#include <vector>

#define PCRE2_CODE_UNIT_WIDTH 8
#define PCRE2_STATIC
#include <pcre2.h>

#include "core/cancellation.h"
#include "core/errors.h"
#include "core/fork.h"
#include "core/limits.h"

namespace tercel {
namespace {

// The library cannot be cancelled, so one call tries only this many places for a match to start.
constexpr size_t kStartsPerCall = 64;

// The automaton's states: a few for each byte of the pattern, and more for counted repeats, which are written out.
constexpr size_t kLeastStateInts = 4096;
constexpr size_t kStateIntsPerByte = 32;

PCRE2_SPTR units_of(std::string_view string) {
  return reinterpret_cast<PCRE2_SPTR>(string.empty() ? "" : string.data());
}

std::string message_of(int error) {
  std::array<PCRE2_UCHAR, 256> message{};
  pcre2_get_error_message(error, message.data(), message.size());
  return reinterpret_cast<const char*>(message.data());
}

template <typename T>
T* allocated(T* pointer) {
  return pointer != nullptr ? pointer : throw std::bad_alloc();
}

std::shared_ptr<void> compile(std::string_view pattern, uint32_t options) {
  int error = 0;
  PCRE2_SIZE place = 0;
  pcre2_code* code = pcre2_compile(units_of(pattern), pattern.size(), PCRE2_UTF | options, &error, &place, nullptr);
  if (code == nullptr) {
    invalid("{} is not a regular expression: {}, at byte {}", quote(pattern), message_of(error), place);
  }
  return {code, pcre2_code_free};
}

[[noreturn]] void refuse_match(int error, std::string_view subject, std::string_view pattern) {
  constexpr size_t kQuotedBytes = 40;
  if (error <= PCRE2_ERROR_UTF8_ERR1 && error >= PCRE2_ERROR_UTF8_ERR21) {
    fail(ErrorKind::InvalidArgument, "the string that starts {} is not UTF-8", quote(subject.substr(0, kQuotedBytes)));
  }
  unsupported("the regular expression {} cannot be matched: {}", quote(pattern), message_of(error));
}

}  // namespace

RegularExpression::RegularExpression(std::string_view pattern) : pattern_(pattern) {
  if (pattern.size() > kMaxPatternBytes) {
    unsupported("a regular expression has {} bytes, but the limit is {}", pattern.size(), kMaxPatternBytes);
  }
  code_ = compile(pattern, PCRE2_DOLLAR_ENDONLY | PCRE2_NEVER_BACKSLASH_C | PCRE2_USE_OFFSET_LIMIT);
}

struct RegularExpression::Search::Memory {
  explicit Memory(size_t state_ints) : states(std::make_unique_for_overwrite<int[]>(state_ints)), size(state_ints) {}

  std::unique_ptr<int[]> states;
  size_t size;
  std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> found{
      allocated(pcre2_match_data_create(1, nullptr)), pcre2_match_data_free};
  std::unique_ptr<pcre2_match_context, decltype(&pcre2_match_context_free)> context{
      allocated(pcre2_match_context_create(nullptr)), pcre2_match_context_free};
};

RegularExpression::Search::Search(const RegularExpression& expression, std::string_view subject)
    : expression_(expression),
      subject_(subject),
      memory_(std::make_unique<Memory>(kLeastStateInts + kStateIntsPerByte * expression.pattern_.size())) {
  match(0, 0, PCRE2_DFA_SHORTEST);  // The one call that checks the text, since that reads all of it.
}

RegularExpression::Search::~Search() = default;

bool RegularExpression::Search::match(size_t start, size_t last_start, unsigned options) {
  throw_if_cancelled();
  pcre2_set_offset_limit(memory_->context.get(), last_start);
  const int result = pcre2_dfa_match(static_cast<const pcre2_code*>(expression_.code_.get()), units_of(subject_),
                                     subject_.size(), start, options, memory_->found.get(), memory_->context.get(),
                                     memory_->states.get(), memory_->size);
  if (result < 0 && result != PCRE2_ERROR_NOMATCH) {
    refuse_match(result, subject_, expression_.pattern_);
  }
  return result >= 0;
}

bool RegularExpression::Search::matches_whole() {
  // The longest match is the first. PCRE2_ENDANCHORED would not do: it asks only how far the automaton has read.
  return match(0, 0, PCRE2_NO_UTF_CHECK | PCRE2_ANCHORED) &&
         pcre2_get_ovector_pointer(memory_->found.get())[1] == subject_.size();
}

std::optional<std::string_view> RegularExpression::Search::find(size_t start) {
  for (; start <= subject_.size(); start += kStartsPerCall + 1) {
    while (start < subject_.size() && !starts_character(subject_[start])) {
      ++start;
    }
    if (match(start, std::min(start + kStartsPerCall, subject_.size()), PCRE2_NO_UTF_CHECK)) {
      const PCRE2_SIZE* ends = pcre2_get_ovector_pointer(memory_->found.get());
      return subject_.substr(ends[0], ends[1] - ends[0]);
    }
  }
  return std::nullopt;
}

std::string with_case(std::string_view subject, bool is_upper) {
  constexpr std::string_view kAll = "(?s)^.+";
  const auto* code = [&] {
    const ForkGuard guard;
    static const auto& kept = *new std::shared_ptr<void>(compile(kAll, PCRE2_UCP));  // A run may outlast `main`.
    return static_cast<const pcre2_code*>(kept.get());
  }();
  const std::string_view replacement = is_upper ? "\\U$0" : "\\L$0";
  std::string result(2 * subject.size() + 1, '\0');  // A letter's other case has at most half as many bytes again.
  PCRE2_SIZE size = result.size();
  if (const int error = pcre2_substitute(code, units_of(subject), subject.size(), 0, PCRE2_SUBSTITUTE_EXTENDED, nullptr,
                                         nullptr, units_of(replacement), replacement.size(),
                                         reinterpret_cast<PCRE2_UCHAR*>(result.data()), &size);
      error < 0) {
    refuse_match(error, subject, kAll);
  }
  result.resize(size);
  return result;
}

}  // namespace tercel
