#include "runtime/engine.h"

#include <cstdio>
#include <mutex>

#include "core/available_cpus.h"
#include "core/errors.h"
#include "core/memory_meter.h"
#include "core/pages.h"
#include "runtime/float_io_source.h"
#include "runtime/reports.h"

namespace tercel {
namespace {

constexpr int kMaxThreads = 1024;

// Memory that none of this many calls has needed is given back. Taking it again costs about one pass over it, so shapes
// that alternate, at whatever period, lose little.
constexpr size_t kCallsPerTrim = 16;

int thread_count(const SessionOptions& options) {
  if (options.threads < 0 || options.threads > kMaxThreads) {
    fail(ErrorKind::InvalidArgument, "threads is {}, but must be from 1 to {}, or 0 for all available", options.threads,
         kMaxThreads);
  }
  return options.threads == 0 ? available_cpus() : options.threads;
}

void refuse_unsupported_operators(const ModelDescription& model) {
  std::vector<OperatorUse> missing = model.operators;
  std::erase_if(missing, [](const OperatorUse& use) { return use.supported; });
  if (!missing.empty()) {
    const auto describe = [](const OperatorUse& use) { return text("{} x{}", printable(use.name), use.count); };
    std::vector<std::string> advice = {text("Export the model without {}", missing.size() == 1 ? "it" : "them")};
    advice.insert(advice.end(), model.advice.begin(), model.advice.end());
    unsupported("unsupported operator{}: {}. {}", missing.size() == 1 ? "" : "s", join(missing, describe),
                join(advice, std::identity(), ". "));
  }
}

void log_to_standard_error(std::string_view message) {
  std::fputs(text("tercel: {}\n", message).c_str(), stderr);
}

Backends::const_iterator first_with_device(const Backends& backends) {
  return std::ranges::find_if(backends, [](const auto& backend) { return backend->device() != nullptr; });
}

PlanPtr first_plan(Planner& planner, const PlanKey& key) {
  PlanPtr first;
  planner.for_each_piece(key, [&](const PlanPtr& plan) {
    first = plan;
    return false;
  });
  return first;
}

}  // namespace

/// Takes an idle workspace, or makes one, and hands it back at the end of the call.
class Engine::Loan {
 public:
  explicit Loan(Engine& engine) : engine_(engine) {
    const std::lock_guard lock(engine.mutex_);
    if (engine.idle_.empty()) {
      held_.push_back({Arguments(engine.model_), {}, Context(engine.budget_, engine.plan_cache_size_)});
    } else {
      held_.splice(held_.begin(), engine.idle_, engine.idle_.begin());
    }
  }
  Loan(const Loan&) = delete;
  Loan& operator=(const Loan&) = delete;

  ~Loan() {
    workspace().arguments.clear();
    const std::lock_guard lock(engine_.mutex_);
    engine_.idle_.splice(engine_.idle_.begin(), held_);
    if (++engine_.calls_ % kCallsPerTrim == 0) {
      for (Workspace& idle : engine_.idle_) {
        idle.arguments.trim();
        idle.context.trim();
      }
    }
  }

  Workspace& workspace() { return held_.front(); }

 private:
  Engine& engine_;
  std::list<Workspace> held_;
};

void Engine::Workspace::pass_cut(const Plan& plan) {
  if (!plan.loop_edge) {
    return key.add_cut(plan, context.slot(*plan.key_slot));
  }
  const LoopEdge& edge = *plan.loop_edge;
  const bool goes_on = *static_cast<const uint8_t*>(context.slot(*plan.key_slot).host) != 0;
  lists.append(plan, context);
  for (const auto& [output, slot] : edge.moves) {
    context.move_slot(plan.outputs()[output].slot, slot);
  }
  const auto stacks = goes_on ? std::span<const std::vector<TensorInfo>>() : lists.finish(edge, context);
  key.add_loop_head(edge, goes_on, stacks, context.slots());
  context.set_pieces_run(key.pieces());
}

Engine::Route::Route(Backends backends, const Engine& engine, ConstantStore& constants, const SessionOptions& options)
    : placer(std::move(backends), engine.log_),
      optimizer(options, placer),
      planner(engine.source_, constants, optimizer, engine.plan_cache_size_) {}

Engine::Engine(const IModelSource& source, ConstantStore& constants, const SessionOptions& options,
               const Engine* sibling)
    : float_io_(options.float_io ? std::make_unique<FloatIoSource>(source) : nullptr),
      source_(float_io_ ? *float_io_ : source),
      model_(source_.description()),
      threads_(thread_count(options)),
      plan_cache_size_(options.plan_cache_size),
      time_limit_ms_(options.time_limit_ms),
      log_(options.log ? options.log : log_to_standard_error),
      shared_(sibling != nullptr ? sibling->shared_
                                 : std::make_shared<Shared>(options.memory_limit, model_.state_count)) {
  Backends backends = make_backends(options, threads_, log_);
  routes_.emplace_back(backends, *this, constants, options);
  while (!options.strict && first_with_device(backends) != backends.end()) {
    backends.erase(first_with_device(backends));
    routes_.emplace_back(backends, *this, constants, options);
  }
  refuse_unsupported_operators(model_);
  if (plan_cache_size_ == 0) {
    fail(ErrorKind::InvalidArgument, "plan_cache_size is 0, but must be at least 1");
  }
  if (options.synthetic_type) {
    log_(text("the model is run as synthetic {}, for timing only: its outputs are meaningless",
              to_string(*options.synthetic_type)));
  }
}

size_t Engine::first_route(const PlanKey& key) {
  const std::lock_guard lock(mutex_);
  const auto known = later_routes_.find(key.bytes());
  return known != later_routes_.end() ? known->second : 0;
}

void Engine::leave_route(size_t route, Workspace& workspace, const Error& reason) {
  workspace.context.clear();
  workspace.key.start(workspace.arguments);
  std::unique_lock lock(mutex_);
  if (later_routes_.size() >= plan_cache_size_) {
    later_routes_.clear();
  }
  later_routes_[workspace.key.bytes()] = route + 1;
  if (std::exchange(last_failure_, reason.what()) != reason.what()) {
    lock.unlock();
    log_(text("the backend {} cannot run the model on these shapes: {}. The next backend is used",
              quote((*first_with_device(routes_[route].placer.backends()))->name()), reason.what()));
  }
}

template <typename Action>
void Engine::on_working_route(Workspace& workspace, Action action) {
  const MeterPtr meter = current_meter();
  const size_t refusals = meter ? meter->refusals() : 0;
  bool has_made_room = false;
  workspace.key.start(workspace.arguments);
  for (size_t route = routes_.size() == 1 ? 0 : first_route(workspace.key);;) {
    try {
      workspace.context.start_run(workspace.arguments.inputs());
      return action(routes_[route].planner);
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::Device && route + 1 != routes_.size()) {
        leave_route(route++, workspace, error);
      } else if (meter && meter->refusals() != refusals && error.kind() == ErrorKind::MemoryLimit &&
                 !std::exchange(has_made_room, true)) {
        make_room(workspace);
        workspace.key.start(workspace.arguments);
      } else {
        throw;
      }
    }
  }
}

TensorMap Engine::run(const TensorMap& inputs, const std::stop_token& stop) {
  TensorMap results;
  execute(inputs, results, &results, stop);
  return results;
}

void Engine::run_into(const TensorMap& inputs, const TensorMap& outputs, const std::stop_token& stop) {
  execute(inputs, outputs, nullptr, stop);
}

PlanReport Engine::profile(const TensorMap& inputs) {
  TensorMap results;
  PlanReport profile;
  execute(inputs, results, &results, {}, &profile);
  return profile;
}

void Engine::execute(const TensorMap& inputs, const TensorMap& outputs, TensorMap* results, const std::stop_token& stop,
                     PlanReport* profile) {
  const Cancellation cancellation(stop, time_limit_ms_);
  const CancellationScope scope(cancellation);
  const MeterScope metered(budget_.meter());
  KeptState::Turn turn(state_);
  Loan loan(*this);
  Arguments& arguments = loan.workspace().arguments;
  Context& context = loan.workspace().context;
  PlanKey& key = loan.workspace().key;

  arguments.set_inputs(inputs, outputs);
  turn.set_inputs(arguments);
  Team team(threads_, cancellation);
  const auto run_piece = [&](const PlanPtr& plan) {
    team.throw_if_cancelled();
    prepare(context, plan, team);
    if (plan->is_last()) {
      for (size_t index = 0; index < model_.outputs.size() && results != nullptr; ++index) {
        const TensorInfo& info = plan->outputs()[index].info;
        const MeterScope callers_memory(nullptr);
        results->set(model_.outputs[index].name, Tensor(info.type, info.shape));
      }
      arguments.set_outputs(outputs, *plan);
      turn.set_outputs(arguments, *plan);
    }
    context.bind(arguments.outputs());
    context.execute(team, profile);
    if (!plan->is_last()) {
      loan.workspace().pass_cut(*plan);
    }
    return !plan->is_last();
  };
  on_working_route(loan.workspace(), [&](Planner& planner) { planner.for_each_piece(key, run_piece); });
  cancellation.throw_if_due();  // The last step may have run past the time limit.
  if (key.pieces() != 0) {
    read_ahead();
  }
  turn.commit();
}

// Where a plan is cut, other values of the same shapes may take a branch whose weights no run has read yet.
void Engine::read_ahead() {
  if (budget_.has_limit() || has_read_ahead_) {
    return;
  }
  // Like loading, it has no time limit: one that is shorter than the reading would otherwise fail every run.
  const Cancellation never;
  const CancellationScope scope(never);
  try {
    source_.read_ahead();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::File) {  // That is for a run that needs those weights to report.
      throw;
    }
  }
  has_read_ahead_ = true;
}

void Engine::make_room(Workspace& workspace) {
  drop_idle_workspaces();
  workspace.arguments.free_spare_outputs();
  workspace.context.make_room();
  for (Route& route : routes_) {
    route.planner.forget_plans();
  }
  discard_free_heap_pages();
}

void Engine::prepare(Context& context, const PlanPtr& plan, IScheduler& scheduler) {
  try {
    context.prepare(plan, scheduler);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::MemoryLimit || !drop_idle_workspaces()) {
      throw;
    }
    context.prepare(plan, scheduler);
  }
}

bool Engine::drop_idle_workspaces() {
  std::list<Workspace> dropped;
  {
    const std::lock_guard lock(mutex_);
    dropped.swap(idle_);
  }
  for (const Workspace& workspace : dropped) {
    budget_.release(&workspace.context);
  }
  return !dropped.empty();
}

template <typename Use>
void Engine::plan_ahead(Workspace& workspace, const ShapeMap& shapes, Use use) {
  const Cancellation cancellation({}, time_limit_ms_);
  const CancellationScope scope(cancellation);
  const MeterScope metered(budget_.meter());
  PlanPtr plan;
  const auto use_first_plan = [&](Planner& planner) {
    plan = first_plan(planner, workspace.key);
    use(plan);
  };
  workspace.arguments.set_input_shapes(shapes);
  on_working_route(workspace, use_first_plan);
  if (model_.state_count != 0 && plan->is_last()) {
    workspace.arguments.set_state_shapes(*plan);
    on_working_route(workspace, use_first_plan);
  }
  cancellation.throw_if_due();
}

PlanReport Engine::plan(const ShapeMap& shapes) {
  Loan loan(*this);
  PlanPtr latest;
  plan_ahead(loan.workspace(), shapes, [&](const PlanPtr& plan) {
    budget_.check(plan);
    latest = plan;
  });
  return report(latest);
}

void Engine::prepare(const ShapeMap& shapes) {
  Loan loan(*this);
  Workspace& workspace = loan.workspace();
  Team team(threads_, Cancellation({}, time_limit_ms_));
  plan_ahead(workspace, shapes, [&](const PlanPtr& plan) {
    prepare(workspace.context, plan, team);
    workspace.context.bind(workspace.arguments.outputs());
  });
}

}  // namespace tercel
