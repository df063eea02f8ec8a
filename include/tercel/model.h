#pragma once

#include <cstddef>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "tercel/quantization.h"
#include "tercel/tensor.h"

namespace tercel {

/// The extent of an axis that the model leaves to the caller.
inline constexpr int64_t kFreeAxis = -1;

/// What an input or an output is, if it is more than one tensor.
enum class Container : uint8_t { None, Sequence, Map, SequenceOfMaps };

/// An input or output as the file declares it. The type and the shape are those of a sequence's tensors, or of a map's
/// values.
struct TensorSpec {
  std::string name;
  DataType type = DataType::Float32;
  std::optional<Shape> shape;                     ///< Absent if the file does not give a rank.
  std::vector<std::string> axis_names;            ///< One per axis of `shape`; empty where the file gives none.
  std::optional<Quantization> quantization = {};  ///< Given if its integers stand for reals.
  Container container = Container::None;
  DataType key_type = DataType::Int64;  ///< Of a map: this or String.
  bool is_optional = false;  ///< ONNX's optional type. An empty one is left out of the inputs or the results.
};

/// As in "float32 [batch,3,?,?]", or "sequence of map from string to float32".
TERCEL_API std::string to_string(const TensorSpec& spec);

/// One kind of operator in a model, counted over all its branches.
struct OperatorUse {
  std::string name;
  size_t count = 0;
  bool supported = true;
};

struct CustomOperator;

/// A parsed `.onnx` or `.tflite` file. Immutable and cheap to copy; its sessions share weights.
class TERCEL_API Model {
 public:
  /// Reads the file, whose format is told from its content. A model with unsupported operators loads, so that it
  /// can be inspected; a Session refuses it. Weights are read when they are first needed: if the file has been
  /// overwritten by then, that call throws, and shapes that have run go on working.
  static Model load(const std::filesystem::path& path);

  /// Copies `bytes`. Such a model cannot have external data.
  static Model from_bytes(std::span<const std::byte> bytes);

  /// The same, with operators from <tercel/custom_operator.h>. These are copied, and come before Tercel's own.
  static Model load(const std::filesystem::path& path, const std::vector<CustomOperator>& operators);
  static Model from_bytes(std::span<const std::byte> bytes, const std::vector<CustomOperator>& operators);

  /// The keys of a TFLite file's signatures. The model itself is the file's first subgraph.
  const std::vector<std::string>& signatures() const;

  /// The model that a signature describes, with its names for the inputs and outputs. It shares this one's weights.
  Model signature(const std::string& key) const;

  /// "onnx", "tflite", or "code" for a ModelBuilder's.
  const std::string& format() const;

  /// The inputs that every run needs, in file order.
  const std::vector<TensorSpec>& inputs() const;

  /// Inputs that a run may leave out: they are then constants with a value from the file, or empty optionals.
  const std::vector<TensorSpec>& optional_inputs() const;

  const std::vector<TensorSpec>& outputs() const;

  /// Whether a session keeps tensors from one run to the next, as it does a TFLite model's variables.
  bool has_state() const;

  /// The key-value caches that Tercel has found: each output's name, with that of the input that it updates. This is
  /// the form that `SessionOptions::carry` takes.
  const std::map<std::string, std::string>& caches() const;

  /// The file's own key-value pairs. TFLite's values may be binary.
  const std::map<std::string, std::string>& metadata() const;

  /// What the format says about the file, where given: "producer", "description", "version", "opset" and so on.
  const std::map<std::string, std::string>& properties() const;

  /// Sorted by name.
  const std::vector<OperatorUse>& operators() const;

  struct State;  ///< The library's own.

 private:
  explicit Model(std::shared_ptr<State> state) : state_(std::move(state)) {}

  std::shared_ptr<State> state_;
};

}  // namespace tercel
