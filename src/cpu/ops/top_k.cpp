// TopK, ArgMax and ArgMin.
#include <algorithm>
#include <cstring>

#include "cpu/ops/stored_type.h"
#include "cpu/tactics.h"
#include "plan/steps/selection.h"

namespace ingot::cpu {
namespace {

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
    memory_ = Workspace::of(binding);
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
  Workspace memory_;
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

const Registered<TacticFamily> selection_tactics{
    kernel_for<TopKDesc>(make_kernel<KernelOf<TopKRun>>),
    kernel_for<ArgExtremeDesc>(make_kernel<ArgExtremeKernel>)};

}  // namespace
}  // namespace ingot::cpu
