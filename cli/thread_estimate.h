#pragma once

#include "commands.h"

namespace tercel::cli {

/// `tercel profile --estimate-threads`.
void print_thread_estimate(const Model& model, const Arguments& arguments);

}  // namespace tercel::cli
