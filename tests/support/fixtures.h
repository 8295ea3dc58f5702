// Finds the files that earlier releases wrote.
#pragma once

#include <filesystem>

namespace ingot {

std::filesystem::path fixtures_folder();

}  // namespace ingot
