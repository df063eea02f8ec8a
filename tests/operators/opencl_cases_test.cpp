// Runs the operator cases on OpenCL in the ways that the test device would not choose: in float16, and as devices of
// other sizes and kinds do.

#ifdef TERCEL_TEST_OPENCL

#include <algorithm>
#include <cmath>
#include <optional>
#include <string>

#include <gtest/gtest.h>

#include "opencl/test_runtime.h"
#include "operators/case_check.h"
#include "operators/workload_runner.h"

namespace tercel::operator_tests {
namespace {

/// A cache is rotated as it is written, and read by its pitch, only in float32.
bool needs_float32_cache(const OperatorCase& test) {
  const auto has_input = [&](size_t index) { return index < test.inputs.size() && test.inputs[index]; };
  return (test.descriptor.is<CacheUpdateDescriptor>() && has_input(CacheUpdateDescriptor::kCosinesInput)) ||
         (test.descriptor.is<AttentionDescriptor>() && has_input(AttentionDescriptor::kKeyPitchInput));
}

/// The same case in float16, unless it is about values that float16 cannot tell apart.
std::optional<SolvedCase> in_halves(OperatorCase test) {
  if (test.fails || !opencl_tested_backend().must_take(test) || test.inputs[0]->type() != DataType::Float32 ||
      test.descriptor.is<QuantizeDescriptor>() || needs_float32_cache(test)) {
    return std::nullopt;
  }
  for (std::optional<Tensor>& input : test.inputs) {
    if (input && input->type() == DataType::Float32) {
      if (!std::ranges::all_of(input->values<float>(), [](float value) { return std::abs(value) <= 16; })) {
        return std::nullopt;
      }
      input = input->cast(DataType::Float16);
    }
  }
  test.tolerance = {.absolute = 4e-3, .relative = 2e-3};  // The reference rounds a layer's sum before its epilogue.
  return SolvedCase{test, reference_outputs(test.descriptor, test.inputs)};
}

TEST(OpenClHalves, AgreeWithTheReference) {
  constexpr Tolerance kHalfProducts{.absolute = 8e-3, .relative = 4e-3};  // Sums of 16 terms are rounded at each.
  const TestedBackend backend = opencl_tested_backend();
  size_t count = 0;
  for (const Family& family : kFamilies) {
    for (const SolvedCase& solved : solved_cases(family)) {
      if (std::optional<SolvedCase> halves = in_halves(solved.test); halves && ++count % 3 == 0) {
        const std::string chosen = check_case(backend, *halves, "", true);
        for (const std::string_view method : backend.methods) {
          check_case(backend, *halves, method, false, chosen);
        }
        halves->test.tolerance = kHalfProducts;
        check_case(backend, *halves, "half_blocks", false, chosen);
      }
    }
  }
  EXPECT_GT(count, 20);
}

/// With one compute unit the largest tile wins. With very many the smallest does, and sums are cut into slices.
TEST(OpenClTiles, AgreeWithTheReferenceOnDevicesOfAnySize) {
  const TestedBackend backend = opencl_tested_backend();
  CaseList list;
  add_tile_cases(list);
  add_attention_tile_cases(list);
  for (const OperatorCase& test : list.cases()) {
    for (const std::optional<SolvedCase>& solved :
         {std::optional(SolvedCase{test, reference_outputs(test.descriptor, test.inputs)}), in_halves(test)}) {
      for (const int64_t units : {1, 1000}) {
        const opencl::PretendedComputeUnits pretence(units);
        if (solved && (solved->test.inputs[0]->type() == DataType::Float32 || !is_emulated_run())) {
          const std::string chosen = check_case(backend, *solved, test.method, true);
          check_case(backend, *solved, "warpgroup_tiles", false, chosen);
        }
      }
    }
  }
}

/// With one compute unit, a tile takes the whole depth. With very many, that is split.
TEST(OpenClCompressedProducts, AgreeWithTheReferenceOnDevicesOfAnySize) {
  const TestedBackend backend = opencl_tested_backend();
  for (const SolvedCase& solved : solved_cases(kCompressedFamilies[0])) {
    for (const int64_t units : {1, 1000}) {
      const opencl::PretendedComputeUnits pretence(units);
      check_case(backend, solved, "tiles", true);
    }
  }
}

TEST(OpenClCompressedProducts, AgreeWithTheReferenceWhenFusedWithANormalisation) {
  const TestedBackend backend = opencl_tested_backend();
  for (const SolvedCase& solved : solved_cases({"compressed_fusion", add_compressed_fusion_cases})) {
    check_case(backend, solved, "tiles", true);
  }
}

TEST(OpenClWinograd, AgreesWithTheReferenceWithEitherKindOfProduct) {
  const auto runtime = CLRuntime::on_queue(opencl::test_runtime()->queue(), {.cache_folder = "/dev/null"});
  bool& has_local_memory = opencl::Driver::of(*runtime).device.has_local_memory;
  has_local_memory = !has_local_memory;  // The operator cases have the device's own kind.
  for (const SolvedCase& solved : solved_cases({"winograd", add_winograd_cases})) {
    check_case({"opencl", [&](int) { return runtime->backend(); }}, solved, "winograd4", true);
  }
}

}  // namespace
}  // namespace tercel::operator_tests

#endif
