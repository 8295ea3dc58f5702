#include "cpu/ops/bulk.h"

namespace ingot::cpu {

std::unique_ptr<Kernel> make_bulk_kernel(const StepOnMachine& site) {
  const Step& step = site.step;
  if (step.as<ResizeWork>()) return make_resize(site);
  if (step.as<SampleWork>()) return make_sample(site);
  if (step.as<ScatterWork>()) return make_scatter(site);
  if (step.as<TopKWork>()) return make_top_k(site);
  if (step.as<ArgExtremeWork>()) return make_arg_extreme(site);
  if (step.as<SuppressWork>()) return make_suppression(site);
  if (step.as<RecurrentWork>()) return make_recurrent(site);
  return nullptr;
}

}  // namespace ingot::cpu
