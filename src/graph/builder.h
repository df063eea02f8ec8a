#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "core/memory_meter.h"
#include "graph/constants/constant_store.h"
#include "graph/graph_break.h"
#include "graph/located_error.h"
#include "graph/value.h"
#include "tercel/sdk/mutator.h"

namespace tercel {

/// What passes into a loop, from one iteration to the next, and out of it.
struct LoopState {
  Value goes_on;               ///< One element: whether the body runs (again). Empty in what the loop hands out.
  std::vector<Value> carried;  ///< Their number, types and shapes may change on the way, and any may be an empty Value.
  std::vector<int64_t> layout = {};  ///< Handed on as it is: whatever else the importer must know of `carried`.

  /// Tensors to collect, such as one from each step of a scan. The body finds these lists empty, and what it puts in
  /// one is appended. At the end, neighbours of one type and shape come out as one tensor, stacked on a new first axis.
  std::vector<std::vector<Value>> lists = {};
};

/// Builds a graph from an importer's operators. Every call checks its operands and knows its result's shape at once,
/// and what depends only on constants is folded. Axes may count from the end, and operands broadcast as in NumPy.
class Builder {
 public:
  /// Takes a subgraph that ends in a graph break, and returns the value there. After a loop edge that is the head to
  /// build from next, which may be any number of iterations later.
  using BreakHandler = std::function<BreakValue(Subgraph)>;

  Builder(ConstantStore& constants, BreakHandler on_break, bool fold_constants = true);
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;

  Value input(const TensorInfo& info);

  /// Of what is being built.
  const Origin& origin() const { return origin_; }
  Subgraph finish(std::span<const Value> outputs);

  /// Calls `function`. The operations that it adds, and the errors that it throws, name `origin`.
  template <typename Function>
  decltype(auto) within(const Origin& origin, Function&& function) {
    const OriginScope scope(origin_, origin);
    return blame(origin, function);
  }

  /// Any core operation, exactly as its descriptor defines it. An empty Value is an absent input.
  Value apply(Descriptor descriptor, const std::vector<Value>& inputs);
  std::vector<Value> apply_many(Descriptor descriptor, const std::vector<Value>& inputs);

  // Constants.

  Value constant(ConstantPtr constant);
  Value literal(const TensorInfo& info, const void* data);
  Value scalar(DataType type, double value);
  Value scalar_like(const Value& x, double value) { return scalar(x.type(), value); }
  Value integers(std::span<const int64_t> values);  ///< An int64 vector.
  Value full(DataType type, const Shape& shape, double value);
  Value iota(int64_t count);  ///< The int64 vector 0, 1, ..., count - 1.

  // Values needed now, because they set a shape or pick a branch. Unless `x` is a constant this is a graph break, and
  // the rest is planned again for each different value; so keep indices and the like as data.

  Constant::Values resolve(const Value& x);
  std::vector<int64_t> resolve_integers(const Value& x);
  std::vector<double> resolve_floats(const Value& x);
  int64_t resolve_integer(const Value& x);  ///< Throws unless `x` has one element, as does `resolve_float`.
  double resolve_float(const Value& x);

  /// While one lives, to resolve a value that is not a constant throws NeedsExactLength, and breaks nothing.
  class WithoutBreaks {
   public:
    explicit WithoutBreaks(Builder& builder) : builder_(builder), outer_(std::exchange(builder.may_break_, false)) {}
    WithoutBreaks(const WithoutBreaks&) = delete;
    WithoutBreaks& operator=(const WithoutBreaks&) = delete;
    ~WithoutBreaks() { builder_.may_break_ = outer_; }

   private:
    Builder& builder_;
    bool outer_;
  };

  /// While the state says to go on, replaces it by what `body` makes of it; and returns the last. This is a graph
  /// break.
  ///
  /// `body` builds one iteration, and is called only for shapes that have no plan yet: perhaps never, whatever the
  /// count of iterations. It may resolve values, hold other loops, and read any Value from outside. But it must leave
  /// all outside as it was, and no Value that it makes or is given may outlast it, except in its result. What is
  /// carried is never a constant in the body, so leave out weights and all else that the body only passes on.
  LoopState loop(LoopState state, const std::function<LoopState(LoopState)>& body);

  /// While one lives, what is built is the repetition that an int64 scalar numbers: a run, or a step of a loop.
  class Repeat {
   public:
    Repeat(Builder& builder, Value number) : numbers_(builder.repeats_) { numbers_.push_back(std::move(number)); }
    Repeat(const Repeat&) = delete;
    Repeat& operator=(const Repeat&) = delete;
    ~Repeat() { numbers_.pop_back(); }

   private:
    std::vector<Value>& numbers_;
  };

  /// Their numbers, outermost first. With them, one seed gives other random numbers in each repetition.
  const std::vector<Value>& repeats() const { return repeats_; }

  // Elementwise.

  Value unary(UnaryOperation operation, const Value& x, float alpha = 0, float beta = 0);
  Value binary(BinaryOperation operation, const Value& a, const Value& b);
  Value compare(ComparisonOperation operation, const Value& a, const Value& b);
  Value select(const Value& condition, const Value& a, const Value& b);
  Value cast(const Value& x, DataType type);

  Value add(const Value& a, const Value& b) { return binary(BinaryOperation::Add, a, b); }
  Value sub(const Value& a, const Value& b) { return binary(BinaryOperation::Sub, a, b); }
  Value mul(const Value& a, const Value& b) { return binary(BinaryOperation::Mul, a, b); }
  Value div(const Value& a, const Value& b) { return binary(BinaryOperation::Div, a, b); }
  Value max(const Value& a, const Value& b) { return binary(BinaryOperation::Max, a, b); }
  Value min(const Value& a, const Value& b) { return binary(BinaryOperation::Min, a, b); }
  Value pow(const Value& a, const Value& b) { return binary(BinaryOperation::Pow, a, b); }
  Value abs(const Value& x) { return unary(UnaryOperation::Abs, x); }
  Value neg(const Value& x) { return unary(UnaryOperation::Neg, x); }
  Value exp(const Value& x) { return unary(UnaryOperation::Exp, x); }
  Value log(const Value& x) { return unary(UnaryOperation::Log, x); }
  Value sqrt(const Value& x) { return unary(UnaryOperation::Sqrt, x); }
  Value clamp(const Value& x, float low, float high) { return unary(UnaryOperation::Clamp, x, low, high); }
  Value relu(const Value& x);

  // Quantization. An importer writes a quantized operator as quantize(operator(dequantize(x), ...)), whatever the
  // operator; IntegerArithmeticMutator then gives it integer arithmetic where the core has that.

  Value quantize(const Value& x, DataType type, const Quantization& quantization);
  Value dequantize(const Value& x, const Quantization& quantization);

  // Data movement. One that would change nothing returns its input.

  Value reshape(const Value& x, Shape shape);  ///< One extent may be -1.
  Value squeeze(const Value& x, std::span<const int64_t> axes);
  Value unsqueeze(const Value& x, std::span<const int64_t> axes);  ///< `axes` are the result's.
  Value with_rank(const Value& x, size_t rank);                    ///< Adds leading axes of extent 1.
  Value transpose(const Value& x, const PermutationVector& permutation);
  Value move_axis(const Value& x, int64_t from, int64_t to);        ///< The others keep their order.
  Value along_axis(const Value& values, size_t axis, size_t rank);  ///< The other extents are 1.
  Value channels_last(const Value& x);                              ///< NCHW to NHWC.
  Value channels_first(const Value& x);                             ///< NHWC to NCHW.
  Value slice(const Value& x, const SliceDescriptor& slice);
  Value slice(const Value& x, int64_t axis, int64_t start, int64_t count, int64_t step = 1);
  std::vector<Value> split(const Value& x, int64_t axis, std::vector<int64_t> sizes);
  Value concat(std::vector<Value> parts, int64_t axis);
  Value broadcast(const Value& x, const Shape& shape);  ///< To exactly this shape.
  Value tile(const Value& x, std::span<const int64_t> repeats);

  /// A negative width crops. Without `value`, the border is zero.
  Value pad(const Value& x, PadDescriptor pad, const Value& value = {});

  /// Takes indices of any integer type.
  Value gather(const Value& x, const Value& indices, int64_t axis, size_t batch_dims = 0);

  /// Reverses the first `lengths` steps of each sequence. The int64 lengths have x's rank, and broadcast.
  Value reverse_sequences(const Value& x, const Value& lengths, size_t time_axis);

  // Layers.

  /// NumPy's matmul, with vectors and broadcasting.
  Value matmul(const Value& a, const Value& b);
  Value reduce(ReduceOperation operation, const Value& x, const AxisSet& axes, bool keep_axes);
  Value softmax(const Value& x, int64_t axis, bool logarithm = false);

  /// For operations that give padded rows and a count, as NonZero does: the rows that count. This is a graph break.
  Value counted_rows(const std::vector<Value>& rows_and_count);

 private:
  class OriginScope {
   public:
    OriginScope(Origin& current, const Origin& origin) : current_(current), outer_(std::exchange(current, origin)) {}
    ~OriginScope() { current_ = outer_; }

   private:
    Origin& current_;
    Origin outer_;
  };

  Value new_value(const TensorInfo& info, ConstantPtr constant, ValueId id);
  ValueId id_of(Value::Record& record);

  /// Empty unless the operation folds. Most of what does is shape arithmetic, which so never enters the graph.
  std::vector<ConstantPtr> fold(const Descriptor& descriptor, const std::vector<Value>& inputs);
  std::vector<ValueId> add_node(Descriptor&& descriptor, const std::vector<Value>& inputs);

  /// What a record was before a graph break made a constant of it.
  struct Resolution {
    Value::Record* record;
    std::optional<uint32_t> slot;
    Value::Record* integers;
  };

  void break_graph(Value::Record& needed);
  void carry_held_values();
  BreakValue end_subgraph(GraphBreak graph_break);

  struct OpenLoop;
  LoopHead run_to_head(OpenLoop& loop, LoopState state);
  LoopState state_at(const OpenLoop& loop, LoopHead head);

  ConstantStore& constants_;
  BreakHandler on_break_;
  bool fold_constants_;
  bool may_break_ = true;
  Subgraph subgraph_;
  Origin origin_;
  std::deque<Value::Record> records_;
  MemoryCharge records_memory_;
  std::vector<Value::Record*> in_subgraph_;
  std::vector<Value::Record*> dequantized_;  // Since the last graph break.
  std::vector<Resolution> resolutions_;      // For a loop to undo at the end of an iteration.
  std::vector<Value> repeats_;
  uint32_t slot_count_ = 0;
};

/// The slice that keeps everything.
SliceDescriptor whole_of(const Value& x);

}  // namespace tercel
