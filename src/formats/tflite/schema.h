#pragma once

// The types that flatc makes of schema.fbs.

#include <climits>

#undef ARG_MAX  // A limit in the C libraries of musl and macOS, and an operator here.

#include <tflite/schema_generated.h>
