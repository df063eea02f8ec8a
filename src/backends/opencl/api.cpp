#include "backends/opencl/api.h"

#include <atomic>
#include <map>
#include <mutex>
#include <new>

#include <CL/cl_icd.h>

#include "core/errors.h"
#include "system/libraries.h"
#include "system/paths.h"
#include "system/threads.h"

namespace tercel::opencl {
namespace {

std::atomic<bool> watches_for_forks = false;
std::atomic<bool> driver_is_lost = false;

/// Two threads may both add the handler, which does no harm. A lock here could itself be held across a fork.
void watch_for_forks() {
  if (!watches_for_forks && !call_around_forks(nullptr, nullptr, [] { driver_is_lost = true; })) {
    throw std::bad_alloc();
  }
  watches_for_forks = true;
}

/// A driver that was made for the ICD loader exports one function, which leads to a table of all the others.
Api api_behind_icd(const SharedLibrary& library, const std::string& name) {
  const auto find = reinterpret_cast<void* (*)(const char*)>(library.find("clGetExtensionFunctionAddress"));
  Api api;
  api.clGetPlatformIDs =
      reinterpret_cast<decltype(&::clGetPlatformIDs)>(find != nullptr ? find("clIcdGetPlatformIDsKHR") : nullptr);
  if (!api.clGetPlatformIDs) {
    fail(ErrorKind::Device, "{} is not an OpenCL library: it has no clGetPlatformIDs", quote(name));
  }
  cl_platform_id platform = nullptr;
  if (api.clGetPlatformIDs(1, &platform, nullptr) != CL_SUCCESS || platform == nullptr) {
    fail(ErrorKind::Device, "the OpenCL library {} finds no device of its own", quote(name));
  }
  const cl_icd_dispatch& table = **reinterpret_cast<cl_icd_dispatch**>(platform);
#define TERCEL_TAKE(call) api.call = api.call ? api.call : table.call;
  TERCEL_OPENCL_CALLS(TERCEL_TAKE)
#undef TERCEL_TAKE
  return api;
}

Api open_api(const std::string& named) {
  const std::string name = named.empty() ? kOpenClLoader : named;
  std::optional library = SharedLibrary::of_program();
  if (!named.empty() || library->find("clGetPlatformIDs") == nullptr) {
    std::string failure;
    library = SharedLibrary::open(path_from_utf8(name), failure);
    if (!library) {
      fail(ErrorKind::Device, "no OpenCL library can be loaded ({}){}", printable(failure),
           named.empty() ? "; install an OpenCL driver, or name the vendor's library, such as libmali.so" : "");
    }
  }
  Api api;
  bool is_whole = true;
#define TERCEL_FIND(call)                                               \
  api.call = reinterpret_cast<decltype(&::call)>(library->find(#call)); \
  is_whole = is_whole && api.call;
  TERCEL_OPENCL_CALLS(TERCEL_FIND)
#undef TERCEL_FIND
  return is_whole ? api : api_behind_icd(*library, name);
}

}  // namespace

bool is_driver_lost() {
  return driver_is_lost;
}

void check_driver() {
  if (is_driver_lost()) {
    fail(ErrorKind::Device,
         "this process was forked from one that had used OpenCL, which does not survive a fork; fork before its first "
         "use, or start the process afresh, as multiprocessing's 'spawn' does");
  }
}

const Api& load_api(const std::string& library) {
  watch_for_forks();
  check_driver();
  static std::mutex mutex;
  static auto& loaded = *new std::map<std::string, Api>;  // Never destroyed: a runtime may outlive this file's statics.
  const std::lock_guard lock(mutex);
  const auto known = loaded.find(library);
  return (known != loaded.end() ? known : loaded.emplace(library, open_api(library)).first)->second;
}

void check(cl_int status, std::string_view action) {
  check_driver();
  switch (status) {
    case CL_SUCCESS:
      return;
    case CL_MEM_OBJECT_ALLOCATION_FAILURE:
    case CL_OUT_OF_RESOURCES:
    case CL_OUT_OF_HOST_MEMORY:
      fail(ErrorKind::Device, "{} failed for too little memory or other resources (OpenCL error {})", action, status);
    default:
      fail(ErrorKind::Device, "{} failed with OpenCL error {}", action, status);
  }
}

}  // namespace tercel::opencl
