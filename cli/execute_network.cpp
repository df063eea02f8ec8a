// The everyday part of Arm NN's ExecuteNetwork, with its text files of numbers.

#include <algorithm>
#include <charconv>
#include <chrono>
#include <cmath>
#include <limits>
#include <optional>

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

template <typename T>
std::optional<T> parse_number(std::string_view word) {
  word.remove_prefix(word.starts_with('+') ? 1 : 0);
  T number{};
  const auto [end, failure] = std::from_chars(word.data(), word.data() + word.size(), number);
  return failure == std::errc() && end == word.data() + word.size() ? std::optional(number) : std::nullopt;
}

/// An integer may be written as a float, such as 1.0e+02, where no digit of it can have been lost.
template <typename T>
std::optional<T> parse_exactly(std::string_view word) {
  const double real = parse_number<double>(word).value_or(NAN);
  const bool is_whole = std::trunc(real) == real && std::abs(real) < 0x1p53 && (real >= 0 || std::is_signed_v<T>);
  return std::is_integral_v<T> && is_whole ? static_cast<T>(real) : parse_number<T>(word);
}

Tensor read_numbers(const std::string& path, const TensorSpec& spec, const Shape& shape) {
  constexpr std::string_view kSeparators = " \t\r\n,;";
  constexpr size_t kLongestQuote = 40;
  const std::string text = read_text(path, "the tensor file");
  std::vector<std::string_view> words;
  for (size_t at = text.find_first_not_of(kSeparators); at != std::string::npos;
       at = text.find_first_not_of(kSeparators, at + words.back().size())) {
    words.push_back(std::string_view(text).substr(at, text.find_first_of(kSeparators, at) - at));
    if (!parse_number<double>(words.back())) {
      refuse(fmt::format("{}: value {} is {}, which is not a number", path, words.size(),
                         quote(words.back().substr(0, kLongestQuote))));
    }
  }
  if (std::ssize(words) != element_count(shape)) {
    refuse(fmt::format("{}: it has {} numbers, but input {} {} needs {}", path, words.size(), quote(spec.name),
                       to_string(shape), element_count(shape)));
  }
  return with_widest(spec.type, [&]<typename T>(T) {
    std::vector<T> wide(words.size());
    std::ranges::transform(words, wide.begin(), [](auto word) { return parse_exactly<T>(word).value_or(T()); });
    Tensor tensor = Tensor::borrow(kDataTypeOf<T>, shape, wide.data()).cast(spec.type);
    const Tensor kept = tensor.cast(kDataTypeOf<T>);
    for (size_t index = 0; std::is_integral_v<T> && index < words.size(); ++index) {
      if (parse_exactly<T>(words[index]) != kept.values<T>()[index]) {
        refuse(fmt::format("{}: input {} is {}, which cannot hold {}", path, quote(spec.name), to_string(spec.type),
                           words[index].substr(0, kLongestQuote)));
      }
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
