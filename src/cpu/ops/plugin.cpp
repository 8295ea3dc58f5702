
#include "plan/steps/plugin.h"

#include "cpu/tactics.h"

namespace ingot::cpu {
namespace {

class PluginKernel final : public Kernel {
 public:
  explicit PluginKernel(const StepContext& context) : step_(context.step), pool_(context.pool) {}

  size_t workspace_bytes(const SymbolValues& symbols) const override {
    return at_node(step_.origins.front(),
                   [&] { return plugin_of(step_).workspace_bytes(plugin_call(step_, symbols)); });
  }

  Launch bind(const Binding& binding) const override {
    PluginCall call = plugin_call(step_, binding);
    call.pool = &pool_;
    return [this, run = plugin_of(step_).prepare(std::move(call))] {
      at_node(step_.origins.front(), [&] { run(nullptr); });
    };
  }

 private:
  const Step& step_;
  ThreadPool& pool_;
};

const Registered<TacticFamily> plugin_tactics{kernel_for<PluginDesc>(make_kernel<PluginKernel>)};

}  // namespace
}  // namespace ingot::cpu
