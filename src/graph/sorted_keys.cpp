#include "graph/sorted_keys.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/cancellation.h"
#include "core/errors.h"
#include "graph/custom_node.h"

namespace tercel {
namespace {

template <typename T>
bool key_precedes(T a, T b) {
  return a < b || (!std::isnan(a) && std::isnan(b));
}

template <typename T>
void find_each_key(std::span<const T> keys, std::span<const T> wanted, std::span<int64_t> places, bool may_be_absent) {
  CancellationPoll poll;
  for (size_t index = 0; index < wanted.size(); ++index) {
    poll.advance();
    const auto found = std::ranges::lower_bound(keys, wanted[index], key_precedes<T>);
    const bool is_absent = found == keys.end() || key_precedes(wanted[index], *found);
    if (is_absent && !may_be_absent) {
      fail(ErrorKind::InvalidArgument, "element {} of its input is none of the {} known values", index, keys.size());
    }
    places[index] = is_absent ? std::ssize(keys) : found - keys.begin();
  }
}

}  // namespace

template <typename T>
std::vector<int64_t> sorted_key_places(std::span<const T> keys, bool prefers_last) {
  std::vector<int64_t> places(keys.size());
  std::iota(places.begin(), places.end(), 0);
  if (prefers_last) {
    std::ranges::reverse(places);
  }
  const auto precedes = [&](int64_t a, int64_t b) { return key_precedes(keys[a], keys[b]); };
  std::ranges::stable_sort(places, precedes);
  places.erase(std::unique(places.begin(), places.end(), std::not_fn(precedes)), places.end());
  return places;
}

template std::vector<int64_t> sorted_key_places(std::span<const int64_t>, bool);
template std::vector<int64_t> sorted_key_places(std::span<const double>, bool);

Value find_keys(Builder& b, const Value& sorted_keys, const Value& x, bool may_be_absent) {
  if (x.type() != sorted_keys.type() || (x.type() != DataType::Int64 && x.type() != DataType::Float64)) {
    invalid("{} cannot be looked up among keys that are {}", to_string(x.info()), to_string(sorted_keys.info()));
  }
  const auto compute = [may_be_absent](std::span<const Tensor> in, std::span<const Tensor> out) {
    const std::span<int64_t> places = out[0].mutable_values<int64_t>();
    in[0].type() == DataType::Int64
        ? find_each_key(in[0].values<int64_t>(), in[1].values<int64_t>(), places, may_be_absent)
        : find_each_key(in[0].values<double>(), in[1].values<double>(), places, may_be_absent);
  };
  return apply_on_host(b, {sorted_keys, x}, {{{DataType::Int64, x.shape()}}, compute})[0];
}

}  // namespace tercel
