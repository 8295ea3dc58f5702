#include "cpu/ops/bulk.h"

namespace ingot::cpu {

std::unique_ptr<Kernel> make_bulk_kernel(const StepContext& context) {
  const Step& step = context.step;
  if (step.as<ResizeDesc>()) return make_resize(context);
  if (step.as<SampleDesc>()) return make_sample(context);
  if (step.as<ScatterDesc>()) return make_scatter(context);
  if (step.as<TopKDesc>()) return make_top_k(context);
  if (step.as<ArgExtremeDesc>()) return make_arg_extreme(context);
  if (step.as<NmsDesc>()) return make_nms(context);
  if (step.as<RecurrentDesc>()) return make_recurrent(context);
  return nullptr;
}

}  // namespace ingot::cpu
