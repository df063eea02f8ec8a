#include "backends/opencl/programs.h"

#include <algorithm>
#include <set>

#include "core/errors.h"

namespace tercel::opencl {
namespace {

constexpr std::string_view kProgramKind = "program";
constexpr size_t kLogCharacters = 1500;

/// Drivers find includes only on the disk, so they are put in here, each once.
void append_source(std::string_view rest, std::set<std::string_view>& included, std::string& source) {
  constexpr std::string_view kInclude = "#include \"";
  for (size_t start = rest.find(kInclude); start != std::string_view::npos; start = rest.find(kInclude)) {
    source += rest.substr(0, start);
    rest.remove_prefix(start + kInclude.size());
    if (const std::string_view file = rest.substr(0, rest.find('"')); included.insert(file).second) {
      append_source(kernel_source(file), included, source);
    }
    rest.remove_prefix(rest.find('"') + 1);
  }
  source += rest;
}

/// The host defines these, since some compilers define the macros of features that their devices lack.
std::string device_options(const Device& device) {
  const std::pair<bool, std::string_view> options[] = {
      {device.takes_ptx, " -DNVIDIA_PTX"},
      {device.byte_dots == ByteDots::Arm, " -DARM_DOTS"},
      {device.byte_dots == ByteDots::Khronos, " -DKHRONOS_DOTS"},
      {device.has_fast_fma, " -DFAST_FMA"},
      {!device.keeps_denormals, " -DFLUSHES_DENORMALS"},
      {device.divides_exactly, " -DEXACT_DIVISION -cl-fp32-correctly-rounded-divide-sqrt"}};
  return join(
      options, [](const auto& option) { return option.first ? option.second : ""; }, "");
}

}  // namespace

const BuiltProgram& Programs::get(const ProgramName& name, int group_size) {
  check_driver();
  std::unique_lock all(mutex_);
  Entry& entry = entries_[{name, group_size}];
  all.unlock();
  const std::lock_guard lock(entry.mutex);
  if (!entry.program.handle && entry.failure.empty()) {
    try {
      entry.program = load_or_build(name, group_size);
    } catch (const Error& error) {
      entry.failure = error.what();
    }
  }
  if (!entry.program.handle) {
    throw Error(ErrorKind::Device, entry.failure);
  }
  return entry.program;
}

void Programs::start(const ProgramName& name, int group_size) {
  check_driver();
  const std::lock_guard lock(mutex_);
  if (entries_.try_emplace({name, group_size}).second) {
    started_.push_back(std::async(std::launch::async | std::launch::deferred, [=, this] { get(name, group_size); }));
  }
}

BuiltProgram Programs::load_or_build(const ProgramName& name, int group_size) {
  std::string source;
  std::set<std::string_view> included;
  const std::string outline = text("#include \"common.cl\"{}#include \"{}\"", name.generated, name.file);
  append_source(outline, included, source);
  // -w, because some drivers count their warnings on the standard error.
  const std::string options = text("-w -DGROUP_SIZE={} {}{}", group_size, name.options, device_options(device_));
  const std::string key = text("{}\n{}\n{}\n{}", device_.name, device_.driver, options, source);
  if (const std::optional<std::string> binary = cache_.load(kProgramKind, key)) {
    if (Owned<cl_program> program = from_binary(*binary, options)) {
      return {std::move(program), fingerprint(key)};
    }
  }

  const char* characters = source.c_str();
  Owned<cl_program> program = create("making a program", api_.clReleaseProgram, api_.clCreateProgramWithSource,
                                     context_, 1, &characters, nullptr);
  ++build_count_;
  if (const cl_int status = api_.clBuildProgram(program.get(), 1, &device_.id, options.c_str(), nullptr, nullptr)) {
    std::string log = query<std::string>(api_.clGetProgramBuildInfo, program.get(), device_.id, CL_PROGRAM_BUILD_LOG);
    std::ranges::replace(log, '\n', ' ');
    fail(ErrorKind::Device, "building the program {} failed with OpenCL error {}: {}", name.file, status,
         printable(log.substr(0, kLogCharacters)));
  }
  // Asking for the binary can cost as much as the build did.
  if (const std::string binary = cache_.is_writable() ? binary_of(program.get()) : ""; !binary.empty()) {
    cache_.store(kProgramKind, key, binary);
  }
  return {std::move(program), fingerprint(key)};
}

Owned<cl_program> Programs::from_binary(const std::string& binary, const std::string& options) const {
  const size_t size = binary.size();
  const auto* bytes = reinterpret_cast<const unsigned char*>(binary.data());
  Owned<cl_program> program(api_.clCreateProgramWithBinary(context_, 1, &device_.id, &size, &bytes, nullptr, nullptr),
                            api_.clReleaseProgram);
  if (program && api_.clBuildProgram(program.get(), 1, &device_.id, options.c_str(), nullptr, nullptr) != CL_SUCCESS) {
    program.reset();
  }
  return program;
}

std::string Programs::binary_of(cl_program program) const {
  // A caller's context may have other devices, and each has an entry.
  const auto count = query<cl_uint>(api_.clGetProgramInfo, program, CL_PROGRAM_NUM_DEVICES);
  const auto get = [&]<typename T>(cl_program_info what, std::vector<T>& values) {
    // NOLINTNEXTLINE(bugprone-sizeof-expression, bugprone-multi-level-implicit-pointer-conversion)
    return api_.clGetProgramInfo(program, what, count * sizeof(T), values.data(), nullptr) == CL_SUCCESS;
  };
  std::vector<cl_device_id> devices(count);
  std::vector<size_t> sizes(count);
  if (!get(CL_PROGRAM_DEVICES, devices) || !get(CL_PROGRAM_BINARY_SIZES, sizes)) {
    return {};
  }
  std::vector<std::string> binaries(count + 1);
  std::vector<char*> targets(count);
  for (size_t index = 0; index < count; ++index) {
    binaries[index].resize(sizes[index]);
    targets[index] = binaries[index].data();
  }
  return get(CL_PROGRAM_BINARIES, targets) ? binaries[std::ranges::find(devices, device_.id) - devices.begin()] : "";
}

}  // namespace tercel::opencl
