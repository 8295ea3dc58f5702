// Non-maximum suppression (NMS): a block for each image and class.
#include <algorithm>

#include "cuda/kernel.h"
#include "cuda/ops/selection_params.cuh"
#include "plan/steps/nms.h"

namespace ingot::cuda {
namespace {

using formulas::Ranked;

class NmsKernel final : public GpuKernel {
 public:
  static constexpr const char* name = "nms";

  explicit NmsKernel(const Step& step) : GpuKernel(step) {
    sources = {Config().source("ops/nms"), Config().source("ops/nms_list")};
  }

  size_t workspace_bytes(const SymbolValues& symbols) const override {
    const Ints shape = evaluate(step_.inputs[NonMaxSuppression::scores].shape, symbols);
    return product(shape) * sizeof(Ranked) + shape[0] * shape[1] * sizeof(int);
  }

  Launch bind(const Binding& binding) const override {
    constexpr int64_t block_threads = 512;
    const formulas::Detections found = detections_of(step_, binding);
    auto* room = static_cast<Ranked*>(binding.workspace);
    const NmsParams params{
        found, room, reinterpret_cast<int*>(room + found.lanes() * checked_int32(found.count)),
        static_cast<int64_t*>(binding.outputs[0]), static_cast<int64_t*>(binding.outputs[1])};
    const int64_t blocks = std::max<int64_t>(found.lanes(), 1);
    return in_order(
        {make_launch(binding, functions[0], {blocks, block_threads}, Arguments().add(params)),
         make_launch(binding, functions[1], {blocks, warp_size}, Arguments().add(params))});
  }
};

const Registered<TacticFamily> nms_tactics{tactics_for<NmsDesc>(only_candidate<NmsKernel>)};

}  // namespace
}  // namespace ingot::cuda
