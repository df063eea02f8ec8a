#pragma once

#include <cstddef>
#include <cstdint>

namespace tercel::onnx {

struct Block;

/// What a loop's body does to one loop-carried value.
enum class CarriedUse : uint8_t {
  Changed,     ///< Anything else.
  Invariant,   ///< It is loop-invariant: it comes out as it went in, so it need not be carried.
  AppendOnly,  ///< It is a sequence that the body only appends to, so the body need not see its items.
};

/// Classifies the value that enters the body as input number `input`, and leaves as output number `output`.
CarriedUse classify_carried(const Block& body, size_t input, size_t output);

}  // namespace tercel::onnx
