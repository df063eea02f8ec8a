#include "photos/run_photos.h"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <map>

#include <fmt/format.h>

#include "input_files.h"
#include "output_file.h"
#include "photos/drawing.h"
#include "photos/formats/photo_file.h"
#include "photos/image_input.h"
#include "photos/photo_list.h"
#include "summary.h"
#include "system/command.h"
#include "text.h"

namespace tercel::cli {
namespace {

namespace fs = std::filesystem;

Image read_photo(const std::string& path) {
  return at_place(path, [&] { return decode_photo(read_whole(path, "the image")); });
}

/// As float32, and as the reals that quantized ones stand for.
TensorMap reals_of(const TensorMap& outputs, const Model& model) {
  TensorMap reals;
  for (const TensorSpec& spec : model.outputs()) {
    const Tensor& output = outputs.at(spec.name);
    const Tensor real = output.cast(DataType::Float32);
    if (const auto& quantization = spec.quantization;
        quantization && quantization->is_per_tensor() && !is_float(output.type())) {
      for (float& value : real.mutable_values<float>()) {
        value = (value - static_cast<float>(quantization->zero_points[0])) * quantization->scales[0];
      }
    }
    reals.set(spec.name, real);
  }
  return reals;
}

struct Answer {
  TensorMap outputs;
  Head head;
  Findings findings;
};

class PhotoRunner {
 public:
  PhotoRunner(const Arguments& arguments, const Model& model, const Session& session)
      : options_(arguments.photo),
        model_(model),
        session_(session),
        metadata_(read_metadata(model, arguments.model)),
        input_(model, arguments, metadata_) {
    if (!options_.labels.empty()) {
      labels_ = {read_text(options_.labels, "the label file"), options_.labels};
    } else if (!metadata_.labels.empty()) {
      labels_ = {metadata_.labels, "the label file in the model"};
    }
  }

  Answer run(const Image& photo) {
    const Frame frame = input_.frame_for(photo);
    if (!head_) {
      head_ = head_of(session_.run(input_.blank(frame)), frame);  // The outputs' shapes tell how to prepare the input.
      tell("note: photos are " + input_.describe(frame, *head_));
    }
    const Head head = *head_;
    session_.reset_state();  // A recurrent model would otherwise see the photos before this one.
    Answer answer{session_.run(input_.tensors_of(photo, frame, head))};
    answer.head = head_of(answer.outputs, frame);
    if (answer.head == Head::Unknown) {
      return answer;
    }
    answer.findings = decode(answer.head, reals_of(answer.outputs, model_), frame, options_.threshold, labels_);
    std::vector<Finding>& list = answer.findings.list;
    if (answer.head == Head::Classes) {
      list.resize(std::min<size_t>(list.size(), options_.top));
    }
    const Fit fit = ImageInput::fit(photo, frame, head);
    for (Finding& found : list) {
      for (size_t side = 0; side < 4; ++side) {
        const auto [start, size, extent] = side % 2 == 0 ? std::array{fit.left, fit.size.width, photo.width}
                                                         : std::array{fit.top, fit.size.height, photo.height};
        const float share = (found.box[side] - static_cast<float>(start)) / static_cast<float>(size);
        found.box[side] = std::round(std::fmin(std::fmax(share, 0.0F), 1.0F) * static_cast<float>(extent));
      }
    }
    return answer;
  }

  void draw(Image photo, const Answer& answer, const std::string& path) const {
    if (answer.head == Head::Unknown) {
      refuse(
          "--draw needs a model that gives classes, boxes or a mask, and this one's outputs have none of their shapes");
    }
    draw_findings(photo, answer.findings, labels_);
    write_file(path, encode_png(photo));
  }

  Json json_of(const std::string& path, const Answer& answer) const {
    if (answer.head == Head::Unknown) {
      return {{"image", path}, {"outputs", json_outputs(answer.outputs)}};
    }
    return {{"image", path}, {kind_of(answer), json_array(answer.findings.list, [&](const Finding& found) {
                                Json entry{{"index", found.index},
                                           {"label", labels_[found.index]},
                                           {answer.head == Head::Mask ? "share" : "score", found.score}};
                                if (kind_of(answer) == "boxes") {
                                  entry["box"] = found.box;
                                }
                                return entry;
                              })}};
  }

  void print(const std::string& path, const Answer& answer) const {
    if (answer.head == Head::Unknown) {
      return print_summaries(answer.outputs);
    }
    Table rows;
    for (const Finding& found : answer.findings.list) {
      rows.push_back({fmt::format("{:.3f}", found.score), labels_[found.index],
                      kind_of(answer) == "boxes"  ? fmt::format("[{:.0f}]", fmt::join(found.box, ", "))
                      : answer.head == Head::Mask ? "of the pixels"
                                                  : ""});
    }
    print_table(path, rows.empty() ? Table{{"nothing has a score above --threshold"}} : rows);
  }

 private:
  static std::string kind_of(const Answer& answer) {
    return answer.head == Head::Classes ? "classes" : answer.head == Head::Mask ? "mask" : "boxes";
  }

  const PhotoArguments& options_;
  const Model& model_;
  const Session& session_;
  ImageMetadata metadata_;
  ImageInput input_;
  Labels labels_;
  std::optional<Head> head_;
};

/// A progress line, which stays at the bottom of the terminal while this lives.
class ProgressBar {
 public:
  ProgressBar(size_t done, size_t count) {
    constexpr size_t kWidth = 30;
    if (is_shown_) {
      fmt::print(stderr, "[{:{}}] {} of {}\r", std::string(kWidth * done / count, '#'), kWidth, done, count);
    }
  }
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;

  ~ProgressBar() {
    if (is_shown_) {
      std::fputs("\33[2K", stderr);
    }
  }

 private:
  bool is_shown_ = is_terminal(stderr);
};

ExitStatus run_many(PhotoRunner& runner, const PhotoList& list, const Arguments& arguments) {
  if (!arguments.output.empty()) {
    refuse("--output holds the results of one photo; for several, take the JSON lines");
  }
  const fs::path pictures = arguments.photo.draw;
  if (!pictures.empty()) {
    make_output_folder(pictures);
  }
  std::map<std::string, int> namesakes;
  for (const std::string& path : list.left_out) {
    tell("note: " + path + (is_folder(path) ? " is a folder" : " is not a photo") + ", and is left out");
  }
  const std::vector<std::string>& photos = list.photos;
  size_t failures = 0;
  for (const std::string& path : photos) {
    Json line;
    {
      const ProgressBar progress(&path - photos.data(), photos.size());
      std::optional<Image> photo;
      try {
        photo = read_photo(path);
      } catch (const Error& error) {
        line = {{"image", path}, {"error", error.what()}};
      }
      if (photo) {
        const Answer answer = runner.run(*photo);
        line = runner.json_of(path, answer);
        if (!pictures.empty()) {
          const std::string name = fs::path(path).filename().string();
          const int count = ++namesakes[name];  // Photos from different folders may share a name.
          runner.draw(std::move(*photo), answer,
                      (pictures / (count == 1 ? name + ".png" : fmt::format("{}.{}.png", name, count))).string());
        }
      }
    }
    print_json(line, -1);
    if (line.contains("error")) {
      ++failures;
      tell("error: " + line["error"].get<std::string>());
    }
  }
  return failures > 0 ? kSomeImagesFailed : kSuccess;
}

}  // namespace

ExitStatus run_photos(const Arguments& arguments, const Model& model, const Session& session) {
  const PhotoList list = list_photos(arguments.inputs);
  PhotoRunner runner(arguments, model, session);
  const std::string& path = arguments.inputs.front();
  if (arguments.inputs.size() > 1 || is_folder(path)) {
    return run_many(runner, list, arguments);
  }
  if (const std::string kind = extension_of(arguments.photo.draw); kind != ".png" && is_photo_extension(kind)) {
    refuse(arguments.photo.draw + ": --draw writes a PNG image; name a .png file");
  }
  const Image photo = read_photo(path);
  const Answer answer = runner.run(photo);
  if (!arguments.photo.draw.empty()) {
    runner.draw(photo, answer, arguments.photo.draw);
  }
  if (!arguments.output.empty()) {
    write_outputs(arguments.output, answer.outputs);
  }
  arguments.json ? print_json(runner.json_of(path, answer)) : runner.print(path, answer);
  return kSuccess;
}

}  // namespace tercel::cli
