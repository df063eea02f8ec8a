#include "operators/case_check.h"

#include <map>
#include <vector>

#include <gtest/gtest.h>

#include "core/errors.h"
#include "operators/workload_runner.h"

namespace tercel::operator_tests {
namespace {

Arrangement all_strided(const Offer& offer, const Inputs& inputs) {
  Arrangement arrangement{.strided_outputs = offer.strided_outputs};
  for (size_t input = 0; input < inputs.size(); ++input) {
    if (offer.strided_inputs.contains(input) && !is_packed(offer, input)) {
      arrangement.strided_inputs.insert(input);
    }
  }
  return arrangement;
}

/// Each use of row strides and of shared memory that `offer` allows, alone, since dense tensors may take a path of
/// their own.
std::map<std::string, Arrangement> single_arrangements(const Offer& offer, const Inputs& inputs,
                                                       const TensorInfo& output) {
  std::map<std::string, Arrangement> arrangements;

  for (size_t input = 0; input < inputs.size(); ++input) {
    if (!inputs[input] || is_packed(offer, input)) {
      continue;
    }
    const bool strided = offer.strided_inputs.contains(input);
    if (strided) {
      arrangements[text("strided input {}", input)] = {.strided_inputs = {input}};
    }
    if (offer.in_place_inputs.contains(input) && info_of(*inputs[input]) == output) {
      arrangements[text("in place on input {}", input)] = {.in_place_input = input};
      if (strided && offer.strided_outputs) {
        arrangements[text("in place on strided input {}", input)] = {
            .strided_inputs = {input}, .in_place_input = input, .reversed_threads = 1};
      }
    }
  }
  if (offer.strided_outputs) {
    arrangements["strided outputs"] = {.strided_outputs = true};
  }

  return arrangements;
}

class CaseCheck {
 public:
  CaseCheck(const TestedBackend& backend, const SolvedCase& solved, std::string_view method)
      : backend_(backend), test_(solved.test), expected_(solved.expected), method_(method) {}

  std::string ask_and_run(bool required, std::string_view done) {
    dense_.clear();
    const CaseGraph graph(test_, backend_.needs_constant_weights);
    const auto backend = backend_.make(1);
    const Answer answer = graph.ask(*backend, method_);
    if (const auto* refusal = std::get_if<Refusal>(&answer)) {
      // A method or a fusion may need a larger work group than the driver allows, but an operation never does.
      const bool is_optional = !method_.empty() || test_.descriptor.is<RegionDescriptor>();
      required = required && !(is_optional && refusal->reason.find("needs work groups of") != std::string::npos);
      report("asked", required || refusal->reason.empty() ? "it was refused: " + refusal->reason : "");
      return {};
    }
    const auto& offer = std::get<Offer>(answer);
    report("asked", method_.empty() || offer.method == method_ ? "" : "the method offered is " + offer.method);
    outputs_ = graph.outputs();
    device_ = backend->device();
    is_quiet_ = backend->name() == "cpu";
    if (test_.fails) {
      EXPECT_THROW(run_offer(offer, test_.inputs, outputs_, {}, device_), Error) << describe_case(test_);
    } else if (offer.method != done && check_dense(offer)) {
      check("all strided", offer, all_strided(offer, test_.inputs), /*exact=*/false);
      if ((method_.empty() || method_ == test_.method) && !is_emulated_run()) {
        for (const auto& [name, arrangement] : single_arrangements(offer, test_.inputs, outputs_.front())) {
          check(name, offer, arrangement, /*exact=*/false);
        }
        if (device_ == nullptr) {
          check_threads(graph);
        }
        check_second_run_with_constants(*backend);
      }
    }
    return offer.method;
  }

 private:
  bool check_dense(const Offer& offer) {
    dense_ = check("dense", offer, {.is_quiet = is_quiet_}, /*exact=*/false);
    return !dense_.empty();
  }

  void check_threads(const CaseGraph& graph) {
    for (const int threads : {1, 2, 5}) {
      const auto backend = backend_.make(threads);
      check(text("in reverse on {} threads", threads), std::get<Offer>(graph.ask(*backend, method_)),
            {.reversed_threads = threads}, /*exact=*/true);
    }
  }

  void check_second_run_with_constants(const IBackend& backend) {
    const CaseGraph graph(test_, /*constant_operands=*/true);
    check("constant operands, and replaced handles", std::get<Offer>(graph.ask(backend, method_)),
          {.replace_handles = true}, /*exact=*/false);
  }

  /// Returns the outputs if they are right. With `exact`, that means the bits of the dense run.
  std::vector<Tensor> check(std::string_view how, const Offer& offer, const Arrangement& arrangement, bool exact) {
    std::vector<Tensor> actual;
    std::string fault;
    try {
      actual = run_offer(offer, test_.inputs, outputs_, arrangement, device_);
    } catch (const StaleOffer&) {
      throw;
    } catch (const std::exception& error) {
      fault = error.what();
    }
    for (size_t i = 0; i < actual.size() && fault.empty(); ++i) {
      if (dense_.empty() || !same_bits(actual[i], dense_[i])) {
        fault = exact ? "the bits differ from the dense run's; " + difference(actual[i], dense_[i])
                      : difference(actual[i], expected_[i], test_.tolerance);
      }
    }
    report(text("{}, {}", offer.method, how), fault);
    return fault.empty() ? actual : std::vector<Tensor>();
  }

  void report(std::string_view how, const std::string& fault) const {
    if (!fault.empty()) {
      ADD_FAILURE() << text("{}; {}: {}", describe_case(test_), how, fault);
    }
  }

  const TestedBackend& backend_;
  const OperatorCase& test_;
  const std::vector<Tensor>& expected_;
  std::string_view method_;
  std::vector<TensorInfo> outputs_;
  bool is_quiet_ = false;
  std::vector<Tensor> dense_;
  const IDevice* device_ = nullptr;
};

}  // namespace

std::string describe_case(const OperatorCase& test) {
  const auto describe_input = [](const auto& input) { return input ? to_string(info_of(*input)) : "none"; };
  return text("{} ({}) of {}", test.descriptor.name(), test.label, join(test.inputs, describe_input));
}

std::string check_case(const TestedBackend& backend, const SolvedCase& solved, std::string_view method, bool required,
                       std::string_view done) {
  return until_not_stale([&] { return CaseCheck(backend, solved, method).ask_and_run(required, done); });
}

}  // namespace tercel::operator_tests
