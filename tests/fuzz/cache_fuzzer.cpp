// The reader of the OpenCL cache's files. Half the mutations change the payload, and keep the checksum valid.

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "backends/opencl/disk_cache.h"
#include "mutation.h"

namespace tercel::fuzz {
namespace {

/// The one entry of a cache in a temporary folder, as the bytes of its file.
class Entry {
 public:
  Entry() : folder_(new_folder()), cache_(folder_) {
    cache_.store(kKind, kKey, "");
    path_ = std::filesystem::directory_iterator(folder_)->path();
  }
  ~Entry() { std::filesystem::remove_all(folder_); }

  std::optional<std::string> payload_of(std::string_view file) const {
    std::ofstream(path_, std::ios::binary) << file;
    return cache_.load(kKind, kKey);
  }

  std::string file_of(std::string_view payload) const {
    cache_.store(kKind, kKey, payload);
    return (std::ostringstream() << std::ifstream(path_, std::ios::binary).rdbuf()).str();
  }

 private:
  static constexpr std::string_view kKind = "program";
  static constexpr std::string_view kKey = "device\ndriver";

  static std::filesystem::path new_folder() {
    std::string name = std::filesystem::temp_directory_path() / "tercel-fuzz-XXXXXX";
    if (mkdtemp(name.data()) == nullptr) {
      std::abort();
    }
    return name;
  }

  std::filesystem::path folder_;
  opencl::DiskCache cache_;
  std::filesystem::path path_;
};

const Entry kEntry;

}  // namespace
}  // namespace tercel::fuzz

using namespace tercel::fuzz;

/// A payload goes to the driver, so it may come only from the very file that the cache would write.
int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::optional<std::string> payload = kEntry.payload_of(as_text(data, size));
  if (payload && kEntry.file_of(*payload) != as_text(data, size)) {
    std::abort();
  }
  return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t capacity, unsigned seed) {
  if (Dice(seed).one_in(2)) {
    return LLVMFuzzerMutate(data, size, capacity);
  }
  return hand_back(kEntry.file_of(mutated_bytes(kEntry.payload_of(as_text(data, size)).value_or(""))), data, capacity);
}
