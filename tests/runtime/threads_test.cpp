// `make test-threads` runs these under ThreadSanitizer.
#include <gtest/gtest.h>

#include <sstream>
#include <thread>

#include "support/small_model.h"

namespace ingot {
namespace {

constexpr int thread_count = 16;

std::string result_bytes(const Engine& engine, int64_t batch) {
  const Tensor input = small_model_input(batch);
  const Tensor result = engine.run({{"x", input.view()}}).at("y");
  return {static_cast<const char*>(result.data()), result.byte_count()};
}

template <class Body>
void on_all_threads(const Body& body) {
  std::vector<std::jthread> threads;
  threads.reserve(thread_count);
  for (int number = 0; number < thread_count; ++number) threads.emplace_back(body, number);
}

TEST(Threads, ShareOneEngineAtChangingShapes) {
  // More shapes than a context keeps bound.
  constexpr int shapes = 40;
  const Engine engine = build_small_model({.device = "cpu", .opt_level = 0, .threads = 3});
  std::vector<std::string> expected;
  for (int batch = 1; batch <= shapes; ++batch) expected.push_back(result_bytes(engine, batch));
  on_all_threads([&](int number) {
    for (int run = 0; run < 2 * shapes; ++run) {
      const int shape = (number + 7 * run) % shapes;
      EXPECT_TRUE(result_bytes(engine, shape + 1) == expected[shape]) << "batch " << shape + 1;
    }
  });
}

TEST(Threads, BuildAndLoadAtOnce) {
  const BuildOptions options{.device = "cpu", .opt_level = 0, .threads = 2};
  const std::string expected = result_bytes(build_small_model(options), 3);
  on_all_threads([&](int /*number*/) {
    std::stringstream file;
    build_small_model(options).save(file);
    EXPECT_TRUE(result_bytes(load(file), 3) == expected);
  });
}

}  // namespace
}  // namespace ingot
