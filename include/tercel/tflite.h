#pragma once

#include <cstddef>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "tercel/model.h"

// For code that was written against TFLite's interpreter, which goes by tensor indices and signatures.
namespace tercel {

struct TfliteTensor {
  TensorSpec spec;  ///< Its name may be empty, or the same as another's.
  Shape shape;      ///< The file's default, with no free axis.
};

struct TfliteSubgraph {
  std::vector<TfliteTensor> tensors;
  std::vector<size_t> inputs;  ///< Indices into `tensors`.
  std::vector<size_t> outputs;
};

/// Names for the tensors of one subgraph.
struct TfliteSignature {
  std::string key;
  size_t subgraph = 0;
  std::map<std::string, size_t> inputs;
  std::map<std::string, size_t> outputs;
};

struct TfliteTables {
  /// The model is the first, and `Model::signature` another, with its inputs and outputs in the same order.
  std::vector<TfliteSubgraph> subgraphs;
  std::vector<TfliteSignature> signatures;
};

/// Throws unless the model is a TFLite file.
TERCEL_API TfliteTables tflite_tables(const Model& model);

/// The values that the file has for a tensor, such as weights. Nothing if it has none.
TERCEL_API std::optional<Tensor> tflite_stored_tensor(const Model& model, size_t subgraph, size_t tensor);

struct TfliteIntermediates {
  Model model;
  std::vector<size_t> outputs;  ///< The index of the tensor that each of its outputs is.
};

/// The same model, with the other tensors that its operators write as further outputs. Little of it is then fused.
TERCEL_API TfliteIntermediates with_intermediates(const Model& model);

/// The same model, taking any input shapes that its operators allow, even on axes that the file declares as fixed.
TERCEL_API Model with_resizable_inputs(const Model& model);

/// A model whose weights stay in memory that the caller keeps, unchanged, for as long as the model and its sessions.
/// `tables` is a TFLite file without them, and is copied. A `Buffer.offset` in it is a key of `buffers`, past its end.
TERCEL_API Model tflite_with_borrowed_buffers(std::span<const std::byte> tables,
                                              std::map<size_t, std::span<const std::byte>> buffers);

}  // namespace tercel
