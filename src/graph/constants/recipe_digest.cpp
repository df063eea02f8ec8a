// A Merkle tree over a constant's recipe. The digest of Mul(Transpose(w), s) is made from the Mul's parameters and the
// digests of its inputs, and so on down to w and s, whose pages were hashed when the file was loaded.
//
// Two operations with one digest would get each other's prepared weights. So, unlike `Descriptor::hash`, this leaves
// nothing out: a parameter that it cannot read means no digest, and the caller then hashes the values themselves.

#include "graph/constants/recipe_digest.h"

#include <algorithm>
#include <ranges>
#include <tuple>
#include <type_traits>
#include <utility>

#include "core/model_file.h"
#include "tercel/sdk/descriptors.h"

namespace tercel {
namespace {

/// Whether a struct has just these members: they initialise it, and one more initialiser would be too many.
template <typename T, typename... Members>
constexpr bool has_only_members(std::type_identity<std::tuple<Members...>> /*members*/) {
  if constexpr (std::is_base_of_v<BaseDescriptor, T>) {
    constexpr bool kHasThese = requires {
      T{{}, std::declval<Members>()...};
    };
    constexpr bool kHasMore = requires {
      T{{}, std::declval<Members>()..., {}};
    };
    return kHasThese && !kHasMore;
  } else {
    constexpr bool kHasThese = requires {
      T{std::declval<Members>()...};
    };
    constexpr bool kHasMore = requires {
      T{std::declval<Members>()..., {}};
    };
    return kHasThese && !kHasMore;
  }
}

template <typename T>
concept ListsAllFields = has_only_members<T>(std::type_identity<decltype(std::declval<const T&>().fields())>());

/// False if some part of it could not be added.
template <typename T>
bool add_parameter(Digester& digester, const T& parameter) {
  const auto add = [&](const auto& part) { return add_parameter(digester, part); };
  if constexpr (std::is_arithmetic_v<T> || std::is_enum_v<T>) {
    digester.add(parameter);
    return true;
  } else if constexpr (std::is_same_v<T, AxisSet>) {
    return add(parameter.to_ullong());
  } else if constexpr (std::is_same_v<T, PermutationVector>) {
    digester.add(parameter.size());
    for (size_t axis = 0; axis < parameter.size(); ++axis) {
      digester.add(parameter[axis]);
    }
    return true;
  } else if constexpr (std::is_same_v<T, Quantization>) {
    const auto& [scales, zero_points, axis] = parameter;
    return add(scales) && add(zero_points) && add(axis);
  } else if constexpr (requires { parameter.has_value(); }) {
    return add(parameter.has_value()) && (!parameter || add(*parameter));
  } else if constexpr (std::ranges::range<T>) {
    return add(std::ranges::distance(parameter)) && std::ranges::all_of(parameter, add);
  } else if constexpr (ListsAllFields<T>) {
    return std::apply([&](const auto&... fields) { return (add(fields) && ...); }, parameter.fields());
  } else {
    return false;
  }
}

}  // namespace

std::optional<Digest> digest_of(const Constant::Recipe& recipe) {
  if (recipe.stored) {
    return recipe.stored->file->digest(recipe.stored->range);
  }
  Digester digester;
  if (recipe.packed_bits != 0) {
    digester.add("widened").add(recipe.packed_bits);
  } else if (recipe.operation) {
    digester.add(recipe.operation->name()).add(recipe.output);
    if (!recipe.operation->visit([&](const auto& parameters) { return add_parameter(digester, parameters); })) {
      return std::nullopt;
    }
  } else {
    return std::nullopt;
  }
  for (const ConstantPtr& input : recipe.inputs) {
    digester.add(input ? input->digest() : Digest());
  }
  return digester.digest();
}

}  // namespace tercel
