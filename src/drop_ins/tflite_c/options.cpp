#include "drop_ins/litert/own_delegate.h"
#include "drop_ins/tflite_c/handles.h"

using namespace tercel;
using namespace tercel::litert;

namespace {

void refuse_kernel(const char* function, TfLiteInterpreterOptions* options) {
  with_handle(function, options, [&](auto& own) {
    own.refusal =
        text("{} adds a kernel of LiteRT's, which Tercel cannot run; LiteRT with Tercel's delegate can", function);
  });
}

}  // namespace

TfLiteInterpreterOptions* TfLiteInterpreterOptionsCreate() {
  return guarded(__func__, {}, [] { return new TfLiteInterpreterOptions(); });
}

TfLiteInterpreterOptions* TfLiteInterpreterOptionsCopy(const TfLiteInterpreterOptions* options) {
  return with_handle(__func__, options, [](auto& own) { return new TfLiteInterpreterOptions(own); });
}

void TfLiteInterpreterOptionsDelete(TfLiteInterpreterOptions* options) {
  delete options;
}

// For LiteRT, -1 leaves the choice to the engine, and 0 means no other threads.
void TfLiteInterpreterOptionsSetNumThreads(TfLiteInterpreterOptions* options, int32_t threads) {
  with_handle(__func__, options,
              [&](auto& own) { own.session.threads = threads == -1 ? 0 : threads + (threads == 0); });
}

void TfLiteInterpreterOptionsSetErrorReporter(TfLiteInterpreterOptions* options, TfLiteReporter reporter,
                                              void* user_data) {
  with_handle(__func__, options, [&](auto& own) { own.reporter = {reporter, user_data}; });
}

TfLiteStatus TfLiteInterpreterOptionsEnableCancellation(TfLiteInterpreterOptions* options, bool enable) {
  return with_handle(__func__, options, [&](auto& own) { own.is_cancellable = enable; });
}

void TfLiteInterpreterOptionsAddDelegate(TfLiteInterpreterOptions* options, TfLiteDelegate* delegate) {
  with_handle(__func__, options, [&](auto& own) {
    if (not_null(delegate, "delegate")->data != OwnDelegate::mark()) {
      own.refusal = "a delegate was added that is neither Tercel's nor XNNPACK's; only LiteRT can host others";
    } else if (!std::exchange(own.has_delegate, true)) {  // The first would claim every node.
      const int threads = own.session.threads;
      own.session = static_cast<const OwnDelegate*>(delegate)->session;
      own.session.threads = own.session.threads > 0 ? own.session.threads : threads;
    }
  });
}

// A backend that fails always leaves the run to the next.
void TfLiteInterpreterOptionsSetEnableDelegateFallback(TfLiteInterpreterOptions* /*options*/, bool /*enable*/) {}

// Outside Android, LiteRT too runs on the CPU whatever this says.
void TfLiteInterpreterOptionsSetUseNNAPI(TfLiteInterpreterOptions* /*options*/, bool /*enable*/) {}

void TfLiteInterpreterOptionsAddOperator(TfLiteInterpreterOptions* options, void* /*kernel*/) {
  refuse_kernel(__func__, options);
}

void TfLiteInterpreterOptionsAddCustomOp(TfLiteInterpreterOptions* options, const char* /*name*/,
                                         const TfLiteRegistration* /*kernel*/, int32_t /*min_version*/,
                                         int32_t /*max_version*/) {
  refuse_kernel(__func__, options);
}

void TfLiteInterpreterOptionsAddBuiltinOp(TfLiteInterpreterOptions* options, int /*code*/,
                                          const TfLiteRegistration* /*kernel*/, int32_t /*min_version*/,
                                          int32_t /*max_version*/) {
  refuse_kernel(__func__, options);
}

TfLiteXNNPackDelegateOptions TfLiteXNNPackDelegateOptionsDefault() {
  return {};
}

// The cpu backend stands in for XNNPACK, which takes one thread unless it is told otherwise.
TfLiteDelegate* TfLiteXNNPackDelegateCreate(const TfLiteXNNPackDelegateOptions* options) {
  return guarded(__func__, {},
                 [&] { return new OwnDelegate({.threads = options != nullptr ? std::max(options->threads, 1) : 1}); });
}

void TfLiteXNNPackDelegateDelete(TfLiteDelegate* delegate) {
  delete static_cast<OwnDelegate*>(delegate);
}
