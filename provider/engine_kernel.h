// Runs an engine as one of ONNX Runtime's nodes.
#pragma once

#include <mutex>

#include "gpu.h"

namespace ingot::provider {

class EngineKernel : public OrtNodeComputeInfo {
 public:
  /// The node's tensors are on `gpu`, or on the host if that is null.
  EngineKernel(Handle<IngotEngine> engine, const Ort::ConstNode& fused, Gpu* gpu);

 private:
  /// Several threads may call it at once.
  void run(Ort::KernelContext call);
  Handle<IngotContext> take_context();

  Handle<IngotEngine> engine_;
  /// Where the engine writes its outputs.
  IngotLocation location_;
  /// Set if they are on another device than the engine, and so pass through the host.
  Gpu* other_gpu_;
  /// For each of the engine's tensors, its place among the node's.
  std::vector<size_t> input_places_;
  std::vector<size_t> output_places_;
  std::mutex mutex_;
  std::vector<Handle<IngotContext>> idle_contexts_;
};

}  // namespace ingot::provider
