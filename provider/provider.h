// One session's execution provider: it claims nodes, and compiles them into engines.
#pragma once

#include "settings.h"

namespace ingot::provider {

class Provider : public OrtEp {
 public:
  Provider(const OrtSessionOptions* session, const OrtLogger* logger);

 private:
  void claim_nodes(const Ort::ConstGraph& graph, OrtEpGraphSupportInfo* claims) const;
  Handle<IngotEngine> engine_for(const Ort::ConstGraph& graph) const;
  void compile(const OrtGraph** graphs, const OrtNode** fused_nodes, size_t count,
               OrtNodeComputeInfo** kernels, OrtNode** saved_nodes) const;

  Settings settings_;
  Ort::Logger logger_;
};

}  // namespace ingot::provider
