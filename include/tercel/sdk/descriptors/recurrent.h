#pragma once

#include <array>
#include <limits>
#include <optional>
#include <vector>

#include "tercel/sdk/descriptors/base.h"
#include "tercel/sdk/descriptors/compressed.h"
#include "tercel/sdk/descriptors/elementwise.h"

namespace tercel {
// NOLINTBEGIN(bugprone-derived-method-shadowing-base-method): that is how a descriptor replaces a default.
/// What Lstm and Gru share. They work on floats, over T steps of N sequences, with G gates of H units each. Their first
/// input x [T, N, G * H] is what each gate takes from outside: a MatMul before them applies the input weights and bias.
///
/// The optional int64 `lengths` [N] cut sequences short. The steps left out give zeros and leave the state alone, and a
/// length outside 0 to T is an error.
///
/// With `compression`, the weights are the first operand of a Decompress, whose scales and zero points are the inputs
/// from `kBlockScalesInput` on. All else is then float32.
struct Recurrence {
  static constexpr size_t kWeightsInput = 1;
  static constexpr size_t kHiddenInput = 2;
  static constexpr size_t kLengthsInput = 3;
  static constexpr size_t kBlockScalesInput = 11;
  static constexpr float kNoClip = std::numeric_limits<float>::infinity();

  ElementwiseUnaryDescriptor gate_activation = {.operation = UnaryOperation::Sigmoid};
  ElementwiseUnaryDescriptor candidate_activation = {.operation = UnaryOperation::Tanh};
  float clip = kNoClip;  ///< Bounds the magnitude of what those two are given.
  bool reverse = false;  ///< From each sequence's last step to its first. An output stays at its input's step.
  std::optional<WeightCompression> compression = {};

  bool operator==(const Recurrence&) const = default;
};

/// Where an LSTM that stands for an integer one saturates, since that holds its values in narrow types.
struct LstmSaturation {
  struct Range {
    float low = -Recurrence::kNoClip;
    float high = Recurrence::kNoClip;

    bool operator==(const Range&) const = default;
  };

  std::array<Range, 4> sums = {};  ///< For each of the G gates: bounds x, and the sum again after each later term.
  Range unprojected = {};          ///< Bounds output * cell_activation(cell).
  Range projected = {};            ///< Bounds a projection's result.

  bool operator==(const LstmSaturation&) const = default;
};

/// x, weights [G * H, P], hidden [N, P], [lengths], cell [N, H], [peepholes], [scale], [shift], [projection],
/// [projection bias], [weight scales] -> each step's hidden state [T, N, P], the last hidden state and the last cell
/// state.
///
/// The gates are input, forget, candidate and output, in that order. Each is the activation of the sum
/// x + weights hidden + peephole * cell. The peepholes [G - 1, H] leave out the candidate, and the output gate's sees
/// the new cell. With `scale` and `shift` [G, H], a sum is first normalised over its H units, scaled and shifted. Then
///
///     cell = forget * cell + input * candidate
///     hidden = output * cell_activation(cell)
///
/// and with a projection [P, H], hidden = projection hidden + projection bias [P]. Without one, P is H.
///
/// With weight scales [G * H], the weights are int8 or uint8, and all else is float32. `weights hidden` is then a
/// DynamicMatMul, on what DynamicQuantize makes of that sequence's hidden state.
struct LstmDescriptor : BaseDescriptor {
  static constexpr std::string_view kName = "Lstm";

  static constexpr size_t kCellInput = 4;
  static constexpr size_t kPeepholesInput = 5;
  static constexpr size_t kScaleInput = 6;
  static constexpr size_t kShiftInput = 7;
  static constexpr size_t kProjectionInput = 8;
  static constexpr size_t kProjectionBiasInput = 9;
  static constexpr size_t kWeightScalesInput = 10;
  static constexpr size_t kProjectionBlockScalesInput = 13;

  Recurrence recurrence = {};
  ElementwiseUnaryDescriptor cell_activation = {.operation = UnaryOperation::Tanh};
  bool coupled = false;                         ///< The input gate is 1 - forget, and no operand has a part for it.
  float cell_clip = Recurrence::kNoClip;        ///< Bounds the magnitude of the new cell.
  float projection_clip = Recurrence::kNoClip;  ///< Bounds the magnitude of a projection's result.
  float epsilon = 1e-8F;                        ///< Added to the variance of a normalised sum.
  std::optional<LstmSaturation> saturation = {};
  std::vector<int32_t> weight_zero_points = {};                  ///< With weight scales: one, or G * H.
  std::optional<WeightCompression> projection_compression = {};  ///< As the recurrence's is for the weights.

  int64_t gates() const { return coupled ? 3 : 4; }

  auto fields() const {
    return std::tie(recurrence, cell_activation, coupled, cell_clip, projection_clip, epsilon, saturation,
                    weight_zero_points, projection_compression);
  }
  OperationProperties properties() const {
    const bool has_float_weights = weight_zero_points.empty() && !recurrence.compression && !projection_compression;
    return {.sums_products = true, .float16_safe = has_float_weights};
  }
  bool operator==(const LstmDescriptor&) const = default;
};

/// What the candidate's activation is given.
enum class GruForm : uint8_t {
  ResetState,    ///< x + weights (reset * hidden) + bias
  ResetProduct,  ///< x + reset * (weights hidden + bias), as in PyTorch and cuDNN.
  Ungated,       ///< x + weights hidden + bias. The candidate is the only gate, and the new state: a plain RNN.
};

/// x, weights [G * H, H], hidden [N, H], [lengths], [bias [H]] -> each step's hidden state [T, N, H], and the last.
///
/// The gates are update, reset and candidate, in that order. The first two are the activation of x + weights hidden,
/// and then hidden = update * hidden + (1 - update) * candidate.
struct GruDescriptor : BaseDescriptor {
  static constexpr std::string_view kName = "Gru";

  static constexpr size_t kBiasInput = 4;

  Recurrence recurrence = {};
  GruForm form = GruForm::ResetState;

  int64_t gates() const { return form == GruForm::Ungated ? 1 : 3; }

  auto fields() const { return std::tie(recurrence, form); }
  OperationProperties properties() const { return {.sums_products = true, .float16_safe = !recurrence.compression}; }
  bool operator==(const GruDescriptor&) const = default;
};

using RecurrentOperations = TypeList<LstmDescriptor, GruDescriptor>;
// NOLINTEND(bugprone-derived-method-shadowing-base-method)
}  // namespace tercel
