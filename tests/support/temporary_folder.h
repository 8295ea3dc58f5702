// A scratch folder for one test.
#pragma once

#include <filesystem>
#include <random>
#include <string>

#include "os/os.h"

namespace ingot {

/// An empty folder that is removed with all that it then holds.
class TemporaryFolder {
 public:
  TemporaryFolder() {
    // The name is outside every legacy code page, so each test that uses one also tests that.
    std::random_device random;
    do {
      path_ = std::filesystem::temp_directory_path() /
              os::path_of("ingot tëst 试验 " + std::to_string(random()));
    } while (!std::filesystem::create_directory(path_));
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

}  // namespace ingot
