#include "cuda/device/cuda_graph.h"

#include <utility>

namespace ingot::cuda {

CudaGraph::CudaGraph(GpuQueue& queue, std::span<const Launch> launches, const Frame& frame)
    : queue_(queue) {
  const Gpu::Scope scope(queue.gpu);
  graph_ = queue.capture([&] {
    copies_before_ = capture_copies(frame.before);
    for (const Launch& launch : launches) launch();
    copies_after_ = capture_copies(frame.after);
  });
  CUgraphExec instance = nullptr;
  check(driver().instantiate_graph(&instance, graph_.get(), 0), "instantiate a graph");
  instance_ = owned(instance, queue.gpu, driver().destroy_graph_instance);
  // Only a node that will be updated needs the graph's memory kept.
  if (frame.before.empty() && frame.after.empty()) graph_.reset();
}

CUgraphNode CudaGraph::capture_copies(std::span<const Copy> copies) const {
  if (copies.empty()) return nullptr;
  queue_.copy_each(copies);
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  const CUgraphNode* latest = nullptr;
  size_t count = 0;
  check(driver().capture_info(queue_.stream(), &status, nullptr, nullptr, &latest, &count),
        "capture a graph");
  return latest[0];
}

void CudaGraph::launch(const Frame& frame) const {
  const Gpu::Scope scope(queue_.gpu);
  const Copier& copier = queue_.copier;
  if (copies_before_ != nullptr) copier.update(instance_.get(), copies_before_, frame.before);
  if (copies_after_ != nullptr) copier.update(instance_.get(), copies_after_, frame.after);
  check(driver().launch_graph(instance_.get(), queue_.stream()), "launch a graph");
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
    std::optional<CudaGraph>& replay = replays_[!inside.before.empty()][!inside.after.empty()];
    if (!replay) replay.emplace(queue_, launches_, inside);
    replay->launch(inside);
  } else {
    const Gpu::Scope scope(queue_.gpu);
    for (const Launch& launch : launches_) launch();
    has_run_ = true;
  }
  queue_.copy_each(outside.after);
}

}  // namespace ingot::cuda
