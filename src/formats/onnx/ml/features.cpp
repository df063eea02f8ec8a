// The operators that prepare features for a classical model, or present its results: scalers, encoders and maps.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/arithmetic.h"
#include "core/element_types.h"
#include "core/errors.h"
#include "formats/onnx/element_codes.h"
#include "formats/onnx/import_block.h"
#include "formats/onnx/ml/scores.h"
#include "formats/onnx/operators.h"
#include "formats/onnx/operators/axis_lists.h"
#include "formats/onnx/operators/casts.h"
#include "formats/onnx/stored_tensor.h"
#include "graph/axes.h"
#include "graph/sorted_keys.h"

namespace tercel::onnx {
namespace {

/// An attribute with one value, or one for each feature.
Value per_feature(Builder& b, const OnnxNode& node, std::string_view name, DataType type) {
  const int64_t count = std::ssize(node.reals(name));
  return float_attribute(b, node, name, count == 1 ? Shape() : Shape{node.input_of_rank_at_least(0, 1).extent(-1)},
                         type);
}

Operands import_scaler(Builder& b, const OnnxNode& node) {
  const DataType type = node.input(0).type() == DataType::Float64 ? DataType::Float64 : DataType::Float32;
  const Value centred = b.sub(b.cast(node.input(0), type), per_feature(b, node, "offset", type));
  return {Operand::in_float32(b.cast(b.mul(centred, per_feature(b, node, "scale", type)), DataType::Float32))};
}

Value import_imputer(Builder& b, const OnnxNode& node) {
  const Value x = node.input(0);
  if (is_integer(x.type())) {
    const Value missing = b.cast(b.integers(Shape{node.integer("replaced_value_int64", 0)}), x.type());
    const Value stand_ins = b.cast(b.integers(node.integers("imputed_value_int64s")), x.type());
    return b.select(b.compare(ComparisonOperation::Equal, x, missing), b.broadcast(stand_ins, x.shape()), x);
  }
  const float missing = node.real("replaced_value_float", 0);
  const Value is_missing = std::isnan(missing) ? b.compare(ComparisonOperation::NotEqual, x, x)
                                               : b.compare(ComparisonOperation::Equal, x, b.scalar_like(x, missing));
  return b.select(is_missing, per_feature(b, node, "imputed_value_floats", x.type()), x);
}

Value import_binarizer(Builder& b, const OnnxNode& node) {
  const Value x = node.input(0);
  const Value reals = is_float(x.type()) ? x : b.cast(x, DataType::Float64);
  return b.cast(b.compare(ComparisonOperation::Greater, reals, b.scalar_like(reals, node.real("threshold", 0))),
                x.type());
}

Operands import_normalizer(Builder& b, const OnnxNode& node) {
  const Value x = feature_rows(b, node, DataType::Float32);
  const std::string_view norm = node.string("norm", "MAX");
  Value size = norm == "MAX"
                   ? b.reduce(ReduceOperation::Max, x, axis_range(1, 2), true)
                   : b.reduce(ReduceOperation::Sum, norm == "L1" ? b.abs(x) : b.mul(x, x), axis_range(1, 2), true);
  size = norm == "L2" ? b.sqrt(size) : size;
  const Value divisor =
      b.select(b.compare(ComparisonOperation::Equal, size, b.scalar_like(x, 0)), b.scalar_like(x, 1), size);
  return {Operand::in_float32(b.reshape(b.div(x, divisor), node.input(0).shape()))};
}

Value import_array_feature_extractor(Builder& b, const OnnxNode& node) {
  const Value x = node.input_of_rank_at_least(0, 1);
  return b.gather(x.rank() == 1 ? b.with_rank(x, 2) : x, b.reshape(node.input(1), {node.input(1).elements()}), -1);
}

Operands import_feature_vectorizer(Builder& b, const OnnxNode& node) {
  const std::span<const int64_t> widths = node.integers("inputdimensions");
  check_list_length("inputdimensions", widths.size(), node.input_count());
  std::vector<Value> parts = node.inputs();
  for (size_t index = 0; index < parts.size(); ++index) {
    const Value x = b.with_rank(b.cast(parts[index], DataType::Float32), std::max<size_t>(parts[index].rank(), 2));
    const int64_t width = extent_product(x.shape(), 1, x.rank());
    if (widths[index] < 0) {
      invalid("'inputdimensions' has {}, but none may be negative", widths[index]);
    }
    parts[index] = b.pad(b.reshape(x, {x.extent(0), width}), {.before = {0, 0}, .after = {0, widths[index] - width}});
  }
  return {Operand::in_float32(b.concat(std::move(parts), 1))};
}

/// The attributes that can hold one list, by its type. An operator has some of them.
struct ListNames {
  std::string_view strings;
  std::string_view integers;
  std::string_view floats = {};
  std::string_view tensor = {};
};

/// A list of keys or values, as the one attribute that has it gives it. Strings are their numbers.
struct List {
  DataType type;
  ConstantPtr elements;

  int64_t size() const { return elements->info().elements(); }
};

template <typename T>
ConstantPtr vector_constant(std::span<const T> values) {
  return copied_constant({kDataTypeOf<T>, {std::ssize(values)}}, values.data());
}

List list_of(const OnnxNode& node, const ListNames& names) {
  const bool has_tensor = !names.tensor.empty() && node.has(names.tensor);
  const std::vector<int64_t> strings = node.text_numbers(names.strings);
  const std::span<const int64_t> integers = node.integers(names.integers);
  const std::span<const float> floats = node.reals(names.floats);
  const bool is_given[] = {has_tensor, !strings.empty(), !integers.empty(), !floats.empty()};
  if (std::ranges::count(is_given, true) != 1) {
    invalid("it must have one list, in '{}' or in its like for another type", names.strings);
  }
  if (has_tensor) {
    const StoredTensor& tensor = node.stored_tensor(names.tensor);
    return {to_data_type(tensor.element_code), tensor.constant};
  }
  return !strings.empty()    ? List{DataType::String, vector_constant<int64_t>(strings)}
         : !integers.empty() ? List{DataType::Int64, vector_constant(integers)}
                             : List{DataType::Float32, vector_constant(floats)};
}

/// Keys, sorted for `find_keys`, and where each was in its list. Where a key is repeated, the last counts.
class KeyIndex {
 public:
  explicit KeyIndex(const List& keys) : type_(keys.type), size_(keys.size()) {
    is_float(keys.elements->info().type) ? sort<double>(keys) : sort<int64_t>(keys);
  }

  int64_t size() const { return size_; }

  /// The position of each element in the list, or else its size.
  Value find(Builder& b, const Operand& x, bool may_be_absent = true) const {
    if ((type_ == DataType::String) != (x.type() == DataType::String)) {
      invalid("its input holds {} values, but its keys are {}", to_string(x.type().value()), to_string(type_));
    }
    const Value places = find_keys(b, b.constant(sorted_), b.cast(x.tensor, sorted_->info().type), may_be_absent);
    return b.gather(b.constant(positions_), places, 0);
  }

 private:
  template <typename T>
  void sort(const List& keys) {
    const std::vector<T> values = elements_as<T>(*keys.elements->read());
    std::vector<int64_t> places = sorted_key_places<T>(values, true);
    std::vector<T> sorted(places.size());
    std::ranges::transform(places, sorted.begin(), [&](int64_t place) { return values[place]; });
    places.push_back(size_);
    sorted_ = vector_constant<T>(sorted);
    positions_ = vector_constant<int64_t>(places);
  }

  DataType type_;
  int64_t size_;
  ConstantPtr sorted_;
  ConstantPtr positions_;
};

const Operand& tensor_operand(const OnnxNode& node) {
  node.stored_input(0);
  return node.operand(0);
}

Value default_value(Builder& b, const OnnxNode& node, DataType type) {
  if (node.has("default_tensor")) {
    const Operand given = import_tensor(b, node.stored_tensor("default_tensor"));
    if (given.type() != type) {
      invalid("its default is {}, but its values are {}", to_string(given.type().value()), to_string(type));
    }
    return b.reshape(given.tensor, {1});
  }
  if (type == DataType::String) {
    return b.integers(Shape{node.text_number("default_string", kUnusedLabel)});
  }
  return is_float(type) ? b.full(type, {1}, node.real("default_float", -0.0F))
                        : b.cast(b.integers(Shape{node.integer("default_int64", -1)}), type);
}

using KeysAndValues = std::pair<List, List>;

Operands map_through(Builder& b, const OnnxNode& node, const std::function<KeysAndValues()>& lists) {
  const auto table = node.prepared([&] {
    const auto [keys, values] = lists();
    if (keys.size() != values.size()) {
      invalid("it has {} keys, but {} values", keys.size(), values.size());
    }
    return std::pair(KeyIndex(keys), values);
  });
  const auto& [index, values] = *table;
  const Value choices =
      b.concat({b.reshape(b.constant(values.elements), {index.size()}), default_value(b, node, values.type)}, 0);
  return {Operand::of_type(b.gather(choices, index.find(b, tensor_operand(node)), 0), values.type)};
}

/// Strings map to integers, and integers to strings.
KeysAndValues towards_the_other_type(const OnnxNode& node, const List& strings, const List& integers) {
  return node.holds_strings(0) ? std::pair(strings, integers) : std::pair(integers, strings);
}

Operands import_label_encoder(Builder& b, const OnnxNode& node) {
  return map_through(b, node, [&]() -> KeysAndValues {
    if (!node.has("classes_strings")) {
      return {list_of(node, {"keys_strings", "keys_int64s", "keys_floats", "keys_tensor"}),
              list_of(node, {"values_strings", "values_int64s", "values_floats", "values_tensor"})};
    }
    const List classes = list_of(node, {"classes_strings", {}});  // The first version numbers them.
    std::vector<int64_t> numbers(classes.size());
    std::iota(numbers.begin(), numbers.end(), 0);
    return towards_the_other_type(node, classes, {DataType::Int64, vector_constant<int64_t>(numbers)});
  });
}

Operands import_category_mapper(Builder& b, const OnnxNode& node) {
  return map_through(b, node, [&] {
    return towards_the_other_type(node, list_of(node, {"cats_strings", {}}), list_of(node, {{}, "cats_int64s"}));
  });
}

Operands import_one_hot_encoder(Builder& b, const OnnxNode& node) {
  const auto index = node.prepared([&] { return KeyIndex(list_of(node, {"cats_strings", "cats_int64s"})); });
  const Value positions = b.unsqueeze(index->find(b, tensor_operand(node), node.flag("zeros", true)), Shape{-1});
  return {Operand::in_float32(
      b.cast(b.compare(ComparisonOperation::Equal, positions, b.iota(index->size())), DataType::Float32))};
}

const Operand& map_input(const OnnxNode& node) {
  const Operand& map = node.operand(0);
  if (!map.keys || map.tensor.rank() != 1) {
    invalid("input {} must be a map", quote(node.input_name(0)));
  }
  return map;
}

/// One row of `width`, with the values at their positions and zeros elsewhere. The position `width` drops its value.
Value scattered_row(Builder& b, const Value& positions, const Value& values, int64_t width) {
  const Value row =
      b.apply(ScatterElementsDescriptor{}, {b.full(values.type(), {checked_add(width, 1)}, 0), positions, values});
  return b.with_rank(b.slice(row, 0, 0, width), 2);
}

Operands import_dict_vectorizer(Builder& b, const OnnxNode& node) {
  const Operand& map = map_input(node);
  const auto index = node.prepared([&] { return KeyIndex(list_of(node, {"string_vocabulary", "int64_vocabulary"})); });
  return {Operand::of_type(scattered_row(b, index->find(b, *map.keys), map.tensor, index->size()), map.type().value())};
}

Operands import_cast_map(Builder& b, const OnnxNode& node) {
  const Operand& map = map_input(node);
  if (map.keys->type() != DataType::Int64) {
    invalid("the keys of input {} must be integers", quote(node.input_name(0)));
  }
  const auto type = node.choice<DataType>(
      "cast_to", {{"TO_FLOAT", DataType::Float32}, {"TO_STRING", DataType::String}, {"TO_INT64", DataType::Int64}});
  const Value& keys = map.keys->tensor;
  const Value values = cast_to(b, map, type);
  if (node.string("map_form", "DENSE") == "DENSE") {  // In the order of the keys.
    const Value order = b.apply_many(UniqueDescriptor{}, {b.unsqueeze(keys, Shape{1})})[0];
    return {Operand::of_type(b.with_rank(b.gather(values, order, 0), 2), type)};
  }
  const Value width = b.integers(Shape{node.integer("max_map", 1)});
  const Value is_negative = b.compare(ComparisonOperation::Less, keys, b.scalar_like(keys, 0));
  return {Operand::of_type(
      scattered_row(b, b.select(is_negative, width, b.min(keys, width)), values, node.integer("max_map", 1)), type)};
}

Operands import_zip_map(Builder& b, const OnnxNode& node) {
  Operand maps = Operand::in_float32(feature_rows(b, node, DataType::Float32));
  maps.keys = std::make_shared<Operand>(class_labels(b, node, "classlabels_int64s"));
  if (maps.tensor.extent(1) != maps.keys->tensor.elements()) {
    invalid("{} must have a column for each of the {} labels", node.describe_input(0), maps.keys->tensor.elements());
  }
  return {maps};
}

constexpr std::string_view kDefaultAttributes = "default_int64:int default_string:text";

constexpr Operator kFeatureOperators[] = {
    {"ArrayFeatureExtractor", import_array_feature_extractor, {.inputs = 2, .elements = Elements::Moved}},
    {"Binarizer", import_binarizer, {.attributes = "threshold:float"}},
    {"CastMap",
     import_cast_map,
     {.attributes = "cast_to:string=TO_FLOAT|TO_STRING|TO_INT64 map_form:string=DENSE|SPARSE max_map:int",
      .elements = Elements::Maps}},
    {"CategoryMapper",
     import_category_mapper,
     {.attributes = "cats_int64s:ints cats_strings:texts",
      .shared_attributes = kDefaultAttributes,
      .elements = Elements::Known}},
    {"DictVectorizer",
     import_dict_vectorizer,
     {.attributes = "int64_vocabulary:ints string_vocabulary:texts", .elements = Elements::Maps}},
    {"FeatureVectorizer", import_feature_vectorizer, {.inputs = kAnyNumber, .attributes = "inputdimensions:ints"}},
    {"Imputer",
     import_imputer,
     {.attributes =
          "imputed_value_floats:floats imputed_value_int64s:ints replaced_value_float:float replaced_value_int64:int"}},
    {"LabelEncoder",
     import_label_encoder,
     {.attributes =
          "classes_strings:texts default_float:float default_tensor:tensor keys_floats:floats keys_int64s:ints "
          "keys_strings:texts keys_tensor:tensor values_floats:floats values_int64s:ints values_strings:texts "
          "values_tensor:tensor",
      .shared_attributes = kDefaultAttributes,
      .elements = Elements::Known}},
    {"Normalizer", import_normalizer, {.attributes = "norm:string=MAX|L1|L2"}},
    {"OneHotEncoder",
     import_one_hot_encoder,
     {.attributes = "cats_int64s:ints cats_strings:texts zeros:flag", .elements = Elements::Known}},
    {"Scaler", import_scaler, {.attributes = "offset:floats scale:floats"}},
    {"ZipMap", import_zip_map, {.attributes = "classlabels_int64s:ints classlabels_strings:texts"}},
};

}  // namespace

std::span<const Operator> ml_feature_operators() {
  return kFeatureOperators;
}

}  // namespace tercel::onnx
