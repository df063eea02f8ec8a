#pragma once

#include <cstdint>
#include <functional>
#include <span>

namespace tercel::fuzz {

/// Calls `read`, which may refuse its input. An internal error, a foreign exception or a message that is not safe to
/// print ends the process. Returns what libFuzzer wants: -1 to forget an input that ran out of time, and otherwise 0.
int reads_or_refuses(const std::function<void()>& read);

/// Loads a model, plans it and runs it, on inputs that it makes up.
void run_model(std::span<const uint8_t> file);

}  // namespace tercel::fuzz
