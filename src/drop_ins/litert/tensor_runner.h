#pragma once

#include <stop_token>
#include <string>
#include <vector>

#include "drop_ins/litert/abi.h"
#include "tercel/session.h"

namespace tercel::litert {

/// Whoever owns a subgraph's tensors: LiteRT for the delegate, and the interpreter for the C API.
class ITensorOwner {
 public:
  virtual ~ITensorOwner() = default;

  virtual TfLiteTensor& tensor(int index) = 0;

  /// A dynamic tensor has its memory when this returns, and any other by the next run.
  virtual void resize(int index, const Shape& shape, size_t bytes) = 0;

  /// Says that only a run can tell the tensor's shape.
  virtual void make_dynamic(int index) = 0;
};

/// Runs a session on LiteRT's tensors, in place wherever the outputs' shapes follow from the inputs'.
class TensorRunner {
 public:
  /// The indices are those of the model's inputs and outputs, in its order.
  TensorRunner(const Model& model, Session session, const std::vector<int>& inputs, const std::vector<int>& outputs);

  /// Plans for the inputs' present shapes, and sizes the outputs.
  void prepare(ITensorOwner& owner);

  /// Leaves the planning, and the outputs' sizes, to the next run.
  void prepare_later(ITensorOwner& owner);

  void run(ITensorOwner& owner, const std::stop_token& stop = {});

  const Session& session() const { return session_; }

 private:
  struct Port {
    std::string name;
    int index;
    Shape shape = {};  // Of an output, as planned.
  };

  Session session_;
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
  bool has_strings_ = false;
  bool knows_output_shapes_ = false;

  // Kept from run to run, so that a run allocates nothing.
  TensorMap bound_inputs_;
  TensorMap bound_outputs_;
};

}  // namespace tercel::litert
