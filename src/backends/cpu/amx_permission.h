#pragma once

// Apart from processor_features.h, since the records of the AMX kernels name it, and kernels include no standard
// library code.

namespace tercel::cpu {

/// Asks Linux, once, for permission to use AMX, and returns false if that is refused. The tile registers enlarge signal
/// frames, so Linux refuses if a thread has a small signal stack, and after agreeing it refuses such stacks. So call
/// this only in order to use AMX.
bool request_amx_permission();

}  // namespace tercel::cpu
