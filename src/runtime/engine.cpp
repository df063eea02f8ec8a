#include "runtime/engine.h"

#include "core/available_cpus.h"
#include "core/errors.h"
#include "runtime/float_io_source.h"

namespace tercel {
namespace {

constexpr int kMaxThreads = 1024;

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
    unsupported("unsupported operator{}: {}. Export the model without {}", missing.size() == 1 ? "" : "s",
                join(missing, describe), missing.size() == 1 ? "it" : "them");
  }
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
  }

  Workspace& workspace() { return held_.front(); }

 private:
  Engine& engine_;
  std::list<Workspace> held_;
};

Engine::Engine(const IModelSource& source, ConstantStore& constants, const SessionOptions& options,
               const Backends& loaded)
    : float_io_(options.float_io ? std::make_unique<FloatIoSource>(source) : nullptr),
      source_(float_io_ ? *float_io_ : source),
      model_(source_.description()),
      threads_(thread_count(options)),
      plan_cache_size_(options.plan_cache_size),
      placer_(options, threads_, loaded),
      optimizer_(options, placer_),
      planner_(source_, constants, optimizer_, plan_cache_size_),
      budget_(options.memory_limit) {
  refuse_unsupported_operators(model_);
  if (plan_cache_size_ == 0) {
    fail(ErrorKind::InvalidArgument, "plan_cache_size is 0, but must be at least 1");
  }
  if (options.synthetic_type) {
    placer_.log(text("the model is run as synthetic {}, for timing only: its outputs are meaningless",
                     to_string(*options.synthetic_type)));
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

void Engine::execute(const TensorMap& inputs, const TensorMap& outputs, TensorMap* results,
                     const std::stop_token& stop) {
  Loan loan(*this);
  Arguments& arguments = loan.workspace().arguments;
  Context& context = loan.workspace().context;
  PlanKey& key = loan.workspace().key;

  arguments.set_inputs(inputs, outputs);
  key.start(arguments.input_infos());
  context.start_run(arguments.inputs());
  Team team(threads_, stop);
  planner_.for_each_piece(key, [&](const PlanPtr& plan) {
    team.throw_if_cancelled();
    prepare(context, plan, team);
    if (!plan->is_last()) {
      context.execute({}, team);
      key.add_cut(context.slot(*plan->key_slot), plan->key_bytes);
      return true;
    }
    if (results != nullptr) {
      for (const Plan::Port& port : plan->outputs()) {
        results->set(model_.outputs[port.slot].name, Tensor(port.info.type, port.info.shape));
      }
    }
    arguments.set_outputs(outputs, *plan);
    context.execute(arguments.outputs(), team);
    return false;
  });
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
  const std::lock_guard lock(mutex_);
  for (const Workspace& workspace : idle_) {
    budget_.release(&workspace.context);
  }
  return !std::exchange(idle_, {}).empty();
}

PlanPtr Engine::first_plan(Workspace& workspace, const ShapeMap& shapes) {
  workspace.arguments.set_input_shapes(shapes);
  workspace.key.start(workspace.arguments.input_infos());
  PlanPtr first;
  planner_.for_each_piece(workspace.key, [&](const PlanPtr& plan) {
    first = plan;
    return false;
  });
  return first;
}

PlanReport Engine::plan(const ShapeMap& shapes) {
  Loan loan(*this);
  const PlanPtr plan = first_plan(loan.workspace(), shapes);
  budget_.check(plan);
  return report(plan);
}

void Engine::prepare(const ShapeMap& shapes) {
  Loan loan(*this);
  Team team(threads_);
  loan.workspace().context.start_run({});
  prepare(loan.workspace().context, first_plan(loan.workspace(), shapes), team);
}

}  // namespace tercel
