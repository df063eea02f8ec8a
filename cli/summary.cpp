#include "summary.h"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "text.h"
#include "widest_type.h"

namespace tercel::cli {
namespace {

constexpr size_t kMostValuesListed = 8;
constexpr size_t kLargestListed = 3;

std::string format_element(const Tensor& tensor, size_t index) {
  const void* address = static_cast<const char*>(tensor.data()) + index * size_of(tensor.type());
  const Tensor element = Tensor::borrow(tensor.type(), {}, address);
  return with_widest(tensor.type(), [&]<typename T>(T) {
    return fmt::format(fmt::runtime(std::is_integral_v<T> ? "{}" : "{:.6g}"),
                       element.cast(kDataTypeOf<T>).template values<T>()[0]);
  });
}

Table summarize(const Tensor& tensor) {
  if (tensor.type() == DataType::String) {
    const std::span<const std::string> strings = tensor.strings();
    std::vector<std::string> listed;
    for (size_t index = 0; index < std::min(strings.size(), kMostValuesListed + 1); ++index) {
      listed.push_back(index < kMostValuesListed ? quote(strings[index]) : "...");
    }
    return {{"values", listed.empty() ? "none" : join(listed, " ")}};
  }
  const Tensor doubles = tensor.cast(DataType::Float64);
  const std::span<const double> values = doubles.values<double>();
  std::vector<std::string> listed;
  std::vector<size_t> numbers;  // The indices of all but the NaNs.
  double sum = 0;
  for (size_t index = 0; index < values.size(); ++index) {
    if (index <= kMostValuesListed) {
      listed.push_back(index < kMostValuesListed ? format_element(tensor, index) : "...");
    }
    if (!std::isnan(values[index])) {
      numbers.push_back(index);
      sum += values[index];
    }
  }
  Table rows = {{"values", values.empty() ? "none" : join(listed, " ")}};
  if (numbers.size() < values.size()) {
    rows.push_back({"NaNs", std::to_string(values.size() - numbers.size())});
  }
  if (numbers.size() < 2) {
    return rows;
  }

  const auto ranks_higher = [&](size_t a, size_t b) { return values[a] != values[b] ? values[a] > values[b] : a < b; };
  const size_t smallest = *std::ranges::max_element(numbers, ranks_higher);
  std::vector<size_t> largest(std::min(numbers.size(), kLargestListed));
  std::ranges::partial_sort_copy(numbers, largest, ranks_higher);
  rows.push_back({"range", fmt::format("{} to {}, mean {:.6g}", format_element(tensor, smallest),
                                       format_element(tensor, largest.front()), sum / numbers.size())});

  // An output with one long axis is most often a classifier's scores.
  if (std::ranges::count(tensor.shape(), static_cast<int64_t>(values.size())) > 0) {
    std::vector<std::string> entries;
    entries.reserve(largest.size());
    for (const size_t index : largest) {
      entries.push_back(fmt::format("index {} ({})", index, format_element(tensor, index)));
    }
    rows.push_back({"largest", join(entries, ", ")});
  }
  return rows;
}

}  // namespace

void print_summaries(const TensorMap& outputs) {
  for (const auto& [name, tensor] : outputs) {
    print_table(fmt::format("{}: {} {}", name, to_string(tensor.type()), to_string(tensor.shape())), summarize(tensor));
  }
}

Json json_outputs(const TensorMap& outputs) {
  return json_array(outputs, [](const NamedTensor& output) {
    const Tensor& tensor = output.tensor;
    const auto values = [&]<typename T>(T) {
      const Tensor converted = tensor.cast(kDataTypeOf<T>);
      return json_array(converted.values<T>(), std::identity());
    };
    return Json{{"name", output.name},
                {"dtype", to_string(tensor.type())},
                {"shape", json_shape(tensor.shape())},
                {"values", tensor.type() == DataType::String ? json_array(tensor.strings(), std::identity())
                                                             : with_widest(tensor.type(), values)}};
  });
}

}  // namespace tercel::cli
