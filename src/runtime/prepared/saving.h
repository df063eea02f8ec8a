#pragma once

#include <string>

#include "graph/constants/constant_store.h"
#include "graph/model_source.h"
#include "tercel/session.h"

namespace tercel {

/// `Session::save_prepared`.
std::string prepare_and_save(const IModelSource& source, ConstantStore& constants, const SessionOptions& options,
                             const ShapeMap& shapes, const TensorMap& inputs);

}  // namespace tercel
