// Linear layers with 4-bit weights that allow their activations to be rounded to 8 bits.
#include "cpu/int8/integer.h"
#include "cpu/ops/block_packing.h"
#include "cpu/tactics.h"

namespace ingot::cpu {
namespace {

NibbleHeader header_of(const BlockLayout& layout) {
  if (layout.has_zero_points) return NibbleHeader::scales_and_zero_points;
  return layout.has_paired_scales ? NibbleHeader::paired_scales : NibbleHeader::scales;
}

class NibbleMatMulRun {
 public:
  struct Fixed : StepContext {
    const IntegerKernels& integers;
    BlockLayout layout;
  };

  NibbleMatMulRun(const Fixed& fixed, const SymbolValues& symbols)
      : fixed_(fixed),
        blocks_(fixed.layout.format.depth / RoundedBlock::size),
        rows_(fixed.step.outputs[0].shape[0].evaluate(symbols)),
        row_blocks_(rows_, ceil_div(rows_, most_block_rows), 4),
        rounded_(workspace.add<RoundedBlock>(rows_ * blocks_)) {}

  void bind(const Binding& binding) {
    input_ = static_cast<const float*>(binding.inputs[0]);
    output_ = static_cast<float*>(binding.outputs[0]);
    weights_ = static_cast<const float*>(binding.weights);
    memory_ = Workspace::of(binding);
  }

  void operator()() const {
    const BlockLayout& layout = fixed_.layout;
    const int64_t depth = layout.format.depth;
    RoundedBlock* rounded = rounded_.in(memory_);
    for_each_range(fixed_.pool, rows_, depth, [&](Range rows, int /*worker*/) {
      fixed_.integers.round_blocks(input_ + rows.begin * depth, rows.size() * blocks_,
                                   rounded + rows.begin * blocks_);
    });
    const int64_t panel_elements = depth * layout.width * std::min<int64_t>(rows_, 16) / 16;
    for_each_range(fixed_.pool, row_blocks_.count() * layout.panels, panel_elements,
                   [&](Range tasks, int /*worker*/) {
                     for (int64_t task = tasks.begin; task < tasks.end;) {
                       const int64_t first = task % layout.panels;
                       const Range panels{first, std::min(first + tasks.end - task, layout.panels)};
                       multiply(row_blocks_[task / layout.panels], panels);
                       task += panels.size();
                     }
                   });
  }

  WorkspaceLayout workspace;

 private:
  /// Their rounded activations stay in the second-level cache while all panels pass.
  static constexpr int64_t most_block_rows = 64;

  void multiply(Range rows, Range panels) const {
    const BlockLayout& layout = fixed_.layout;
    fixed_.integers.multiply_nibbles(
        {.rows = rounded_.in(memory_) + rows.begin * blocks_,
         .row_count = rows.size(),
         .blocks = blocks_,
         .weights = weights_ + layout.offset(panels.begin, 0),
         .panel_stride = layout.offset(1, 0),
         .blocks_for_each_scale = layout.format.block_size / RoundedBlock::size,
         .header = header_of(layout),
         .output = output_ + rows.begin * layout.columns + panels.begin * layout.width,
         .output_stride = layout.columns,
         .columns =
             std::min(panels.end * layout.width, layout.columns) - panels.begin * layout.width});
  }

  const Fixed& fixed_;
  int64_t blocks_;
  int64_t rows_;
  Partition row_blocks_;
  Region<RoundedBlock> rounded_;
  const float* input_ = nullptr;
  float* output_ = nullptr;
  const float* weights_ = nullptr;
  Workspace memory_;
};

std::vector<Tactic> nibble_tactics(const StepContext& context, const SymbolValues& /*symbols*/) {
  if (!rounds_activations(context.step)) return {};
  return {{"bytes_by_nibbles"}};
}

std::unique_ptr<Kernel> make_nibble_matmul(const StepContext& context,
                                           const std::string& /*tactic*/, WeightPool& /*pool*/) {
  // The tables of one instruction set differ only in their 8-bit GEMM.
  const IntegerKernels& integers = *integer_kernels_within(context.isa).front();
  BlockLayout layout(context.step, 2 * integers.lanes);
  layout.has_paired_scales = can_pair_scales(layout);
  return std::make_unique<KernelOf<NibbleMatMulRun>>(
      NibbleMatMulRun::Fixed{context, integers, layout}, pack_blocks(layout, false, context.pool));
}

const Registered<TacticFamily> nibble_matmul_tactics{
    tactics_for<BlockMatMulDesc>(nibble_tactics, make_nibble_matmul)};

}  // namespace

bool rounds_activations(const Step& step) {
  const BlockQuantization& format = step.get<BlockMatMulDesc>().format();
  return format.allows_8_bit_activations && format.bits == 4 &&
         format.depth % RoundedBlock::size == 0 && format.block_size % RoundedBlock::size == 0;
}

}  // namespace ingot::cpu
