
#include <cstring>

#include "cuda/kernel.h"
#include "plan/steps/plugin.h"

namespace ingot::cuda {
namespace {

// What a plugin's source finds as `Real`. NVRTC may come without the header for halves.
constexpr const char* fp32_preamble = "using Real = float;\n";
constexpr const char* fp16_preamble = R"(struct Real {
  Real() = default;
  Real(float value) { asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value)); }
  operator float() const {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
  }
  unsigned short bits;
};
)";

class PluginKernel final : public GpuKernel {
 public:
  static constexpr const char* name = "plugin";

  explicit PluginKernel(const Step& step) : GpuKernel(step) {
    const IngotPlugin& plugin = plugin_of(step).definition();
    if (plugin.cuda_source == nullptr) return;
    const bool is_fp16 = step.as<PluginDesc>()->precision == DataType::float16;
    const std::string source =
        text("{}#line 1\n{}", is_fp16 ? fp16_preamble : fp32_preamble, plugin.cuda_source);
    for (const char* const* name = plugin.cuda_kernels; *name != nullptr; ++name) {
      sources.push_back({*name, source});
    }
  }

  size_t workspace_bytes(const SymbolValues& symbols) const override {
    PluginCall call = plugin_call(step_, symbols);
    call.gpu = 0;
    return at_node(step_.origins.front(), [&] { return plugin_of(step_).workspace_bytes(call); });
  }

  Launch bind(const Binding& binding) const override {
    GpuQueue& queue = GpuQueue::of(binding);
    PluginCall call = plugin_call(step_, binding);
    call.gpu = queue.gpu.number;
    call.launch = [this, &queue](const IngotLaunch& request) { launch(request, queue); };
    return [this, &queue, run = plugin_of(step_).prepare(std::move(call))] {
      const Gpu::Scope scope(queue.gpu);
      at_node(step_.origins.front(), [&] { run(queue.stream()); });
    };
  }

 private:
  CUfunction function_named(const char* name) const {
    for (size_t i = 0; i < sources.size(); ++i) {
      if (std::strcmp(sources[i].entry, name) == 0) return functions[i].get();
    }
    fail("it launches {}, which is not among its cuda_kernels", in_quotes(name));
  }

  /// Unlike Ingot's own kernels, a plugin's starts only when the step before it has ended.
  void launch(const IngotLaunch& request, GpuQueue& queue) const {
    CUfunction function = function_named(request.kernel);
    const auto& [kernel, grid, block, shared_bytes, arguments] = request;
    if (grid[0] == 0 || grid[1] == 0 || grid[2] == 0) return;
    const CUlaunchConfig shape{grid[0],  grid[1],  grid[2],      block[0],
                               block[1], block[2], shared_bytes, queue.stream()};
    check(driver().launch(&shape, function, arguments, nullptr), "launch a kernel");
  }
};

const Registered<TacticFamily> plugin_tactics{
    tactics_for<PluginDesc>(only_candidate<PluginKernel>)};

}  // namespace
}  // namespace ingot::cuda
