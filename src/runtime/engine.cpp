#include "runtime/engine.h"

#include <functional>
#include <mutex>

#include "core/errors.h"
#include "core/memory_meter.h"
#include "core/raw_bytes.h"
#include "graph/carriers.h"
#include "runtime/backends.h"
#include "runtime/edges.h"
#include "runtime/execution/walk.h"
#include "runtime/float_io_source.h"
#include "runtime/reports.h"
#include "system/cores.h"
#include "system/pages.h"

namespace tercel {
namespace {

constexpr int kMaxThreads = 1024;
constexpr size_t kMostRangeRefusals = 64;
constexpr int kMostStalePlans = 256;  // More than a backend has kernels, so only one that never learns gets there.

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

Backends::const_iterator first_with_device(const Backends& backends) {
  return std::ranges::find_if(backends, [](const auto& backend) { return backend->device() != nullptr; });
}

bool has_quantized_ends(const ModelDescription& model) {
  const auto is_quantized = [](const TensorSpec& spec) { return spec.quantization.has_value(); };
  return std::ranges::any_of(model.inputs, is_quantized) || std::ranges::any_of(model.outputs, is_quantized);
}

/// A cache has less memory than its shape in such a plan states, which only Tercel's own backends expect.
bool can_plan_for_ranges(const SessionOptions& options, const Backends& backends) {
  const auto is_built_in = [](const auto& backend) {
    return backend->name() == "cpu" || backend->name() == "opencl" || backend->name() == "reference";
  };
  return backends.front()->name() != "reference" && std::ranges::all_of(backends, is_built_in) &&
         options.custom_backends.empty() &&
         std::ranges::all_of(options.custom_mutators,
                             [](const auto& mutator) { return mutator && mutator->allows_growing_tensors(); }) &&
         !options.synthetic_type;
}

void add_lengths(PlanReport& report, const Growth& growth) {
  report.least_length = growth.range() ? growth.range()->least : 0;
  report.length_capacity = growth.range() ? growth.range()->capacity : 0;
  report.length_note = growth.refusal() != nullptr ? growth.refusal()->reason : "";
}

}  // namespace

Engine::Route::Route(Backends backends, const Engine& engine, ConstantStore& constants, const SessionOptions& options)
    : placer(std::move(backends), engine.log_),
      optimizer(options, placer),
      importer(engine.source_, constants, optimizer.folds_constants()),
      plans(engine.plan_cache_size_) {}

Engine::Engine(const IModelSource& source, ConstantStore& constants, const SessionOptions& options,
               const Engine* sibling, IWeightStore* store)
    : float_io_(options.float_io && has_quantized_ends(source.description()) ? std::make_unique<FloatIoSource>(source)
                                                                             : nullptr),
      source_(float_io_ ? *float_io_ : source),
      model_(source_.description()),
      state_links_(link_state(model_, options.carry)),
      threads_(thread_count(options)),
      plan_cache_size_(options.plan_cache_size),
      time_limit_ms_(options.time_limit_ms),
      log_(log_of(options)),
      shared_(sibling != nullptr ? sibling->shared_
                                 : std::make_shared<Shared>(options.memory_limit, state_links_.size())),
      store_(store),
      range_refusals_(kMostRangeRefusals) {
  Backends backends = make_backends(options, threads_, log_);
  plans_for_ranges_ = !float_io_ && can_plan_for_ranges(options, backends);
  routes_.emplace_back(backends, *this, constants, options);
  while (!options.strict && first_with_device(backends) != backends.end()) {
    backends.erase(first_with_device(backends));
    routes_.emplace_back(backends, *this, constants, options);
  }
  refuse_unsupported_operators(model_);
  check_carry_is_plain(model_, options.carry);
  if (plan_cache_size_ == 0) {
    fail(ErrorKind::InvalidArgument, "plan_cache_size is 0, but must be at least 1");
  }
  if (options.synthetic_type) {
    log_(text("the model is run as synthetic {}, for timing only: its outputs are meaningless",
              to_string(*options.synthetic_type)));
  }
}

size_t Engine::first_route(const Guard& start) {
  const std::lock_guard lock(mutex_);
  const auto known = later_routes_.find(start);
  return known != later_routes_.end() ? known->second : 0;
}

void Engine::leave_route(size_t route, Workspace& workspace, const Error& reason) {
  workspace.context.clear();
  std::unique_lock lock(mutex_);
  if (later_routes_.size() >= plan_cache_size_) {
    later_routes_.clear();
  }
  later_routes_[workspace.start_guard()] = route + 1;
  lock.unlock();
  log_failure(text("the backend {} cannot run the model on these shapes: {}. The next backend is used",
                   quote((*first_with_device(routes_[route].placer.backends()))->name()), reason.what()));
}

void Engine::forget_stale_plans(Route& route, Workspace& workspace, const Error& reason) {
  workspace.context.clear();
  route.plans.forget_plans();
  log_failure(text("{}. The model is planned without it", reason.what()));
}

void Engine::log_failure(const std::string& message) {
  std::unique_lock lock(mutex_);
  if (std::exchange(last_failure_, message) != message) {
    lock.unlock();
    log_(message);
  }
}

template <typename Action>
void Engine::on_working_route(Workspace& workspace, Action action) {
  const MeterPtr meter = current_meter();
  const size_t refusals = meter ? meter->refusals() : 0;
  bool has_made_room = false;
  int stale_plans = 0;
  for (size_t route = routes_.size() == 1 ? 0 : first_route(workspace.start_guard());;) {
    try {
      workspace.context.start_run(workspace.arguments.inputs());
      return action(routes_[route]);
    } catch (const Error& error) {
      workspace.roll_back();
      if (dynamic_cast<const StaleOffer*>(&error) != nullptr && ++stale_plans <= kMostStalePlans) {
        forget_stale_plans(routes_[route], workspace, error);
      } else if (error.kind() == ErrorKind::Device && route + 1 != routes_.size()) {
        leave_route(route++, workspace, error);
      } else if (meter && meter->refusals() != refusals && error.kind() == ErrorKind::MemoryLimit &&
                 !std::exchange(has_made_room, true)) {
        make_room(workspace);
      } else {
        if (error.kind() == ErrorKind::Device) {
          workspace.context.clear();  // Its arenas may have filled the device, which would fail a smaller call too.
        }
        throw;
      }
    }
  }
}

template <typename Action>
void Engine::in_working_range(Workspace& workspace, Action action) {
  Growth& growth = workspace.arguments.growth();
  if (plans_for_ranges_) {
    workspace.arguments.find_growth();
  }
  while (growth.range()) {
    RangeRefusals::Refusal refusal = range_refusals_.find(workspace.start_guard());
    if (!refusal) {
      try {
        return on_working_route(workspace, action);
      } catch (const NeedsExactLength& reason) {
        // The last plan has not run, so nothing has been written that outlasts the call.
        refusal = range_refusals_.add(workspace.start_guard(), reason);
      } catch (const Error& error) {
        if (error.kind() != ErrorKind::MemoryLimit) {
          throw;
        }
        refusal = range_refusals_.add(workspace.start_guard(), {"the padding does not fit the memory limit"});
      }
    }
    growth.narrow(std::move(refusal));
  }
  on_working_route(workspace, action);
}

TensorMap Engine::run(const TensorMap& inputs, const std::stop_token& stop, const std::vector<std::string>* wanted,
                      Profile* profile) {
  TensorMap results;
  if (!model_.declared) {
    execute(inputs, results, &results, stop, profile, wanted);
    return results;
  }
  const Edges edges(model_, budget_.meter());
  const std::vector<std::string> carriers = wanted != nullptr ? edges.carriers_of(*wanted) : std::vector<std::string>();
  execute(edges.carriers_of(inputs), results, &results, stop, profile, wanted != nullptr ? &carriers : nullptr);
  return edges.results_of(results);
}

void Engine::run_into(const TensorMap& inputs, const TensorMap& outputs, const std::stop_token& stop) {
  if (!model_.declared) {
    return execute(inputs, outputs, nullptr, stop);
  }
  const Edges edges(model_, budget_.meter());
  edges.check_writable(outputs);
  execute(edges.carriers_of(inputs), outputs, nullptr, stop);
}

PlanReport Engine::profile(const TensorMap& inputs, TensorMap* outputs, const std::stop_token& stop) {
  Profile profile;
  TensorMap results = run(inputs, stop, nullptr, &profile);
  if (outputs != nullptr) {
    *outputs = std::move(results);
  }
  return profile.whole();
}

void Engine::flush_backends_caches() const {
  for (const auto& backend : routes_.front().placer.backends()) {
    backend->flush_cache();
  }
}

void Engine::reset_layer_states() {
  std::vector<size_t> links;
  for (const size_t place : model_.layer_states) {
    const auto link = std::ranges::find(state_links_, model_.outputs.size() + place, &StateLink::output);
    links.push_back(static_cast<size_t>(link - state_links_.begin()));
  }
  state_.reset(links);
}

void Engine::execute(const TensorMap& inputs, const TensorMap& outputs, TensorMap* results, const std::stop_token& stop,
                     Profile* profile, const std::vector<std::string>* wanted) {
  const Cancellation cancellation(stop, time_limit_ms_);
  const CancellationScope scope(cancellation);
  const MeterScope metered(budget_.meter());
  const FactStoreScope facts(store_);
  KeptState::Turn turn(state_);
  const uint64_t store_at_start = store_ != nullptr ? store_->start_run() : 0;
  WorkspacePool::Checkout checkout(workspaces_);
  Workspace& workspace = checkout.workspace();
  Arguments& arguments = workspace.arguments;
  arguments.set_inputs(inputs, outputs);
  if (wanted != nullptr) {
    arguments.want_only(*wanted);
  }
  turn.set_inputs(arguments);
  arguments.keep_caches_on(routes_.front().first_device());
  Team team(threads_, cancellation);

  bool has_graph_breaks = false;
  const auto walk_route = [&](Route& route) {
    arguments.keep_caches_on(route.first_device());
    turn.set_pitches(arguments);
    workspace.context.move_inputs(arguments.inputs());
    if (profile != nullptr) {
      *profile = {};
      add_lengths(profile->whole(), arguments.growth());
    }
    Walk walk(route.plans, route.optimizer, {model_, checkout, turn, team, outputs, results, result_pool_, profile});
    if (!walk.follow_cached_plans()) {
      walk.finish(route.importer.import(arguments, std::bind_front(&Walk::cross_break, &walk)));
    }
    has_graph_breaks = walk.has_crossed_a_break();
  };
  try {
    in_working_range(workspace, walk_route);
    cancellation.throw_if_due();  // The last step may have run past the time limit.
    if (store_ != nullptr) {
      store_->finish_run(store_at_start);
    }
    weights_.finish_run(has_graph_breaks);
  } catch (...) {
    workspace.roll_back();
    turn.abandon();
    throw;
  }
  turn.commit();
}

void Engine::make_room(Workspace& workspace) {
  workspaces_.drop_idle();
  workspace.arguments.free_spare_buffers();
  workspace.context.clear();
  for (Route& route : routes_) {
    route.plans.forget_plans();
  }
  discard_free_heap_pages();
}

template <typename Use>
void Engine::plan_ahead(Workspace& workspace, const ShapeMap& shapes, Use use) {
  const Cancellation cancellation({}, time_limit_ms_);
  const CancellationScope scope(cancellation);
  const MeterScope metered(budget_.meter());
  const FactStoreScope facts(store_);
  PlanPtr plan;
  std::shared_ptr<ITensorHandle> caches;  // It has no room, and only says where they are.
  const auto use_first_plan = [&](Route& route) {
    const bool has_caches = std::ranges::any_of(state_links_, &StateLink::is_carried_cache);
    caches = has_caches && route.first_device() != nullptr ? route.first_device()->allocate(raw_bytes(0)) : nullptr;
    workspace.arguments.suppose_caches_in(caches);
    workspace.context.move_inputs(workspace.arguments.inputs());
    PlanTree::Cursor cursor(route.plans, workspace.start_guard());
    if (!cursor.plan()) {
      cursor.set_plan(
          plan_subgraph(route.importer.import_first(workspace.arguments), cursor, workspace, route.optimizer));
    }
    plan = cursor.plan();
    use(plan);
  };
  check_shapes_suffice(model_);
  workspace.arguments.set_input_shapes(shapes);
  in_working_range(workspace, use_first_plan);
  if (model_.state_count != 0 && plan->is_last()) {
    workspace.arguments.set_state_shapes(*plan);
    in_working_range(workspace, use_first_plan);
  }
  cancellation.throw_if_due();
}

PlanReport Engine::plan(const ShapeMap& shapes) {
  WorkspacePool::Checkout checkout(workspaces_);
  PlanPtr latest;
  plan_ahead(checkout.workspace(), shapes, [&](const PlanPtr& plan) {
    budget_.check(plan);
    latest = plan;
  });
  PlanReport found = report(latest);
  add_lengths(found, checkout.workspace().arguments.growth());
  if (latest->is_last()) {
    const std::vector<TensorSpec>& specs = model_.declared ? model_.declared->outputs : model_.outputs;
    for (const Plan::Port& port : latest->outputs().first(specs.size())) {
      TensorSpec& output = found.outputs.emplace_back(specs[port.slot]);
      if (!is_carried(output, true)) {
        const TensorInfo info = checkout.workspace().arguments.output_info(port);
        output = {.name = output.name, .type = info.type, .shape = info.shape};
      }
    }
  }
  return found;
}

bool Engine::prepare(const ShapeMap& shapes) {
  WorkspacePool::Checkout checkout(workspaces_);
  Workspace& workspace = checkout.workspace();
  Team team(threads_, Cancellation({}, time_limit_ms_));
  const uint64_t store_at_start = store_ != nullptr ? store_->start_run() : 0;
  bool is_ready = false;
  plan_ahead(workspace, shapes, [&](const PlanPtr& plan) {
    checkout.prepare(plan, 0, team);
    // Workloads can be made without the host's memory, but not without a device's.
    if (std::ranges::all_of(plan->inputs(), std::logical_not(), &Plan::Port::device) &&
        (!plan->is_last() || std::ranges::all_of(plan->outputs(), std::logical_not(), &Plan::Port::device))) {
      workspace.context.bind(workspace.arguments.outputs());
    }
    is_ready =
        plan->is_last() && std::ranges::count(plan->steps, nullptr, &Plan::Step::device) == std::ssize(plan->steps);
  });
  if (store_ != nullptr) {
    store_->finish_run(store_at_start);
  }
  return is_ready;
}

}  // namespace tercel
