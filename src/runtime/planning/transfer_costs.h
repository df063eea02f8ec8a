#pragma once

namespace tercel {

/// The cost model for sharing a graph between the CPU and a device. Costs are in multiply-adds of one CPU core, of
/// which a microsecond has some 20,000. They are the same for every device, so that a plan depends on the model alone.
struct TransferCosts {
  double element = 8;       ///< Read and written on the CPU, by an operation that waits for memory.
  double copied_byte = 4;   ///< 5 GB/s, to or from the device.
  double crossing = 200e3;  ///< Queueing one copy and waiting for it: 10 microseconds.
};

inline constexpr TransferCosts kTransferCosts;

}  // namespace tercel
