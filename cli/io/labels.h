// The best classes of a classifier, by name.
#pragma once

#include <string>
#include <vector>

#include "ingot/ingot.h"

namespace ingot::cli {

/// One a line, in UTF-8 or, after a byte order mark, UTF-16.
std::vector<std::string> read_labels(const std::string& path);

/// For each output with a score for each label, prints the best `count` of each sample.
void print_top_classes(const Engine& engine, const Outputs& outputs,
                       const std::vector<std::string>& labels, int count);

}  // namespace ingot::cli
