// Element-wise steps and copies, cut into tiles for the interpreter.
#include "plan/steps/pointwise.h"

#include <algorithm>
#include <utility>

#include "cpu/device/queue.h"
#include "cpu/elementwise/interpreter.h"
#include "cpu/tactics.h"
#include "plan/schedule/program.h"

namespace ingot::cpu {
namespace {

class PointwiseRun {
 public:
  struct Fixed : StepContext {
    Interpreter interpreter;
  };

  PointwiseRun(const Fixed& fixed, const SymbolValues& symbols)
      : fixed_(fixed), symbols_(symbols), shape_(evaluate(fixed.step.outputs[0].shape, symbols)) {
    for (const auto* side : {&fixed.step.inputs, &fixed.step.outputs}) {
      for (const Operand& operand : *side) {
        operands_.push_back({operand.type, evaluate(operand.strides, symbols)});
      }
    }
    if (shape_.size() == 1) {
      shape_.insert(shape_.begin(), 1);
      for (Layout& operand : operands_) operand.strides.insert(operand.strides.begin(), 0);
    }
    if (can_join_short_rows()) join_short_rows();
    choose_tile();
    scratch_ = workspace.add(fixed.interpreter.scratch_floats(), fixed.pool.size());
    views_ = workspace.add<View2d>(std::ssize(operands_), fixed.pool.size());
  }

  void bind(const Binding& binding) {
    const std::vector<void*> addresses = joined(binding.inputs, binding.outputs);
    for (size_t i = 0; i < addresses.size(); ++i) operands_[i].data = addresses[i];
    memory_ = Workspace::of(binding);
    queue_ = &dynamic_cast<ImmediateQueue&>(binding.queue);
    step_number_ = binding.step_number;
  }

  void operator()() const {
    for (const Layout& operand : operands_) {
      if (!operand.repeats) continue;
      copy_2d(fixed_.kernels, {operand.data, operand.type, 0, 1},
              float_view(operand.repeats->in(memory_), period_), tile_.back() / period_, period_);
    }
    for_each_range(fixed_.pool, product(tile_counts_), product(tile_),
                   [&](Range tiles, int worker) {
                     for (int64_t tile = tiles.begin; tile < tiles.end; ++tile)
                       run_tile(tile, worker);
                   });
  }

  WorkspaceLayout workspace;

 private:
  struct Layout {
    DataType type;
    Ints strides;
    void* data = nullptr;
    /// For a list along short rows that were joined: a tile's width of it.
    std::optional<Region<float>> repeats;

    bool is_list() const {
      return type == DataType::float32 && strides.back() == 1 &&
             std::ranges::count(strides, 0) + 1 == std::ssize(strides);
    }
  };

  /// As where each of a picture's three channels has its own mean. Such rows leave vectors
  /// unfilled.
  bool can_join_short_rows() const {
    constexpr int64_t fewest_rows = 1024;
    const int64_t columns = shape_.back();
    const auto can_join = [&](const Layout& operand) {
      return operand.is_list() || ((operand.strides.back() == 0 || operand.strides.back() == 1) &&
                                   operand.strides.end()[-2] == operand.strides.back() * columns);
    };
    return columns > 1 && columns < most_lanes && shape_.end()[-2] >= fewest_rows &&
           !fixed_.step.desc->may_fault() && std::ranges::all_of(operands_, can_join);
  }

  void join_short_rows() {
    period_ = shape_.back();
    shape_.back() *= std::exchange(shape_.end()[-2], 1);
    for (Layout& operand : operands_) {
      if (operand.is_list()) operand.repeats = workspace.add(Interpreter::tile_elements);
    }
  }

  /// A tile spans the last axis and one other: where an input is transposed, the one along which
  /// that input is contiguous.
  void choose_tile() {
    constexpr int64_t transposed_columns = 64;
    const size_t last = shape_.size() - 1;
    int64_t columns = Interpreter::tile_elements / period_ * period_;
    row_axis_ = last - 1;
    // Small tiles cost more than their work, so a short axis gives way to a longer one.
    for (size_t axis = row_axis_; axis-- > 0 && shape_[row_axis_] * shape_[last] < columns / 4;) {
      if (shape_[axis] > shape_[row_axis_]) row_axis_ = axis;
    }
    for (const Layout& operand : operands_) {
      if (operand.strides[last] == 0 || operand.strides[last] == 1) continue;
      // A lookup may well stay within a cache line from one row to the next.
      if (operand.strides[last] >= most_lanes) columns = transposed_columns;
      for (size_t axis = 0; axis < last; ++axis) {
        if (operand.strides[axis] != 1 || shape_[axis] == 1) continue;
        row_axis_ = axis;
        columns = transposed_columns;
      }
    }
    tile_.assign(shape_.size(), 1);
    tile_[last] = std::min(columns, shape_[last]);
    tile_[row_axis_] = std::min(Interpreter::tile_elements / tile_[last], shape_[row_axis_]);
    for (size_t axis = 0; axis <= last; ++axis) {
      tile_counts_.push_back(ceil_div(shape_[axis], tile_[axis]));
    }
  }

  void run_tile(int64_t number, int worker) const {
    View2d* views = views_.in(memory_, worker);
    for (size_t i = 0; i < operands_.size(); ++i) {
      const Layout& operand = operands_[i];
      views[i] = {operand.data, operand.type, operand.strides[row_axis_], operand.strides.back()};
      if (operand.repeats) views[i].data = operand.repeats->in(memory_);
    }
    Interpreter::Tile tile{
        .inputs = views, .scratch = scratch_.in(memory_, worker), .symbols = &symbols_};
    for (size_t axis = shape_.size(); axis-- > 0;) {
      const int64_t start = number % tile_counts_[axis] * tile_[axis];
      number /= tile_counts_[axis];
      const int64_t size = std::min(tile_[axis], shape_[axis] - start);
      if (axis == row_axis_) tile.rows = size;
      if (axis == shape_.size() - 1) tile.columns = size;
      for (size_t i = 0; start > 0 && i < operands_.size(); ++i) {
        if (operands_[i].repeats) continue;
        views[i].data =
            View2d{views[i].data, views[i].type, operands_[i].strides[axis], 0}.at(start, 0);
      }
    }
    tile.output = views[fixed_.step.inputs.size()];
    tile.further_outputs = views + fixed_.step.inputs.size() + 1;
    BadIndex bad;
    tile.bad_index = &bad;
    if (!fixed_.interpreter.run(tile)) queue_->report_bad_index(step_number_, bad);
  }

  const Fixed& fixed_;
  SymbolValues symbols_;
  Ints shape_;
  /// The inputs, then the outputs.
  std::vector<Layout> operands_;
  /// The length of the rows that were joined.
  int64_t period_ = 1;
  size_t row_axis_ = 0;
  Ints tile_;
  Ints tile_counts_;
  Region<float> scratch_;
  Region<View2d> views_;
  Workspace memory_;
  ImmediateQueue* queue_ = nullptr;
  int step_number_ = 0;
};

std::unique_ptr<Kernel> make_pointwise(const StepContext& context) {
  const auto& desc = context.step.get<PointwiseDesc>();
  return std::make_unique<KernelOf<PointwiseRun>>(PointwiseRun::Fixed{
      context, Interpreter(context.kernels, desc.program, desc.further_results)});
}

const Registered<TacticFamily> pointwise_tactics{kernel_for<PointwiseDesc>(make_pointwise)};

}  // namespace
}  // namespace ingot::cpu
