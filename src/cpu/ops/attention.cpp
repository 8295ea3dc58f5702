// Attention, head by head. A block of queries goes through both products and the softmax while its
// scores are in the cache.
#include "plan/steps/attention.h"

#include "cpu/conv/panels.h"
#include "cpu/ops/matrix_stack.h"
#include "cpu/tactics.h"

namespace ingot::cpu {
namespace {

constexpr int64_t block_rows = 4 * tile_rows;

class AttentionRun {
 public:
  using Fixed = StepContext;

  AttentionRun(const Fixed& fixed, const SymbolValues& symbols)
      : fixed_(fixed),
        desc_(fixed.step.get<AttentionDesc>()),
        queries_(fixed.step.inputs[0], symbols),
        keys_(fixed.step.inputs[1], symbols),
        values_(fixed.step.inputs[2], symbols),
        output_(fixed.step.outputs[0], symbols),
        key_panels_(fixed.kernels, keys_.columns(), keys_.rows()),
        value_panels_(fixed.kernels, values_.rows(), values_.columns()),
        // Each part of a head packs the keys and values anew, so heads are split only if few.
        parts_(queries_.rows(), ceil_div(2 * fixed.pool.size() - 1, queries_.count()), block_rows),
        score_stride_(round_up(keys_.rows(), most_lanes)) {
    if (fixed.step.inputs.size() > mask_input)
      mask_.emplace(fixed.step.inputs[mask_input], symbols);
    const int workers = fixed.pool.size();
    packed_keys_ = workspace.add(key_panels_.floats(), workers);
    packed_values_ = workspace.add(value_panels_.floats(), workers);
    scores_ = workspace.add(block_rows * score_stride_, workers);
    if (mask_ && mask_->column_stride() != 1) {
      mask_copy_ = workspace.add(block_rows * score_stride_, workers);
    }
  }

  void bind(const Binding& binding) {
    queries_.data = binding.inputs[0];
    keys_.data = binding.inputs[1];
    values_.data = binding.inputs[2];
    if (mask_) mask_->data = binding.inputs[mask_input];
    output_.data = binding.outputs[0];
    memory_ = binding.workspace;
  }

  void operator()() const {
    fixed_.pool.for_each(queries_.count() * parts_.count(), [&](int64_t task, int worker) {
      const int64_t head = task / parts_.count();
      const Range part = parts_[task % parts_.count()];
      key_panels_.pack_all(float_view(keys_.row(head, 0), 1, keys_.row_stride()),
                           packed_keys_.in(memory_, worker));
      value_panels_.pack_all(values_.plane(head), packed_values_.in(memory_, worker));
      for (int64_t row = part.begin; row < part.end; row += block_rows) {
        attend(head, {row, std::min(row + block_rows, part.end)}, worker);
      }
    });
  }

  WorkspaceLayout workspace;

 private:
  static constexpr size_t mask_input = 3;

  /// The block's mask, with contiguous rows.
  View2d mask_for(int64_t head, Range block, int worker) const {
    if (!mask_) return float_view(nullptr, 0);
    const View2d mask = mask_->plane(head, block.begin);
    if (mask.has_float_rows()) return mask;
    const View2d copy = float_view(mask_copy_.in(memory_, worker), score_stride_);
    copy_2d(fixed_.kernels, mask, copy, block.size(), keys_.rows());
    return copy;
  }

  void attend(int64_t head, Range block, int worker) const {
    float* scores = scores_.in(memory_, worker);
    const float* rows[block_rows];
    list_rows(queries_.row(head, block.begin), queries_.row_stride(), block.size(), rows);
    key_panels_.multiply(rows, block.size(), packed_keys_.in(memory_, worker), scores,
                         score_stride_);
    const View2d mask = mask_for(head, block, worker);
    fixed_.kernels.softmax({.input = scores,
                            .output = scores,
                            .rows = block.size(),
                            .length = keys_.rows(),
                            .row_stride = score_stride_,
                            .scale = desc_.scale,
                            .mask = static_cast<const float*>(mask.data),
                            .mask_stride = mask.row_stride,
                            .zeroes_nan_rows = desc_.zeroes_nan_rows});
    list_rows(scores, score_stride_, block.size(), rows);
    value_panels_.multiply(rows, block.size(), packed_values_.in(memory_, worker),
                           output_.row(head, block.begin), output_.row_stride());
  }

  const Fixed& fixed_;
  const AttentionDesc& desc_;
  MatrixStack queries_;
  MatrixStack keys_;
  MatrixStack values_;
  MatrixStack output_;
  std::optional<MatrixStack> mask_;
  Panels key_panels_;
  Panels value_panels_;
  Partition parts_;
  int64_t score_stride_;
  Region<float> packed_keys_;
  Region<float> packed_values_;
  Region<float> scores_;
  Region<float> mask_copy_;
  void* memory_ = nullptr;
};

const Registered<TacticFamily> attention_tactics{
    kernel_for<AttentionDesc>(make_kernel<KernelOf<AttentionRun>>)};

}  // namespace
}  // namespace ingot::cpu
