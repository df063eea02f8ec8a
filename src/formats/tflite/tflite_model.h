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

/// The model, with its intermediate tensors as further outputs. `outputs` gets the tensor index of each.
std::unique_ptr<IModelSource> parse_with_intermediates(std::shared_ptr<const ModelFile> file,
                                                       std::vector<size_t>& outputs);

}  // namespace tercel::tflite
