#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <random>

int main(int count, char** words) try {
  testing::InitGoogleTest(&count, words);
  // No test may depend on what an earlier build timed or compiled.
  const auto cache =
      std::filesystem::temp_directory_path() / ("ingot-" + std::to_string(std::random_device()()));
  static std::string setting = "INGOT_CACHE_DIR=" + cache.string();
  putenv(setting.data());
  const int status = RUN_ALL_TESTS();
  std::error_code ignored;
  std::filesystem::remove_all(cache, ignored);
  return status;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
