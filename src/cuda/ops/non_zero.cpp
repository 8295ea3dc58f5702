// Launches the kernels of NonZero's two steps.
#include "plan/steps/non_zero.h"

#include <algorithm>

#include "cuda/kernel.h"

namespace ingot::cuda {
namespace {

constexpr int64_t tile_threads = 256;

KernelSource source_of(const Step& step, const char* entry) {
  KernelSource source = Config()
                            .type("Element", step.inputs[0].type)
                            .number("rank", std::ssize(step.inputs[0].shape))
                            .number("threads", tile_threads)
                            .number("items", non_zero_tile / tile_threads)
                            .source("ops/non_zero");
  source.entry = entry;
  return source;
}

/// The kernels' `Input`.
Ints input_of(const Step& step, const Binding& binding) {
  Ints words = evaluate(step.inputs[0].shape, binding.symbols);
  if (words.empty()) words.push_back(1);
  words.insert(words.begin(), {as_word(binding.inputs[0]), product(words)});
  return words;
}

class CountKernel final : public GpuKernel {
 public:
  static constexpr const char* name = "block_scan";

  explicit CountKernel(const Step& step) : GpuKernel(step) {
    sources = {source_of(step, "count_tiles"), source_of(step, "scan_counts")};
  }

  Launch bind(const Binding& binding) const override {
    const int64_t tiles = binding(step_.outputs[0].shape[0]);
    const int64_t threads = std::clamp<int64_t>(round_up(tiles, warp_size), warp_size, 1024);
    Launch scan =
        make_launch(binding, functions[1], {1, threads},
                    Arguments().add(binding.outputs[0]).add(tiles).add(binding.outputs[1]));
    if (tiles == 0) return scan;
    return in_order({make_launch(binding, functions[0], {tiles, tile_threads},
                                 Arguments().add(input_of(step_, binding)).add(binding.outputs[0])),
                     scan});
  }
};

class WriteKernel final : public GpuKernel {
 public:
  static constexpr const char* name = "block_scan";

  explicit WriteKernel(const Step& step) : GpuKernel(step) {
    sources.push_back(source_of(step, "non_zero"));
  }

  Launch bind(const Binding& binding) const override {
    return make_launch(binding, functions[0], {binding(step_.inputs[1].shape[0]), tile_threads},
                       Arguments()
                           .add(input_of(step_, binding))
                           .add(binding.inputs[1])
                           .add(binding.outputs[0])
                           .add(binding(step_.outputs[0].shape[1])));
  }
};

const Registered<TacticFamily> non_zero_tactics{
    tactics_for<CountNonZeroDesc>(only_candidate<CountKernel>),
    tactics_for<NonZeroDesc>(only_candidate<WriteKernel>)};

}  // namespace
}  // namespace ingot::cuda
