// GEMMs of two computed tensors. Each task packs the panel that it multiplies by.
#include "plan/steps/matmul.h"

#include "cpu/conv/panels.h"
#include "cpu/ops/matrix_stack.h"
#include "cpu/tactics.h"

namespace ingot::cpu {
namespace {

constexpr int64_t most_block_rows = 192;

class MatMulRun {
 public:
  using Fixed = StepContext;

  MatMulRun(const Fixed& fixed, const SymbolValues& symbols)
      : fixed_(fixed),
        left_(fixed.step.inputs[0], symbols),
        right_(fixed.step.inputs[1], symbols),
        output_(fixed.step.outputs[0], symbols),
        panels_(fixed.kernels, right_.rows(), right_.columns()),
        blocks_(left_.rows(), ceil_div(left_.rows(), most_block_rows), tile_rows) {
    const int workers = fixed.pool.size();
    panel_ = workspace.add(right_.rows() * fixed.kernels.panel_width, workers);
    rows_ = workspace.add<const float*>(blocks_.largest(), workers);
    if (copies_rows()) copied_rows_ = workspace.add(blocks_.largest() * left_.columns(), workers);
  }

  void bind(const Binding& binding) {
    left_.data = binding.inputs[0];
    right_.data = binding.inputs[1];
    output_.data = binding.outputs[0];
    memory_ = binding.workspace;
  }

  void operator()() const {
    const int64_t tasks = left_.count() * blocks_.count() * panels_.count();
    const int64_t task_elements =
        (blocks_.largest() + fixed_.kernels.panel_width) * left_.columns();
    for_each_range(fixed_.pool, tasks, task_elements, [&](Range range, int worker) {
      for (int64_t task = range.begin; task < range.end; ++task) {
        const int64_t panel = task % panels_.count();
        const int64_t matrix = task / panels_.count() / blocks_.count();
        const Range rows = blocks_[task / panels_.count() % blocks_.count()];
        if (panel == 0 || task == range.begin) prepare_rows(matrix, rows, worker);
        multiply(matrix, rows, panel, worker);
      }
    });
  }

  WorkspaceLayout workspace;

 private:
  bool copies_rows() const { return left_.column_stride() != 1; }

  void prepare_rows(int64_t matrix, Range rows, int worker) const {
    View2d block = left_.plane(matrix, rows.begin);
    if (copies_rows()) {
      const View2d copy = float_view(copied_rows_.in(memory_, worker), left_.columns());
      copy_2d(fixed_.kernels, block, copy, rows.size(), left_.columns());
      block = copy;
    }
    list_rows(static_cast<const float*>(block.data), block.row_stride, rows.size(),
              rows_.in(memory_, worker));
  }

  void multiply(int64_t matrix, Range rows, int64_t panel, int worker) const {
    float* packed = panel_.in(memory_, worker);
    panels_.pack(right_.plane(matrix), panel, packed);
    const Range columns = panels_.columns(panel);
    fixed_.kernels.multiply(
        {.runs = rows_.in(memory_, worker),
         .k_size = left_.columns(),
         .rows = rows.size(),
         .columns = columns.size(),
         .panel = packed,
         .destination = {output_.row(matrix, rows.begin) + columns.begin, output_.row_stride()}});
  }

  const Fixed& fixed_;
  MatrixStack left_;
  MatrixStack right_;
  MatrixStack output_;
  Panels panels_;
  Partition blocks_;
  Region<float> panel_;
  Region<const float*> rows_;
  Region<float> copied_rows_;
  void* memory_ = nullptr;
};

const Registered<TacticFamily> matmul_tactics{
    kernel_for<MatMulDesc>(make_kernel<KernelOf<MatMulRun>>)};

}  // namespace
}  // namespace ingot::cpu
