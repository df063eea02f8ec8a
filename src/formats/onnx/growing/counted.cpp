#include "formats/onnx/growing/counted.h"

#include <algorithm>
#include <memory>

#include "formats/onnx/growing/growing_node.h"
#include "formats/onnx/operators.h"
#include "formats/onnx/program.h"

namespace tercel::onnx {
namespace {

// To work on this much padding takes less time than to plan a few nodes.
constexpr int64_t kMostPaddedElements = int64_t{1} << 14;

bool is_counted(const Operand& operand) {
  return operand.growth && operand.growth->length->is_count();
}

bool may_keep_padding(const LinkedNode& linked, const Operands& inputs, const Length& count) {
  // A product's padding can cost far more than its size, as when a mixture of experts gives an expert no token.
  return !count.is_known() && linked.op != nullptr && linked.blocks.empty() && !linked.op->name.ends_with("MatMul") &&
         !linked.op->name.ends_with("Attention") && std::ranges::all_of(inputs, [&](const Operand& input) {
           return !input.sequence && !is_edge_type(input.declared_type.value_or(DataType::Float32)) &&
                  (!input.growth || input.growth->length.get() == &count);
         });
}

}  // namespace

Operand counted_operand(Builder& b, const std::vector<Value>& rows_and_count, size_t axis, int64_t row_elements,
                        const std::function<Value(const Value&)>& from_rows) {
  const Value& count = rows_and_count.at(1);
  const int64_t capacity = rows_and_count.at(0).extent(0);
  if (count.is_constant() || capacity < 2 || row_elements == 0 || row_elements > kMostPaddedElements / capacity) {
    return from_rows(b.counted_rows(rows_and_count));
  }
  Operand result = from_rows(rows_and_count[0]);
  const auto length = std::make_shared<Length>(LengthRange{0, capacity}, b.reshape(count, {}), b.origin());
  result.growth = std::make_shared<Growth>(Growth{length, GrowingAxis{axis, 0}});
  return result;
}

void settle_count(Builder& b, Operand& operand) {
  if (!is_counted(operand)) {
    return;
  }
  const std::shared_ptr<const Growth> growth = std::move(operand.growth);
  const Length& length = *growth->length;
  b.within(length.origin(), [&] {
    const int64_t count = b.resolve_integer(length.now(b, {1, 0}));
    if (const std::optional<GrowingAxis> along = growth->axis) {
      operand.tensor = b.slice(operand.tensor, static_cast<int64_t>(along->axis), 0, count + along->offset);
    } else {
      operand.tensor = sizes_at(b, growth->sizes, count, operand.tensor.info());
    }
  });
}

std::optional<Operands> import_counted_node(Builder& b, const LinkedNode& linked, Operands& inputs) {
  const auto counted = std::ranges::find_if(inputs, is_counted);
  if (counted == inputs.end()) {
    return std::nullopt;
  }
  if (may_keep_padding(linked, inputs, *counted->growth->length)) {
    try {
      const Builder::WithoutBreaks attempt(b);
      Operands padded = inputs;
      Operands results = import_growing_node(b, linked, padded);
      if (std::ranges::none_of(results, [](const Operand& result) {
            return result.growth && result.tensor.elements() > kMostPaddedElements;
          })) {
        return results;
      }
    } catch (const NeedsExactLength&) {  // NOLINT(bugprone-empty-catch): what the attempt has built is dead code.
    }
  }
  for (Operand& input : inputs) {
    settle_count(b, input);
  }
  return std::nullopt;
}

}  // namespace tercel::onnx
