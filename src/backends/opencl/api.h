#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "tercel/cl/runtime.h"

namespace tercel::opencl {

// clang-format off
#define TERCEL_OPENCL_CALLS(each) \
  each(clGetPlatformIDs) each(clGetPlatformInfo) each(clGetDeviceIDs) \
  each(clGetDeviceInfo) each(clCreateContext) each(clRetainContext) \
  each(clReleaseContext) each(clCreateCommandQueue) each(clRetainCommandQueue) \
  each(clReleaseCommandQueue) each(clGetCommandQueueInfo) each(clCreateBuffer) \
  each(clRetainMemObject) each(clReleaseMemObject) each(clGetMemObjectInfo) \
  each(clCreateProgramWithSource) each(clCreateProgramWithBinary) each(clBuildProgram) \
  each(clGetProgramInfo) each(clGetProgramBuildInfo) each(clReleaseProgram) \
  each(clCreateKernel) each(clSetKernelArg) each(clGetKernelWorkGroupInfo) \
  each(clReleaseKernel) each(clEnqueueNDRangeKernel) each(clEnqueueReadBuffer) \
  each(clEnqueueWriteBuffer) each(clEnqueueMapBuffer) each(clEnqueueUnmapMemObject) \
  each(clReleaseEvent) each(clGetEventProfilingInfo) \
  each(clFinish)
// clang-format on

/// Whether this process was forked from one that had used OpenCL. A driver does not survive that: its threads are gone,
/// and a call may wait for them for ever. So a child makes no call at all, and takes none of this backend's locks.
bool is_driver_lost();

/// Throws an `Error` of kind `Device` if so.
void check_driver();

/// An entry point. Once the driver is lost, it fails without being called.
template <typename Function>
class EntryPoint;

template <typename Result, typename... Arguments>
class EntryPoint<Result (*)(Arguments...)> {
 public:
  using Function = Result (*)(Arguments...);

  EntryPoint(Function function = nullptr) : function_(function) {}

  explicit operator bool() const { return function_ != nullptr; }

  Result operator()(Arguments... arguments) const {
    if constexpr (std::is_same_v<Result, cl_int>) {  // Destructors call these, so they must not throw.
      return is_driver_lost() ? CL_INVALID_OPERATION : function_(arguments...);
    } else {
      check_driver();
      return function_(arguments...);
    }
  }

 private:
  Function function_;
};

/// The entry points of one OpenCL library. They are looked up, and not linked, so that Tercel starts without OpenCL and
/// the user can name a vendor's library.
struct Api {
#define TERCEL_DECLARE(name) EntryPoint<decltype(&::name)> name;  // NOLINT(bugprone-macro-parentheses)
  TERCEL_OPENCL_CALLS(TERCEL_DECLARE)
#undef TERCEL_DECLARE
};

/// Loads a library for good. With no name it is the one that the program already has, or else the system's ICD loader.
const Api& load_api(const std::string& library);

/// Throws an `Error` of kind `Device`, saying that `action` failed, unless `status` is success.
void check(cl_int status, std::string_view action);

/// One reference to an OpenCL object.
template <typename Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, EntryPoint<cl_int (*)(Handle)>>;

/// Calls `create(arguments..., &status)`.
template <typename Handle, typename Create, typename... Arguments>
Owned<Handle> create(std::string_view action, EntryPoint<cl_int (*)(Handle)> release, Create create,
                     Arguments... arguments) {
  cl_int status = CL_SUCCESS;
  Owned<Handle> made(create(arguments..., &status), release);
  check(status, action);
  return made;
}

/// Calls one of the clGet...Info functions, for a value or for text.
template <typename T, typename Get, typename... Arguments>
T query(Get get, Arguments... arguments) {
  constexpr std::string_view kAction = "asking the OpenCL driver";
  if constexpr (std::is_same_v<T, std::string>) {
    size_t size = 0;
    check(get(arguments..., 0, nullptr, &size), kAction);
    std::vector<char> characters(size + 1);
    check(get(arguments..., size, characters.data(), nullptr), kAction);
    return characters.data();
  } else {
    T value{};
    // NOLINTNEXTLINE(bugprone-sizeof-expression): it may be a handle.
    check(get(arguments..., sizeof(T), static_cast<void*>(&value), nullptr), kAction);
    return value;
  }
}

}  // namespace tercel::opencl
