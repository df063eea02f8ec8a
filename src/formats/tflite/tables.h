#pragma once

#include <memory>

#include "core/model_file.h"
#include "tercel/tflite.h"

namespace tercel::tflite {

/// Lists a file's tensors and signatures by index, as TFLite's own interpreter shows them.
TfliteTables read_tables(std::shared_ptr<const ModelFile> file);

}  // namespace tercel::tflite
