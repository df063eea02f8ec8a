#include "tercel/verify.h"

#include <algorithm>

#include "core/errors.h"
#include "core/float_mode.h"
#include "mutators/mutators.h"
#include "runtime/planning/optimizer.h"
#include "verification/comparison.h"
#include "verification/watch.h"

namespace tercel {
namespace {

// Shares of a tensor's largest value. Right float32 kernels stay a hundred times closer.
constexpr double kFloatTolerance = 1e-3;
constexpr double kLoweredTolerance = 3e-2;

// A sum can cancel, so its error is judged against at least this share of its input.
constexpr double kCancellation = 1e-3;

Fault fault_at(const Execution& execution, size_t output, const Tensor* expected, std::string difference) {
  Fault fault = execution.place;
  fault.difference = std::move(difference);
  for (size_t index = 0; index < execution.inputs.size(); ++index) {
    if (const std::optional<Tensor>& input = execution.inputs[index]) {
      fault.tensors.set(text("input{}", index), *input);
    }
  }
  fault.tensors.set("actual", execution.actual[output]);
  if (expected != nullptr) {
    fault.tensors.set("expected", *expected);
  }
  return fault;
}

bool has_float_input(const Execution& execution) {
  return !execution.inputs.empty() && execution.inputs[0] && is_float(execution.inputs[0]->type());
}

/// A rewrite may add such a node, whose numbers then come twice.
bool keeps_numbers(const Execution& execution) {
  const std::string& op = execution.place.op;
  return op == "Transpose" || op == "Reshape" || op == "Copy" || op == "Cast" || op == "Concat";
}

class Verifier {
 public:
  Verifier(const Model& model, const SessionOptions& options, const TensorMap& inputs)
      : model_(model),
        options_(options),
        inputs_(inputs),
        tolerance_(options.precision == DataType::Float32 ? kFloatTolerance : kLoweredTolerance) {}

  Verification run() {
    const TensorMap outputs = run_watched(options_, [&](const Execution& execution) { check_kernel(execution); });
    if (result_.fault) {
      return result_;
    }
    const SessionOptions plainest{
        .backends = {"reference"}, .disabled_mutators = {"all"}, .float_io = options_.float_io, .log = options_.log};
    expected_ = Session(model_, plainest).run(inputs_);
    if (const std::string difference = difference_of(outputs); !difference.empty()) {
      result_.fault = find_mutator(difference);
    }
    return result_;
  }

 private:
  TensorMap run_watched(SessionOptions options, std::function<void(Execution)> observe) const {
    options.custom_mutators.push_back(watch_workloads(std::move(observe)));
    return Session(model_, options).run(inputs_);
  }

  void check_kernel(const Execution& execution) {
    ++result_.workloads;
    const double least_scale = has_float_input(execution) ? kCancellation * largest_magnitude(*execution.inputs[0]) : 0;
    for (size_t output = 0; output < execution.actual.size() && !result_.fault; ++output) {
      Comparison comparison = compare(execution.actual[output], execution.expected[output], tolerance_, least_scale);
      result_.largest_error = std::max(result_.largest_error, comparison.error);
      if (!comparison.difference.empty()) {
        result_.fault = fault_at(execution, output, &execution.expected[output], std::move(comparison.difference));
      }
    }
  }

  std::string difference_of(const TensorMap& outputs) const {
    for (const auto& [name, output] : outputs) {
      if (const Comparison comparison = compare(output, expected_.at(name), tolerance_);
          !comparison.difference.empty()) {
        return text("in the output {}, {}", quote(name), comparison.difference);
      }
    }
    return {};
  }

  /// The session with only the first `count` of these mutators.
  SessionOptions with_first(const std::vector<std::string>& mutators, size_t count) const {
    SessionOptions options = options_;
    options.strict = false;  // A backend may need a mutator that is left out.
    options.log = [](std::string_view) {};
    options.disabled_mutators.insert(options.disabled_mutators.end(), mutators.begin() + static_cast<ptrdiff_t>(count),
                                     mutators.end());
    return options;
  }

  std::optional<Fault> find_mutator(const std::string& difference) const {
    const Placer placer({}, {});
    std::vector<std::string> mutators = Optimizer(options_, placer).names();
    std::erase(mutators, IntegerArithmeticMutator::kName);  // It says what a quantized model means.
    size_t good = 0;
    size_t bad = mutators.size();
    while (bad - good > 1) {
      const size_t middle = (good + bad) / 2;
      (difference_of(run_watched(with_first(mutators, middle), [](const Execution&) {})).empty() ? good : bad) = middle;
    }
    std::optional<Fault> fault = first_departure(with_first(mutators, good), with_first(mutators, bad));
    if (fault) {
      fault->mutator = mutators[good];
      fault->difference = difference;
    }
    return fault;
  }

  /// A rewrite changes layouts and joins nodes, so a result counts as right if the good run has its numbers anywhere.
  /// There is no fault if the first to differ is an integer made from floats that agree: that is rounding.
  std::optional<Fault> first_departure(const SessionOptions& good, const SessionOptions& bad) const {
    struct Known {
      std::string node;
      Tensor values;
      Moments moments;
      bool is_taken = false;
    };
    std::vector<Known> known;
    run_watched(good, [&](const Execution& execution) {
      for (const Tensor& output : execution.expected) {
        known.push_back({execution.place.node, output, Moments(output)});
      }
    });

    std::optional<Fault> first;
    Fault last;
    bool is_rounding = false;
    run_watched(bad, [&](const Execution& execution) {
      for (size_t output = 0; output < execution.expected.size() && !first; ++output) {
        const Tensor& values = execution.expected[output];
        const Moments moments(values);
        const Tensor* counterpart = nullptr;
        bool is_known = false;
        for (Known& other : known) {
          if (!is_known && (!other.is_taken || keeps_numbers(execution)) &&
              moments.matches(other.moments, tolerance_ / 10)) {
            is_known = other.is_taken = true;
          }
          counterpart = other.node == execution.place.node && other.values.shape() == values.shape() ? &other.values
                                                                                                     : counterpart;
        }
        last = fault_at(execution, output, counterpart, {});
        if (!is_known) {
          first = last;
          is_rounding = has_float_input(execution) && !is_float(values.type()) && counterpart != nullptr &&
                        few_differ(values, *counterpart);
        }
      }
    });
    return is_rounding ? std::nullopt : std::optional(first.value_or(last));
  }

  static bool few_differ(const Tensor& a, const Tensor& b) {
    const auto* first = static_cast<const std::byte*>(a.data());
    const auto* second = static_cast<const std::byte*>(b.data());
    size_t differing = 0;
    for (size_t at = 0; at < std::min(a.byte_size(), b.byte_size()); ++at) {
      differing += first[at] != second[at] ? 1 : 0;
    }
    return differing <= std::max<size_t>(a.byte_size() / 100, 2);
  }

  const Model& model_;
  const SessionOptions& options_;
  const TensorMap& inputs_;
  double tolerance_;
  TensorMap expected_;
  Verification result_;
};

}  // namespace

Verification verify(const Model& model, const SessionOptions& options, const TensorMap& inputs) {
  const FloatModeScope arithmetic(FloatMode::Ieee);
  return Verifier(model, options, inputs).run();
}

}  // namespace tercel
