// The JSON type of the reports, whose keys stay in the order in which they were added.
#pragma once

#include <nlohmann/json.hpp>

namespace ingot::cli {

using Json = nlohmann::ordered_json;

}  // namespace ingot::cli
