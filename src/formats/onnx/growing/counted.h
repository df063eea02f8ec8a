#pragma once

// Results whose extent depends on the data, such as NonZero's. To learn the count is a graph break, and all that
// follows is planned again for each new count. So a small result stays padded to its capacity, and is a tensor that
// grows (growth.h), with the count as its length. For example,
//
//   ReduceSum(Compress(x, mask))
//
// is one plan for every mask. The padding goes on through the nodes that have a rule. The first that has none, or an
// output, "settles" the count: there the graph breaks, and the padding is sliced off.

#include <cstddef>
#include <functional>
#include <optional>
#include <vector>

#include "formats/onnx/node.h"

namespace tercel::onnx {

/// What `from_rows` makes of the rows that count. `rows_and_count` are an operation's outputs, and the result has as
/// many along `axis` as it is given rows, each of `row_elements`. Rows that do not count must be safe to give it.
Operand counted_operand(Builder& b, const std::vector<Value>& rows_and_count, size_t axis, int64_t row_elements,
                        const std::function<Value(const Value&)>& from_rows);

/// Gives the operand its true shape, if that follows a count.
void settle_count(Builder& b, Operand& operand);

/// The results of a node that can take the padding of its counted inputs. Otherwise nothing, and those are settled.
std::optional<Operands> import_counted_node(Builder& b, const LinkedNode& linked, Operands& inputs);

}  // namespace tercel::onnx
