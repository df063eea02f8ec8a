#pragma once

// All that it takes to run a model. The released API is what the README, docs/ and examples/ show: source that keeps
// to those names works with the next release.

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
