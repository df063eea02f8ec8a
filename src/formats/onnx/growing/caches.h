#pragma once

#include <cstddef>
#include <span>

#include "formats/onnx/program.h"
#include "graph/model_source.h"

namespace tercel::onnx {

/// Finds the inputs that the model gives back with more positions, and the masks that go with them, and lists them in
/// the description. `positions` says where each of the description's inputs is among the block's.
void describe_caches(const Block& main, std::span<const size_t> positions, ModelDescription& description);

}  // namespace tercel::onnx
