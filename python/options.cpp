#include "options.h"

#include <algorithm>
#include <span>
#include <utility>

#include "conversions.h"

namespace tercel::python {
namespace {

/// A keyword argument, which converts to the type of the option that it sets.
struct Keyword {
  const char* name;
  nb::handle value;

  std::string text() const { return text_from_python(value, name); }

  std::string path() const { return path_from_python(value, name); }

  bool flag() const {
    if (PyNumber_Check(value.ptr()) == 0) {
      nb::raise_type_error("%s: expected a bool, not %s", name, nb::inst_name(value).c_str());
    }
    return static_cast<bool>(nb::bool_(value));
  }

  template <typename T>
  T count() const {
    const int64_t number = integer_from_python(value, name);
    if (number < 0 || !std::in_range<T>(number)) {
      refuse(number < 0 ? "must not be negative" : "is too large");
    }
    return static_cast<T>(number);
  }

  /// From a sequence of names, or from one string that separates them with commas, as the command line does.
  std::vector<std::string> names() const {
    const nb::object sequence = nb::isinstance<nb::str>(value) ? value.attr("split")(",") : nb::borrow(value);
    std::vector<std::string> result;
    for (const nb::handle item : as_iterable(sequence, name)) {
      result.push_back(text_from_python(item, name));
    }
    return result;
  }

  std::map<std::string, std::string> pairs() const {
    std::map<std::string, std::string> result;
    for (const auto [key, item] : as_dict(value, name)) {
      result[text_from_python(key, name)] = text_from_python(item, name);
    }
    return result;
  }

  DataType type_among(std::initializer_list<DataType> allowed) const {
    std::string choices;
    for (const DataType type : allowed) {
      if (to_string(type) == text()) {
        return type;
      }
      choices.append(choices.empty() ? "" : ", ").append(to_string(type));
    }
    refuse("must be one of: " + choices);
  }

  [[noreturn]] void refuse(const std::string& reason) const {
    throw Error(ErrorKind::InvalidArgument, name + (" is " + printable(nb::repr(value).c_str())) + ", which " + reason);
  }
};

struct Option {
  const char* name;
  void (*set)(SessionOptions& options, const Keyword& given);
};

constexpr size_t kDeviceOptionCount = 2;  // They come first.

constexpr Option kOptions[] = {
    {"device", [](auto& options, auto& given) { options.device.name = given.text(); }},
    {"opencl_library", [](auto& options, auto& given) { options.device.library = given.path(); }},
    {"cache_dir", [](auto& options, auto& given) { options.device.cache_folder = given.path(); }},
    {"tune", [](auto& options, auto& given) { options.device.tune = given.flag(); }},
    {"backend", [](auto& options, auto& given) { options.backends = given.names(); }},
    {"strict", [](auto& options, auto& given) { options.strict = given.flag(); }},
    {"threads", [](auto& options, const Keyword& given) { options.threads = given.count<int>(); }},
    {"memory_limit", [](auto& options, const Keyword& given) { options.memory_limit = given.count<size_t>(); }},
    {"time_limit_ms", [](auto& options, const Keyword& given) { options.time_limit_ms = given.count<size_t>(); }},
    {"plan_cache_size", [](auto& options, const Keyword& given) { options.plan_cache_size = given.count<size_t>(); }},
    {"disabled_mutators", [](auto& options, auto& given) { options.disabled_mutators = given.names(); }},
    {"methods", [](auto& options, auto& given) { options.methods = given.pairs(); }},
    {"float_io", [](auto& options, auto& given) { options.float_io = given.flag(); }},
    {"compact_weights", [](auto& options, auto& given) { options.compact_weights = given.flag(); }},
    {"precision",
     [](auto& options, auto& given) {
       options.precision = given.type_among({DataType::Float32, DataType::Float16, DataType::BFloat16});
     }},
    {"synthetic_type",
     [](auto& options, auto& given) {
       options.synthetic_type = given.type_among({DataType::Int8, DataType::UInt8, DataType::Float16});
     }},
};

SessionOptions read_keywords(const nb::kwargs& keywords, std::span<const Option> known) {
  SessionOptions options;
  for (const auto [key, value] : keywords) {
    const std::string name = text_from_python(key, "keyword");
    const auto option = std::ranges::find(known, name, &Option::name);
    if (option == known.end()) {
      const nb::object names = nb::str(", ").attr("join")(list_of(known, [](const Option& one) { return one.name; }));
      nb::raise_type_error("there is no option '%s'; the options are %s", printable(name).c_str(),
                           nb::str(names).c_str());
    }
    if (!value.is_none()) {
      option->set(options, {option->name, value});
    }
  }
  return options;
}

/// The engine calls this without the GIL, in the middle of planning.
void log_warning(std::string_view message) {
  const nb::gil_scoped_acquire locked;
  nb::module_::import_("logging").attr("getLogger")("tercel").attr("warning")("%s", to_python(message));
}

}  // namespace

SessionOptions session_options(const nb::kwargs& keywords) {
  SessionOptions options = read_keywords(keywords, kOptions);
  options.log = log_warning;
  return options;
}

DeviceOptions device_options(const nb::kwargs& keywords) {
  return read_keywords(keywords, std::span(kOptions).first(kDeviceOptionCount)).device;
}

}  // namespace tercel::python
