// Runs every operator case on every backend, through IBackend alone, in each way that its Offer allows.

#include <cstdlib>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "backends/cpu/cpu_backend.h"
#include "backends/cpu/emulated_kernels.h"
#include "backends/cpu/kernels/kernels.h"
#include "backends/reference/reference_backend.h"
#include "core/errors.h"
#include "operators/float64_answer.h"
#include "operators/sme_kernels.h"
#include "operators/special_values.h"
#include "operators/workload_runner.h"

#ifdef TERCEL_TEST_OPENCL
#include "opencl/test_runtime.h"
#endif

namespace tercel::operator_tests {
namespace {

struct TestedBackend {
  std::string name;
  std::function<std::shared_ptr<const IBackend>(int threads)> make;
  std::vector<std::string_view> methods = {};  ///< That it can be asked for.
  std::function<bool(const OperatorCase&)> must_take = [](const OperatorCase&) { return true; };
  bool has_integer_winograd = true;
  bool needs_constant_weights = false;  ///< For the kernels that it is there to test.

  bool must_use(const OperatorCase& test, std::string_view method) const {
    return method == test.method &&
           (has_integer_winograd || !method.starts_with("winograd") || is_float(test.inputs[0]->type()));
  }
};

#ifdef TERCEL_TEST_OPENCL
bool opencl_must_take(const OperatorCase& test) {
  constexpr std::string_view kLeftToTheCpu[] = {"ScatterElements",
                                                "ScatterNd",
                                                "NonZero",
                                                "NonMaxSuppression",
                                                "TopK",
                                                "Lstm",
                                                "Gru",
                                                "Fft",
                                                "DynamicQuantize",
                                                "DynamicMatMul",
                                                "DynamicConv",
                                                "Col2Im",
                                                "Random",
                                                "Unique"};
  const auto* attention = test.descriptor.as<AttentionDescriptor>();
  if (attention != nullptr && (attention->soft_cap > 0 || test.inputs.size() > AttentionDescriptor::kSinksInput)) {
    return false;
  }
  return (test.required || test.method == "fused") && std::ranges::count(kLeftToTheCpu, test.descriptor.name()) == 0;
}
#endif

bool cpu_must_take(const OperatorCase& test) {
  const auto* roi = test.descriptor.as<RoiAlignDescriptor>();
  const bool blends = test.descriptor.is<GridSampleDescriptor>() || (roi != nullptr && !roi->take_max);
  return test.required || (blends && test.inputs[0]->type() == DataType::Float32);
}

TestedBackend cpu_with(const cpu::Kernels* kernels) {
  return {kernels->name,
          [kernels](int threads) { return std::make_unique<cpu::CpuBackend>(*kernels, threads); },
          {"pointwise", "indirect_gemm", "depthwise", "multiplied_depthwise", "narrow_groups", "winograd2", "winograd4",
           "overlap_add", "filter", "planar"},
          cpu_must_take};
}

std::vector<TestedBackend> cpu_backends() {
  std::vector<TestedBackend> backends;
  for (const auto& sets : {cpu::available_kernels(), cpu::emulated_kernels()}) {
    std::ranges::transform(sets, std::back_inserter(backends), cpu_with);
  }
  return backends;
}

std::vector<TestedBackend> tested_backends() {
  std::vector<TestedBackend> backends{
      {"reference", [](int) { return std::make_unique<reference::ReferenceBackend>(); }}};
  std::ranges::copy(cpu_backends(), std::back_inserter(backends));
#ifdef TERCEL_TEST_OPENCL
  backends.push_back({"opencl",
                      [](int) { return opencl::test_runtime()->backend(); },
                      {"tiles", "blocks", "dot_blocks", "depthwise", "fused", "winograd4"},
                      opencl_must_take,
                      /*has_integer_winograd=*/false});
#endif
  return backends;
}

std::vector<TestedBackend> fast_backends() {
  std::vector<TestedBackend> backends = tested_backends();
  backends.erase(backends.begin());
  return backends;
}

std::vector<TestedBackend> backends_with_halves() {
  std::vector<TestedBackend> backends;
  for (const cpu::Kernels* kernels : cpu::available_kernels()) {
    if (kernels->halves != nullptr) {
      backends.push_back(cpu_with(kernels));
    }
  }
  return backends;
}

std::vector<TestedBackend> backends_with_bfloat16() {
  std::vector<TestedBackend> backends;
  for (const auto& sets : {cpu::available_kernels(), cpu::emulated_kernels()}) {
    for (const cpu::Kernels* kernels : sets) {
      if (std::ranges::count(cpu::products_of(*kernels), cpu::kBfloat16, &cpu::ProductKernel::input) > 0) {
        const auto make = [kernels](int threads) {
          return std::make_unique<cpu::CpuBackend>(
              cpu::Target{.kernels = *kernels, .threads = threads, .allows_bfloat16 = true});
        };
        backends.push_back(
            {.name = kernels->name, .make = make, .must_take = cpu_must_take, .needs_constant_weights = true});
      }
    }
  }
  return backends;
}

/// The backend of a set that may be null.
std::vector<TestedBackend> cpu_if_present(const cpu::Kernels* kernels) {
  return kernels != nullptr ? std::vector{cpu_with(kernels)} : std::vector<TestedBackend>();
}

struct Family {
  const char* name;
  void (*add_cases)(CaseList&);
};

void PrintTo(const TestedBackend& backend, std::ostream* out) {
  *out << backend.name;
}

void PrintTo(const Family& family, std::ostream* out) {
  *out << family.name;
}

constexpr Family kFamilies[] = {
    {"unary", add_unary_cases},
    {"binary", add_binary_cases},
    {"comparison", add_comparison_cases},
    {"cast", add_cast_cases},
    {"quantization", add_quantization_cases},
    {"quantized_binary", add_quantized_binary_cases},
    {"integer_pooling", add_integer_pooling_cases},
    {"integer_reduction", add_integer_reduction_cases},
    {"integer_sampling", add_integer_sampling_cases},
    {"convolution", add_convolution_cases},
    {"winograd", add_winograd_cases},
    {"depthwise", add_depthwise_cases},
    {"transpose_convolution", add_transpose_convolution_cases},
    {"col2im", add_col2im_cases},
    {"matmul", add_matmul_cases},
    {"fusion", add_fusion_cases},
    {"quantized_convolution", add_quantized_convolution_cases},
    {"quantized_matmul", add_quantized_matmul_cases},
    {"dynamic", add_dynamic_cases},
    {"pooling", add_pooling_cases},
    {"roi_pooling", add_roi_pooling_cases},
    {"sampling", add_sampling_cases},
    {"movement", add_movement_cases},
    {"indexing", add_indexing_cases},
    {"reduction", add_reduction_cases},
    {"scan", add_scan_cases},
    {"signal", add_signal_cases},
    {"normalization", add_normalization_cases},
    {"attention", add_attention_cases},
    {"rotary", add_rotary_cases},
    {"cache", add_cache_cases},
    {"recurrent", add_recurrent_cases},
};

constexpr Family kHalfFamilies[] = {
    {"layers", add_half_layer_cases},
    {"winograd", add_half_winograd_cases},
    {"elementwise", add_half_elementwise_cases},
    {"reduction", add_half_reduction_cases},
    {"normalization", add_half_normalization_cases},
    {"sampling", add_half_sampling_cases},
    {"attention", add_half_attention_cases},
};

constexpr Family kCompressedFamilies[] = {{"compressed_product", add_compressed_product_cases},
                                          {"compressed_gather", add_compressed_gather_cases}};

constexpr Family kSmeFamilies[] = {{"large_float", add_sme_float_cases},
                                   {"large_byte", add_sme_byte_cases},
                                   {"large_compressed_float", add_sme_compressed_float_cases},
                                   {"large_compressed_byte", add_sme_compressed_byte_cases}};

constexpr Family kProductFamilies[] = {{"convolution", add_convolution_cases},
                                       {"transpose_convolution", add_transpose_convolution_cases},
                                       {"matmul", add_matmul_cases},
                                       {"quantized_convolution", add_quantized_convolution_cases},
                                       {"quantized_matmul", add_quantized_matmul_cases},
                                       {"dynamic", add_dynamic_cases},
                                       {"compressed_product", add_compressed_product_cases}};

std::string describe_case(const OperatorCase& test) {
  const auto describe_input = [](const auto& input) { return input ? to_string(info_of(*input)) : "none"; };
  return text("{} ({}) of {}", test.descriptor.name(), test.label, join(test.inputs, describe_input));
}

/// Oclgrind interprets kernels, a thousand times slower than they run.
bool is_emulated_run() {
  return std::getenv("TERCEL_SMALL_CASES") != nullptr;
}

/// Of the small cases, a few for each operation and type, evenly spread; or as many as TERCEL_SMALL_CASES says.
std::vector<OperatorCase> small_cases(const std::vector<OperatorCase>& cases) {
  std::map<std::pair<size_t, DataType>, std::vector<const OperatorCase*>> kinds;
  for (const OperatorCase& test : cases) {
    const auto is_small = [](const auto& tensor) { return !tensor || element_count(tensor->shape()) <= 1500; };
    if (std::ranges::all_of(test.inputs, is_small) && CaseGraph(test, false).outputs().front().elements() <= 1500) {
      kinds[{test.descriptor.index(), test.inputs[0]->type()}].push_back(&test);
    }
  }
  std::vector<OperatorCase> chosen;
  for (const auto& [kind, tests] : kinds) {
    const size_t count = std::min<size_t>(std::stoul(std::getenv("TERCEL_SMALL_CASES")), tests.size());
    for (size_t i = 0; i < count; ++i) {
      chosen.push_back(*tests[(2 * i + 1) * tests.size() / (2 * count)]);
    }
  }
  return chosen;
}

struct SolvedCase {
  OperatorCase test;
  std::vector<Tensor> expected;
};

/// Worked out once for all backends.
const std::vector<SolvedCase>& solved_cases(const Family& family) {
  static std::map<std::string, std::vector<SolvedCase>> solved;
  std::vector<SolvedCase>& cases = solved[family.name];
  if (cases.empty()) {
    CaseList list;
    family.add_cases(list);
    for (const OperatorCase& test : is_emulated_run() ? small_cases(list.cases()) : list.cases()) {
      cases.push_back({test, test.fails ? std::vector<Tensor>() : test.expected_outputs()});
    }
  }
  return cases;
}

Arrangement all_strided(const Offer& offer, const Inputs& inputs) {
  Arrangement arrangement{.strided_outputs = offer.strided_outputs};
  for (size_t input = 0; input < inputs.size(); ++input) {
    if (offer.strided_inputs.contains(input) && !is_packed(offer, input)) {
      arrangement.strided_inputs.insert(input);
    }
  }
  return arrangement;
}

/// Each use of row strides and of shared memory that `offer` allows, alone, since dense tensors may take a path of
/// their own.
std::map<std::string, Arrangement> single_arrangements(const Offer& offer, const Inputs& inputs,
                                                       const TensorInfo& output) {
  std::map<std::string, Arrangement> arrangements;

  for (size_t input = 0; input < inputs.size(); ++input) {
    if (!inputs[input] || is_packed(offer, input)) {
      continue;
    }
    const bool strided = offer.strided_inputs.contains(input);
    if (strided) {
      arrangements[text("strided input {}", input)] = {.strided_inputs = {input}};
    }
    if (offer.in_place_inputs.contains(input) && info_of(*inputs[input]) == output) {
      arrangements[text("in place on input {}", input)] = {.in_place_input = input};
      if (strided && offer.strided_outputs) {
        arrangements[text("in place on strided input {}", input)] = {
            .strided_inputs = {input}, .in_place_input = input, .reversed_threads = 1};
      }
    }
  }
  if (offer.strided_outputs) {
    arrangements["strided outputs"] = {.strided_outputs = true};
  }

  return arrangements;
}

/// Asks again as a session would, but a kernel that fails its self-check fails the test.
template <typename Action>
auto until_not_stale(const Action& action) {
  for (;;) {
    try {
      return action();
    } catch (const StaleOffer& stale) {
      EXPECT_THAT(stale.what(), ::testing::HasSubstr("needs work groups of"));
    }
  }
}

/// Checks one case on one backend, under one method.
class CaseCheck {
 public:
  CaseCheck(const TestedBackend& backend, const SolvedCase& solved, std::string_view method)
      : backend_(backend), test_(solved.test), expected_(solved.expected), method_(method) {}

  /// Returns the method that ran, which is empty if the backend refused. A method that is `done` is not run again.
  /// One that the case was not written for gets two runs only, since it may be a hundred times slower.
  std::string run(bool required, std::string_view done = {}) {
    return until_not_stale([&] { return ask_and_run(required, done); });
  }

 private:
  std::string ask_and_run(bool required, std::string_view done) {
    dense_.clear();
    const CaseGraph graph(test_, backend_.needs_constant_weights);
    const auto backend = backend_.make(1);
    const Answer answer = graph.ask(*backend, method_);
    if (const auto* refusal = std::get_if<Refusal>(&answer)) {
      // A method or a fusion may need a larger work group than the driver allows, but an operation never does.
      const bool is_optional = !method_.empty() || test_.descriptor.is<RegionDescriptor>();
      required = required && !(is_optional && refusal->reason.find("needs work groups of") != std::string::npos);
      report("asked", required || refusal->reason.empty() ? "it was refused: " + refusal->reason : "");
      return {};
    }
    const auto& offer = std::get<Offer>(answer);
    report("asked", method_.empty() || offer.method == method_ ? "" : "the method offered is " + offer.method);
    outputs_ = graph.outputs();
    device_ = backend->device();
    is_quiet_ = backend->name() == "cpu";
    if (test_.fails) {
      EXPECT_THROW(run_offer(offer, test_.inputs, outputs_, {}, device_), Error) << describe_case(test_);
    } else if (offer.method != done && check_dense(offer)) {
      check("all strided", offer, all_strided(offer, test_.inputs), /*exact=*/false);
      if ((method_.empty() || method_ == test_.method) && !is_emulated_run()) {
        for (const auto& [name, arrangement] : single_arrangements(offer, test_.inputs, outputs_.front())) {
          check(name, offer, arrangement, /*exact=*/false);
        }
        if (device_ == nullptr) {
          check_threads(graph);
        }
        check_second_run_with_constants(*backend);
      }
    }
    return offer.method;
  }

  bool check_dense(const Offer& offer) {
    dense_ = check("dense", offer, {.is_quiet = is_quiet_}, /*exact=*/false);
    return !dense_.empty();
  }

  void check_threads(const CaseGraph& graph) {
    for (const int threads : {1, 2, 5}) {
      const auto backend = backend_.make(threads);
      check(text("in reverse on {} threads", threads), std::get<Offer>(graph.ask(*backend, method_)),
            {.reversed_threads = threads}, /*exact=*/true);
    }
  }

  void check_second_run_with_constants(const IBackend& backend) {
    const CaseGraph graph(test_, /*constant_operands=*/true);
    check("constant operands, and replaced handles", std::get<Offer>(graph.ask(backend, method_)),
          {.replace_handles = true}, /*exact=*/false);
  }

  /// Returns the outputs if they are right. With `exact`, that means the bits of the dense run.
  std::vector<Tensor> check(std::string_view how, const Offer& offer, const Arrangement& arrangement, bool exact) {
    std::vector<Tensor> actual;
    std::string fault;
    try {
      actual = run_offer(offer, test_.inputs, outputs_, arrangement, device_);
    } catch (const StaleOffer&) {
      throw;
    } catch (const std::exception& error) {
      fault = error.what();
    }
    for (size_t i = 0; i < actual.size() && fault.empty(); ++i) {
      if (dense_.empty() || !same_bits(actual[i], dense_[i])) {
        fault = exact ? "the bits differ from the dense run's; " + difference(actual[i], dense_[i])
                      : difference(actual[i], expected_[i], test_.tolerance);
      }
    }
    report(text("{}, {}", offer.method, how), fault);
    return fault.empty() ? actual : std::vector<Tensor>();
  }

  void report(std::string_view how, const std::string& fault) const {
    if (!fault.empty()) {
      ADD_FAILURE() << text("{}; {}: {}", describe_case(test_), how, fault);
    }
  }

  const TestedBackend& backend_;
  const OperatorCase& test_;
  const std::vector<Tensor>& expected_;
  std::string_view method_;
  std::vector<TensorInfo> outputs_;
  bool is_quiet_ = false;
  std::vector<Tensor> dense_;
  const IDevice* device_ = nullptr;
};

TEST(WorkloadRunner, ExposesAWorkloadThatIgnoresRowStrides) {
  const OperatorCase copy{.descriptor = CopyDescriptor{}, .inputs = {counting({3, 5})}};
  const CaseGraph graph(copy, /*constant_operands=*/false);
  const Offer dense_only = std::get<Offer>(graph.ask(reference::ReferenceBackend(), ""));
  EXPECT_THROW(run_offer(dense_only, copy.inputs, graph.outputs(), {.strided_outputs = true}), std::logic_error);
  const Tensor misread = run_offer(dense_only, copy.inputs, graph.outputs(), {.strided_inputs = {0}}).front();
  EXPECT_EQ(difference(misread, *copy.inputs[0]), "element 5 of float32 [3,5] is -nan, but should be 5");
}

/// The expected values are the reference's own, so it is held to another answer.
void expect_agreement_with_float64(const Family& family) {
  size_t compared = 0;
  for (const auto& [test, outputs] : solved_cases(family)) {
    const std::optional<std::string> fault = difference_from_float64(test, outputs);
    compared += fault ? 1 : 0;
    EXPECT_EQ(fault.value_or(""), "") << describe_case(test);
  }
  EXPECT_GT(compared, 0U);
}

class OperatorCases : public testing::TestWithParam<std::tuple<TestedBackend, Family>> {};

TEST_P(OperatorCases, AgreeWithTheReferenceInEveryArrangement) {
  const auto& [backend, family] = GetParam();
  const std::vector<SolvedCase>& cases = solved_cases(family);
  ASSERT_FALSE(cases.empty());
  if (backend.name == "reference") {
    expect_agreement_with_float64(family);
  }
  const int64_t earlier_sme_calls = sme_calls();
  for (const SolvedCase& solved : cases) {
    const std::string chosen = CaseCheck(backend, solved, "").run(backend.must_take(solved.test));
    if (is_emulated_run() && chosen == "depthwise") {
      continue;  // The other methods would spend a whole tile on each channel.
    }
    for (const std::string_view method : backend.methods) {
      // No plan picks this for float16 by itself. It has cases of its own there, with its larger error.
      if (method == "winograd4" && method != solved.test.method && solved.test.descriptor.is<ConvolutionDescriptor>() &&
          solved.test.inputs[0]->type() == DataType::Float16) {
        continue;
      }
      CaseCheck(backend, solved, method).run(backend.must_use(solved.test, method), chosen);
    }
    // Any offer here names another method than the one asked for, and is reported.
    CaseCheck(backend, solved, "no such method").run(false, chosen);
  }
  if (backend.name == "sme2_any_size") {
    EXPECT_GT(sme_calls() - earlier_sme_calls, std::ssize(cases));
  }
}

/// Worked out once for all backends. TERCEL_SPECIAL_VALUES asks for more of them for each case.
const std::vector<PlantedCase>& planted_cases(const Family& family) {
  static std::map<std::string, std::vector<PlantedCase>> planted;
  const auto [entry, is_new] = planted.try_emplace(family.name);
  const char* asked = std::getenv("TERCEL_SPECIAL_VALUES");
  uint32_t seed = 0;
  for (int round = 0; is_new && round < (asked != nullptr ? std::stoi(asked) : 2); ++round) {
    for (const SolvedCase& solved : solved_cases(family)) {
      if (std::optional<PlantedCase> made = PlantedCase::make(solved.test, solved.expected, ++seed)) {
        entry->second.push_back(std::move(*made));
      }
    }
  }
  return entry->second;
}

TEST_P(OperatorCases, KeepASpecialValueToTheOutputsThatDependOnIt) {
  const auto& [tested, family] = GetParam();
  if (is_emulated_run() || tested.name == "reference") {
    return;
  }
  const auto backend = tested.make(1);
  for (const PlantedCase& planted : planted_cases(family)) {
    const OperatorCase& test = planted.test();
    const CaseGraph graph(test, /*constant_operands=*/true);
    std::set<std::string> done;
    for (const std::string_view method :
         {std::string_view(), test.method, std::string_view("tiles"), std::string_view("winograd4")}) {
      until_not_stale([&] {
        const Answer answer = graph.ask(*backend, method);
        if (const auto* offer = std::get_if<Offer>(&answer); offer != nullptr && !done.contains(offer->method)) {
          const std::string fault =
              planted.fault_in(run_offer(*offer, test.inputs, graph.outputs(), {}, backend->device()));
          EXPECT_EQ(fault, "") << describe_case(test) << "; " << offer->method;
          done.insert(offer->method);
        }
      });
    }
  }
}

#ifdef TERCEL_TEST_OPENCL
/// A cache is rotated as it is written, and read by its pitch, only in float32.
bool needs_float32_cache(const OperatorCase& test) {
  const auto has_input = [&](size_t index) { return index < test.inputs.size() && test.inputs[index]; };
  return (test.descriptor.is<CacheUpdateDescriptor>() && has_input(CacheUpdateDescriptor::kCosinesInput)) ||
         (test.descriptor.is<AttentionDescriptor>() && has_input(AttentionDescriptor::kKeyPitchInput));
}

/// The same case in float16, unless it is about values that float16 cannot tell apart.
std::optional<SolvedCase> in_halves(OperatorCase test) {
  if (test.fails || !opencl_must_take(test) || test.inputs[0]->type() != DataType::Float32 ||
      test.descriptor.is<QuantizeDescriptor>() || needs_float32_cache(test)) {
    return std::nullopt;
  }
  for (std::optional<Tensor>& input : test.inputs) {
    if (input && input->type() == DataType::Float32) {
      if (!std::ranges::all_of(input->values<float>(), [](float value) { return std::abs(value) <= 16; })) {
        return std::nullopt;
      }
      input = input->cast(DataType::Float16);
    }
  }
  test.tolerance = {.absolute = 4e-3, .relative = 2e-3};  // The reference rounds a layer's sum before its epilogue.
  return SolvedCase{test, reference_outputs(test.descriptor, test.inputs)};
}

TEST(OpenClHalves, AgreeWithTheReference) {
  constexpr Tolerance kHalfProducts{.absolute = 8e-3, .relative = 4e-3};  // Sums of 16 terms are rounded at each.
  const TestedBackend backend = tested_backends().back();
  size_t count = 0;
  for (const Family& family : kFamilies) {
    for (const SolvedCase& solved : solved_cases(family)) {
      if (std::optional<SolvedCase> halves = in_halves(solved.test); halves && ++count % 3 == 0) {
        const std::string chosen = CaseCheck(backend, *halves, "").run(true);
        for (const std::string_view method : backend.methods) {
          CaseCheck(backend, *halves, method).run(false, chosen);
        }
        halves->test.tolerance = kHalfProducts;
        CaseCheck(backend, *halves, "half_blocks").run(false, chosen);
      }
    }
  }
  EXPECT_GT(count, 20);
}

/// With one compute unit the largest tile wins. With very many the smallest does, and sums are cut into slices.
TEST(OpenClTiles, AgreeWithTheReferenceOnDevicesOfAnySize) {
  const TestedBackend backend = tested_backends().back();
  CaseList list;
  add_tile_cases(list);
  add_attention_tile_cases(list);
  for (const OperatorCase& test : list.cases()) {
    for (const std::optional<SolvedCase>& solved :
         {std::optional(SolvedCase{test, reference_outputs(test.descriptor, test.inputs)}), in_halves(test)}) {
      for (const int64_t units : {1, 1000}) {
        const opencl::PretendedComputeUnits pretence(units);
        if (solved && (solved->test.inputs[0]->type() == DataType::Float32 || !is_emulated_run())) {
          const std::string chosen = CaseCheck(backend, *solved, test.method).run(true);
          CaseCheck(backend, *solved, "warpgroup_tiles").run(false, chosen);
        }
      }
    }
  }
}

/// With one compute unit, a tile takes the whole depth. With very many, that is split.
TEST(OpenClCompressedProducts, AgreeWithTheReferenceOnDevicesOfAnySize) {
  const TestedBackend backend = tested_backends().back();
  for (const SolvedCase& solved : solved_cases(kCompressedFamilies[0])) {
    for (const int64_t units : {1, 1000}) {
      const opencl::PretendedComputeUnits pretence(units);
      CaseCheck(backend, solved, "tiles").run(true);
    }
  }
}

TEST(OpenClCompressedProducts, AgreeWithTheReferenceWhenFusedWithANormalisation) {
  const TestedBackend backend = tested_backends().back();
  for (const SolvedCase& solved : solved_cases({"compressed_fusion", add_compressed_fusion_cases})) {
    CaseCheck(backend, solved, "tiles").run(true);
  }
}

TEST(OpenClWinograd, AgreesWithTheReferenceWithEitherKindOfProduct) {
  const auto runtime = CLRuntime::on_queue(opencl::test_runtime()->queue(), {.cache_folder = "/dev/null"});
  bool& has_local_memory = opencl::Driver::of(*runtime).device.has_local_memory;
  has_local_memory = !has_local_memory;  // The operator cases have the device's own kind.
  for (const SolvedCase& solved : solved_cases({"winograd", add_winograd_cases})) {
    CaseCheck({"opencl", [&](int) { return runtime->backend(); }}, solved, "winograd4").run(true);
  }
}
#endif

std::string name_of_instance(const testing::TestParamInfo<OperatorCases::ParamType>& instance) {
  std::string name = std::get<0>(instance.param).name + "_" + std::get<1>(instance.param).name;
  std::ranges::replace_if(
      name, [](unsigned char c) { return std::isalnum(c) == 0; }, '_');
  return name;
}

INSTANTIATE_TEST_SUITE_P(, OperatorCases,
                         testing::Combine(testing::ValuesIn(tested_backends()), testing::ValuesIn(kFamilies)),
                         name_of_instance);
INSTANTIATE_TEST_SUITE_P(Compressed, OperatorCases,
                         testing::Combine(testing::ValuesIn(fast_backends()), testing::ValuesIn(kCompressedFamilies)),
                         name_of_instance);
INSTANTIATE_TEST_SUITE_P(Sme, OperatorCases,
                         testing::Combine(testing::ValuesIn(cpu_if_present(counted_sme())),
                                          testing::ValuesIn(kSmeFamilies)),
                         name_of_instance);
INSTANTIATE_TEST_SUITE_P(SmallSme, OperatorCases,
                         testing::Combine(testing::ValuesIn(cpu_if_present(sme_for_any_size())),
                                          testing::ValuesIn(kProductFamilies)),
                         name_of_instance);
INSTANTIATE_TEST_SUITE_P(Half, OperatorCases,
                         testing::Combine(testing::ValuesIn(backends_with_halves()), testing::ValuesIn(kHalfFamilies)),
                         name_of_instance);
INSTANTIATE_TEST_SUITE_P(Bfloat16, OperatorCases,
                         testing::Combine(testing::ValuesIn(backends_with_bfloat16()),
                                          testing::Values(Family{"bfloat16", add_bfloat16_cases})),
                         name_of_instance);

}  // namespace
}  // namespace tercel::operator_tests
