// Shapes as the command line writes them: 1x3x224x224.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "ingot/ingot.h"

namespace ingot::cli {

/// Each argument is "name=SHAPE" or "name=MIN:OPT:MAX".
std::map<std::string, ShapeRange> parse_shapes(const std::vector<std::string>& arguments);
std::string shape_text(const std::vector<int64_t>& shape);

}  // namespace ingot::cli
