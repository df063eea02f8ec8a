#include "runtime/planning/fallback_text.h"

#include "core/errors.h"

namespace tercel {

std::string describe_fallbacks(const Placement& placement) {
  const auto describe = [&](const Fallback& fallback) -> std::string {
    switch (fallback.cause) {
      case Fallback::Cause::Declined:
        return text("{} declines: {}", fallback.backend->name(), fallback.reason);
      case Fallback::Cause::NotWorthCopying:
        return text("it does too little to pay for copies to and from {}", fallback.backend->name());
      case Fallback::Cause::InvalidMethod:
        return text("the requested method {} is invalid, so {} is used: {}", quote(fallback.requested_method),
                    placement.offer.method, fallback.reason);
      case Fallback::Cause::NoFloat16:
        return "runs in float32: " + fallback.reason;
      case Fallback::Cause::NoIntegerArithmetic:
        break;
    }
    return "runs in float, on dequantized values";
  };
  return join(placement.fallbacks, describe, "; ");
}

}  // namespace tercel
