// Hashing is most of the time that loading a large model takes, and one core cannot draw all that memory can give. So
// a few threads share the work. They are not the pool's, and end with the call: no session has yet said how many
// threads it wants, and a program that asks for one should be left with one.

#include "core/page_hashes.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <system_error>

#include "core/aligned_memory.h"
#include "core/digest.h"
#include "core/errors.h"
#include "system/cores.h"
#include "system/open_file.h"

namespace tercel {
namespace {

// From a third of a millisecond's work to a whole one, which is several times what starting a thread costs.
constexpr size_t kLeastBytesPerHasher = size_t{4} << 20;

}  // namespace

uint64_t hash_of_page(std::span<const std::byte> pages, size_t index) {
  const std::span rest = pages.subspan(index * kHashedPage);
  return checksum_of(rest.first(std::min(rest.size(), kHashedPage)));
}

std::vector<uint64_t> hash_pages(const OpenFile& file, size_t size) {
  std::vector<uint64_t> hashes(pages_in(size));
  std::atomic<size_t> next_page = 0;
  const auto hash_what_is_left = [&] {
    const size_t buffer_size = std::min(size, kPagesPerRead * kHashedPage);
    const std::shared_ptr<std::byte> buffer = allocate_aligned(buffer_size);
    for (size_t first = next_page.fetch_add(kPagesPerRead); first < hashes.size();
         first = next_page.fetch_add(kPagesPerRead)) {
      const std::span pages(buffer.get(), std::min(buffer_size, size - first * kHashedPage));
      if (!file.read(first * kHashedPage, pages)) {
        fail(ErrorKind::File, "the file shrank while it was being read; load it again once it is written");
      }
      for (size_t page = 0; page < pages_in(pages.size()); ++page) {
        hashes[first + page] = hash_of_page(pages, page);
      }
    }
  };

  size_t hashers = std::min(size / kLeastBytesPerHasher, size_t{kMostReaders});
  hashers = hashers > 1 ? std::min(hashers, static_cast<size_t>(available_cpus())) : 1;
  std::vector<std::future<void>> others;
  while (others.size() + 1 < hashers) {
    try {
      others.push_back(std::async(std::launch::async, hash_what_is_left));
    } catch (const std::system_error&) {
      break;  // The process is at its limit on threads.
    }
  }
  hash_what_is_left();
  std::ranges::for_each(others, &std::future<void>::get);
  return hashes;
}

}  // namespace tercel
