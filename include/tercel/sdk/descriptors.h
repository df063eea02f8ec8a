#pragma once

#include <algorithm>
#include <cstddef>
#include <new>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "tercel/sdk/descriptors/attention.h"
#include "tercel/sdk/descriptors/cache.h"
#include "tercel/sdk/descriptors/compressed.h"
#include "tercel/sdk/descriptors/custom.h"
#include "tercel/sdk/descriptors/dynamic.h"
#include "tercel/sdk/descriptors/elementwise.h"
#include "tercel/sdk/descriptors/indexing.h"
#include "tercel/sdk/descriptors/layers.h"
#include "tercel/sdk/descriptors/movement.h"
#include "tercel/sdk/descriptors/quantization.h"
#include "tercel/sdk/descriptors/recurrent.h"
#include "tercel/sdk/descriptors/reduction.h"
#include "tercel/sdk/descriptors/region.h"
#include "tercel/sdk/descriptors/sampling.h"
#include "tercel/sdk/descriptors/signals.h"
#include "tercel/sdk/descriptors/trees.h"

namespace tercel {

/// Every core operation. Each family's header lists its own.
using Operations =
    decltype(ElementwiseOperations() + MovementOperations() + IndexingOperations() + LayerOperations() +
             SamplingOperations() + ReductionOperations() + AttentionOperations() + QuantizationOperations() +
             RecurrentOperations() + SignalOperations() + CompressedOperations() + CacheOperations() +
             DynamicOperations() + TypeList<TreeEnsembleDescriptor, RegionDescriptor, CustomDescriptor>());

namespace detail {

template <typename... Types>
constexpr size_t largest_size(TypeList<Types...> /*types*/) {
  return std::max({sizeof(Types)...});
}

}  // namespace detail

/// Holds the descriptor of any core operation, and answers for its properties.
///
/// It is a tagged union, like std::variant. A variant of this many types takes seconds to compile, again in each file
/// that copies one; these copies and comparisons are compiled once.
class TERCEL_API Descriptor {
 public:
  Descriptor() : Descriptor(ElementwiseUnaryDescriptor{}) {}

  template <typename D>
  requires std::is_base_of_v<BaseDescriptor, D> Descriptor(D parameters) : index_(Operations::position_of<D>()) {
    static_assert(Operations::kHas<D>, "add the descriptor to the list at the end of its header");
    static_assert(alignof(D) <= alignof(Descriptor));
    new (storage_) D(std::move(parameters));
  }

  Descriptor(const Descriptor& other);
  Descriptor(Descriptor&& other) noexcept;
  Descriptor& operator=(const Descriptor& other);
  Descriptor& operator=(Descriptor&& other) noexcept;
  ~Descriptor();

  /// The operation's position in `Operations`.
  size_t index() const { return index_; }

  template <typename D>
  bool is() const {
    static_assert(Operations::kHas<D>);
    constexpr size_t kIndex = Operations::position_of<D>();
    return index_ == kIndex;
  }

  /// Null if it holds another operation.
  template <typename D>
  const D* as() const {
    return is<D>() ? std::launder(reinterpret_cast<const D*>(storage_)) : nullptr;
  }

  template <typename D>
  D* as() {
    return const_cast<D*>(std::as_const(*this).as<D>());
  }

  /// Returns `visitor(parameters)`. Later releases add operations, so a visitor needs a general case.
  template <typename Visitor>
  decltype(auto) visit(const Visitor& visitor) const {
    return dispatch(*this, visitor, Operations());
  }

  template <typename Visitor>
  decltype(auto) visit(const Visitor& visitor) {
    return dispatch(*this, visitor, Operations());
  }

  /// Such as "Conv".
  std::string_view name() const;

  /// Whether it derives from CompositeDescriptor.
  bool is_composite() const;

  // BaseDescriptor says what these mean.
  OperationProperties properties() const;
  bool permute_axes(const PermutationVector& order);
  double multiply_adds(std::span<const TensorInfo* const> inputs, const TensorInfo& output) const;
  bool has_integer_form(const Shape& input) const;

  /// Null unless the operation is a convolution or a matrix product.
  const Epilogue* epilogue() const;
  Epilogue* epilogue() { return const_cast<Epilogue*>(std::as_const(*this).epilogue()); }

  /// Null unless the operation is a quantized one.
  const IntegerArithmetic* integer_arithmetic() const;

  /// The operation must have an integer form.
  void set_integer_arithmetic(std::optional<IntegerArithmetic> arithmetic);

  size_t hash() const;
  bool operator==(const Descriptor& other) const;

 private:
  template <typename Result, typename D, typename Self, typename Visitor>
  static Result call(Self& self, const Visitor& visitor) {
    using Held = std::conditional_t<std::is_const_v<Self>, const D, D>;
    return visitor(*std::launder(reinterpret_cast<Held*>(self.storage_)));
  }

  template <typename Self, typename Visitor, typename... Types>
  static decltype(auto) dispatch(Self& self, const Visitor& visitor, TypeList<Types...> /*types*/) {
    using Result = decltype(visitor(*self.template as<CopyDescriptor>()));
    static constexpr Result (*kCalls[])(Self&, const Visitor&) = {call<Result, Types, Self, Visitor>...};
    return kCalls[self.index_](self, visitor);
  }

  size_t index_;
  alignas(int64_t) std::byte storage_[detail::largest_size(Operations())];
};

struct RegionNode {
  Descriptor descriptor;
  std::vector<size_t> sources;  ///< For each input, the earlier node that makes it, or `kOutside`.

  bool operator==(const RegionNode&) const = default;
};

inline bool RegionDescriptor::operator==(const RegionDescriptor& other) const {
  return nodes == other.nodes && results == other.results;
}

/// Checks an operation against its inputs, and returns its outputs. An optional input is null or left off the end.
TERCEL_API std::vector<TensorInfo> infer_outputs(const Descriptor& descriptor,
                                                 std::span<const TensorInfo* const> inputs);

}  // namespace tercel
