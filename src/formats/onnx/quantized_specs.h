#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "formats/onnx/program.h"
#include "tercel/model.h"

namespace tercel::onnx {

/// What a block's integer inputs and outputs stand for. ONNX says that only through the nodes that use them.
class QuantizedSpecs {
 public:
  explicit QuantizedSpecs(const Block& block);

  /// Given if every reader dequantizes the tensor, and all with the same stored parameters.
  std::optional<Quantization> as_read(Slot slot, const TensorSpec& spec) const;

  /// Given if its writer quantizes it with stored parameters.
  std::optional<Quantization> as_written(Slot slot, const TensorSpec& spec) const;

 private:
  struct Use {
    const Step* step;
    size_t input;
  };

  struct Tensor {
    const Constant* stored = nullptr;
    const Step* writer = nullptr;
    std::vector<Use> readers;
  };

  std::optional<Quantization> parameters_at(const Step& step, size_t scale_index, const TensorSpec& spec) const;

  std::vector<Tensor> tensors_;  // By slot.
  // Any number of nodes may name one long list, which each would copy while the model loads.
  mutable int64_t elements_read_ = 0;
};

}  // namespace tercel::onnx
