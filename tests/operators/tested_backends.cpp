#include "operators/tested_backends.h"

#include <algorithm>
#include <iterator>

#include "backends/cpu/cpu_backend.h"
#include "backends/cpu/emulated_kernels.h"
#include "backends/reference/reference_backend.h"

#ifdef TERCEL_TEST_OPENCL
#include "opencl/test_runtime.h"
#endif

namespace tercel::operator_tests {
namespace {

#ifdef TERCEL_TEST_OPENCL
bool opencl_must_take(const OperatorCase& test) {
  constexpr std::string_view kLeftToTheCpu[] = {"ScatterElements",
                                                "ScatterNd",
                                                "NonZero",
                                                "NonMaxSuppression",
                                                "TopK",
                                                "Lstm",
                                                "Gru",
                                                "Fft",
                                                "DynamicQuantize",
                                                "DynamicMatMul",
                                                "DynamicConv",
                                                "Col2Im",
                                                "Random",
                                                "Unique"};
  const auto* attention = test.descriptor.as<AttentionDescriptor>();
  if (attention != nullptr && (attention->soft_cap > 0 || test.inputs.size() > AttentionDescriptor::kSinksInput)) {
    return false;
  }
  return (test.required || test.method == "fused") && std::ranges::count(kLeftToTheCpu, test.descriptor.name()) == 0;
}
#endif

bool cpu_must_take(const OperatorCase& test) {
  const auto* roi = test.descriptor.as<RoiAlignDescriptor>();
  const bool blends = test.descriptor.is<GridSampleDescriptor>() || (roi != nullptr && !roi->take_max);
  return test.required || (blends && test.inputs[0]->type() == DataType::Float32);
}

TestedBackend cpu_with(const cpu::Kernels* kernels) {
  return {kernels->name,
          [kernels](int threads) { return std::make_unique<cpu::CpuBackend>(*kernels, threads); },
          {"pointwise", "indirect_gemm", "depthwise", "multiplied_depthwise", "narrow_groups", "winograd2", "winograd4",
           "overlap_add", "filter", "planar"},
          cpu_must_take};
}

std::vector<TestedBackend> cpu_backends() {
  std::vector<TestedBackend> backends;
  for (const auto& sets : {cpu::available_kernels(), cpu::emulated_kernels()}) {
    std::ranges::transform(sets, std::back_inserter(backends), cpu_with);
  }
  return backends;
}

}  // namespace

#ifdef TERCEL_TEST_OPENCL
TestedBackend opencl_tested_backend() {
  return {"opencl",
          [](int) { return opencl::test_runtime()->backend(); },
          {"tiles", "blocks", "dot_blocks", "depthwise", "fused", "winograd4"},
          opencl_must_take,
          /*has_integer_winograd=*/false};
}
#endif

std::vector<TestedBackend> tested_backends() {
  std::vector<TestedBackend> backends{
      {"reference", [](int) { return std::make_unique<reference::ReferenceBackend>(); }}};
  std::ranges::copy(cpu_backends(), std::back_inserter(backends));
#ifdef TERCEL_TEST_OPENCL
  backends.push_back(opencl_tested_backend());
#endif
  return backends;
}

std::vector<TestedBackend> fast_backends() {
  std::vector<TestedBackend> backends = tested_backends();
  backends.erase(backends.begin());
  return backends;
}

std::vector<TestedBackend> backends_with_halves() {
  std::vector<TestedBackend> backends;
  for (const cpu::Kernels* kernels : cpu::available_kernels()) {
    if (kernels->halves != nullptr) {
      backends.push_back(cpu_with(kernels));
    }
  }
  return backends;
}

std::vector<TestedBackend> backends_with_bfloat16() {
  std::vector<TestedBackend> backends;
  for (const auto& sets : {cpu::available_kernels(), cpu::emulated_kernels()}) {
    for (const cpu::Kernels* kernels : sets) {
      if (std::ranges::count(cpu::products_of(*kernels), cpu::kBfloat16, &cpu::ProductKernel::input) > 0) {
        const auto make = [kernels](int threads) {
          return std::make_unique<cpu::CpuBackend>(
              cpu::Target{.kernels = *kernels, .threads = threads, .allows_bfloat16 = true});
        };
        backends.push_back(
            {.name = kernels->name, .make = make, .must_take = cpu_must_take, .needs_constant_weights = true});
      }
    }
  }
  return backends;
}

std::vector<TestedBackend> cpu_if_present(const cpu::Kernels* kernels) {
  return kernels != nullptr ? std::vector{cpu_with(kernels)} : std::vector<TestedBackend>();
}

}  // namespace tercel::operator_tests
