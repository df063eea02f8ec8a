#include <algorithm>
#include <cstdio>

#include "commands.h"
#include "decoding_step.h"
#include "input_files.h"
#include "input_shapes.h"
#include "json.h"

namespace tercel::cli {
namespace {

bool leaves_free_axes(const ShapeMap& shapes) {
  return std::ranges::any_of(shapes,
                             [](const auto& input) { return std::ranges::count(input.second, kFreeAxis) != 0; });
}

/// Also adds the inputs for which zeros would be invalid.
ShapeMap shapes_to_prepare(const Model& model, const Arguments& arguments, TensorMap& inputs) {
  const ShapeMap known = known_shapes(model, arguments.shapes, inputs);
  if (model.caches().empty() || !leaves_free_axes(known)) {
    return complete_shapes(model, known);
  }
  // A language model has dozens of inputs with free axes, whose shapes all follow from its being a first step.
  const DecodingStep step(model, arguments, inputs);
  ShapeMap shapes = step.shapes_after(0);
  step.add_counters(shapes, 0, inputs);
  return shapes;
}

}  // namespace

ExitStatus prepare(const Arguments& arguments) {
  const Model model = arguments.load_model();
  const Session session(model, arguments.session);
  TensorMap inputs = read_inputs(model, arguments.inputs);
  const ShapeMap shapes = shapes_to_prepare(model, arguments, inputs);
  const std::string entry = session.save_prepared(shapes, inputs);
  if (arguments.json) {
    print_json({{"entry", entry}});
  } else {
    std::puts(printable(entry).c_str());
  }
  return kSuccess;
}

}  // namespace tercel::cli
