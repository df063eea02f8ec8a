#pragma once

// What names an entry, and each weight in it. Between them the two keys cover all that packed bytes depend on.

#include <filesystem>
#include <optional>

#include "core/digest.h"
#include "graph/model_source.h"
#include "runtime/planning/plan.h"
#include "tercel/session.h"

namespace tercel {

struct EntryName {
  Digest key;  ///< Of the format, the build, the instruction set and the content of the model's files.
  std::filesystem::path path;
};

/// The options' cache folder or else TERCEL_CACHE_DIR, as an absolute path. Empty if there is neither.
std::filesystem::path prepared_folder(const SessionOptions& options);

EntryName name_entry(const IModelSource& source, const std::filesystem::path& folder);

/// Whether a backend of the program's own has taken the cpu backend's name. No key would cover its packing.
bool replaces_cpu_backend(const SessionOptions& options);

/// Of the constant's content and the packing's layout. Empty for a weight that entries do not hold: one on a device,
/// one that is in memory anyway, and one that is packed by code which the build's digest does not cover.
std::optional<Digest> weight_key(const Plan::Weight& weight);

}  // namespace tercel
