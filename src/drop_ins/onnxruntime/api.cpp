// The table of functions, and the two symbols that the library exports.

#include <array>
#include <string>

#include "drop_ins/onnxruntime/entry.h"
#include "drop_ins/onnxruntime/options.h"
#include "symbol_versions.h"
#include "tercel/version.h"

namespace tercel::ort {
namespace {

// A program that was built for a later release asks for its API number, and may read slots that have no name here yet.
// Releases add some twenty a year.
constexpr size_t kSlots = 640;

OrtStatus* refuse_slot(size_t slot) noexcept {
  char number[32];
  *fmt::format_to(number, "entry {}", slot) = '\0';
  return make_status(OrtErrorCode::NotImplemented, slot < std::size(kEntryNames) ? kEntryNames[slot] : number,
                     "Tercel's libonnxruntime does not implement this entry");
}

// The caller removes the arguments in both processors' conventions, so a function may be called with more than it
// takes.
template <size_t Slot>
OrtStatus* not_implemented() noexcept {
  return refuse_slot(Slot);
}

void* give_nothing() noexcept {
  return nullptr;
}

template <size_t... Slots>
std::array<OrtEntry, kSlots> make_table(std::index_sequence<Slots...>) {
  std::array table{reinterpret_cast<OrtEntry>(not_implemented<Slots>)...};
  for (size_t slot = 0; slot < std::size(kEntryNames); ++slot) {
    // What Tercel cannot create, there is none of to release.
    const std::string_view name = kEntryNames[slot];
    if ((name.starts_with("Release") && name != "ReleaseSharedAllocator") ||
        std::ranges::count(kEntriesWithoutStatus, name) > 0) {
      table[slot] = reinterpret_cast<OrtEntry>(give_nothing);
    }
  }
  const std::vector own{plain_entry<"GetBuildInfoString">(
      [] { return "ORT Build Info: Tercel " TERCEL_VERSION ", with the C API of ONNX Runtime " TERCEL_ORT_VERSION; })};
  for (const std::vector<Entry>& family :
       {own, status_entries(), environment_entries(), option_entries(), key_value_entries(), memory_entries(),
        type_entries(), value_entries(), session_entries(), run_entries()}) {
    for (const Entry& implemented : family) {
      table[implemented.slot] = implemented.function;
    }
  }
  return table;
}

const OrtEntry* get_api(uint32_t version) noexcept {
  try {
    static const std::array table = make_table(std::make_index_sequence<kSlots>());
    return version > 0 ? table.data() : nullptr;
  } catch (const std::bad_alloc&) {
    return nullptr;
  }
}

}  // namespace
}  // namespace tercel::ort

// symbol_versions.h gives these their names.

extern "C" TERCEL_API const OrtApiBase* tercel_ort_api_base() noexcept {
  static constexpr OrtApiBase kBase{tercel::ort::get_api, [] { return TERCEL_ORT_VERSION; }};
  return &kBase;
}

extern "C" TERCEL_API OrtStatus* tercel_ort_append_cpu(OrtSessionOptions* options, int /*use_arena*/) noexcept {
  try {
    tercel::ort::not_null(options, "argument 1")->append_provider("CPU", {});
    return nullptr;
  } catch (...) {
    return tercel::ort::current_status("OrtSessionOptionsAppendExecutionProvider_CPU");
  }
}
