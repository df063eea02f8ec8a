#include <cstdlib>
#include <filesystem>
#include <random>

#include "backends/cpu/cpu_backend.h"
#include "backends/cpu/emulated_kernels.h"
#include "backends/cpu/kernel_sets.h"
#include "backends/reference/reference_backend.h"
#include "engine/allocation_counter.h"
#include "engine/built_model.h"
#include "runtime/file_source.h"
#include "tercel/custom_operator.h"

namespace tercel::testing {
namespace {

class TrainedModels : public ::testing::Test {
 public:
  void SetUp() override {
    const char* named = std::getenv("TERCEL_MODELS");
    folder = named != nullptr ? named : TERCEL_DEFAULT_MODELS;
    if (!std::filesystem::exists(folder) && std::getenv("CI") == nullptr) {
      GTEST_SKIP() << folder << " is missing; set TERCEL_MODELS";
    }
  }

  std::filesystem::path folder;
};

TEST_F(TrainedModels, AllocateNothingInAWarmRun) {
  for (const char* name :
       {"onnx/yolox_nano_op11.onnx", "onnx/squeezenet_fp16_op7.onnx", "onnx/shufflenet_v2_qlinear_op12.onnx",
        "tflite/deeplabv3_257_f32.tflite", "tflite/blazeface_short_fp16.tflite",
        "tflite/selfie_segmentation_fp16.tflite", "tflite/movenet_lightning_int8.tflite",
        "tflite/ssd_mobilenet_v1_coco_uint8.tflite", "tflite/ds_cnn_small_int16x8.tflite"}) {
    const Model model = Model::load(folder / name);
    const TensorSpec& input = model.inputs().at(0);
    Shape shape = input.shape.value();
    std::ranges::replace(shape, kFreeAxis, 1);
    const Session session(model, {.threads = 3});
    EXPECT_EQ(allocations_when_warm(session, {{input.name, Tensor(input.type, shape)}}), 0U) << name;
  }
}

// The command's tests do the same for the instruction sets that this processor has.
TEST_F(TrainedModels, OfIntegersGiveTheReferencesBytesOnEmulatedKernels) {
  std::vector<std::string> names{"mlperf_vww_96_int8", "ds_cnn_small_int16x8"};
  if (std::getenv("TERCEL_SLOW_TESTS") != nullptr) {
    names.insert(names.end(), {"mobilenet_v2_1.0_224_int8", "mobilenet_v2_1.0_224_uint8"});
  }
  for (const std::string& name : names) {
    const auto source = FileSource::parse(std::make_shared<ModelFile>(folder / "tflite" / (name + ".tflite")), {});
    const TensorSpec& spec = source->description().inputs.at(0);
    Shape shape = spec.shape.value();
    std::ranges::replace(shape, kFreeAxis, 1);
    const Tensor input(spec.type, shape);
    std::generate_n(static_cast<uint8_t*>(input.mutable_data()), input.byte_size(), std::minstd_rand(1));
    ConstantStore constants(reference::evaluate);
    const auto answer = [&](const SessionOptions& options) {
      const TensorMap outputs = Engine(*source, constants, options).run({{spec.name, input}});
      return values_of<int32_t>(outputs[0].tensor.cast(DataType::Int32));
    };
    const std::vector<int32_t> expected = answer({.backends = {"reference"}});
    for (const cpu::Kernels* kernels : cpu::emulated_kernels()) {
      for (const int threads : {1, 2, 5}) {
        const auto emulated = std::make_shared<cpu::CpuBackend>(*kernels, threads);
        EXPECT_EQ(answer({.strict = true, .threads = threads, .custom_backends = {emulated}}), expected)
            << name << " on " << cpu::name_of(*kernels) << " with " << threads << " threads";
      }
    }
  }
}

}  // namespace
}  // namespace tercel::testing
