#include <new>
#include <string>

#include "drop_ins/failure.h"
#include "drop_ins/onnxruntime/entry.h"

struct OrtStatus {
  OrtErrorCode code;
  std::string message;
};

namespace tercel::ort {
namespace {

/// For when no other can be made. Its text is short enough to be held without allocating.
OrtStatus out_of_memory{OrtErrorCode::Fail, "out of memory"};

OrtErrorCode code_of(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::File:
      return OrtErrorCode::NoSuchFile;
    case ErrorKind::InvalidModel:
      return OrtErrorCode::InvalidGraph;
    case ErrorKind::Unsupported:
      return OrtErrorCode::NotImplemented;
    case ErrorKind::InvalidArgument:
      return OrtErrorCode::InvalidArgument;
    case ErrorKind::Device:
      return OrtErrorCode::ProviderFailed;
    default:
      return OrtErrorCode::Fail;
  }
}

}  // namespace

OrtStatus* make_status(OrtErrorCode code, std::string_view entry, std::string_view message) noexcept {
  try {
    return new OrtStatus{code, text("{}{}{}", entry, entry.empty() ? "" : ": ", message)};
  } catch (const std::bad_alloc&) {
    return &out_of_memory;
  }
}

OrtStatus* current_status(std::string_view entry) noexcept {
  const Failure failure = current_failure();
  return make_status(code_of(failure.kind), entry, failure.message);
}

void refuse_null_argument(size_t position) {
  refuse("argument {} is null", position + 1);
}

std::vector<Entry> status_entries() {
  return {
      plain_entry<"CreateStatus">([](OrtErrorCode code, const char* message) {
        return make_status(code, "", message != nullptr ? message : "");
      }),
      plain_entry<"GetErrorCode">(
          [](const OrtStatus* status) { return status != nullptr ? status->code : OrtErrorCode::Ok; }),
      plain_entry<"GetErrorMessage">(
          [](const OrtStatus* status) { return status != nullptr ? status->message.c_str() : ""; }),
      plain_entry<"ReleaseStatus">([](OrtStatus* status) { delete (status != &out_of_memory ? status : nullptr); }),
  };
}

}  // namespace tercel::ort
