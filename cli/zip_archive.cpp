#include "zip_archive.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <new>
#include <optional>

#include <archive.h>
#include <archive_entry.h>
#include <fmt/format.h>

#include "text.h"

namespace tercel::cli {
namespace {

/// The most that deflate can shrink anything. Only members that share their bytes give more, and could fill any memory.
constexpr size_t kLargestExpansion = 1032;
constexpr size_t kLongestMemberName = UINT16_MAX;
/// Callers compare each member's name with all the earlier ones, which takes quadratic time.
constexpr size_t kMostMembers = size_t{1} << 14;

using Archive = std::unique_ptr<archive, int (*)(archive*)>;

Archive own_archive(archive* made) {
  if (made == nullptr) {
    throw std::bad_alloc();
  }
  return {made, archive_free};
}

std::string_view last_failure(const Archive& zip) {
  const char* text = archive_error_string(zip.get());
  const std::string_view reason = text != nullptr ? text : "no reason is given";
  return reason.substr(0, reason.find('\n'));
}

[[noreturn]] void refuse_archive(std::string_view reason) {
  refuse(fmt::format("the archive is truncated or damaged ({}); save or copy it again", reason));
}

/// From the record that ends the archive, unless that leaves it to a zip64 record. libarchive does not compare it with
/// what it finds, and silently drops a member that starts where another does.
std::optional<size_t> declared_member_count(std::string_view bytes) {
  constexpr size_t kEndRecordSize = 22;
  constexpr size_t kCountOffset = 10;
  const size_t end = bytes.rfind("PK\5\6", bytes.size() - kEndRecordSize);
  if (bytes.size() < kEndRecordSize || end == std::string_view::npos) {
    refuse_archive("it has no directory at its end");
  }
  uint16_t count = 0;
  std::memcpy(&count, &bytes[end + kCountOffset], sizeof count);
  return count != UINT16_MAX ? std::optional<size_t>(count) : std::nullopt;
}

void check_member_count(size_t count) {
  if (count > kMostMembers) {
    refuse(fmt::format("the archive has too many members: the limit is {}", kMostMembers));
  }
}

/// The library reads more kinds of member, but those have no bound on their size, or on their decoder's memory.
void check_method(const Archive& zip, archive_entry* entry) {
  const std::string_view format = archive_format_name(zip.get());
  const bool is_encrypted = archive_entry_is_encrypted(entry) != 0;
  if (is_encrypted || !(format.ends_with("(uncompressed)") || format.ends_with("(deflation)"))) {
    refuse(fmt::format("member {} is {}; store or deflate it, as numpy.savez and numpy.savez_compressed do",
                       quote(archive_entry_pathname(entry)), is_encrypted ? "encrypted" : format));
  }
}

}  // namespace

void read_zip(std::string_view bytes,
              const std::function<void(const std::string& name, const ByteSource& contents)>& visit) {
  const std::optional<size_t> declared = declared_member_count(bytes);
  if (declared == 0) {
    return;
  }
  check_member_count(declared.value_or(0));
  const Archive zip = own_archive(archive_read_new());
  if (archive_read_support_format_zip_seekable(zip.get()) != ARCHIVE_OK ||
      archive_read_open_memory(zip.get(), bytes.data(), bytes.size()) != ARCHIVE_OK) {
    refuse_archive("its directory cannot be found");
  }
  size_t extracted = 0;
  const ByteSource contents = [&](char* buffer, size_t capacity) {
    const la_ssize_t count = archive_read_data(zip.get(), buffer, capacity);
    if (count < 0) {
      refuse_archive(last_failure(zip));
    }
    extracted += count;
    if (extracted / kLargestExpansion > bytes.size()) {
      refuse_archive("its members overlap");
    }
    return static_cast<size_t>(count);
  };
  size_t members = 0;
  archive_entry* entry = nullptr;
  for (int status = 0; (status = archive_read_next_header(zip.get(), &entry)) != ARCHIVE_EOF;) {
    if (status != ARCHIVE_OK || archive_entry_pathname(entry) == nullptr) {
      refuse_archive(last_failure(zip));
    }
    check_member_count(++members);
    check_method(zip, entry);
    visit(archive_entry_pathname(entry), contents);
    // The checksum is compared at the member's end.
    std::array<char, 4096> unread{};
    while (contents(unread.data(), unread.size()) > 0) {
    }
  }
  if (declared && members != declared) {
    refuse_archive(fmt::format("it lists {} members, but holds {}", *declared, members));
  }
}

void write_zip(const ByteSink& sink, const std::vector<ZipMember>& members) {
  const Archive zip = own_archive(archive_write_new());
  const auto require = [&](bool succeeded) {
    if (!succeeded) {
      refuse(fmt::format("cannot make the archive: {}", last_failure(zip)));
    }
  };
  const auto pass_on = [](archive*, void* target, const void* bytes, size_t size) {
    (*static_cast<const ByteSink*>(target))({static_cast<const char*>(bytes), size});
    return static_cast<la_ssize_t>(size);
  };
  require(archive_write_set_format_zip(zip.get()) == ARCHIVE_OK &&
          archive_write_set_options(zip.get(), "compression=store,hdrcharset=UTF-8") == ARCHIVE_OK &&
          archive_write_set_bytes_per_block(zip.get(), 0) == ARCHIVE_OK &&
          archive_write_open(zip.get(), const_cast<ByteSink*>(&sink), nullptr, pass_on, nullptr) == ARCHIVE_OK);
  for (const ZipMember& member : members) {
    if (member.name.size() > kLongestMemberName) {
      refuse(fmt::format("a name of {} bytes is too long for an archive, which holds {}", member.name.size(),
                         kLongestMemberName));
    }
    la_int64_t size = 0;
    member.write([&](std::string_view bytes) { size += std::ssize(bytes); });
    const std::unique_ptr<archive_entry, void (*)(archive_entry*)> entry(archive_entry_new(), archive_entry_free);
    if (!entry) {
      throw std::bad_alloc();
    }
    archive_entry_set_pathname(entry.get(), member.name.c_str());
    archive_entry_set_mode(entry.get(), AE_IFREG | 0644);
    archive_entry_set_size(entry.get(), size);
    require(archive_write_header(zip.get(), entry.get()) == ARCHIVE_OK);
    member.write([&](std::string_view bytes) {
      while (!bytes.empty()) {
        const la_ssize_t count = archive_write_data(zip.get(), bytes.data(), bytes.size());
        require(count > 0);
        bytes.remove_prefix(count);
      }
    });
  }
  require(archive_write_close(zip.get()) == ARCHIVE_OK);
}

std::string name_as_read(const std::string& name) {
  const bool may_change = std::ranges::any_of(name, [](unsigned char byte) { return byte > '~' || byte == '\\'; });
  if (!may_change || printable(name) != name) {
    return name;
  }
  std::string archived;
  write_zip([&](std::string_view bytes) { archived += bytes; }, {{name, [](const ByteSink&) {}}});
  std::string changed;
  read_zip(archived, [&](const std::string& read, const ByteSource&) { changed = read; });
  return changed;
}

}  // namespace tercel::cli
