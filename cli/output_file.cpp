#include "output_file.h"

#include <atomic>
#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <set>
#include <string>

#include "npy.h"
#include "npz.h"
#include "system/command.h"
#include "text.h"

namespace tercel::cli {
namespace {

namespace fs = std::filesystem;

struct StagedPath {
  enum State : uint8_t {
    kNewFolder,
    kWaiting,
    kExchanged,  ///< `path` now holds the file that was at `target`.
    kCreated,
    kReplaced,  ///< On a file system that cannot exchange two files. The earlier one is gone.
  };

  std::string path;
  std::string target;
  State state;
  StagedPath* earlier;
};

/// A signal handler walks this list on any thread, so it only grows, and its nodes are never freed.
std::atomic<StagedPath*> newest_staged = nullptr;

void stage(const std::string& path, const std::string& target, StagedPath::State state) {
  newest_staged = new StagedPath{path, target, state, newest_staged};
}

/// Safe in a signal handler.
void roll_back() {
  for (const StagedPath* file = newest_staged.exchange(nullptr); file != nullptr; file = file->earlier) {
    if (file->state == StagedPath::kNewFolder) {
      remove_empty_folder(file->path.c_str());
    } else if (file->state == StagedPath::kExchanged) {
      replace_file(file->path.c_str(), file->target.c_str());
    } else {
      remove_file((file->state == StagedPath::kCreated ? file->target : file->path).c_str());
    }
  }
}

/// Safe in a signal handler. Returns the file that could not be put in place, with `errno` set, or else null.
const StagedPath* commit() {
  for (StagedPath* file = newest_staged; file != nullptr; file = file->earlier) {
    if (file->state != StagedPath::kWaiting) {
      continue;
    }
    const bool exists = path_exists(file->target.c_str());
    if (exists && exchange_files(file->path.c_str(), file->target.c_str())) {
      file->state = StagedPath::kExchanged;
    } else if (replace_file(file->path.c_str(), file->target.c_str())) {
      file->state = exists ? StagedPath::kReplaced : StagedPath::kCreated;
    } else {
      return file;
    }
  }
  for (const StagedPath* file = newest_staged.exchange(nullptr); file != nullptr; file = file->earlier) {
    if (file->state == StagedPath::kExchanged) {
      remove_file(file->path.c_str());
    }
  }
  return nullptr;
}

void finish_early(bool reader_left) {
  // A reader that has seen enough of the results, as `head` has, is no failure.
  if (!reader_left || commit() != nullptr) {
    roll_back();
  }
}

/// Null, with `errno` set, on failure.
std::FILE* open_staged(const fs::path& path) {
  static std::set<fs::path> targets;
  const fs::path target = fs::weakly_canonical(fs::absolute(path));
  if (!targets.insert(target).second) {
    refuse(path.string() + ": two outputs would be written to this file; give each a name of its own");
  }
  std::string hidden;
  std::FILE* file = create_file_beside(target.string(), hidden);
  if (!hidden.empty()) {
    stage(hidden, target.string(), StagedPath::kWaiting);
  }
  return file;
}

void write_whole(const fs::path& path, const std::function<void(const ByteSink&)>& write) {
  // A device such as /dev/null must not be replaced. Any other obstacle is named by the attempt to open it.
  const bool is_staged = is_regular_file_or_absent(path.string());
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(
      is_staged && path.has_filename() ? open_staged(path) : std::fopen(path.string().c_str(), "wb"), std::fclose);
  int failure = file ? 0 : errno;
  at_place(path.string(), [&] {
    write([&](std::string_view bytes) {
      if (failure == 0 && !bytes.empty() && std::fwrite(bytes.data(), bytes.size(), 1, file.get()) != 1) {
        failure = errno;
      }
    });
  });
  // Some file systems report a full disk only when asked to store the data, and a power cut must not leave a stub.
  if (failure == 0 && (std::fflush(file.get()) != 0 || (is_staged && !sync_to_disk(file.get())))) {
    failure = errno;
  }
  if (failure != 0) {
    errno = failure;
    throw_file_error(path, "write");
  }
}

}  // namespace

void with_output_files(const std::function<void()>& command) {
  call_before_termination(finish_early);
  try {
    command();
    if (const StagedPath* failed = commit()) {
      throw_file_error(failed->target, "write");
    }
  } catch (...) {
    roll_back();
    throw;
  }
}

void write_outputs(const fs::path& path, const TensorMap& outputs) {
  const bool single = extension_of(path) == ".npy";
  if (single && outputs.size() != 1) {
    refuse(path.string() + ": an .npy file holds one array, but the model has " + std::to_string(outputs.size()) +
           " outputs; name an .npz file");
  }
  write_whole(path,
              [&](const ByteSink& sink) { single ? write_npy(sink, outputs[0].tensor) : write_npz(sink, outputs); });
}

void write_file(const fs::path& path, std::string_view bytes) {
  write_whole(path, [&](const ByteSink& sink) { sink(bytes); });
}

void make_output_folder(const fs::path& path) {
  fs::path folder;
  for (const fs::path& part : path) {
    folder /= part;
    if (std::error_code missing; !fs::is_directory(folder, missing)) {
      if (!create_folder(folder.string())) {
        throw_file_error(folder, "make the folder");
      }
      stage(folder.string(), folder.string(), StagedPath::kNewFolder);
    }
  }
}

}  // namespace tercel::cli
