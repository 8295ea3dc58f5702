// TopK, ArgMax, ArgMin and NonMaxSuppression.
#include <algorithm>
#include <cstring>

#include "cpu/ops/bulk.h"
#include "plan/schedule/bulk_binding.h"

namespace ingot::cpu {
namespace {

using formulas::Box;
using formulas::Ranked;

/// Keeps the best `k` of the entries that it is offered in the order of their indices.
class Shortlist {
 public:
  static int64_t room_for(int64_t k) { return 2 * k + 16; }

  Shortlist(Ranked* room, int64_t k) : entries_(room), k_(k) {}

  bool wants(uint64_t key) const { return key > bar_ || !has_bar_; }
  void add(Ranked entry) {
    entries_[count_++] = entry;
    if (count_ == room_for(k_)) prune();
  }
  const Ranked* sorted() {
    prune();
    std::sort(entries_, entries_ + k_);
    return entries_;
  }

 private:
  void prune() {
    std::nth_element(entries_, entries_ + k_ - 1, entries_ + count_);
    count_ = k_;
    bar_ = entries_[k_ - 1].key;
    has_bar_ = true;
  }

  Ranked* entries_;
  int64_t k_;
  int64_t count_ = 0;
  uint64_t bar_ = 0;
  bool has_bar_ = false;
};

template <class T>
void offer_row(const void* row, int64_t length, bool wants_largest, Shortlist& shortlist) {
  const uint64_t flip = wants_largest ? 0 : ~uint64_t{0};
  for (int64_t i = 0; i < length; ++i) {
    const uint64_t key = formulas::order_key(static_cast<const T*>(row)[i]) ^ flip;
    if (shortlist.wants(key)) shortlist.add({key, i});
  }
}

class TopKRun {
 public:
  using Fixed = StepContext;

  TopKRun(const Fixed& fixed, const SymbolValues& symbols)
      : fixed_(fixed),
        rows_(fixed.step.inputs[0].shape[0].evaluate(symbols)),
        length_(fixed.step.inputs[0].shape[1].evaluate(symbols)),
        k_(fixed.step.outputs[0].shape[1].evaluate(symbols)),
        room_(
            workspace.add<Ranked>(std::min(Shortlist::room_for(k_), length_), fixed.pool.size())) {}

  void bind(const Binding& binding) {
    input_ = binding.inputs[0];
    values_ = binding.outputs[0];
    indices_ = static_cast<int64_t*>(binding.outputs[1]);
    memory_ = binding.workspace;
  }

  void operator()() const {
    const DataType type = fixed_.step.inputs[0].type;
    const auto offer = with_stored_type(type, []<class T>(T) { return &offer_row<T>; });
    const auto width = static_cast<int64_t>(element_bytes(type));
    for_each_range(fixed_.pool, rows_, 8 * length_, [&](Range rows, int worker) {
      for (int64_t row = rows.begin; row < rows.end; ++row) {
        void* input = offset_by(input_, row * length_ * width);
        Shortlist shortlist(room_.in(memory_, worker), k_);
        offer(input, length_, fixed_.step.as<TopKDesc>()->op->wants_largest, shortlist);
        const Ranked* best = shortlist.sorted();
        for (int64_t i = 0; i < k_; ++i) {
          indices_[row * k_ + i] = best[i].index;
          std::memcpy(offset_by(values_, (row * k_ + i) * width),
                      offset_by(input, best[i].index * width), width);
        }
      }
    });
  }

  WorkspaceLayout workspace;

 private:
  const Fixed& fixed_;
  int64_t rows_;
  int64_t length_;
  int64_t k_;
  Region<Ranked> room_;
  void* input_ = nullptr;
  void* values_ = nullptr;
  int64_t* indices_ = nullptr;
  void* memory_ = nullptr;
};

/// Neighbouring lanes, each of `length` elements that lie `stride` apart.
struct Strip {
  static constexpr int64_t most_lanes = 128;

  const void* first;
  int64_t length;
  int64_t stride;
  int64_t lanes;
  int64_t* found;
};

/// Walks from the preferred end, so that only a better element takes over.
template <class T, bool WantsLargest>
void search_strip(const Strip& strip, bool prefers_last) {
  const auto beats = [](T x, T best) {
    return !(WantsLargest ? x <= best : x >= best) && !formulas::is_nan(best);
  };
  const T* input = static_cast<const T*>(strip.first);
  const int64_t start = prefers_last ? strip.length - 1 : 0;
  const int64_t step = prefers_last ? -1 : 1;
  const int64_t end = start + step * strip.length;
  if (strip.lanes == 1) {
    T best = input[start * strip.stride];
    *strip.found = start;
    for (int64_t at = start + step; at != end; at += step) {
      if (!beats(input[at * strip.stride], best)) continue;
      best = input[at * strip.stride];
      *strip.found = at;
    }
    return;
  }
  T best[Strip::most_lanes];
  std::copy_n(input + start * strip.stride, strip.lanes, best);
  std::fill_n(strip.found, strip.lanes, start);
  for (int64_t at = start + step; at != end; at += step) {
    const T* row = input + at * strip.stride;
    for (int64_t lane = 0; lane < strip.lanes; ++lane) {
      const bool wins = beats(row[lane], best[lane]);
      strip.found[lane] += wins * (at - strip.found[lane]);
      best[lane] = wins ? row[lane] : best[lane];
    }
  }
}

class ArgExtremeKernel final : public Kernel {
 public:
  explicit ArgExtremeKernel(const StepContext& context) : context_(context) {}

  Launch bind(const Binding& binding) const override {
    const ArgExtreme& op = *context_.step.as<ArgExtremeDesc>()->op;
    const Operand& x = context_.step.inputs[0];
    const auto search = with_stored_type(x.type, [&]<class T>(T) {
      return op.wants_largest ? &search_strip<T, true> : &search_strip<T, false>;
    });
    const auto width = static_cast<int64_t>(element_bytes(x.type));
    const int64_t length = binding(x.shape[1]);
    const int64_t inner = binding(x.shape[2]);
    const Partition strips(inner, ceil_div(inner, Strip::most_lanes));
    const int64_t count = binding(x.shape[0]) * strips.count();
    return [=, this, &op, input = binding.inputs[0],
            output = static_cast<int64_t*>(binding.outputs[0])] {
      for_each_range(context_.pool, count, 4 * length * strips.largest(), [&](Range tasks, int) {
        for (int64_t task = tasks.begin; task < tasks.end; ++task) {
          const int64_t outer = task / strips.count();
          const Range lanes = inner == 1 ? Range{0, 1} : strips[task % strips.count()];
          search({offset_by(input, (outer * length * inner + lanes.begin) * width), length, inner,
                  lanes.size(), output + outer * inner + lanes.begin},
                 op.prefers_last);
        }
      });
    };
  }

 private:
  StepContext context_;
};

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
    memory_ = binding.workspace;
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
  void* memory_ = nullptr;
};

}  // namespace

std::unique_ptr<Kernel> make_top_k(const StepContext& context) {
  return std::make_unique<KernelOf<TopKRun>>(context);
}

std::unique_ptr<Kernel> make_arg_extreme(const StepContext& context) {
  return std::make_unique<ArgExtremeKernel>(context);
}

std::unique_ptr<Kernel> make_nms(const StepContext& context) {
  return std::make_unique<KernelOf<NmsRun>>(context);
}

}  // namespace ingot::cpu
