// Loop and Scan, on the builder's loops (graph/builder_loops.cpp). Those carry plain tensors and collect lists, so the
// work here is to translate ONNX's variables. One that the body changes is carried, a sequence as one stack if its
// items are alike. One that the body only passes on stays outside, so that weights remain constants. A sequence that
// the body only appends to becomes a list, as each scan output does.

#include <algorithm>
#include <functional>

#include "core/errors.h"
#include "formats/onnx/declared_types.h"
#include "formats/onnx/loop_carried.h"
#include "formats/onnx/operators.h"
#include "formats/onnx/operators/axis_lists.h"
#include "formats/onnx/program.h"
#include "graph/axes.h"
#include "graph/carriers.h"

namespace tercel::onnx {
namespace {

/// A sequence in a form that a body can index by its counter.
Operand indexable(Builder& b, const Operand& x) {
  Operand result = x.sequence && x.sequence->can_stack() ? Operand(Sequence::of_stacks(b, {x.sequence->stack(b)})) : x;
  declare_type(result, x.declared_type);
  return result;
}

/// A loop over operands: a counter, a condition, variables that pass from one iteration to the next, and scan outputs.
class Repetition {
 public:
  struct Outcome {
    Operands variables;
    std::vector<Value> scans;  ///< A step's, or in the end all steps' stacked. One that is empty is not collected.
    Value goes_on = {};
  };
  using Body = std::function<Outcome(const Value& counter, Operands variables)>;

  Repetition(Builder& b, size_t scan_count) : b_(b), scan_count_(scan_count) {}

  void add_variable(const Operand& start, CarriedUse use) {
    use = use == CarriedUse::AppendOnly && !start.sequence ? CarriedUse::Changed : use;
    uses_.push_back(use);
    kept_.push_back(use == CarriedUse::Invariant ? indexable(b_, start) : Operand());
    start_.push_back(start);
    types_.push_back(start.type());
  }

  /// Runs while the counter is below `count` and the condition holds. Either may be empty.
  Outcome run(const Value& count, const Value& goes_on, const Body& body) {
    LoopState start = pack(b_.scalar(DataType::Int64, 0), count,
                           {std::exchange(start_, {}), std::vector<Value>(scan_count_), goes_on});
    const LoopState end = b_.loop(std::move(start), [&](LoopState state) {
      const Value counter = state.carried[0];
      const Builder::Repeat step(b_, counter);
      Operands variables = unpack(std::exchange(state, {}));
      const Outcome outcome = body(counter, std::move(variables));
      return pack(b_.add(counter, b_.scalar_like(counter, 1)), count, outcome);
    });
    Outcome outcome{unpack(end), {}};
    for (const std::vector<Value>& stacks : std::span(end.lists).first(scan_count_)) {
      if (stacks.size() > 1) {
        invalid("a scan output must keep its type and shape, but its steps stack to {} and then {}",
                to_string(stacks[0].info()), to_string(stacks[1].info()));
      }
      outcome.scans.push_back(stacks.empty() ? Value() : stacks[0]);
    }
    return outcome;
  }

 private:
  // In a layout, any other number is that of a sequence's items.
  static constexpr int64_t kTensor = -1;
  static constexpr int64_t kStack = -2;

  Value condition(const Value& counter, const Value& count, const Value& goes_on) {
    if (!count) {
      return goes_on ? goes_on : b_.scalar(DataType::Bool, 1);
    }
    const Value is_left = b_.compare(ComparisonOperation::Less, counter, b_.cast(count, DataType::Int64));
    const bool is_moot = !goes_on || (goes_on.is_constant() && b_.resolve_integer(goes_on) != 0);
    return is_moot ? is_left : b_.binary(BinaryOperation::And, is_left, b_.cast(goes_on, DataType::Bool));
  }

  void carry(const Operand& x, LoopState& state) {
    if (!x.sequence) {
      state.layout.push_back(kTensor);
      state.carried.push_back(x.tensor ? widen(b_, x.tensor) : Value());
    } else if (x.sequence->can_stack()) {
      state.layout.push_back(kStack);
      state.carried.push_back(x.sequence->stack(b_));
    } else {
      state.layout.push_back(x.sequence->size());
      std::ranges::move(x.sequence->items(b_), std::back_inserter(state.carried));
    }
  }

  LoopState pack(const Value& counter, const Value& count, const Outcome& outcome) {
    LoopState state{.goes_on = condition(counter, count, outcome.goes_on), .carried = {counter}};
    for (const Value& scan : outcome.scans) {
      state.lists.push_back(scan ? std::vector{widen(b_, scan)} : std::vector<Value>());
    }
    for (size_t index = 0; index < uses_.size(); ++index) {
      if (uses_[index] == CarriedUse::Changed) {
        carry(outcome.variables[index], state);
      } else if (uses_[index] == CarriedUse::AppendOnly) {
        state.lists.push_back(outcome.variables[index].sequence->items(b_));
      }
    }
    return state;
  }

  Operands unpack(const LoopState& state) {
    Operands variables = kept_;
    auto carried = state.carried.begin() + 1;
    auto layout = state.layout.begin();
    size_t list = scan_count_;
    for (size_t index = 0; index < uses_.size(); ++index) {
      if (uses_[index] == CarriedUse::AppendOnly) {
        variables[index] = Operand(Sequence::of_stacks(b_, state.lists[list++]));
      } else if (uses_[index] == CarriedUse::Changed) {
        const int64_t form = *layout++;
        const auto first = std::exchange(carried, carried + (form < 0 ? 1 : form));
        variables[index] = form == kTensor  ? Operand(*first)
                           : form == kStack ? Operand(Sequence::of_stacks(b_, {*first}))
                                            : Operand(Sequence({first, carried}));
      }
      declare_type(variables[index], types_[index]);
    }
    return variables;
  }

  Builder& b_;
  size_t scan_count_;
  std::vector<CarriedUse> uses_;
  std::vector<std::optional<DataType>> types_;
  Operands kept_;
  Operands start_;
};

/// The body of a Loop or a Scan. Its outputs are any conditions, then the variables, then the scan outputs.
class LoopBody {
 public:
  LoopBody(Builder& b, const OnnxNode& node, size_t inputs, size_t conditions, size_t variables)
      : b_(b), node_(node), block_(node.graph("body", inputs)), conditions_(conditions), variables_(variables) {
    if (block_.outputs.size() < conditions + std::max(variables, node.output_count())) {
      invalid("its body has {} outputs, but needs {}", block_.outputs.size(),
              conditions + std::max(variables, node.output_count()));
    }
    for (Operand& captured : node.captures()) {
      captured = indexable(b, captured);
    }
  }

  size_t scan_count() const { return std::max(variables_, node_.output_count()) - variables_; }

  /// `first_input` is the place of the variables among the body's inputs.
  Repetition start(const Operands& variables, size_t first_input) const {
    Repetition repetition(b_, scan_count());
    for (size_t index = 0; index < variables_; ++index) {
      repetition.add_variable(variables[index], classify_carried(block_, first_input + index, conditions_ + index));
    }
    return repetition;
  }

  /// The counter and the condition are scalars, or vectors of one if the body says so.
  Value as_input(size_t index, const Value& scalar) const {
    const std::optional<Shape>& shape = block_.proto->inputs[index].spec.shape;
    return b_.with_rank(scalar, shape ? shape->size() : 0);
  }

  Repetition::Outcome import(const Operands& arguments) const {
    const Operands results = node_.import_body("body", arguments);
    const std::span variables = std::span(results).subspan(conditions_, variables_);
    Repetition::Outcome outcome{{variables.begin(), variables.end()}, std::vector<Value>(scan_count())};
    const auto tensor = [&](size_t index) {
      if (!results[index].tensor) {
        invalid("its body's output {} must be a tensor", quote(block_.proto->outputs[index].name));
      }
      return results[index].tensor;
    };
    outcome.goes_on = conditions_ != 0 ? tensor(0) : Value();
    for (size_t scan = 0; scan < scan_count(); ++scan) {
      outcome.scans[scan] = node_.wants_output(variables_ + scan) ? tensor(conditions_ + variables_ + scan) : Value();
    }
    return outcome;
  }

  /// The variables, then the scan outputs. After no steps, only the body's declaration tells what those are like.
  Operands outputs(Repetition::Outcome end) const {
    for (const Value& scan : end.scans) {
      const ValueInfoProto& declared = block_.proto->outputs[conditions_ + end.variables.size()];
      Shape nothing = declared.spec.shape.value_or(Shape());
      std::ranges::replace(nothing, kFreeAxis, 0);
      nothing.insert(0, 0);
      declare_type(
          end.variables.emplace_back(scan ? scan : b_.literal({carrier_of(declared.spec.type), nothing}, nullptr)),
          declared);
    }
    return std::move(end.variables);
  }

 private:
  Builder& b_;
  const OnnxNode& node_;
  const Block& block_;
  size_t conditions_;
  size_t variables_;
};

/// The body's condition counts even where the node is given none, as in ONNX Runtime and the reference implementation.
Operands import_loop(Builder& b, const OnnxNode& node) {
  if (node.input_count() < 2) {
    invalid("it has {} inputs, but needs a count and a condition, whose names may be empty", node.input_count());
  }
  const Value count = node.has_input(0) ? node.scalar_input(0) : Value();
  const Value goes_on = node.has_input(1) ? node.scalar_input(1) : Value();
  const LoopBody body(b, node, node.input_count(), 1, node.input_count() - 2);
  Repetition repetition = body.start(node.take_inputs(2, node.input_count() - 2), 2);
  return body.outputs(repetition.run(count, goes_on, [&](const Value& counter, Operands arguments) {
    arguments.insert(arguments.begin(), {body.as_input(0, counter), body.as_input(1, b.scalar(DataType::Bool, 1))});
    return body.import(arguments);
  }));
}

/// One of Scan's lists of axes or directions, which are 0 by default.
std::vector<int64_t> scan_attribute(const OnnxNode& node, std::string_view name, size_t count) {
  const std::span<const int64_t> given = node.integers(name);
  if (!given.empty()) {
    check_list_length(name, given.size(), count);
  }
  return given.empty() ? std::vector<int64_t>(count) : std::vector(given.begin(), given.end());
}

/// The inputs that a Scan steps through.
struct ScanInputs {
  std::vector<Value> tensors;
  std::vector<int64_t> axes;
  std::vector<int64_t> backwards;
  std::vector<std::optional<DataType>> types = {};
};

Operands scan(Builder& b, const LoopBody& body, Repetition repetition, const ScanInputs& inputs, const Value& count) {
  return body.outputs(repetition.run(count, {}, [&](const Value& counter, Operands arguments) {
    for (size_t index = 0; index < inputs.tensors.size(); ++index) {
      const Value step = inputs.backwards[index] != 0 ? b.sub(b.sub(count, b.scalar_like(count, 1)), counter) : counter;
      declare_type(arguments.emplace_back(b.gather(inputs.tensors[index], step, inputs.axes[index])),
                   inputs.types[index]);
    }
    return body.import(arguments);
  }));
}

/// Opset 8 has a batch axis on every input and output, and a length for each of the batch's sequences.
Operands scan_each_of_batch(Builder& b, const OnnxNode& node, const LoopBody& body, const ScanInputs& inputs) {
  const int64_t batch = inputs.tensors[0].extent(0);
  const int64_t longest = inputs.tensors[0].extent(1);
  const size_t variable_count = node.input_count() - 1 - inputs.tensors.size();
  const Value lengths = b.broadcast(node.has_input(0) ? node.input(0) : b.integers(Shape{longest}), {batch});
  const auto scan_one = [&](const Value& item, const Operands& /*variables*/) {
    Operands variables;
    for (size_t index = 0; index < variable_count; ++index) {
      variables.emplace_back(b.gather(node.input(1 + index), item, 0));
    }
    ScanInputs own{{}, std::vector<int64_t>(inputs.axes.size()), inputs.backwards, inputs.types};
    for (const Value& tensor : inputs.tensors) {
      own.tensors.push_back(b.gather(tensor, item, 0));
    }
    Repetition::Outcome outcome;
    for (const Operand& result : scan(b, body, body.start(variables, 0), own, b.gather(lengths, item, 0))) {
      const Value& x = result.tensor;
      PadDescriptor pad{.before = Shape(x.rank(), 0), .after = Shape(x.rank(), 0)};
      if (outcome.scans.size() >= variable_count) {
        pad.after[0] = longest - x.extent(0);
      }
      outcome.scans.push_back(b.pad(x, pad));
    }
    return outcome;
  };
  if (batch == 0) {
    invalid("{} must have a batch of at least one", node.describe_input(1 + variable_count));
  }
  const Repetition::Outcome end =
      Repetition(b, variable_count + body.scan_count()).run(b.integers(Shape{batch}), {}, scan_one);
  return {end.scans.begin(), end.scans.end()};
}

Operands import_scan(Builder& b, const OnnxNode& node) {
  const bool is_batched = node.opset() < 9;
  const auto given = static_cast<int64_t>(node.input_count()) - (is_batched ? 1 : 0);
  const int64_t scanned = node.integer("num_scan_inputs");
  if (scanned < 1 || scanned > given) {
    invalid("num_scan_inputs is {}, but must be from 1 to {}", scanned, given);
  }
  ScanInputs inputs{
      .tensors = {},
      .axes = is_batched ? std::vector<int64_t>(scanned, 1) : scan_attribute(node, "scan_input_axes", scanned),
      .backwards = scan_attribute(node, is_batched ? "directions" : "scan_input_directions", scanned)};
  const size_t first = node.input_count() - scanned;
  const int64_t steps = node.stored_input(first).extent(inputs.axes[0]);
  for (size_t index = 0; index < inputs.axes.size(); ++index) {
    if (inputs.tensors.emplace_back(node.stored_input(first + index)).extent(inputs.axes[index]) != steps) {
      invalid("{} and {} must have the same number of steps", node.describe_input(first),
              node.describe_input(first + index));
    }
    inputs.types.push_back(node.operand(first + index).type());
  }
  const size_t variable_count = given - scanned;
  const LoopBody body(b, node, given, 0, variable_count);
  if (is_batched) {
    return scan_each_of_batch(b, node, body, inputs);
  }

  const size_t scan_count = node.graph("body", given).outputs.size() - variable_count;
  const std::vector<int64_t> axes = scan_attribute(node, "scan_output_axes", scan_count);
  const std::vector<int64_t> backwards = scan_attribute(node, "scan_output_directions", scan_count);
  Repetition repetition = body.start(node.take_inputs(0, variable_count), 0);
  Operands outputs =
      scan(b, body, std::move(repetition), inputs, b.scalar(DataType::Int64, static_cast<double>(steps)));
  for (size_t index = 0; index < body.scan_count(); ++index) {
    Value& y = outputs[variable_count + index].tensor;
    if (node.wants_output(variable_count + index)) {
      y = b.move_axis(backwards[index] != 0 && steps > 1 ? b.slice(y, 0, steps - 1, steps, -1) : y, 0, axes[index]);
    }
  }
  return outputs;
}

constexpr Operator kLoopOperators[] = {
    {"Loop",
     import_loop,
     {.inputs = kAnyNumber, .outputs = kAnyNumber, .attributes = "body:graph", .elements = Elements::Known}},
    {"Scan",
     import_scan,
     {.inputs = kAnyNumber,
      .outputs = kAnyNumber,
      .attributes = "body:graph directions:ints num_scan_inputs:int",
      .elements = Elements::Known}},
    {"Scan",
     import_scan,
     {.since = 9,
      .inputs = kAnyNumber,
      .outputs = kAnyNumber,
      .attributes = "body:graph num_scan_inputs:int scan_input_axes:ints scan_input_directions:ints "
                    "scan_output_axes:ints scan_output_directions:ints",
      .elements = Elements::Known}},
};

}  // namespace

std::span<const Operator> loop_operators() {
  return kLoopOperators;
}

}  // namespace tercel::onnx
