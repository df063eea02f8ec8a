// Turns the parsed protobuf into a Program (program.h), once, when the model is loaded. As in a linker, the work is
// resolving names:
//   - Each tensor name becomes a slot number in its block.
//   - Each op_type becomes a custom operator, a built-in importer or a call to one of the model's functions, in that
//     order of preference. A function's body is linked anew for each call, with that call's attributes.
//   - A name that a branch or a loop body reads from an enclosing graph is captured, as in a closure. If a branch of
//     If(cond) reads the outer tensor "x", the If gets "x" as a hidden second input, and the branch a slot for it.
//   - Constant nodes become initializers.
//
// Whatever is unsupported is tallied and not thrown, so that one error can name all of it.

#include <algorithm>
#include <cstring>
#include <map>
#include <set>
#include <string>
#include <tuple>
#include <unordered_map>
#include <unordered_set>

#include "core/errors.h"
#include "formats/model_limits.h"
#include "formats/onnx/custom_operators.h"
#include "formats/onnx/element_codes.h"
#include "formats/onnx/node_review.h"
#include "formats/onnx/operator_tally.h"
#include "formats/onnx/operators.h"
#include "formats/onnx/program.h"
#include "formats/onnx/signature.h"
#include "graph/located_error.h"
#include "tercel/sdk/scheduler.h"

namespace tercel::onnx {
namespace {

// Of TensorProto.DataType.
constexpr int64_t kFloatCode = 1;
constexpr int64_t kInt64Code = 7;
constexpr int64_t kStringCode = 8;

/// The symbol table of a block that is being linked: tensor names to slots.
class Scope {
 public:
  /// For a nested graph, `holder` is the node of `outer` (an If or a Loop, say) that has it as an attribute.
  explicit Scope(Block& block, Scope* outer = nullptr, LinkedNode* holder = nullptr)
      : block_(block), outer_(outer), holder_(holder) {}

  Block& block() const { return block_; }

  Slot define(std::string_view name) {
    if (name.empty()) {
      return kNoSlot;
    }
    if (!slots_.emplace(name, block_.slot_count).second) {
      invalid("tensor {} is defined twice; each needs a name of its own", quote(name));
    }
    return block_.slot_count++;
  }

  /// An initializer may have the name of an input, whose default it is. Any constant may have that of another.
  Slot define_constant(std::string_view name, bool is_initializer) {
    const bool is_repeated = !constants_.insert(name).second;
    return (is_initializer || is_repeated) && slots_.contains(name) ? slots_[name] : define(name);
  }

  /// A name from an outer block is captured: it becomes one more input of the holder, at each level on the way in.
  Slot find(std::string_view name) {
    if (const auto found = slots_.find(name); found != slots_.end()) {
      return found->second;
    }
    if (outer_ == nullptr) {
      invalid("tensor {} is read, but is not an input, an initializer or any node's output", quote(name));
    }
    holder_->inputs.push_back({outer_->find(name)});
    block_.captures.push_back({holder_->inputs.size() - 1, define(name)});
    return block_.captures.back().slot;
  }

 private:
  Block& block_;
  Scope* outer_;
  LinkedNode* holder_;
  std::unordered_map<std::string_view, Slot> slots_;
  std::unordered_set<std::string_view> constants_;
};

/// The attributes of one call to a function.
struct Arguments {
  std::map<std::string_view, const AttributeProto*> by_name;
  std::set<std::string_view> referenced;
};

/// What a graph and its branches share.
struct Context {
  Opsets opsets = {};
  Arguments* arguments = nullptr;  ///< Null outside functions.
  size_t depth = 0;

  int64_t opset(std::string_view domain = {}) const {
    const auto found = opsets.find(domain);
    return found == opsets.end() ? 0 : found->second;
  }

  /// This context, with the opset versions that a model or a function imports for the domains that Tercel knows.
  Context importing(const Opsets& imported) const {
    Context inner = *this;
    for (const std::string_view domain : {"", "com.microsoft", "ai.onnx.ml", "ai.onnx.preview"}) {
      if (const auto found = imported.find(domain); found != imported.end()) {
        inner.opsets[domain] = found->second;
      }
    }
    return inner;
  }
};

// A Constant node has its value in exactly one of these attributes.
constexpr Signature kConstantSignature{
    .inputs = 0,
    .attributes =
        "value:any sparse_value:any value_int:any value_ints:any value_float:any value_floats:any "
        "value_string:any value_strings:any"};

void check_opset(int64_t opset) {
  if (opset <= 0) {
    invalid("the model gives no version for the standard operators (opset_import), so the file may be truncated");
  }
}

/// Replaces each reference to a function's attribute (ref_attr_name) by the caller's value, or else drops it.
std::vector<Attribute> bind_attributes(const NodeProto& node, const Context& context) {
  std::vector<Attribute> attributes;
  for (const AttributeProto& attribute : node.attributes) {
    if (attribute.reference.empty()) {
      attributes.push_back({attribute.name, &attribute});
    } else if (context.arguments != nullptr && context.arguments->by_name.contains(attribute.reference)) {
      attributes.push_back({attribute.name, context.arguments->by_name.at(attribute.reference)});
      context.arguments->referenced.insert(attribute.reference);
    }
  }
  return attributes;
}

template <typename T>
std::optional<StoredTensor> numbers_as_tensor(const AttributeProto& attribute, int64_t code) {
  if (const auto* one = std::get_if<T>(&attribute.value)) {
    return StoredTensor{.element_code = code, .constant = copied_constant({kDataTypeOf<T>, {}}, one)};
  }
  if (const auto* list = std::get_if<std::vector<T>>(&attribute.value)) {
    return StoredTensor{.element_code = code,
                        .constant = copied_constant({kDataTypeOf<T>, {std::ssize(*list)}}, list->data())};
  }
  return std::nullopt;
}

/// An attribute's one string or its list, or nothing if it is neither.
std::optional<std::span<const std::string_view>> strings_in(const AttributeProto& attribute) {
  if (const auto* one = std::get_if<std::string_view>(&attribute.value)) {
    return std::span(one, 1);
  }
  const auto* list = std::get_if<std::vector<std::string_view>>(&attribute.value);
  return list != nullptr ? std::optional<std::span<const std::string_view>>(*list) : std::nullopt;
}

StoredTensor value_of_constant_node(const LinkedNode& linked, StringTable& table) {
  std::vector<Attribute> values = linked.attributes;
  std::erase_if(values, [&](const Attribute& each) {
    return fault_in(each, "Constant", kConstantSignature) || cannot_change_result("Constant", each.name);
  });
  if (values.size() != 1 || linked.outputs.size() != 1) {
    invalid("it has {} values and {} outputs, but needs one of each; its attributes are {}", values.size(),
            linked.outputs.size(),
            join(linked.attributes, [](const Attribute& each) { return quote_briefly(each.name); }));
  }
  const AttributeProto& attribute = *values[0].proto;
  if (const auto* tensor = std::get_if<StoredTensor>(&attribute.value)) {
    return *tensor;
  }
  if (const auto strings = strings_in(attribute)) {
    std::vector<int64_t> numbers;
    for (const std::string_view string : *strings) {
      numbers.push_back(table.intern(string));
    }
    const Shape shape =
        std::holds_alternative<std::string_view>(attribute.value) ? Shape() : Shape{std::ssize(numbers)};
    return {.element_code = kStringCode, .constant = copied_constant({DataType::Int64, shape}, numbers.data())};
  }
  return numbers_as_tensor<int64_t>(attribute, kInt64Code)
      .value_or(numbers_as_tensor<float>(attribute, kFloatCode).value_or(StoredTensor()));
}

bool have_same_values(const StoredTensor& a, const StoredTensor& b) {
  if (!a.constant || !b.constant || a.element_code != b.element_code || a.constant->info() != b.constant->info()) {
    return false;
  }
  SerialScheduler scheduler;
  const size_t bytes = a.constant->info().bytes();
  return bytes == 0 || std::memcmp(a.constant->hold(nullptr, scheduler)->map(),
                                   b.constant->hold(nullptr, scheduler)->map(), bytes) == 0;
}

/// Exporters write some constants twice under one name, which has a clear meaning as long as they are equal.
void check_repeated_constants(const Block& block) {
  std::unordered_map<Slot, const StoredTensor*> firsts;
  for (const Block::Initializer& initializer : block.initializers) {
    const auto [first, is_new] = firsts.emplace(initializer.slot, &initializer.tensor);
    if (!is_new && initializer.slot != kNoSlot && !have_same_values(*first->second, initializer.tensor)) {
      invalid("tensor {} is defined twice, with different values; each needs a name of its own",
              quote(initializer.tensor.name));
    }
  }
}

constexpr size_t kBytesPerItem = 256;

/// A node's cost towards the limit on a model's size. Linking reads its names and may copy its lists, so long ones
/// count for more.
size_t size_of_node(const NodeProto& node, std::span<const Attribute> attributes) {
  size_t bytes = node.domain.size() + node.op_type.size() + node.overload.size();
  for (const auto* names : {&node.inputs, &node.outputs}) {
    for (const std::string_view name : *names) {
      bytes += name.size();
    }
  }
  for (const AttributeProto& attribute : node.attributes) {
    bytes += attribute.name.size() + attribute.reference.size();
  }
  for (const Attribute& attribute : attributes) {
    const auto* integers = std::get_if<std::vector<int64_t>>(&attribute.proto->value);
    const auto* reals = std::get_if<std::vector<float>>(&attribute.proto->value);
    bytes += strings_in(*attribute.proto).value_or(std::span<const std::string_view>()).size();
    bytes += integers != nullptr ? std::span(*integers).size_bytes()
             : reals != nullptr  ? std::span(*reals).size_bytes()
                                 : 0;
  }
  return 1 + node.inputs.size() + node.outputs.size() + node.attributes.size() + bytes / kBytesPerItem;
}

class Linker {
 public:
  Linker(const ModelProto& model, std::span<const CustomOperator> custom_operators)
      : model_(model), custom_operators_(custom_operators) {
    for (const FunctionProto& function : model.functions) {
      functions_[{function.domain, function.body.name, function.overload}] = &function;
    }
  }

  Program link() {
    model_.strings->intern(kUnusedLabel);
    Program program;
    Scope scope(program.main);
    link_graph(model_.graph, scope, Context{.opsets = {{"", model_.ir_version < 3 ? 1 : 0}}}.importing(model_.opsets));
    count_foreign_types(model_.graph.inputs, "inputs");
    count_foreign_types(model_.graph.outputs, "outputs");
    if (model_.ir_version > kNewestIrVersion) {
      tally_.refuse(text("IR version {}", model_.ir_version), {}, text("the newest supported is {}", kNewestIrVersion));
    }
    program.operators = tally_.uses();
    program.has_strings = has_strings_;
    return program;
  }

 private:
  void link_graph(const GraphProto& graph, Scope& scope, Context context);
  void link_node(LinkedNode& linked, Scope& scope, const Context& context);
  void link_call(LinkedNode& linked, const FunctionProto& function, const Context& caller);

  void count_foreign_types(const std::vector<ValueInfoProto>& values, std::string_view role) {
    for (const ValueInfoProto& value : values) {
      if (!value.foreign_type.empty()) {
        tally_.count(text("{} {}", value.foreign_type, role), false);
      } else if (value.spec.container == Container::SequenceOfMaps && role == "inputs") {
        tally_.count("inputs that are sequences of maps", false);
      }
    }
  }

  /// Finds the attributes from which strings can arise, and adds theirs to the model's table.
  void note_strings(const LinkedNode& linked) {
    const Signature& signature = linked.op->signature;
    for (const Attribute& attribute : linked.attributes) {
      const auto* code = std::get_if<int64_t>(&attribute.proto->value);
      const auto* tensor = std::get_if<StoredTensor>(&attribute.proto->value);
      const auto strings = strings_in(*attribute.proto);
      const bool is_text = strings && holds_text(attribute.name, signature);
      const bool names_the_type =
          (code != nullptr && *code == kStringCode && attribute.name == result_type_attribute(signature)) ||
          (strings && strings->size() == 1 && (strings->front() == "STRING" || strings->front() == "TO_STRING"));
      has_strings_ =
          has_strings_ || is_text || names_the_type || (tensor != nullptr && tensor->element_code == kStringCode);
      for (size_t index = 0; is_text && index < strings->size(); ++index) {
        charge((*strings)[index].size() / kBytesPerItem);
        model_.strings->intern((*strings)[index]);
      }
    }
  }

  /// Counts work towards the limit on a model's size. Functions that each call the next twice expand exponentially.
  void charge(size_t names) { check_model_size(model_size_ += names); }

  const ModelProto& model_;
  std::span<const CustomOperator> custom_operators_;
  std::map<std::tuple<std::string_view, std::string_view, std::string_view>, const FunctionProto*> functions_;
  OperatorTally tally_;
  bool has_strings_ = false;
  size_t model_size_ = 0;
};

void Linker::link_graph(const GraphProto& graph, Scope& scope, Context context) {
  check_nesting(++context.depth);
  charge(1 + graph.inputs.size() + graph.initializers.size() + graph.outputs.size());
  Block& block = scope.block();
  block.proto = &graph;
  // Before IR 4, a branch or a body lists its initializers as inputs, though its node passes nothing for them.
  std::set<std::string_view> stored;
  if (context.depth > 1 && model_.ir_version < 4) {
    for (const StoredTensor& tensor : graph.initializers) {
      stored.insert(tensor.name);
    }
  }
  for (const ValueInfoProto& input : graph.inputs) {
    if (!stored.contains(input.name)) {
      block.inputs.push_back(scope.define(input.name));
    }
  }
  for (const StoredTensor& tensor : graph.initializers) {
    block.initializers.push_back({tensor, scope.define_constant(tensor.name, true)});
  }

  // Every name is defined before any is looked up, since the nodes may be in any order.
  block.nodes.reserve(graph.nodes.size());
  for (const NodeProto& node : graph.nodes) {
    LinkedNode& linked = block.nodes.emplace_back();
    linked.proto = &node;
    linked.origin = {node.name.empty() && !node.outputs.empty() ? node.outputs[0] : node.name, node.op_type};
    linked.opset = context.opset();
    linked.strings = model_.strings.get();
    linked.attributes = bind_attributes(node, context);
    charge(size_of_node(node, linked.attributes));
    for (const std::string_view name : node.outputs) {
      const bool is_constant = node.domain.empty() && node.op_type == "Constant";
      linked.outputs.push_back(is_constant ? scope.define_constant(name, false) : scope.define(name));
    }
    if (node.domain.empty()) {
      check_opset(context.opset());
    }
  }
  for (LinkedNode& linked : block.nodes) {
    blame(linked.origin, [&] { link_node(linked, scope, context); });
  }
  for (const ValueInfoProto& output : graph.outputs) {
    block.outputs.push_back(scope.find(output.name));
  }

  check_repeated_constants(block);
  schedule(block);
  for (const LinkedNode& linked : block.nodes) {
    if (linked.op != nullptr) {
      const bool is_call = linked.op == &function_call_operator();
      NodeReview(linked, tally_)
          .check_outputs(is_call ? linked.blocks[0].outputs.size() : linked.op->signature.outputs);
    }
  }
  for (const Block::Initializer& initializer : block.initializers) {
    has_strings_ = has_strings_ || initializer.tensor.element_code == kStringCode;
    if (!initializer.tensor.constant) {
      tally_.count(type_name(initializer.tensor.element_code) + " tensors", false);
    }
  }
}

void Linker::link_node(LinkedNode& linked, Scope& scope, const Context& context) {
  const NodeProto& node = *linked.proto;
  const bool is_standard = node.domain.empty();
  const NodeReview review(linked, tally_);
  review.check_attribute_list(context.arguments != nullptr);
  if (is_standard && node.op_type == "Constant") {
    review.check_against(kConstantSignature, context.opset());
    StoredTensor tensor = value_of_constant_node(linked, *model_.strings);
    tensor.name = node.outputs[0];
    scope.block().initializers.push_back({std::move(tensor), linked.outputs[0]});
    linked.outputs.clear();  // With no outputs, scheduling drops it.
    tally_.count("Constant", true);
    return;
  }

  for (const std::string_view name : node.inputs) {
    linked.inputs.push_back({name.empty() ? kNoSlot : scope.find(name)});
  }
  linked.custom = find_custom_operator(custom_operators_, node);
  linked.op = linked.custom == nullptr ? find_operator(node.domain, node.op_type, context.opset()) : nullptr;
  const bool is_known = linked.op != nullptr || linked.custom != nullptr;
  const auto function = functions_.find({node.domain, node.op_type, node.overload});
  if (!is_known && function != functions_.end()) {
    link_call(linked, *function->second, context);
    return;
  }

  tally_.count(full_name(node), is_known);
  if (linked.custom != nullptr) {
    review.check_custom();
  } else if (linked.op != nullptr) {
    review.check_against(linked.op->signature, context.opset(node.domain));
    note_strings(linked);
  }
  for (const Attribute& attribute : linked.attributes) {
    if (const auto* graph = std::get_if<std::shared_ptr<const GraphProto>>(&attribute.proto->value)) {
      Block& block = linked.blocks.emplace_back();
      block.attribute = attribute.name;
      Scope inner(block, &scope, &linked);
      link_graph(**graph, inner, context);
    }
  }
}

void Linker::link_call(LinkedNode& linked, const FunctionProto& function, const Context& caller) {
  Arguments arguments;
  for (const Attribute& attribute : linked.attributes) {
    arguments.by_name.emplace(attribute.name, attribute.proto);
  }
  for (const AttributeProto& fallback : function.defaults) {
    arguments.by_name.emplace(fallback.name, &fallback);
  }
  Context context = caller.importing(function.opsets);
  context.arguments = &arguments;
  charge(arguments.by_name.size());
  linked.op = &function_call_operator();
  Scope scope(linked.blocks.emplace_back());
  link_graph(function.body, scope, context);
  NodeReview(linked, tally_).check_call(function, arguments.referenced);
}

}  // namespace

Program link(const ModelProto& model, std::span<const CustomOperator> custom_operators) {
  return Linker(model, custom_operators).link();
}

}  // namespace tercel::onnx
