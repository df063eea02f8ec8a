#pragma once

#include <string>
#include <vector>

#include "tercel/model.h"

namespace tercel::cli {

/// Reads the values of --input: "FILE.npz", "NAME=FILE.npy", or "FILE.npy" for a model with one input.
TensorMap read_inputs(const Model& model, const std::vector<std::string>& arguments);

/// As in "the inputs 'a', 'b'".
std::string describe_inputs(const Model& model);

/// The name that a flag's value applies to when it gives none. Throws, showing `named_form`, unless there is just one.
std::string only_input(const Model& model, const std::string& value, const std::string& named_form);

}  // namespace tercel::cli
