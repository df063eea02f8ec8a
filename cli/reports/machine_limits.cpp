#include "reports/machine_limits.h"

#include <algorithm>

#include "tercel/builder.h"

namespace tercel::cli {
namespace {

Tensor ones(const Shape& shape) {
  Tensor tensor(DataType::Float32, shape);
  std::ranges::fill(tensor.mutable_values<float>(), 1.0F);
  return tensor;
}

/// The least time of the workload `op`, over a few runs.
double best_seconds(const ModelBuilder& builder, const SessionOptions& options, const TensorMap& inputs,
                    std::string_view op) {
  const Session session(builder.build(), options);
  double best = 1e9;
  for (int run = 0; run < 8; ++run) {
    for (const WorkloadReport& workload : session.profile(inputs).workloads) {
      best = workload.op == op ? std::min(best, workload.seconds) : best;
    }
  }
  return best;
}

}  // namespace

SessionOptions MachineLimits::options_for(const std::string& backend) const {
  // The reference is not meant to be fast, and a plugin may lack these operations, so the cpu backend's limits
  // stand for both.
  return {.backends = {backend == "opencl" ? backend : "cpu"},
          .strict = true,
          .threads = options_.threads,
          .disabled_mutators = {"RegionMutator"},  // The probes find their workloads by the operation.
          .log = [](std::string_view) {},
          .precision = options_.precision == DataType::BFloat16 ? DataType::BFloat16 : DataType::Float32,
          .device = options_.device};
}

double MachineLimits::multiply_adds_per_second(const std::string& backend, DataType type) {
  type = is_integer(type) ? DataType::Int8 : type == DataType::Float16 ? type : DataType::Float32;
  double& rate = arithmetic_[{backend, type}];
  SessionOptions options = options_for(backend);
  if (type == DataType::Int8) {
    options.synthetic_type = type;
  } else if (type == DataType::Float16) {
    options.precision = type;
  }
  // A fast device needs a large product to fill it.
  for (int64_t size = 384; rate == 0; size *= 2) {
    ModelBuilder b;
    b.output("y", b.matmul(b.input("x", DataType::Float32, {size, size}), b.constant(ones({size, size}))));
    const double seconds = best_seconds(b, options, {{"x", ones({size, size})}}, "MatMul");
    rate = seconds > 2e-3 || size > 4000 ? static_cast<double>(size * size * size) / seconds : 0;
  }
  return rate;
}

double MachineLimits::bytes_per_second(const std::string& backend) {
  double& rate = bandwidth_[backend];
  if (rate == 0) {
    constexpr int64_t kBytesForEachSum = 3 * sizeof(float);
    const Shape shape{
        std::clamp<int64_t>(static_cast<int64_t>(working_bytes_), backend == "opencl" ? 96 << 20 : 1 << 20, 256 << 20) /
        kBytesForEachSum};
    ModelBuilder b;
    b.output("y", b.add(b.input("a", DataType::Float32, shape), b.input("b", DataType::Float32, shape)));
    rate = static_cast<double>(shape[0] * kBytesForEachSum) /
           best_seconds(b, options_for(backend), {{"a", ones(shape)}, {"b", ones(shape)}}, "Binary");
  }
  return rate;
}

}  // namespace tercel::cli
