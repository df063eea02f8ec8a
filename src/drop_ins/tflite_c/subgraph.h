#pragma once

#include <deque>
#include <optional>
#include <stop_token>
#include <vector>

#include "drop_ins/litert/tensor_runner.h"
#include "drop_ins/litert/tensors.h"
#include "drop_ins/tflite_c/reporter.h"
#include "tercel/tflite.h"

namespace tercel::litert {

/// A TfLiteTensor, with all that it points to.
class OwnedTensor : public TfLiteTensor {
 public:
  OwnedTensor(const TfliteTensor& description, const Reporter& messages);
  OwnedTensor(const OwnedTensor&) = delete;
  OwnedTensor& operator=(const OwnedTensor&) = delete;

  void set_shape(const Shape& shape);

  /// Makes `data` hold that many bytes. As in LiteRT, it stays where it is, with its values, unless it must grow.
  void reserve(size_t count);

  /// Throws unless `data` holds `count` bytes, and those are all of the tensor.
  void check_copy(const void* other, size_t count) const;

  void use_memory(const TfLiteCustomAllocation& memory);
  void hold_weights(const Tensor& values);

  friend const Reporter& reporter_of(const OwnedTensor& tensor) { return tensor.reporter_; }

 private:
  const Reporter& reporter_;
  OwnedArray<int> dims_;
  OwnedArray<int> dims_signature_;
  OwnedArray<float> scales_;
  OwnedArray<int> zero_points_;
  TfLiteAffineQuantization affine_ = {};
  Tensor memory_;
  size_t capacity_ = 0;
};

/// One subgraph of an interpreter, with the inputs and outputs that it holds between calls.
class Subgraph final : public ITensorOwner {
 public:
  /// `table` and `reporter` must outlive it.
  Subgraph(const TfliteSubgraph& table, const Model& model, Session session, const Reporter& reporter);

  const std::vector<int>& inputs() const { return inputs_; }
  const std::vector<int>& outputs() const { return outputs_; }
  const Session& session() const { return runner_.session(); }
  bool is_port(int index) const;

  OwnedTensor& tensor(int index) override;
  void resize_input(int index, const int* extents, int rank);
  void use_memory(int index, const TfLiteCustomAllocation& memory);
  void allocate();
  void invoke(const std::stop_token& stop);

 private:
  void resize(int index, const Shape& shape, size_t bytes) override;
  void make_dynamic(int index) override;

  std::deque<OwnedTensor> tensors_;
  std::vector<int> inputs_;
  std::vector<int> outputs_;
  bool has_resources_;
  TensorRunner runner_;
  bool is_allocated_ = false;
};

}  // namespace tercel::litert
