#include "npy_strings.h"

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <vector>

#include "text.h"

namespace tercel::cli {
namespace {

// A path is the standard library's one converter between UTF-8 and UTF-32 that is not deprecated.
template <typename Convert>
auto recoded(const Convert& convert) {
  try {
    return convert();
  } catch (const std::filesystem::filesystem_error&) {
    refuse("a string is not valid Unicode");
  }
}

}  // namespace

Tensor strings_from_npy(std::string_view elements, const Shape& shape, size_t element_size, bool is_unicode) {
  std::vector<std::string> strings;
  for (; !elements.empty(); elements.remove_prefix(element_size)) {
    std::string& string = strings.emplace_back(elements.substr(0, element_size));
    if (is_unicode) {
      std::u32string characters(element_size / sizeof(char32_t), U'\0');
      std::memcpy(characters.data(), string.data(), element_size);
      string = recoded([&] { return std::filesystem::path(characters).string(); });
    }
    string.resize(string.find_last_not_of('\0') + 1);
  }
  return Tensor::of_strings(shape, std::move(strings));
}

UnicodeElements strings_for_npy(const Tensor& tensor) {
  std::vector<std::u32string> strings;
  UnicodeElements elements{1, {}};
  for (const std::string& string : tensor.strings()) {
    strings.push_back(recoded([&] { return std::filesystem::path(string).u32string(); }));
    elements.characters = std::max(elements.characters, strings.back().size());
  }
  for (const std::u32string& string : strings) {
    elements.text.append(string).append(elements.characters - string.size(), U'\0');
  }
  return elements;
}

}  // namespace tercel::cli
