#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "tercel/cl/tensor.h"
#include "tercel/sdk/queue_descriptors.h"

namespace tercel {

namespace opencl {
class CommandList;
}

/// One operation, used without a graph: `validate` if in doubt, `configure` once, `prepare` if the weights are fixed,
/// and `run` many times. One thread at a time uses a function.
class TERCEL_API IFunction {
 public:
  virtual ~IFunction() = default;

  /// Does the work that depends on the weights alone. Until it is called, every run does that work; afterwards, runs
  /// do not read the weights, so call it again if they change.
  virtual void prepare() {}

  /// Queues the work, and does not wait for it.
  virtual void run() = 0;

  /// Throws if the last run met wrong data, such as an index out of range. Such a run reads and writes nothing outside
  /// its tensors. For an operation that can fail so, this waits for the run.
  virtual void check() = 0;

  /// Uses other tensors, with the types, shapes and strides of those configured.
  virtual void rebind(const QueueDescriptor& tensors) = 0;
};

/// A function with a single kernel.
class TERCEL_API ICLSimpleFunction : public IFunction {
 public:
  ICLSimpleFunction();
  ~ICLSimpleFunction() override;

  void run() final;
  void check() final;
  void rebind(const QueueDescriptor& tensors) final;

 private:
  template <typename Function, typename D>
  friend class CLOperation;
  void record(const Descriptor& descriptor, const QueueDescriptor& tensors, std::string_view method);

  std::unique_ptr<opencl::CommandList> commands_;
};

/// A function with several kernels, and perhaps packed weights and scratch memory.
class TERCEL_API ICLCompositeFunction : public IFunction {
 public:
  ICLCompositeFunction();
  ~ICLCompositeFunction() override;

  void prepare() final;
  void run() final;
  void check() final;
  void rebind(const QueueDescriptor& tensors) final;

 private:
  template <typename Function, typename D>
  friend class CLOperation;
  void record(const Descriptor& descriptor, const QueueDescriptor& tensors, std::string_view method);

  std::unique_ptr<opencl::CommandList> commands_;
};

/// True if a function can be configured.
struct Status {
  std::string error;  ///< Otherwise, why not.

  explicit operator bool() const { return error.empty(); }
};

namespace detail {
TERCEL_API Status validate_function(const CLRuntime& runtime, const Descriptor& descriptor,
                                    const std::vector<const TensorInfo*>& inputs,
                                    const std::vector<const TensorInfo*>& outputs);
}

/// Gives a function its `validate` and `configure`. The comment on the descriptor `D` lists the inputs and outputs; an
/// optional input is null or left off the end.
template <typename Function, typename D>
class CLOperation {
 public:
  using Parameters = D;

  static Status validate(const CLRuntime& runtime, const std::vector<const TensorInfo*>& inputs,
                         const std::vector<const TensorInfo*>& outputs, const D& parameters = {}) {
    return detail::validate_function(runtime, parameters, inputs, outputs);
  }

  /// Builds the kernels, or finds them in the cache, and binds them to these tensors. Throws what `validate` would say.
  void configure(const std::vector<const CLTensor*>& inputs, const std::vector<CLTensor*>& outputs,
                 const D& parameters = {}) {
    const QueueDescriptor tensors{{inputs.begin(), inputs.end()}, {outputs.begin(), outputs.end()}};
    static_cast<Function&>(*this).record(parameters, tensors, {});
  }

  /// As a workload does, with any packed weights and scratch from its plan. An empty method is the default one.
  void configure(const QueueDescriptorWithParameters<D>& queue, std::string_view method = {}) {
    static_cast<Function&>(*this).record(queue.parameters, queue, method);
  }

 private:
  friend Function;
  CLOperation() = default;
};

}  // namespace tercel
