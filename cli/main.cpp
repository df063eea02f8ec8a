#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <cstdio>
#include <initializer_list>
#include <limits>
#include <new>
#include <variant>

#include <CLI/CLI.hpp>

#include "commands.h"
#include "output_file.h"
#include "system/command.h"
#include "tercel/detail/option_table.h"
#include "text.h"

namespace tercel::cli {
namespace {

using detail::OptionGroup;

/// One value each time that it is given, so that it cannot swallow the model's path.
CLI::Option* add_repeatable(CLI::App& command, const std::string& flag, std::vector<std::string>& values,
                            const char* form, const std::string& help) {
  return command.add_option(flag, values, help)->type_name(form)->allow_extra_args(false);
}

CLI::Option* add_count(CLI::App& command, const std::string& flag, std::integral auto& value, int least,
                       const char* help) {
  const auto range = CLI::Range(least, std::numeric_limits<int>::max()).description("");
  return command.add_option(flag, value, help)->type_name("N")->check(range);
}

/// A number of bytes, which may have a fraction and a binary unit.
size_t parse_size(const std::string& flag, const std::string& text) {
  const size_t digits = std::min(text.find_first_not_of("0123456789."), text.size());
  std::string unit = text.substr(digits);
  std::ranges::transform(unit, unit.begin(), [](unsigned char letter) { return std::tolower(letter); });
  double amount = 0;
  const auto [end, failure] = std::from_chars(text.data(), text.data() + digits, amount);
  if (failure == std::errc() && end == text.data() + digits) {
    for (const std::string prefix : {"", "k", "m", "g", "t"}) {
      const bool matches = unit == prefix || unit == prefix + "b" || unit == prefix + "ib";
      if (matches && amount < 0x1p64) {
        return static_cast<size_t>(std::ceil(amount));
      }
      amount *= 1024;
    }
  }
  throw CLI::ValidationError(flag, quote(text) + " is not a size; write bytes, or a size such as 64M or 1.5G");
}

/// The command shortens the floats' names, as in f32 and bf16.
std::string short_name(DataType type) {
  std::string name(to_string(type));
  return is_float(type) ? name.replace(name.find("float"), 5, "f") : name;
}

/// Declares the flag of one session option, in the way of its field's kind.
struct SessionFlag {
  CLI::App& command;
  std::string flag;
  const char* help;

  CLI::Option* operator()(bool* field) const { return command.add_flag(flag, *field, help); }

  CLI::Option* operator()(std::integral auto* field) const { return add_count(command, flag, *field, 0, help); }

  CLI::Option* operator()(std::string* field) const {
    return command.add_option(flag, *field, help)->type_name("NAME");
  }

  CLI::Option* operator()(detail::PathField field) const { return (*this)(field.path)->type_name("FILE"); }

  CLI::Option* operator()(detail::ByteCountField field) const {
    const auto set = [field, name = flag](const std::string& text) { *field.bytes = parse_size(name, text); };
    return command.add_option_function<std::string>(flag, set, help)->type_name("SIZE");
  }

  CLI::Option* operator()(detail::NameListField field) const {
    const std::string known = field.known_names != nullptr ? " " + join(field.known_names(), ", ") : "";
    return add_repeatable(command, flag, *field.names, "A,B", help + known)->delimiter(',');
  }

  CLI::Option* operator()(detail::PairsField field) const {
    const auto add_pair = [field](const std::string& pair) {
      const size_t split = pair.rfind('=');
      if (split == std::string::npos) {
        throw CLI::ValidationError(quote(pair) + " has no '='; write it as " + field.example);
      }
      (*field.pairs)[pair.substr(0, split)] = pair.substr(split + 1);
    };
    return command.add_option(flag, help)->type_name("NAME=VALUE")->take_all()->each(add_pair);
  }

  template <typename Type>
  CLI::Option* operator()(detail::DataTypeField<Type> field) const {
    std::vector<std::string> names(field.choices.size());
    std::ranges::transform(field.choices, names.begin(), short_name);
    const auto set = [field](const std::string& name) {
      *field.type = *std::ranges::find(field.choices, name, short_name);
    };
    return command.add_option_function<std::string>(flag, set, help)->type_name("TYPE")->check(CLI::IsMember(names));
  }
};

/// Gives the command a flag for each session option in these groups. Each is refused unless `needed` is given too.
void add_session_options(CLI::App& command, SessionOptions& options,
                         std::initializer_list<OptionGroup> groups = {OptionGroup::Session, OptionGroup::Device},
                         CLI::Option* needed = nullptr) {
  for (const detail::Option& option : detail::option_table(options)) {
    if (std::ranges::count(groups, option.style.group) == 0) {
      continue;
    }
    CLI::Option* flag = std::visit(SessionFlag{command, option.flag(), option.help}, option.field);
    flag->group(option.style.group == OptionGroup::Device ? "OpenCL" : "Session");
    if (option.style.placeholder != nullptr) {
      flag->type_name(option.style.placeholder);
    }
    if (needed != nullptr) {
      flag->needs(needed);
    }
  }
}

void add_photo_options(CLI::App& command, PhotoArguments& photo) {
  const auto add_colours = [&](const char* flag, std::vector<float>& values, const char* help) {
    return command.add_option(flag, values, help)->type_name("N|R,G,B")->delimiter(',')->allow_extra_args(false);
  };
  CLI::Option* mean = add_colours("--mean", photo.mean, "Taken from pixels, which go from 0 to 255");
  CLI::Option* deviation = add_colours("--std", photo.deviation, "What they are then divided by");
  for (CLI::Option* option : {
           command.add_option("--labels", photo.labels, "The classes' names, one to a line")->type_name("FILE"),
           add_count(command, "--top", photo.top, 1, "How many classes to show (default: 5)"),
           command.add_option("--threshold", photo.threshold, "The least score of a box (default: 0.4)")
               ->type_name("SCORE"),
           command.add_option("--draw", photo.draw, "Draw the results on the photo; for several, name a folder")
               ->type_name("OUT.png"),
           mean,
           deviation,
           command.add_flag("--imagenet", photo.imagenet, "Use ImageNet's mean and deviation")
               ->excludes(mean, deviation),
           command.add_flag("--bgr", photo.bgr, "Give the model blue first"),
       }) {
    option->group("Photos");
  }
}

struct Command {
  const char* name;
  const char* help;
  const char* example;
  ExitStatus (*action)(const Arguments&);
};

constexpr Command kCommands[] = {
    {"run", "Run a model on photos, or on arrays from NumPy files",
     "model.tflite --input photo.jpg --labels labels.txt", run},
    {"prepare", "Save a model's packed weights, and a GPU's programs, so that it starts at once",
     "model.onnx --cache-dir prepared", prepare},
    {"bench", "Time a model, on given or generated inputs", "model.onnx --threads 1", bench},
    {"profile", "Show where a model's time goes", "model.onnx --html report.html", profile},
    {"verify", "Check a model's results on this machine against the reference", "model.onnx --backend opencl", verify},
    {"inspect", "Show a model's inputs, outputs and operators, and its plan", "model.onnx --dot | dot -Tsvg >graph.svg",
     inspect},
    {"devices", "List the processor and the OpenCL devices", "--opencl-library libmali.so", devices},
    {"execute-network", "Run a model with the flags of Arm NN's ExecuteNetwork", "-m model.tflite -c CpuAcc -d in.txt",
     execute_network},
};

CLI::App& add_model(CLI::App& app, const char* name, Arguments& arguments) {
  CLI::App& command = *app.get_subcommand(name);
  command.add_option("MODEL", arguments.model, "An .onnx or .tflite file")->type_name("")->required();
  command
      .add_option("--signature", arguments.signature, "One of a TFLite file's signatures, with its names for tensors")
      ->type_name("KEY");
  return command;
}

void add_execute_network_options(CLI::App& command, Arguments& arguments) {
  command.add_option("-m,--model-path", arguments.model, "An .onnx or .tflite file")->type_name("FILE")->required();
  add_repeatable(command, "-c,--compute", arguments.session.backends, "A,B",
                 "CpuAcc, GpuAcc or CpuRef, in order of preference")
      ->delimiter(',');
  add_repeatable(command, "-d,--input-tensor-data", arguments.inputs, "FILES", "Numbers as text, a file for each input")
      ->delimiter(',');
  add_repeatable(command, "-w,--write-outputs-to-file", arguments.text_outputs, "FILES", "A file for each output")
      ->delimiter(',');
  add_count(command, "-I,--iterations", arguments.runs, 1, "How many runs to time");
  add_count(command, "--number-of-threads", arguments.session.threads, 0, "The most threads for a run");
  command.add_flag("--enable-fast-math")
      ->description("Changes nothing: Tercel always uses Winograd's methods where they pay");
  command.add_flag_callback(
      "--fp16-turbo-mode", [&] { arguments.session.precision = DataType::Float16; },
      "Run float layers in float16 where their backend can");
}

void add_commands(CLI::App& app, Arguments& arguments, ExitStatus& status) {
  for (const Command& command : kCommands) {
    app.add_subcommand(command.name, command.help)
        ->footer(std::string("Example: tercel ") + command.name + " " + command.example)
        ->callback([&] { status = command.action(arguments); });
  }
  const auto add_input = [&](CLI::App& command) {
    add_repeatable(
        command, "--input", arguments.inputs, "FILE",
        "IN.npz, keyed by input name; NAME=IN.npy; IN.npy for a model with one input; for run, a photo or a folder");
  };
  const auto add_shape = [&](CLI::App& command) {
    return add_repeatable(command, "--shape", arguments.shapes, "[NAME=]1x3x224x224",
                          "The shape of an input with free axes");
  };
  const auto add_decode = [&](CLI::App& command) {
    CLI::Option* decode =
        command.add_option("--decode", arguments.decode, "Time the step after N tokens, with a cache")
            ->type_name("N")
            ->check(CLI::Range(0, std::numeric_limits<int>::max()).description(""));
    command.add_flag("--in-place", arguments.in_place, "Have the session carry that cache, which is then not copied")
        ->needs(decode);
  };
  const auto add_json = [&](CLI::App& command) { command.add_flag("--json", arguments.json, "Print JSON"); };
  const auto all_groups = {OptionGroup::Session, OptionGroup::Device, OptionGroup::TimingOnly};
  const CLI::Validator not_empty([](const std::string& path) { return path.empty() ? "the path is empty" : ""; }, "");

  CLI::App& run_command = add_model(app, "run", arguments);
  add_input(run_command);
  run_command.add_option("--output", arguments.output, "Write the outputs here, in place of printing a summary")
      ->type_name("OUT.npz")
      ->check(not_empty);
  add_shape(run_command);
  add_json(run_command);
  add_photo_options(run_command, arguments.photo);
  add_session_options(run_command, arguments.session);

  CLI::App& prepare_command = add_model(app, "prepare", arguments);
  add_input(prepare_command);
  add_shape(prepare_command);
  add_json(prepare_command);
  add_session_options(prepare_command, arguments.session);
  prepare_command.get_option("--cache-dir")->group("Options");

  CLI::App& bench_command = add_model(app, "bench", arguments);
  add_input(bench_command);
  add_shape(bench_command);
  add_decode(bench_command);
  add_count(bench_command, "--runs", arguments.runs, 1, "How many runs to time (default: a second's worth)");
  add_json(bench_command);
  add_session_options(bench_command, arguments.session, all_groups);

  CLI::App& profile_command = add_model(app, "profile", arguments);
  add_input(profile_command);
  add_shape(profile_command);
  add_decode(profile_command);
  add_count(profile_command, "--runs", arguments.runs, 1, "How many runs to take the medians of (default: 15)");
  profile_command.add_option("--html", arguments.html, "Also write a report, as one page")->type_name("FILE");
  profile_command.add_option("--trace", arguments.trace, "Also write a trace for Chrome or Perfetto")
      ->type_name("FILE");
  add_count(profile_command, "--estimate-threads", arguments.estimated_threads, 1,
            "Instead, estimate the time on this many cores, which need not exist");
  profile_command.get_option("--estimate-threads")->excludes("--html", "--trace");
  add_json(profile_command);
  add_session_options(profile_command, arguments.session);

  CLI::App& verify_command = add_model(app, "verify", arguments);
  add_input(verify_command);
  add_shape(verify_command);
  verify_command.add_option("--output", arguments.output, "Where a faulty node's tensors go (default: fault.npz)")
      ->type_name("OUT.npz");
  add_json(verify_command);
  add_session_options(verify_command, arguments.session);

  CLI::App& inspect_command = add_model(app, "inspect", arguments);
  CLI::Option* plan = inspect_command.add_flag_function(
      "--plan{1},--dot{2}", [&](int64_t kind) { (kind == 1 ? arguments.plan : arguments.dot) = true; },
      "Also show the workloads, rewrites and memory; or only print, for Graphviz, the graph before and after the "
      "rewrites");
  add_shape(inspect_command)->needs(plan);
  add_json(inspect_command);
  add_session_options(inspect_command, arguments.session, all_groups, plan);

  CLI::App& execute_command = *app.get_subcommand("execute-network");
  add_execute_network_options(execute_command, arguments);
  add_shape(execute_command);
  add_json(execute_command);

  CLI::App& devices_command = *app.get_subcommand("devices");
  add_json(devices_command);
  add_session_options(devices_command, arguments.session, {OptionGroup::Device});
}

int execute(int argc, char** argv) {
  CLI::App app("Runs trained neural networks from .onnx and .tflite files.", "tercel");
  app.set_version_flag("--version", "tercel " + std::string(version()));
  app.require_subcommand(1);
  app.allow_windows_style_options(false);  // There, a path that starts with a slash would be taken for one.
  Arguments arguments;
  ExitStatus status = kSuccess;
  add_commands(app, arguments, status);
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    if (app.get_subcommands().empty()) {
      const std::string found = argc > 1 ? quote(argv[1]) + " is not a command" : "no command was given";
      tell("error: " + found +
           "; use prepare, run, bench, profile, verify, inspect, devices or execute-network, or see tercel --help");
    } else {
      tell("error: " + std::string(error.what()) + "; see tercel " + app.get_subcommands()[0]->get_name() + " --help");
    }
    return kBadUsage;
  }
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) {
    throw_file_error("standard output", "write");
  }
  return status;
}

}  // namespace
}  // namespace tercel::cli

int main(int argc, char** argv) {
  using namespace tercel::cli;
  tercel::use_utf8_streams();
  try {
    int status = kSuccess;
    with_output_files([&] { status = execute(argc, argv); });
    return status;
  } catch (const std::bad_alloc&) {
    tell("error: out of memory; `tercel inspect MODEL --plan` shows how much the model needs");
  } catch (const std::exception& error) {
    tell(std::string("error: ") + error.what());
  }
  return kFailure;
}
