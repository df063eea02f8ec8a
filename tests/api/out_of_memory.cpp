// tercel_out_of_memory MODEL [OPTION VALUE]...
//
// Takes a model through its whole life in the C API, once for each allocation on the way, which it makes fail. The call
// must then say so, and work when it is repeated; every answer must be as without the failure; and nothing may leak.

#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <span>
#include <string_view>
#include <vector>

#include "engine/allocation_counter.h"
#include "tercel/c_api.h"

namespace tercel::testing {
namespace {

void require(bool holds, const char* what) {
  if (!holds) {
    std::fprintf(stderr, "%s. The last error: %s\n", what, tercel_last_error());
    std::exit(1);
  }
}

/// Allocates nothing of its own, once made.
class Life {
 public:
  Life(const char* path, std::span<char*> settings) : path_(path), settings_(settings) {
    for (size_t index = 0; index < floats_.size(); ++index) {
      floats_[index] = static_cast<float>(index % 23) / 8 - 1;
    }
  }

  /// Returns a hash of all the answers.
  size_t live() {
    answers_ = 0;
    TercelModel* model = nullptr;
    TercelOptions* options = nullptr;
    TercelSession* session = nullptr;
    call(tercel_model_load, path_, &model);
    call(tercel_options_create, &options);
    for (size_t index = 0; index + 1 < settings_.size(); index += 2) {
      call(tercel_options_set, options, settings_[index], settings_[index + 1]);
    }
    call(
        tercel_options_set_log, options, [](void*, const char*) {}, nullptr);
    call(tercel_session_create, model, options, &session);
    for (const int64_t size : {2, 3, 2}) {
      TercelTensors* inputs = inputs_of(model, size);
      if (size == 3) {
        call(tercel_session_prepare, session, inputs);
      }
      TercelTensors* outputs = nullptr;
      call(tercel_session_run, session, inputs, nullptr, &outputs);
      note(model, outputs);
      call(tercel_session_run_into, session, inputs, nullptr, outputs);
      note(model, outputs);
      tercel_tensors_free(outputs);
      tercel_tensors_free(inputs);
    }
    // Freeing must work with no memory at all.
    const AllocationCounter counter;
    tercel_model_free(model);
    tercel_options_free(options);
    tercel_session_free(session);
    require(counter.calls() == 0, "Freeing allocates");
    return answers_;
  }

  size_t refusals() const { return refusals_; }

 private:
  template <typename Function, typename... Arguments>
  void call(Function function, Arguments... arguments) {
    if (const TercelStatus status = function(arguments...); status != TERCEL_OK) {
      require(status == TERCEL_ERROR_OUT_OF_MEMORY && std::strstr(tercel_last_error(), "out of memory") != nullptr,
              "A call gives another error");
      ++refusals_;
      fail_allocations(0, 0);
      require(function(arguments...) == TERCEL_OK, "A call fails again");
    }
  }

  /// Each free axis, and each integer, is `size`.
  TercelTensors* inputs_of(const TercelModel* model, int64_t size) {
    TercelTensors* inputs = nullptr;
    call(tercel_tensors_create, &inputs);
    integers_.fill(size);
    const char* name = nullptr;
    TercelType type = 0;
    const int64_t* declared = nullptr;
    int rank = 0;
    for (size_t index = 0; index < count(model, TERCEL_INPUT); ++index) {
      call(tercel_model_describe, model, TERCEL_INPUT, index, &name, &type, &declared, &rank);
      Shape shape(declared, declared + rank);
      std::ranges::replace(shape, TERCEL_FREE_AXIS, size);
      const bool is_float = type == TERCEL_FLOAT32;
      const auto bytes =
          is_float ? std::as_bytes(std::span<float>(floats_)) : std::as_bytes(std::span<int64_t>(integers_));
      call(tercel_tensors_borrow_const, inputs, name, is_float ? TERCEL_FLOAT32 : TERCEL_INT64, shape.data(), rank,
           bytes.data(), bytes.size());
    }
    return inputs;
  }

  size_t count(const TercelModel* model, TercelRole role) {
    size_t result = 0;
    call(tercel_model_count, model, role, &result);
    return result;
  }

  void note(const TercelModel* model, const TercelTensors* outputs) {
    for (size_t index = 0; index < count(model, TERCEL_OUTPUT); ++index) {
      const char* name = nullptr;
      const void* data = nullptr;
      size_t size = 0;
      call(tercel_model_describe, model, TERCEL_OUTPUT, index, &name, nullptr, nullptr, nullptr);
      call(tercel_tensors_get, outputs, name, nullptr, nullptr, nullptr, &data, &size);
      answers_ = answers_ * 31 + std::hash<std::string_view>()({static_cast<const char*>(data), size});
    }
  }

  const char* path_;
  std::span<char*> settings_;
  std::vector<float> floats_ = std::vector<float>(1 << 16);
  std::array<int64_t, 1024> integers_{};
  size_t answers_ = 0;
  size_t refusals_ = 0;
};

/// Fails `count` allocations from each in turn, and calls `check` with each life's answers.
template <typename Check>
void fail_each(Life& life, size_t count, Check check) {
  for (size_t after = 0, made = 1; after < made; ++after) {
    const AllocationCounter counter;
    fail_allocations(after, count);
    const size_t answers = life.live();
    fail_allocations(0, 0);
    made = counter.calls();
    check(answers);
  }
}

}  // namespace
}  // namespace tercel::testing

int main(int argc, char** argv) {
  using namespace tercel::testing;
  require(argc >= 2, "usage: tercel_out_of_memory MODEL [OPTION VALUE]...");
  Life life(argv[1], std::span(argv + 2, argv + argc));

  // The first lives meet what a process does once, such as starting threads. Memory stays short until the call returns.
  std::vector<size_t> answers;
  fail_each(life, SIZE_MAX, [&](size_t found) { answers.push_back(found); });
  const size_t right = life.live();
  require(std::ranges::count(answers, right) == std::ssize(answers), "A failure changes an answer");

  tercel_model_load(nullptr, nullptr);  // So that the last error's text has its block.
  const size_t blocks = heap_use().blocks;
  fail_each(life, 1, [&](size_t found) {
    require(found == right, "A failure changes an answer");
    require(heap_use().blocks == blocks, "A failure leaks");
  });
  std::printf("%zu\n", life.refusals());
}
