#pragma once

#include "commands.h"

namespace tercel::cli {

ExitStatus run_photos(const Arguments& arguments, const Model& model, const Session& session);

}  // namespace tercel::cli
