// The back ends that the cases run on, and the only reasons for which a test may skip one.
#pragma once

#include "plan/backend.h"

namespace ingot::test {

struct Target {
  std::string name;
  /// What this machine or this build lacks for it, or nothing. Any other error is a failure.
  std::function<std::string()> lack;
  std::function<std::shared_ptr<Backend>()> open;
};

const std::vector<Target>& all_targets();

/// These too are empty where nothing is lacking.
std::string lack_of_cuda();
std::string lack_of_nvrtc();

}  // namespace ingot::test
