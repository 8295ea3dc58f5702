// The baseline tactic of RNN, GRU and LSTM: a launch for each step in time, with R in FP32.
#include <algorithm>

#include "cuda/kernel.h"
#include "cuda/recurrent/params.cuh"
#include "plan/steps/recurrent.h"

namespace ingot::cuda {
namespace {

class StepwiseKernel final : public GpuKernel {
 public:
  static constexpr const char* name = "stepwise";

  explicit StepwiseKernel(const Step& step) : GpuKernel(step), desc_(step.get<RecurrentDesc>()) {
    const formulas::Cell& cell = desc_.op->cells.front();
    for (const bool only_resets : {true, false}) {
      if (only_resets && !cell.resets_first) continue;
      sources.push_back(Config()
                            .type("Element", step.inputs[0].type)
                            .number("gates", cell.gates)
                            .flag("resets_first", cell.resets_first)
                            .flag("only_resets", only_resets)
                            .source("recurrent/stepwise"));
    }
  }

  std::optional<Packing> packing() const override {
    if (desc_.weights == nullptr) return std::nullopt;
    return Packing{"state weights", [this] {
                     return converted(desc_.weights->constant.value(), DataType::float32);
                   }};
  }

  size_t workspace_bytes(const SymbolValues& symbols) const override {
    return 2 * state_floats(symbols) * sizeof(float);
  }

  Launch bind(const Binding& binding) const override {
    constexpr int64_t block_warps = 4;
    StepwiseParams params{.run = sequences_of(step_, binding), .fault = fault_of(binding)};
    formulas::Sequences& run = params.run;
    if (desc_.weights != nullptr) run.weights = static_cast<const float*>(binding.weights);
    std::ranges::copy(desc_.op->cells, params.cells);
    auto* spare_state = static_cast<float*>(binding.workspace);
    params.reset_state = spare_state + state_floats(binding.symbols);
    params.old_state = run.initial_state;
    params.old_memory = run.initial_memory;
    const int64_t warps = run.hidden * ceil_div(run.batch, stepwise_items);
    const Grid grid{.blocks = ceil_div(warps, block_warps),
                    .threads = 32 * block_warps,
                    .layers = run.directions};
    // An empty sequence still hands on its initial state.
    const int64_t steps = std::max<int64_t>(run.steps, 1);
    std::vector<Launch> launches;
    for (; params.step < steps; ++params.step) {
      // The state moves between two places, and ends in the output.
      params.new_state = (steps - params.step) % 2 == 1 ? run.state : spare_state;
      for (const auto& function : functions) {
        launches.push_back(make_launch(binding, function, grid, Arguments().add(params)));
      }
      params.old_state = params.new_state;
      params.old_memory = run.memory;
    }
    return in_order(std::move(launches));
  }

 private:
  int64_t state_floats(const SymbolValues& symbols) const {
    return product(evaluate(step_.outputs[1].shape, symbols));
  }

  const RecurrentDesc& desc_;
};

const Registered<TacticFamily> stepwise_tactics{
    tactics_for<RecurrentDesc>(only_candidate<StepwiseKernel>)};

}  // namespace
}  // namespace ingot::cuda
