#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "core/model_file.h"
#include "graph/model_source.h"

namespace tercel::tflite {

/// Whether the bytes carry the TFLite file identifier.
bool looks_like_model(std::span<const std::byte> bytes);

std::unique_ptr<IModelSource> parse_model(std::shared_ptr<const ModelFile> file,
                                          const std::vector<CustomOperator>& operators);

}  // namespace tercel::tflite
