#pragma once

// How much a file may ask for. Each limit lies well above what real models need, and docs/limits.md lists them all.
// That on a tensor's axes, kMaxRank, is part of the API.

#include <cstddef>
#include <cstdint>

namespace tercel {

/// In a tensor. Beyond any machine's memory, yet small enough that sums of byte counts cannot overflow.
inline constexpr int64_t kMaxElements = int64_t{1} << 40;

/// Of a sparse tensor once it is filled in, since a few bytes can describe any size. It is all that either format
/// could hold of a dense one in the model's own file.
inline constexpr size_t kMaxSparseBytes = size_t{1} << 31;

/// A model's nodes, tensors, operands and attributes, with those of a function counted at each call.
inline constexpr size_t kMaxModelSize = size_t{1} << 22;

/// The tensors that one import makes. An operator may be composed of many operations.
inline constexpr size_t kMaxPlannedValues = size_t{1} << 21;

/// Of branches, loops and calls, which are followed by recursion.
inline constexpr size_t kMaxNesting = 64;

/// In a tensor that is needed while planning, such as a shape or a condition. A plan is keyed by its bytes.
inline constexpr int64_t kMaxResolvedElements = int64_t{1} << 20;

/// In a range of numbers, which three scalars can describe.
inline constexpr int64_t kMaxRangeLength = int64_t{1} << 27;

/// In a sequence that is not stacked, where each item is a value in the graph.
inline constexpr int64_t kMaxSequenceLength = int64_t{1} << 16;

/// Of the different strings in a file, and again of those in one run. A loop that joins them could double them for
/// ever.
inline constexpr size_t kMaxStringBytes = size_t{1} << 31;

/// Of a regular expression, whose time on each character of a text grows with it.
inline constexpr size_t kMaxPatternBytes = size_t{1} << 14;

/// The targets or classes of a tree ensemble, which one number can ask for.
inline constexpr int64_t kMaxForestTargets = int64_t{1} << 20;

/// The classes of a support vector machine, which has a score for each pair of them.
inline constexpr int64_t kMaxSvmClasses = 1024;

/// Of a window's kernel, stride, dilation and pads. No product of one with an extent overflows.
inline constexpr int64_t kMaxWindowField = int64_t{1} << 20;

/// Along an axis that is resized, since planning lists each position.
inline constexpr int64_t kMaxResizedExtent = int64_t{1} << 24;

/// In the outputs of a detector, whose length comes from a number in the file and not from any input's size.
inline constexpr int64_t kMaxDetections = int64_t{1} << 20;

/// Across a bin of RoiAlign, whose time grows with the square.
inline constexpr int64_t kMaxBinSamples = int64_t{1} << 14;

/// The rows of a matrix whose determinant is taken. Each adds some twenty operations.
inline constexpr int64_t kMaxDeterminantOrder = 1024;

// Folding is slow, and holds whole tensors where a plan would reuse its arena. An operation that passes one of these
// is not refused, but left to the backends.

/// In a fold's outputs.
inline constexpr int64_t kMaxFoldedElements = int64_t{1} << 31;

/// Beyond this many, the outputs may be at most `kMaxFoldGrowth` times as large as the inputs. That admits the scales
/// of block-quantized weights being expanded, and not a huge ConstantOfShape.
inline constexpr int64_t kMaxGeneratedElements = int64_t{1} << 26;
inline constexpr int64_t kMaxFoldGrowth = 1024;

inline constexpr double kMaxFoldedMultiplyAdds = 0x1p32;

}  // namespace tercel
