// Linear layers whose weights stay in 2, 4 or 8 bits. A few rows take a GEMV that decodes them in
// registers. For more rows, a slice of a panel at a time is dequantised into the cache.
#include "cpu/conv/panels.h"
#include "cpu/microkernels/block_weights.h"
#include "cpu/ops/block_packing.h"
#include "cpu/tactics.h"

namespace ingot::cpu {
namespace {

class BlockMatMulRun {
 public:
  struct Fixed : StepContext {
    BlockLayout layout;
  };

  BlockMatMulRun(const Fixed& fixed, const SymbolValues& symbols)
      : fixed_(fixed),
        layout_(fixed.layout),
        depth_(layout_.format.depth),
        rows_(fixed.step.outputs[0].shape[0].evaluate(symbols)),
        row_blocks_(rows_, ceil_div(rows_, most_block_rows), tile_rows),
        slices_(depth_, ceil_div(depth_, slice_depth), layout_.format.block_size) {
    if (rows_ <= most_gemv_rows) return;
    dequantized_ = workspace.add(slices_.largest() * layout_.width, fixed.pool.size());
    runs_ = workspace.add<const float*>(row_blocks_.largest(), fixed.pool.size());
    edge_ = workspace.add(row_blocks_.largest() * layout_.width, fixed.pool.size());
  }

  void bind(const Binding& binding) {
    input_ = static_cast<const float*>(binding.inputs[0]);
    output_ = static_cast<float*>(binding.outputs[0]);
    weights_ = static_cast<const float*>(binding.weights);
    memory_ = Workspace::of(binding);
  }

  void operator()() const {
    const int64_t panels = layout_.panels;
    const int64_t panel_elements = depth_ * layout_.width * std::min<int64_t>(rows_, 16) / 8;
    for_each_range(fixed_.pool, row_blocks_.count() * panels, panel_elements,
                   [&](Range tasks, int worker) {
                     for (int64_t task = tasks.begin; task < tasks.end; ++task) {
                       if (rows_ <= most_gemv_rows) {
                         multiply_each_row(task);
                       } else {
                         multiply(row_blocks_[task / panels], task % panels, worker);
                       }
                     }
                   });
  }

  WorkspaceLayout workspace;

 private:
  static constexpr int64_t most_gemv_rows = 2;
  static constexpr int64_t most_block_rows = 192;
  static constexpr int64_t slice_depth = 768;

  BlockPanel part_of(int64_t panel, Range along_k) const {
    const BlockQuantization& format = layout_.format;
    return {weights_ + layout_.offset(panel, along_k.begin / format.block_size), format.bits,
            format.block_size, along_k.size(), layout_.has_zero_points};
  }

  float* results_at(int64_t row, int64_t panel) const {
    return output_ + row * layout_.columns + panel * layout_.width;
  }

  void multiply_each_row(int64_t panel) const {
    for (int64_t row = 0; row < rows_; ++row) {
      fixed_.kernels.blocks->multiply_row(part_of(panel, {0, depth_}), input_ + row * depth_,
                                          results_at(row, panel), layout_.columns_of(panel));
    }
  }

  void multiply(Range rows, int64_t panel, int worker) const {
    const float** runs = runs_.in(memory_, worker);
    list_rows(input_ + rows.begin * depth_, depth_, rows.size(), runs);
    float* weights = dequantized_.in(memory_, worker);
    // The last panel is as wide as the others, so its results may not fit the output.
    const bool is_full = layout_.columns_of(panel) == layout_.width;
    const View2d results = float_view(results_at(rows.begin, panel), layout_.columns);
    const View2d sums = is_full ? results : float_view(edge_.in(memory_, worker), layout_.width);
    for (int64_t slice = 0; slice < slices_.count(); ++slice) {
      fixed_.kernels.blocks->dequantize(part_of(panel, slices_[slice]), weights);
      fixed_.kernels.multiply({.runs = runs,
                               .offset = slices_[slice].begin,
                               .k_size = slices_[slice].size(),
                               .rows = rows.size(),
                               .columns = layout_.width,
                               .panel = weights,
                               .resumes = slice > 0,
                               .destination = {static_cast<float*>(sums.data), sums.row_stride}});
    }
    if (!is_full) copy_2d(fixed_.kernels, sums, results, rows.size(), layout_.columns_of(panel));
  }

  const Fixed& fixed_;
  const BlockLayout& layout_;
  int64_t depth_;
  int64_t rows_;
  Partition row_blocks_;
  Partition slices_;
  Region<float> dequantized_;
  Region<const float*> runs_;
  Region<float> edge_;
  const float* input_ = nullptr;
  float* output_ = nullptr;
  const float* weights_ = nullptr;
  Workspace memory_;
};

std::vector<Tactic> float_block_tactics(const StepContext& context, const SymbolValues& symbols) {
  return rounds_activations(context.step) ? std::vector<Tactic>() : only_tactic(context, symbols);
}

std::unique_ptr<Kernel> make_block_matmul(const StepContext& context, const std::string& /*tactic*/,
                                          WeightPool& /*pool*/) {
  const BlockLayout layout(context.step, context.kernels.panel_width);
  return std::make_unique<KernelOf<BlockMatMulRun>>(BlockMatMulRun::Fixed{context, layout},
                                                    pack_blocks(layout, true, context.pool));
}

const Registered<TacticFamily> block_matmul_tactics{
    tactics_for<BlockMatMulDesc>(float_block_tactics, make_block_matmul)};

}  // namespace
}  // namespace ingot::cpu
