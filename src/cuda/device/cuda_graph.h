// Captures launches as a CUDA graph, and replays it.
#pragma once

#include <array>

#include "cuda/device/queue.h"

namespace ingot::cuda {

/// Launches as a CUDA graph. The copies around them are nodes of it whose addresses change from
/// run to run, which costs the host a third of what launching them would.
class CudaGraph {
 public:
  /// The copies on each side must fit one node.
  CudaGraph(GpuQueue& queue, std::span<const Launch> launches, const Frame& frame = {});

  /// `frame` has copies on the same sides as the constructor's.
  void launch(const Frame& frame = {}) const;

 private:
  /// Null if there are no copies.
  CUgraphNode capture_copies(std::span<const Copy> copies) const;

  GpuQueue& queue_;
  /// It owns the nodes.
  std::shared_ptr<CUgraph_st> graph_;
  std::shared_ptr<CUgraphExec_st> instance_;
  CUgraphNode copies_before_ = nullptr;
  CUgraphNode copies_after_ = nullptr;
};

/// The first run launches directly. The second captures a graph, which later ones replay.
class JoinedLaunches {
 public:
  JoinedLaunches(GpuQueue& queue, std::vector<Launch> launches)
      : queue_(queue), launches_(std::move(launches)) {}

  void operator()(const Frame& frame);

 private:
  GpuQueue& queue_;
  std::vector<Launch> launches_;
  bool has_run_ = false;
  /// By whether they copy before, and after.
  std::array<std::array<std::optional<CudaGraph>, 2>, 2> replays_;
};

}  // namespace ingot::cuda
