// Static hash tables, between strings and integers. A table is two of the model's variables: its keys, sorted, and then
// its values. A handle is imported as a constant, the index of the first.

#include "core/errors.h"
#include "formats/tflite/operators.h"
#include "graph/sorted_keys.h"

namespace tercel::tflite {
namespace {

Value import_hash_table(Builder& b, const TfliteNode& node) {
  using enum schema::TensorType;
  const auto& options = node.options<schema::HashtableOptions>();
  const std::pair types(options.key_dtype(), options.value_dtype());
  if (types != std::pair(STRING, INT64) && types != std::pair(INT64, STRING)) {
    unsupported("a table must be from strings to int64, or from int64 to strings");
  }
  return b.full(DataType::Int32, {1}, static_cast<double>(node.own_variable()));
}

struct HashTable {
  Value& keys;
  Value& values;
};

HashTable table_behind_handle(Builder& b, const TfliteNode& node, bool must_be_filled) {
  Variables& variables = node.variables();
  const size_t first =
      checked_index(b.resolve_integer(node.input(0)), std::max<size_t>(variables.size(), 1) - 1, "table");
  if (must_be_filled && !(variables.is_assigned(first) && variables.is_assigned(first + 1))) {
    invalid("the table {} is read before it is filled", quote(node.input_tensor(0).name));
  }
  return {variables[first], variables[first + 1]};
}

/// Only the first import counts, and of a repeated key the first value.
std::vector<Value> import_table_contents(Builder& b, const TfliteNode& node) {
  const HashTable table = table_behind_handle(b, node, false);
  const Value keys = b.reshape(as_indices(b, node.input(1)), {-1});
  const Value values = b.reshape(node.input(2), keys.shape());
  if (!table.keys) {
    const Value places = b.integers(sorted_key_places<int64_t>(b.resolve_integers(keys), false));
    table.keys = b.gather(keys, places, 0);
    table.values = b.gather(values, places, 0);
  }
  return {};
}

/// The strings of a run would not last until the next.
std::string_view computed_contents(const ParsedOperator& op, const Subgraph& subgraph) {
  const auto is_stored = [&](int32_t index) { return index != kAbsent && subgraph.tensors[index].constant; };
  const bool is_computed = op.inputs.size() == 3 && !std::ranges::all_of(op.inputs.subspan(1), is_stored);
  return is_computed ? "contents that are not stored" : "";
}

Value import_table_find(Builder& b, const TfliteNode& node) {
  const HashTable table = table_behind_handle(b, node, true);
  const Value fallback = b.slice(b.reshape(node.input(2), {-1}), 0, 0, 1);
  return b.gather(b.concat({table.values, fallback}, 0), find_keys(b, table.keys, as_indices(b, node.input(1))), 0);
}

Value import_table_size(Builder& b, const TfliteNode& node) {
  const HashTable table = table_behind_handle(b, node, false);
  return b.integers(Shape{table.keys ? table.keys.elements() : 0});
}

constexpr OperatorImporter kHashTableImporters[] = {
    {Code::HASHTABLE, import_hash_table, reads<schema::HashtableOptions>(0), Scales::Ignored},
    {Code::HASHTABLE_FIND, import_table_find, reads(3), Scales::Ignored},
    {.code = Code::HASHTABLE_IMPORT,
     .import = import_table_contents,
     .reads = reads(3, 0),
     .scales = Scales::Ignored,
     .obstacle = computed_contents},
    {Code::HASHTABLE_SIZE, import_table_size, reads(1), Scales::Ignored},
};

}  // namespace

Family hash_table_operators() {
  return kHashTableImporters;
}

}  // namespace tercel::tflite
