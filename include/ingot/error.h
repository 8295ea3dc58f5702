// The exception that Ingot throws.
#pragma once

#include <stdexcept>

#include "ingot/export.h"

namespace ingot {

/// The base of everything that Ingot throws. `what()` names the cause.
class INGOT_API Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace ingot
