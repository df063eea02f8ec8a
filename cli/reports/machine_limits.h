#pragma once

#include <map>
#include <string>
#include <utility>

#include "tercel/session.h"

namespace tercel::cli {

/// The two ceilings of a roofline model, peak arithmetic and memory bandwidth, for each backend on this machine. Each
/// is measured when first asked for.
class MachineLimits {
 public:
  /// Bandwidth depends on which cache the data fits, so it is measured on about `working_bytes`.
  MachineLimits(SessionOptions options, size_t working_bytes)
      : options_(std::move(options)), working_bytes_(working_bytes) {}

  /// In a large matrix product of such numbers.
  double multiply_adds_per_second(const std::string& backend, DataType type);

  /// In an addition of two tensors.
  double bytes_per_second(const std::string& backend);

 private:
  SessionOptions options_for(const std::string& backend) const;

  SessionOptions options_;
  size_t working_bytes_;
  std::map<std::pair<std::string, DataType>, double> arithmetic_;
  std::map<std::string, double> bandwidth_;
};

}  // namespace tercel::cli
