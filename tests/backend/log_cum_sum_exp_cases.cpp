// LogCumSumExp.
#include "backend/case.h"

namespace ingot::test {
namespace {

void add_log_cum_sum_exp_cases(Cases& cases) {
  for (const int64_t axis : {1, -1}) {
    cases.push_back({axis == 1 ? "log_cum_sum_exp_middle" : "log_cum_sum_exp_last",
                     [=](Sketch& g) {
                       // The exponentials of these overflow FP32.
                       Value* x = g.input({g.batch, g.length, 3}, {-100, 100, 0.5, {-infinity}});
                       return g.add("LogCumSumExp", {x}, {{"axis", axis}});
                     },
                     {{1, 1}, {2, 300}, {0, 4}}});
  }
}

const Registered<CaseFamily> log_cum_sum_exp_cases{add_log_cum_sum_exp_cases};

}  // namespace
}  // namespace ingot::test
