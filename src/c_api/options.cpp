#include <algorithm>
#include <charconv>
#include <concepts>
#include <limits>
#include <variant>

#include "c_api/boundary.h"
#include "c_api/handles.h"
#include "tercel/detail/option_table.h"

namespace tercel::c_api {
namespace {

/// One option's text, which converts to the type of its field or throws.
struct Setting {
  std::string_view key;
  std::string_view value;

  [[noreturn]] void expected(std::string_view form) const {
    refuse("the option {} is {}, but must be {}", quote(key), quote(value), form);
  }

  void store(std::string* field) const { *field = value; }

  void store(detail::PathField field) const { store(field.path); }

  void store(bool* field) const {
    if (value != "true" && value != "false" && value != "1" && value != "0") {
      expected("true, false, 1 or 0");
    }
    *field = value == "true" || value == "1";
  }

  template <std::integral Count>
  void store(Count* field) const {
    Count count = 0;
    const auto [end, failure] = std::from_chars(value.begin(), value.end(), count);
    if (failure != std::errc() || end != value.end() || value.starts_with('-')) {
      expected(text("a whole number from 0 to {}", std::numeric_limits<Count>::max()));
    }
    *field = count;
  }

  void store(detail::ByteCountField field) const { store(field.bytes); }

  void store(detail::DataTypeField<DataType> field) const { *field.type = data_type(); }

  void store(detail::DataTypeField<std::optional<DataType>> field) const {
    *field.type = value.empty() ? std::nullopt : std::optional(data_type());
  }

  void store(detail::NameListField field) const { *field.names = items(); }

  void store(detail::PairsField field) const {
    std::map<std::string, std::string> pairs;
    for (const std::string& item : items()) {
      const size_t split = item.rfind('=');
      if (split == std::string::npos) {
        expected(text("a list of NAME=VALUE, such as {}", field.example));
      }
      pairs[item.substr(0, split)] = item.substr(split + 1);
    }
    *field.pairs = std::move(pairs);
  }

  /// Any type passes here. Making the session refuses one that the option does not take.
  DataType data_type() const {
    const auto* traits = std::ranges::find(kDataTypes, value, &DataTypeTraits::name);
    if (traits == kDataTypes.end()) {
      expected("the name of a type, such as float16");
    }
    return traits->type;
  }

  std::vector<std::string> items() const {
    std::vector<std::string> list;
    for (size_t start = 0; start < value.size();) {
      const size_t end = std::min(value.find(',', start), value.size());
      list.emplace_back(value.substr(start, end - start));
      start = end + 1;
    }
    return list;
  }
};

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
    const auto table = detail::option_table(required(options, "options")->options);
    const auto* option = std::ranges::find(table, setting.key, &detail::Option::name);
    if (option == table.end()) {
      refuse("there is no option {}; the options are {}", quote(key),
             join(table, [](const detail::Option& known) { return known.name; }));
    }
    std::visit([&](auto field) { setting.store(field); }, option->field);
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
