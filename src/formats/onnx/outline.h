#pragma once

#include <vector>

#include "core/model_file.h"

namespace tercel::onnx {

/// Where the tensors' values lie. It reads only the heads of the fields on the way to them, which join the file's
/// outline. Damage ends the search, and is left for the parser to report.
std::vector<FileRange> find_weights(ModelFile& file);

}  // namespace tercel::onnx
