#include "runtime/prepared/entry_keys.h"

#include <algorithm>
#include <string>
#include <system_error>

#include "core/errors.h"
#include "runtime/prepared/build_digest.h"
#include "runtime/prepared/entry_format.h"
#include "system/paths.h"

namespace tercel {

std::filesystem::path prepared_folder(const SessionOptions& options) {
  const std::string& given = options.device.cache_folder;
  const std::filesystem::path folder = path_from_utf8(given.empty() ? environment_variable("TERCEL_CACHE_DIR") : given);
  std::error_code no_working_folder;
  return folder.empty() ? folder : std::filesystem::absolute(folder, no_working_folder);
}

EntryName name_entry(const IModelSource& source, const std::filesystem::path& folder) {
  const Digest key =
      Digester().add(kEntryHeader).add(build_digest()).add(cpu_instruction_set()).add(source.file_digest()).digest();
  return {key, path_in(folder, text("{:016x}{:016x}.weights", key[1], key[0]))};
}

bool replaces_cpu_backend(const SessionOptions& options) {
  return std::ranges::any_of(options.custom_backends,
                             [](const auto& backend) { return backend && backend->name() == "cpu"; });
}

std::optional<Digest> weight_key(const Plan::Weight& weight) {
  const bool is_literal = !weight.constant->recipe().compute;
  if (weight.device != nullptr || weight.bytes() == 0 || (weight.packing ? weight.packer != "cpu" : is_literal)) {
    return std::nullopt;
  }
  Digester digester;
  digester.add(weight.constant->digest()).add(weight.bytes());
  if (weight.packing) {
    digester.add(weight.packing->layout);
  }
  return digester.digest();
}

}  // namespace tercel
