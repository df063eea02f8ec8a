#pragma once

// Regular expressions on UTF-8, by PCRE2. Models write them for RE2, so they run on PCRE2's automaton and not on its
// backtracking matcher. That finds the longest match, takes no exponential time, and has no backreferences.

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace tercel {

class RegularExpression {
 public:
  /// Throws if the pattern is not one.
  explicit RegularExpression(std::string_view pattern);

  /// Finds matches in one text, which must outlive it. The expression may serve many of these at once.
  class Search {
   public:
    /// Throws unless the text is UTF-8.
    Search(const RegularExpression& expression, std::string_view subject);
    Search(const Search&) = delete;
    Search& operator=(const Search&) = delete;
    ~Search();

    bool matches_whole();

    /// The leftmost match that starts at or after the byte `start`, as a part of the text.
    std::optional<std::string_view> find(size_t start);

   private:
    struct Memory;

    bool match(size_t start, size_t last_start, unsigned options);

    const RegularExpression& expression_;
    std::string_view subject_;
    std::unique_ptr<Memory> memory_;
  };

 private:
  std::string pattern_;
  std::shared_ptr<void> code_;
};

/// Changes each letter alone, by Unicode's table and in no locale. Throws unless the text is UTF-8.
std::string with_case(std::string_view subject, bool is_upper);

/// Whether a byte of UTF-8 is a character's first.
constexpr bool starts_character(char byte) {
  return (static_cast<unsigned char>(byte) & 0xC0) != 0x80;
}

}  // namespace tercel
