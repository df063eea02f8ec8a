// The StableHLO operators that converters leave in a file, where no older builtin says the same.

#include <algorithm>
#include <array>

#include "core/arithmetic.h"
#include "core/errors.h"
#include "formats/tflite/operators.h"
#include "formats/tflite/operators/windows.h"
#include "graph/axes.h"
#include "graph/definitions/window.h"

namespace tercel::tflite {
namespace {

using Longs = flatbuffers::Vector<int64_t>;

/// `count` numbers, which are all `fallback` if the file has none.
std::vector<int64_t> list_or(const Longs* list, size_t count, int64_t fallback) {
  std::vector<int64_t> values = copy_of(list);
  if (!values.empty() && values.size() != count) {
    invalid("an option has {} numbers, but must have {}", values.size(), count);
  }
  values.resize(count, fallback);
  return values;
}

/// The axes that are not in the set, and then those that are.
PermutationVector moving_last(const AxisSet& axes, size_t rank) {
  PerAxis<int64_t> order;
  for (const bool is_last : {false, true}) {
    for (size_t axis = 0; axis < rank; ++axis) {
      if (axes[axis] == is_last) {
        order.push_back(static_cast<int64_t>(axis));
      }
    }
  }
  return PermutationVector(order);
}

/// Reads StableHLO's start indices. Returns the windows that they start, with no extents yet, and the indices' batch
/// shape, which is their shape without index_vector_dim.
std::pair<Windows, Shape> read_starts(Builder& b, const Value& given, int64_t vector_axis, const Longs* operand_axes,
                                      size_t operand_rank) {
  Value indices = as_indices(b, given);
  indices = vector_axis == std::ssize(given.shape())
                ? b.unsqueeze(indices, std::array{vector_axis})
                : b.transpose(indices, moving_last(normalize_axes({&vector_axis, 1}, given.rank()), given.rank()));
  const std::vector<int64_t> axes = copy_of(operand_axes);
  if (std::ssize(axes) != indices.extent(-1)) {
    invalid("each index has {} numbers, but is for {} axes", indices.extent(-1), axes.size());
  }
  const Shape batch(indices.shape().begin(), indices.shape().end() - 1);
  Windows windows{.count = element_count(batch), .extents = {}, .starts = std::vector<Value>(operand_rank)};
  for (int64_t column = 0; column < std::ssize(axes); ++column) {
    windows.starts[normalize_axis(axes[column], operand_rank)] =
        b.reshape(b.slice(indices, -1, column, 1), {windows.count});
  }
  return {std::move(windows), batch};
}

Value import_hlo_gather(Builder& b, const TfliteNode& node) {
  const auto& options = node.options<schema::StablehloGatherOptions>();
  const Value& x = node.input(0);
  auto [windows, shape] =
      read_starts(b, node.input(1), options.index_vector_dim(), options.start_index_map(), x.rank());
  windows.extents = Shape(list_or(options.slice_sizes(), x.rank(), 1));
  const AxisSet collapsed = normalize_axes(copy_of(options.collapsed_slice_dims()), x.rank());
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    if (!collapsed[axis]) {
      shape.push_back(windows.extents[axis]);
    }
  }
  const Value parts = b.reshape(gather_windows(b, x, moved_inside(b, windows, x.shape())), shape);
  const AxisSet offsets = normalize_axes(copy_of(options.offset_dims()), shape.size());
  return b.transpose(parts, moving_last(offsets, shape.size()).inverse());
}

/// Whether the operator is supported, and has no fused activation.
bool is_plain_operator(const ParsedOperator& op) {
  const auto& add = or_defaults(op.table->builtin_options_as_AddOptions());
  const auto& mul = or_defaults(op.table->builtin_options_as_MulOptions());
  return op.obstacle.empty() && add.fused_activation_function() == schema::ActivationFunctionType::NONE &&
         mul.fused_activation_function() == schema::ActivationFunctionType::NONE;
}

/// Recognises the subgraph by which a scatter or a reduction combines two scalars. An empty one returns the second.
ScatterOperation combiner_in(const TfliteNode& node, int32_t index) {
  using enum ScatterOperation;
  static constexpr std::pair<std::string_view, ScatterOperation> kCombiners[] = {
      {"ADD", Add},         {"STABLEHLO_ADD", Add},     {"MUL", Mul},        {"STABLEHLO_MULTIPLY", Mul},
      {"MAXIMUM", Max},     {"STABLEHLO_MAXIMUM", Max}, {"MINIMUM", Min},    {"STABLEHLO_MINIMUM", Min},
      {"LOGICAL_AND", Min}, {"STABLEHLO_AND", Min},     {"LOGICAL_OR", Max}, {"STABLEHLO_OR", Max}};
  const std::vector<Subgraph>& subgraphs = node.program().subgraphs;
  const std::vector<ParsedOperator>& body = subgraphs[checked_index(index, subgraphs.size(), "subgraph")].operators;
  if (body.empty()) {
    return Replace;
  }
  for (const auto& [name, operation] : kCombiners) {
    const bool is_logical = name.ends_with("AND") || name.ends_with("OR");
    if (body.size() == 1 && is_plain_operator(body[0]) && body[0].origin.op == name &&
        (!is_logical || node.input(0).type() == DataType::Bool)) {
      return operation;
    }
  }
  unsupported("subgraph {} must be one sum, product, maximum, minimum, or logical AND or OR, with no options", index);
}

Value import_hlo_scatter(Builder& b, const TfliteNode& node) {
  const auto& options = node.options<schema::StablehloScatterOptions>();
  const ScatterOperation operation = combiner_in(node, options.update_computation_subgraph_index());
  const Value& x = node.input(0);
  auto [windows, batch] =
      read_starts(b, node.input(1), options.index_vector_dim(), options.scatter_dims_to_operand_dims(), x.rank());
  const AxisSet inserted = normalize_axes(copy_of(options.inserted_window_dims()), x.rank());
  const size_t rank = batch.size() + x.rank() - inserted.count();
  const Value updates =
      b.transpose(node.input(2, rank), moving_last(normalize_axes(copy_of(options.update_window_dims()), rank), rank));
  for (size_t axis = 0, next = batch.size(); axis < x.rank(); ++axis) {
    windows.extents.push_back(inserted[axis] ? 1 : updates.shape()[next++]);
  }
  const DataType numbers = x.type() == DataType::Bool ? DataType::UInt8 : x.type();
  return b.cast(scatter_windows(b, operation, b.cast(x, numbers), windows, b.cast(updates, numbers)), x.type());
}

Value import_hlo_pad(Builder& b, const TfliteNode& node) {
  const auto& options = node.options<schema::StablehloPadOptions>();
  const size_t rank = node.input(0).rank();
  Shape dilations(list_or(options.interior_padding(), rank, 0));
  for (int64_t& gap : dilations) {
    gap = checked_add(gap, 1);
  }
  const PadDescriptor border{.before = PerAxis<int64_t>(list_or(options.edge_padding_low(), rank, 0)),
                             .after = PerAxis<int64_t>(list_or(options.edge_padding_high(), rank, 0))};
  return b.pad(dilate(b, node.input(0), dilations, node.input(1)), border, node.input(1));
}

/// Reduces along one axis after another, which the operations' associativity allows.
Value reduce_windows(Builder& b, ReduceOperation operation, Value x, const Value& init_value,
                     std::span<const int64_t> extents, std::span<const int64_t> strides,
                     std::span<const int64_t> dilations) {
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    const WindowAxis window{.kernel = extents[axis], .stride = strides[axis], .dilation = dilations[axis]};
    check_window_axis(window);
    if (window.kernel == 1 && window.stride == 1) {
      continue;
    }
    const int64_t travel = x.shape()[axis] - window.span();
    const auto multiples = [&](int64_t count, int64_t step) { return b.mul(b.iota(count), b.integers({&step, 1})); };
    const Value starts = multiples(travel < 0 ? 0 : travel / window.stride + 1, window.stride);
    const Value taps = b.add(b.along_axis(starts, 0, 2), multiples(window.kernel, window.dilation));
    x = b.reduce(operation, b.gather(x, taps, static_cast<int64_t>(axis)), axis_range(axis + 1, axis + 2), false);
  }
  const Value pair = b.concat(
      {b.with_rank(b.broadcast(b.reshape(init_value, {}), x.shape()), x.rank() + 1), b.with_rank(x, x.rank() + 1)}, 0);
  return b.reduce(operation, pair, axis_range(0, 1), /*keep_axes=*/false);
}

Value import_hlo_reduce_window(Builder& b, const TfliteNode& node) {
  using enum ReduceOperation;
  const auto& options = node.options<schema::StablehloReduceWindowOptions>();
  const ScatterOperation combiner = combiner_in(node, options.body_subgraph_index());
  if (combiner == ScatterOperation::Replace) {
    invalid("its body has no operator");
  }
  const ReduceOperation operation = combiner == ScatterOperation::Add   ? Sum
                                    : combiner == ScatterOperation::Mul ? Product
                                    : combiner == ScatterOperation::Max ? Max
                                                                        : Min;
  const size_t rank = node.input(0).rank();
  const Value& init_value = node.input(1);
  const std::vector<int64_t> widths = list_or(options.padding(), 2 * rank, 0);
  PadDescriptor border;
  for (size_t axis = 0; axis < rank; ++axis) {
    border.before.push_back(widths[2 * axis]);
    border.after.push_back(widths[2 * axis + 1]);
  }
  const Value spread = dilate(b, node.input(0), Shape(list_or(options.base_dilations(), rank, 1)), init_value);
  return reduce_windows(b, operation, b.pad(spread, border, init_value), init_value,
                        list_or(options.window_dimensions(), rank, 1), list_or(options.window_strides(), rank, 1),
                        list_or(options.window_dilations(), rank, 1));
}

Value import_reduce_window(Builder& b, const TfliteNode& node) {
  using enum ReduceOperation;
  constexpr std::array kOperations{Sum, Product, Min, Max, Min, Max};  // From ADD to ANY.
  const auto function = static_cast<int>(node.options<schema::ReduceWindowOptions>().reduce_function());
  if (function < 1 || function > std::ssize(kOperations)) {
    invalid("the function is {}, but must be from ADD (1) to ANY (6)", function);
  }
  const size_t rank = node.input(0).rank();
  const std::vector<int64_t> extents = resolve_exactly(b, node.input(2), rank);
  const std::vector<int64_t> strides = resolve_exactly(b, node.input(3), rank);
  return reduce_windows(b, kOperations[function - 1], node.input(0), node.input(1), extents, strides,
                        resolve_exactly(b, node.input(4), rank));
}

constexpr OperatorImporter kStablehloImporters[] = {
    {Code::STABLEHLO_GATHER, import_hlo_gather, reads<schema::StablehloGatherOptions>(2), Scales::Ignored},
    {Code::STABLEHLO_SCATTER, import_hlo_scatter, reads<schema::StablehloScatterOptions>(3), Scales::Ignored},
    {Code::STABLEHLO_PAD, import_hlo_pad, reads<schema::StablehloPadOptions>(2), Scales::Ignored},
    {Code::STABLEHLO_REDUCE_WINDOW, import_hlo_reduce_window, reads<schema::StablehloReduceWindowOptions>(2),
     Scales::Ignored},
    {Code::REDUCE_WINDOW, import_reduce_window, reads<schema::ReduceWindowOptions>(5), Scales::Ignored},
};

}  // namespace

Family stablehlo_operators() {
  return kStablehloImporters;
}

}  // namespace tercel::tflite
