#include "formats/onnx/node_review.h"

#include <algorithm>
#include <optional>
#include <variant>
#include <vector>

#include "core/errors.h"
#include "formats/onnx/element_codes.h"

namespace tercel::onnx {
namespace {

bool can_pass_to_custom_operator(const AttributeProto& attribute) {
  const auto* tensor = std::get_if<StoredTensor>(&attribute.value);
  return !std::holds_alternative<std::monostate>(attribute.value) &&
         !std::holds_alternative<std::shared_ptr<const GraphProto>>(attribute.value) &&
         (tensor == nullptr || find_data_type(tensor->element_code).value_or(DataType::String) != DataType::String);
}

}  // namespace

std::string full_name(const NodeProto& node) {
  return node.domain.empty() ? std::string(node.op_type) : text("{}.{}", node.domain, node.op_type);
}

void NodeReview::refuse(std::string_view part, std::string_view place, std::string_view detail) const {
  const std::string_view dot = node_.domain.empty() ? "" : ".";
  tally_.refuse(text("{}{}{} {}", briefly(node_.domain), dot, briefly(node_.op_type), part), place, detail);
}

void NodeReview::refuse_attribute(std::string_view name, std::string_view fault) const {
  refuse(text("attribute {}", quote_briefly(name)), text("at node {}", quote_briefly(linked_.origin.name)),
         fault.empty() ? "" : text("it {}", fault));
}

void NodeReview::refuse_tensor(std::string_view role, size_t index, std::string_view name) const {
  refuse(text("{} {}", role, index), text("{} at node {}", quote_briefly(name), quote_briefly(linked_.origin.name)));
}

void NodeReview::check_attribute_list(bool is_in_function) const {
  std::vector<std::string_view> names;
  names.reserve(node_.attributes.size());
  for (const AttributeProto& attribute : node_.attributes) {
    names.push_back(attribute.name);
    if (!attribute.reference.empty() && !is_in_function) {
      refuse_attribute(attribute.name, "refers to a caller's attribute, outside any function");
    }
  }
  std::ranges::sort(names);
  for (size_t index = 1; index < names.size(); ++index) {
    if (names[index] == names[index - 1]) {
      refuse_attribute(names[index], "is given twice");
    }
  }
}

void NodeReview::check_inputs(size_t count) const {
  for (size_t index = count; index < node_.inputs.size(); ++index) {
    if (!node_.inputs[index].empty()) {
      refuse_tensor("input", index, node_.inputs[index]);
    }
  }
}

void NodeReview::check_outputs(size_t count) const {
  for (size_t index = count; index < linked_.outputs.size(); ++index) {
    if (linked_.outputs[index] != kNoSlot) {
      refuse_tensor("output", index, node_.outputs[index]);
    }
  }
}

void NodeReview::check_against(const Signature& signature, int64_t version) const {
  const bool is_standard = node_.domain.empty();
  if (const int64_t newest = is_standard                    ? kNewestOpset
                             : node_.domain == "ai.onnx.ml" ? kNewestMlOpset
                                                            : kNewestOtherOpset;
      version > newest) {
    tally_.refuse(is_standard ? text("opset {}", version) : text("opset {} of {}", version, node_.domain), {},
                  text("the newest supported is {}", newest));
  }
  if (!node_.overload.empty()) {
    refuse(text("overload {}", quote_briefly(node_.overload)), text("at node {}", quote_briefly(linked_.origin.name)));
  }
  check_inputs(signature.inputs);
  if (signature.lacked_input) {
    const auto& [index, name] = *signature.lacked_input;
    if (index < node_.inputs.size() && !node_.inputs[index].empty()) {
      refuse_tensor(text("{} input", name), index, node_.inputs[index]);
    }
  }
  for (const Attribute& attribute : linked_.attributes) {
    if (const std::optional<std::string> fault = fault_in(attribute, node_.op_type, signature)) {
      refuse_attribute(attribute.name, *fault);
    }
  }
}

void NodeReview::check_custom() const {
  for (const Attribute& attribute : linked_.attributes) {
    if (!can_pass_to_custom_operator(*attribute.proto) && !cannot_change_result({}, attribute.name)) {
      refuse_attribute(attribute.name, "is of a type that cannot be passed to a custom operator");
    }
  }
}

void NodeReview::check_call(const FunctionProto& function, const std::set<std::string_view>& referenced) const {
  check_inputs(function.body.inputs.size());
  for (const Attribute& attribute : linked_.attributes) {
    if (!function.attribute_names.contains(attribute.name) && !referenced.contains(attribute.name) &&
        !cannot_change_result({}, attribute.name)) {
      refuse_attribute(attribute.name);
    }
  }
}

}  // namespace tercel::onnx
