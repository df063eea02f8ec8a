#include "photos/photo_list.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <set>

#include "photos/formats/photo_file.h"
#include "text.h"

namespace tercel::cli {
namespace {

namespace fs = std::filesystem;

bool starts_as_photo(const fs::path& path) {
  // Looking into a pipe would use up its start.
  if (std::error_code missing; !fs::is_regular_file(path, missing)) {
    return false;
  }
  std::string start(kPhotoSignatureSize, '\0');
  start.resize(std::ifstream(path, std::ios::binary).read(start.data(), std::ssize(start)).gcount());
  return has_photo_signature(start);
}

bool is_photo_in_folder(const fs::path& path) {
  // A pipe may never end. macOS keeps the attributes of "a.jpg" in a hidden "._a.jpg".
  std::error_code missing;
  const bool is_named_as_photo = is_photo_extension(extension_of(path)) && !path.filename().string().starts_with('.') &&
                                 !fs::is_other(path, missing) && !fs::is_directory(path, missing);
  return is_named_as_photo || starts_as_photo(path);
}

}  // namespace

bool is_folder(const std::string& path) {
  std::error_code missing;
  return fs::is_directory(path, missing);
}

bool names_photos(const std::vector<std::string>& inputs) {
  return !inputs.empty() && std::ranges::all_of(inputs, [](const std::string& path) {
    return is_folder(path) || is_photo_extension(extension_of(path)) || starts_as_photo(path);
  });
}

PhotoList list_photos(const std::vector<std::string>& inputs) {
  PhotoList list;
  for (const std::string& input : inputs) {
    if (!is_folder(input)) {
      list.photos.push_back(input);
      continue;
    }
    const size_t earlier = list.photos.size();
    for (const fs::path& path : std::set<fs::path>(fs::directory_iterator(input), fs::directory_iterator())) {
      (is_photo_in_folder(path) ? list.photos : list.left_out).push_back(path.string());
    }
    if (list.photos.size() == earlier) {
      refuse(input + ": there are no images in this folder");
    }
  }
  return list;
}

}  // namespace tercel::cli
