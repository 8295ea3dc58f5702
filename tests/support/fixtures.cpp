#include "support/fixtures.h"

namespace ingot {

std::filesystem::path fixtures_folder() {
  // A test program that was copied to another machine is run from the repository's root.
  return std::filesystem::exists(INGOT_FIXTURES) ? INGOT_FIXTURES : "tests/fixtures";
}

}  // namespace ingot
