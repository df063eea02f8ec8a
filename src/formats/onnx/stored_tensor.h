#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

#include "core/errors.h"
#include "core/model_file.h"
#include "core/string_table.h"
#include "formats/onnx/external_data.h"
#include "tercel/sdk/constant.h"

namespace tercel::onnx {

/// An initializer, or an attribute's tensor.
struct StoredTensor {
  std::string_view name;
  int64_t element_code = 0;
  ConstantPtr constant = {};  ///< Null if Tercel lacks the type. For an edge type, its carrier (graph/carriers.h).
};

/// Turns a model's tensor messages into constants. Sizes are checked at once, but values stay in the file until read.
class TensorReader {
 public:
  TensorReader(const std::shared_ptr<const ModelFile>& file, StringTable& strings)
      : file_(file), external_(*file), strings_(strings) {}

  StoredTensor dense(std::string_view message);
  StoredTensor sparse(std::string_view message);

 private:
  struct Fields;

  ConstantPtr to_constant(const Fields& fields, std::string_view message);
  ConstantPtr to_widened_constant(Fields fields, std::string_view message);
  ConstantPtr to_string_numbers(const Fields& fields, std::string_view message);

  std::shared_ptr<const ModelFile> file_;
  ExternalData external_;
  StringTable& strings_;
};

}  // namespace tercel::onnx
