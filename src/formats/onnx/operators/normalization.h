#pragma once

#include "graph/builder.h"

namespace tercel::onnx {

/// normalize(x) * scale + shift, as one operation if the scale and the shift run along the last axis, as they usually
/// do. The shift may be absent.
Value normalize_and_scale(Builder& b, const NormalizeDescriptor& normalize, const Value& x, const Value& scale,
                          const Value& shift);

}  // namespace tercel::onnx
