#pragma once

// The session options that the C API, the command and the Python package offer, as one table.
//
// To add an option, give SessionOptions its field and this table its row:
//
//     {"compact_weights", &options.compact_weights, "Use no method that enlarges weights"}
//
// That is the key "compact_weights" in C, the keyword `compact_weights` in Python, and the flag --compact-weights. Each
// front end has one function for each kind of field, and names no option. The type stubs and the manual are written by
// hand, and tests/python/docs/test_options.py names any that lacks a row.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "tercel/data_type.h"
#include "tercel/session.h"

namespace tercel::detail {

/// The command also takes it with a unit, as in 64M.
struct ByteCountField {
  size_t* bytes;
};

/// Python also takes it as an `os.PathLike`.
struct PathField {
  std::string* path;
};

struct NameListField {
  std::vector<std::string>* names;
  std::vector<std::string> (*known_names)() = nullptr;  ///< For the command's help.
};

/// Written as NAME=VALUE in C and in the command, and as a dict in Python.
struct PairsField {
  std::map<std::string, std::string>* pairs;
  const char* example;
};

/// `Type` is DataType, or an optional one.
template <typename Type>
struct DataTypeField {
  Type* type;
  std::span<const DataType> choices;
};

/// Where an option's value goes. The alternative is the option's kind: a switch, a count, text, or one of the above.
using OptionField = std::variant<bool*, int*, size_t*, std::string*, ByteCountField, PathField, NameListField,
                                 PairsField, DataTypeField<DataType>, DataTypeField<std::optional<DataType>>>;

enum class OptionGroup : uint8_t {
  Session,
  Device,      ///< A field of DeviceOptions, so the calls that list devices take it too.
  TimingOnly,  ///< It makes the outputs meaningless, so the commands that show outputs lack it.
};

/// What an option may set beyond its name, field and help.
struct OptionStyle {
  const char* keyword = nullptr;      ///< In Python, if not the name.
  const char* flag = nullptr;         ///< In the command, if not the keyword with hyphens.
  const char* placeholder = nullptr;  ///< For its value in the command's help, if not the kind's own.
  OptionGroup group = OptionGroup::Session;
};

struct Option {
  const char* name;  ///< The field's, which is also the key in C.
  OptionField field;
  const char* help;
  OptionStyle style = {};

  const char* keyword() const { return style.keyword != nullptr ? style.keyword : name; }

  std::string flag() const {
    std::string text = style.flag != nullptr ? style.flag : "--" + std::string(keyword());
    std::ranges::replace(text, '_', '-');
    return text;
  }
};

/// The rows point into `options`.
inline auto option_table(SessionOptions& options) {
  using enum OptionGroup;
  static constexpr std::array kPrecisions{DataType::Float32, DataType::Float16, DataType::BFloat16};
  static constexpr std::array kSyntheticTypes{DataType::Int8, DataType::UInt8, DataType::Float16};
  // clang-format off
  return std::to_array<Option>({
      {"backends", NameListField{&options.backends},
       "In order of preference: cpu (the default), opencl, reference, or a plugin", {.keyword = "backend"}},
      {"strict", &options.strict, "Refuse a model that needs any other backend"},
      {"float_io", &options.float_io, "Take and give floats for quantized inputs and outputs"},
      {"carry", PairsField{&options.carry, "present=past"},
       "Keep an output in the session, as an input of the next run", {.placeholder = "OUT=IN"}},
      {"precision", DataTypeField<DataType>{&options.precision, kPrecisions},
       "With f16 or bf16, float layers run in that where their backend can"},
      {"compact_weights", &options.compact_weights, "Use no method that enlarges weights"},
      {"threads", &options.threads, "The most threads for a run (default: the CPUs available)"},
      {"memory_limit", ByteCountField{&options.memory_limit}, "The most memory for weights and arenas, such as 64M"},
      {"time_limit_ms", &options.time_limit_ms, "Stop a run that takes longer than this"},
      {"plan_cache_size", &options.plan_cache_size, "How many plans are kept, for different input shapes"},
      {"disabled_mutators", NameListField{&options.disabled_mutators, mutator_names},
       "Leave out graph rewrites: all, or any of", {.flag = "--disable-mutator", .placeholder = "NAME"}},
      {"methods", PairsField{&options.methods, "Conv=indirect_gemm"},
       "Ask for a method, by node name or by operation", {.flag = "--method", .placeholder = "NODE_OR_OP=METHOD"}},
      {"synthetic_type", DataTypeField<std::optional<DataType>>{&options.synthetic_type, kSyntheticTypes},
       "Treat a float model as this type; its outputs are then meaningless",
       {.flag = "--synthetic", .group = TimingOnly}},
      {"device.name", &options.device.name,
       "A number from `tercel devices`, gpu, cpu, or part of a name", {.keyword = "device", .group = Device}},
      {"device.library", PathField{&options.device.library},
       "The vendor's library, such as libmali.so", {.keyword = "opencl_library", .group = Device}},
      {"device.cache_folder", PathField{&options.device.cache_folder},
       "Where prepared weights, built programs and tuning are kept",
       {.keyword = "cache_dir", .placeholder = "FOLDER", .group = Device}},
      {"device.tune", &options.device.tune,
       "Time work-group sizes on the first run, and keep the best", {.keyword = "tune", .group = Device}},
  });
  // clang-format on
}

}  // namespace tercel::detail
