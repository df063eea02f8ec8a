#pragma once

// The methods that the backend chooses between. Users know them by name, but only CpuBackend reads those names. An
// operation that has one way to run needs no entry here, and just names it in its offer.

#include <algorithm>
#include <array>
#include <cstdint>
#include <string_view>
#include <utility>

namespace tercel::cpu {

enum class Method : uint8_t {
  Any,    ///< None was asked for.
  Other,  ///< A name that is not listed here.
  Pointwise,
  IndirectGemm,
  Filter,
  Depthwise,
  MultipliedDepthwise,
  NarrowGroups,
  Planar,
  Winograd2,
  Winograd4,
  OverlapAdd,
  Gemm,
  Unpacked,
};

using NamedMethod = std::pair<Method, std::string_view>;

constexpr std::array<NamedMethod, 13> kMethodNames{{
    {Method::Any, ""},
    {Method::Pointwise, "pointwise"},
    {Method::IndirectGemm, "indirect_gemm"},
    {Method::Filter, "filter"},
    {Method::Depthwise, "depthwise"},
    {Method::MultipliedDepthwise, "multiplied_depthwise"},
    {Method::NarrowGroups, "narrow_groups"},
    {Method::Planar, "planar"},
    {Method::Winograd2, "winograd2"},
    {Method::Winograd4, "winograd4"},
    {Method::OverlapAdd, "overlap_add"},
    {Method::Gemm, "gemm"},
    {Method::Unpacked, "unpacked"},
}};

inline std::string_view name_of(Method method) {
  const auto found = std::ranges::find(kMethodNames, method, &NamedMethod::first);
  return found != kMethodNames.end() ? found->second : "other";
}

inline Method method_named(std::string_view name) {
  const auto found = std::ranges::find(kMethodNames, name, &NamedMethod::second);
  return found != kMethodNames.end() ? found->first : Method::Other;
}

}  // namespace tercel::cpu
