#include <algorithm>
#include <optional>

#include <fmt/format.h>

#include "commands.h"
#include "input_shapes.h"
#include "json.h"
#include "reports/graph_snapshot.h"
#include "text.h"

namespace tercel::cli {
namespace {

std::vector<std::string> unsupported_operators(const Model& model) {
  std::vector<std::string> names;
  for (const OperatorUse& use : model.operators()) {
    if (!use.supported) {
      names.push_back(use.name);
    }
  }
  return names;
}

Json json_quantization(const Quantization& quantization) {
  return {{"scales", quantization.scales}, {"zero_points", quantization.zero_points}, {"axis", quantization.axis}};
}

Json json_spec(const TensorSpec& spec) {
  return {{"name", spec.name},
          {"dtype", to_string(spec.type)},
          {"shape", spec.shape ? json_shape(*spec.shape) : Json()},
          {"axis_names", spec.axis_names},
          {"quantization", spec.quantization ? json_quantization(*spec.quantization) : Json()}};
}

Json json_operator(const OperatorUse& use) {
  return {{"name", use.name}, {"count", use.count}, {"supported", use.supported}};
}

Json json_model(const Model& model) {
  return {{"format", model.format()},
          {"properties", model.properties()},
          {"metadata", model.metadata()},
          {"signatures", model.signatures()},
          {"inputs", json_array(model.inputs(), json_spec)},
          {"optional_inputs", json_array(model.optional_inputs(), json_spec)},
          {"outputs", json_array(model.outputs(), json_spec)},
          {"operators", json_array(model.operators(), json_operator)},
          {"unsupported", unsupported_operators(model)}};
}

Json json_workload(const WorkloadReport& workload) {
  return {{"op", workload.op},
          {"node", workload.node},
          {"backend", workload.backend},
          {"method", workload.method},
          {"note", workload.note},
          {"inputs", json_array(workload.inputs, json_shape)},
          {"outputs", json_array(workload.outputs, json_shape)},
          {"multiply_adds", workload.multiply_adds}};
}

Json json_pass(const PassReport& pass) {
  return {{"name", pass.name}, {"enabled", pass.enabled}, {"changes", pass.changes}};
}

Json json_plan(const PlanReport& plan) {
  return {{"workloads", json_array(plan.workloads, json_workload)},
          {"passes", json_array(plan.passes, json_pass)},
          {"arena_bytes", plan.arena_bytes},
          {"arena_floor_bytes", plan.arena_floor_bytes},
          {"weight_bytes", plan.weight_bytes},
          {"cut_at", plan.cut_at},
          {"least_length", plan.least_length},
          {"length_capacity", plan.length_capacity},
          {"length_note", plan.length_note}};
}

/// Metadata can be a label list or a whole flatbuffer; the table shows only how each value starts.
Table entry_rows(const std::map<std::string, std::string>& entries) {
  constexpr size_t kLongestValue = 80;
  Table rows;
  for (const auto& [key, value] : entries) {
    const std::string size = "(" + format_bytes(value.size()) + ")";
    const std::string text = value.substr(0, value.find_last_not_of('\0') + 1);
    if (text.find('\0') != std::string::npos) {
      rows.push_back({key, "binary " + size});
    } else {
      rows.push_back({key, text.size() > kLongestValue ? text.substr(0, kLongestValue) + "... " + size : text});
    }
  }
  return rows;
}

std::string describe(const Quantization& quantization) {
  return quantization.is_per_tensor()
             ? fmt::format("scale {}, zero point {}", quantization.scales[0], quantization.zero_points[0])
             : fmt::format("{} scales along axis {}", quantization.scales.size(), quantization.axis);
}

Table spec_rows(const std::vector<TensorSpec>& specs) {
  Table rows;
  for (const TensorSpec& spec : specs) {
    rows.push_back({spec.name, to_string(spec), spec.quantization ? describe(*spec.quantization) : ""});
  }
  return rows;
}

void print_model(const std::string& path, const Model& model) {
  Table properties = entry_rows(model.properties());
  properties.insert(properties.begin(), {"format", model.format()});
  if (!model.signatures().empty()) {
    properties.push_back({"signatures", join(model.signatures(), ", ")});
  }
  print_table(path, properties);
  print_table("Metadata", entry_rows(model.metadata()));
  print_table("Inputs", spec_rows(model.inputs()));

  // Older exporters list every weight as an input.
  constexpr size_t kMostOptionalInputs = 8;
  Table optional = spec_rows(model.optional_inputs());
  if (const size_t count = optional.size(); count > kMostOptionalInputs) {
    optional.resize(kMostOptionalInputs);
    optional.push_back({"...", std::to_string(count) + " in all, which --json lists"});
  }
  print_table("Optional inputs", optional);
  print_table("Outputs", spec_rows(model.outputs()));

  Table operators;
  for (const OperatorUse& use : model.operators()) {
    operators.push_back({use.name, std::to_string(use.count), use.supported ? "" : "unsupported"});
  }
  print_table("Operators", operators);
  const std::vector<std::string> unsupported = unsupported_operators(model);
  print_line("Unsupported operators: " + (unsupported.empty() ? "none" : join(unsupported, ", ")));
}

std::string format_shapes(const std::vector<Shape>& shapes) {
  std::vector<std::string> parts(shapes.size());
  std::ranges::transform(shapes, parts.begin(), [](const Shape& shape) { return to_string(shape); });
  return join(parts, " ");
}

void print_plan(const PlanReport& plan) {
  Table workloads = {{"op", "backend", "method", "outputs", "node"}};
  for (const WorkloadReport& workload : plan.workloads) {
    workloads.push_back({workload.op, workload.backend, workload.method, format_shapes(workload.outputs), workload.node,
                         workload.note});
  }
  print_table("Workloads: " + std::to_string(plan.workloads.size()), workloads);
  if (!plan.cut_at.empty()) {
    print_line("There is a graph break at " + quote(plan.cut_at) +
               ", which needs run-time data; the run plans the rest.");
  }
  if (plan.length_capacity != 0) {
    print_line("It serves caches of " + std::to_string(plan.least_length) + " to " +
               std::to_string(plan.length_capacity) + " positions, and shows the shapes of the longest.");
  }
  if (!plan.length_note.empty()) {
    print_line("Its range of lengths is narrowed: " + plan.length_note);
  }

  Table passes;
  for (const PassReport& pass : plan.passes) {
    if (pass.changes.empty()) {
      passes.push_back({pass.name, pass.enabled ? "no change" : "disabled"});
    }
    for (const std::string& change : pass.changes) {
      passes.push_back({&change == &pass.changes.front() ? pass.name : "", change});
    }
  }
  print_table("Passes", passes);

  const auto memory_row = [](const char* label, size_t bytes) {
    return std::vector<std::string>{label, format_bytes(bytes), "(" + std::to_string(bytes) + " bytes)"};
  };
  print_table("Memory", {memory_row("arena", plan.arena_bytes), memory_row("arena floor", plan.arena_floor_bytes),
                         memory_row("weights", plan.weight_bytes)});
}

}  // namespace

ExitStatus inspect(const Arguments& arguments) {
  const Model model = arguments.load_model();
  if (arguments.dot) {
    const ShapeMap shapes = resolve_shapes(model, arguments.shapes);
    GraphSnapshot before;
    GraphSnapshot after;
    Session(model, with_snapshot(arguments.session, SnapshotStage::Imported, before)).plan(shapes);
    Session(model, with_snapshot(arguments.session, SnapshotStage::Planned, after)).plan(shapes);
    std::fputs(dot_of(before, after).c_str(), stdout);
    return kSuccess;
  }
  std::optional<PlanReport> plan;
  if (arguments.plan) {
    const Session session(model, arguments.session);
    plan = session.plan(resolve_shapes(model, arguments.shapes));
  }
  if (arguments.json) {
    Json document = json_model(model);
    document.update(plan ? json_plan(*plan) : Json::object());
    print_json(document);
    return kSuccess;
  }
  print_model(arguments.model, model);
  if (plan) {
    print_plan(*plan);
  }
  return kSuccess;
}

}  // namespace tercel::cli
