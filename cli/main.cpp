#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <cstdio>
#include <limits>
#include <map>
#include <new>

#include <CLI/CLI.hpp>

#include "commands.h"
#include "output_file.h"
#include "text.h"

namespace tercel::cli {
namespace {

/// One value each time that it is given, so that it cannot swallow the model's path.
CLI::Option* add_repeatable(CLI::App& command, const char* flag, std::vector<std::string>& values, const char* form,
                            const std::string& help) {
  return command.add_option(flag, values, help)->type_name(form)->allow_extra_args(false);
}

CLI::Option* add_count(CLI::App& command, const char* flag, std::integral auto& value, int least, const char* help) {
  const auto range = CLI::Range(least, std::numeric_limits<int>::max()).description("");
  return command.add_option(flag, value, help)->type_name("N")->check(range);
}

/// A number of bytes, which may have a fraction and a binary unit.
size_t parse_size(const std::string& text) {
  const size_t digits = std::min(text.find_first_not_of("0123456789."), text.size());
  std::string unit = text.substr(digits);
  std::ranges::transform(unit, unit.begin(), [](unsigned char letter) { return std::tolower(letter); });
  long double amount = 0;
  const auto [end, failure] = std::from_chars(text.data(), text.data() + digits, amount);
  if (failure == std::errc() && end == text.data() + digits) {
    for (const std::string prefix : {"", "k", "m", "g", "t"}) {
      const bool matches = unit == prefix || unit == prefix + "b" || unit == prefix + "ib";
      if (matches && amount <= std::numeric_limits<size_t>::max()) {
        return static_cast<size_t>(std::ceil(amount));
      }
      amount *= 1024;
    }
  }
  throw CLI::ValidationError("--memory-limit",
                             quote(text) + " is not a size; write bytes, or a size such as 64M or 1.5G");
}

void add_device_options(CLI::App& command, DeviceOptions& options, CLI::Option* needed = nullptr) {
  for (CLI::Option* option : {
           command.add_option("--device", options.name, "A number from `tercel devices`, gpu, cpu, or part of a name")
               ->type_name("NAME"),
           command.add_option("--opencl-library", options.library, "The vendor's library, such as libmali.so")
               ->type_name("FILE"),
           command.add_option("--cache-dir", options.cache_folder, "Where built programs and tuning are kept")
               ->type_name("FOLDER"),
           command.add_flag("--tune", options.tune, "Time work-group sizes on the first run, and keep the best"),
       }) {
    option->group("OpenCL");
    if (needed != nullptr) {
      option->needs(needed);
    }
  }
}

void add_session_options(CLI::App& command, SessionOptions& options, CLI::Option* needed = nullptr) {
  const auto set_memory_limit = [&options](const std::string& text) { options.memory_limit = parse_size(text); };
  const auto set_precision = [&options](const std::string& name) {
    options.precision = name == "f16" ? DataType::Float16 : name == "bf16" ? DataType::BFloat16 : DataType::Float32;
  };
  const auto add_method = [&options](const std::string& request) {
    const size_t split = request.rfind('=');
    if (split == std::string::npos) {
      throw CLI::ValidationError(quote(request) + " names no node or operation; write it as Conv=indirect_gemm");
    }
    options.methods[request.substr(0, split)] = request.substr(split + 1);
  };
  for (CLI::Option* option : {
           add_repeatable(command, "--backend", options.backends, "A,B",
                          "In order of preference: cpu (the default), opencl, reference, or a plugin")
               ->delimiter(','),
           command.add_flag("--strict", options.strict, "Refuse a model that needs any other backend"),
           command.add_flag("--float-io", options.float_io, "Take and give floats for quantized inputs and outputs"),
           command
               .add_option_function<std::string>("--precision", set_precision,
                                                 "With f16 or bf16, float layers run in that where their backend can")
               ->type_name("TYPE")
               ->check(CLI::IsMember({"f32", "f16", "bf16"})),
           command.add_flag("--compact-weights", options.compact_weights, "Use no method that enlarges weights"),
           add_count(command, "--threads", options.threads, 0,
                     "The most threads for a run (default: the CPUs available)"),
           command
               .add_option_function<std::string>("--memory-limit", set_memory_limit,
                                                 "The most memory for weights and arenas, such as 64M")
               ->type_name("SIZE"),
           add_count(command, "--time-limit-ms", options.time_limit_ms, 0, "Stop a run that takes longer than this"),
           add_repeatable(command, "--disable-mutator", options.disabled_mutators, "NAME",
                          "Leave out graph rewrites: all, or any of " + join(mutator_names(), ", "))
               ->delimiter(','),
           command.add_option("--method", "Ask for a method, by node name or by operation")
               ->type_name("NODE_OR_OP=METHOD")
               ->take_all()
               ->each(add_method),
       }) {
    option->group("Session");
    if (needed != nullptr) {
      option->needs(needed);
    }
  }
  add_device_options(command, options.device, needed);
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
  const auto add_json = [&](CLI::App& command) { command.add_flag("--json", arguments.json, "Print JSON"); };
  const auto add_synthetic = [&](CLI::App& command) {
    static const std::map<std::string, DataType> types{
        {"int8", DataType::Int8}, {"uint8", DataType::UInt8}, {"f16", DataType::Float16}};
    const auto set_type = [&](const std::string& name) { arguments.session.synthetic_type = types.at(name); };
    return command
        .add_option_function<std::string>("--synthetic", set_type,
                                          "Treat a float model as this type; its outputs are then meaningless")
        ->type_name("TYPE")
        ->check(CLI::IsMember(types));
  };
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

  CLI::App& bench_command = add_model(app, "bench", arguments);
  add_input(bench_command);
  add_shape(bench_command);
  add_count(bench_command, "--runs", arguments.runs, 1, "How many runs to time (default: a second's worth)");
  add_synthetic(bench_command);
  add_json(bench_command);
  add_session_options(bench_command, arguments.session);

  CLI::App& profile_command = add_model(app, "profile", arguments);
  add_input(profile_command);
  add_shape(profile_command);
  add_count(profile_command, "--runs", arguments.runs, 1, "How many runs to take the medians of (default: 15)");
  profile_command.add_option("--html", arguments.html, "Also write a report, as one page")->type_name("FILE");
  profile_command.add_option("--trace", arguments.trace, "Also write a trace for Chrome or Perfetto")
      ->type_name("FILE");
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
  add_synthetic(inspect_command)->needs(plan);
  add_json(inspect_command);
  add_session_options(inspect_command, arguments.session, plan);

  CLI::App& execute_command = *app.get_subcommand("execute-network");
  add_execute_network_options(execute_command, arguments);
  add_shape(execute_command);
  add_json(execute_command);

  CLI::App& devices_command = *app.get_subcommand("devices");
  add_json(devices_command);
  add_device_options(devices_command, arguments.session.device);
}

int execute(int argc, char** argv) {
  CLI::App app("Runs trained neural networks from .onnx and .tflite files.", "tercel");
  app.set_version_flag("--version", "tercel " + std::string(version()));
  app.require_subcommand(1);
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
           "; use run, bench, profile, verify, inspect, devices or execute-network, or see tercel --help");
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
