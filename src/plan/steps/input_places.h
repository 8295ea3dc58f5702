// Where a node's optional inputs are among those of its step.
#pragma once

#include <array>
#include <optional>
#include <vector>

namespace ingot {

/// For each of a node's inputs, its position among the step's, if it is there.
struct InputPlaces {
  template <class T>
  const T* find(const std::vector<void*>& addresses, size_t input) const {
    return places[input] ? static_cast<const T*>(addresses[*places[input]]) : nullptr;
  }

  std::array<std::optional<int>, 8> places;
};

}  // namespace ingot
