#include "cpu/ops/plugin.h"

#include "plan/lower/plugin_step.h"

namespace ingot::cpu {
namespace {

class PluginKernel final : public Kernel {
 public:
  PluginKernel(const Step& step, ThreadPool& pool) : step_(step), pool_(pool) {}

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

}  // namespace

std::unique_ptr<Kernel> make_plugin_kernel(const Step& step, ThreadPool& pool) {
  return std::make_unique<PluginKernel>(step, pool);
}

}  // namespace ingot::cpu
