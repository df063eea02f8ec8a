// The ONNX importer, through planning and running. Mutations change, drop, repeat and graft protobuf fields.

#include <algorithm>
#include <array>
#include <utility>

#include "mutation.h"
#include "protobuf_tree.h"
#include "run_model.h"

namespace tercel::fuzz {
namespace {

using Wire = protozero::pbf_wire_type;

constexpr uint32_t kNodeInput = 1;
constexpr uint32_t kNodeOutput = 2;
constexpr uint32_t kTensorDims = 1;
constexpr uint32_t kTensorType = 2;
constexpr uint32_t kTensorName = 8;
constexpr uint32_t kTensorRawData = 9;

struct Place {
  Field* outer;
  size_t index;

  Field& field() const { return outer->fields[index]; }
  auto position() const { return outer->fields.begin() + static_cast<ptrdiff_t>(index); }
  bool is_like(const Place& other) const {
    return outer->message == other.outer->message && field().number == other.field().number;
  }
};

void list_places(Field& outer, std::vector<Place>& places) {
  for (size_t index = 0; index < outer.fields.size(); ++index) {
    places.push_back({&outer, index});
    list_places(outer.fields[index], places);
  }
}

std::vector<Place> places_in(Field& model) {
  std::vector<Place> places;
  list_places(model, places);
  return places;
}

/// Gives a tensor as many values as its shape and type need, so that it gets past the reader.
void refill(Field& tensor) {
  constexpr std::array<int64_t, 17> kElementBytes{0, 4, 1, 1, 2, 2, 4, 8, 0, 1, 2, 8, 4, 8, 0, 0, 2};
  constexpr int64_t kMostBytes = 4096;
  int64_t size = 1;
  std::string old(1, '\0');
  for (const Field& field : tensor.fields) {
    if (field.number == kTensorDims) {
      size = std::min(size * std::clamp<int64_t>(field.integer, 0, kMostBytes), kMostBytes);
    } else if (field.number == kTensorType) {
      size = std::min(size * kElementBytes[static_cast<size_t>(field.integer) % kElementBytes.size()], kMostBytes);
    } else if (field.number == kTensorRawData && !field.bytes.empty()) {
      old = field.bytes;
    }
  }
  std::erase_if(tensor.fields,
                [](const Field& field) { return field.number > kTensorType && field.number != kTensorName; });
  Field& data = tensor.fields.emplace_back(Field{.number = kTensorRawData});
  for (size_t index = 0; std::cmp_less(index, size); ++index) {
    data.bytes += old[index % old.size()];
  }
}

void alter(Dice& dice, Field& field, Message outer) {
  if (field.wire == Wire::fixed32) {
    dice.alter_real(std::span<char, 4>(reinterpret_cast<char*>(&field.integer), 4));
  } else if (field.wire != Wire::length_delimited) {
    field.integer = dice.integer_after(field.integer);
  } else if (outer == Message::Tensor && field.number != kTensorName) {
    dice.alter_array(field.bytes);
  } else {
    field.bytes = dice.one_in(4) ? "" : mutated_bytes(field.bytes);
  }
}

/// Puts a copy of `donor` after the node at `place`, to read that node's first output and whatever else it reads.
void interpose(Dice& dice, const Place& place, Field donor) {
  std::vector<Field>& fields = place.field().fields;
  const auto output = std::ranges::find(fields, kNodeOutput, &Field::number);
  if (output == fields.end()) {
    return;
  }
  std::erase_if(donor.fields, [](const Field& field) { return field.number == kNodeOutput; });
  donor.fields.push_back(*output);
  output->bytes = std::to_string(dice.below(1 << 20));
  bool is_first = true;
  for (Field& input : donor.fields) {
    if (input.number == kNodeInput) {
      const Field& other = dice.pick(fields);
      input.bytes = std::exchange(is_first, false) || other.number != kNodeInput ? output->bytes : other.bytes;
    }
  }
  place.outer->fields.insert(place.position() + 1, std::move(donor));
}

/// Puts a field of the same kind, from among `donors`, in `place` or beside it.
void graft(Dice& dice, const Place& place, std::vector<Place> donors) {
  std::erase_if(donors, [&](const Place& donor) { return !donor.is_like(place); });
  if (donors.empty()) {
    return;
  }
  const Place& chosen = dice.pick(donors);
  // A neighbour may be of a kind that the message lacks, such as an attribute.
  Field copy = dice.one_in(4) ? dice.pick(chosen.outer->fields) : chosen.field();
  if (copy.message == Message::Node && place.field().message == Message::Node) {
    interpose(dice, place, std::move(copy));
  } else if (copy.number != place.field().number || dice.one_in(3)) {
    place.outer->fields.insert(place.position(), std::move(copy));
  } else {
    place.field() = std::move(copy);
  }
}

/// Names and descriptions are most of a file's fields, but the numbers matter more.
Place pick_place(Dice& dice, const std::vector<Place>& places) {
  Place place = dice.pick(places);
  for (size_t tries = dice.below(4); tries > 0 && place.field().wire == Wire::length_delimited &&
                                     !(place.outer->message == Message::Tensor && place.field().number != kTensorName);
       --tries) {
    place = dice.pick(places);
  }
  return place;
}

void mutate(Dice& dice, Field& model) {
  const std::vector<Place> places = places_in(model);
  const Place place = pick_place(dice, places);
  const bool reshapes = place.outer->message == Message::Tensor && place.field().number <= kTensorType;
  const size_t action = dice.below(8);
  if (action == 0) {
    place.outer->fields.erase(place.position());
  } else if (action <= 2 || place.field().message != Message::None) {
    graft(dice, place, places);
  } else {
    alter(dice, place.field(), place.outer->message);
  }
  if (reshapes && !dice.one_in(8)) {
    refill(*place.outer);
  }
}

}  // namespace
}  // namespace tercel::fuzz

using namespace tercel::fuzz;

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  return reads_or_refuses([&] { run_model({data, size}); });
}

size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t capacity, unsigned seed) {
  Dice dice(seed);
  Field model = parse_model(as_text(data, size));
  if (model.fields.empty() || dice.one_in(32)) {
    return LLVMFuzzerMutate(data, size, capacity);
  }
  mutate(dice, model);
  return hand_back(serialize(model), data, capacity);
}

size_t LLVMFuzzerCustomCrossOver(const uint8_t* first, size_t first_size, const uint8_t* second, size_t second_size,
                                 uint8_t* out, size_t capacity, unsigned seed) {
  Dice dice(seed);
  Field model = parse_model(as_text(first, first_size));
  Field donor = parse_model(as_text(second, second_size));
  std::vector<Place> places = places_in(model);
  if (dice.one_in(2)) {
    std::erase_if(places, [](const Place& place) {
      return place.field().message != Message::Node && place.outer->message != Message::Node;
    });
  }
  if (!places.empty()) {
    graft(dice, dice.pick(places), places_in(donor));
  }
  return hand_back(serialize(model), out, capacity);
}
