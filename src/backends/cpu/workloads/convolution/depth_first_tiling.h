#pragma once

// Runs a chain of layers a few lines at a time, so that the tensors between them never leave the cache.

#include <optional>

#include "backends/cpu/workloads/offers.h"

namespace tercel::cpu {

/// Some lines of a float32 layer's output, within one image.
struct Band {
  int64_t first_line;
  int64_t lines;
  Rows<const float> input;
  int64_t ring_lines;  ///< Line i of the input is at i modulo this.
  Rows<float> output;  ///< From the first line on.
  int thread;
};

/// A workload that can also make a band, on the calling thread, with the same bits. It takes its other inputs and its
/// scratch from its handles.
class IBandWorkload {
 public:
  virtual ~IBandWorkload() = default;

  virtual void execute_band(const Band& band) const = 0;
};

std::optional<ChainOffer> offer_bands(const Graph& graph, std::span<const Node* const> nodes, const Target& target);

}  // namespace tercel::cpu
