#include "formats/onnx/operator_tally.h"

#include <algorithm>

#include "core/errors.h"

namespace tercel::onnx {

std::string_view briefly(std::string_view name) {
  constexpr size_t kMostBytes = 100;
  return name.substr(0, kMostBytes);
}

std::string quote_briefly(std::string_view name) {
  return quote(briefly(name));
}

void OperatorTally::count(const std::string& name, bool supported) {
  OperatorUse& use = uses_[name];
  if (use.count++ == 0) {
    use.name = name;
  }
  use.supported = use.supported && supported;
}

void OperatorTally::refuse(std::string_view cause, std::string_view place, std::string_view detail) {
  OperatorUse& use = uses_[text("{} ({})", cause, detail)];
  if (use.count++ == 0) {
    use.name = text("{} ({}{}{})", cause, place, place.empty() || detail.empty() ? "" : " ", detail);
  }
  use.supported = false;
}

std::vector<OperatorUse> OperatorTally::uses() const {
  std::vector<OperatorUse> uses;
  uses.reserve(uses_.size());
  for (const auto& entry : uses_) {
    uses.push_back(entry.second);
  }
  std::ranges::sort(uses, {}, &OperatorUse::name);
  return uses;
}

}  // namespace tercel::onnx
