// Reading and making up the elements of tensors of any type.
#pragma once

#include <random>

#include "ingot/ingot.h"

namespace ingot::cli {

bool is_real(DataType type);
/// Exact for integers, and five digits of a floating-point number.
std::string text_at(const Tensor& tensor, int64_t index);

/// Real numbers lie between -1 and 1. Integers are 0 or 1, which serve as ids and as masks.
Tensor random_tensor(DataType type, const std::vector<int64_t>& shape, std::mt19937& random);

}  // namespace ingot::cli
