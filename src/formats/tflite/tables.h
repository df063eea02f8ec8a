#pragma once

#include <memory>

#include "core/model_file.h"
#include "tercel/tflite.h"

namespace tercel::tflite {

/// Lists a file's tensors and signatures by index, as TFLite's own interpreter shows them.
TfliteTables read_tables(std::shared_ptr<const ModelFile> file);

/// Nothing if the file has no values for that tensor.
std::optional<Tensor> read_stored_tensor(std::shared_ptr<const ModelFile> file, size_t subgraph, size_t tensor);

}  // namespace tercel::tflite
