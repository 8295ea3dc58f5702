// One session's execution provider: it claims nodes, and compiles them into engines.
#pragma once

#include "gpu.h"
#include "settings.h"

namespace ingot::provider {

class Provider : public OrtEp {
 public:
  /// ONNX Runtime keeps its tensors on `gpu`, or on the host if that is null.
  Provider(const OrtSessionOptions* session, const OrtLogger* logger, Gpu* gpu);

 private:
  void claim_nodes(const Ort::ConstGraph& graph, OrtEpGraphSupportInfo* claims) const;
  Handle<IngotEngine> engine_for(const Ort::ConstGraph& graph) const;
  void compile(const OrtGraph** graphs, const OrtNode** fused_nodes, size_t count,
               OrtNodeComputeInfo** kernels, OrtNode** saved_nodes) const;

  Gpu* gpu_;
  Settings settings_;
  Ort::Logger logger_;
};

}  // namespace ingot::provider
