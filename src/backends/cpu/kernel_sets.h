#pragma once

#include <string_view>
#include <vector>

namespace tercel::cpu {

/// The kernels, compiled for one instruction set.
struct Kernels;
struct MatrixKernels;

/// Such as "avx2".
std::string_view name_of(const Kernels& kernels);

/// Null if the set has none, or the system withholds their registers. Asking affects the process: see
/// `are_matrix_registers_withheld`.
const MatrixKernels* usable_matrices(const Kernels& kernels);

/// The sets that this processor can run, from the plainest to the best.
std::vector<const Kernels*> available_kernels();

/// The set that TERCEL_ISA names, or else the best. Throws if this processor has no set of that name.
const Kernels& select_kernels();

}  // namespace tercel::cpu
