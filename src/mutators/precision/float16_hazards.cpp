#include "mutators/precision/float16_hazards.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <functional>

#include "core/element_types.h"
#include "core/memory_meter.h"
#include "core/page_hashes.h"
#include "core/thread_pool.h"
#include "graph/constants/fact_store.h"
#include "mutators/matching.h"

namespace tercel {
namespace {

float largest_finite_size(const Constant& constant) {
  if (const float greatest = constant.magnitudes().greatest; std::isfinite(greatest)) {
    return greatest;
  }
  float largest = 0;
  for (const float value : elements_as<float>(*constant.read())) {
    largest = std::isfinite(value) ? std::max(largest, std::abs(value)) : largest;
  }
  return largest;
}

bool holds_float32(const Graph& graph, ValueId value) {
  return value != kNoValue && graph.info(value).type == DataType::Float32;
}

bool may_be_narrowed(const Graph& graph, const Node& node, const OperationProperties& properties, size_t input) {
  return (properties.float16_safe || properties.elementwise) && holds_float32(graph, node.inputs[input]) &&
         !properties.float32_inputs.contains(input);
}

/// A constant remembers its magnitudes, so those that will be asked for are found beforehand, on several threads.
void measure_large_constants(const Graph& graph, int threads) {
  constexpr int64_t kLeastElements = 1 << 14;
  std::vector<const Constant*> constants;
  for (const Node& node : graph.nodes()) {
    const OperationProperties properties = node.descriptor.properties();
    for (size_t index = 0; index < node.inputs.size(); ++index) {
      const ValueId input = node.inputs[index];
      if (may_be_narrowed(graph, node, properties, index) && graph.constant(input) &&
          graph.info(input).elements() >= kLeastElements) {
        constants.push_back(graph.constant(input).get());
      }
    }
  }
  std::ranges::sort(constants, std::greater(), [](const Constant* constant) { return constant->info().elements(); });
  std::atomic<size_t> next = 0;
  Team team(threads);
  team.parallel_for(std::min<int64_t>(threads, std::ssize(constants)), [&](int64_t /*task*/, int /*thread*/) {
    const BlockRecycler recycler;
    for (size_t index = next++; index < constants.size(); index = next++) {
      constants[index]->magnitudes();
    }
  });
}

void mark_outputs(const Node& node, std::vector<bool>& marks) {
  for (const ValueId output : node.outputs) {
    marks[output] = true;
  }
}

void find_sources_of_sensitive_inputs(const Graph& graph, std::vector<bool>& hazards) {
  std::vector<bool> is_sensitive(graph.value_count());
  std::vector<bool> is_summed(graph.value_count());
  for (size_t position = graph.nodes().size(); position-- > 0;) {
    const Node& node = graph.nodes()[position];
    const OperationProperties properties = node.descriptor.properties();
    const bool only_moves = !properties.moved_inputs.empty();
    const bool feeds_sensitive = std::ranges::any_of(node.outputs, [&](ValueId value) { return is_sensitive[value]; });
    const bool feeds_sum = std::ranges::any_of(node.outputs, [&](ValueId value) { return is_summed[value]; });
    const bool squares = is(&node, BinaryOperation::Mul) && node.inputs[0] == node.inputs[1];
    const auto is_lost = [&](ValueId input) {
      return holds_float32(graph, input) && graph.constant(input) && !survives_float16(*graph.constant(input));
    };
    if ((feeds_sensitive && (!only_moves || std::ranges::any_of(node.inputs, is_lost))) || (feeds_sum && squares)) {
      mark_outputs(node, hazards);
    }
    const bool sums = !only_moves && (node.as<ReduceDescriptor>() || node.as<PoolingDescriptor>());
    for (size_t index = 0; index < node.inputs.size(); ++index) {
      const ValueId input = node.inputs[index];
      if (!holds_float32(graph, input)) {
        continue;
      }
      const bool is_moved = properties.moved_inputs.contains(index);
      if (properties.sensitive_inputs.contains(index) || (feeds_sensitive && (is_moved || properties.elementwise))) {
        is_sensitive[input] = true;
      }
      if (sums || (feeds_sum && (is_moved || is(&node, BinaryOperation::Add)))) {
        is_summed[input] = true;
      }
    }
  }
}

void find_readers_of_large_constants(const Graph& graph, std::vector<bool>& hazards) {
  std::vector<bool> may_be_large(graph.value_count());
  for (const Node& node : graph.nodes()) {
    const OperationProperties properties = node.descriptor.properties();
    for (size_t index = 0; index < node.inputs.size(); ++index) {
      const ValueId input = node.inputs[index];
      if (!may_be_narrowed(graph, node, properties, index)) {
        continue;
      }
      if (graph.constant(input) ? largest_finite_size(*graph.constant(input)) > kLargestFloat16 : may_be_large[input]) {
        mark_outputs(node, hazards);
        if (properties.elementwise || properties.moved_inputs.contains(index)) {
          mark_outputs(node, may_be_large);
        }
      }
    }
  }
}

}  // namespace

bool survives_float16(const Constant& constant) {
  const float largest = largest_finite_size(constant);
  return largest == 0 || (largest >= kLeastNormalFloat16 && largest <= kLargestFloat16);
}

std::vector<bool> find_float16_hazards(const Graph& graph, int threads) {
  // A memory limit has room for one constant at a time, and a store of facts has no need to read any.
  if (threads > 1 && !current_meter() && current_fact_store() == nullptr) {
    measure_large_constants(graph, std::min(threads, kMostReaders));
  }
  std::vector<bool> hazards(graph.value_count());
  find_sources_of_sensitive_inputs(graph, hazards);
  find_readers_of_large_constants(graph, hazards);
  return hazards;
}

}  // namespace tercel
