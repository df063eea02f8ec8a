#pragma once

// Hashes of content, which are the same in every process: XXH3. They tell changed or damaged bytes from the original
// ones, and are no defence against chosen collisions.

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>

namespace tercel {

/// 128 bits, which is enough to name a thing by its content.
using Digest = std::array<uint64_t, 2>;

/// 64 bits, which is enough to check one.
uint64_t checksum_of(std::span<const std::byte> bytes);

Digest digest_of(std::span<const std::byte> bytes);

/// Makes the digest of a list of values.
class Digester {
 public:
  template <typename Number>
  requires std::is_arithmetic_v<Number> || std::is_enum_v<Number> Digester& add(Number number) {
    bytes_.append(reinterpret_cast<const char*>(&number), sizeof number);
    return *this;
  }

  Digester& add(const Digest& digest) { return add(digest[0]).add(digest[1]); }

  Digester& add(std::string_view text) {
    add(text.size()).bytes_ += text;
    return *this;
  }

  Digest digest() const { return digest_of(std::as_bytes(std::span(bytes_))); }

 private:
  std::string bytes_;
};

}  // namespace tercel
