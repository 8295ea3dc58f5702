// Dispatch from a tensor's element type to a C++ type.
#pragma once

#include <cstdint>

#include "ingot/tensor.h"

namespace ingot::cpu {

/// Calls `action` with a zero of the C++ type that values stored as `type` have.
template <class Action>
auto with_stored_type(DataType type, const Action& action) {
  switch (type) {
    case DataType::float32: return action(float{});
    case DataType::float64: return action(double{});
    case DataType::int8: return action(int8_t{});
    case DataType::int16: return action(int16_t{});
    case DataType::int32: return action(int32_t{});
    case DataType::int64: return action(int64_t{});
    case DataType::uint16: return action(uint16_t{});
    case DataType::uint32: return action(uint32_t{});
    case DataType::uint64: return action(uint64_t{});
    default: return action(uint8_t{});
  }
}

}  // namespace ingot::cpu
