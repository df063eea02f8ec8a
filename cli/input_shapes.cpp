#include "input_shapes.h"

#include <algorithm>
#include <charconv>

#include "input_files.h"
#include "text.h"

namespace tercel::cli {
namespace {

using ExtentsByAxisName = std::map<std::string, int64_t>;

Shape parse_extents(std::string_view text, const std::string& argument) {
  Shape shape;
  for (size_t start = 0; !text.empty() && start <= text.size();) {
    const size_t stop = std::min(text.find_first_of("x,", start), text.size());
    int64_t extent = 0;
    const auto [end, failure] = std::from_chars(text.data() + start, text.data() + stop, extent);
    if (failure != std::errc() || end != text.data() + stop || extent < 0) {
      refuse("--shape " + argument + ": " + quote(text.substr(start, stop - start)) +
             " is not an extent; write whole numbers, as in --shape NAME=1x3x224x224");
    }
    shape.push_back(extent);
    start = stop + 1;
  }
  return shape;
}

ShapeMap given_shapes(const Model& model, const std::vector<std::string>& arguments, const TensorMap& arrays) {
  ShapeMap shapes;
  for (const NamedTensor& array : arrays) {
    shapes[array.name] = array.tensor.shape();
  }
  for (const std::string& argument : arguments) {
    const size_t split = argument.rfind('=');
    const bool named = split != std::string::npos;
    const Shape shape = parse_extents(named ? argument.substr(split + 1) : argument, argument);
    const std::string name =
        named ? argument.substr(0, split) : only_input(model, "--shape " + argument, "--shape NAME=" + argument);
    if (!shapes.emplace(name, shape).second) {
      refuse("--shape " + argument + ": input " + quote(name) + " already has a shape; give each input one");
    }
  }
  return shapes;
}

/// A misspelt name would otherwise be reported as the real input's missing shape.
void check_names(const Model& model, const ShapeMap& shapes) {
  for (const auto& [name, shape] : shapes) {
    if (std::ranges::count(model.inputs(), name, &TensorSpec::name) == 0 &&
        std::ranges::count(model.optional_inputs(), name, &TensorSpec::name) == 0) {
      refuse("there is no input " + quote(name) + "; the model has " + describe_inputs(model));
    }
  }
}

ExtentsByAxisName named_extents(const Model& model, const ShapeMap& shapes) {
  ExtentsByAxisName extents;
  for (const TensorSpec& input : model.inputs()) {
    const auto given = shapes.find(input.name);
    if (given == shapes.end() || given->second.size() != input.axis_names.size()) {
      continue;
    }
    for (size_t axis = 0; axis < input.axis_names.size(); ++axis) {
      extents.emplace(input.axis_names[axis], given->second[axis]);
    }
  }
  // Exporters write these for axes that have nothing to do with each other.
  extents.erase("");
  extents.erase("?");
  return extents;
}

std::string axis_name(const TensorSpec& input, size_t axis) {
  return axis < input.axis_names.size() ? input.axis_names[axis] : "";
}

/// The declared shape, with the free axes whose names have extents filled in.
Shape with_named_extents(const TensorSpec& input, const ExtentsByAxisName& extents) {
  Shape shape = *input.shape;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const auto known = extents.find(axis_name(input, axis));
    if (shape[axis] == kFreeAxis && known != extents.end()) {
      shape[axis] = known->second;
    }
  }
  return shape;
}

/// As in "--shape image=1x3xNxN".
std::string example_flag(const std::string& name, const Shape& shape) {
  std::vector<std::string> extents;
  for (const int64_t extent : shape) {
    extents.push_back(extent == kFreeAxis ? "N" : std::to_string(extent));
  }
  return "--shape " + name + "=" + join(extents, "x");
}

}  // namespace

ShapeMap resolve_shapes(const Model& model, const std::vector<std::string>& arguments, const TensorMap& arrays) {
  return complete_shapes(model, known_shapes(model, arguments, arrays));
}

ShapeMap known_shapes(const Model& model, const std::vector<std::string>& arguments, const TensorMap& arrays) {
  ShapeMap shapes = given_shapes(model, arguments, arrays);
  check_names(model, shapes);
  const ExtentsByAxisName extents = named_extents(model, shapes);
  for (const TensorSpec& input : model.inputs()) {
    if (input.shape && !shapes.contains(input.name)) {
      shapes[input.name] = with_named_extents(input, extents);
    }
  }
  return shapes;
}

ShapeMap complete_shapes(const Model& model, ShapeMap shapes) {
  std::vector<std::string> assumed;
  std::vector<std::string> unknown;
  std::vector<std::string> flags;
  for (const TensorSpec& input : model.inputs()) {
    Shape& shape = shapes.try_emplace(input.name, Shape{kFreeAxis, kFreeAxis}).first->second;
    if (input.shape && !shape.empty() && shape.front() == kFreeAxis) {
      shape.front() = 1;
      assumed.push_back(quote(input.name) + " as " + to_string(shape));
    }
    if (std::ranges::count(shape, kFreeAxis) > 0) {
      unknown.push_back("input " + quote(input.name) + " is " + to_string(input));
      flags.push_back(example_flag(input.name, shape));
    }
  }
  if (!unknown.empty()) {
    refuse(join(unknown, ", ") + "; set the free axes by adding " + join(flags, " ") + ", with a number for each N");
  }
  if (!assumed.empty()) {
    tell("note: the free first axis is taken as 1: " + join(assumed, ", ") + "; --shape sets another size");
  }
  return shapes;
}

}  // namespace tercel::cli
