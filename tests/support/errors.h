// Catches an error, so that a test can check its text.
#pragma once

#include <functional>
#include <string>

#include "ingot/error.h"

namespace ingot {

inline std::string error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

}  // namespace ingot
