#pragma once

#include <cstddef>
#include <cstdint>
#include <set>
#include <string>
#include <string_view>

#include "formats/onnx/operator_tally.h"
#include "formats/onnx/program.h"
#include "formats/onnx/signature.h"

namespace tercel::onnx {

// The newest versions whose changes have been compared with the importers. A later one may give a known operator or
// attribute another meaning, as opset 29 did to HammingWindow's defaults.

inline constexpr int64_t kNewestIrVersion = 14;
inline constexpr int64_t kNewestOpset = 29;
inline constexpr int64_t kNewestMlOpset = 5;
inline constexpr int64_t kNewestOtherOpset = 1;  ///< Of com.microsoft and ai.onnx.preview.

/// As in "Conv" or "com.microsoft.Gelu".
std::string full_name(const NodeProto& node);

/// Checks one node, at load time, for anything that Tercel does not understand, and adds each finding to the tally.
class NodeReview {
 public:
  NodeReview(const LinkedNode& linked, OperatorTally& tally) : linked_(linked), node_(*linked.proto), tally_(tally) {}

  /// For every node. Only a function's body may refer to a caller's attributes.
  void check_attribute_list(bool is_in_function) const;

  /// For a built-in operator. `version` is the opset that the model imports for its domain.
  void check_against(const Signature& signature, int64_t version) const;

  /// Call this once the block is scheduled, since an output that nothing reads does no harm.
  void check_outputs(size_t count) const;

  void check_custom() const;

  /// `referenced` are the attributes that the function's body refers to.
  void check_call(const FunctionProto& function, const std::set<std::string_view>& referenced) const;

 private:
  void refuse(std::string_view part, std::string_view place, std::string_view detail = {}) const;
  void refuse_attribute(std::string_view name, std::string_view fault = {}) const;
  void refuse_tensor(std::string_view role, size_t index, std::string_view name) const;
  void check_inputs(size_t count) const;

  const LinkedNode& linked_;
  const NodeProto& node_;
  OperatorTally& tally_;
};

}  // namespace tercel::onnx
