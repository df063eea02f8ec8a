#include "formats/tflite/unread_fields.h"

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <functional>
#include <string_view>
#include <utility>
#include <vector>

#include <flatbuffers/reflection_generated.h>
#include <tflite/schema_bfbs_generated.h>

#include "core/errors.h"
#include "core/fork.h"
#include "formats/tflite/flex_options.h"
#include "formats/tflite/operators.h"

namespace tercel::tflite {
namespace {

/// Fields that are not read, and cannot change a result. A name without a table matches in every table, and among
/// custom options.
constexpr std::string_view kCannotChangeAResult[] = {
    // They repeat the types, shapes or count of the operands, or which of those are variables.
    "T", "depth_multiplier", "diagonal_recurrent_tensors", "idx_out_type", "in_data_type", "mutating_variable_inputs",
    "new_height", "new_width", "num_splits", "out_data_type", "out_type", "output_type", "PackOptions.values_count",
    "UnpackOptions.num",
    // They choose how LiteRT rounds on the way. docs/quantization.md says how Tercel does.
    "asymmetric_quantize_inputs", "pot_scale_int16", "quantized_bias_type",
    // Promises about indices, on which nothing here relies.
    "indices_are_sorted", "unique_indices", "validate_indices",
    // A composite runs as its decomposition, which already embodies these.
    "composite_attributes", "composite_attributes_format", "StableHLOCompositeOptions.name",
    "StableHLOCompositeOptions.version",
    // Only a tensor's external_buffer leads to these, and that is refused.
    "external_buffer_groups", "external_buffers",
    // Notes for people and for other tools. TensorFlow starts its own with "_".
    "_*", "debug_metadata_index", "deprecated_tag", "metadata_buffer", "QuantizationParameters.max",
    "QuantizationParameters.min", "SubGraph.name"};

bool cannot_change_a_result(std::string_view table, std::string_view field) {
  return std::ranges::any_of(kCannotChangeAResult, [&](std::string_view entry) {
    if (const size_t dot = entry.find('.'); dot != std::string_view::npos) {
      return entry.substr(0, dot) == table && entry.substr(dot + 1) == field;
    }
    return entry.ends_with('*') ? field.starts_with(entry.substr(0, entry.size() - 1)) : entry == field;
  });
}

/// schema.fbs in binary form, for reflection.
const reflection::Schema& reflected_schema() {
  using Embedded = schema::ModelBinarySchema;
  const ForkGuard guard;
  static const std::vector<uint8_t> kAligned(Embedded::data(), Embedded::data() + Embedded::size());
  return *reflection::GetSchema(kAligned.data());
}

const reflection::Object& table_type(const char* name) {
  return *reflected_schema().objects()->LookupByKey(text("tercel.tflite.schema.{}", name).c_str());
}

std::string_view short_name(const reflection::Object& type) {
  const std::string_view qualified = view(type.name());
  return qualified.substr(qualified.rfind('.') + 1);
}

/// Walks tables by their reflected types. The verifier skips deprecated fields, so reads here are bounds-checked.
class FieldWalker {
 public:
  FieldWalker(std::span<const std::byte> file, ReadBudget& budget, const Reads& reads = {})
      : file_(file), budget_(budget), reads_(reads) {}

  /// With `is_read` false, nothing reads the table, so every field must hold its default.
  void walk(const void* data, const reflection::Object& type, bool is_read = true) {
    const auto& table = *static_cast<const flatbuffers::Table*>(data);
    for (const reflection::Field* field : *type.fields()) {
      if (!table.CheckField(field->offset())) {
        continue;
      }
      if (is_read && !field->deprecated()) {
        walk_read_field(table, type, *field);
      } else if (!cannot_change_a_result(short_name(type), view(field->name())) && !holds_default(table, *field)) {
        causes_.insert(text("{}.{}", short_name(type), view(field->name())));
      }
    }
    find_newer_field(table, type.fields()->size(), short_name(type));
  }

  Causes take_causes() { return std::move(causes_); }

 private:
  template <typename T>
  T load(size_t position) const {
    if (position > file_.size() || sizeof(T) > file_.size() - position) {
      invalid("this TFLite file is truncated or damaged: a field lies beyond its {} bytes", file_.size());
    }
    T value;
    std::memcpy(&value, file_.data() + position, sizeof(T));
    return value;
  }

  size_t position_of(const void* data) const { return static_cast<const std::byte*>(data) - file_.data(); }

  bool holds_default(const flatbuffers::Table& table, const reflection::Field& field) const {
    const size_t at = position_of(table.GetAddressOf(field.offset()));
    switch (field.type()->base_type()) {
      case reflection::Bool:
        return (load<uint8_t>(at) != 0) == (field.default_integer() != 0);
      case reflection::Byte:
        return load<int8_t>(at) == field.default_integer();
      case reflection::Int:
        return load<int32_t>(at) == field.default_integer();
      case reflection::Long:
        return load<int64_t>(at) == field.default_integer();
      case reflection::Float:
        return load<float>(at) == field.default_real();
      case reflection::String:
      case reflection::Vector:
        return load<flatbuffers::uoffset_t>(at + load<flatbuffers::uoffset_t>(at)) == 0;  // Its length.
      default:
        return false;
    }
  }

  /// Looks for vtable entries beyond the schema's fields. Writers leave out a field that holds its default, so any that
  /// is present means something.
  void find_newer_field(const flatbuffers::Table& table, size_t known_fields, std::string_view name) {
    using flatbuffers::voffset_t;
    constexpr size_t kHeaderEntries = 2;  // A vtable starts with its own size and the table's.
    const size_t vtable = position_of(&table) - load<flatbuffers::soffset_t>(position_of(&table));
    const size_t entries = load<voffset_t>(vtable) / sizeof(voffset_t);
    for (size_t slot = known_fields; kHeaderEntries + slot < entries; ++slot) {
      budget_.spend(1);
      if (load<voffset_t>(vtable + (kHeaderEntries + slot) * sizeof(voffset_t)) != 0) {
        causes_.insert(text("unknown field {} of {}", slot, name));
        return;
      }
    }
  }

  void walk_read_field(const flatbuffers::Table& table, const reflection::Object& owner,
                       const reflection::Field& field) {
    const reflection::Type& type = *field.type();
    if (type.index() < 0) {
      return;  // Numbers or text.
    }
    if (type.base_type() == reflection::Obj) {
      walk(table.GetPointer<const void*>(field.offset()), *reflected_schema().objects()->Get(type.index()));
    } else if (type.base_type() == reflection::Vector) {
      walk_list(*table.GetPointer<const Tables<flatbuffers::Table>*>(field.offset()),
                *reflected_schema().objects()->Get(type.index()));
    } else if (type.base_type() == reflection::Union) {
      walk_union(table, field);
    } else {
      const size_t at = position_of(table.GetAddressOf(field.offset()));
      const int64_t value = type.base_type() == reflection::Int    ? load<int32_t>(at)
                            : type.base_type() == reflection::Byte ? load<int8_t>(at)
                                                                   : load<uint8_t>(at);
      if (enumerator(type, value) == nullptr) {
        causes_.insert(text("unknown value {} of {}.{}", value, short_name(owner), view(field.name())));
      }
    }
  }

  /// Null if the schema has no such value.
  static const reflection::EnumVal* enumerator(const reflection::Type& type, int64_t value) {
    return reflected_schema().enums()->Get(type.index())->values()->LookupByKey(value);
  }

  void walk_list(const Tables<flatbuffers::Table>& list, const reflection::Object& type) {
    // These are checked one by one, so that a fault in one stops only what uses it, and is reported with that.
    constexpr std::string_view kWalkedApart[] = {"Buffer", "Operator", "OperatorCode", "SubGraph", "Tensor"};
    if (std::ranges::count(kWalkedApart, short_name(type)) == 0) {
      for (const flatbuffers::Table* item : list) {
        walk(item, type);
      }
    }
  }

  void walk_union(const flatbuffers::Table& table, const reflection::Field& field) {
    const std::string_view name = view(field.name());
    const auto tag = table.GetField<uint8_t>(field.offset() - sizeof(flatbuffers::voffset_t), 0);
    const auto* member = table.GetPointer<const flatbuffers::Table*>(field.offset());
    if (tag == 0) {
      find_newer_field(*member, 0, text("{} of no type", name));
    } else if (const reflection::EnumVal* known = enumerator(*field.type(), tag)) {
      const bool is_foreign = (name == "builtin_options" && tag != static_cast<uint8_t>(reads_.options)) ||
                              (name == "builtin_options_2" && tag != static_cast<uint8_t>(reads_.options_2));
      walk(member, *reflected_schema().objects()->Get(known->union_type()->index()), !is_foreign);
    }
  }

  std::span<const std::byte> file_;
  ReadBudget& budget_;
  Reads reads_;
  Causes causes_;
};

void find_extra_operand(std::span<const int32_t> operands, size_t count_read, std::string_view role, Causes& causes) {
  for (size_t position = count_read; position < operands.size(); ++position) {
    if (operands[position] != kAbsent) {
      causes.insert(text("extra {} {}", role, position));
      return;
    }
  }
}

void find_unread_custom_options(std::span<const std::byte> bytes, const Reads& reads, ReadBudget& budget,
                                Causes& causes) {
  if (bytes.size() <= reads.custom_bytes) {
    return;
  }
  budget.spend(bytes.size());
  if (reads.custom_keys.empty()) {
    if (std::ranges::any_of(bytes.subspan(reads.custom_bytes), [](std::byte byte) { return byte != std::byte{0}; })) {
      causes.insert(text("custom options from byte {}", reads.custom_bytes));
    }
    return;
  }
  for (const std::string& key : read_keys(bytes)) {
    constexpr size_t kMaxKeyLength = 100;
    budget.spend(key.size());
    if (std::ranges::count(reads.custom_keys, key) == 0 && !cannot_change_a_result("", key)) {
      causes.insert(text("option {}", quote(key.substr(0, kMaxKeyLength))));
    }
  }
}

}  // namespace

std::string to_phrase(const Causes& causes) {
  return join(causes, std::identity());
}

Causes unread_in(const schema::Model& model, std::span<const std::byte> file, ReadBudget& budget) {
  FieldWalker walker(file, budget);
  walker.walk(&model, *reflected_schema().root_table());
  return walker.take_causes();
}

Causes unread_in(const schema::SubGraph& subgraph, std::span<const std::byte> file, ReadBudget& budget) {
  FieldWalker walker(file, budget);
  walker.walk(&subgraph, table_type("SubGraph"));
  return walker.take_causes();
}

Causes unread_in(const schema::Tensor& tensor, const schema::Buffer* buffer, std::span<const std::byte> file,
                 ReadBudget& budget) {
  const ForkGuard guard;
  static const reflection::Object& tensor_type = table_type("Tensor");
  static const reflection::Object& buffer_type = table_type("Buffer");
  FieldWalker walker(file, budget);
  walker.walk(&tensor, tensor_type);
  if (buffer != nullptr) {
    walker.walk(buffer, buffer_type);
  }
  return walker.take_causes();
}

Causes unread_in(const schema::Operator& op, const schema::OperatorCode& code,
                 std::span<const std::byte> custom_options, const Reads& reads, std::span<const std::byte> file,
                 ReadBudget& budget) {
  const ForkGuard guard;
  static const reflection::Object& operator_type = table_type("Operator");
  static const reflection::Object& code_type = table_type("OperatorCode");
  FieldWalker walker(file, budget, reads);
  walker.walk(&op, operator_type);
  walker.walk(&code, code_type);
  Causes causes = walker.take_causes();
  find_extra_operand(view(op.inputs()), reads.inputs, "input", causes);
  find_extra_operand(view(op.outputs()), reads.outputs, "output", causes);
  find_extra_operand(view(op.intermediates()), reads.intermediates, "intermediate", causes);
  find_unread_custom_options(custom_options, reads, budget, causes);
  return causes;
}

}  // namespace tercel::tflite
