#include "model_files.h"

#include <array>

// Otherwise the header's conversions of strings need FlatBuffers' compiled library.
#define FLATBUFFERS_LOCALE_INDEPENDENT 0
#include <flatbuffers/flexbuffers.h>
#include <protozero/pbf_writer.hpp>
#include <tflite/schema_generated.h>

namespace tercel::api_tests {
namespace {

using protozero::pbf_writer;
using namespace tflite::schema;

constexpr int kOnnxFloat = 1;
constexpr int kOnnxInt64 = 7;

void add_port(pbf_writer& graph, uint32_t field, const char* name, int type) {
  pbf_writer port(graph, field);
  port.add_string(1, name);
  pbf_writer any_type(port, 2);
  pbf_writer(any_type, 1).add_int32(1, type);
}

template <typename Fill>
void add_attribute(pbf_writer& node, const char* name, int kind, Fill fill) {
  pbf_writer attribute(node, 5);
  attribute.add_string(1, name);
  attribute.add_int32(20, kind);
  fill(attribute);
}

void add_repeat_node(pbf_writer& graph, bool has_type_attribute) {
  pbf_writer node(graph, 1);
  for (const char* input : {"x", "", "count"}) {
    node.add_string(1, input);
  }
  node.add_string(2, "y");
  node.add_string(4, "Repeat");
  node.add_string(7, "com.example");
  add_attribute(node, "gain", 1, [](pbf_writer& value) { value.add_float(2, 0.5F); });
  add_attribute(node, "shift", 2, [](pbf_writer& value) { value.add_int64(3, 3); });
  add_attribute(node, "mode", 3, [](pbf_writer& value) { value.add_string(4, "edge"); });
  add_attribute(node, "taps", 7, [](pbf_writer& value) {
    value.add_int64(8, 1);
    value.add_int64(8, 2);
  });
  if (has_type_attribute) {
    add_attribute(node, "like", 13, [](pbf_writer& value) { value.add_string(14, ""); });
  }
  add_attribute(node, "table", 4, [](pbf_writer& value) {
    pbf_writer tensor(value, 5);
    tensor.add_int64(1, 2);
    tensor.add_int32(2, kOnnxFloat);
    const std::array<float, 2> values{7, 8};
    tensor.add_packed_float(4, values.begin(), values.end());
  });
}

class TfliteFile {
 public:
  /// A vector of any length.
  void add_tensor(const char* name, TensorType type, float scale = 0, int64_t zero_point = 0) {
    const auto quantization = CreateQuantizationParameters(file_, list<float>({scale}), list<int64_t>({zero_point}));
    tensors_.push_back(
        CreateTensor(file_, list({1}), type, 0, file_.CreateString(name), quantization, false, 0, list({-1})));
  }

  /// Of the tensors added since the last one, and one operator, which writes tensor 0 from the others.
  void add_subgraph(BuiltinOperator code, std::vector<int32_t> operands, const std::vector<uint8_t>& options = {}) {
    const auto step =
        CreateOperator(file_, codes_.size(), list(operands), list({0}), BuiltinOptions::NONE, 0, list(options));
    codes_.push_back(CreateOperatorCode(file_, 0, file_.CreateString("Repeat"), /*version=*/1, code));
    std::erase(operands, -1);
    subgraphs_.push_back(CreateSubGraph(file_, list(tensors_), list(operands), list({0}), list<>(std::vector{step})));
    tensors_.clear();
  }

  /// For the last subgraph.
  void add_signature(const char* key) {
    const auto names = [&](const char* name, uint32_t index) {
      return list(std::vector{CreateTensorMapDirect(file_, name, index)});
    };
    signatures_.push_back(
        CreateSignatureDef(file_, names("x", 1), names("y", 0), file_.CreateString(key), subgraphs_.size() - 1));
  }

  std::string finish() {
    FinishModelBuffer(file_, CreateModel(file_, 3, list(codes_), list(subgraphs_), 0, 0, 0, list(signatures_)));
    return {reinterpret_cast<const char*>(file_.GetBufferPointer()), file_.GetSize()};
  }

 private:
  template <typename T = int32_t>
  flatbuffers::Offset<flatbuffers::Vector<T>> list(const std::vector<T>& items) {
    return file_.CreateVector(items);
  }

  flatbuffers::FlatBufferBuilder file_;
  std::vector<flatbuffers::Offset<tflite::schema::Tensor>> tensors_;
  std::vector<flatbuffers::Offset<OperatorCode>> codes_;
  std::vector<flatbuffers::Offset<SubGraph>> subgraphs_;
  std::vector<flatbuffers::Offset<SignatureDef>> signatures_;
};

}  // namespace

std::string onnx_with_repeat(bool has_type_attribute) {
  std::string file;
  pbf_writer model(file);
  model.add_int64(1, 8);
  {
    pbf_writer graph(model, 7);
    add_repeat_node(graph, has_type_attribute);
    add_port(graph, 11, "x", kOnnxFloat);
    add_port(graph, 11, "count", kOnnxInt64);
    add_port(graph, 12, "y", kOnnxFloat);
  }
  pbf_writer(model, 8).add_int64(2, 17);
  return file;
}

std::string tflite_with_repeat(bool quantized) {
  flexbuffers::Builder options;
  options.Map([&] {
    options.Float("gain", 0.5F);
    options.Int("shift", 3);
    options.String("mode", "edge");
    options.Vector("taps", [&] {
      options.Int(1);
      options.Int(2);
    });
  });
  options.Finish();

  TfliteFile file;
  const TensorType type = quantized ? TensorType::INT8 : TensorType::FLOAT32;
  file.add_tensor("y", type, 0.25F, 10);
  file.add_tensor("x", type, 0.5F);
  file.add_tensor("count", TensorType::INT64);
  file.add_subgraph(BuiltinOperator::CUSTOM, {1, -1, 2}, options.GetBuffer());
  return file.finish();
}

std::string tflite_with_signatures() {
  TfliteFile file;
  for (const auto& [key, code] : {std::pair("negate", BuiltinOperator::NEG), {"square", BuiltinOperator::SQUARE}}) {
    file.add_tensor("result:0", TensorType::FLOAT32);
    file.add_tensor("argument:0", TensorType::FLOAT32);
    file.add_subgraph(code, {1});
    file.add_signature(key);
  }
  return file.finish();
}

}  // namespace tercel::api_tests
