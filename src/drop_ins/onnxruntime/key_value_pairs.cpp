// These entries return no status, so a call that is given null, or runs out of memory, does nothing.

#include <new>

#include "drop_ins/onnxruntime/entry.h"
#include "drop_ins/onnxruntime/options.h"

struct OrtKeyValuePairs {
  tercel::ort::TextPairs pairs;

  // The same, as the API lists them.
  std::vector<const char*> keys = {};
  std::vector<const char*> values = {};

  /// With a null value, it removes the key.
  void set(const char* key, const char* value) {
    keys.reserve(pairs.size() + 1);
    values.reserve(pairs.size() + 1);
    if (value != nullptr) {
      pairs.insert_or_assign(key, value);
    } else {
      pairs.erase(key);
    }
    keys.clear();
    values.clear();
    for (const auto& pair : pairs) {
      keys.push_back(pair.first.c_str());
      values.push_back(pair.second.c_str());
    }
  }
};

namespace tercel::ort {
namespace {

void set_pair(OrtKeyValuePairs* pairs, const char* key, const char* value) noexcept {
  try {
    if (pairs != nullptr && key != nullptr) {
      pairs->set(key, value);
    }
  } catch (const std::bad_alloc&) {
    return;
  }
}

}  // namespace

std::vector<Entry> key_value_entries() {
  using Pairs = OrtKeyValuePairs;
  using List = const char* const*;
  return {
      plain_entry<"CreateKeyValuePairs">([](Pairs** made) {
        if (made != nullptr) {
          *made = new (std::nothrow) Pairs();
        }
      }),
      release_entry<"ReleaseKeyValuePairs", Pairs>(),
      plain_entry<"AddKeyValuePair">(
          [](Pairs* pairs, const char* key, const char* value) { set_pair(pairs, key, value); }),
      plain_entry<"RemoveKeyValuePair">([](Pairs* pairs, const char* key) { set_pair(pairs, key, nullptr); }),
      plain_entry<"GetKeyValue">([](const Pairs* pairs, const char* key) -> const char* {
        const bool has_key = pairs != nullptr && key != nullptr && pairs->pairs.contains(key);
        return has_key ? pairs->pairs.find(key)->second.c_str() : nullptr;
      }),
      plain_entry<"GetKeyValuePairs">([](const Pairs* pairs, List* keys, List* values, size_t* count) {
        if (pairs != nullptr && keys != nullptr && values != nullptr && count != nullptr) {
          *keys = pairs->keys.data();
          *values = pairs->values.data();
          *count = pairs->keys.size();
        }
      }),
      entry<"GetSessionOptionsConfigEntries">([](const OrtSessionOptions& options, Pairs*& made) {
        auto pairs = std::make_unique<Pairs>();
        for (const auto& [key, value] : options.entries) {
          pairs->set(key.c_str(), value.c_str());
        }
        made = pairs.release();
      }),
  };
}

}  // namespace tercel::ort
