#include "operators/case_families.h"

#include <algorithm>
#include <cstdlib>
#include <map>
#include <string>
#include <utility>

#include "operators/workload_runner.h"

namespace tercel::operator_tests {
namespace {

/// Of the small cases, a few for each operation and type, evenly spread; or as many as TERCEL_SMALL_CASES says.
std::vector<OperatorCase> small_cases(const std::vector<OperatorCase>& cases) {
  std::map<std::pair<size_t, DataType>, std::vector<const OperatorCase*>> kinds;
  for (const OperatorCase& test : cases) {
    const auto is_small = [](const auto& tensor) { return !tensor || element_count(tensor->shape()) <= 1500; };
    if (std::ranges::all_of(test.inputs, is_small) && CaseGraph(test, false).outputs().front().elements() <= 1500) {
      kinds[{test.descriptor.index(), test.inputs[0]->type()}].push_back(&test);
    }
  }
  std::vector<OperatorCase> chosen;
  for (const auto& [kind, tests] : kinds) {
    const size_t count = std::min<size_t>(std::stoul(std::getenv("TERCEL_SMALL_CASES")), tests.size());
    for (size_t i = 0; i < count; ++i) {
      chosen.push_back(*tests[(2 * i + 1) * tests.size() / (2 * count)]);
    }
  }
  return chosen;
}

}  // namespace

bool is_emulated_run() {
  return std::getenv("TERCEL_SMALL_CASES") != nullptr;
}

const std::vector<SolvedCase>& solved_cases(const Family& family) {
  static std::map<Family::AddCases, std::vector<SolvedCase>> solved;
  std::vector<SolvedCase>& cases = solved[family.add_cases];
  if (cases.empty()) {
    CaseList list;
    family.add_cases(list);
    for (const OperatorCase& test : is_emulated_run() ? small_cases(list.cases()) : list.cases()) {
      cases.push_back({test, test.fails ? std::vector<Tensor>() : test.expected_outputs()});
    }
  }
  return cases;
}

}  // namespace tercel::operator_tests
