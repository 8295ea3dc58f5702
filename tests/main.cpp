#include <gtest/gtest.h>

#include "support/temporary_folder.h"

int main(int count, char** words) try {
  testing::InitGoogleTest(&count, words);
  // No test may depend on what an earlier build timed or compiled.
  const ingot::TemporaryFolder cache;
  setenv("INGOT_CACHE_DIR", cache.path().c_str(), 1);
  return RUN_ALL_TESTS();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
