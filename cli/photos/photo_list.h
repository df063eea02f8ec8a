#pragma once

#include <string>
#include <vector>

namespace tercel::cli {

bool is_folder(const std::string& path);

/// Whether the values of --input are photos or folders, and not arrays.
bool names_photos(const std::vector<std::string>& inputs);

struct PhotoList {
  std::vector<std::string> photos;
  std::vector<std::string> left_out;  ///< All else that the folders hold.
};

/// A file in a folder is a photo if its content or its name says so: one that cannot be read is then an error.
PhotoList list_photos(const std::vector<std::string>& inputs);

}  // namespace tercel::cli
