// Launches the sort and the scan of Unique.
#include "plan/steps/unique.h"

#include "cuda/kernel.h"
#include "cuda/ops/selection_params.cuh"

namespace ingot::cuda {
namespace {

class UniqueKernel final : public GpuKernel {
 public:
  static constexpr const char* name = "bitonic";

  explicit UniqueKernel(const Step& step) : GpuKernel(step) {
    const KernelSource source =
        Config().type("Element", step.inputs[0].type).number("tile", tile).source("ops/unique");
    sources = {{"sort_tiles", source.text}, {"merge_tiles", source.text}, source};
  }

  size_t workspace_bytes(const SymbolValues& symbols) const override {
    return checked_multiply(step_.problem_size(symbols), sizeof(formulas::Ranked));
  }

  Launch bind(const Binding& binding) const override {
    using enum UniqueDesc::Output;
    const auto list = [&](size_t output) { return static_cast<int64_t*>(binding.outputs[output]); };
    const UniqueParams params{.input = binding.inputs[0],
                              .entries = static_cast<formulas::Ranked*>(binding.workspace),
                              .values = binding.outputs[values],
                              .firsts = list(firsts),
                              .inverse = list(inverse),
                              .counts = list(counts),
                              .total = list(total),
                              .length = checked_int32(binding(step_.inputs[0].shape[0]))};
    std::vector<Launch> launches;
    const auto add_tile_steps = [&](uint32_t run) {
      launches.push_back(make_launch(binding, functions[0],
                                     {ceil_div(params.length, tile), tile / 2},
                                     Arguments().add(params).add(run)));
    };
    if (params.length > 0) add_tile_steps(0);
    for (uint32_t run = tile; run < static_cast<uint32_t>(params.length); run *= 2) {
      for (uint32_t distance = run; distance >= tile; distance /= 2) {
        launches.push_back(make_launch(binding, functions[1], grid_of(params.length / 2),
                                       Arguments().add(params).add(run).add(distance)));
      }
      add_tile_steps(run);
    }
    launches.push_back(make_launch(binding, functions[2], {1, 1024}, Arguments().add(params)));
    return in_order(std::move(launches));
  }

 private:
  static constexpr int64_t tile = 2048;
};

const Registered<TacticFamily> unique_tactics{
    tactics_for<UniqueDesc>(only_candidate<UniqueKernel>)};

}  // namespace
}  // namespace ingot::cuda
