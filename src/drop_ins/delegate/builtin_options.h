#pragma once

#include <climits>

#undef ARG_MAX  // A limit in musl, and an operator here.

#include <tflite/schema_generated.h>

#include "drop_ins/litert/abi.h"

namespace tercel::litert {

namespace schema = tflite::schema;

struct WrittenOptions {
  schema::BuiltinOptions type = schema::BuiltinOptions::NONE;
  flatbuffers::Offset<void> table = {};
};

/// Writes the options that LiteRT has parsed into a struct as the table that they came from. Throws
/// ErrorKind::Unsupported for a struct that is not known here, so no option is ever dropped.
WrittenOptions write_builtin_options(flatbuffers::FlatBufferBuilder& file, const TfLiteRegistration& kernel,
                                     const void* parsed);

}  // namespace tercel::litert
