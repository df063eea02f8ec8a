#pragma once

// All that it takes to run a model. Source that works with one release works with the next, unless it names something
// in `tercel::detail`. Releases add fields at the ends of structs, and values at the ends of enums.

#include "tercel/devices.h"
#include "tercel/error.h"
#include "tercel/model.h"
#include "tercel/plan_report.h"
#include "tercel/quantization.h"
#include "tercel/session.h"
#include "tercel/shape.h"
#include "tercel/tensor.h"
#include "tercel/verify.h"
#include "tercel/version.h"
