#include "system/libraries.h"

#include <dlfcn.h>

namespace tercel {

std::optional<SharedLibrary> SharedLibrary::open(const std::filesystem::path& name, std::string& failure) {
  if (void* handle = dlopen(name.c_str(), RTLD_LAZY | RTLD_LOCAL)) {
    return SharedLibrary(handle);
  }
  failure = dlerror();
  return std::nullopt;
}

SharedLibrary SharedLibrary::of_program() {
  return SharedLibrary(RTLD_DEFAULT);
}

std::optional<std::filesystem::path> SharedLibrary::own_path() {
  Dl_info library{};
  if (dladdr(reinterpret_cast<const void*>(&own_path), &library) == 0) {
    return std::nullopt;
  }
  return library.dli_fname;
}

void* SharedLibrary::find(const char* symbol) const {
  return dlsym(handle_, symbol);
}

}  // namespace tercel
