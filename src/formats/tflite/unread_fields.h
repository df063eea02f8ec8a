#pragma once

// Finds what a file specifies that Tercel would otherwise silently ignore, so that it can be refused by name.
//
// Importers run once for each set of input shapes, and may read an option on only some paths, so tracking their reads
// would not do. Instead the file is compared at load time, through FlatBuffers' reflection, with two declarations:
//   - schema.fbs, in which the fields that Tercel does not read are marked `deprecated`;
//   - each importer's `Reads`, which lists its options table, operands and custom options.
// Any other field must hold its default, or be on the one list of fields that cannot change a result. A field from a
// newer schema shows as an extra vtable entry, and is reported as, say, "unknown field 7 of Conv2DOptions".

#include <cstddef>
#include <set>
#include <span>
#include <string>

#include "formats/tflite/file_views.h"

namespace tercel::tflite {

struct Reads;

/// Phrases such as "FullyConnectedOptions.quant_spec" or "extra input 3".
using Causes = std::set<std::string>;

/// As in "a, b".
std::string to_phrase(const Causes& causes);

/// `file` has passed the verifier. Each overload also checks nested tables, except those that another overload covers.
Causes unread_in(const schema::Model& model, std::span<const std::byte> file, ReadBudget& budget);
Causes unread_in(const schema::SubGraph& subgraph, std::span<const std::byte> file, ReadBudget& budget);

/// With the tensor's buffer, which may be null.
Causes unread_in(const schema::Tensor& tensor, const schema::Buffer* buffer, std::span<const std::byte> file,
                 ReadBudget& budget);

/// With the operator's code and custom options, and whatever operands are beyond `reads`.
Causes unread_in(const schema::Operator& op, const schema::OperatorCode& code,
                 std::span<const std::byte> custom_options, const Reads& reads, std::span<const std::byte> file,
                 ReadBudget& budget);

}  // namespace tercel::tflite
