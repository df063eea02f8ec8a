#pragma once

#include "formats/onnx/node.h"

namespace tercel::onnx {

/// What the node's attributes make of its first two inputs, the image and the weights, which are checked.
ConvolutionDescriptor convolution_of(const OnnxNode& node);

}  // namespace tercel::onnx
