#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>

namespace tercel {

/// The C API has the same numbers, so a new type goes last.
enum class DataType : uint8_t {
  Float32,
  Float16,
  BFloat16,
  Float64,
  Int8,
  UInt8,
  Int16,
  UInt16,
  Int32,
  UInt32,
  Int64,
  UInt64,
  Bool,

  // The edge types. A model may take and give these, but no operation computes on them: a session converts them.
  String,
  Float8E4M3FN,  ///< This and the others of 8 bits or fewer have one element in the low bits of each byte.
  Float8E4M3FNUZ,
  Float8E5M2,
  Float8E5M2FNUZ,
  Float8E8M0,
  Float6E2M3,
  Float6E3M2,
  Float4E2M1,
  Int4,
  UInt4,
  Int2,
  UInt2,
  Sequence,  ///< Its elements are tensors.
  Map,       ///< Its elements are pairs of a key and a value.
};

/// The bits of an IEEE half-precision number.
struct Float16 {
  uint16_t bits;
};

/// The upper half of a float's bits.
struct BFloat16 {
  uint16_t bits;
};

enum class NumberKind : uint8_t { Float, Signed, Unsigned, Bool, NarrowFloat, NarrowInteger, Object };

struct DataTypeTraits {
  DataType type;
  std::string_view name;  ///< NumPy's, or that of the package ml_dtypes.
  NumberKind kind;
  size_t size;  ///< In bytes. 0 for an object.
};

namespace detail {

/// A row of the table, which also carries the C++ type of an element.
template <typename Element>
struct DataTypeRow : DataTypeTraits {
  constexpr DataTypeRow(DataType data_type, std::string_view type_name, NumberKind number_kind)
      : DataTypeTraits{data_type, type_name, number_kind, sizeof(Element)} {}
};

/// The table of element types. All else that is known of a type follows from its row.
template <typename Function>
constexpr decltype(auto) with_data_type_rows(const Function& function) {
  using enum NumberKind;
  return function(
      DataTypeRow<float>(DataType::Float32, "float32", Float),
      DataTypeRow<Float16>(DataType::Float16, "float16", Float),
      DataTypeRow<BFloat16>(DataType::BFloat16, "bfloat16", Float),
      DataTypeRow<double>(DataType::Float64, "float64", Float), DataTypeRow<int8_t>(DataType::Int8, "int8", Signed),
      DataTypeRow<uint8_t>(DataType::UInt8, "uint8", Unsigned), DataTypeRow<int16_t>(DataType::Int16, "int16", Signed),
      DataTypeRow<uint16_t>(DataType::UInt16, "uint16", Unsigned),
      DataTypeRow<int32_t>(DataType::Int32, "int32", Signed),
      DataTypeRow<uint32_t>(DataType::UInt32, "uint32", Unsigned),
      DataTypeRow<int64_t>(DataType::Int64, "int64", Signed),
      DataTypeRow<uint64_t>(DataType::UInt64, "uint64", Unsigned), DataTypeRow<bool>(DataType::Bool, "bool", Bool));
}

template <typename T>
constexpr DataType data_type_of() {
  return with_data_type_rows([]<typename... Elements>(DataTypeRow<Elements>... rows) {
    static_assert((std::is_same_v<T, Elements> || ...), "not the element type of any DataType");
    DataType found{};
    ((found = std::is_same_v<T, Elements> ? rows.type : found), ...);
    return found;
  });
}

}  // namespace detail

/// The traits of the types that operations compute on, each at the position of its number.
inline constexpr auto kDataTypes = detail::with_data_type_rows([](auto... rows) {
  std::array<DataTypeTraits, sizeof...(rows)> table{};
  ((table[static_cast<size_t>(rows.type)] = rows), ...);
  return table;
});

/// Those of the edge types, whose numbers follow.
inline constexpr auto kEdgeTypes = std::to_array<DataTypeTraits>({
    {DataType::String, "string", NumberKind::Object, 0},
    {DataType::Float8E4M3FN, "float8_e4m3fn", NumberKind::NarrowFloat, 1},
    {DataType::Float8E4M3FNUZ, "float8_e4m3fnuz", NumberKind::NarrowFloat, 1},
    {DataType::Float8E5M2, "float8_e5m2", NumberKind::NarrowFloat, 1},
    {DataType::Float8E5M2FNUZ, "float8_e5m2fnuz", NumberKind::NarrowFloat, 1},
    {DataType::Float8E8M0, "float8_e8m0fnu", NumberKind::NarrowFloat, 1},
    {DataType::Float6E2M3, "float6_e2m3fn", NumberKind::NarrowFloat, 1},
    {DataType::Float6E3M2, "float6_e3m2fn", NumberKind::NarrowFloat, 1},
    {DataType::Float4E2M1, "float4_e2m1fn", NumberKind::NarrowFloat, 1},
    {DataType::Int4, "int4", NumberKind::NarrowInteger, 1},
    {DataType::UInt4, "uint4", NumberKind::NarrowInteger, 1},
    {DataType::Int2, "int2", NumberKind::NarrowInteger, 1},
    {DataType::UInt2, "uint2", NumberKind::NarrowInteger, 1},
    {DataType::Sequence, "sequence", NumberKind::Object, 0},
    {DataType::Map, "map", NumberKind::Object, 0},
});

constexpr bool is_edge_type(DataType type) {
  return static_cast<size_t>(type) >= kDataTypes.size();
}

constexpr const DataTypeTraits& traits_of(DataType type) {
  const auto number = static_cast<size_t>(type);
  return is_edge_type(type) ? kEdgeTypes.at(number - kDataTypes.size()) : kDataTypes[number];
}

constexpr size_t size_of(DataType type) {
  return traits_of(type).size;
}

/// NumPy's name for the type, such as "float32".
constexpr std::string_view to_string(DataType type) {
  return traits_of(type).name;
}

constexpr bool is_float(DataType type) {
  return traits_of(type).kind == NumberKind::Float;
}

constexpr bool is_integer(DataType type) {
  return traits_of(type).kind == NumberKind::Signed || traits_of(type).kind == NumberKind::Unsigned;
}

/// Whether it is one of the edge types that are numbers.
constexpr bool is_narrow(DataType type) {
  return traits_of(type).kind == NumberKind::NarrowFloat || traits_of(type).kind == NumberKind::NarrowInteger;
}

/// The type that stands in for a narrow one: it holds all its values, and operations compute on it. Any other type is
/// returned as it is.
constexpr DataType widened_type(DataType type) {
  if (!is_narrow(type)) {
    return type;
  }
  return traits_of(type).kind == NumberKind::NarrowFloat    ? DataType::Float32
         : type == DataType::Int4 || type == DataType::Int2 ? DataType::Int8
                                                            : DataType::UInt8;
}

template <typename T>
inline constexpr DataType kDataTypeOf = detail::data_type_of<std::remove_const_t<T>>();

}  // namespace tercel
