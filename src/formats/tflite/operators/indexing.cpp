#include <algorithm>
#include <array>
#include <bit>
#include <limits>

#include "core/arithmetic.h"
#include "core/errors.h"
#include "formats/tflite/operators.h"
#include "formats/tflite/operators/windows.h"
#include "graph/axes.h"
#include "graph/definitions/indices.h"

namespace tercel::tflite {
namespace {

using Comparison = ComparisonOperation;

/// TFLite's indices may not be negative, while the core gathers count those from the end: see kForwardIndexMask.
Value forward_indices(Builder& b, const Value& x) {
  return b.binary(BinaryOperation::And, as_indices(b, x), b.literal({DataType::Int64, {}}, &kForwardIndexMask));
}

/// Each element's index along `axis`, for broadcasting against a tensor of this shape.
Value positions_along(Builder& b, const Shape& shape, size_t axis) {
  return b.along_axis(b.iota(shape[axis]), axis, shape.size());
}

Value import_gather(Builder& b, const TfliteNode& node) {
  const auto& options = node.options<schema::GatherOptions>();
  const Value indices = forward_indices(b, node.input(1));
  const int64_t batch_dims = options.batch_dims();
  return b.gather(node.input(0), indices, options.axis(),
                  batch_dims < 0 ? normalize_axis(batch_dims, indices.rank()) : batch_dims);
}

Value import_embedding_lookup(Builder& b, const TfliteNode& node) {
  return b.gather(node.input(1), forward_indices(b, node.input(0)), 0);
}

/// Gives the row of each wanted key, or zeros, and whether it was found. The table's keys are in ascending order.
std::vector<Value> import_hashtable_lookup(Builder& b, const TfliteNode& node) {
  const Value& wanted = node.input(0, 1);
  const Value& keys = node.input(1, 1);
  const Value& rows = node.input(2);
  if (keys.elements() == 0 || rows.extent(0) != keys.elements()) {
    invalid("there are {} keys for the rows {}", keys.elements(), to_string(rows.shape()));
  }
  // A binary search for all the keys at once.
  const Value last = b.integers(std::array{keys.elements() - 1});
  Value positions = b.full(DataType::Int64, wanted.shape(), 0);
  for (auto step = static_cast<int64_t>(std::bit_floor<uint64_t>(keys.elements() - 1)); step > 0; step /= 2) {
    const Value further = b.min(b.add(positions, b.integers(std::array{step})), last);
    positions = b.select(b.compare(Comparison::LessOrEqual, b.gather(keys, further, 0), wanted), further, positions);
  }
  const Value found = b.compare(Comparison::Equal, b.gather(keys, positions, 0), wanted);
  return {b.select(b.along_axis(found, 0, rows.rank()), b.gather(rows, positions, 0), b.scalar_like(rows, 0)),
          b.cast(found, DataType::UInt8)};
}

Value import_gather_nd(Builder& b, const TfliteNode& node) {
  return b.apply(GatherNdDescriptor{}, {node.input(0), forward_indices(b, node.input(1))});
}

Value scatter(Builder& b, ScatterOperation operation, const Value& x, const Value& indices, const Value& updates) {
  return b.apply(ScatterNdDescriptor{.operation = operation}, {x, forward_indices(b, indices), updates});
}

Value import_scatter_nd(Builder& b, const TfliteNode& node) {
  const Value& updates = node.input(1);
  const Value zeros = b.full(updates.type(), resolve_shape(b, node.input(2)), 0);
  if (updates.type() != DataType::Bool) {
    return scatter(b, ScatterOperation::Add, zeros, node.input(0), updates);
  }
  const Value any = scatter(b, ScatterOperation::Max, b.cast(zeros, DataType::UInt8), node.input(0),
                            b.cast(updates, DataType::UInt8));
  return b.cast(any, DataType::Bool);
}

/// An embedding bag. The ids and their weights form a sparse tensor. The table's rows for the ids are weighted, and
/// summed or averaged along that tensor's last axis.
Value import_embedding_lookup_sparse(Builder& b, const TfliteNode& node) {
  const Value& positions = node.input(1, 2);
  const Value& weights = node.input(3, 1);
  const Value& table = node.input(4);
  Shape groups = resolve_shape(b, node.input(2, 1));
  if (groups.empty() || std::ssize(groups) != positions.extent(1)) {
    invalid("the positions {} do not fit the dense shape {}", to_string(positions.shape()), to_string(groups));
  }
  groups.erase(groups.size() - 1);
  // A leading axis of zeros gives the scatter something to index even when there is only one group.
  const Value targets = b.pad(positions, {.before = {0, 1}, .after = {0, -1}});
  const auto total = [&](const Value& terms) {
    Shape shape = groups;
    std::ranges::copy(std::span(terms.shape()).subspan(1), std::back_inserter(shape));
    const Value zeros = b.with_rank(b.full(terms.type(), shape, 0), shape.size() + 1);
    return b.reshape(scatter(b, ScatterOperation::Add, zeros, targets, terms), shape);
  };
  const Value rows = b.gather(table, forward_indices(b, node.input(0, 1)), 0);
  const Value factors = b.along_axis(weights, 0, rows.rank());
  Value sums = total(b.mul(rows, factors));

  using schema::CombinerType;
  const CombinerType combiner = node.options<schema::EmbeddingLookupSparseOptions>().combiner();
  if (combiner == CombinerType::SUM) {
    return sums;
  }
  if (combiner != CombinerType::MEAN && combiner != CombinerType::SQRTN) {
    invalid("the combiner is {}, but must be SUM, MEAN or SQRTN (0 to 2)", static_cast<int>(combiner));
  }
  const Value divisors = combiner == CombinerType::MEAN ? total(factors) : b.sqrt(total(b.mul(factors, factors)));
  const Value members = total(b.full(factors.type(), factors.shape(), 1));
  return b.select(b.cast(members, DataType::Bool), b.div(sums, divisors), sums);
}

Value import_sparse_to_dense(Builder& b, const TfliteNode& node) {
  const Value& given = node.input(0);
  const Value indices = given.rank() < 2 ? b.reshape(given, {given.elements(), 1}) : given;
  const Value background = b.broadcast(b.reshape(node.input(3), {}), resolve_shape(b, node.input(1)));
  return scatter(b, ScatterOperation::Replace, background, indices, b.broadcast(node.input(2), {indices.extent(0)}));
}

/// What a segment with no members holds.
double empty_segment(ScatterOperation operation) {
  constexpr double kLargest = std::numeric_limits<float>::max();  // An integer saturates.
  switch (operation) {
    case ScatterOperation::Mul:
      return 1;
    case ScatterOperation::Max:
      return -kLargest;
    case ScatterOperation::Min:
      return kLargest;
    default:
      return 0;
  }
}

/// Combines the parts of `x` that have the same id. A negative id drops its part.
Value reduce_segments(Builder& b, ScatterOperation operation, const Value& x, const Value& given, int64_t count) {
  // Dropped parts go to a spare segment at the start.
  const Value ids = as_indices(b, given);
  Shape shape(std::span(x.shape()).subspan(std::min(ids.rank(), x.rank())));
  shape.insert(0, checked_add(count, 1));
  const Value targets =
      b.unsqueeze(b.add(b.max(ids, b.scalar_like(ids, -1)), b.scalar_like(ids, 1)), std::array<int64_t, 1>{-1});
  return b.slice(scatter(b, operation, b.full(x.type(), shape, empty_segment(operation)), targets, x), 0, 1, count);
}

template <ScatterOperation Operation>
Value import_unsorted_segments(Builder& b, const TfliteNode& node) {
  return reduce_segments(b, Operation, node.input(0), node.input(1), b.resolve_integer(node.input(2)));
}

Value import_segment_sum(Builder& b, const TfliteNode& node) {
  const Value& ids = node.input(1, 1);
  const int64_t last = ids.elements() == 0 ? -1 : b.resolve_integer(b.slice(ids, 0, ids.elements() - 1, 1));
  return reduce_segments(b, ScatterOperation::Add, node.input(0), ids, checked_add(last, 1));
}

/// `starts` has an int64 [1] for each axis. An update that is narrower along one axis only is that of a cache.
Value updated_slice(Builder& b, const TfliteNode& node, std::vector<Value> starts) {
  const Value& x = node.input(0);
  const Value& update = node.input(1, x.rank());
  std::vector<size_t> narrower;
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    if (update.shape()[axis] != x.shape()[axis]) {
      narrower.push_back(axis);
    }
  }
  if (narrower.empty()) {
    return update;  // Any start is moved back to 0.
  }
  if (const size_t axis = narrower.front(); narrower.size() == 1) {
    return b.apply(CacheUpdateDescriptor{.axis = axis, .extent = x.shape()[axis], .overflow = CacheOverflow::Shift},
                   {x, update, starts[axis]});
  }
  Windows window{.count = 1, .extents = update.shape(), .starts = std::move(starts)};
  return scatter_windows(b, ScatterOperation::Replace, x, moved_inside(b, std::move(window), x.shape()), update);
}

Value import_dynamic_update_slice(Builder& b, const TfliteNode& node) {
  if (node.optional_input(2) && node.input(1).shape() == node.input(0).shape()) {
    return node.input(1);
  }
  const Value indices = as_indices(b, node.input(2, 1));
  std::vector<Value> starts(node.input(0).rank());
  for (size_t axis = 0; axis < starts.size(); ++axis) {
    starts[axis] = b.slice(indices, 0, static_cast<int64_t>(axis), 1);
  }
  return updated_slice(b, node, std::move(starts));
}

/// StableHLO gives each start as an input of its own.
Value import_hlo_dynamic_update_slice(Builder& b, const TfliteNode& node) {
  std::vector<Value> starts(node.input(0).rank());
  if (node.input_count() != 2 + starts.size()) {
    invalid("it has {} inputs, but needs a tensor, an update, and a start for each of {} axes", node.input_count(),
            starts.size());
  }
  for (size_t axis = 0; axis < starts.size(); ++axis) {
    starts[axis] = b.reshape(as_indices(b, node.input(2 + axis)), {1});
  }
  return updated_slice(b, node, std::move(starts));
}

Value import_reverse_sequence(Builder& b, const TfliteNode& node) {
  const auto& options = node.options<schema::ReverseSequenceOptions>();
  const Value& x = node.input(0);
  const size_t axis = normalize_axis(options.seq_dim(), x.rank());
  const Value lengths =
      b.along_axis(as_indices(b, node.input(1, 1)), normalize_axis(options.batch_dim(), x.rank()), x.rank());
  return b.reverse_sequences(x, lengths, axis);
}

Value import_where(Builder& b, const TfliteNode& node) {
  return b.cast(b.counted_rows(b.apply_many(NonZeroDescriptor{}, {node.input(0)})), node.output_type());
}

std::vector<Value> import_unique(Builder& b, const TfliteNode& node) {
  const Value& x = node.input(0, 1);
  const std::vector<Value> found = b.apply_many(UniqueDescriptor{.sorted = false}, {b.reshape(x, {x.elements(), 1})});
  return {b.gather(x, b.counted_rows({found[0], found[3]}), 0), b.cast(found[2], node.output_type(1))};
}

Value import_one_hot(Builder& b, const TfliteNode& node) {
  const Value& indices = node.input(0);
  const size_t rank = indices.rank() + 1;
  const size_t axis = normalize_axis(node.options<schema::OneHotOptions>().axis(), rank);
  const Value classes = b.along_axis(b.cast(b.iota(b.resolve_integer(node.input(1))), indices.type()), axis, rank);
  const Value hot = b.compare(Comparison::Equal, b.unsqueeze(indices, std::array{static_cast<int64_t>(axis)}), classes);
  return b.select(hot, b.reshape(node.input(2), {}), b.reshape(node.input(3), {}));
}

/// `matrices` with `diagonals` [..., min(rows, columns)] in place of their own.
Value set_diagonals(Builder& b, const Value& matrices, const Value& diagonals) {
  const Shape plane{matrices.extent(-2), matrices.extent(-1)};
  const Value on_diagonal = b.compare(Comparison::Equal, positions_along(b, plane, 0), positions_along(b, plane, 1));
  const std::array<int64_t, 1> longer_axis{plane[0] <= plane[1] ? -1 : -2};
  return b.select(on_diagonal, b.unsqueeze(diagonals, longer_axis), matrices);
}

Value import_matrix_diag(Builder& b, const TfliteNode& node) {
  const Value& diagonals = node.input(0);
  return set_diagonals(b, b.full(diagonals.type(), {diagonals.extent(-1), diagonals.extent(-1)}, 0), diagonals);
}

Value import_matrix_set_diag(Builder& b, const TfliteNode& node) {
  return set_diagonals(b, node.input(0), node.input(1));
}

constexpr OperatorImporter kIndexingImporters[] = {
    {Code::GATHER, import_gather, reads<schema::GatherOptions>(2), Scales::Table, /*plain_input=*/1},
    {Code::GATHER_ND, import_gather_nd, reads(2), Scales::Ignored},
    {Code::EMBEDDING_LOOKUP, import_embedding_lookup, reads(2), Scales::Table, /*plain_input=*/0},
    {Code::EMBEDDING_LOOKUP_SPARSE, import_embedding_lookup_sparse, reads<schema::EmbeddingLookupSparseOptions>(5),
     Scales::Ignored},
    {Code::HASHTABLE_LOOKUP, import_hashtable_lookup, reads(3, 2), Scales::Ignored},
    {Code::SCATTER_ND, import_scatter_nd, reads(3), Scales::Ignored},
    {Code::SPARSE_TO_DENSE, import_sparse_to_dense, reads(4), Scales::Ignored},
    {Code::SEGMENT_SUM, import_segment_sum, reads(2), Scales::Ignored},
    {Code::UNSORTED_SEGMENT_SUM, import_unsorted_segments<ScatterOperation::Add>, reads(3), Scales::Ignored},
    {Code::UNSORTED_SEGMENT_PROD, import_unsorted_segments<ScatterOperation::Mul>, reads(3), Scales::Ignored},
    {Code::UNSORTED_SEGMENT_MAX, import_unsorted_segments<ScatterOperation::Max>, reads(3), Scales::Ignored},
    {Code::UNSORTED_SEGMENT_MIN, import_unsorted_segments<ScatterOperation::Min>, reads(3), Scales::Ignored},
    {Code::DYNAMIC_UPDATE_SLICE, import_dynamic_update_slice, reads(3), Scales::Ignored},
    {Code::STABLEHLO_DYNAMIC_UPDATE_SLICE, import_hlo_dynamic_update_slice, reads(Reads::kAny), Scales::Ignored},
    {Code::REVERSE_SEQUENCE, import_reverse_sequence, reads<schema::ReverseSequenceOptions>(2), Scales::Ignored},
    {Code::WHERE, import_where, reads(1), Scales::Ignored},
    {Code::UNIQUE, import_unique, reads(1, 2), Scales::Ignored},
    {Code::ONE_HOT, import_one_hot, reads<schema::OneHotOptions>(4), Scales::Ignored},
    {Code::MATRIX_DIAG, import_matrix_diag, reads(1), Scales::Ignored},
    {Code::MATRIX_SET_DIAG, import_matrix_set_diag, reads(2), Scales::Ignored},
};

}  // namespace

Family indexing_operators() {
  return kIndexingImporters;
}

}  // namespace tercel::tflite
