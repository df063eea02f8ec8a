#include <algorithm>
#include <array>

#include "formats/tflite/operators.h"
#include "graph/axes.h"

namespace tercel::tflite {
namespace {

template <ReduceOperation Operation>
Value import_reduce(Builder& b, const TfliteNode& node) {
  const Value& x = node.input(0);
  const Value listed_axes = node.optional_input(1);
  if (x.rank() == 0) {
    return x;
  }
  const AxisSet axes = normalize_axes(b.resolve_integers(listed_axes), x.rank());
  return b.reduce(Operation, x, axes, node.options<schema::ReducerOptions>().keep_dims());
}

size_t resolve_axis(Builder& b, const TfliteNode& node) {
  return normalize_axis(b.resolve_integer(node.input(1)), node.input(0).rank());
}

template <bool Largest>
Value import_arg_reduce(Builder& b, const TfliteNode& node) {
  const Value& x = node.input(0);
  const size_t axis = resolve_axis(b, node);
  const Value numbers = x.type() == DataType::Bool ? b.cast(x, DataType::UInt8) : x;
  const Value positions = b.apply(ArgReduceDescriptor{.axis = axis, .largest = Largest}, {numbers});
  return b.cast(b.squeeze(positions, std::array{static_cast<int64_t>(axis)}), node.output_type());
}

Value import_cumsum(Builder& b, const TfliteNode& node) {
  const auto& options = node.options<schema::CumsumOptions>();
  const CumulativeDescriptor sums{
      .axis = resolve_axis(b, node), .exclusive = options.exclusive(), .reverse = options.reverse()};
  return b.apply(sums, {node.input(0)});
}

std::vector<Value> import_top_k(Builder& b, const TfliteNode& node) {
  const Value& x = node.input(0);
  const TopKDescriptor top{.axis = normalize_axis(-1, x.rank()), .k = b.resolve_integer(node.input(1))};
  const std::vector<Value> results = b.apply_many(top, {x});
  return {results[0], b.cast(results[1], node.output_type(1))};
}

Value import_softmax(Builder& b, const TfliteNode& node) {
  const Value& x = node.input(0);
  const float beta = node.options<schema::SoftmaxOptions>().beta();
  return b.softmax(beta == 1 ? x : b.mul(x, b.scalar_like(x, beta)), -1);
}

Value import_log_softmax(Builder& b, const TfliteNode& node) {
  return b.softmax(node.input(0), -1, /*logarithm=*/true);
}

Value import_l2_normalization(Builder& b, const TfliteNode& node) {
  constexpr double kSmallestNorm = 1e-6;
  const Value& x = node.input(0);
  const AxisSet last = normalize_axes(std::array<int64_t, 1>{-1}, x.rank());
  const Value norm = b.sqrt(b.reduce(ReduceOperation::Sum, b.mul(x, x), last, true));
  return activate(b, b.div(x, b.max(norm, b.scalar_like(x, kSmallestNorm))),
                  node.options<schema::L2NormOptions>().fused_activation_function());
}

/// x * (bias + alpha * the sum of squares over nearby channels) ^ -beta
Value import_local_response_normalization(Builder& b, const TfliteNode& node) {
  const auto& options = node.options<schema::LocalResponseNormalizationOptions>();
  const Value& x = node.input(0, 4);
  const int64_t radius = std::min<int64_t>(options.radius(), x.extent(3));
  const WindowAxis nearby{.kernel = 2 * radius + 1, .pad_before = radius, .pad_after = radius};
  const PoolingDescriptor average{.operation = PoolingOperation::Average, .window = {nearby}, .count_padding = true};
  const Value squares = b.reshape(b.mul(x, x), {extent_product(x.shape(), 0, 3), x.extent(3), 1});
  const Value means = b.reshape(b.apply(average, {squares}), x.shape());
  const Value scaled_sums = b.mul(means, b.scalar_like(x, options.alpha() * static_cast<double>(nearby.kernel)));
  return b.mul(x, b.pow(b.add(scaled_sums, b.scalar_like(x, options.bias())), b.scalar_like(x, -options.beta())));
}

constexpr OperatorImporter kReductionImporters[] = {
    {Code::SUM, import_reduce<ReduceOperation::Sum>, reads<schema::ReducerOptions>(2)},
    {Code::MEAN, import_reduce<ReduceOperation::Mean>, reads<schema::ReducerOptions>(2)},
    {Code::REDUCE_PROD, import_reduce<ReduceOperation::Product>, reads<schema::ReducerOptions>(2)},
    {Code::REDUCE_MAX, import_reduce<ReduceOperation::Max>, reads<schema::ReducerOptions>(2), Scales::Shared},
    {Code::REDUCE_MIN, import_reduce<ReduceOperation::Min>, reads<schema::ReducerOptions>(2), Scales::Shared},
    {Code::REDUCE_ANY, import_reduce<ReduceOperation::Max>, reads<schema::ReducerOptions>(2)},
    {Code::REDUCE_ALL, import_reduce<ReduceOperation::Min>, reads<schema::ReducerOptions>(2)},
    {Code::ARG_MAX, import_arg_reduce<true>, reads(2), Scales::Ignored},
    {Code::ARG_MIN, import_arg_reduce<false>, reads(2), Scales::Ignored},
    {Code::CUMSUM, import_cumsum, reads<schema::CumsumOptions>(2)},
    {Code::TOPK_V2, import_top_k, reads(2, 2), Scales::Ignored},
    {Code::SOFTMAX, import_softmax, reads<schema::SoftmaxOptions>(1)},
    {Code::LOG_SOFTMAX, import_log_softmax, reads(1)},
    {Code::L2_NORMALIZATION, import_l2_normalization, reads<schema::L2NormOptions>(1)},
    {Code::LOCAL_RESPONSE_NORMALIZATION, import_local_response_normalization,
     reads<schema::LocalResponseNormalizationOptions>(1)},
};

}  // namespace

Family reduction_operators() {
  return kReductionImporters;
}

}  // namespace tercel::tflite
