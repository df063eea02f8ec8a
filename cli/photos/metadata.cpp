#include "photos/metadata.h"

#include "input_files.h"
#include "metadata_generated.h"
#include "text.h"
#include "zip_archive.h"

namespace tercel::cli {
namespace {

constexpr int8_t kAxisLabels = 2;
constexpr int8_t kValueLabels = 3;
constexpr size_t kLongestLabelFile = size_t{16} << 20;

template <typename T>
auto items_of(const flatbuffers::Vector<T>* list) {
  using Items = std::vector<typename flatbuffers::Vector<T>::return_type>;
  return list != nullptr ? Items(list->begin(), list->end()) : Items();
}

/// The model's file ends with a zip archive of the files that its metadata names. Empty, with a note, if it is not
/// there.
std::string packed_labels(const std::string& path, const std::string& name) {
  std::string labels;
  try {
    const std::string wanted = name_as_read(name);
    read_zip(read_whole(path, "the model"), [&](const std::string& member, const ByteSource& contents) {
      if (member == wanted) {
        labels = read_up_to(contents, kLongestLabelFile + 1);
      }
    });
    if (labels.empty() || labels.size() > kLongestLabelFile) {
      refuse("it is missing, empty, or over " + format_bytes(kLongestLabelFile));
    }
  } catch (const Error& error) {
    tell("note: the model's label file " + quote(name) + " is not used: " + error.what());
    return {};
  }
  return labels;
}

}  // namespace

ImageMetadata read_metadata(const Model& model, const std::string& path) {
  ImageMetadata found;
  const auto entry = model.metadata().find("TFLITE_METADATA");
  if (entry == model.metadata().end()) {
    return found;
  }
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(entry->second.data()), entry->second.size());
  if (!metadata::VerifyModelMetadataBuffer(verifier)) {
    tell("note: the model's metadata is damaged, and is not used");
    return found;
  }
  const auto subgraphs = items_of(metadata::GetModelMetadata(entry->second.data())->subgraph_metadata());
  if (subgraphs.empty()) {
    return found;
  }
  for (const auto* input : items_of(subgraphs[0]->input_tensor_metadata())) {
    for (const auto* unit : items_of(input->process_units())) {
      if (const auto* normalization = unit->options_as_NormalizationOptions()) {
        found.mean = items_of(normalization->mean());
        found.deviation = items_of(normalization->std());
      }
    }
  }
  for (const auto* output : items_of(subgraphs[0]->output_tensor_metadata())) {
    for (const auto* file : items_of(output->associated_files())) {
      if ((file->type() == kAxisLabels || file->type() == kValueLabels) && file->name() != nullptr &&
          found.labels.empty()) {
        found.labels = packed_labels(path, file->name()->c_str());
      }
    }
  }
  return found;
}

}  // namespace tercel::cli
