#include <cmath>
#include <filesystem>
#include <fstream>
#include <numeric>
#include <random>

#include "core/element_types.h"
#include "core/strided_copy.h"
#include "engine/built_model.h"
#include "mutators/mutators.h"
#include "runtime/planning/arena_layout.h"
#include "system/linux/topology.h"

namespace tercel::testing {
namespace {

using ::testing::ElementsAre;

template <typename Base, typename... Derived>
constexpr bool kIsBaseOfAll = ((std::is_base_of_v<Base, Derived> && !std::is_same_v<Base, Derived>)&&...);

static_assert(kIsBaseOfAll<BaseDescriptor, TransposeDescriptor, ElementwiseUnaryDescriptor>);
static_assert(kIsBaseOfAll<QueueDescriptor, QueueDescriptorWithParameters<TransposeDescriptor>>);
static_assert(kIsBaseOfAll<QueueDescriptorWithParameters<TransposeDescriptor>, TransposeQueueDescriptor>);
static_assert(kIsBaseOfAll<QueueDescriptorWithParameters<ElementwiseUnaryDescriptor>, ElementwiseUnaryQueueDescriptor>);
static_assert(kIsBaseOfAll<IWorkload, BaseWorkload<TransposeQueueDescriptor>>);
static_assert(kIsBaseOfAll<ITensorHandle, ConstTensorHandle> && kIsBaseOfAll<ConstTensorHandle, TensorHandle>);
static_assert(kIsBaseOfAll<TensorHandle, ScopedTensorHandle, PassthroughTensorHandle>);
static_assert(kIsBaseOfAll<IGraphMutator, SyntheticDataTypeMutator, NodeFusionMutator, GroupedConvolutionMutator,
                           InPlaceOperationMutator, DepthConcatSubTensorMutator, SplitLayerSubTensorMutator,
                           NodeExecutionMethodMutator>);

TEST(PermutationVector, FollowsNumPy) {
  const PermutationVector p{1, 2, 0};
  EXPECT_THAT(p.apply(Shape{2, 3, 4}), ElementsAre(3, 4, 2));
  EXPECT_THAT(p.inverse().apply(Shape{2, 3, 4}), ElementsAre(4, 2, 3));
  EXPECT_THAT(p.then({0, 2, 1}).apply(Shape{2, 3, 4}), ElementsAre(3, 2, 4));
}

TEST(PermutationVector, RefusesDuplicatesAndAxesOutOfRange) {
  EXPECT_TRUE(fails_with([] { PermutationVector({0, 1, 1}); }, ErrorKind::InvalidModel, {"[0,1,1]"}));
  EXPECT_TRUE(fails_with([] { PermutationVector({0, 2}); }, ErrorKind::InvalidModel, {"[0,2]"}));
  EXPECT_TRUE(fails_with([] { PermutationVector({-1, 0}); }, ErrorKind::InvalidModel, {"[-1,0]"}));
}

TEST(Shape, RefusesSizesThatWouldOverflow) {
  constexpr int64_t kHuge = int64_t{1} << 32;
  EXPECT_TRUE(fails_with([] { element_count(Shape{kHuge, kHuge}); }, ErrorKind::Unsupported, {"2^40"}));
  EXPECT_TRUE(fails_with([] { element_count(Shape{0, kHuge, kHuge}); }, ErrorKind::Unsupported, {"2^40"}));
  EXPECT_TRUE(fails_with([] { Shape(kMaxRank + 1, 1); }, ErrorKind::Unsupported, {"10 axes"}));
}

TEST(ConstTensorHandle, IsReadOnlyAndChecksTheType) {
  const float value = 3;
  ConstTensorHandle handle(floats({1}), &value);
  EXPECT_EQ(*handle.data<float>(), 3);
  EXPECT_TRUE(fails_with([&] { handle.data<int32_t>(); }, ErrorKind::InvalidArgument, {"float32", "int32"}));
  EXPECT_TRUE(fails_with([&] { handle.mutable_data<float>(); }, ErrorKind::InvalidArgument, {"read-only"}));
}

TEST(ScopedTensorHandle, IsAlignedAndCopiesDeeply) {
  ScopedTensorHandle first(floats({1}));
  *first.mutable_data<float>() = 1;
  const ScopedTensorHandle second(first);
  ScopedTensorHandle third(floats({5}));
  third = first;
  *first.mutable_data<float>() = 2;
  EXPECT_EQ(*second.data<float>(), 1);
  EXPECT_EQ(*third.data<float>(), 1);
  EXPECT_THAT(third.shape(), ElementsAre(1));
  EXPECT_EQ(reinterpret_cast<uintptr_t>(second.map()) % 64, 0U);
}

TEST(SubTensorHandle, SeesSomeChannelsAndFollowsItsParent) {
  std::array<float, 6> a{0, 1, 2, 3, 4, 5};
  std::array<float, 6> b{6, 7, 8, 9, 10, 11};
  PassthroughTensorHandle parent(floats({2, 3}), a.data());
  const SubTensorHandle part(floats({2, 2}), parent, sizeof(float), 3);
  EXPECT_EQ(part.parent(), &parent);
  EXPECT_THAT(part.strides(), ElementsAre(3, 1));
  parent.reset(b.data());
  const ScopedTensorHandle dense(part);
  EXPECT_THAT(std::vector(dense.data<float>(), dense.data<float>() + 4), ElementsAre(7, 8, 10, 11));
  EXPECT_TRUE(fails_with([&] { SubTensorHandle(floats({2, 2}), parent, 2 * sizeof(float), 3); }, ErrorKind::Internal));
}

struct IdleTranspose final : BaseWorkload<TransposeQueueDescriptor> {
  using BaseWorkload::BaseWorkload;
  void execute(IScheduler& /*scheduler*/) override {}
};

TEST(BaseWorkload, ValidatesItsHandlesAndTheirReplacements) {
  ScopedTensorHandle input(floats({2, 3}));
  ScopedTensorHandle output(floats({3, 2}));
  ScopedTensorHandle other(floats({3, 2}));
  const TransposeDescriptor swap{.dim_mappings = {1, 0}};
  EXPECT_TRUE(fails_with(
      [&] {
        IdleTranspose(make_queue_descriptor({{&input}, {&input}}, swap));
      },
      ErrorKind::InvalidArgument, {"[3,2]", "[2,3]"}));
  IdleTranspose workload(make_queue_descriptor({{&input}, {&output}}, swap));
  workload.replace_output(0, other);
  EXPECT_EQ(workload.data().outputs[0], &other);
  EXPECT_TRUE(fails_with([&] { workload.replace_input(0, other); }, ErrorKind::InvalidArgument));
}

TEST(Float16, RoundsToTheNearestAndTiesToEven) {
  EXPECT_EQ(to_float(Float16{0x3C00}), 1.0F);
  EXPECT_EQ(to_float(Float16{0x0001}), 0x1p-24F);
  EXPECT_EQ(to_float(Float16{0xFBFF}), -65504.0F);
  EXPECT_EQ(to_float16(65520).bits, 0x7C00);
  EXPECT_TRUE(std::isnan(to_float(to_float16(std::nan("")))));
  for (uint16_t bits = 0; bits < 0x7BFF; ++bits) {
    const double low = to_float(Float16{bits});
    const double middle = (low + to_float(Float16{static_cast<uint16_t>(bits + 1)})) / 2;
    ASSERT_EQ(to_float16(low).bits, bits);
    ASSERT_EQ(to_float16(middle).bits, bits + bits % 2);
    ASSERT_EQ(to_float16(std::nextafter(middle, 1e9)).bits, bits + 1);
  }
}

TEST(ConvertElements, NarrowsManyFloatsAsItDoesOne) {
  std::vector<float> values{std::numeric_limits<float>::max(), std::numeric_limits<float>::denorm_min(), 65536, 1e9};
  for (uint32_t bits = 0; bits <= 0xFFFF; ++bits) {
    const float low = to_float(Float16{static_cast<uint16_t>(bits)});
    const float high =
        bits % 0x8000 == 0x7BFF ? std::copysign(65536.0F, low) : to_float(Float16{static_cast<uint16_t>(bits + 1)});
    const float middle = (low + high) / 2;
    values.insert(values.end(), {low, std::nextafter(middle, low), middle, std::nextafter(middle, high)});
  }
  values.push_back(-1.5F);  // One more than whole vectors hold.
  std::vector<Float16> halves(values.size());
  convert_elements(DataType::Float32, values.data(), DataType::Float16, halves.data(), std::ssize(values));
  for (size_t index = 0; index < values.size(); ++index) {
    ASSERT_EQ(halves[index].bits, to_float16(values[index]).bits) << values[index];
  }
}

TEST(Printable, EscapesWhatCouldControlATerminal) {
  EXPECT_EQ(printable("模型/é x"), "模型/é x");
  EXPECT_EQ(printable("a\x1b[2J\n"), "a\\x1b[2J\\x0a");
  EXPECT_EQ(printable("\xC2\x9B\xFF\xE2\x82"), "\\xc2\\x9b\\xff\\xe2\\x82");
}

TEST(StridedCopy, TransposesAsIndexArithmeticDoes) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 200; ++trial) {
    Shape shape(1 + random() % 4, 0);
    std::ranges::generate(shape,
                          [&] { return 1 + random() % (trial % 10 == 0 ? 300 / shape.size() / shape.size() : 6); });
    Shape order(shape.size(), 0);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::shuffle(order, random);
    const PermutationVector p{std::span<const int64_t>(order)};
    const Shape result = p.apply(shape);
    const Strides strides = p.apply(dense_strides(shape));
    std::vector<int32_t> source(static_cast<size_t>(element_count(shape)));
    std::iota(source.begin(), source.end(), 0);
    std::vector<int32_t> target(source.size());
    StridedCopy(result, strides, dense_strides(result), sizeof(int32_t)).run(source.data(), target.data());
    for (size_t index = 0; index < target.size(); ++index) {
      int64_t expected = 0;
      auto rest = static_cast<int64_t>(index);
      for (size_t axis = result.size(); axis-- > 0; rest /= result[axis]) {
        expected += rest % result[axis] * strides[axis];
      }
      ASSERT_EQ(target[index], expected) << to_string(shape) << " by " << to_string(order);
    }
  }
}

TEST(TensorMap, FindsAndReplacesEachOfManyInTheOrderAdded) {
  TensorMap map;
  for (const int64_t round : {0, 1}) {
    for (int64_t index = 0; index < 40; ++index) {
      map.set(std::to_string(40 - index), Tensor(DataType::Int8, {index, round}));
    }
  }
  const TensorMap copy = map;
  ASSERT_EQ(copy.size(), 40U);
  for (int64_t index = 0; index < 40; ++index) {
    EXPECT_EQ(copy[index].tensor.shape(), (Shape{index, 1}));
    EXPECT_EQ(copy.find(std::to_string(40 - index)), &copy[index].tensor);
  }
  EXPECT_EQ(copy.find("0"), nullptr);
  EXPECT_TRUE(fails_with([&] { copy[40]; }, ErrorKind::InvalidArgument, {"position 40"}));
}

ArenaLayout checked_layout(const std::vector<Lifetime>& lifetimes) {
  ArenaLayout layout = lay_out_arena(lifetimes);
  EXPECT_GE(layout.bytes, layout.floor_bytes);
  size_t overlaps = 0;
  for (size_t a = 0; a < lifetimes.size(); ++a) {
    const Lifetime one = lifetimes[a];
    const size_t start = layout.offsets[a];
    EXPECT_LE(start + one.bytes, layout.bytes);
    for (size_t b = 0; b < a; ++b) {
      const Lifetime& other = lifetimes[b];
      const bool meet = one.first <= other.last && other.first <= one.last;
      overlaps +=
          meet && std::max(start, layout.offsets[b]) < std::min(start + one.bytes, layout.offsets[b] + other.bytes);
    }
  }
  EXPECT_EQ(overlaps, 0U);
  return layout;
}

TEST(ArenaLayout, NeverOverlapsLifetimesThatShareAStep) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 50; ++trial) {
    std::vector<Lifetime> lifetimes(1 + random() % 80);
    for (Lifetime& lifetime : lifetimes) {
      lifetime.bytes = 1 + random() % 5000;
      lifetime.first = random() % 100;
      lifetime.last = lifetime.first + random() % (random() % 4 == 0 ? 60 : 4);
    }
    checked_layout(lifetimes);
  }
}

TEST(ArenaLayout, StaysNearTheFloorWithHundredsLiveAtOnce) {
  std::mt19937 random(1);
  std::vector<Lifetime> lifetimes(3000);
  for (Lifetime& lifetime : lifetimes) {
    lifetime.bytes = random() % 50 * 100;
    lifetime.first = random() % 3000;
    lifetime.last = lifetime.first + random() % 600;
  }
  const ArenaLayout layout = checked_layout(lifetimes);
  EXPECT_LT(layout.bytes, layout.floor_bytes + layout.floor_bytes / 4);
}

TEST(ArenaLayout, ReusesMemoryAlongAChain) {
  const ArenaLayout layout = lay_out_arena(std::vector<Lifetime>{{640, 0, 1}, {128, 1, 2}, {640, 2, 3}, {64, 3, 4}});
  EXPECT_EQ(layout.floor_bytes, 768U);
  EXPECT_EQ(layout.bytes, 768U);
}

TEST(ArenaLayout, PutsWhatWouldPassALimitInAnotherPart) {
  const std::vector<Lifetime> lifetimes{{640, 0, 1}, {320, 1, 2}, {640, 2, 3}, {64, 0, 3}, {2000, 4, 4}};
  const std::vector<ArenaPart> parts = lay_out_arena_in_parts(std::span(lifetimes).first(4), 960);
  ASSERT_EQ(parts.size(), 2U);
  EXPECT_EQ(parts[0].lifetimes, (std::vector<size_t>{0, 1, 2}));
  EXPECT_EQ(parts[0].layout.bytes, 960U);
  EXPECT_EQ(parts[1].lifetimes, std::vector<size_t>{3});
  EXPECT_EQ(parts[1].layout.offsets, std::vector<size_t>{0});
  EXPECT_EQ(lay_out_arena_in_parts(lifetimes, 960).front().layout.bytes, 2048U);  // It cannot be split.
}

std::optional<int> quota_with(const std::map<std::string, std::string>& files) {
  std::string root = ::testing::TempDir() + "cgroup-XXXXXX";
  const std::filesystem::path folder = mkdtemp(root.data());
  for (const auto& [name, content] : files) {
    std::filesystem::create_directories((folder / name).parent_path());
    std::ofstream(folder / name) << content << '\n';
  }
  const std::optional<int> quota = cgroup_cpu_quota(folder);
  std::filesystem::remove_all(folder);
  return quota;
}

TEST(CgroupCpuQuota, IsTheTightestOnTheWayToTheRoot) {
  EXPECT_EQ(quota_with({{"proc/self/cgroup", "0::/pod/app"},
                        {"sys/fs/cgroup/pod/app/cpu.max", "max 100000"},
                        {"sys/fs/cgroup/pod/cpu.max", "150000 100000"},
                        {"sys/fs/cgroup/cpu.max", "800000 100000"}}),
            2);
  EXPECT_EQ(quota_with({{"proc/self/cgroup", "5:cpuset:/\n4:cpu,cpuacct:/docker/1f"},
                        {"sys/fs/cgroup/cpu/cpu.cfs_quota_us", "300000"},
                        {"sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000"}}),
            3);
  EXPECT_EQ(quota_with({{"proc/self/cgroup", "0::/"}, {"sys/fs/cgroup/cpu.max", "max 100000"}}), std::nullopt);
}

}  // namespace
}  // namespace tercel::testing
