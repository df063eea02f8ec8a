#include "options.h"

#include <algorithm>
#include <concepts>
#include <functional>
#include <optional>
#include <utility>
#include <variant>
#include <vector>

#include "conversions.h"
#include "tercel/detail/option_table.h"

namespace tercel::python {
namespace {

/// A keyword argument, which converts to the type of the option that it sets.
struct Keyword {
  const char* name;
  nb::handle value;

  void store(std::string* field) const { *field = text_from_python(value, name); }

  void store(detail::PathField field) const { *field.path = path_from_python(value, name); }

  void store(bool* field) const {
    if (PyNumber_Check(value.ptr()) == 0) {
      nb::raise_type_error("%s: expected a bool, not %s", name, nb::inst_name(value).c_str());
    }
    *field = static_cast<bool>(nb::bool_(value));
  }

  template <std::integral Count>
  void store(Count* field) const {
    const int64_t number = integer_from_python(value, name);
    if (number < 0 || !std::in_range<Count>(number)) {
      refuse(number < 0 ? "must not be negative" : "is too large");
    }
    *field = static_cast<Count>(number);
  }

  void store(detail::ByteCountField field) const { store(field.bytes); }

  /// From a sequence of names, or from one string that separates them with commas, as the command line does.
  void store(detail::NameListField field) const {
    const nb::object sequence = nb::isinstance<nb::str>(value) ? value.attr("split")(",") : nb::borrow(value);
    field.names->clear();
    for (const nb::handle item : as_iterable(sequence, name)) {
      field.names->push_back(text_from_python(item, name));
    }
  }

  void store(detail::PairsField field) const {
    for (const auto [key, item] : as_dict(value, name)) {
      (*field.pairs)[text_from_python(key, name)] = text_from_python(item, name);
    }
  }

  template <typename Type>
  void store(detail::DataTypeField<Type> field) const {
    const std::string given = text_from_python(value, name);
    std::string choices;
    for (const DataType type : field.choices) {
      if (to_string(type) == given) {
        *field.type = type;
        return;
      }
      choices.append(choices.empty() ? "" : ", ").append(to_string(type));
    }
    refuse("must be one of: " + choices);
  }

  [[noreturn]] void refuse(const std::string& reason) const {
    throw Error(ErrorKind::InvalidArgument, name + (" is " + printable(nb::repr(value).c_str())) + ", which " + reason);
  }
};

/// Takes the options of one group, or else all. None leaves an option at its default.
SessionOptions read_keywords(const nb::kwargs& keywords, std::optional<detail::OptionGroup> group = {}) {
  SessionOptions options;
  const auto table = detail::option_table(options);
  std::vector<detail::Option> known(table.begin(), table.end());
  std::erase_if(known, [&](const detail::Option& option) { return group && option.style.group != *group; });
  for (const auto [key, value] : keywords) {
    const std::string name = text_from_python(key, "keyword");
    const auto option = std::ranges::find(known, name, &detail::Option::keyword);
    if (option == known.end()) {
      const nb::object names = nb::str(", ").attr("join")(list_of(known, std::mem_fn(&detail::Option::keyword)));
      nb::raise_type_error("there is no option '%s'; the options are %s", printable(name).c_str(),
                           nb::str(names).c_str());
    }
    if (!value.is_none()) {
      const Keyword given{option->keyword(), value};
      std::visit([&](auto field) { given.store(field); }, option->field);
    }
  }
  return options;
}

}  // namespace

void log_warning(std::string_view message) {
  const nb::gil_scoped_acquire locked;
  nb::module_::import_("logging").attr("getLogger")("tercel").attr("warning")("%s", to_python(message));
}

SessionOptions session_options(const nb::kwargs& keywords) {
  SessionOptions options = read_keywords(keywords);
  options.log = log_warning;
  return options;
}

DeviceOptions device_options(const nb::kwargs& keywords) {
  return read_keywords(keywords, detail::OptionGroup::Device).device;
}

}  // namespace tercel::python
