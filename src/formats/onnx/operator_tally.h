#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "tercel/model.h"

namespace tercel::onnx {

/// The first 100 bytes of a name from the file. A long name, repeated in many messages, would fill the memory.
std::string_view briefly(std::string_view name);
std::string quote_briefly(std::string_view name);

/// Counts a model's operators, and each cause for refusing it, so that all can be named at once.
class OperatorTally {
 public:
  void count(const std::string& name, bool supported);

  /// Many nodes may share a cause and its `detail`. It is listed once, with the `place` where it was first found.
  void refuse(std::string_view cause, std::string_view place, std::string_view detail);

  /// Sorted by name.
  std::vector<OperatorUse> uses() const;

 private:
  std::map<std::string, OperatorUse> uses_;
};

}  // namespace tercel::onnx
