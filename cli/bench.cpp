#include <algorithm>
#include <chrono>
#include <cmath>

#include <fmt/format.h>

#include "commands.h"
#include "decoding_step.h"
#include "json.h"
#include "system/command.h"
#include "text.h"
#include "trial.h"

namespace tercel::cli {
namespace {

constexpr double kLeastTotalMs = 1000;
constexpr size_t kLeastRuns = 5;

class Stopwatch {
 public:
  double elapsed_ms() const { return std::chrono::duration<double, std::milli>(Clock::now() - start_).count(); }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

template <typename Action>
double time_ms(Action action) {
  const Stopwatch stopwatch;
  action();
  return stopwatch.elapsed_ms();
}

double time_run(const Session& session, Trial& trial) {
  const TensorMap& inputs = trial.set_up(session);
  return time_ms([&] { session.run(inputs); });
}

/// Sorted. With no count asked for, it runs for long enough that the median settles.
std::vector<double> time_runs(const Session& session, Trial& trial, size_t count) {
  std::vector<double> times;
  const Stopwatch total;
  while (count > 0 ? times.size() < count : times.size() < kLeastRuns || total.elapsed_ms() < kLeastTotalMs) {
    times.push_back(time_run(session, trial));
  }
  std::ranges::sort(times);
  return times;
}

double quantile(const std::vector<double>& sorted, double share) {
  const double position = share * static_cast<double>(sorted.size() - 1);
  const auto below = static_cast<size_t>(position);
  return std::lerp(sorted[below], sorted[std::min(below + 1, sorted.size() - 1)], position - std::floor(position));
}

void print_report(const std::string& path, const Model& model, const ShapeMap& shapes, const Json& report) {
  Table rows;
  for (const auto& [name, shape] : shapes) {
    if (report["decode"].is_null() || !is_cache(model, name)) {
      rows.push_back({"input", name + " " + to_string(shape)});
    }
  }
  if (!report["decode"].is_null()) {
    rows.push_back({"caches", fmt::format("{}, after {} tokens, {}", model.caches().size(), report["decode"].dump(),
                                          report["in_place"] ? "in place" : "fed back")});
  }
  rows.push_back({"threads", report["threads"].dump()});
  rows.push_back({"instruction set", report["instruction_set"]});
  if (!report["synthetic"].is_null()) {
    rows.push_back({"synthetic type", report["synthetic"].get<std::string>() + ", whose outputs are meaningless"});
  }
  for (const auto& [label, field] : {std::pair{"load", "load_ms"},
                                     {"  of which backends", "backend_start_ms"},
                                     {"planning", "planning_ms"},
                                     {"first run", "first_run_ms"},
                                     {"median", "median_ms"},
                                     {"p90", "p90_ms"}}) {
    rows.push_back({label, fmt::format("{:.3f} ms", report[field].get<double>())});
  }
  rows.push_back({"runs", report["runs"].dump()});
  rows.push_back({"peak memory", format_bytes(report["peak_memory_bytes"])});
  print_table(path, rows);
}

}  // namespace

ExitStatus bench(const Arguments& arguments) {
  const Stopwatch loading;
  const Model model = arguments.load_model();
  const Stopwatch starting;
  const Session session(model, Trial::session_options(model, arguments));
  Json report = {{"load_ms", loading.elapsed_ms()}, {"backend_start_ms", starting.elapsed_ms()}};

  Trial trial(model, arguments);
  const ShapeMap& shapes = trial.shapes();
  report["planning_ms"] = time_ms([&] { session.plan(shapes); });
  trial.generate_inputs();
  report["first_run_ms"] = time_ms([&] { session.run(trial.set_up(session)); });
  report["peak_memory_bytes"] = peak_resident_bytes();  // Before the list of times adds to it.

  const std::vector<double> times = time_runs(session, trial, arguments.runs);
  report["median_ms"] = quantile(times, 0.5);
  report["p90_ms"] = quantile(times, 0.9);
  report["runs"] = times.size();
  report["threads"] = session.threads();
  report["instruction_set"] = cpu_instruction_set();
  const std::optional<DataType> synthetic = arguments.session.synthetic_type;
  report["synthetic"] = synthetic ? Json(to_string(*synthetic)) : Json();
  report["decode"] = arguments.decode ? Json(*arguments.decode) : Json();
  report["in_place"] = arguments.in_place;
  if (!arguments.json) {
    print_report(arguments.model, model, shapes, report);
    return kSuccess;
  }
  report["shapes"] = Json::object();
  for (const auto& [name, shape] : shapes) {
    report["shapes"][name] = json_shape(shape);
  }
  print_json(report);
  return kSuccess;
}

}  // namespace tercel::cli
