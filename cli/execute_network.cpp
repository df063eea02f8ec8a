// The everyday part of Arm NN's ExecuteNetwork, with its text files of numbers.

#include <algorithm>
#include <charconv>
#include <chrono>
#include <limits>

#include <fmt/format.h>

#include "commands.h"
#include "input_files.h"
#include "input_shapes.h"
#include "output_file.h"
#include "summary.h"
#include "text.h"
#include "widest_type.h"

namespace tercel::cli {
namespace {

Tensor read_numbers(const std::string& path, const TensorSpec& spec, const Shape& shape) {
  constexpr std::string_view kSeparators = " \t\r\n,;";
  const std::string words = read_text(path, "the tensor file");
  std::vector<long double> numbers;  // It holds every integer of 64 bits.
  for (size_t at = words.find_first_not_of(kSeparators); at != std::string::npos;
       at = words.find_first_not_of(kSeparators, at)) {
    const std::string_view word = std::string_view(words).substr(at, words.find_first_of(kSeparators, at) - at);
    const auto [end, failure] =
        std::from_chars(word.begin() + (word[0] == '+' ? 1 : 0), word.end(), numbers.emplace_back());
    if (failure != std::errc() || end != word.end()) {
      refuse(fmt::format("{}: value {} is {}, which is not a number", path, numbers.size(), quote(word.substr(0, 40))));
    }
    at += word.size();
  }
  if (std::ssize(numbers) != element_count(shape)) {
    refuse(fmt::format("{}: it has {} numbers, but input {} {} needs {}", path, numbers.size(), quote(spec.name),
                       to_string(shape), element_count(shape)));
  }
  return with_widest(spec.type, [&]<typename T>(T) {
    std::vector<T> wide(numbers.size());
    std::ranges::transform(numbers, wide.begin(), [](long double number) {
      const bool fits = number >= std::numeric_limits<T>::lowest() && number <= std::numeric_limits<T>::max();
      return fits || !std::is_integral_v<T> ? static_cast<T>(number) : T();
    });
    Tensor tensor = Tensor::borrow(kDataTypeOf<T>, shape, wide.data()).cast(spec.type);
    const Tensor kept = tensor.cast(kDataTypeOf<T>);
    if (const auto changed = std::ranges::mismatch(numbers, kept.values<T>()).in1;
        std::is_integral_v<T> && changed != numbers.end()) {
      refuse(fmt::format("{}: input {} is {}, which cannot hold {:.20g}", path, quote(spec.name), to_string(spec.type),
                         *changed));
    }
    return tensor;
  });
}

std::string numbers_text(const Tensor& tensor) {
  return with_widest(tensor.type(), [&]<typename T>(T) {
    const Tensor wide = tensor.cast(kDataTypeOf<T>);
    return fmt::format(fmt::runtime(std::is_integral_v<T> ? "{}" : "{:.9g}"), fmt::join(wide.values<T>(), " "));
  });
}

void check_count(const std::vector<std::string>& files, const std::vector<TensorSpec>& tensors, const char* flag,
                 const char* what) {
  if (!files.empty() && files.size() != tensors.size()) {
    refuse(fmt::format("{} names {} files, but the model has {} {}", flag, files.size(), tensors.size(), what));
  }
}

}  // namespace

ExitStatus execute_network(const Arguments& arguments) {
  const Model model = arguments.load_model();
  check_count(arguments.inputs, model.inputs(), "-d", "inputs");
  check_count(arguments.text_outputs, model.outputs(), "-w", "outputs");
  const ShapeMap shapes = resolve_shapes(model, arguments.shapes);
  TensorMap inputs;
  for (const TensorSpec& spec : model.inputs()) {
    const Shape& shape = shapes.at(spec.name);
    inputs.set(spec.name, arguments.inputs.empty() ? Tensor(spec.type, shape)
                                                   : read_numbers(arguments.inputs[inputs.size()], spec, shape));
  }
  if (arguments.inputs.empty()) {
    tell("note: with no -d, the inputs are zeros");
  }

  for (const TensorSpec& output : model.outputs()) {
    if (output.type == DataType::String || output.container != Container::None || output.is_optional) {
      refuse("output " + quote(output.name) + " is " + to_string(output) + ", which only tercel run can show");
    }
  }
  const Session session(model, arguments.session);
  session.prepare(shapes);
  TensorMap outputs;
  std::vector<double> times;
  while (std::ssize(times) < std::max(arguments.runs, 1)) {
    const auto start = std::chrono::steady_clock::now();
    outputs = session.run(inputs);
    times.push_back(std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count());
  }
  // By the model's list, which may name an output twice.
  for (size_t index = 0; index < arguments.text_outputs.size(); ++index) {
    const std::string& name = model.outputs()[index].name;
    write_file(arguments.text_outputs[index], printable(name) + ": " + numbers_text(outputs.at(name)) + "\n");
  }
  if (arguments.json) {
    print_json({{"outputs", json_outputs(outputs)}, {"inference_ms", times}});
    return kSuccess;
  }
  for (size_t index = arguments.text_outputs.size(); index < model.outputs().size(); ++index) {
    const std::string& name = model.outputs()[index].name;
    print_line(name + ": " + numbers_text(outputs.at(name)));
  }
  for (const double time : times) {
    print_line(fmt::format("Inference time: {:.2f} ms", time));
  }
  return kSuccess;
}

}  // namespace tercel::cli
