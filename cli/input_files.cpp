#include "input_files.h"

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <iterator>
#include <memory>
#include <optional>

#include "npy.h"
#include "npz.h"
#include "text.h"

namespace tercel::cli {
namespace {

struct InputFile {
  std::optional<std::string> name;
  std::string path;
};

/// Names and paths may both contain '=', so the split is the first that leaves a file which exists.
InputFile split_argument(const std::string& argument) {
  InputFile file{.path = argument};
  std::error_code ignored;
  for (size_t split = argument.find('='); split != std::string::npos && !std::filesystem::exists(file.path, ignored);
       split = argument.find('=', split + 1)) {
    file = {argument.substr(0, split), argument.substr(split + 1)};
  }
  return file;
}

using File = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

File open_file(const std::string& path, const std::string& what) {
  File file(std::fopen(path.c_str(), "rb"), std::fclose);
  if (!file) {
    throw_file_error(path, "open " + what);
  }
  return file;
}

ByteSource source_of(const File& file, const std::string& path, const std::string& what) {
  return [stream = file.get(), path, what](char* buffer, size_t capacity) {
    const size_t count = std::fread(buffer, 1, capacity, stream);
    if (std::ferror(stream) != 0) {
      throw_file_error(path, "read " + what);
    }
    return count;
  };
}

TensorMap read_file(const Model& model, const InputFile& input) {
  const File file = open_file(input.path, "the input file");
  const ByteSource source = source_of(file, input.path, "the input file");
  const std::string magic = read_up_to(source, kNpyMagic.size());
  if (magic == kNpyMagic) {
    const std::string name = input.name ? *input.name : only_input(model, input.path, "--input NAME=" + input.path);
    return {{name, at_place(input.path, [&] { return read_npy(source); })}};
  }
  if (!magic.starts_with("PK\3\4") && !magic.starts_with("PK\5\6")) {
    refuse(input.path + ": not a NumPy file: " + describe_start(magic + read_up_to(source, 26)) +
           "; give a file from numpy.save (.npy) or numpy.savez (.npz)");
  }
  if (input.name) {
    refuse(input.path + ": an .npz file names its own arrays; give it as --input " + input.path);
  }
  std::vector<std::string> names;
  for (const auto* specs : {&model.inputs(), &model.optional_inputs()}) {
    std::ranges::transform(*specs, std::back_inserter(names), &TensorSpec::name);
  }
  return at_place(input.path, [&] { return read_npz(read_up_to(source, SIZE_MAX, magic), names); });
}

}  // namespace

std::string read_whole(const std::string& path, const std::string& what) {
  const File file = open_file(path, what);
  return read_up_to(source_of(file, path, what), SIZE_MAX);
}

std::string read_text(const std::string& path, const std::string& what) {
  const std::string bytes = read_whole(path, what);
  if (bytes.find('\0') != std::string::npos) {
    refuse(path + ": " + what + " is not UTF-8 text; if it is UTF-16, save it as UTF-8");
  }
  return bytes.substr(bytes.starts_with("\xEF\xBB\xBF") ? 3 : 0);
}

std::string describe_inputs(const Model& model) {
  std::vector<std::string> names;
  for (const TensorSpec& input : model.inputs()) {
    names.push_back(quote(input.name));
  }
  return names.empty() ? "no inputs" : (names.size() == 1 ? "the input " : "the inputs ") + join(names, ", ");
}

std::string only_input(const Model& model, const std::string& value, const std::string& named_form) {
  if (model.inputs().size() != 1) {
    refuse(value + ": the model has " + describe_inputs(model) + "; say which this is for, as " + named_form);
  }
  return model.inputs().front().name;
}

TensorMap read_inputs(const Model& model, const std::vector<std::string>& arguments) {
  TensorMap inputs;
  for (const std::string& argument : arguments) {
    for (const NamedTensor& array : read_file(model, split_argument(argument))) {
      if (inputs.find(array.name) != nullptr) {
        refuse(argument + ": input " + quote(array.name) + " was already given; give each input once");
      }
      inputs.set(array.name, array.tensor);
    }
  }
  return inputs;
}

}  // namespace tercel::cli
