#include "output_file.h"

#include <cstdio>
#include <fstream>

#include <sys/stat.h>
#include <unistd.h>

#include "npy.h"
#include "npz.h"
#include "text.h"

namespace tercel::cli {
namespace {

namespace fs = std::filesystem;

/// A file beside its target, which is removed unless it takes the target's place.
class Replacement {
 public:
  explicit Replacement(fs::path target) : target_(std::move(target)), path_(target_.parent_path() / ".tercel-XXXXXX") {}
  Replacement(const Replacement&) = delete;
  Replacement& operator=(const Replacement&) = delete;

  ~Replacement() {
    if (descriptor_ >= 0) {
      close(descriptor_);
    }
    if (pending_) {
      std::remove(path_.c_str());
    }
  }

  const std::string& path() const { return path_; }

  bool create() {
    descriptor_ = mkstemp(path_.data());
    pending_ = descriptor_ >= 0;
    return pending_;
  }

  /// Some file systems report a full disk only when asked to store the data, and a power cut must not leave a stub.
  bool commit() {
    pending_ = fsync(descriptor_) != 0 || chmod(path_.c_str(), permissions()) != 0 ||
               std::rename(path_.c_str(), target_.c_str()) != 0;
    return !pending_;
  }

 private:
  /// The target's, or else those of any new file.
  mode_t permissions() const {
    struct stat existing {};
    if (stat(target_.c_str(), &existing) == 0) {
      return existing.st_mode & ACCESSPERMS;
    }
    const mode_t mask = umask(0);
    umask(mask);
    return DEFFILEMODE & ~mask;
  }

  fs::path target_;
  std::string path_;
  int descriptor_ = -1;
  bool pending_ = false;
};

bool write_npy_file(const fs::path& path, const Tensor& tensor) {
  std::ofstream file(path, std::ios::binary);
  write_npy([&](std::string_view bytes) { file << bytes; }, tensor);
  file.close();
  return !file.fail();
}

/// `write(path)` returns false, with `errno` set, if it fails.
template <typename Write>
void write_whole(const fs::path& path, const Write& write) {
  // A device such as /dev/null must not be replaced.
  std::error_code missing;
  if (fs::exists(path, missing) && !fs::is_regular_file(path, missing)) {
    if (!write(path)) {
      throw_file_error(path, "write");
    }
    return;
  }
  const fs::path resolved = fs::canonical(path, missing);
  Replacement replacement(missing ? path : resolved);
  if (!replacement.create() || !write(replacement.path()) || !replacement.commit()) {
    throw_file_error(path, "write");
  }
}

}  // namespace

void write_outputs(const fs::path& path, const TensorMap& outputs) {
  const bool single = path.extension() == ".npy";
  if (single && outputs.size() != 1) {
    refuse(path.string() + ": an .npy file holds one array, but the model has " + std::to_string(outputs.size()) +
           " outputs; name an .npz file");
  }
  write_whole(path, [&](const fs::path& file) {
    return single ? write_npy_file(file, outputs[0].tensor) : write_npz(file, outputs);
  });
}

void write_file(const fs::path& path, std::string_view bytes) {
  write_whole(path, [&](const fs::path& target) {
    std::ofstream file(target, std::ios::binary);
    file << bytes;
    file.close();
    return !file.fail();
  });
}

}  // namespace tercel::cli
