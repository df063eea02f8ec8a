#pragma once

#include <memory>

#include "tercel/sdk/tensor_handle.h"

namespace tercel::python {

/// Python's `DeviceArray`.
struct DeviceArray {
  std::unique_ptr<ITensorHandle> handle;
};

}  // namespace tercel::python
