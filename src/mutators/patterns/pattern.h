#pragma once

// Subgraph patterns, written as expressions.
//
// Exporters spell one formula in many ways. A mutator states the formula once, and the matcher finds its spellings:
//
//   static constexpr Variable x;
//   static constexpr Pattern kGelu = x * (erf(x / std::numbers::sqrt2) + 1) * 0.5;
//   if (const auto match = kGelu.match(graph, node)) { ... (*match)[x] ... }
//
// That also matches (0.5 * x) * (1 + erf(0.7071068 * x)). The rules:
//   - A variable matches any value, and the same value wherever it appears.
//   - The operands of a commutative operation match in either order.
//   - A product matches in any order and bracketing. Its numbers are gathered into one coefficient, x / c counts as
//     x * (1 / c), and pow(x, 2) as x * x.
//   - Sums are never rebracketed, since that changes more than rounding when huge terms cancel.
//   - A number that float32 can hold must be met exactly. Any other, such as 1/6, is met within a few roundings.
//   - Other nodes may read the values inside a match, unless `read_once` forbids it.
//
// Patterns are built at compile time, and matching allocates nothing. It goes from the last node towards the inputs,
// so its work is bounded by the size of the pattern, whatever the graph.

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <optional>

#include "mutators/matching.h"
#include "tercel/sdk/graph.h"

namespace tercel::pattern {

/// Stands for any value. Its address is its identity, so declare it `static constexpr`.
struct Variable {
  constexpr Variable() = default;
  Variable(const Variable&) = delete;
};

/// A variable for a float32 constant of one element that is not NaN. In `x * scalar` it is the product's coefficient.
struct Scalar {
  constexpr Scalar() = default;
  Scalar(const Scalar&) = delete;
};

/// What the variables stand for in one match.
class Match {
 public:
  /// kNoValue if the variable is only in an alternative that was not taken.
  ValueId operator[](const Variable& variable) const { return find(&variable).value; }
  float operator[](const Scalar& scalar) const { return find(&scalar).number; }

 private:
  friend class Search;

  struct Binding {
    const void* variable = nullptr;
    ValueId value = kNoValue;
    float number = 0;

    bool operator==(const Binding&) const = default;
  };

  Binding find(const void* variable) const;

  PerAxis<Binding, 8> bindings_;
};

using NodeTest = bool (*)(const Graph&, const Node&);
using ValueTest = bool (*)(const Graph&, ValueId);

/// One vertex of a pattern's tree. The tree is stored in prefix order, so a term's operands follow it.
struct Term {
  enum class Kind : uint8_t {
    Variable,
    Scalar,
    Number,
    Test,         ///< A value that passes `value_test`.
    Operation,    ///< A node that passes `node_test`, and whose first inputs match the operands.
    Commutative,  ///< The same, in any order.
    Product,      ///< `number` times the operands.
    Multiple,     ///< Any number times the operands. `variable` is bound to that number.
    Polynomial,   ///< In `variable`. The operands are its coefficients.
    Either,
    Both,
    Definition,  ///< The operand must match the value that `variable` is bound to.
  };

  Kind kind = Kind::Number;
  uint8_t operands = 0;
  uint8_t size = 1;  ///< Of its subtree, in terms.
  double number = 0;
  const void* variable = nullptr;
  NodeTest node_test = nullptr;
  ValueTest value_test = nullptr;
};

class Pattern {
 public:
  using Accept = std::function<bool(const Match&)>;

  constexpr Pattern(const Variable& variable) : Pattern({.kind = Term::Kind::Variable, .variable = &variable}, {}) {}
  constexpr Pattern(const Scalar& scalar) : Pattern({.kind = Term::Kind::Scalar, .variable = &scalar}, {}) {}
  constexpr Pattern(double number) : Pattern({.number = number}, {}) {}

  constexpr Pattern(const Term& root, std::initializer_list<Pattern> operands) : terms_{root} {
    for (const Pattern& operand : operands) {
      append(operand, 0, 1);
    }
  }

  /// Matches where the value also passes `test`.
  constexpr Pattern when(ValueTest test) const {
    return {{.kind = Term::Kind::Both}, {Pattern({.kind = Term::Kind::Test, .value_test = test}, {}), *this}};
  }

  /// As in mathematics: "y / sqrt(v), where v = ...".
  constexpr Pattern where(const Variable& variable, const Pattern& definition) const {
    return {{.kind = Term::Kind::Both},
            {*this, Pattern({.kind = Term::Kind::Definition, .variable = &variable}, {definition})}};
  }

  /// One flat product of the factors of both.
  static constexpr Pattern product(const Pattern& a, const Pattern& b) {
    Pattern result({.kind = Term::Kind::Product, .number = 1}, {});
    result.multiply_by(a);
    result.multiply_by(b);
    return result;
  }

  /// The first way in which the node's first output matches. The node may be one that `Graph::rewrite` is showing.
  std::optional<Match> match(const Graph& graph, const Node& node) const;
  std::optional<Match> match(const Graph& graph, ValueId value) const;

  /// Offers `accept` each way in which the value matches, until it returns true.
  template <typename Function>
  bool any_match(const Graph& graph, ValueId value, const Function& accept) const {
    return search(graph, value, graph.producer(value), std::cref(accept));
  }

  constexpr Pattern times_any(const Scalar& coefficient) const {
    Pattern result = product(*this, 1);
    result.terms_[0].kind = Term::Kind::Multiple;
    result.terms_[0].variable = &coefficient;
    return result;
  }

 private:
  /// Takes the terms of `other` from `first` on, which are `count` subtrees, as further operands.
  constexpr void append(const Pattern& other, size_t first, size_t count) {
    Term& root = terms_[0];
    for (size_t index = first; index < other.terms_[0].size; ++index) {
      terms_.at(root.size++) = other.terms_[index];
    }
    root.operands = static_cast<uint8_t>(root.operands + count);
  }

  constexpr void multiply_by(const Pattern& factor) {
    const Term& root = factor.terms_[0];
    if (root.kind == Term::Kind::Number || root.kind == Term::Kind::Product) {
      terms_[0].number *= root.number;
      append(factor, 1, root.operands);
    } else {
      append(factor, 0, 1);
    }
  }

  std::optional<Match> first_match(const Graph& graph, ValueId value, const Node* producer) const;
  bool search(const Graph& graph, ValueId value, const Node* producer, const Accept& accept) const;

  std::array<Term, 36> terms_;  // A larger pattern does not compile.
};

/// A node that passes `test`, and whose first inputs match `operands`.
template <typename... Operands>
constexpr Pattern operation(NodeTest test, const Operands&... operands) {
  return {{.kind = Term::Kind::Operation, .node_test = test}, {Pattern(operands)...}};
}

template <typename D, typename... Operands>
constexpr Pattern operation(const Operands&... operands) {
  return operation(
      +[](const Graph&, const Node& node) { return node.descriptor.is<D>(); }, operands...);
}

template <UnaryOperation Function>
constexpr Pattern unary(const Pattern& x) {
  return operation(
      +[](const Graph&, const Node& node) { return is(&node, Function); }, x);
}

/// One node, with no rebracketing.
template <BinaryOperation Function>
constexpr Pattern binary(const Pattern& a, const Pattern& b) {
  const NodeTest test = [](const Graph&, const Node& node) {
    return is(&node, Function) && !node.as<ElementwiseBinaryDescriptor>()->quantized;
  };
  return {{.kind = is_commutative(Function) ? Term::Kind::Commutative : Term::Kind::Operation, .node_test = test},
          {a, b}};
}

/// The first alternative is tried first.
constexpr Pattern operator|(const Pattern& a, const Pattern& b) {
  return {{.kind = Term::Kind::Either}, {a, b}};
}

/// `variable & pattern` gives a name to the value that the pattern matches.
constexpr Pattern operator&(const Pattern& a, const Pattern& b) {
  return {{.kind = Term::Kind::Both}, {a, b}};
}

/// Nothing else reads the value, and it is no output, so its node goes once the match is replaced.
constexpr Pattern read_once(const Pattern& x) {
  return x.when([](const Graph& graph, ValueId value) { return graph.reader_count(value) == 1; });
}

/// Any arrangement of sums and products that expands to c0 + c1 x + c2 x^2 + c3 x^3, without terms that cancel. An
/// earlier part of the pattern must bind `x`.
constexpr Pattern cubic(const Variable& x, double c0, double c1, double c2, double c3) {
  return {{.kind = Term::Kind::Polynomial, .variable = &x}, {c0, c1, c2, c3}};
}

constexpr Pattern operator+(const Pattern& a, const Pattern& b) {
  return binary<BinaryOperation::Add>(a, b);
}

constexpr Pattern operator-(const Pattern& a, const Pattern& b) {
  return binary<BinaryOperation::Sub>(a, b);
}

constexpr Pattern operator*(const Pattern& a, const Pattern& b) {
  return Pattern::product(a, b);
}

constexpr Pattern operator*(const Pattern& a, const Scalar& b) {
  return a.times_any(b);
}

constexpr Pattern operator*(const Scalar& a, const Pattern& b) {
  return b.times_any(a);
}

constexpr Pattern operator/(const Pattern& a, double b) {
  return a * (1 / b);
}

constexpr Pattern operator/(const Pattern& a, const Pattern& b) {
  return binary<BinaryOperation::Div>(a, b);
}

constexpr Pattern erf(const Pattern& x) {
  return unary<UnaryOperation::Erf>(x);
}

constexpr Pattern tanh(const Pattern& x) {
  return unary<UnaryOperation::Tanh>(x);
}

constexpr Pattern sigmoid(const Pattern& x) {
  return unary<UnaryOperation::Sigmoid>(x);
}

constexpr Pattern softplus(const Pattern& x) {
  return unary<UnaryOperation::Softplus>(x);
}

constexpr Pattern sqrt(const Pattern& x) {
  return unary<UnaryOperation::Sqrt>(x);
}

/// 1 / sqrt(x), in each of its spellings.
constexpr Pattern rsqrt(const Pattern& x) {
  return unary<UnaryOperation::Rsqrt>(x) | unary<UnaryOperation::Reciprocal>(sqrt(x)) | 1 / sqrt(x) |
         binary<BinaryOperation::Pow>(x, -0.5);
}

constexpr Pattern select(const Pattern& condition, const Pattern& a, const Pattern& b) {
  return operation<SelectDescriptor>(condition, a, b);
}

/// Whether `found` meets the number `wanted`, by the rule above.
bool is_same_number(double found, double wanted);

}  // namespace tercel::pattern
