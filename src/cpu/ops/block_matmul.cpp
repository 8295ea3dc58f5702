// Linear layers whose weights stay in 2, 4 or 8 bits. A few rows take a GEMV that decodes them in
// registers. For more rows, a slice of a panel at a time is dequantised into the cache.
#include "plan/steps/block_matmul.h"

#include <cstring>

#include "cpu/conv/panels.h"
#include "cpu/microkernels/block_weights.h"
#include "cpu/tactics.h"

namespace ingot::cpu {
namespace {

/// Where the blocks of a `BlockPanel` lie in the packed weights, in floats.
struct BlockLayout {
  explicit BlockLayout(const StepContext& context)
      : desc(context.step.get<BlockMatMulDesc>()),
        format(desc.format()),
        has_zero_points(desc.node->input(BlockQuantizedMatMul::zero_points_input) != nullptr),
        width(context.kernels.panel_width),
        columns(context.step.outputs[0].shape[1].value()),
        panels(ceil_div(columns, width)),
        header_rows(has_zero_points ? 2 : 1),
        block_words(format.block_size * format.bits / BlockMatMulDesc::word_bits) {}

  int64_t offset(int64_t panel, int64_t block) const {
    return (panel * format.blocks() + block) * (header_rows + block_words) * width;
  }

  const BlockMatMulDesc& desc;
  const BlockQuantization& format;
  bool has_zero_points;
  int64_t width;
  int64_t columns;
  int64_t panels;
  int64_t header_rows;
  int64_t block_words;
};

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
    memory_ = binding.workspace;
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

  int64_t columns_of(int64_t panel) const {
    return std::min(layout_.width, layout_.columns - panel * layout_.width);
  }

  float* results_at(int64_t row, int64_t panel) const {
    return output_ + row * layout_.columns + panel * layout_.width;
  }

  void multiply_each_row(int64_t panel) const {
    for (int64_t row = 0; row < rows_; ++row) {
      fixed_.kernels.blocks->multiply_row(part_of(panel, {0, depth_}), input_ + row * depth_,
                                          results_at(row, panel), columns_of(panel));
    }
  }

  void multiply(Range rows, int64_t panel, int worker) const {
    const float** runs = runs_.in(memory_, worker);
    list_rows(input_ + rows.begin * depth_, depth_, rows.size(), runs);
    float* weights = dequantized_.in(memory_, worker);
    // The last panel is as wide as the others, so its results may not fit the output.
    const bool is_full = columns_of(panel) == layout_.width;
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
    if (!is_full) copy_2d(fixed_.kernels, sums, results, rows.size(), columns_of(panel));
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
  void* memory_ = nullptr;
};

/// `to` is the column's place in the block's first row.
void pack_block(const BlockLayout& layout, const BlockWeightsView& source, int64_t column,
                int64_t block, float* to) {
  const int64_t bits = layout.format.bits;
  const uint32_t middle = 1U << (bits - 1);
  // Flipping each code's top bit takes half the range off.
  const uint32_t top_bits = UINT32_MAX / ((1U << bits) - 1) * middle;
  to[0] = source.scale(column, block);
  if (layout.has_zero_points) {
    to[layout.width] = source.zero_point(column, block) - static_cast<float>(middle);
  }
  const uint8_t* codes = source.codes(column) + block * layout.block_words * sizeof(uint32_t);
  for (int64_t i = 0; i < layout.block_words; ++i) {
    uint32_t word = 0;
    std::memcpy(&word, codes + i * sizeof word, sizeof word);
    word ^= top_bits;
    std::memcpy(to + (layout.header_rows + i) * layout.width, &word, sizeof word);
  }
}

PackedWeights pack_blocks(const BlockLayout& layout, ThreadPool& pool) {
  const BlockWeightsView source(layout.format, InputInfos(layout.desc.node->inputs));
  PackedWeights packed = allocate_weights(layout.offset(layout.panels, 0));
  auto* weights = static_cast<float*>(packed.memory.get());
  pool.for_each(layout.panels, [&](int64_t panel, int /*worker*/) {
    std::fill(weights + layout.offset(panel, 0), weights + layout.offset(panel + 1, 0), 0.0F);
    const int64_t first = panel * layout.width;
    for (int64_t i = 0; i < layout.width && first + i < layout.columns; ++i) {
      for (int64_t block = 0; block < layout.format.blocks(); ++block) {
        pack_block(layout, source, first + i, block, weights + layout.offset(panel, block) + i);
      }
    }
  });
  return packed;
}

std::unique_ptr<Kernel> make_block_matmul(const StepContext& context) {
  const BlockLayout layout(context);
  return std::make_unique<KernelOf<BlockMatMulRun>>(BlockMatMulRun::Fixed{context, layout},
                                                    pack_blocks(layout, context.pool));
}

const Registered<TacticFamily> block_matmul_tactics{kernel_for<BlockMatMulDesc>(make_block_matmul)};

}  // namespace
}  // namespace ingot::cpu
