#include "run_model.h"

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <new>

#include "tercel/session.h"
#include "tercel/tflite.h"

namespace tercel::fuzz {
namespace {

/// The file's length picks them, so that the file stays a plain model.
SessionOptions options_for(size_t file_size) {
  SessionOptions options{
      .threads = 1, .memory_limit = size_t{16} << 20, .log = [](std::string_view) {}, .time_limit_ms = 150};
  switch (file_size / 4 % 8) {
    case 0:
      options.backends = {"reference"};
      break;
    case 1:
      options.disabled_mutators = {"all"};
      break;
    case 2:
      options.float_io = true;
      break;
    default:
      break;
  }
  return options;
}

/// Small counts are valid as most indices, sizes and conditions.
Tensor made_up(DataType type, const Shape& shape) {
  if (type == DataType::String) {
    std::vector<std::string> strings(std::min<size_t>(element_count(shape), 1 << 16));
    std::ranges::generate(strings, [next = 0]() mutable { return std::array{"1", "", "The naïve; fox"}[next++ % 3]; });
    return Tensor::of_strings(shape, std::move(strings));
  }
  const Tensor counts(DataType::Int8, shape);
  std::ranges::generate(counts.mutable_values<int8_t>(), [next = 0]() mutable { return ++next % 3; });
  return counts.cast(type);
}

Tensor made_up(const TensorSpec& spec, DataType type, const Shape& shape) {
  if (spec.container == Container::None || spec.container == Container::Sequence) {
    const Tensor tensor = made_up(type, shape);
    return spec.container == Container::None ? tensor : Tensor::of_items({tensor, tensor});
  }
  const Tensor map = Tensor::of_pairs(made_up(spec.key_type, {2}), made_up(type, {2}));
  return spec.container == Container::Map ? map : Tensor::of_items({map});
}

void plan_and_run(const Model& model, const SessionOptions& options) {
  const Session session(model, options);
  ShapeMap shapes;
  for (const TensorSpec& input : model.inputs()) {
    std::ranges::replace(shapes[input.name] = input.shape.value_or(Shape{2}), kFreeAxis, 2);
  }
  if (std::ranges::all_of(model.inputs(), [](const TensorSpec& input) { return input.container == Container::None; })) {
    session.plan(shapes);
  }

  TensorMap inputs;
  for (const TensorSpec& input : model.inputs()) {
    inputs.set(input.name, made_up(input, options.float_io && input.quantization ? DataType::Float32 : input.type,
                                   shapes[input.name]));
  }
  session.run(inputs);
  session.run(inputs);  // From the plan cache, and with the state that the first has left.
}

}  // namespace

int reads_or_refuses(const std::function<void()>& read) {
  try {
    read();
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::Internal || printable(error.what()) != error.what()) {
      std::fprintf(stderr, "not a proper refusal: %s\n", printable(error.what()).c_str());
      std::abort();
    }
    return error.kind() == ErrorKind::Cancelled ? -1 : 0;
  } catch (const std::bad_alloc&) {
    return -1;
  }
  return 0;
}

void run_model(std::span<const uint8_t> file) {
  setenv("TERCEL_ISA", TERCEL_FUZZED_ISA, /*replace=*/0);
  const Model model = Model::from_bytes(std::as_bytes(file));
  const SessionOptions options = options_for(file.size());
  if (model.format() == "tflite") {
    reads_or_refuses([&] { tflite_tables(model); });
  }
  if (!model.signatures().empty()) {
    reads_or_refuses([&] { plan_and_run(model.signature(model.signatures().back()), options); });
  }
  plan_and_run(model, options);
}

}  // namespace tercel::fuzz
