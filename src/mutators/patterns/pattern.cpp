// The matcher is a backtracking search, as in Prolog. A goal is "this term matches that value". Solving one puts the
// goals of its operands in front of those that remain, in a linked list on the call stack. So a choice made early, such
// as the order of two operands, is undone and made anew if any later goal fails.

#include "mutators/patterns/pattern.h"

#include <algorithm>
#include <cmath>
#include <span>
#include <utility>

namespace tercel::pattern {
namespace {

// These bound the search. Exporters need three nodes for a product, and five levels for GELU's polynomial.
constexpr int kMaxProductNodes = 6;
constexpr int kMaxPolynomialDepth = 6;

using OperandValues = PerAxis<ValueId, 8>;

/// The coefficients, from the constant term up.
using Cubic = std::array<double, 4>;

/// coefficient * factors[0] * factors[1] * ...
struct FlatProduct {
  OperandValues factors = {};
  double coefficient = 1;
  int nodes = 0;
};

/// A number that is safe to apply earlier or later than the graph does.
std::optional<float> moderate_scalar(const Graph& graph, ValueId value) {
  const std::optional<float> number = scalar_of(graph, value);
  return number && is_moderate(*number) ? number : std::nullopt;
}

/// 2 or 3, if the node is a square or a cube. Otherwise 0.
size_t small_exponent(const Graph& graph, const Node* node) {
  const float exponent = is(node, BinaryOperation::Pow) ? scalar_of(graph, node->inputs[1]).value_or(0) : 0;
  return exponent == 2 || exponent == 3 ? static_cast<size_t>(exponent) : 0;
}

/// Multiplies `product` by the node's operands. False if the node, which may be null, is no product.
bool gather_factors(const Graph& graph, const Node* node, FlatProduct& product) {
  const auto* binary = parameters_of<ElementwiseBinaryDescriptor>(node);
  if (binary == nullptr || binary->quantized || ++product.nodes > kMaxProductNodes) {
    return false;
  }
  const auto gather = [&](ValueId value) {
    if (const std::optional<float> number = moderate_scalar(graph, value)) {
      product.coefficient *= *number;
    } else {
      product.factors.push_back(value);
    }
  };
  if (binary->operation == BinaryOperation::Mul) {
    std::ranges::for_each(node->inputs, gather);
  } else if (binary->operation == BinaryOperation::Div) {
    const std::optional<float> divisor = moderate_scalar(graph, node->inputs[1]);
    if (!divisor) {
      return false;
    }
    product.coefficient /= *divisor;
    gather(node->inputs[0]);
  } else if (const size_t exponent = small_exponent(graph, node)) {
    product.factors.resize(product.factors.size() + exponent, node->inputs[0]);
  } else {
    return false;
  }
  return is_moderate(product.coefficient);
}

/// `value` as a polynomial in x. There is none if its degree is too high, or if terms of opposite signs meet.
std::optional<Cubic> expand(const Graph& graph, ValueId value, ValueId x, int depth) {
  if (value == x) {
    return Cubic{0, 1};
  }
  if (const std::optional<float> number = moderate_scalar(graph, value)) {
    return Cubic{*number};
  }
  const Node* node = depth > 0 ? graph.producer(value) : nullptr;
  Cubic result{};
  if (const size_t exponent = small_exponent(graph, node); exponent != 0 && node->inputs[0] == x) {
    result[exponent] = 1;
    return result;
  }
  const bool is_sum = is(node, BinaryOperation::Add);
  const auto a = is_sum || is(node, BinaryOperation::Mul) ? expand(graph, node->inputs[0], x, depth - 1) : std::nullopt;
  const auto b = a ? expand(graph, node->inputs[1], x, depth - 1) : std::nullopt;
  if (!b) {
    return std::nullopt;
  }
  bool is_valid = true;
  const auto add_term = [&](size_t degree, double coefficient) {
    if (coefficient != 0) {
      is_valid = is_valid && degree < result.size() && result[degree] * coefficient >= 0 &&
                 is_moderate(result[degree] += coefficient);
    }
  };
  for (size_t i = 0; i < result.size(); ++i) {
    if (is_sum) {
      add_term(i, (*a)[i]);
      add_term(i, (*b)[i]);
    }
    for (size_t j = 0; j < result.size() && !is_sum; ++j) {
      add_term(i + j, (*a)[i] * (*b)[j]);
    }
  }
  return is_valid ? std::optional(result) : std::nullopt;
}

}  // namespace

class Search {
 public:
  struct Goal {
    const Term* term = nullptr;
    ValueId value = kNoValue;
    const Goal* next = nullptr;
  };

  Search(const Graph& graph, ValueId root, const Node* root_producer, const Pattern::Accept& accept)
      : graph_(graph), root_(root), root_producer_(root_producer), accept_(accept) {}

  /// Whether this goal and all after it can be met, in a way that the caller accepts.
  bool solve(const Goal* goal) {
    if (goal == nullptr) {
      return accept_(match_);
    }
    const Term& term = *goal->term;
    const ValueId value = goal->value;
    const Goal* rest = goal->next;
    if (value == kNoValue) {
      return false;
    }
    switch (term.kind) {
      case Term::Kind::Variable:
        return bind({term.variable, value}, [&] { return solve(rest); });
      case Term::Kind::Scalar: {
        const std::optional<float> number = scalar_of(graph_, value);
        return number && !std::isnan(*number) && bind({term.variable, kNoValue, *number}, [&] { return solve(rest); });
      }
      case Term::Kind::Number: {
        const std::optional<float> number = scalar_of(graph_, value);
        return number && is_same_number(*number, term.number) && solve(rest);
      }
      case Term::Kind::Test:
        return term.value_test(graph_, value) && solve(rest);
      case Term::Kind::Operation:
      case Term::Kind::Commutative:
        return solve_operation(term, producer(value), rest);
      case Term::Kind::Product:
      case Term::Kind::Multiple: {
        FlatProduct product;
        return gather_factors(graph_, producer(value), product) && solve_product(term, product, 0, rest);
      }
      case Term::Kind::Polynomial: {
        const auto found = expand(graph_, value, match_.find(term.variable).value, kMaxPolynomialDepth);
        const std::span<const Term> wanted(&term + 1, term.operands);
        return found && std::ranges::equal(*found, wanted, is_same_number, {}, &Term::number) && solve(rest);
      }
      case Term::Kind::Either: {
        const Goal first{&term + 1, value, rest};
        const Goal second{first.term + first.term->size, value, rest};
        return solve(&first) || solve(&second);
      }
      case Term::Kind::Both:
        return solve_in_order(term, {value, value}, rest);
      case Term::Kind::Definition:
        return solve_in_order(term, {match_.find(term.variable).value}, rest);
    }
    return false;
  }

 private:
  /// The node that a rewrite is showing is not yet in the graph.
  const Node* producer(ValueId value) const { return value == root_ ? root_producer_ : graph_.producer(value); }

  /// Goes on with the binding in force, unless it contradicts an earlier one.
  template <typename Continuation>
  bool bind(const Match::Binding& binding, const Continuation& go_on) {
    if (const Match::Binding earlier = match_.find(binding.variable); earlier.variable != nullptr) {
      return earlier == binding && go_on();
    }
    match_.bindings_.push_back(binding);
    const bool is_solved = go_on();
    match_.bindings_.pop_back();
    return is_solved;
  }

  bool solve_operation(const Term& term, const Node* node, const Goal* rest) {
    if (node == nullptr || node->inputs.size() < term.operands || !term.node_test(graph_, *node)) {
      return false;
    }
    const OperandValues inputs(node->inputs.begin(), node->inputs.begin() + term.operands);
    return term.kind == Term::Kind::Commutative ? solve_in_any_order(term, inputs, rest)
                                                : solve_in_order(term, inputs, rest);
  }

  /// Tries the factors as they are, and then with one of those from `first` on replaced by its own factors. Only a
  /// factor that nothing else reads is taken apart, so that no work is done twice.
  bool solve_product(const Term& term, const FlatProduct& product, size_t first, const Goal* rest) {
    if (product.factors.size() > term.operands) {
      return false;
    }
    const auto solve_factors = [&] { return solve_in_any_order(term, product.factors, rest); };
    if (product.factors.size() == term.operands &&
        (term.kind == Term::Kind::Multiple
             ? bind({term.variable, kNoValue, static_cast<float>(product.coefficient)}, solve_factors)
             : is_same_number(product.coefficient, term.number) && solve_factors())) {
      return true;
    }
    for (size_t index = first; index < product.factors.size(); ++index) {
      FlatProduct flatter = product;
      flatter.factors.erase(index);
      if (gather_factors(graph_, private_producer(graph_, product.factors[index]), flatter) &&
          solve_product(term, flatter, index, rest)) {
        return true;
      }
    }
    return false;
  }

  bool solve_in_order(const Term& term, const OperandValues& values, const Goal* rest) {
    PerAxis<Goal, 8> goals(values.size(), {});
    const Term* operand = &term + 1;
    for (size_t index = 0; index < goals.size(); ++index, operand += operand->size) {
      goals[index] = {operand, values[index], index + 1 < goals.size() ? &goals[index + 1] : rest};
    }
    return solve(goals.empty() ? rest : goals.data());
  }

  /// The graph's own order comes first.
  bool solve_in_any_order(const Term& term, OperandValues values, const Goal* rest, size_t fixed = 0) {
    if (fixed + 1 >= values.size()) {
      return solve_in_order(term, values, rest);
    }
    for (size_t index = fixed; index < values.size(); ++index) {
      std::swap(values[fixed], values[index]);
      if (solve_in_any_order(term, values, rest, fixed + 1)) {
        return true;
      }
    }
    return false;
  }

  const Graph& graph_;
  ValueId root_;
  const Node* root_producer_;
  const Pattern::Accept& accept_;
  Match match_;
};

bool is_same_number(double found, double wanted) {
  constexpr double kFewRoundings = 4e-6;
  return static_cast<float>(wanted) == wanted ? found == wanted
                                              : std::abs(found - wanted) <= kFewRoundings * std::abs(wanted);
}

Match::Binding Match::find(const void* variable) const {
  const Binding* found = std::ranges::find(bindings_, variable, &Binding::variable);
  return found != bindings_.end() ? *found : Binding();
}

std::optional<Match> Pattern::match(const Graph& graph, const Node& node) const {
  return first_match(graph, node.outputs[0], &node);
}

std::optional<Match> Pattern::match(const Graph& graph, ValueId value) const {
  return first_match(graph, value, graph.producer(value));
}

std::optional<Match> Pattern::first_match(const Graph& graph, ValueId value, const Node* producer) const {
  // Most nodes are turned away by their operation, before a search is set up.
  const NodeTest root_test = terms_[0].node_test;
  if (root_test != nullptr && (producer == nullptr || !root_test(graph, *producer))) {
    return std::nullopt;
  }
  std::optional<Match> first;
  search(graph, value, producer, [&first](const Match& match) {
    first = match;
    return true;
  });
  return first;
}

bool Pattern::search(const Graph& graph, ValueId value, const Node* producer, const Accept& accept) const {
  const Search::Goal whole{terms_.data(), value};
  return Search(graph, value, producer, accept).solve(&whole);
}

}  // namespace tercel::pattern
