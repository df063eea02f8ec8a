#include "commands.h"
#include "input_files.h"
#include "output_file.h"
#include "photos/photo_list.h"
#include "photos/run_photos.h"
#include "plain_arrays.h"
#include "summary.h"
#include "text.h"

namespace tercel::cli {

ExitStatus run(const Arguments& arguments) {
  const Model model = arguments.load_model();
  const Session session(model, arguments.session);
  if (names_photos(arguments.inputs)) {
    return run_photos(arguments, model, session);
  }
  const TensorMap inputs = read_inputs(model, arguments.inputs);
  if (const PhotoArguments& photo = arguments.photo;
      !photo.draw.empty() || !photo.mean.empty() || !photo.deviation.empty() || photo.imagenet || photo.bgr) {
    refuse("--draw, --mean, --std, --imagenet and --bgr apply to photos, but no --input is one; leave them out");
  }
  const TensorMap outputs = plain_arrays(session.run(inputs));
  if (!arguments.output.empty()) {
    write_outputs(arguments.output, outputs);
    return kSuccess;
  }
  if (arguments.json) {
    print_json({{"outputs", json_outputs(outputs)}});
  } else {
    print_summaries(outputs);
  }
  return kSuccess;
}

}  // namespace tercel::cli
