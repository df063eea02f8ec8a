#pragma once

// Checks one operator case on one backend, through IBackend alone, in each way that its Offer allows.

#include <string>
#include <string_view>

#include <gmock/gmock.h>

#include "operators/case_families.h"
#include "operators/tested_backends.h"

namespace tercel::operator_tests {

std::string describe_case(const OperatorCase& test);

/// Asks again as a session would, but a kernel that fails its self-check fails the test.
template <typename Action>
auto until_not_stale(const Action& action) {
  for (;;) {
    try {
      return action();
    } catch (const StaleOffer& stale) {
      EXPECT_THAT(stale.what(), ::testing::HasSubstr("needs work groups of"));
    }
  }
}

/// Asks for `method`, or for none if that is empty. Returns the method that ran, which is empty if the backend refused.
/// A method that is `done` is not run again. One that the case was not written for gets two runs only, since it may be
/// a hundred times slower.
std::string check_case(const TestedBackend& backend, const SolvedCase& solved, std::string_view method, bool required,
                       std::string_view done = {});

}  // namespace tercel::operator_tests
