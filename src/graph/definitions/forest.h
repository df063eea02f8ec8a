#pragma once

// Decision trees with one kind of node, so that going down them takes no branch.
//
// A node sends a row to the first of its two children if `x[feature] <= threshold`, and otherwise to the second, which
// lies next to it. That is where NaN goes. To send NaN the other way, a node negates x and swaps its children. Every
// other test is made of these: `x < t` is `x <= the number before t`, and membership of a set is a binary search. A
// leaf has a threshold of NaN and is its own second child, so a row that has arrived stays there.

#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <span>
#include <type_traits>
#include <vector>

#include "tercel/data_type.h"

namespace tercel {

template <typename T>
struct ForestNode {
  using Bits = std::conditional_t<sizeof(T) == sizeof(uint32_t), uint32_t, uint64_t>;

  T threshold;
  Bits flip;  ///< The sign bit, to negate x, or 0. In a leaf, the index of its first weight.
  uint32_t feature;
  uint32_t children;

  uint32_t next(const T* row) const {
    const auto x = std::bit_cast<T>(static_cast<Bits>(std::bit_cast<Bits>(row[feature]) ^ flip));
    return children + static_cast<uint32_t>(!(x <= threshold));
  }
};

struct LeafWeight {
  double weight;
  uint32_t target;  ///< `Forest::targets` for a leaf that has no weights.
  bool is_last;
};

enum class ForestAggregate : uint8_t { Sum, Min, Max };

struct Forest {
  DataType type = DataType::Float32;
  ForestAggregate aggregate = ForestAggregate::Sum;
  int64_t features = 1;  ///< The least that a row must have.
  int64_t targets = 1;
  std::vector<uint32_t> roots;
  std::vector<uint32_t> depths;                ///< Of each tree, the most steps to a leaf.
  std::vector<ForestNode<float>> float_nodes;  // Only those of its type are there.
  std::vector<ForestNode<double>> double_nodes;
  std::vector<LeafWeight> weights;

  template <typename T>
  const ForestNode<T>* nodes() const {
    if constexpr (std::is_same_v<T, float>) {
      return float_nodes.data();
    } else {
      return double_nodes.data();
    }
  }

  // A row's totals are `targets` + 1 doubles, of which the last is spare.

  double first_total() const {
    return aggregate == ForestAggregate::Sum ? 0 : std::numeric_limits<double>::quiet_NaN();
  }

  void add_leaf(size_t first_weight, double* totals) const {
    for (const LeafWeight* leaf = &weights[first_weight];; ++leaf) {
      double& total = totals[leaf->target];
      total = aggregate == ForestAggregate::Sum   ? total + leaf->weight
              : aggregate == ForestAggregate::Min ? std::fmin(total, leaf->weight)
                                                  : std::fmax(total, leaf->weight);
      if (leaf->is_last) {
        return;
      }
    }
  }

  /// A target that no leaf has reached gives 0.
  double result_of(double total) const { return aggregate != ForestAggregate::Sum && std::isnan(total) ? 0 : total; }
};

/// Makes a forest from its leaves up. A subtree may be used more than once.
class ForestBuilder {
 public:
  struct Subtree {
    ForestNode<double> node{};
    uint32_t depth = 0;  ///< The most steps to a leaf.
  };

  ForestBuilder(DataType type, int64_t targets, ForestAggregate aggregate);

  Subtree leaf(std::span<const std::pair<int64_t, double>> targets_and_weights);

  /// The two ways out of a test.
  struct Ways {
    Subtree yes;
    Subtree no;
    bool nan_is_yes;
  };

  Subtree at_most(int64_t feature, double threshold, const Ways& ways);
  Subtree less_than(int64_t feature, double threshold, const Ways& ways);
  Subtree among(int64_t feature, std::vector<double> members, const Ways& ways);

  void add_tree(const Subtree& root);
  Forest finish() &&;

 private:
  double rounded_down(double x) const;
  double number_before(double x) const;
  Subtree search(int64_t feature, std::span<const double> sorted, const Ways& ways);
  uint32_t place(const Subtree& subtree);

  Forest forest_;
};

}  // namespace tercel
