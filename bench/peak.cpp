// Prints how many float32 multiply-adds a second this processor can do on the given number of threads.

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <string>
#include <thread>
#include <vector>

namespace {

constexpr long kSteps = 5'000'000;

/// Returns the multiply-adds done. Independent chains hide the instruction's latency, and must fit in the registers.
template <int Lanes, int Chains>
[[gnu::always_inline]] inline double multiply_add() {
  using Vector [[gnu::vector_size(Lanes * sizeof(float))]] = float;
  volatile float opaque = 0.5F;
  const Vector factor = Vector{} + opaque;
  Vector sums[Chains];
  for (Vector& sum : sums) {
    sum = Vector{} + opaque;
  }
  for (long step = 0; step < kSteps; ++step) {
#pragma GCC unroll 32
    for (int chain = 0; chain < Chains; ++chain) {
      sums[chain] = sums[chain] * factor + factor;
    }
  }
#pragma GCC unroll 32
  for (int chain = 0; chain < Chains; ++chain) {
    opaque = sums[chain][0] + sums[chain][Lanes - 1];
  }
  return static_cast<double>(kSteps) * Chains * Lanes;
}

#ifdef __x86_64__
[[gnu::target("avx512f")]] double multiply_add_avx512() {
  return multiply_add<16, 12>();
}

[[gnu::target("avx2,fma")]] double multiply_add_avx2() {
  return multiply_add<8, 12>();
}

double multiply_add_widest() {
  if (__builtin_cpu_supports("avx512f")) {
    return multiply_add_avx512();
  }
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") ? multiply_add_avx2() : multiply_add<4, 12>();
}
#else
double multiply_add_widest() {
  return multiply_add<4, 24>();
}
#endif

double measure(int threads) {
  const auto start = std::chrono::steady_clock::now();
  std::vector<std::jthread> others(threads - 1);
  for (std::jthread& other : others) {
    other = std::jthread(multiply_add_widest);
  }
  const double each = multiply_add_widest();
  others.clear();
  return each * threads / std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace

int main(int argc, char** argv) {
  const int threads = argc > 1 ? std::stoi(argv[1]) : 1;
  double best = 0;
  for (int attempt = 0; attempt < 30; ++attempt) {
    best = std::max(best, measure(threads));
  }
  std::printf("%.0f\n", best);
}
