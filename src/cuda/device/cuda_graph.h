// Captures launches as a CUDA graph, and replays it.
#pragma once

#include <array>

#include "cuda/device/queue.h"

namespace ingot::cuda {

/// Launches as a CUDA graph. The copies around them are nodes of it whose addresses change from
/// run to run, which costs the host a third of what launching them would.
class CudaGraph {
 public:
  /// The copies on each side must fit one node. See `Queue::join` for `revisions`.
  CudaGraph(GpuQueue& queue, std::span<const Launch> launches, const Frame& frame = {},
            std::span<const int64_t> revisions = {});

  /// Gives the nodes of revised launches their new arguments. Returns false if those launches now
  /// do something else, and then the graph is unusable.
  bool update(std::span<const Launch> launches, std::span<const int64_t> revisions);
  /// `frame` has copies on the same sides as the constructor's.
  void launch(const Frame& frame = {}) const;

 private:
  struct KernelNode {
    CUgraphNode node;
    CUfunction function;
    unsigned cluster_size;
  };

  struct CapturedLaunch {
    int64_t revision;
    std::vector<KernelNode> kernels;
    /// Whether it has made no other nodes, as a library or a plugin does.
    bool has_only_kernels = true;
  };

  /// Null if there is not exactly one.
  CUgraphNode latest_node() const;
  /// Null if there are no copies.
  CUgraphNode capture_copies(std::span<const Copy> copies) const;
  void capture_updatable(const Launch& launch, int64_t revision);
  bool update_nodes(const Launch& launch, const CapturedLaunch& captured) const;

  GpuQueue& queue_;
  /// It owns the nodes.
  std::shared_ptr<CUgraph_st> graph_;
  std::shared_ptr<CUgraphExec_st> instance_;
  CUgraphNode copies_before_ = nullptr;
  CUgraphNode copies_after_ = nullptr;
  std::vector<CapturedLaunch> captured_;
};

/// The first run launches directly. The second captures a graph, which later ones replay.
class JoinedLaunches {
 public:
  JoinedLaunches(GpuQueue& queue, std::vector<Launch> launches, std::span<const int64_t> revisions)
      : queue_(queue), launches_(std::move(launches)), revisions_(revisions) {}

  void operator()(const Frame& frame);

 private:
  void replay(const Frame& frame);

  GpuQueue& queue_;
  std::vector<Launch> launches_;
  std::span<const int64_t> revisions_;
  bool has_run_ = false;
  /// By whether they copy before, and after.
  std::array<std::array<std::optional<CudaGraph>, 2>, 2> replays_;
};

}  // namespace ingot::cuda
