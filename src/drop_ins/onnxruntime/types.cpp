#include "drop_ins/onnxruntime/types.h"

#include "drop_ins/onnxruntime/entry.h"

namespace tercel::ort {
namespace {

constexpr std::pair<OrtElementType, DataType> kElementTypes[] = {
    {1, DataType::Float32},         {2, DataType::UInt8},       {3, DataType::Int8},
    {4, DataType::UInt16},          {5, DataType::Int16},       {6, DataType::Int32},
    {7, DataType::Int64},           {8, DataType::String},      {9, DataType::Bool},
    {10, DataType::Float16},        {11, DataType::Float64},    {12, DataType::UInt32},
    {13, DataType::UInt64},         {16, DataType::BFloat16},   {17, DataType::Float8E4M3FN},
    {18, DataType::Float8E4M3FNUZ}, {19, DataType::Float8E5M2}, {20, DataType::Float8E5M2FNUZ}};

OrtTypeInfo containing(OrtValueKind kind, OrtTypeInfo contained, OrtElementType key_type = 0) {
  return {.kind = kind, .key_type = key_type, .contained = std::make_shared<OrtTypeInfo>(std::move(contained))};
}

const OrtTypeInfo* if_kind(const OrtTypeInfo& type, OrtValueKind kind) {
  return type.kind == kind ? &type : nullptr;
}

OrtTypeInfo* copy_contained(const OrtTypeInfo& type) {
  return new OrtTypeInfo(*not_null(type.contained.get(), "what this type contains"));
}

Shape extents_of(const OrtTensorTypeAndShapeInfo& info) {
  return info.shape.value_or(Shape());
}

}  // namespace

DataType data_type_of(OrtElementType code) {
  const auto* found = std::ranges::find(kElementTypes, code, &std::pair<OrtElementType, DataType>::first);
  if (found == std::end(kElementTypes)) {
    unsupported("Tercel's libonnxruntime has no tensors of element type {}", code);
  }
  return found->second;
}

OrtElementType element_type_of(DataType type) {
  const auto* found = std::ranges::find(kElementTypes, type, &std::pair<OrtElementType, DataType>::second);
  if (found == std::end(kElementTypes)) {
    unsupported("Tercel's libonnxruntime has no tensors of {}", to_string(type));
  }
  return found->first;
}

OrtTypeInfo type_of(const TensorSpec& spec) {
  OrtTypeInfo type{.tensor = {element_type_of(spec.type), spec.shape, spec.axis_names}};
  if (spec.container == Container::Map || spec.container == Container::SequenceOfMaps) {
    type = containing(OrtValueKind::Map, {.tensor = {type.tensor.element_type}}, element_type_of(spec.key_type));
  }
  if (spec.container == Container::Sequence || spec.container == Container::SequenceOfMaps) {
    type = containing(OrtValueKind::Sequence, type);
  }
  return spec.is_optional ? containing(OrtValueKind::Optional, type) : type;
}

OrtTypeInfo type_of(const Tensor& value) {
  if (value.type() == DataType::Map) {
    return containing(OrtValueKind::Map, {.tensor = {element_type_of(value.mapped().type())}},
                      element_type_of(value.keys().type()));
  }
  if (value.type() == DataType::Sequence) {
    OrtTypeInfo item = value.items().empty() ? OrtTypeInfo() : type_of(value.items().front());
    item.tensor.shape.reset();
    return containing(OrtValueKind::Sequence, item);
  }
  return {.tensor = {element_type_of(value.type()), value.shape()}};
}

std::vector<Entry> type_entries() {
  using Type = OrtTypeInfo;
  using Info = OrtTensorTypeAndShapeInfo;
  using enum OrtValueKind;
  return {
      entry<"GetOnnxTypeFromTypeInfo">([](const Type& type, OrtValueKind& kind) { kind = type.kind; }),
      entry<"CastTypeInfoToTensorInfo">(
          [](const Type& type, const Info*& info) { info = type.kind == Tensor ? &type.tensor : nullptr; }),
      entry<"CastTypeInfoToMapTypeInfo">([](const Type& type, const Type*& cast) { cast = if_kind(type, Map); }),
      entry<"CastTypeInfoToSequenceTypeInfo">(
          [](const Type& type, const Type*& cast) { cast = if_kind(type, Sequence); }),
      entry<"CastTypeInfoToOptionalTypeInfo">(
          [](const Type& type, const Type*& cast) { cast = if_kind(type, Optional); }),
      entry<"GetMapKeyType">([](const Type& map, OrtElementType& key) { key = map.key_type; }),
      entry<"GetMapValueType">([](const Type& map, Type*& made) { made = copy_contained(map); }),
      entry<"GetSequenceElementType">([](const Type& sequence, Type*& made) { made = copy_contained(sequence); }),
      entry<"GetOptionalContainedTypeInfo">([](const Type& optional, Type*& made) { made = copy_contained(optional); }),
      release_entry<"ReleaseTypeInfo", Type>(),
      release_entry<"ReleaseMapTypeInfo", Type>(),
      release_entry<"ReleaseSequenceTypeInfo", Type>(),

      entry<"CreateTensorTypeAndShapeInfo">([](Info*& made) { made = new Info(); }),
      release_entry<"ReleaseTensorTypeAndShapeInfo", Info>(),
      entry<"SetTensorElementType">([](Info& info, OrtElementType type) { info.element_type = type; }),
      entry<"GetTensorElementType">([](const Info& info, OrtElementType& type) { type = info.element_type; }),
      entry<"SetDimensions">([](Info& info, const int64_t* extents, size_t rank) {
        info.shape = Shape(array_of(extents, rank, "the shape"));
      }),
      entry<"SetSymbolicDimensions">([](Info& info, const char* const* names, size_t rank) {
        info.axis_names.clear();
        for (const char* name : array_of(names, rank, "the list of names")) {
          info.axis_names.emplace_back(not_null(name, "a name"));
        }
      }),
      plain_entry<"TensorTypeAndShape_HasShape">([](const Info* info) { return info != nullptr && info->shape; }),
      entry<"GetDimensionsCount">([](const Info& info, size_t& rank) { rank = extents_of(info).size(); }),
      // As in ONNX Runtime, these two fill as much as there is room for.
      entry<"GetDimensions">([](const Info& info, int64_t* extents, size_t room) {
        const Shape shape = extents_of(info);
        std::copy_n(shape.begin(), std::min(room, shape.size()), array_of(extents, room, "the buffer").begin());
      }),
      entry<"GetSymbolicDimensions">([](const Info& info, const char** names, size_t room) {
        for (size_t axis = 0; axis < std::min(room, extents_of(info).size()); ++axis) {
          not_null(names, "the buffer")[axis] = axis < info.axis_names.size() ? info.axis_names[axis].c_str() : "";
        }
      }),
      entry<"GetTensorShapeElementCount">([](const Info& info, size_t& count) {
        const Shape shape = extents_of(info);
        const bool is_known = std::ranges::none_of(shape, [](int64_t extent) { return extent < 0; });
        count = static_cast<size_t>(is_known ? element_count(shape) : -1);
      }),
  };
}

}  // namespace tercel::ort
