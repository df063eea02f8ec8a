#pragma once

// Finds what a file says that Tercel would otherwise pass over, so that it can be refused by name.
//
// Importers run once for each set of input shapes, and may read an option on only some paths. So this does not watch
// them: it compares the file, as it is parsed, with two declarations. schema.fbs says which fields of each table are
// read, and an importer's `Reads` says which options table, operands and custom options. Anything else must hold its
// default, or be on the one list of what cannot change a result.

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

/// `file` has passed the verifier. Each of these covers the tables within, but for those that have a function here.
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
