#include <limits>
#include <set>
#include <tuple>
#include <vector>

#include "backends/reference/reference_backend.h"
#include "core/digest.h"
#include "engine/built_model.h"
#include "graph/constants/recipe_digest.h"

namespace tercel::testing {
namespace {

class ConstantDigest : public ::testing::Test {
 public:
  ConstantPtr stored(float last) const {
    std::vector<float> values(400, 1);
    values.back() = last;
    const std::span bytes = std::as_bytes(std::span(values));
    return file_constant(floats({20, 20}), std::make_shared<ModelFile>(bytes), {0, bytes.size()});
  }

  ConstantPtr fold(const Descriptor& operation, std::vector<ConstantPtr> inputs) {
    return constants.fold(operation, inputs).back();
  }

  ConstantStore constants{reference::evaluate};
};

TEST(ConstantMagnitudes, AreFoundWhereverTheyLie) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  constexpr int64_t kCount = 11;  // Two vectors and a rest.
  for (int64_t place = 0; place < kCount; ++place) {
    const auto with = [&](float value) {
      std::vector<float> values(kCount, -2);
      values[place] = value;
      const std::span bytes = std::as_bytes(std::span(values));
      const Magnitudes found =
          file_constant(floats({kCount}), std::make_shared<ModelFile>(bytes), {0, bytes.size()})->magnitudes();
      return std::tuple(found.least, found.greatest, found.has_zero);
    };
    EXPECT_EQ(with(-0.0F), std::tuple(2.0F, 2.0F, true));
    EXPECT_EQ(with(-1e-42F), std::tuple(1e-42F, 2.0F, false));
    EXPECT_EQ(with(7e4F), std::tuple(2.0F, 7e4F, false));
    EXPECT_EQ(with(-std::numeric_limits<float>::quiet_NaN()), std::tuple(2.0F, kInfinity, false));
  }
}

TEST_F(ConstantDigest, FollowsTheContentAndNotTheObject) {
  EXPECT_EQ(stored(2)->digest(), stored(2)->digest());
  EXPECT_NE(stored(2)->digest(), stored(3)->digest());
  const TransposeDescriptor transpose{.dim_mappings = {1, 0}};
  EXPECT_EQ(fold(transpose, {stored(2)})->digest(), fold(transpose, {stored(2)})->digest());
  EXPECT_NE(fold(transpose, {stored(2)})->digest(), fold(transpose, {stored(3)})->digest());
}

TEST_F(ConstantDigest, OfTheUsualFoldsComesFromTheirRecipesAndTellsThemApart) {
  const ConstantPtr w = stored(2);
  const ConstantPtr v = stored(3);
  const auto quantize = [&](float scale) {
    return fold(QuantizeDescriptor{.quantization = {.scales = {scale}, .zero_points = {0}}}, {w});
  };
  const std::vector<ConstantPtr> folds = {
      fold(TransposeDescriptor{.dim_mappings = {1, 0}}, {w}),
      fold(ReshapeDescriptor{.shape = {400}}, {w}),
      fold(SliceDescriptor{.starts = {0, 0}, .steps = {1, 1}, .shape = {10, 20}}, {w}),
      fold(SliceDescriptor{.starts = {10, 0}, .steps = {1, 1}, .shape = {10, 20}}, {w}),
      fold(SplitDescriptor{.sizes = {10, 10}}, {w}),
      fold(ConcatDescriptor{}, {w, v}),
      fold(ConcatDescriptor{}, {v, w}),
      fold(CastDescriptor{.type = DataType::Float16}, {w}),
      fold(ElementwiseUnaryDescriptor{.operation = UnaryOperation::Sqrt}, {w}),
      fold(ElementwiseBinaryDescriptor{.operation = BinaryOperation::Mul}, {w, v}),
      fold(ElementwiseBinaryDescriptor{.operation = BinaryOperation::Div}, {w, v}),
      quantize(1),
      quantize(2),
      fold(DequantizeDescriptor{.quantization = {.scales = {1}, .zero_points = {0}}}, {quantize(1)}),
  };
  std::set<Digest> digests;
  for (const ConstantPtr& folded : folds) {
    EXPECT_TRUE(digest_of(folded->recipe())) << folded->recipe().operation->name();
    digests.insert(folded->digest());
  }
  EXPECT_EQ(digests.size(), folds.size());
}

TEST_F(ConstantDigest, OfADecodedTensorComesFromItsValues) {
  const auto decoded = [&](uint8_t first) {
    return decoded_constant(floats({20, 20}), stored(2),
                            [first](std::span<const std::byte>, std::byte* values) { *values = std::byte{first}; });
  };
  EXPECT_EQ(decoded(1)->digest(), decoded(1)->digest());
  EXPECT_NE(decoded(1)->digest(), decoded(2)->digest());
}

}  // namespace
}  // namespace tercel::testing
