#include "graph/builder.h"

#include <algorithm>
#include <numeric>

#include "core/cancellation.h"
#include "core/element_types.h"
#include "core/errors.h"
#include "core/limits.h"
#include "graph/axes.h"
#include "graph/definitions/requantize.h"
#include "graph/growing_length.h"

namespace tercel {
namespace {

/// Equal quantizations must compare equal, so a list of equal entries becomes one, with no axis.
Quantization canonical(const Quantization& quantization) {
  const auto is_uniform = [](const auto& list) {
    return !list.empty() && std::ranges::count(list, list[0]) == std::ssize(list);
  };
  return is_uniform(quantization.scales) && is_uniform(quantization.zero_points)
             ? Quantization{{quantization.scales[0]}, {quantization.zero_points[0]}}
             : quantization;
}

Value single(const Value& x) {
  if (x.elements() != 1) {
    invalid("a single value is needed, but found {}", to_string(x.info()));
  }
  return x;
}

}  // namespace

Value::Record& Value::record() const {
  if (record_ == nullptr) {
    invalid("a required input is missing");
  }
  return *record_;
}

int64_t Value::extent(int64_t axis) const {
  return shape()[normalize_axis(axis, rank())];
}

Builder::Builder(ConstantStore& constants, BreakHandler on_break, bool fold_constants)
    : constants_(constants),
      on_break_(std::move(on_break)),
      fold_constants_(fold_constants),
      subgraph_{Graph(constants)} {
  subgraph_.graph.set_constant_folding(fold_constants_);
}

Value Builder::new_value(const TensorInfo& info, ConstantPtr constant, ValueId id) {
  throw_if_cancelled();
  if (is_edge_type(info.type)) {
    detail::refuse_edge_type(info.type);
  }
  if (records_.size() >= kMaxPlannedValues) {
    unsupported("the model expands to more than {} tensors, which is the limit", kMaxPlannedValues);
  }
  records_memory_.add(sizeof(Value::Record));
  Value::Record& record = records_.emplace_back(Value::Record{info, std::move(constant), id});
  if (id != kNoValue) {
    in_subgraph_.push_back(&record);
  }
  return Value(&record);
}

Value Builder::input(const TensorInfo& info) {
  Value value = new_value(info, nullptr, kNoValue);
  value.record().slot = slot_count_++;
  return value;
}

ValueId Builder::id_of(Value::Record& record) {
  if (record.id == kNoValue) {
    if (record.integers != nullptr) {
      record.id = subgraph_.graph.add_dequantize(id_of(*record.integers), record.quantization, record.origin);
    } else if (record.constant) {
      record.id = subgraph_.graph.add_constant(record.constant);
    } else {
      record.id = subgraph_.graph.add_input(record.info);
      subgraph_.input_slots.push_back(record.slot.value());
    }
    in_subgraph_.push_back(&record);
  }
  return record.id;
}

std::vector<ConstantPtr> Builder::fold(const Descriptor& descriptor, const std::vector<Value>& inputs) {
  const auto is_plain_constant = [](const Value& input) {
    return !input || (input.is_constant() && input.record().integers == nullptr);
  };
  if (!fold_constants_ || !is_foldable(descriptor) || !std::ranges::all_of(inputs, is_plain_constant)) {
    return {};
  }
  std::vector<ConstantPtr> operands(inputs.size());
  std::ranges::transform(inputs, operands.begin(),
                         [](const Value& input) { return input ? input.record().constant : nullptr; });
  while (!operands.empty() && !operands.back()) {
    operands.pop_back();
  }
  std::vector<ConstantPtr> results = constants_.fold(descriptor, operands);
  if (!results.empty() && (subgraph_.folds.empty() || subgraph_.folds.back().origin.name != origin_.name)) {
    subgraph_.folds.push_back({"folded constants", origin_});
  }
  return results;
}

std::vector<ValueId> Builder::add_node(Descriptor&& descriptor, const std::vector<Value>& inputs) {
  std::vector<ValueId> ids(inputs.size());
  std::ranges::transform(inputs, ids.begin(),
                         [&](const Value& input) { return input ? id_of(input.record()) : kNoValue; });
  subgraph_.graph_memory.add(2 * sizeof(Node));  // A rewrite holds the old nodes and the new.
  return subgraph_.graph.add_node(std::move(descriptor), std::move(ids), origin_);
}

std::vector<Value> Builder::apply_many(Descriptor descriptor, const std::vector<Value>& inputs) {
  std::vector<Value> outputs;
  for (ConstantPtr& folded : fold(descriptor, inputs)) {
    outputs.push_back(constant(std::move(folded)));
  }
  if (outputs.empty()) {
    for (const ValueId id : add_node(std::move(descriptor), inputs)) {
      outputs.push_back(new_value(subgraph_.graph.info(id), subgraph_.graph.constant(id), id));
    }
  }
  return outputs;
}

Value Builder::apply(Descriptor descriptor, const std::vector<Value>& inputs) {
  if (std::vector<ConstantPtr> folded = fold(descriptor, inputs); !folded.empty()) {
    return constant(std::move(folded.front()));
  }
  const ValueId id = add_node(std::move(descriptor), inputs).front();
  return new_value(subgraph_.graph.info(id), subgraph_.graph.constant(id), id);
}

Value Builder::quantize(const Value& x, DataType type, const Quantization& quantization) {
  check_quantization(quantization, {type, x.shape()});
  return apply(QuantizeDescriptor{.type = type, .quantization = canonical(quantization)}, {x});
}

Value Builder::dequantize(const Value& x, const Quantization& quantization) {
  check_quantization(quantization, x.info());
  const TensorInfo info{DataType::Float32, x.shape()};
  if (info.elements() == 0) {
    return literal(info, nullptr);
  }
  const DequantizeDescriptor descriptor{.quantization = canonical(quantization)};
  const auto folded =
      x.is_constant() ? constants_.fold(descriptor, {&x.record().constant, 1}) : std::vector<ConstantPtr>();
  Value real = new_value(info, folded.empty() ? nullptr : folded[0], kNoValue);
  real.record().integers = &x.record();
  real.record().quantization = descriptor.quantization;
  real.record().origin = origin_;
  dequantized_.push_back(&real.record());
  return real;
}

Subgraph Builder::finish(std::span<const Value> outputs) {
  for (const Value& output : outputs) {
    subgraph_.graph.add_output(id_of(output.record()));
  }
  return std::move(subgraph_);
}

/// Makes an output of each value that the importer still holds, since the rest of the model may use it.
void Builder::carry_held_values() {
  // A dequantized value crosses as its integers, which keep their slot from then on.
  std::vector<Value> still_needed;
  for (const Value::Record* record : dequantized_) {
    if (record->holders != 0 && record->integers != nullptr) {
      still_needed.push_back(Value(record->integers));
    }
  }
  dequantized_.clear();
  for (Value::Record* record : in_subgraph_) {
    if (record->holders != 0 && !record->constant && !record->slot && record->integers == nullptr) {
      record->slot = slot_count_++;
      subgraph_.graph.add_output(record->id);
      subgraph_.output_slots.push_back(*record->slot);
    }
    record->id = kNoValue;
  }
  in_subgraph_.clear();
}

BreakValue Builder::end_subgraph(GraphBreak graph_break) {
  subgraph_.graph_break = std::move(graph_break);
  BreakValue value = on_break_(std::exchange(subgraph_, {Graph(constants_)}));
  subgraph_.graph.set_constant_folding(fold_constants_);
  return value;
}

void Builder::break_graph(Value::Record& needed) {
  resolutions_.push_back({&needed, needed.slot, needed.integers});
  id_of(needed);
  needed.integers = nullptr;
  carry_held_values();
  const BreakValue value = end_subgraph({needed.slot.value(), needed.info.bytes(), origin_});
  needed.constant = constants_.literal(needed.info, value.bytes.data());
}

Constant::Values Builder::resolve(const Value& x) {
  if (x.elements() == 0) {
    return std::make_shared<ScopedTensorHandle>(x.info());
  }
  if (x.elements() > kMaxResolvedElements) {
    unsupported("a {} tensor is needed while planning, which passes the limit of {} elements", to_string(x.info()),
                kMaxResolvedElements);
  }
  if (!x.is_constant()) {
    if (!may_break_) {
      throw NeedsExactLength{"a value is needed while planning"};
    }
    break_graph(x.record());
  }
  return x.record().constant->read();
}

std::vector<int64_t> Builder::resolve_integers(const Value& x) {
  return elements_as<int64_t>(*resolve(x));
}

std::vector<double> Builder::resolve_floats(const Value& x) {
  return elements_as<double>(*resolve(x));
}

int64_t Builder::resolve_integer(const Value& x) {
  return resolve_integers(single(x)).front();
}

double Builder::resolve_float(const Value& x) {
  return resolve_floats(single(x)).front();
}

Value Builder::constant(ConstantPtr constant) {
  const TensorInfo& info = constant->info();
  return new_value(info, std::move(constant), kNoValue);
}

Value Builder::literal(const TensorInfo& info, const void* data) {
  return constant(constants_.literal(info, data));
}

Value Builder::scalar(DataType type, double value) {
  return visit_type(type, [&]<typename T>(T) {
    const T element = convert<T>(value);
    return literal({type, {}}, &element);
  });
}

Value Builder::integers(std::span<const int64_t> values) {
  return literal({DataType::Int64, {static_cast<int64_t>(values.size())}}, values.data());
}

Value Builder::full(DataType type, const Shape& shape, double value) {
  return broadcast(scalar(type, value), shape);
}

Value Builder::iota(int64_t count) {
  if (count < 0 || count > kMaxRangeLength) {
    unsupported("a range of {} numbers is needed, but the limit is {}", count, kMaxRangeLength);
  }
  // A literal takes its memory at once, and keeps it. A fold waits until it is read.
  constexpr int64_t kLongestLiteral = int64_t{1} << 16;
  if (count > kLongestLiteral) {
    return apply(CumulativeDescriptor{.exclusive = true}, {full(DataType::Int64, {count}, 1)});
  }
  std::vector<int64_t> values(static_cast<size_t>(count));
  std::iota(values.begin(), values.end(), 0);
  return integers(values);
}

}  // namespace tercel
