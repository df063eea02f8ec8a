#include "runtime/plugins.h"

#include <filesystem>
#include <set>
#include <sstream>

#include "core/errors.h"
#include "core/fork.h"
#include "system/libraries.h"
#include "system/paths.h"

namespace tercel {
namespace {

constexpr std::string_view kPluginPrefix = "libtercel_";
constexpr std::string_view kOwnPlugin = "opencl";

#ifdef TERCEL_STATIC

std::vector<std::filesystem::path> plugin_folders() {
  return {};
}

const BackendPlugin& open_plugin(const std::filesystem::path& path) {
  fail(ErrorKind::Unsupported, "the plugin {} cannot be loaded by a static build", quote(to_utf8(path)));
}

#else

std::vector<std::filesystem::path> plugin_folders() {
  std::vector<std::filesystem::path> folders;
  std::istringstream entries(environment_variable("TERCEL_BACKEND_PATH"));
  for (std::string entry; std::getline(entries, entry, kPathListSeparator);) {
    if (!entry.empty()) {
      folders.push_back(path_from_utf8(entry));
    }
  }
  if (const auto library = SharedLibrary::own_path()) {
    folders.push_back(library->parent_path());
  }
  return folders;
}

const BackendPlugin& open_plugin(const std::filesystem::path& path) {
  const std::string name = quote(to_utf8(path));
  const ForkGuard guard;  // A child must not find the library half loaded.
  // Its symbols are bound lazily, so a plugin of another version gets as far as saying which.
  std::string failure;
  const std::optional<SharedLibrary> library = SharedLibrary::open(path, failure);
  if (!library) {
    fail(ErrorKind::File, "the plugin {} cannot be loaded: {}", name, printable(failure));
  }
  const auto entry = reinterpret_cast<const BackendPlugin* (*)()>(library->find("tercel_backend_plugin"));
  if (entry == nullptr) {
    fail(ErrorKind::Unsupported, "{} is not a Tercel plugin: it has no tercel_backend_plugin", name);
  }
  const BackendPlugin& plugin = *entry();
  const bool same_release = std::string_view(plugin.version) == TERCEL_VERSION;
  if (!same_release || plugin.layout != BackendPlugin().layout) {
    fail(ErrorKind::Unsupported, "the plugin {} was built for {}version {} of Tercel, but this is {}; rebuild it", name,
         same_release ? "other headers of " : "", printable(plugin.version), TERCEL_VERSION);
  }
  if (plugin.make_backend == nullptr) {
    fail(ErrorKind::Unsupported, "the plugin {} has no make_backend", name);
  }
  return plugin;
}

#endif

}  // namespace

std::vector<std::string> plugin_names() {
  std::set<std::string> names{std::string(kOwnPlugin)};
  for (const std::filesystem::path& folder : plugin_folders()) {
    std::error_code unreadable;
    for (const std::filesystem::path& file : std::filesystem::directory_iterator(folder, unreadable)) {
      if (file.extension() == kLibraryExtension && to_utf8(file.stem()).starts_with(kPluginPrefix)) {
        names.insert(to_utf8(file.stem()).substr(kPluginPrefix.size()));
      }
    }
  }
  return {names.begin(), names.end()};
}

const BackendPlugin* load_plugin(std::string_view name) {
  if (const std::filesystem::path path = path_from_utf8(name); path.has_parent_path()) {
    return &open_plugin(path);
  }
  const std::string file = text("{}{}{}", kPluginPrefix, name, kLibraryExtension);
  for (const std::filesystem::path& folder : plugin_folders()) {
    if (std::error_code unreadable; std::filesystem::exists(path_in(folder, file), unreadable)) {
      return &open_plugin(path_in(folder, file));
    }
  }
  if (name == kOwnPlugin) {
    fail(ErrorKind::Device, "this build of Tercel has no {}", file);
  }
  return nullptr;
}

}  // namespace tercel
