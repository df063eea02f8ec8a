#include "core/float_mode.h"

#include <cfenv>
#include <cmath>
#include <thread>

#include "core/thread_pool.h"
#include "engine/built_model.h"

namespace tercel::testing {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;

TEST(FloatMode, DenormalsCountOutsideProducts) {
  BuiltModel entropy({floats({2})}, [](Builder& b, const Values& p) {
    return Values{b.mul(p[0], b.unary(UnaryOperation::Log, b.add(p[0], b.scalar_like(p[0], 1e-38))))};
  });
  EXPECT_THAT(values_of(entropy.engine().run({{"x0", tensor_of<float>({2}, {0, 1})}}).at("y0")), ElementsAre(0, 0));
}

TEST(FloatMode, DenormalsAreFlushedInsideProductsOnEveryThread) {
  BuiltModel model({floats({256, 64}), floats({64, 64})},
                   [](Builder& b, const Values& x) { return Values{b.matmul(x[0], x[1])}; });
  const TensorMap inputs{{"x0", tensor_of<float>({256, 64}, std::vector<float>(size_t{256} * 64, 1))},
                         {"x1", tensor_of<float>({64, 64}, std::vector<float>(size_t{64} * 64, 1e-40F))}};
  EXPECT_THAT(values_of(model.engine({.threads = 3}).run(inputs).at("y0")), Each(0));
  EXPECT_EQ(current_float_mode(), FloatMode::Ieee);
}

TEST(FloatMode, WorkersTakeTheModeOfWhoeverGivesThemTasks) {
  const auto modes_of_two_threads = [] {
    std::array modes{FloatMode::FlushDenormals, FloatMode::FlushDenormals};
    std::atomic<int> arrived = 0;
    Team(2).parallel_for(2, [&](int64_t, int thread) {
      modes[thread] = current_float_mode();
      for (++arrived; arrived < 2;) {
        std::this_thread::yield();
      }
    });
    return modes;
  };
  std::fesetround(FE_UPWARD);
  const FloatMode upward = current_float_mode();
  const auto first = modes_of_two_threads();
  std::fesetround(FE_TONEAREST);
  EXPECT_NE(upward, FloatMode::Ieee);
  EXPECT_THAT(first, Each(upward));
  EXPECT_THAT(modes_of_two_threads(), Each(FloatMode::Ieee));
}

}  // namespace
}  // namespace tercel::testing
