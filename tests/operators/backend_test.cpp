// Runs every operator case on every backend.

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <map>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include <gtest/gtest.h>

#include "backends/reference/reference_backend.h"
#include "operators/case_check.h"
#include "operators/float64_answer.h"
#include "operators/sme_kernels.h"
#include "operators/special_values.h"
#include "operators/workload_runner.h"

namespace tercel::operator_tests {
namespace {

TEST(WorkloadRunner, ExposesAWorkloadThatIgnoresRowStrides) {
  const OperatorCase copy{.descriptor = CopyDescriptor{}, .inputs = {counting({3, 5})}};
  const CaseGraph graph(copy, /*constant_operands=*/false);
  const Offer dense_only = std::get<Offer>(graph.ask(reference::ReferenceBackend(), ""));
  EXPECT_THROW(run_offer(dense_only, copy.inputs, graph.outputs(), {.strided_outputs = true}), std::logic_error);
  const Tensor misread = run_offer(dense_only, copy.inputs, graph.outputs(), {.strided_inputs = {0}}).front();
  EXPECT_EQ(difference(misread, *copy.inputs[0]), "element 5 of float32 [3,5] is -nan, but should be 5");
}

/// The expected values are the reference's own, so it is held to another answer.
void expect_agreement_with_float64(const Family& family) {
  size_t compared = 0;
  for (const auto& [test, outputs] : solved_cases(family)) {
    const std::optional<std::string> fault = difference_from_float64(test, outputs);
    compared += fault ? 1 : 0;
    EXPECT_EQ(fault.value_or(""), "") << describe_case(test);
  }
  EXPECT_GT(compared, 0U);
}

class OperatorCases : public testing::TestWithParam<std::tuple<TestedBackend, Family>> {};

TEST_P(OperatorCases, AgreeWithTheReferenceInEveryArrangement) {
  const auto& [backend, family] = GetParam();
  const std::vector<SolvedCase>& cases = solved_cases(family);
  ASSERT_FALSE(cases.empty());
  if (backend.name == "reference") {
    expect_agreement_with_float64(family);
  }
  const int64_t earlier_sme_calls = sme_calls();
  for (const SolvedCase& solved : cases) {
    const std::string chosen = check_case(backend, solved, "", backend.must_take(solved.test));
    if (is_emulated_run() && chosen == "depthwise") {
      continue;  // The other methods would spend a whole tile on each channel.
    }
    for (const std::string_view method : backend.methods) {
      // No plan picks this for float16 by itself. It has cases of its own there, with its larger error.
      if (method == "winograd4" && method != solved.test.method && solved.test.descriptor.is<ConvolutionDescriptor>() &&
          solved.test.inputs[0]->type() == DataType::Float16) {
        continue;
      }
      check_case(backend, solved, method, backend.must_use(solved.test, method), chosen);
    }
    // Any offer here names another method than the one asked for, and is reported.
    check_case(backend, solved, "no such method", false, chosen);
  }
  if (backend.name == "sme2_any_size") {
    EXPECT_GT(sme_calls() - earlier_sme_calls, std::ssize(cases));
  }
}

/// Worked out once for all backends. TERCEL_SPECIAL_VALUES asks for more of them for each case.
const std::vector<PlantedCase>& planted_cases(const Family& family) {
  static std::map<Family::AddCases, std::vector<PlantedCase>> planted;
  const auto [entry, is_new] = planted.try_emplace(family.add_cases);
  const char* asked = std::getenv("TERCEL_SPECIAL_VALUES");
  uint32_t seed = 0;
  for (int round = 0; is_new && round < (asked != nullptr ? std::stoi(asked) : 2); ++round) {
    for (const SolvedCase& solved : solved_cases(family)) {
      if (std::optional<PlantedCase> made = PlantedCase::make(solved.test, solved.expected, ++seed)) {
        entry->second.push_back(std::move(*made));
      }
    }
  }
  return entry->second;
}

TEST_P(OperatorCases, KeepASpecialValueToTheOutputsThatDependOnIt) {
  const auto& [tested, family] = GetParam();
  if (is_emulated_run() || tested.name == "reference") {
    return;
  }
  const auto backend = tested.make(1);
  for (const PlantedCase& planted : planted_cases(family)) {
    const OperatorCase& test = planted.test();
    const CaseGraph graph(test, /*constant_operands=*/true);
    std::set<std::string> done;
    for (const std::string_view method :
         {std::string_view(), test.method, std::string_view("tiles"), std::string_view("winograd4")}) {
      until_not_stale([&] {
        const Answer answer = graph.ask(*backend, method);
        if (const auto* offer = std::get_if<Offer>(&answer); offer != nullptr && !done.contains(offer->method)) {
          const std::string fault =
              planted.fault_in(run_offer(*offer, test.inputs, graph.outputs(), {}, backend->device()));
          EXPECT_EQ(fault, "") << describe_case(test) << "; " << offer->method;
          done.insert(offer->method);
        }
      });
    }
  }
}

std::string name_of_instance(const testing::TestParamInfo<OperatorCases::ParamType>& instance) {
  std::string name = std::get<0>(instance.param).name + "_" + std::get<1>(instance.param).name;
  std::ranges::replace_if(
      name, [](unsigned char c) { return std::isalnum(c) == 0; }, '_');
  return name;
}

INSTANTIATE_TEST_SUITE_P(, OperatorCases,
                         testing::Combine(testing::ValuesIn(tested_backends()), testing::ValuesIn(kFamilies)),
                         name_of_instance);
INSTANTIATE_TEST_SUITE_P(Compressed, OperatorCases,
                         testing::Combine(testing::ValuesIn(fast_backends()), testing::ValuesIn(kCompressedFamilies)),
                         name_of_instance);
INSTANTIATE_TEST_SUITE_P(Sme, OperatorCases,
                         testing::Combine(testing::ValuesIn(cpu_if_present(counted_sme())),
                                          testing::ValuesIn(kSmeFamilies)),
                         name_of_instance);
INSTANTIATE_TEST_SUITE_P(SmallSme, OperatorCases,
                         testing::Combine(testing::ValuesIn(cpu_if_present(sme_for_any_size())),
                                          testing::ValuesIn(kProductFamilies)),
                         name_of_instance);
INSTANTIATE_TEST_SUITE_P(Half, OperatorCases,
                         testing::Combine(testing::ValuesIn(backends_with_halves()), testing::ValuesIn(kHalfFamilies)),
                         name_of_instance);
INSTANTIATE_TEST_SUITE_P(Bfloat16, OperatorCases,
                         testing::Combine(testing::ValuesIn(backends_with_bfloat16()),
                                          testing::Values(Family{"bfloat16", add_bfloat16_cases})),
                         name_of_instance);

}  // namespace
}  // namespace tercel::operator_tests
