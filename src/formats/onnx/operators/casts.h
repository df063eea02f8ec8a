#pragma once

#include "core/narrow_types.h"
#include "formats/onnx/node.h"

namespace tercel::onnx {

/// ONNX's Cast, between any types. The result is the carrier of `type`.
Value cast_to(Builder& b, const Operand& x, DataType type, NarrowRounding rounding = {});

}  // namespace tercel::onnx
