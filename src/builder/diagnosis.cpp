#include "ingot/diagnosis.h"

#include "builder/devices.h"
#include "cuda/backend.h"

namespace ingot {

std::vector<Finding> diagnose() {
  return joined(std::vector<Finding>{{"CPU", open_device({.device = "cpu"})->hardware()}},
                cuda::diagnose());
}

}  // namespace ingot
