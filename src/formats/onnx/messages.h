#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "formats/onnx/stored_tensor.h"
#include "tercel/model.h"

// The parts of onnx.proto that Tercel reads, under the same names. The string_views point into the file's outline: the
// in-memory copy of everything in the file but its weights.

namespace tercel::onnx {

struct GraphProto;

struct AttributeProto {
  std::string_view name;
  std::string_view reference;  ///< ref_attr_name. In a function: the caller's attribute that gives the value.

  /// Empty for the kinds that no importer reads.
  std::variant<std::monostate, int64_t, float, std::string_view, std::vector<int64_t>, std::vector<float>,
               std::vector<std::string_view>, StoredTensor, std::shared_ptr<const GraphProto>>
      value;
};

struct NodeProto {
  std::string_view name;
  std::string_view op_type;
  std::string_view domain;  ///< Empty for the standard operators.
  std::string_view overload;
  std::vector<std::string_view> inputs;  ///< An empty name is an absent input or output.
  std::vector<std::string_view> outputs;
  std::vector<AttributeProto> attributes;
};

struct ValueInfoProto {
  std::string_view name;
  TensorSpec spec;
  bool has_type = false;
  std::string foreign_type;  ///< What it is, if Tercel cannot take or give it: "sparse", say.
};

struct GraphProto {
  std::string_view name;
  std::string_view doc_string;
  std::vector<NodeProto> nodes;
  std::vector<StoredTensor> initializers;
  std::vector<ValueInfoProto> inputs;
  std::vector<ValueInfoProto> outputs;
};

/// The version that is imported of each domain.
using Opsets = std::map<std::string_view, int64_t>;

struct FunctionProto {
  std::string_view domain;
  std::string_view overload;
  GraphProto body;  ///< Has the function's name.
  std::vector<AttributeProto> defaults;
  std::set<std::string_view> attribute_names;  ///< With and without a default.
  Opsets opsets;
};

struct ModelProto {
  int64_t ir_version = 0;
  std::optional<int64_t> model_version;
  std::string_view producer_name;
  std::string_view producer_version;
  std::string_view domain;
  std::string_view doc_string;
  Opsets opsets;
  GraphProto graph;
  std::vector<FunctionProto> functions;
  std::map<std::string, std::string> metadata;
  std::shared_ptr<StringTable> strings;  ///< Those of its tensors. Linking adds those of its attributes.
};

ModelProto read_model(const std::shared_ptr<const ModelFile>& file);

}  // namespace tercel::onnx
