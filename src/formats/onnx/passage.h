#pragma once

#include <cstddef>
#include <cstdint>

namespace tercel::onnx {

struct Block;

/// What a loop's body does to one loop-carried value.
enum class Passage : uint8_t {
  Changes,  ///< Anything else.
  Keeps,    ///< It is loop-invariant: it comes out as it went in, so it need not be carried.
  Appends,  ///< It is a sequence that the body only appends to, so the body need not see its items.
};

/// Classifies the value that enters the body as input number `input`, and leaves as output number `output`.
Passage passage_through(const Block& body, size_t input, size_t output);

}  // namespace tercel::onnx
