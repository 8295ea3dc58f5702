// GEMMs of two computed tensors. Each task packs the panel that it multiplies by.
#include "plan/steps/matmul.h"

#include <numeric>

#include "cpu/conv/panels.h"
#include "cpu/elementwise/interpreter.h"
#include "cpu/tactics.h"

namespace ingot::cpu {
namespace {

constexpr int64_t most_block_rows = 192;
// A panel of this depth stays in the second-level cache, beside the rows that it multiplies.
constexpr int64_t most_block_depth = 768;

/// An operand with its sizes and address.
struct Matrices {
  Matrices(const Operand& operand, const SymbolValues& symbols)
      : shape(evaluate(operand.shape, symbols)),
        strides(evaluate(operand.strides, symbols)),
        batch_axes(shape.size() - 2),
        first{nullptr, operand.type, strides[batch_axes], strides.back()} {}

  int64_t count() const { return product(Ints(shape.begin(), shape.end() - 2)); }
  int64_t rows() const { return shape[batch_axes]; }
  int64_t columns() const { return shape.back(); }

  /// One matrix, from a row and a column on.
  View2d from(int64_t matrix, int64_t row, int64_t column) const {
    int64_t offset = row * first.row_stride + column * first.column_stride;
    for (size_t axis = batch_axes; axis-- > 0;) {
      offset += matrix % shape[axis] * strides[axis];
      matrix /= shape[axis];
    }
    View2d view = first;
    view.data = offset_by(first.data, offset * static_cast<int64_t>(element_bytes(first.type)));
    return view;
  }

  Ints shape;
  Ints strides;
  size_t batch_axes;
  View2d first;
};

/// Keeps several sums, so that the compiler may use vectors.
float dot_product(const float* a, const float* b, int64_t length) {
  constexpr int64_t width = 16;
  std::array<float, width> sums{};
  int64_t k = 0;
  for (; k + width <= length; k += width) {
    for (int64_t i = 0; i < width; ++i) sums[i] += a[k + i] * b[k + i];
  }
  return std::inner_product(a + k, a + length, b + k,
                            std::accumulate(sums.begin(), sums.end(), 0.0F));
}

class MatMulRun {
 public:
  struct Fixed : StepContext {
    /// None where the sums are the result, and can be stored as they are.
    std::optional<Interpreter> epilogue;
  };

  MatMulRun(const Fixed& fixed, const SymbolValues& symbols)
      : fixed_(fixed),
        output_(fixed.step.outputs[0], symbols),
        k_size_(fixed.step.inputs[0].shape.back().evaluate(symbols)),
        panels_(fixed.kernels, k_size_, output_.columns()),
        blocks_(output_.rows(), ceil_div(output_.rows(), most_block_rows), tile_rows),
        depths_(k_size_, ceil_div(k_size_, most_block_depth)) {
    for (const Operand& input : fixed.step.inputs) inputs_.emplace_back(input, symbols);
    const int workers = fixed.pool.size();
    panel_ = workspace.add(depths_.largest() * fixed.kernels.panel_width, workers);
    rows_ = workspace.add<const float*>(blocks_.largest(), workers);
    if (copies_rows()) copied_rows_ = workspace.add(blocks_.largest() * k_size_, workers);
    if (!fixed.epilogue) return;
    sums_ = workspace.add(blocks_.largest() * fixed.kernels.panel_width, workers);
    scratch_ = workspace.add(fixed.epilogue->scratch_floats(), workers);
    views_ = workspace.add<View2d>(std::ssize(inputs_), workers);
  }

  void bind(const Binding& binding) {
    for (size_t i = 0; i < inputs_.size(); ++i) inputs_[i].first.data = binding.inputs[i];
    output_.first.data = binding.outputs[0];
    memory_ = Workspace::of(binding);
    tasks_ = output_.count() * blocks_.count() * panels_.count();
  }

  void operator()() const {
    const int64_t task_elements = (blocks_.largest() + fixed_.kernels.panel_width) * k_size_;
    for_each_range(fixed_.pool, tasks_, task_elements, [&](Range range, int worker) {
      for (int64_t number = range.begin; number < range.end; ++number) {
        const int64_t block = number / panels_.count();
        const Task task{block / blocks_.count(), blocks_[block % blocks_.count()],
                        number % panels_.count(), worker};
        if (task.panel == 0 || number == range.begin) prepare_rows(task);
        run(task);
      }
    });
  }

  WorkspaceLayout workspace;

 private:
  struct Task {
    int64_t matrix;
    Range rows;
    int64_t panel;
    int worker;
  };

  bool copies_rows() const { return inputs_[0].first.column_stride != 1; }

  void prepare_rows(const Task& task) const {
    View2d block = inputs_[0].from(task.matrix, task.rows.begin, 0);
    if (copies_rows()) {
      const View2d copy = float_view(copied_rows_.in(memory_, task.worker), k_size_);
      copy_2d(fixed_.kernels, block, copy, task.rows.size(), k_size_);
      block = copy;
    }
    list_rows(static_cast<const float*>(block.data), block.row_stride, task.rows.size(),
              rows_.in(memory_, task.worker));
  }

  void run(const Task& task) const {
    const Range columns = panels_.columns(task.panel);
    const View2d sums = fixed_.epilogue ? float_view(sums_.in(memory_, task.worker), columns.size())
                                        : output_.from(task.matrix, task.rows.begin, columns.begin);
    // Packing would take longer than the products of so few rows or columns.
    const bool is_skinny = task.rows.size() <= 2 || output_.columns() <= 2;
    if (is_skinny && inputs_[1].first.row_stride == 1) {
      multiply_unpacked(task, sums);
    } else {
      multiply(task, sums);
    }
    if (fixed_.epilogue) finish(task, *fixed_.epilogue, sums);
  }

  void multiply_unpacked(const Task& task, const View2d& sums) const {
    const Range columns = panels_.columns(task.panel);
    const View2d right = inputs_[1].from(task.matrix, 0, columns.begin);
    const float* const* rows = rows_.in(memory_, task.worker);
    for (int64_t row = 0; row < task.rows.size(); ++row) {
      float* results = static_cast<float*>(sums.data) + row * sums.row_stride;
      for (int64_t column = 0; column < columns.size(); ++column) {
        const float* line = static_cast<const float*>(right.data) + column * right.column_stride;
        results[column] = dot_product(rows[row], line, k_size_);
      }
    }
  }

  void multiply(const Task& task, const View2d& sums) const {
    float* packed = panel_.in(memory_, task.worker);
    for (int64_t part = 0; part < depths_.count(); ++part) {
      const Range depth = depths_[part];
      Panels(fixed_.kernels, depth.size(), output_.columns())
          .pack(inputs_[1].from(task.matrix, depth.begin, 0), task.panel, packed);
      GemmJob job{.runs = rows_.in(memory_, task.worker),
                  .k_size = depth.size(),
                  .rows = task.rows.size(),
                  .columns = panels_.columns(task.panel).size(),
                  .panel = packed,
                  .destination = {static_cast<float*>(sums.data), sums.row_stride}};
      job.offset = depth.begin;
      job.resumes = part > 0;
      fixed_.kernels.multiply(job);
    }
  }

  void finish(const Task& task, const Interpreter& epilogue, const View2d& sums) const {
    const Range columns = panels_.columns(task.panel);
    const int64_t height = Interpreter::tile_elements / columns.size();
    View2d* views = views_.in(memory_, task.worker);
    for (int64_t row = task.rows.begin; row < task.rows.end; row += height) {
      for (size_t i = MatMulDesc::first_epilogue_input; i < inputs_.size(); ++i) {
        views[i] = inputs_[i].from(task.matrix, row, columns.begin);
      }
      const auto* anchor = static_cast<const float*>(sums.at(row - task.rows.begin, 0));
      epilogue.run({.inputs = views,
                    .output = output_.from(task.matrix, row, columns.begin),
                    .anchor = float_view(anchor, sums.row_stride),
                    .rows = std::min(height, task.rows.end - row),
                    .columns = columns.size(),
                    .scratch = scratch_.in(memory_, task.worker)});
    }
  }

  const Fixed& fixed_;
  std::vector<Matrices> inputs_;
  Matrices output_;
  int64_t k_size_;
  Panels panels_;
  Partition blocks_;
  Partition depths_;
  Region<float> panel_;
  Region<const float*> rows_;
  Region<float> copied_rows_;
  Region<float> sums_;
  Region<float> scratch_;
  Region<View2d> views_;
  Workspace memory_;
  int64_t tasks_ = 0;
};

std::unique_ptr<Kernel> make_matmul(const StepContext& context) {
  const Program& program = context.step.get<MatMulDesc>().epilogue;
  const Operand& output = context.step.outputs[0];
  MatMulRun::Fixed fixed{context};
  const bool has_rows = output.strides.back() == 1 || output.shape.back() == 1;
  if (program.size() > 1 || output.type != DataType::float32 || !has_rows) {
    fixed.epilogue.emplace(context.kernels, program);
  }
  return std::make_unique<KernelOf<MatMulRun>>(std::move(fixed));
}

const Registered<TacticFamily> matmul_tactics{kernel_for<MatMulDesc>(make_matmul)};

}  // namespace
}  // namespace ingot::cpu
