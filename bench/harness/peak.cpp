// Prints the GFLOP/s of FP32 multiply-adds on the number of threads given: the best of five rounds.
#include <algorithm>
#include <chrono>
#include <iostream>
#include <string>
#include <thread>
#include <vector>

namespace {

#if defined(__AVX512F__)
constexpr int lanes = 16;
#elif defined(__AVX2__)
constexpr int lanes = 8;
#else
constexpr int lanes = 4;
#endif
using Vec = float __attribute__((vector_size(4 * lanes)));

constexpr int chains = 12;
constexpr int steps = 50'000'000;

void multiply_and_add(float start) {
  const Vec factor = start + Vec{};
  Vec sums[chains];
#pragma GCC unroll 12
  for (int i = 0; i < chains; ++i) sums[i] = factor + static_cast<float>(i);
  for (int step = 0; step < steps; ++step) {
#pragma GCC unroll 12
    for (Vec& sum : sums) sum = sum * factor + factor;
  }
  [[maybe_unused]] volatile Vec kept;
#pragma GCC unroll 12
  for (const Vec& sum : sums) kept = sum;
}

}  // namespace

int main(int count, char** words) {
  const int threads = count > 1 ? std::stoi(words[1]) : 1;
  double best = 0;
  for (int round = 0; round < 5; ++round) {
    const auto start = std::chrono::steady_clock::now();
    std::vector<std::jthread> workers(threads);
    for (std::jthread& worker : workers) worker = std::jthread(multiply_and_add, 0.5F);
    workers.clear();
    const std::chrono::duration<double, std::nano> time = std::chrono::steady_clock::now() - start;
    best = std::max(best, 2.0 * lanes * chains * steps * threads / time.count());
  }
  std::cout << best << '\n';
}
