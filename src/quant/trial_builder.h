// Lets quantisation build engines without depending on the builder.
#pragma once

#include "core/disk_cache.h"
#include "graph/graph.h"
#include "ingot/engine.h"
#include "ingot/progress.h"

namespace ingot::quant {

enum class Purpose {
  /// FP32 throughout.
  truth,
  /// The same, but on the CPU, which has no kernels to compile.
  truth_on_host,
  /// As `truth`, for a graph that an If or a Loop calls.
  truth_of_body,
  /// The numbers of the finished engine, with no time spent on tuning.
  accuracy,
  /// Tuned as the finished engine will be.
  speed,
};

/// What quantisation needs of the build that it is a part of.
struct TrialBuilder {
  std::function<Engine(Graph graph, Purpose purpose)> build;
  ProgressHandler progress;
  /// Keeps whole engines' timings, under keys that start with `timing_key`.
  DiskCache cache;
  std::string timing_key;
};

}  // namespace ingot::quant
