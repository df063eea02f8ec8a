#include <cmath>

#include "core/errors.h"
#include "operators/operator_cases.h"

namespace tercel::operator_tests {
namespace {

// Rounding errors pass from each step to the next.
constexpr Tolerance kAfterSomeSteps{.absolute = 2e-5, .relative = 2e-5};

struct RecurrentSize {
  int64_t steps;
  int64_t sequences;
  int64_t units;
};

// With no steps, and with more sequences than one task of a product takes.
constexpr RecurrentSize kRecurrentSizes[] = {{1, 1, 1}, {4, 1, 67}, {0, 2, 3}, {3, 7, 17}, {2, 100, 5}};

Tensor recurrent_weights(CaseList& list, int64_t rows, int64_t columns) {
  const double bound = 1 / std::sqrt(static_cast<double>(columns));
  return list.random({rows, columns}, -bound, bound);
}

/// x, the weights, the hidden state, and lengths that are all different or absent.
Inputs recurrent_inputs(CaseList& list, const RecurrentSize& size, int64_t gates, int64_t width, bool ragged) {
  Inputs inputs{list.random({size.steps, size.sequences, gates * size.units}, -2, 2),
                recurrent_weights(list, gates * size.units, width), list.random({size.sequences, width}), std::nullopt};
  if (ragged) {
    inputs.back() = generate(DataType::Int64, {size.sequences},
                             [&](int64_t i) { return static_cast<double>(size.steps - i % (size.steps + 1)); });
  }
  return inputs;
}

constexpr Recurrence kUnusual{
    .gate_activation = {.operation = UnaryOperation::HardSigmoid, .alpha = 0.2F, .beta = 0.5F},
    .candidate_activation = {.operation = UnaryOperation::Elu, .alpha = 1},
    .clip = 1.5F,
    .reverse = true};

void add_lstm_cases(CaseList& list, const RecurrentSize& size, bool coupled) {
  const LstmDescriptor plain{.coupled = coupled};
  const int64_t gates = plain.gates();
  Inputs inputs = recurrent_inputs(list, size, gates, size.units, false);
  inputs.emplace_back(list.random({size.sequences, size.units}));
  list.add(text("{} gates", gates), plain, inputs, kAfterSomeSteps);

  const int64_t width = size.units / 2 + 2;
  inputs = recurrent_inputs(list, size, gates, width, true);
  for (const Shape& shape : {Shape{size.sequences, size.units}, Shape{gates - 1, size.units}, Shape{gates, size.units},
                             Shape{gates, size.units}}) {
    inputs.emplace_back(list.random(shape));
  }
  inputs.emplace_back(recurrent_weights(list, width, size.units));
  inputs.emplace_back(list.random({width}));
  const LstmDescriptor full{
      .recurrence = kUnusual, .coupled = coupled, .cell_clip = 0.8F, .projection_clip = 0.7F, .epsilon = 1e-3F};
  list.add(text("{} gates and every option", gates), full, inputs, kAfterSomeSteps);
  LstmDescriptor saturating = full;
  saturating.saturation = {.sums = {{{-0.5F, 0.6F}, {-0.7F, 0.4F}, {-0.9F, 0.8F}, {-0.3F, 1}}},
                           .unprojected = {-0.1F, 0.2F},
                           .projected = {-0.4F, 0.3F}};
  list.add(text("{} gates that saturate", gates), saturating, inputs, kAfterSomeSteps);
}

void add_quantized_lstm_case(CaseList& list, const RecurrentSize& size, DataType type) {
  const int64_t rows = 4 * size.units;
  const bool is_signed = type == DataType::Int8;
  Inputs inputs = recurrent_inputs(list, size, 4, size.units, is_signed);
  inputs[Recurrence::kWeightsInput] = list.random({rows, size.units}, 0, 256, DataType::Int32).cast(type);
  inputs.emplace_back(list.random({size.sequences, size.units}));
  inputs.resize(LstmDescriptor::kWeightScalesInput);
  inputs.emplace_back(list.random({rows}, 5e-4, 1e-3));
  const std::vector<double> zero_points = is_signed ? std::vector{0.0} : numbers_in(list.random({rows}, 100, 150));
  list.add(text("{} weights", to_string(type)),
           LstmDescriptor{.weight_zero_points = {zero_points.begin(), zero_points.end()}}, inputs, kAfterSomeSteps);
}

}  // namespace

void add_recurrent_cases(CaseList& list) {
  for (const RecurrentSize& size : kRecurrentSizes) {
    add_lstm_cases(list, size, false);
    add_lstm_cases(list, size, true);
    for (const GruForm form : enumerators(GruForm::ResetState, GruForm::Ungated)) {
      const GruDescriptor plain{.form = form};
      list.add(label_of(form), plain, recurrent_inputs(list, size, plain.gates(), size.units, false), kAfterSomeSteps);
      Inputs inputs = recurrent_inputs(list, size, plain.gates(), size.units, true);
      inputs.emplace_back(list.random({size.units}));
      list.add(label_of(form), GruDescriptor{.recurrence = kUnusual, .form = form}, inputs, kAfterSomeSteps);
    }
  }
  Inputs too_long = recurrent_inputs(list, {2, 1, 3}, 3, 3, false);
  too_long.back() = int64s({1}, {3});
  list.add("a length out of range", GruDescriptor{}, too_long).fails = true;
  for (const RecurrentSize& size : kRecurrentSizes) {
    add_quantized_lstm_case(list, size, DataType::Int8);
    add_quantized_lstm_case(list, size, DataType::UInt8);
  }
}

}  // namespace tercel::operator_tests
