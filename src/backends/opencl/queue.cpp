#include "backends/opencl/queue.h"

#include <utility>
#include <vector>

namespace tercel::opencl {
namespace {

/// Collects this thread's events for one queue, while it lives.
struct Stopwatch {
  Stopwatch(const Api& library, const Queue& timed, cl_command_queue destination)
      : api(library), owner(timed), queue(destination), outer(std::exchange(current, this)) {}
  Stopwatch(const Stopwatch&) = delete;
  Stopwatch& operator=(const Stopwatch&) = delete;

  ~Stopwatch() {
    current = outer;
    api.clFinish(queue);  // After an error too, since nothing else waits for this queue.
    for (cl_event event : events) {
      if (event != nullptr) {
        api.clReleaseEvent(event);
      }
    }
  }

  static inline thread_local Stopwatch* current = nullptr;

  const Api& api;
  const Queue& owner;
  cl_command_queue queue;
  Stopwatch* outer;
  std::vector<cl_event> events;
};

}  // namespace

bool Queue::is_timing() const {
  return Stopwatch::current != nullptr && &Stopwatch::current->owner == this;
}

Queue::Destination Queue::destination() const {
  return is_timing() ? Destination{Stopwatch::current->queue, &Stopwatch::current->events.emplace_back()}
                     : Destination{get(), nullptr};
}

void Queue::wait() const {
  check(api_.clFinish(get()), "running the queue");
}

double Queue::time(const std::function<void()>& add_commands) const {
  check_driver();
  std::call_once(has_timed_queue_, [&] {
    timed_queue_ =
        create("making a queue", api_.clReleaseCommandQueue, api_.clCreateCommandQueue,
               query<cl_context>(api_.clGetCommandQueueInfo, get(), CL_QUEUE_CONTEXT),
               query<cl_device_id>(api_.clGetCommandQueueInfo, get(), CL_QUEUE_DEVICE), CL_QUEUE_PROFILING_ENABLE);
  });
  wait();
  Stopwatch stopwatch(api_, *this, timed_queue_.get());
  add_commands();
  check(api_.clFinish(stopwatch.queue), "running the queue");
  cl_ulong nanoseconds = 0;
  for (cl_event event : stopwatch.events) {
    nanoseconds += query<cl_ulong>(api_.clGetEventProfilingInfo, event, CL_PROFILING_COMMAND_END) -
                   query<cl_ulong>(api_.clGetEventProfilingInfo, event, CL_PROFILING_COMMAND_START);
  }
  return static_cast<double>(nanoseconds) * 1e-9;
}

}  // namespace tercel::opencl
