#pragma once

#include <memory>

#include "formats/tflite/file_views.h"
#include "tercel/sdk/constant.h"

namespace tercel::tflite {

/// The dense form of a tensor whose stored values are `values`. The layout is checked now, and decoded when read.
ConstantPtr sparse_constant(const TensorInfo& info, const schema::SparsityParameters& sparsity,
                            const std::shared_ptr<const ModelFile>& file, FileRange values, ReadBudget& budget);

}  // namespace tercel::tflite
