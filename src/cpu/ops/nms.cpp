// Non-maximum suppression (NMS), one image and class for each task.
#include <algorithm>
#include <cstring>

#include "cpu/tactics.h"
#include "plan/steps/nms.h"

namespace ingot::cpu {
namespace {

using formulas::Box;
using formulas::Ranked;

class NmsRun {
 public:
  using Fixed = StepContext;

  NmsRun(const Fixed& fixed, const SymbolValues& symbols) : fixed_(fixed) {
    const Ints shape = evaluate(fixed.step.inputs[NonMaxSuppression::scores].shape, symbols);
    candidates_ = workspace.add<Ranked>(shape[2], fixed.pool.size());
    kept_ = workspace.add<Box>(shape[2], fixed.pool.size());
    counts_ = workspace.add<int64_t>(shape[0] * shape[1]);
  }

  void bind(const Binding& binding) {
    found_ = detections_of(fixed_.step, binding);
    rows_ = static_cast<int64_t*>(binding.outputs[0]);
    row_count_ = static_cast<int64_t*>(binding.outputs[1]);
    memory_ = Workspace::of(binding);
  }

  /// Each lane fills its own share of the rows, and then the gaps are closed.
  void operator()() const {
    const int64_t share = 3 * found_.lane_limit();
    int64_t* counts = counts_.in(memory_);
    for_each_range(fixed_.pool, found_.lanes(), 4 * found_.count, [&](Range lanes, int worker) {
      for (int64_t lane = lanes.begin; lane < lanes.end; ++lane) {
        counts[lane] = suppress(lane, rows_ + lane * share, worker);
      }
    });
    *row_count_ = 0;
    for (int64_t lane = 0; lane < found_.lanes(); ++lane) {
      std::memmove(rows_ + 3 * *row_count_, rows_ + lane * share,
                   3 * counts[lane] * sizeof(int64_t));
      *row_count_ += counts[lane];
    }
  }

  WorkspaceLayout workspace;

 private:
  int64_t suppress(int64_t lane, int64_t* rows, int worker) const {
    const formulas::Detections found = found_;  // A copy, which the stores cannot alias.
    Ranked* const heap = candidates_.in(memory_, worker);
    Ranked* end = heap;
    for (int64_t i = 0; i < found.count; ++i) {
      const float score = found.scores[lane * found.count + i];
      if (found.admits(score)) *end++ = {formulas::order_key(score), i};
    }
    const auto comes_later = [](const Ranked& a, const Ranked& b) { return b < a; };
    std::make_heap(heap, end, comes_later);
    Box* kept = kept_.in(memory_, worker);
    const int64_t limit = found.lane_limit();
    const float threshold = found.overlap();
    int64_t count = 0;
    for (; end != heap && count < limit; std::pop_heap(heap, end--, comes_later)) {
      const Box box = found.box(lane, heap->index);
      const auto hides = [&](const Box& other) { return box.overlaps(other, threshold); };
      if (std::any_of(kept, kept + count, hides)) continue;
      found.write_row(lane, heap->index, rows + 3 * count);
      kept[count++] = box;
    }
    return count;
  }

  const Fixed& fixed_;
  Region<Ranked> candidates_;
  Region<Box> kept_;
  Region<int64_t> counts_;
  formulas::Detections found_{};
  int64_t* rows_ = nullptr;
  int64_t* row_count_ = nullptr;
  Workspace memory_;
};

const Registered<TacticFamily> nms_tactics{kernel_for<NmsDesc>(make_kernel<KernelOf<NmsRun>>)};

}  // namespace
}  // namespace ingot::cpu
