// Tercel as an external delegate of LiteRT. LiteRT offers it each subgraph, groups the nodes that it claims into
// partitions, and makes a kernel for each. A kernel is a session.

#include <algorithm>
#include <cstdio>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "core/errors.h"
#include "drop_ins/delegate/claims.h"
#include "drop_ins/failure.h"
#include "drop_ins/litert/own_delegate.h"
#include "drop_ins/litert/tensor_runner.h"
#include "drop_ins/litert/tensors.h"
#include "tercel/detail/delegate_options.h"

namespace tercel::litert {
namespace {

using detail::LogSeverity;

void print_message(std::string_view message) {
  std::fputs(text("tercel: {}\n", message).c_str(), stderr);
}

/// The body of a function that LiteRT calls. No exception leaves it.
template <typename Body>
TfLiteStatus reporting_to(TfLiteContext& context, const Body& body) noexcept {
  try {
    body();
    return TfLiteStatus::Ok;
  } catch (...) {
    context.report_error(&context, "tercel: %s", current_failure().message);
    return TfLiteStatus::Error;
  }
}

class ContextTensors final : public ITensorOwner {
 public:
  explicit ContextTensors(TfLiteContext& context) : context_(context) {}

  TfLiteTensor& tensor(int index) override { return context_.tensors[index]; }

  void resize(int index, const Shape& shape, size_t /*bytes*/) override {
    if (context_.resize_tensor(&context_, &tensor(index), make_dims(shape).release()) != TfLiteStatus::Ok) {
      fail(ErrorKind::InvalidArgument, "LiteRT cannot give tensor {} the shape {}", index, to_string(shape));
    }
  }

  void make_dynamic(int index) override {
    TfLiteTensor& target = tensor(index);
    if (target.allocation_type == TfLiteAllocationType::PersistentReadOnly) {
      std::free(target.data);
    }
    if (std::exchange(target.allocation_type, TfLiteAllocationType::Dynamic) != TfLiteAllocationType::Dynamic) {
      target.data = nullptr;
    }
  }

 private:
  TfLiteContext& context_;
};

/// What a kernel is made from. LiteRT makes the kernels within `replace_nodes`, and passes them only the partition.
struct KernelSource {
  const Claims& claims;
  const SessionOptions& options;
  std::exception_ptr failure = {};
};

thread_local KernelSource* kernel_source = nullptr;

void* make_kernel(TfLiteContext* /*context*/, const char* partition, size_t /*length*/) noexcept {
  try {
    const NodeModel part = kernel_source->claims.model_of(*reinterpret_cast<const TfLiteDelegateParams*>(partition));
    return std::make_unique<TensorRunner>(part.model, Session(part.model, kernel_source->options), part.inputs,
                                          part.outputs)
        .release();
  } catch (...) {
    kernel_source->failure = std::current_exception();
    return nullptr;
  }
}

template <bool IsRun>
TfLiteStatus call_kernel(TfLiteContext* context, TfLiteNode* node) noexcept {
  return reporting_to(*context, [&] {
    auto* runner = static_cast<TensorRunner*>(node->user_data);
    if (runner == nullptr) {
      fail(ErrorKind::Internal, "this partition's kernel could not be made");
    }
    ContextTensors tensors(*context);
    IsRun ? runner->run(tensors) : runner->prepare(tensors);
  });
}

constexpr TfLiteRegistration kKernel{
    .init = make_kernel,
    .free = [](TfLiteContext*, void* runner) { delete static_cast<TensorRunner*>(runner); },
    .prepare = call_kernel<false>,
    .invoke = call_kernel<true>,
    .custom_name = "TercelDelegate",
    .version = 1};

class Delegate : public OwnDelegate {
 public:
  explicit Delegate(const detail::DelegateOptions& options)
      : OwnDelegate(options.session), allows_fallback_(options.allows_fallback), severity_(options.severity) {
    prepare = offer;
    flags = kDelegateAllowsDynamicTensors;
    session.log = shows(LogSeverity::Warning) ? print_message : +[](std::string_view) {};
    std::ranges::for_each(options.notes, print_message);
  }

 private:
  static TfLiteStatus offer(TfLiteContext* context, TfLiteDelegate* self) noexcept {
    return reporting_to(*context, [&] { static_cast<Delegate*>(self)->claim_nodes(*context); });
  }

  bool shows(LogSeverity severity) const { return severity >= severity_; }

  void claim_nodes(TfLiteContext& context) {
    const Claims claims(context);
    const auto describe = [](const auto& entry) { return text("{} x {}", entry.second, entry.first); };
    const std::string left = join(claims.declined(), describe, "; ");
    if (!left.empty() && !allows_fallback_) {
      unsupported("disable-tflite-runtime-fallback is set, but these nodes need LiteRT: {}", left);
    }
    if (shows(left.empty() ? LogSeverity::Info : LogSeverity::Warning)) {
      print_message(text("the delegate runs {} nodes of a subgraph, and leaves to LiteRT {}", claims.nodes().size(),
                         left.empty() ? "none" : left));
    }
    SessionOptions options = session;
    if (options.threads == 0 && context.recommended_threads >= 0) {
      options.threads = std::max(context.recommended_threads, 1);
    }
    const OwnedArray<int> nodes = make_array<int>(claims.nodes());
    KernelSource source{claims, options};
    kernel_source = &source;
    const TfLiteStatus status = context.replace_nodes(&context, kKernel, nodes.get(), this);
    kernel_source = nullptr;
    if (source.failure) {
      std::rethrow_exception(source.failure);
    }
    if (status != TfLiteStatus::Ok) {
      fail(ErrorKind::Internal, "LiteRT did not replace the claimed nodes");
    }
  }

  bool allows_fallback_;
  LogSeverity severity_;
};

}  // namespace
}  // namespace tercel::litert

extern "C" TERCEL_API TfLiteDelegate* tflite_plugin_create_delegate(const char* const* keys, const char* const* values,
                                                                    size_t count,
                                                                    void (*report_error)(const char*)) noexcept {
  using namespace tercel;
  try {
    std::map<std::string, std::string> given;
    for (size_t index = 0; index < count; ++index) {
      if (keys == nullptr || values == nullptr || keys[index] == nullptr || values[index] == nullptr) {
        fail(ErrorKind::InvalidArgument, "option {} has a null key or value", index);
      }
      given[keys[index]] = values[index];
    }
    return std::make_unique<litert::Delegate>(detail::parse_delegate_options(given)).release();
  } catch (...) {
    if (report_error != nullptr) {
      report_error(current_failure().message);
    } else {
      std::fprintf(stderr, "tercel: %s\n", current_failure().message);
    }
    return nullptr;
  }
}

extern "C" TERCEL_API void tflite_plugin_destroy_delegate(TfLiteDelegate* delegate) noexcept {
  delete static_cast<tercel::litert::Delegate*>(delegate);
}
