#pragma once

// The backends that the operator cases run on, and what is demanded of each.

#include <functional>
#include <memory>
#include <ostream>
#include <string>
#include <string_view>
#include <vector>

#include "backends/cpu/kernels/kernels.h"
#include "operators/operator_cases.h"
#include "tercel/sdk/backend.h"

namespace tercel::operator_tests {

struct TestedBackend {
  std::string name;
  std::function<std::shared_ptr<const IBackend>(int threads)> make;
  std::vector<std::string_view> methods = {};  ///< That it can be asked for.
  std::function<bool(const OperatorCase&)> must_take = [](const OperatorCase&) { return true; };
  bool has_integer_winograd = true;
  bool needs_constant_weights = false;  ///< For the kernels that it is there to test.

  bool must_use(const OperatorCase& test, std::string_view method) const {
    return method == test.method &&
           (has_integer_winograd || !method.starts_with("winograd") || is_float(test.inputs[0]->type()));
  }
};

inline void PrintTo(const TestedBackend& backend, std::ostream* out) {
  *out << backend.name;
}

/// The reference, the CPU with each set of kernels, and OpenCL.
std::vector<TestedBackend> tested_backends();

/// The same without the reference.
std::vector<TestedBackend> fast_backends();

std::vector<TestedBackend> backends_with_halves();
std::vector<TestedBackend> backends_with_bfloat16();

/// The backend of a set that may be null.
std::vector<TestedBackend> cpu_if_present(const cpu::Kernels* kernels);

#ifdef TERCEL_TEST_OPENCL
TestedBackend opencl_tested_backend();
#endif

}  // namespace tercel::operator_tests
