#include "provider.h"

#include <fmt/format.h>

#include "engine_kernel.h"
#include "partition.h"
#include "saved_engines.h"

namespace ingot::provider {
namespace {

void fuse(const Nodes& group, OrtEpGraphSupportInfo* claims) {
  const std::vector<const OrtNode*> nodes(group.begin(), group.end());
  const OrtNodeFusionOptions options{ORT_API_VERSION, true};
  Ort::ThrowOnError(Ort::GetEpApi().EpGraphSupportInfo_AddNodesToFuse(claims, nodes.data(),
                                                                      nodes.size(), &options));
}

/// With "auto", a GPU that cannot compile kernels is passed over, with a warning.
std::string default_device(const Gpu* gpu) {
  if (gpu == nullptr) return "cpu";
  return Gpu::all().size() == 1 ? "auto" : gpu->name();
}

}  // namespace

Provider::Provider(const OrtSessionOptions* session, const OrtLogger* logger, Gpu* gpu)
    : OrtEp{.ort_version_supported = ORT_API_VERSION},
      gpu_(gpu),
      settings_(session, default_device(gpu)),
      logger_(logger) {
  GetName = [](const OrtEp*) noexcept { return provider_name; };
  GetCapability = [](OrtEp* self, const OrtGraph* graph, OrtEpGraphSupportInfo* claims) noexcept {
    return as_status(
        [&] { static_cast<Provider*>(self)->claim_nodes(Ort::ConstGraph(graph), claims); });
  };
  Compile = [](OrtEp* self, const OrtGraph** graphs, const OrtNode** fused_nodes, size_t count,
               OrtNodeComputeInfo** kernels, OrtNode** saved_nodes) noexcept {
    return as_status([&] {
      static_cast<Provider*>(self)->compile(graphs, fused_nodes, count, kernels, saved_nodes);
    });
  };
  ReleaseNodeComputeInfos = [](OrtEp*, OrtNodeComputeInfo** kernels, size_t count) noexcept {
    for (OrtNodeComputeInfo* kernel : std::span(kernels, count))
      delete static_cast<EngineKernel*>(kernel);
  };
}

void Provider::claim_nodes(const Ort::ConstGraph& graph, OrtEpGraphSupportInfo* claims) const {
  // Bodies are offered before their If or Loop, which Ingot would rather have whole.
  if (graph.GetParentNode() != nullptr) return;
  for (const Ort::ConstNode& node : graph.GetNodes()) {
    if (is_saved_engine(node)) fuse({node}, claims);
  }
  const Partition parts = partition(graph, settings_);
  for (const Nodes& group : parts.groups) fuse(group, claims);
  constexpr int most_warnings = 10;
  int count = 0;
  for (const auto& [reason, nodes] : parts.left) {
    const std::string others =
        nodes.size() > 1 ? fmt::format(" and {} more", nodes.size() - 1) : "";
    const std::string message = fmt::format("Ingot leaves the node \"{}\"{} to ONNX Runtime: {}",
                                            nodes.front().GetName(), others, reason);
    const auto level =
        ++count <= most_warnings ? ORT_LOGGING_LEVEL_WARNING : ORT_LOGGING_LEVEL_INFO;
    ORT_CXX_LOG(logger_, level, message.c_str());
  }
}

Handle<IngotEngine> Provider::engine_for(const Ort::ConstGraph& graph) const {
  const Nodes nodes = graph.GetNodes();
  if (is_saved_engine(nodes.front()))
    return load_saved_engine(nodes.front(), graph.GetModelPath(), settings_);
  Border border(nodes);
  border.outputs = graph.GetOutputs();
  ModelWriter writer(graph);
  return created<IngotEngine>(ingot_build_file, writer.write(nodes, border).c_str(),
                              settings_.options.get());
}

void Provider::compile(const OrtGraph** graphs, const OrtNode** fused_nodes, size_t count,
                       OrtNodeComputeInfo** kernels, OrtNode** saved_nodes) const {
  std::vector<std::unique_ptr<EngineKernel>> made;
  std::vector<Ort::Node> saved;
  for (size_t i = 0; i < count; ++i) {
    const Ort::ConstGraph graph(graphs[i]);
    const Ort::ConstNode fused(fused_nodes[i]);
    Handle<IngotEngine> engine = engine_for(graph);
    if (settings_.saves_engines)
      saved.push_back(save_engine(engine.get(), fused, graph.GetModelPath(), settings_));
    if (const char* own = ingot_engine_device(engine.get());
        gpu_ != nullptr && own != gpu_->name()) {
      const std::string message = fmt::format(
          "the engine is on {}, but the session's tensors are on {}, so each run copies them. "
          "Choose the device with add_provider_for_devices to avoid that",
          own, gpu_->name());
      ORT_CXX_LOG(logger_, ORT_LOGGING_LEVEL_WARNING, message.c_str());
    }
    made.push_back(std::make_unique<EngineKernel>(std::move(engine), fused, gpu_));
  }
  for (size_t i = 0; i < made.size(); ++i) kernels[i] = made[i].release();
  for (size_t i = 0; i < saved.size(); ++i) saved_nodes[i] = saved[i].release();
}

}  // namespace ingot::provider
