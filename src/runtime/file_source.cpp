#include "runtime/file_source.h"

#include <algorithm>
#include <array>
#include <string_view>

#include "core/errors.h"
#include "formats/onnx/onnx_model.h"
#include "formats/onnx/weight_ranges.h"
#include "formats/tflite/tflite_model.h"
#include "formats/tflite/weight_ranges.h"

namespace tercel {
namespace {

/// Files that people get in place of a model, by how they start.
struct Impostor {
  std::string_view start;
  std::string_view explanation;
};

constexpr std::array kImpostors{
    Impostor{"version https://git-lfs", "a Git LFS pointer, not the model itself; fetch it with 'git lfs pull'"},
    Impostor{"<", "an HTML or XML page; download the .onnx or .tflite file itself, not the page that shows it"},
    Impostor{"{", "JSON text; an .onnx or .tflite file is needed"},
    Impostor{"PK\x03\x04",
             "a zip archive, as MediaPipe's .task bundles and PyTorch and Keras checkpoints are; extract or export an "
             ".onnx or .tflite file"},
    Impostor{"\x1F\x8B", "compressed with gzip; unpack the .onnx or .tflite file first"},
    Impostor{"\x89HDF", "an HDF5 file, as Keras saves; export it to .onnx or .tflite"},
    Impostor{"\x93NUMPY", "a NumPy array; an .onnx or .tflite file is needed"},
};

std::unique_ptr<IModelSource> parse_any_format(const std::shared_ptr<ModelFile>& file,
                                               const std::vector<CustomOperator>& operators) {
  const std::span<const std::byte> bytes = file->peek({0, 256});
  if (bytes.empty()) {
    invalid("the file is empty; an .onnx or .tflite model is needed");
  }
  if (tflite::looks_like_model(bytes)) {
    file->complete_outline(tflite::find_weights(*file));
    return tflite::parse_model(file, operators);
  }
  const std::string_view head(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  // A FlatBuffers file has its identifier after the four bytes of its root's offset.
  if (head.size() >= 8 && head.substr(4, 4) == "ORTM") {
    invalid("this is an .ort file, ONNX Runtime's own format; use the .onnx file that it was converted from");
  }
  // Text may follow blanks or a byte order mark, and MediaPipe aligns its bundles with zeros.
  using std::string_view_literals::operator""sv;
  const size_t blanks = std::min(head.find_first_not_of("\0 \t\r\n\xEF\xBB\xBF"sv), head.size());
  for (const Impostor& impostor : kImpostors) {
    if (head.substr(blanks).starts_with(impostor.start)) {
      invalid("this is {}", impostor.explanation);
    }
  }
  if (std::vector<FileRange> weights = onnx::find_weights(*file); onnx::looks_like_model(file->outline())) {
    file->complete_outline(std::move(weights));
    return onnx::parse_model(file, operators);
  }
  invalid("this is neither an ONNX nor a TFLite model: it starts with {}", quote(head.substr(0, 16)));
}

}  // namespace

std::unique_ptr<FileSource> FileSource::parse(const std::shared_ptr<ModelFile>& file,
                                              const std::vector<CustomOperator>& operators) {
  return std::make_unique<FileSource>(file, parse_any_format(file, operators));
}

FileSource::FileSource(std::shared_ptr<const ModelFile> file, std::unique_ptr<IModelSource> parsed)
    : file_(std::move(file)), parsed_(std::move(parsed)) {}

std::vector<Value> FileSource::import(Builder& builder, std::vector<Value> inputs) const {
  return parsed_->import(builder, std::move(inputs));
}

std::vector<GrowingValue> FileSource::import_growing(Builder& builder, std::vector<GrowingValue> inputs,
                                                     const LengthRange& range, const Value& length) const {
  return parsed_->import_growing(builder, std::move(inputs), range, length);
}

std::unique_ptr<IModelSource> FileSource::signature(size_t index) const {
  return std::make_unique<FileSource>(file_, parsed_->signature(index));
}

}  // namespace tercel
