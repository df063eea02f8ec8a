#pragma once

#include <string_view>

namespace tercel {

/// A hash of the library's sources and its compiler, which build_digest.cmake writes. Two builds with one version
/// number may pack differently, but two with one digest cannot.
std::string_view build_digest();

}  // namespace tercel
