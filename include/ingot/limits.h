// Limits on the resources that a model or an engine may ask for.
#pragma once

#include <cstdint>

#include "ingot/export.h"

namespace ingot {

/// What a model or an engine may ask of the process. Past a limit, it gets an error.
struct Limits {
  /// With those of subgraphs, and with functions expanded.
  int64_t nodes = 1'000'000;
  int64_t rank = 32;
  /// Of subgraphs and functions.
  int64_t nesting = 32;
  int64_t tensor_bytes = int64_t{1} << 36;
  /// What constant folding may add to a graph, beyond 16 times its weights.
  int64_t folding_bytes = int64_t{1} << 26;
  /// Of one Loop or Scan.
  int64_t loop_trips = INT64_MAX;
};

/// They start from INGOT_LIMITS, as in "nodes=5000,loop_trips=100", and hold for the whole process.
INGOT_API Limits limits();
INGOT_API void set_limits(const Limits& wanted);

}  // namespace ingot
