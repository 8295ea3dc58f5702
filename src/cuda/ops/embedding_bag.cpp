// Launches the kernel of EmbeddingBag.
#include "plan/steps/embedding_bag.h"

#include "cuda/kernel.h"

namespace ingot::cuda {
namespace {

class EmbeddingBagKernel final : public GpuKernel {
 public:
  static constexpr const char* name = "embedding_bag";

  explicit EmbeddingBagKernel(const Step& step) : GpuKernel(step) {
    const formulas::BagMode mode = operator_of<EmbeddingBag>(step).mode;
    const bool has_weights = step.inputs.size() > EmbeddingBag::weights;
    sources.push_back(Config()
                          .type("Table", step.inputs[EmbeddingBag::table].type)
                          .type("Weight", has_weights ? step.inputs.back().type : DataType::float32)
                          .type("Output", step.outputs[0].type)
                          .flag("has_weights", has_weights)
                          .flag("is_mean", mode == formulas::BagMode::mean)
                          .flag("is_max", mode == formulas::BagMode::max)
                          .source("ops/embedding_bag"));
  }

  Launch bind(const Binding& binding) const override {
    const formulas::Bags bags = bags_of(step_, binding);
    const Ints arrays{as_word(binding.inputs[EmbeddingBag::table]), as_word(bag_weights(binding)),
                      as_word(binding.outputs[0])};
    return make_launch(binding, functions[0], grid_of(bags.count * bags.columns),
                       Arguments().add(bags).add(arrays).add(fault_of(binding)));
  }
};

const Registered<TacticFamily> embedding_bag_tactics{
    tactics_for<EmbeddingBag>(only_candidate<EmbeddingBagKernel>)};

}  // namespace
}  // namespace ingot::cuda
