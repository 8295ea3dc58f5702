// Reductions, softmax and norms. A bundle is a run of neighbouring statistics, and its elements are
// cut into blocks that fit a core's cache. Where bundles are few, threads share each one's blocks
// in parts, whose number depends on the sizes alone, so that results do not depend on the threads.
#include <numeric>

#include "cpu/ops/reduction_programs.h"
#include "cpu/tactics.h"

namespace ingot::cpu {
namespace {

constexpr int64_t block_elements = 4096;
constexpr int64_t widest_bundle = 256;
constexpr int64_t least_part_elements = 16384;
constexpr int64_t enough_tasks = 64;

/// Where the innermost axis would fill little of a vector, blocks are transposed as they are read.
ReductionLayout oriented(ReductionLayout layout) {
  const Dim& other = layout.is_columnwise ? layout.reduced.back() : layout.kept.back();
  const bool is_short = layout.inner_size().is_static() && layout.inner_size().value() < 8;
  if (is_short && layout.group == 1 && (!other.is_static() || other.value() >= 32)) {
    layout.is_columnwise = !layout.is_columnwise;
  }
  return layout;
}

/// A bundle of rows lies along the last kept axis. If that is short, a longer one takes its place.
ReductionLayout with_long_bundles(ReductionLayout layout) {
  constexpr int64_t long_enough = 32;
  const auto length = [&](const Dim& size) {
    return size.is_static() ? std::min(size.value(), long_enough) : long_enough;
  };
  if (layout.is_columnwise) return layout;
  size_t longest = layout.kept.size() - 1;
  for (size_t axis = longest; axis-- > 0;) {
    if (length(layout.kept[axis]) > length(layout.kept[longest])) longest = axis;
  }
  std::swap(layout.kept[longest], layout.kept.back());
  for (ReductionLayout::Strides& strides : layout.strides) {
    std::swap(strides.kept[longest], strides.kept.back());
  }
  return layout;
}

/// Gives each column of a group the moments of the whole group.
void merge_groups(const RunningStatistics& sets, int64_t group, int64_t seen) {
  for (int64_t start = 0; start < sets.count; start += group) {
    const std::span<float> means(sets.first + start, group);
    const std::span<float> squares(sets.second + start, group);
    const double mean =
        std::accumulate(means.begin(), means.end(), 0.0) / static_cast<double>(group);
    double total = std::accumulate(squares.begin(), squares.end(), 0.0);
    for (const double own : means) total += static_cast<double>(seen) * (own - mean) * (own - mean);
    std::ranges::fill(means, static_cast<float>(mean));
    std::ranges::fill(squares, static_cast<float>(total));
  }
}

class ReductionRun {
 public:
  struct Fixed : StepContext {
    explicit Fixed(const StepContext& context)
        : StepContext(context),
          desc(step.get<ReductionDesc>()),
          layout(with_long_bundles(oriented(ReductionLayout(step)))),
          prologue(kernels, desc.prologue),
          reads_in_place(desc.prologue.size() == 1 && step.inputs[0].type == DataType::float32 &&
                         loads(desc.prologue, 0) && layout.inner_stride(0) == 1) {
      for (const Program& program : desc.epilogues) {
        epilogues.emplace_back(kernels, step, layout, program);
      }
    }

    const ReductionDesc& desc;
    ReductionLayout layout;
    Interpreter prologue;
    bool reads_in_place;
    std::vector<ReductionEpilogue> epilogues;
  };

  ReductionRun(const Fixed& fixed, const SymbolValues& symbols)
      : fixed_(fixed),
        kept_(evaluate(fixed.layout.kept, symbols)),
        reduced_(evaluate(fixed.layout.reduced, symbols)),
        length_(product(reduced_)),
        writes_elements_(writes_elements(fixed.step)) {
    for (const auto* side : {&fixed.step.inputs, &fixed.step.outputs}) {
      for (const Operand& operand : *side) {
        const ReductionLayout::Strides& strides = fixed.layout.strides[operands_.size()];
        operands_.push_back(
            {operand.type, evaluate(strides.kept, symbols), evaluate(strides.reduced, symbols)});
      }
    }
    cut_into_blocks();
    int64_t scratch_floats = fixed.prologue.scratch_floats();
    for (const ReductionEpilogue& epilogue : fixed.epilogues) {
      if (epilogue.rest) scratch_floats = std::max(scratch_floats, epilogue.rest->scratch_floats());
    }
    const int workers = fixed.pool.size();
    scratch_ = workspace.add(scratch_floats, workers);
    values_ = workspace.add(fixed.reads_in_place ? 0 : bundle_size_ * block_length_, workers);
    anchors_ = workspace.add(bundle_size_ * block_length_, workers);
    sets_ = parts_.count() > 1 ? workspace.add_copies(2 * bundle_size_, bundles_ * parts_.count())
                               : workspace.add(2 * bundle_size_, workers);
  }

  void bind(const Binding& binding) {
    size_t number = 0;
    for (void* address : binding.inputs) operands_[number++].data = address;
    for (void* address : binding.outputs) operands_[number++].data = address;
    memory_ = Workspace::of(binding);
  }

  void operator()() const {
    const int64_t parts = parts_.count();
    const auto for_each_task = [&](int64_t count, int64_t elements, const auto& body) {
      for_each_range(fixed_.pool, count, elements, [&](Range tasks, int worker) {
        for (int64_t task = tasks.begin; task < tasks.end; ++task) body(task, worker);
      });
    };
    const int64_t part_elements = bundle_size_ * length_ / parts;
    if (parts == 1) {
      return for_each_task(bundles_, part_elements,
                           [&](int64_t bundle, int worker) { run_bundle(bundle, worker); });
    }
    for_each_task(bundles_ * parts, part_elements, [&](int64_t task, int worker) {
      measure(task / parts, parts_[task % parts], sets_of(task / parts, task), worker);
    });
    for_each_task(bundles_, bundle_size_ * parts,
                  [&](int64_t bundle, int worker) { merge_parts(bundle, worker); });
    if (!writes_elements_) return;
    for_each_task(bundles_ * parts, part_elements, [&](int64_t task, int worker) {
      const int64_t bundle = task / parts;
      write_blocks(bundle, parts_[task % parts], sets_of(bundle, bundle * parts), worker);
    });
  }

  WorkspaceLayout workspace;

 private:
  struct Layout {
    DataType type;
    Ints kept_strides;
    Ints reduced_strides;
    void* data = nullptr;
  };

  void cut_into_blocks() {
    const int64_t row = std::max<int64_t>(reduced_.back(), 1);
    const int64_t run = std::max<int64_t>(kept_.back(), 1);
    if (fixed_.layout.is_columnwise) {
      const int64_t whole_vectors = std::lcm(fixed_.layout.group, most_lanes);
      const int64_t grain = whole_vectors <= widest_bundle ? whole_vectors : fixed_.layout.group;
      bundle_size_ = Partition(run, ceil_div(run, widest_bundle), grain).largest();
      // A block that is read once and in place need not stay in the cache.
      const bool is_read_once = fixed_.reads_in_place && gives_total(fixed_.desc.statistic);
      block_length_ =
          std::min(row, ceil_div(block_elements * (is_read_once ? 2 : 1), bundle_size_));
    } else {
      block_length_ = row <= longest_held_row ? row : block_elements;
      bundle_size_ = std::clamp<int64_t>(block_elements / block_length_, 1, run);
    }
    bundles_in_run_ = ceil_div(run, bundle_size_);
    bundles_ = product(kept_) / run * bundles_in_run_;
    blocks_in_row_ = ceil_div(row, block_length_);
    blocks_ = length_ / row * blocks_in_row_;
    parts_ = Partition(blocks_, std::min(enough_tasks / std::max<int64_t>(bundles_, 1),
                                         bundle_size_ * length_ / least_part_elements));
  }

  int64_t size_of_bundle(int64_t bundle) const {
    return std::min(bundle_size_, kept_.back() - bundle % bundles_in_run_ * bundle_size_);
  }

  /// The elements of each set that come before a block.
  int64_t elements_before(int64_t block) const {
    return block / blocks_in_row_ * reduced_.back() + block % blocks_in_row_ * block_length_;
  }

  RunningStatistics sets_of(int64_t bundle, int64_t slot) const {
    float* first = sets_.in(memory_, static_cast<int>(slot));
    return {fixed_.desc.statistic, size_of_bundle(bundle), first, first + bundle_size_};
  }

  BlockViews views_of(int64_t bundle, int64_t block) const {
    std::array<int64_t, BlockViews::most_operands> offsets{};
    const auto move = [&](const Ints& shape, Ints Layout::* strides, int64_t outer, int64_t inner) {
      for (size_t axis = shape.size(); axis-- > 0;) {
        int64_t position = inner;
        if (axis + 1 < shape.size()) {
          if (outer == 0) break;
          position = outer % shape[axis];
          outer /= shape[axis];
        }
        for (size_t i = 0; i < operands_.size(); ++i) {
          offsets[i] += position * (operands_[i].*strides)[axis];
        }
      }
    };
    const int64_t start = block % blocks_in_row_ * block_length_;
    move(kept_, &Layout::kept_strides, bundle / bundles_in_run_,
         bundle % bundles_in_run_ * bundle_size_);
    move(reduced_, &Layout::reduced_strides, block / blocks_in_row_, start);
    BlockViews views;
    views.rows = size_of_bundle(bundle);
    views.columns = length_ > 0 ? std::min(block_length_, reduced_.back() - start) : 0;
    const bool is_columnwise = fixed_.layout.is_columnwise;
    if (is_columnwise) std::swap(views.rows, views.columns);
    for (size_t i = 0; i < operands_.size(); ++i) {
      const Layout& operand = operands_[i];
      View2d& view = views.operands[i];
      view = {View2d{operand.data, operand.type, 1, 0}.at(offsets[i], 0), operand.type,
              operand.kept_strides.back(), operand.reduced_strides.back()};
      if (is_columnwise) std::swap(view.row_stride, view.column_stride);
    }
    return views;
  }

  /// The prologue's results.
  Block values_of(const BlockViews& views, int worker) const {
    View2d values = views.operands[0];
    if (!fixed_.reads_in_place) {
      values = float_view(values_.in(memory_, worker), views.columns);
      interpret(fixed_.prologue, views, fixed_.step.inputs.size(), {}, values,
                scratch_.in(memory_, worker));
    }
    return {static_cast<const float*>(values.data), values.row_stride, views.rows, views.columns,
            fixed_.layout.is_columnwise};
  }

  void measure(int64_t bundle, Range blocks, const RunningStatistics& sets, int worker) const {
    for (int64_t block = blocks.begin; block < blocks.end; ++block) {
      fixed_.kernels.statistics->measure(sets,
                                         elements_before(block) - elements_before(blocks.begin),
                                         values_of(views_of(bundle, block), worker));
    }
  }

  /// Makes the statistics ready for `write_block`, and writes the outputs that hold totals.
  void finish(int64_t bundle, const RunningStatistics& sets, int worker) const {
    const int64_t group = fixed_.layout.group;
    if (group > 1) merge_groups(sets, group, length_);
    fixed_.kernels.statistics->finish(sets, length_ * group, fixed_.desc.epsilon);
    for (size_t i = 0; i < fixed_.epilogues.size(); ++i) {
      if (!holds_totals(fixed_.step, i)) continue;
      BlockViews views = views_of(bundle, 0);
      views.rows = 1;
      views.columns = sets.count;
      for (size_t k = 0; k < operands_.size(); ++k) {
        views.operands[k].column_stride = operands_[k].kept_strides.back();
      }
      write_output(i, views, float_view(sets.first, sets.count), worker);
    }
  }

  void write_output(size_t output, const BlockViews& views, const View2d& anchors,
                    int worker) const {
    const size_t input_count = fixed_.step.inputs.size();
    const View2d& place = views.operands[input_count + output];
    if (const auto& rest = fixed_.epilogues[output].rest) {
      interpret(*rest, views, input_count, anchors, place, scratch_.in(memory_, worker));
    } else if (anchors.data != place.data) {
      copy_2d(fixed_.kernels, anchors, place, views.rows, views.columns);
    }
  }

  /// Softmax has an inner loop for whole rows, which takes each exponential once.
  bool takes_whole_softmax() const {
    const Statistic statistic = fixed_.desc.statistic;
    return !gives_total(statistic) && !is_norm(statistic) && !fixed_.layout.is_columnwise &&
           blocks_ == 1;
  }

  void softmax_rows(const Block& values, const View2d& to) const {
    const int64_t rows_at_once = values.row_stride == to.row_stride ? values.rows : 1;
    for (int64_t row = 0; row < values.rows; row += rows_at_once) {
      fixed_.kernels.softmax({.input = values.data + row * values.row_stride,
                              .output = static_cast<float*>(to.at(row, 0)),
                              .rows = rows_at_once,
                              .length = values.columns,
                              .row_stride = values.row_stride,
                              .is_log = fixed_.desc.statistic == Statistic::log_softmax});
    }
  }

  void write_block(const BlockViews& views, const Block& values, const RunningStatistics& sets,
                   int worker) const {
    const auto source_of = [&](std::optional<int> input) -> Source {
      if (!input) return {};
      const View2d& view = views.operands[*input];
      return {static_cast<const float*>(view.data), view.row_stride, view.column_stride};
    };
    for (size_t i = 0; i < fixed_.epilogues.size(); ++i) {
      if (holds_totals(fixed_.step, i)) continue;
      const ReductionEpilogue& epilogue = fixed_.epilogues[i];
      View2d anchors = views.operands[fixed_.step.inputs.size() + i];
      if (epilogue.rest || !anchors.has_float_rows()) {
        anchors = float_view(anchors_.in(memory_, worker), views.columns);
      }
      if (epilogue.has_anchor && takes_whole_softmax()) {
        softmax_rows(values, anchors);
      } else if (epilogue.has_anchor) {
        fixed_.kernels.statistics->normalize(
            sets, {values, static_cast<float*>(anchors.data), anchors.row_stride,
                   source_of(epilogue.scale), source_of(epilogue.bias)});
      }
      write_output(i, views, anchors, worker);
    }
  }

  void write_blocks(int64_t bundle, Range blocks, const RunningStatistics& sets, int worker) const {
    for (int64_t block = blocks.begin; block < blocks.end; ++block) {
      const BlockViews views = views_of(bundle, block);
      write_block(views, values_of(views, worker), sets, worker);
    }
  }

  void run_bundle(int64_t bundle, int worker) const {
    const RunningStatistics sets = sets_of(bundle, worker);
    if (blocks_ > 1) {
      measure(bundle, {0, blocks_}, sets, worker);
      finish(bundle, sets, worker);
      if (writes_elements_) write_blocks(bundle, {0, blocks_}, sets, worker);
      return;
    }
    const BlockViews views = views_of(bundle, 0);
    const Block values = values_of(views, worker);
    if (!takes_whole_softmax()) {
      fixed_.kernels.statistics->measure(sets, 0, values);
      finish(bundle, sets, worker);
    }
    if (blocks_ == 1) write_block(views, values, sets, worker);
  }

  void merge_parts(int64_t bundle, int worker) const {
    const RunningStatistics sets = sets_of(bundle, bundle * parts_.count());
    for (int64_t part = 1; part < parts_.count(); ++part) {
      const int64_t seen = elements_before(parts_[part].begin);
      fixed_.kernels.statistics->merge(sets, seen, sets_of(bundle, bundle * parts_.count() + part),
                                       elements_before(parts_[part].end) - seen);
    }
    finish(bundle, sets, worker);
  }

  const Fixed& fixed_;
  Ints kept_;
  Ints reduced_;
  int64_t length_;
  bool writes_elements_;
  /// The inputs, then the outputs.
  std::vector<Layout> operands_;
  /// A bundle lies along the last kept axis, and a block along the last reduced one.
  int64_t bundle_size_ = 1;
  int64_t bundles_in_run_ = 1;
  int64_t bundles_ = 0;
  int64_t block_length_ = 1;
  int64_t blocks_in_row_ = 1;
  int64_t blocks_ = 0;
  /// Of each bundle's blocks.
  Partition parts_{0, 1};
  Region<float> scratch_;
  Region<float> values_;
  Region<float> anchors_;
  /// For each worker, or where there are several parts, for each of those.
  Region<float> sets_;
  Workspace memory_;
};

std::unique_ptr<Kernel> make_reduction(const StepContext& context) {
  return std::make_unique<KernelOf<ReductionRun>>(ReductionRun::Fixed(context));
}

const Registered<TacticFamily> reduction_tactics{kernel_for<ReductionDesc>(make_reduction)};

}  // namespace
}  // namespace ingot::cpu
