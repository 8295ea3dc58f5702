#include <gtest/gtest.h>

#include "core/thread_pool.h"
#include "support/environment.h"
#include "support/temporary_folder.h"

int main(int count, char** words) try {
  testing::InitGoogleTest(&count, words);
  // No test may depend on what an earlier build timed or compiled.
  const ingot::TemporaryFolder cache;
  const ingot::Setting setting("INGOT_CACHE_DIR", cache.path().string());
  const ingot::ThreadScope all_cores(0);
  return RUN_ALL_TESTS();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
