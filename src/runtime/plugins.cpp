#include "runtime/plugins.h"

#include <cstdlib>
#include <filesystem>
#include <set>
#include <sstream>

#include <dlfcn.h>

#include "core/errors.h"
#include "core/fork.h"
#include "core/path_in.h"

namespace tercel {
namespace {

constexpr std::string_view kPluginPrefix = "libtercel_";
constexpr std::string_view kOwnPlugin = "opencl";

#ifdef TERCEL_STATIC

std::vector<std::filesystem::path> plugin_folders() {
  return {};
}

const BackendPlugin& open_plugin(const std::filesystem::path& path) {
  fail(ErrorKind::Unsupported, "the plugin {} cannot be loaded by a static build", quote(path.string()));
}

#else

std::vector<std::filesystem::path> plugin_folders() {
  std::vector<std::filesystem::path> folders;
  const char* list = std::getenv("TERCEL_BACKEND_PATH");
  std::istringstream entries(list != nullptr ? list : "");
  for (std::string entry; std::getline(entries, entry, ':');) {
    if (!entry.empty()) {
      folders.emplace_back(entry);
    }
  }
  if (Dl_info library{}; dladdr(reinterpret_cast<const void*>(&plugin_folders), &library) != 0) {
    folders.push_back(std::filesystem::path(library.dli_fname).parent_path());
  }
  return folders;
}

const BackendPlugin& open_plugin(const std::filesystem::path& path) {
  const std::string name = quote(path.string());
  const ForkGuard guard;  // A child must not find the library half loaded.
  // Lazily, so that a plugin of another version gets as far as saying which.
  void* library = dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL);
  if (library == nullptr) {
    fail(ErrorKind::File, "the plugin {} cannot be loaded: {}", name, printable(dlerror()));
  }
  const auto entry = reinterpret_cast<const BackendPlugin* (*)()>(dlsym(library, "tercel_backend_plugin"));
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
      if (file.extension() == ".so" && file.stem().string().starts_with(kPluginPrefix)) {
        names.insert(file.stem().string().substr(kPluginPrefix.size()));
      }
    }
  }
  return {names.begin(), names.end()};
}

const BackendPlugin* load_plugin(std::string_view name) {
  if (name.find('/') != std::string_view::npos) {
    return &open_plugin(name);
  }
  const std::string file = text("{}{}.so", kPluginPrefix, name);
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
