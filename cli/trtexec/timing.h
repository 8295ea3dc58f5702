// Timed runs, and the summary that scripts search.
#pragma once

#include "io/inputs.h"
#include "trtexec/flags.h"

namespace ingot::cli::trtexec {

/// Milliseconds by the host's clock, from the start of the warm-up.
struct RunTimes {
  double upload() const { return uploaded - started; }
  double enqueue() const { return enqueued - uploaded; }
  double compute() const { return computed - uploaded; }
  double download() const { return downloaded - computed; }
  double latency() const { return downloaded - started; }

  double started;
  double uploaded;
  double enqueued;
  double computed;
  double downloaded;
};

/// Those after the warm-up, of all streams, in the order of their starts.
std::vector<RunTimes> time_runs(const Engine& engine, const Tensors& inputs, const Flags& flags);
void print_summary(const std::vector<RunTimes>& runs, const Flags& flags);

}  // namespace ingot::cli::trtexec
