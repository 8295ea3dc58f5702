#include "cuda/device/cuda_graph.h"

#include <algorithm>
#include <utility>

namespace ingot::cuda {
namespace {

unsigned cluster_size_of(const CUlaunchConfig& shape) {
  for (const CUlaunchAttribute& attribute : std::span(shape.attrs, shape.numAttrs)) {
    if (attribute.id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION) return attribute.value.clusterDim.x;
  }
  return 1;
}

CUDA_KERNEL_NODE_PARAMS node_params(const CUlaunchConfig& shape, CUfunction function,
                                    void** arguments) {
  CUDA_KERNEL_NODE_PARAMS params{};
  params.func = function;
  params.gridDimX = shape.gridDimX;
  params.gridDimY = shape.gridDimY;
  params.gridDimZ = shape.gridDimZ;
  params.blockDimX = shape.blockDimX;
  params.blockDimY = shape.blockDimY;
  params.blockDimZ = shape.blockDimZ;
  params.sharedMemBytes = shape.sharedMemBytes;
  params.kernelParams = arguments;
  return params;
}

}  // namespace

CudaGraph::CudaGraph(GpuQueue& queue, std::span<const Launch> launches, const Frame& frame,
                     std::span<const int64_t> revisions)
    : queue_(queue) {
  const Gpu::Scope scope(queue.gpu);
  graph_ = queue.capture([&] {
    copies_before_ = capture_copies(frame.before);
    for (size_t i = 0; i < launches.size(); ++i) {
      if (revisions.empty()) {
        launches[i]();
      } else {
        capture_updatable(launches[i], revisions[i]);
      }
    }
    copies_after_ = capture_copies(frame.after);
  });
  CUgraphExec instance = nullptr;
  check(driver().instantiate_graph(&instance, graph_.get(), 0), "instantiate a graph");
  instance_ = owned(instance, queue.gpu, driver().destroy_graph_instance);
  // Only a node that will be updated needs the graph's memory kept.
  if (frame.before.empty() && frame.after.empty() && revisions.empty()) graph_.reset();
}

CUgraphNode CudaGraph::latest_node() const {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  const CUgraphNode* latest = nullptr;
  size_t count = 0;
  check(driver().capture_info(queue_.stream(), &status, nullptr, nullptr, &latest, &count),
        "capture a graph");
  return count == 1 ? latest[0] : nullptr;
}

CUgraphNode CudaGraph::capture_copies(std::span<const Copy> copies) const {
  if (copies.empty()) return nullptr;
  queue_.copy_each(copies);
  return latest_node();
}

void CudaGraph::capture_updatable(const Launch& launch, int64_t revision) {
  CapturedLaunch& captured = captured_.emplace_back(CapturedLaunch{revision});
  CUgraphNode known = latest_node();
  queue_.kernel_handler = [&](const CUlaunchConfig& shape, CUfunction function, void** arguments) {
    if (latest_node() != known) captured.has_only_kernels = false;
    check(driver().launch(&shape, function, arguments, nullptr), "launch a kernel");
    known = latest_node();
    captured.kernels.push_back({known, function, cluster_size_of(shape)});
  };
  launch();
  queue_.kernel_handler = nullptr;
  if (latest_node() != known) captured.has_only_kernels = false;
}

bool CudaGraph::update_nodes(const Launch& launch, const CapturedLaunch& captured) const {
  size_t count = 0;
  bool is_alike = captured.has_only_kernels;
  queue_.kernel_handler = [&](const CUlaunchConfig& shape, CUfunction function, void** arguments) {
    const size_t i = count++;
    is_alike = is_alike && i < captured.kernels.size() &&
               captured.kernels[i].function == function &&
               captured.kernels[i].cluster_size == cluster_size_of(shape);
    if (!is_alike) return;
    const CUDA_KERNEL_NODE_PARAMS params = node_params(shape, function, arguments);
    check(driver().update_kernel_node(instance_.get(), captured.kernels[i].node, &params),
          "give a graph new sizes");
  };
  if (is_alike) launch();
  return is_alike && count == captured.kernels.size();
}

bool CudaGraph::update(std::span<const Launch> launches, std::span<const int64_t> revisions) {
  if (std::ranges::equal(captured_, revisions, {}, &CapturedLaunch::revision)) return true;
  const Gpu::Scope scope(queue_.gpu);
  bool is_alike = true;
  // The capture catches any work of the launches other than their kernels.
  const std::shared_ptr<CUgraph_st> other_work = queue_.capture([&] {
    for (size_t i = 0; i < launches.size() && is_alike; ++i) {
      if (captured_[i].revision == revisions[i]) continue;
      is_alike = update_nodes(launches[i], captured_[i]);
      captured_[i].revision = revisions[i];
    }
  });
  size_t other_nodes = 0;
  check(driver().graph_nodes(other_work.get(), nullptr, &other_nodes), "read a graph");
  return is_alike && other_nodes == 0;
}

void CudaGraph::launch(const Frame& frame) const {
  const Gpu::Scope scope(queue_.gpu);
  const Copier& copier = queue_.copier;
  if (copies_before_ != nullptr) copier.update(instance_.get(), copies_before_, frame.before);
  if (copies_after_ != nullptr) copier.update(instance_.get(), copies_after_, frame.after);
  check(driver().launch_graph(instance_.get(), queue_.stream()), "launch a graph");
}

void JoinedLaunches::replay(const Frame& frame) {
  std::optional<CudaGraph>& graph = replays_[!frame.before.empty()][!frame.after.empty()];
  if (!graph || !graph->update(launches_, revisions_)) {
    graph.emplace(queue_, launches_, frame, revisions_);
  }
  graph->launch(frame);
}

void JoinedLaunches::operator()(const Frame& frame) {
  Frame outside = frame;
  Frame inside;
  const bool replays = has_run_ && !queue_.is_being_captured();
  if (replays && queue_.copier.fits_one_node(frame.before))
    std::swap(inside.before, outside.before);
  if (replays && queue_.copier.fits_one_node(frame.after)) std::swap(inside.after, outside.after);

  queue_.copy_each(outside.before);
  if (replays) {
    replay(inside);
  } else {
    const Gpu::Scope scope(queue_.gpu);
    for (const Launch& launch : launches_) launch();
    has_run_ = true;
  }
  queue_.copy_each(outside.after);
}

}  // namespace ingot::cuda
