// Scatters. Each element is one thread's alone, so its updates always meet in the same order.
#include "plan/steps/scatter.h"

#include "cpu/device/queue.h"
#include "cpu/ops/combine.h"
#include "cpu/ops/stored_type.h"
#include "cpu/tactics.h"

namespace ingot::cpu {
namespace {

using formulas::ScatterArgs;

class ScatterKernel final : public Kernel {
 public:
  explicit ScatterKernel(const Step& step, ThreadPool& pool)
      : step_(step),
        pool_(pool),
        rank_(static_cast<int>(step.outputs[0].shape.size())),
        depth_(static_cast<int>(step.as<ScatterDesc>()->sizes.size())),
        has_wide_indices_(step.inputs[1].type == DataType::int64),
        reduction_(step.as<ScatterDesc>()->reduction) {
    // A sum of truth values is their "or".
    if (step.outputs[0].type == DataType::boolean && reduction_ == ScalarOp::add) {
      reduction_ = ScalarOp::max;
    }
  }

  Launch bind(const Binding& binding) const override {
    const ScatterArgs args = scatter_args(step_, binding);
    const Move move = with_stored_type(step_.outputs[0].type, [&]<class T>(T) -> Move {
      if (!reduction_) return move_run<T, ScalarOp::cast>;
      return with_combining_op(*reduction_, []<ScalarOp Op>() -> Move { return move_run<T, Op>; });
    });
    // Every thread reads all indices, which pays only if each moves many updates.
    constexpr int64_t least_run = 32;
    constexpr int64_t least_updates = 1 << 16;
    const int64_t owners =
        run_of(args) >= least_run && args.count >= least_updates ? pool_.size() : 1;
    return [=, this, number = binding.step_number,
            &queue = dynamic_cast<ImmediateQueue&>(binding.queue)] {
      pool_.for_each(owners, [&](int64_t owner, int /*worker*/) {
        if (const auto bad = scatter(args, move, owner, owners))
          queue.report_bad_index(number, *bad);
      });
    };
  }

 private:
  using Move = void (*)(const ScatterArgs& args, const ScatterArgs::Axis& run, int64_t update,
                        int64_t output);

  /// `cast` stands for no reduction.
  template <class T, ScalarOp Op>
  static void move_run(const ScatterArgs& args, const ScatterArgs::Axis& run, int64_t update,
                       int64_t output) {
    const T* from = static_cast<const T*>(args.updates) + update;
    T* to = static_cast<T*>(args.output) + output;
    const auto move = [&, size = run.size](int64_t from_stride, int64_t to_stride) {
      for (int64_t i = 0; i < size; ++i) {
        const T value = from[i * from_stride];
        to[i * to_stride] = Op == ScalarOp::cast ? value : combined<Op>(to[i * to_stride], value);
      }
    };
    if (run.update_stride == 1 && run.output_stride == 1) return move(1, 1);
    move(run.update_stride, run.output_stride);
  }

  /// The number of updates that one index moves.
  int64_t run_of(const ScatterArgs& args) const {
    const ScatterArgs::Axis& along = args.walk[rank_ - 1];
    return along.index_stride == 0 ? along.size : 1;
  }

  /// Moves the runs whose place belongs to `owner`. It stops at an index that is out of range.
  std::optional<BadIndex> scatter(const ScatterArgs& args, Move move, int64_t owner,
                                  int64_t owners) const {
    const ScatterArgs::Axis along = args.walk[rank_ - 1];
    ScatterArgs::Axis run = along;
    run.size = run_of(args);
    for (int64_t first = 0; first < args.count; first += along.size) {
      const ScatterArgs::Offsets row = args.offsets_of(first, rank_);
      for (int64_t start = 0; start < along.size; start += run.size) {
        const int64_t index = row.index + start * along.index_stride;
        const int64_t shift = has_wide_indices_ ? args.shift_by<int64_t>(index, depth_)
                                                : args.shift_by<int32_t>(index, depth_);
        if (shift < 0) return bad_index_at(args, index);
        // Runs that overlap start at the same place, so a hash of that gives them one owner.
        const int64_t place = row.output + shift + start * along.output_stride;
        if (owners > 1 && int64_t(uint64_t(place) * 0x9E3779B97F4A7C15 >> 40) % owners != owner)
          continue;
        move(args, run, row.update + start * along.update_stride, place);
      }
    }
    return std::nullopt;
  }

  BadIndex bad_index_at(const ScatterArgs& args, int64_t first) const {
    BadIndex bad;
    const auto note = [&](int64_t index, int64_t size) { bad = {index, size}; };
    if (has_wide_indices_) {
      args.find_bad_index<int64_t>(first, depth_, note);
    } else {
      args.find_bad_index<int32_t>(first, depth_, note);
    }
    return bad;
  }

  const Step& step_;
  ThreadPool& pool_;
  int rank_;
  int depth_;
  bool has_wide_indices_;
  std::optional<ScalarOp> reduction_;
};

std::unique_ptr<Kernel> make_scatter(const StepContext& context) {
  return std::make_unique<ScatterKernel>(context.step, context.pool);
}

const Registered<TacticFamily> scatter_tactics{kernel_for<ScatterDesc>(make_scatter)};

}  // namespace
}  // namespace ingot::cpu
