#include <algorithm>
#include <array>
#include <charconv>
#include <concepts>
#include <limits>

#include "c_api/boundary.h"
#include "c_api/handles.h"

namespace tercel::c_api {
namespace {

/// One option's text, which converts to the type of its field or throws.
struct Setting {
  std::string_view key;
  std::string_view value;

  [[noreturn]] void expected(std::string_view form) const {
    refuse("the option {} is {}, but must be {}", quote(key), quote(value), form);
  }

  void store(std::string& field) const { field = value; }

  void store(bool& field) const {
    if (value != "true" && value != "false" && value != "1" && value != "0") {
      expected("true, false, 1 or 0");
    }
    field = value == "true" || value == "1";
  }

  template <std::integral Count>
  void store(Count& field) const {
    Count count = 0;
    const auto [end, failure] = std::from_chars(value.begin(), value.end(), count);
    if (failure != std::errc() || end != value.end() || value.starts_with('-')) {
      expected(text("a whole number from 0 to {}", std::numeric_limits<Count>::max()));
    }
    field = count;
  }

  void store(DataType& field) const {
    for (const DataTypeTraits& traits : kDataTypes) {
      if (traits.name == value) {
        field = traits.type;
        return;
      }
    }
    expected("the name of a type, such as float16");
  }

  void store(std::optional<DataType>& field) const {
    DataType type{};
    if (!value.empty()) {
      store(type);
    }
    field = value.empty() ? std::nullopt : std::optional(type);
  }

  void store(std::vector<std::string>& field) const {
    std::vector<std::string> items;
    for (size_t start = 0; start < value.size();) {
      const size_t end = std::min(value.find(',', start), value.size());
      items.emplace_back(value.substr(start, end - start));
      start = end + 1;
    }
    field = std::move(items);
  }

  void store(std::map<std::string, std::string>& field) const {
    std::vector<std::string> items;
    store(items);
    std::map<std::string, std::string> pairs;
    for (const std::string& item : items) {
      const size_t split = item.rfind('=');
      if (split == std::string::npos) {
        expected("a list of NAME=VALUE");
      }
      pairs[item.substr(0, split)] = item.substr(split + 1);
    }
    field = std::move(pairs);
  }
};

struct Option {
  std::string_view key;
  void (*set)(SessionOptions& options, const Setting& setting);
};

#define TERCEL_OPTION(field)                                                                       \
  Option {                                                                                         \
#field, [](SessionOptions & options, const Setting& setting) { setting.store(options.field); } \
  }

constexpr std::array kOptions{
    TERCEL_OPTION(backends),        TERCEL_OPTION(strict),
    TERCEL_OPTION(threads),         TERCEL_OPTION(memory_limit),
    TERCEL_OPTION(plan_cache_size), TERCEL_OPTION(disabled_mutators),
    TERCEL_OPTION(methods),         TERCEL_OPTION(float_io),
    TERCEL_OPTION(synthetic_type),  TERCEL_OPTION(precision),
    TERCEL_OPTION(compact_weights), TERCEL_OPTION(device.name),
    TERCEL_OPTION(device.library),  TERCEL_OPTION(device.cache_folder),
    TERCEL_OPTION(device.tune),     TERCEL_OPTION(time_limit_ms),
};

#undef TERCEL_OPTION

}  // namespace
}  // namespace tercel::c_api

using namespace tercel;
using namespace tercel::c_api;

TercelStatus tercel_options_create(TercelOptions** options) {
  return create(__func__, options, "options", [] { return SessionOptions(); });
}

void tercel_options_free(TercelOptions* options) {
  delete options;
}

TercelStatus tercel_options_set(TercelOptions* options, const char* key, const char* value) {
  return guard(__func__, [&] {
    const Setting setting{required(key, "key"), required(value, "value")};
    const auto* option = std::ranges::find(kOptions, setting.key, &Option::key);
    if (option == kOptions.end()) {
      refuse("there is no option {}; the options are {}", quote(key),
             join(kOptions, [](const Option& known) { return known.key; }));
    }
    option->set(required(options, "options")->options, setting);
  });
}

TercelStatus tercel_options_set_log(TercelOptions* options, TercelLog log, void* context) {
  return guard(__func__, [&] {
    auto& field = required(options, "options")->options.log;
    if (log == nullptr) {
      field = nullptr;
    } else {
      field = [log, context](std::string_view message) { log(context, std::string(message).c_str()); };
    }
  });
}
