// The TFLite importer, through planning and running. Mutations follow the schema to a flatbuffer's scalars, vectors and
// tables, so that most of them pass the verifier.

#include <cstring>
#include <utility>
#include <vector>

#include <flatbuffers/minireflect.h>
#include <reflected/schema_generated.h>

#include "mutation.h"
#include "run_model.h"

namespace tercel::fuzz {
namespace {

namespace fb = flatbuffers;
namespace schema = tflite::schema;

/// A field that a table has.
struct Place {
  fb::TypeCode code;
  const fb::TypeCode* role;  ///< The same for the same field of every table of one type.
  size_t position;
  size_t vtable_entry;

  auto type() const { return static_cast<fb::ElementaryType>(code.base_type); }
  bool is_offset() const { return code.is_repeating != 0 || type() >= fb::ET_STRING; }
  size_t width() const { return type() >= fb::ET_STRING ? sizeof(fb::uoffset_t) : fb::InlineSize(type(), nullptr); }
};

/// A verified model, which takes one mutation.
class Flatbuffer {
 public:
  explicit Flatbuffer(std::string_view bytes) : bytes_(bytes) { list_table(follow(0), *schema::ModelTypeTable()); }

  const std::string& mutate(Dice& dice) {
    const Place& place = dice.pick(places_);
    if (dice.one_in(32)) {
      write<fb::voffset_t>(place.vtable_entry, 0);
    } else if (dice.one_in(6) || (place.is_offset() && place.code.is_repeating == 0)) {
      imitate_another(dice, place);
    } else if (place.code.is_repeating == 0) {
      alter(dice, place, place.position);
    } else if (const size_t count = read<fb::uoffset_t>(follow(place.position)); count == 0 || dice.one_in(4)) {
      resize(dice, place, count);
    } else if (const size_t first = follow(place.position) + sizeof(fb::uoffset_t); place.width() == 1) {
      dice.alter_array(std::span(bytes_).subspan(first, count));
    } else if (place.type() < fb::ET_STRING) {
      alter(dice, place, first + dice.below(count) * place.width());
    }
    return bytes_;
  }

 private:
  template <typename T>
  T read(size_t position) const {
    T value;
    std::memcpy(&value, &bytes_[position], sizeof value);
    return value;
  }

  template <typename T>
  void write(size_t position, size_t value) {
    std::memcpy(&bytes_[position], &value, sizeof(T));
  }

  size_t follow(size_t offset) const { return offset + read<fb::uoffset_t>(offset); }

  /// The verifier passes over deprecated fields.
  bool is_within_file(const Place& place) const {
    const auto holds = [&](size_t position, size_t size) { return position + size <= bytes_.size(); };
    constexpr size_t kOffset = sizeof(fb::uoffset_t);
    if (place.code.is_repeating == 0) {
      return holds(place.position, place.width());
    }
    return holds(place.position, kOffset) && holds(follow(place.position), kOffset) &&
           holds(follow(place.position) + kOffset, read<fb::uoffset_t>(follow(place.position)) * place.width());
  }

  void list_table(size_t table, const fb::TypeTable& type) {
    if (type.num_elems == 0) {
      return;  // As is so for every table that only a deprecated field leads to.
    }
    const size_t vtable = table - read<fb::soffset_t>(table);
    int64_t union_type = 0;
    for (size_t index = 0; index < type.num_elems; ++index) {
      const size_t entry = fb::FieldIndexToOffset(static_cast<fb::voffset_t>(index));
      const size_t offset = entry < read<fb::voffset_t>(vtable) ? read<fb::voffset_t>(vtable + entry) : 0;
      const Place place{type.type_codes[index], &type.type_codes[index], table + offset, vtable + entry};
      if (offset == 0 || !is_within_file(place)) {
        union_type = 0;
        continue;
      }
      places_.push_back(place);
      if (place.type() == fb::ET_SEQUENCE) {
        list_tables_at(place, *type.type_refs[place.code.sequence_ref](), union_type);
      }
      union_type = read<uint8_t>(place.position);
    }
  }

  void list_tables_at(const Place& place, const fb::TypeTable& type, int64_t union_type) {
    const size_t target = follow(place.position);
    if (type.st == fb::ST_UNION) {
      const int64_t member = fb::LookupEnum(union_type, type.values, type.num_elems);
      if (member > 0 && std::cmp_less(member, type.num_elems)) {
        list_table(target, *type.type_refs[type.type_codes[member].sequence_ref]());
      }
    } else if (place.code.is_repeating == 0) {
      list_table(target, type);
    } else {
      for (size_t item = 1; item <= read<fb::uoffset_t>(target); ++item) {
        list_table(follow(target + item * sizeof(fb::uoffset_t)), type);
      }
    }
  }

  void alter(Dice& dice, const Place& place, size_t position) {
    const std::span number = std::span(bytes_).subspan(position, place.width());
    place.type() == fb::ET_FLOAT ? dice.alter_real(number.first<4>()) : dice.alter_integer(number);
  }

  /// Takes the value of the same field in another table, or shares what that points to.
  void imitate_another(Dice& dice, const Place& place) {
    std::vector<Place> alike = places_;
    std::erase_if(alike, [&](const Place& other) { return other.role != place.role; });
    const size_t other = dice.pick(alike).position;
    if (!place.is_offset()) {
      std::memmove(&bytes_[place.position], &bytes_[other], place.width());
    } else if (follow(other) > place.position) {
      write<fb::uoffset_t>(place.position, follow(other) - place.position);
    }
  }

  /// Offsets point forwards, so a longer list of scalars can go at the end of the file.
  void resize(Dice& dice, const Place& place, size_t count) {
    const size_t list = follow(place.position);
    if (place.type() >= fb::ET_STRING || (count > 0 && dice.one_in(2))) {
      write<fb::uoffset_t>(list, dice.one_in(2) && count > 0 ? count - 1 : dice.below(count + 1));
      return;
    }
    const size_t longer = dice.one_in(2) ? 2 * count : count + (place.width() == 1 ? 4 : 1);
    std::string items = bytes_.substr(list + sizeof(fb::uoffset_t), count * place.width());
    (items += std::string(items)).resize(longer * place.width());
    const size_t first = (bytes_.size() + sizeof(fb::uoffset_t) + 7) / 8 * 8;
    bytes_.resize(first);
    bytes_ += items;
    write<fb::uoffset_t>(first - sizeof(fb::uoffset_t), longer);
    write<fb::uoffset_t>(place.position, first - sizeof(fb::uoffset_t) - place.position);
  }

  std::string bytes_;
  std::vector<Place> places_;
};

}  // namespace
}  // namespace tercel::fuzz

using namespace tercel::fuzz;

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  return reads_or_refuses([&] { run_model({data, size}); });
}

size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t capacity, unsigned seed) {
  Dice dice(seed);
  flatbuffers::Verifier verifier(data, size);
  if (dice.one_in(32) || !schema::VerifyModelBuffer(verifier) || schema::GetModel(data)->version() == 0) {
    return LLVMFuzzerMutate(data, size, capacity);
  }
  return hand_back(Flatbuffer(as_text(data, size)).mutate(dice), data, capacity);
}
