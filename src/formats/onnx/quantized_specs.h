#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "formats/onnx/program.h"
#include "tercel/model.h"

namespace tercel::onnx {

/// Finds the scale and zero point of a block's integer inputs and outputs. Unlike TFLite, ONNX does not store them with
/// the tensor, so they are taken from the nodes that read or write it.
class QuantizedSpecs {
 public:
  explicit QuantizedSpecs(const Block& block);

  /// An input's quantization, if every reader dequantizes it, and all with the same constant parameters.
  std::optional<Quantization> as_read(Slot slot, const TensorSpec& spec) const;

  /// An output's quantization, if its writer quantizes it with constant parameters.
  std::optional<Quantization> as_written(Slot slot, const TensorSpec& spec) const;

 private:
  struct Use {
    const LinkedNode* linked;
    size_t input;
  };

  struct Tensor {
    const Constant* stored = nullptr;
    const LinkedNode* writer = nullptr;
    std::vector<Use> readers;
  };

  std::optional<Quantization> parameters_at(const LinkedNode& linked, size_t scale_index, const TensorSpec& spec) const;

  std::vector<Tensor> tensors_;  // By slot.
  // Bounds the work at load time: any number of nodes may name one long list of scales, and each would copy it.
  mutable int64_t elements_read_ = 0;
};

}  // namespace tercel::onnx
