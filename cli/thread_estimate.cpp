// Estimates a model's time on more cores than the machine has. The model is planned for N threads, but its tasks all
// run on this one, and each is timed. Every parallel loop is then played through as the thread pool would share it out.
//
// That shows serial steps, loops with too few or uneven tasks, and work that threads repeat. It cannot show what real
// cores lose by sharing memory bandwidth, or gain by having caches of their own.

#include "thread_estimate.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <deque>
#include <numeric>

#include <fmt/format.h>

#include "json.h"
#include "tercel/sdk/mutator.h"
#include "text.h"
#include "trial.h"

namespace tercel::cli {
namespace {

constexpr int kEstimatedRuns = 15;
constexpr size_t kLimitingSteps = 10;

// To start the threads on a loop and to wait for them: a few transfers of a cache line.
constexpr double kForkJoinSeconds = 0.5e-6;

template <typename Action>
double seconds_of(const Action& action) {
  const auto start = std::chrono::steady_clock::now();
  action();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

/// Each thread takes the tasks of its own range in order, and then those that the threads after it have not begun.
double time_on_threads(const std::vector<double>& tasks, size_t threads) {
  threads = std::min(threads, tasks.size());
  const auto start_of = [&](size_t thread) { return tasks.size() * thread / threads; };
  std::vector<double> clocks(threads);
  std::vector<size_t> next(threads);
  for (size_t thread = 0; thread < threads; ++thread) {
    next[thread] = start_of(thread);
  }
  for (size_t left = tasks.size(); left > 0; --left) {
    const auto idle = std::ranges::min_element(clocks);
    size_t range = idle - clocks.begin();
    while (next[range] == start_of(range + 1)) {
      range = (range + 1) % threads;
    }
    *idle += tasks[next[range]++];
  }
  return std::ranges::max(clocks) + kForkJoinSeconds;
}

class TimingScheduler final : public IScheduler {
 public:
  explicit TimingScheduler(int threads) : threads_(threads) {}

  int threads() const override { return threads_; }

  // Of the loops that threads would share.
  double spent_seconds = 0;     ///< Here, with the timing and the playing through.
  double task_seconds = 0;      ///< Their tasks' sum.
  double threaded_seconds = 0;  ///< On the threads.
  int64_t most_tasks = 1;

 private:
  void run(int64_t count, const void* closure, TaskFunction function) override {
    const int64_t members = std::min<int64_t>(threads_, count);
    if (members <= 1) {
      for (int64_t index = 0; index < count; ++index) {
        function(closure, index, 0);
      }
      return;
    }
    spent_seconds += seconds_of([&] {
      std::vector<double> tasks;
      for (int member = 0; member < members; ++member) {
        for (int64_t index = count * member / members; index < count * (member + 1) / members; ++index) {
          tasks.push_back(seconds_of([&] { function(closure, index, member); }));
        }
      }
      task_seconds += std::accumulate(tasks.begin(), tasks.end(), 0.0);
      threaded_seconds += time_on_threads(tasks, members);
    });
    most_tasks = std::max(most_tasks, count);
  }

  int threads_;
};

struct StepTimes {
  double seconds = 0;
  double lost_seconds = 0;  ///< Beside a perfect sharing of the same work.
};

struct StepEstimate {
  std::string op;
  std::string method;
  std::string node;
  int64_t most_tasks = 1;
  StepTimes present = {};          ///< Of the run in progress.
  StepTimes best = {INFINITY, 0};  ///< Of the run in which it was fastest.
};

class EstimatedWorkload final : public IWorkload {
 public:
  EstimatedWorkload(std::unique_ptr<IWorkload> workload, int threads, StepEstimate& step)
      : workload_(std::move(workload)), threads_(threads), step_(step) {}

  void execute(IScheduler& /*scheduler*/) override {
    TimingScheduler scheduler(threads_);
    const double whole = seconds_of([&] { workload_->execute(scheduler); });
    const double serial = whole - scheduler.spent_seconds;
    step_.present.seconds += serial + scheduler.threaded_seconds;
    step_.present.lost_seconds += serial + scheduler.threaded_seconds - (serial + scheduler.task_seconds) / threads_;
    step_.most_tasks = scheduler.most_tasks;
  }

  void replace_input(size_t index, const ITensorHandle& handle) override { workload_->replace_input(index, handle); }
  void replace_output(size_t index, ITensorHandle& handle) override { workload_->replace_output(index, handle); }
  void roll_back() noexcept override { workload_->roll_back(); }

 private:
  std::unique_ptr<IWorkload> workload_;
  int threads_;
  StepEstimate& step_;
};

class EstimatingMutator final : public IGraphMutator {
 public:
  EstimatingMutator(int threads, std::deque<StepEstimate>& steps) : threads_(threads), steps_(steps) {}

  std::string_view name() const override { return "EstimatingMutator"; }
  MutatorStage stage() const override { return MutatorStage::Backend; }
  bool allows_growing_tensors() const override { return true; }

  std::vector<Change> mutate(Graph& graph) const override {
    for (Node& node : graph.nodes()) {
      if (node.placement.device != nullptr) {
        refuse("--estimate-threads is for the CPU, but this model runs on a device");
      }
      Offer& offer = node.placement.offer;
      if (!node.is_view) {
        steps_.push_back({std::string(node.descriptor.name()), offer.method, std::string(node.origin.name)});
        offer.make_workload = [make = std::move(offer.make_workload), threads = threads_,
                               step = &steps_.back()](QueueDescriptor handles) {
          return std::make_unique<EstimatedWorkload>(make(std::move(handles)), threads, *step);
        };
      }
    }
    return {};
  }

 private:
  int threads_;
  std::deque<StepEstimate>& steps_;
};

/// A session that is planned for some threads, and its steps' times on them.
class Estimate {
 public:
  Estimate(const Model& model, const Arguments& arguments, int threads)
      : session_(model, with_estimates(Trial::session_options(model, arguments), threads)), trial_(model, arguments) {
    trial_.generate_inputs();
  }

  void run() {
    const TensorMap& inputs = trial_.set_up(session_);
    for (StepEstimate& step : steps) {
      step.present = {};  // Setting up may run the model too.
    }
    session_.run(inputs);
    for (StepEstimate& step : steps) {
      step.best = std::ranges::min(step.best, step.present, {}, &StepTimes::seconds);
    }
  }

  double seconds() const {
    return std::accumulate(steps.begin(), steps.end(), 0.0,
                           [](double sum, const StepEstimate& step) { return sum + step.best.seconds; });
  }

  std::deque<StepEstimate> steps;

 private:
  SessionOptions with_estimates(SessionOptions options, int threads) {
    options.threads = threads;
    options.custom_mutators.push_back(std::make_shared<EstimatingMutator>(threads, steps));
    return options;
  }

  Session session_;
  Trial trial_;
};

}  // namespace

void print_thread_estimate(const Model& model, const Arguments& arguments) {
  const int threads = arguments.estimated_threads;
  Estimate one(model, arguments, 1);
  Estimate many(model, arguments, threads);
  for (int run = 0; run < (arguments.runs > 0 ? arguments.runs : kEstimatedRuns); ++run) {
    // Twice each, so that the second finds its own weights in the cache.
    for (Estimate* estimate : {&one, &one, &many, &many}) {
      estimate->run();
    }
  }
  const double efficiency = many.seconds() > 0 ? one.seconds() / many.seconds() / threads : 1;
  std::vector<StepEstimate> steps(many.steps.begin(), many.steps.end());
  std::ranges::stable_sort(steps, std::greater(), [](const StepEstimate& step) { return step.best.lost_seconds; });
  steps.resize(std::min(steps.size(), kLimitingSteps));
  if (arguments.json) {
    return print_json({{"threads", threads},
                       {"one_thread_ms", 1e3 * one.seconds()},
                       {"ms", 1e3 * many.seconds()},
                       {"efficiency", efficiency},
                       {"limiting_steps", json_array(steps, [](const StepEstimate& step) {
                          return Json{{"op", step.op},
                                      {"method", step.method},
                                      {"node", step.node},
                                      {"tasks", step.most_tasks},
                                      {"ms", 1e3 * step.best.seconds},
                                      {"lost_ms", 1e3 * step.best.lost_seconds}};
                        })}});
  }
  print_line(fmt::format("{}: {:.3f} ms on one thread, and an estimated {:.3f} ms on {}: an efficiency of {:.0f}%",
                         arguments.model, 1e3 * one.seconds(), 1e3 * many.seconds(), threads, 100 * efficiency));
  Table rows{{"op", "method", "tasks", "ms", "lost", "node"}};
  for (const StepEstimate& step : steps) {
    rows.push_back({step.op, step.method, std::to_string(step.most_tasks),
                    fmt::format("{:.4f}", 1e3 * step.best.seconds), fmt::format("{:.4f}", 1e3 * step.best.lost_seconds),
                    step.node});
  }
  print_table("The steps that limit it", rows);
}

}  // namespace tercel::cli
