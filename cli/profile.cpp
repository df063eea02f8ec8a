#include <algorithm>

#include <fmt/format.h>

#include "commands.h"
#include "json.h"
#include "output_file.h"
#include "reports/graph_snapshot.h"
#include "reports/machine_limits.h"
#include "reports/timings.h"
#include "text.h"
#include "thread_estimate.h"
#include "trial.h"

namespace tercel::cli {
namespace {

constexpr int kProfiledRuns = 15;

/// Each workload has the median of its times, over the runs with as many workloads as the first. Others may
/// have taken another branch of the model.
PlanReport median_profile(const Session& session, Trial& trial, int runs) {
  session.run(trial.set_up(session));
  PlanReport report = session.profile(trial.set_up(session));
  std::vector<std::vector<double>> times(report.workloads.size());
  for (int run = 0; run < runs; ++run) {
    const PlanReport next = run == 0 ? report : session.profile(trial.set_up(session));
    for (size_t index = 0; index < times.size() && next.workloads.size() == times.size(); ++index) {
      times[index].push_back(next.workloads[index].seconds);
    }
  }
  for (size_t index = 0; index < times.size(); ++index) {
    std::ranges::sort(times[index]);
    report.workloads[index].seconds = std::max(times[index][times[index].size() / 2], 1e-9);
  }
  return report;
}

/// Matches each workload with its node in the snapshot, which gives its edges and its live memory. Both lists are in
/// running order, but a view is a node with no workload, a Pack is a workload with no node, and a loop repeats
/// workloads.
Profile profile_of(const PlanReport& report, const GraphSnapshot& snapshot, const Arguments& arguments) {
  Profile profile{.model = arguments.model, .arena_bytes = report.arena_bytes, .weight_bytes = report.weight_bytes};
  MachineLimits limits(arguments.session, report.arena_bytes);
  // For each node, the workloads that wrote its output: its own, or for a view, those of the tensors that it views.
  std::vector<std::vector<size_t>> writers(snapshot.size());
  auto next = snapshot.begin();
  for (const WorkloadReport& workload : report.workloads) {
    Timing& timing = profile.workloads.emplace_back(Timing{workload});
    const auto found = std::find_if(next, workload.op == "Pack" ? next : snapshot.end(), [&](const NodeSnapshot& node) {
      return !node.is_view && node.op == workload.op && node.name == workload.node;
    });
    DataType type = DataType::Float32;
    for (; workload.op != "Pack" && found != snapshot.end() && next <= found; ++next) {
      std::vector<size_t>& behind = writers[next - snapshot.begin()];
      for (const size_t source : next->sources) {
        behind.insert(behind.end(), writers[source].begin(), writers[source].end());
      }
      std::ranges::sort(behind);
      behind.erase(std::unique(behind.begin(), behind.end()), behind.end());
      if (next == found) {
        timing.sources = std::exchange(behind, {profile.workloads.size() - 1});
        timing.live_bytes = found->live_bytes;
        type = found->input_type;
      }
    }
    if (workload.multiply_adds > 0) {
      timing.arithmetic_seconds =
          static_cast<double>(workload.multiply_adds) / limits.multiply_adds_per_second(workload.backend, type);
    }
    timing.memory_seconds = static_cast<double>(workload.bytes) / limits.bytes_per_second(workload.backend);
    profile.seconds += workload.seconds;
  }
  return profile;
}

Json json_timing(const Timing& timing) {
  return {{"op", timing.op},
          {"node", timing.node},
          {"backend", timing.backend},
          {"method", timing.method},
          {"inputs", json_array(timing.inputs, json_shape)},
          {"outputs", json_array(timing.outputs, json_shape)},
          {"ms", 1e3 * timing.seconds},
          {"floor_ms", 1e3 * timing.floor_seconds()},
          {"multiply_adds", timing.multiply_adds},
          {"bytes", timing.bytes}};
}

/// For chrome://tracing and Perfetto. The workloads' times are laid end to end.
Json trace_of(const Profile& profile) {
  double start = 0;
  return {{"traceEvents", json_array(profile.workloads, [&](const Timing& timing) {
             const double duration = 1e6 * timing.seconds;
             return Json{{"name", timing.op + " " + timing.node},
                         {"cat", timing.backend},
                         {"ph", "X"},
                         {"ts", std::exchange(start, start + duration)},
                         {"dur", duration},
                         {"pid", 0},
                         {"tid", 0},
                         {"args", json_timing(timing)}};
           })}};
}

void print_profile(const Profile& profile) {
  Table rows{{"op", "backend", "method", "output", "ms", "share", "GFLOP/s", "GB/s", "of limit", "node"}};
  for (const Timing& timing : profile.workloads) {
    rows.push_back({timing.op, timing.backend, timing.method, to_string(timing.outputs.front())});
    std::ranges::move(figures_of(timing, profile), std::back_inserter(rows.back()));
    rows.back().push_back(timing.node);
  }
  print_table(fmt::format("{}: {:.3f} ms", profile.model, 1e3 * profile.seconds), rows);
}

}  // namespace

ExitStatus profile(const Arguments& arguments) {
  const Model model = arguments.load_model();
  if (arguments.estimated_threads > 0) {
    print_thread_estimate(model, arguments);
    return kSuccess;
  }
  GraphSnapshot snapshot;
  const SessionOptions options = Trial::session_options(model, arguments);
  Session session(model, with_snapshot(options, SnapshotStage::Planned, snapshot));
  Trial trial(model, arguments);
  session.plan(trial.shapes());
  trial.generate_inputs();
  if (!model.caches().empty()) {
    // The snapshot's mutator keeps a session from planning for a range of lengths, so another one is timed.
    session.run(Trial(trial).set_up(session));
    session = Session(model, options);
  }
  const PlanReport report = median_profile(session, trial, arguments.runs > 0 ? arguments.runs : kProfiledRuns);
  const Profile timings = profile_of(report, snapshot, arguments);
  if (!arguments.trace.empty()) {
    write_file(arguments.trace, json_text(trace_of(timings)));
  }
  if (!arguments.html.empty()) {
    write_file(arguments.html, html_of(timings));
  }
  if (arguments.json) {
    print_json({{"ms", 1e3 * timings.seconds}, {"workloads", json_array(timings.workloads, json_timing)}});
  } else {
    print_profile(timings);
  }
  return kSuccess;
}

}  // namespace tercel::cli
