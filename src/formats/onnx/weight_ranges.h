#pragma once

#include <vector>

#include "core/model_file.h"

namespace tercel::onnx {

/// The byte ranges of the file that hold tensor data, which loading leaves on disk. It walks the protobuf by reading
/// only each field's tag and length. What it reads joins the file's outline, the part that is kept in memory. Damage
/// ends the search, and is left for the parser to report.
std::vector<FileRange> find_weights(ModelFile& file);

}  // namespace tercel::onnx
