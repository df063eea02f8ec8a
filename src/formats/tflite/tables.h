#pragma once

#include <memory>

#include "core/model_file.h"
#include "tercel/tflite.h"

namespace tercel::tflite {

TfliteTables read_tables(std::shared_ptr<const ModelFile> file);

}  // namespace tercel::tflite
