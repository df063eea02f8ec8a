// Branches, calls and loops. A callee is imported in place. A branch on run-time data is a graph break, after which
// only the side taken is imported; a loop is unrolled while its condition is a constant, and then left to
// `Builder::loop`.

#include <algorithm>

#include "core/errors.h"
#include "formats/tflite/operators.h"

namespace tercel::tflite {
namespace {

std::vector<Value> import_if(Builder& b, const TfliteNode& node) {
  const bool condition = b.resolve_integer(b.cast(node.input(0), DataType::Int64)) != 0;
  return node.call(b, condition ? 0 : 1, node.inputs(1));
}

/// An index that is out of range picks the last branch.
std::vector<Value> import_case(Builder& b, const TfliteNode& node) {
  if (node.callees().empty()) {
    invalid("it has no branch");
  }
  const auto index = static_cast<size_t>(b.resolve_integer(node.input(0)));
  return node.call(b, std::min(index, node.callees().size() - 1), node.inputs(1));
}

std::vector<Value> import_composite(Builder& b, const TfliteNode& node) {
  return node.call(b, 0, node.inputs());
}

/// Where a loop has got to.
struct Iteration {
  std::vector<Value> values;
  Variables variables;
  Value goes_on = {};
};

class WhileLoop {
 public:
  WhileLoop(Builder& b, const TfliteNode& node)
      : b_(b), node_(node), body_(node.program().subgraphs[node.callees()[kBody]]) {
    if (body_.inputs.size() != node.input_count() || body_.outputs.size() != node.input_count()) {
      invalid("it has {} inputs, but its body takes {} and gives {}", node.input_count(), body_.inputs.size(),
              body_.outputs.size());
    }
  }

  Iteration run(Iteration now) const {
    test(now);
    // Converters write a list as slices and concatenations whose shapes follow the counter. Those fold only if the
    // counter is a constant, so a loop is unrolled while its condition is one.
    for (size_t left = unrolled_iterations(); now.goes_on.is_constant(); --left) {
      if (b_.resolve_integer(now.goes_on) == 0) {
        return now;
      }
      if (left == 0) {
        break;
      }
      advance(now);
    }
    return unpack(b_.loop(pack(std::move(now)), [&](LoopState state) {
      Iteration next = unpack(std::move(state));
      advance(next);
      return pack(std::move(next));
    }));
  }

 private:
  static constexpr size_t kCondition = 0;
  static constexpr size_t kBody = 1;

  /// None for a loop that holds another, which would multiply the limit.
  size_t unrolled_iterations() const {
    constexpr size_t kMaxUnrolledOperators = size_t{1} << 13;
    size_t operators = 1;
    for (const size_t callee : node_.callees()) {
      for (const Subgraph* subgraph : reachable_subgraphs(node_.program(), callee)) {
        if (std::ranges::any_of(subgraph->operators, &ParsedOperator::is_loop)) {
          return 0;
        }
        operators += subgraph->operators.size();
      }
    }
    return kMaxUnrolledOperators / operators;
  }

  std::vector<Value> call(size_t callee, std::vector<Value> arguments, Variables& variables) const {
    return import_subgraph(b_, node_.program(), node_.callees()[callee], std::move(arguments), variables);
  }

  void test(Iteration& now) const {
    const std::vector<Value> results = call(kCondition, now.values, now.variables);
    if (results.size() != 1) {
      invalid("its condition has {} outputs, but must have one", results.size());
    }
    now.goes_on = results[0];
  }

  void advance(Iteration& now) const {
    now.goes_on = {};
    now.values = call(kBody, std::move(now.values), now.variables);
    test(now);
  }

  /// Weights and handles pass through a body, and must stay constants in it.
  bool is_passed_on(size_t position) const {
    const int32_t tensor = body_.inputs[position];
    const auto writes_it = [&](const ParsedOperator& op) { return std::ranges::count(op.outputs, tensor) != 0; };
    return body_.outputs[position] == tensor && std::ranges::none_of(body_.operators, writes_it);
  }

  LoopState pack(Iteration now) const {
    for (size_t position = 0; position < now.values.size(); ++position) {
      if (is_passed_on(position)) {
        now.values[position] = {};
      }
    }
    for (size_t index = 0; index < now.variables.size(); ++index) {
      now.values.push_back(std::move(now.variables[index]));
    }
    return {.goes_on = std::move(now.goes_on), .carried = std::move(now.values)};
  }

  Iteration unpack(LoopState state) const {
    std::vector<Value>& values = state.carried;
    Variables variables({values.begin() + std::ssize(body_.inputs), values.end()});
    values.resize(body_.inputs.size());
    for (size_t position = 0; position < values.size(); ++position) {
      if (!values[position]) {
        values[position] = node_.input(position);
      }
    }
    return {std::move(values), std::move(variables)};
  }

  Builder& b_;
  const TfliteNode& node_;
  const Subgraph& body_;
};

std::vector<Value> import_while(Builder& b, const TfliteNode& node) {
  Iteration last = WhileLoop(b, node).run({node.inputs(), std::move(node.variables())});
  node.variables() = std::move(last.variables);
  return std::move(last.values);
}

constexpr OperatorImporter kControlFlowImporters[] = {
    {Code::WHILE, import_while, reads<schema::WhileOptions>(Reads::kAny, Reads::kAny), Scales::Ignored},
    {Code::IF, import_if, reads<schema::IfOptions>(Reads::kAny, Reads::kAny), Scales::Ignored},
    {Code::STABLEHLO_CASE, import_case, reads<schema::StablehloCaseOptions>(Reads::kAny, Reads::kAny), Scales::Ignored},
    {Code::STABLEHLO_COMPOSITE, import_composite, reads<schema::StableHLOCompositeOptions>(Reads::kAny, Reads::kAny),
     Scales::Ignored},
};

}  // namespace

Family control_flow_operators() {
  return kControlFlowImporters;
}

}  // namespace tercel::tflite
