#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "core/model_file.h"
#include "graph/model_source.h"

namespace tercel::onnx {

/// Whether the bytes start as an ONNX model does. The format has no signature, so this is a guess.
bool looks_like_model(std::span<const std::byte> bytes);

std::unique_ptr<IModelSource> parse_model(std::shared_ptr<const ModelFile> file,
                                          const std::vector<CustomOperator>& operators);

}  // namespace tercel::onnx
