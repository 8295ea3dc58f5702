// What Ingot finds on this machine.
#pragma once

#include <string>
#include <vector>

#include "ingot/export.h"

namespace ingot {

struct Finding {
  /// Such as "Driver" or "NVRTC".
  std::string subject;
  /// What was found, or else why nothing usable was, and what to install.
  std::string text;
  bool is_usable = true;
};

/// The CPU, and each part that a GPU engine needs or can use. It is what `ingot doctor` prints.
INGOT_API std::vector<Finding> diagnose();

}  // namespace ingot
