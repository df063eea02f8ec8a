// An OpenCL library that does the worst that the specification allows, on top of PoCL. Preload it, or name it with
// --opencl-library. Its device has local memory of its own, and:
//
// - allows each kernel a far smaller work group than it reports for itself, and refuses larger launches;
// - refuses launches that need more local memory than it has, and large allocations;
// - divides and takes roots about 2 ulp too low, flushes denormals, and has no fused multiply-add;
// - refuses every other host pointer, and keeps a copy of the rest, which only a mapping brings back.
//
// STRICT_GROUP, STRICT_LOCAL_BYTES and STRICT_ALLOCATION set its limits. STRICT_MISCOMPILE="A=>B" changes A to B in
// each program's source. STRICT_EXTENSIONS names more extensions for it to claim.

#include <atomic>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>

#include <CL/cl.h>
#include <dlfcn.h>

#define REAL(call) reinterpret_cast<decltype(&::call)>(dlsym(RTLD_NEXT, #call))

namespace {

std::string setting(const char* name, const char* otherwise) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : otherwise;
}

const size_t group_limit = std::stoul(setting("STRICT_GROUP", "32"));
const cl_ulong local_limit = std::stoul(setting("STRICT_LOCAL_BYTES", "32768"));
const cl_ulong allocation_limit = std::stoul(setting("STRICT_ALLOCATION", "33554432"));
const std::string miscompile = setting("STRICT_MISCOMPILE", "");

constexpr std::string_view kPrelude = R"(
#define __opencl_c_integer_dot_product_input_4x8bit_packed 1
static uint dot_4x8packed_uu_uint(uint a, uint b) {
  const uint4 products = convert_uint4(as_uchar4(a)) * convert_uint4(as_uchar4(b));
  return products.x + products.y + products.z + products.w;
}
)";

std::mutex mutex;
std::map<cl_mem, char*> host_memory;  // Of the buffers that are copies of it.

cl_int answer_bytes(const void* bytes, size_t size, size_t room, void* value, size_t* size_out) {
  if (value != nullptr && room < size) {
    return CL_INVALID_VALUE;
  }
  if (value != nullptr) {
    std::memcpy(value, bytes, size);
  }
  if (size_out != nullptr) {
    *size_out = size;
  }
  return CL_SUCCESS;
}

void replace_all(std::string& source, std::string_view from, std::string_view to) {
  for (size_t at = source.find(from); at != std::string::npos; at = source.find(from, at + to.size())) {
    source.replace(at, from.size(), to);
  }
}

cl_mem refuse_buffer(cl_int reason, cl_int* status) {
  if (status != nullptr) {
    *status = reason;
  }
  return nullptr;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)

cl_int clGetDeviceInfo(cl_device_id device, cl_device_info what, size_t room, void* value, size_t* size) {
  const auto answer = [&](auto number) { return answer_bytes(&number, sizeof(number), room, value, size); };
  const auto say = [&](const std::string& words) {
    return answer_bytes(words.c_str(), words.size() + 1, room, value, size);
  };
  switch (what) {
    case CL_DRIVER_VERSION:
      return say("strict " + miscompile);
    case CL_DEVICE_EXTENSIONS:
      return say("cl_khr_integer_dot_product " + setting("STRICT_EXTENSIONS", ""));
    case CL_DEVICE_MAX_WORK_GROUP_SIZE:
      return answer(size_t{256});
    case CL_DEVICE_LOCAL_MEM_TYPE:
      return answer(cl_device_local_mem_type{CL_LOCAL});
    case CL_DEVICE_LOCAL_MEM_SIZE:
      return answer(local_limit);
    case CL_DEVICE_MAX_MEM_ALLOC_SIZE:
      return answer(allocation_limit);
    case CL_DEVICE_SINGLE_FP_CONFIG:
      return answer(cl_device_fp_config{CL_FP_ROUND_TO_NEAREST | CL_FP_INF_NAN});
    default:
      return REAL(clGetDeviceInfo)(device, what, room, value, size);
  }
}

cl_int clGetKernelWorkGroupInfo(cl_kernel kernel, cl_device_id device, cl_kernel_work_group_info what, size_t room,
                                void* value, size_t* size) {
  return what == CL_KERNEL_WORK_GROUP_SIZE ? answer_bytes(&group_limit, sizeof(group_limit), room, value, size)
                                           : REAL(clGetKernelWorkGroupInfo)(kernel, device, what, room, value, size);
}

cl_int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions, const size_t* offset,
                              const size_t* items, const size_t* group, cl_uint waits, const cl_event* wait_list,
                              cl_event* event) {
  cl_ulong local_bytes = 0;
  REAL(clGetKernelWorkGroupInfo)(kernel, nullptr, CL_KERNEL_LOCAL_MEM_SIZE, sizeof(local_bytes), &local_bytes, nullptr);
  if (local_bytes > local_limit) {
    return CL_OUT_OF_RESOURCES;
  }
  if (group != nullptr && *group > group_limit) {
    return CL_INVALID_WORK_GROUP_SIZE;
  }
  return REAL(clEnqueueNDRangeKernel)(queue, kernel, dimensions, offset, items, group, waits, wait_list, event);
}

cl_program clCreateProgramWithSource(cl_context context, cl_uint count, const char** strings, const size_t* lengths,
                                     cl_int* status) {
  std::string source(kPrelude);
  for (cl_uint index = 0; index < count; ++index) {
    source += lengths != nullptr ? std::string_view(strings[index], lengths[index]) : strings[index];
  }
  // C cannot overload an operator, so these are the macros that kernels/division.cl divides by.
  replace_all(source, "rough_quotient(a, b) ((a) / (b))", "rough_quotient(a, b) ((a) / (b) * 0x1.fffffcp-1f)");
  replace_all(source, "rough_root(x) sqrt(x)", "rough_root(x) (sqrt(x) * 0x1.fffffcp-1f)");
  if (const size_t arrow = miscompile.find("=>"); arrow != std::string::npos) {
    replace_all(source, miscompile.substr(0, arrow), miscompile.substr(arrow + 2));
  }
  const char* whole = source.c_str();
  return REAL(clCreateProgramWithSource)(context, 1, &whole, nullptr, status);
}

cl_int clBuildProgram(cl_program program, cl_uint count, const cl_device_id* devices, const char* options,
                      void (*notify)(cl_program, void*), void* user_data) {
  const std::string all = std::string(options != nullptr ? options : "") + " -cl-std=CL1.2 -cl-denorms-are-zero";
  return all.find("correctly-rounded") != std::string::npos
             ? CL_INVALID_BUILD_OPTIONS
             : REAL(clBuildProgram)(program, count, devices, all.c_str(), notify, user_data);
}

cl_mem clCreateBuffer(cl_context context, cl_mem_flags flags, size_t bytes, void* host, cl_int* status) {
  if (bytes > allocation_limit) {
    return refuse_buffer(CL_INVALID_BUFFER_SIZE, status);
  }
  static std::atomic<unsigned> host_pointers = 0;
  const bool uses_host = (flags & CL_MEM_USE_HOST_PTR) != 0;
  if (uses_host && host_pointers++ % 2 == 0) {
    return refuse_buffer(CL_MEM_OBJECT_ALLOCATION_FAILURE, status);
  }
  cl_mem buffer = REAL(clCreateBuffer)(
      context, uses_host ? flags ^ (CL_MEM_USE_HOST_PTR | CL_MEM_COPY_HOST_PTR) : flags, bytes, host, status);
  const std::lock_guard lock(mutex);
  host_memory[buffer] = uses_host ? static_cast<char*>(host) : nullptr;
  return buffer;
}

void* clEnqueueMapBuffer(cl_command_queue queue, cl_mem buffer, cl_bool blocks, cl_map_flags flags, size_t offset,
                         size_t bytes, cl_uint waits, const cl_event* wait_list, cl_event* event, cl_int* status) {
  const std::lock_guard lock(mutex);
  if (char* host = host_memory[buffer]) {
    REAL(clEnqueueReadBuffer)(queue, buffer, blocks, offset, bytes, host + offset, waits, wait_list, nullptr);
  }
  return REAL(clEnqueueMapBuffer)(queue, buffer, blocks, flags, offset, bytes, waits, wait_list, event, status);
}

// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
