// Lets each MatMul do the work of the steps around it.
#include <algorithm>

#include "plan/lower/passes/axis_map.h"
#include "plan/lower/passes/passes.h"
#include "plan/lower/passes/schedule_editor.h"
#include "plan/lower/passes/splice.h"
#include "plan/steps/matmul.h"
#include "plan/steps/pointwise.h"

namespace ingot {
namespace {

std::vector<Operand*> operands_of(Step& matmul) {
  std::vector<Operand*> operands{&matmul.outputs[0]};
  for (Operand& input : matmul.inputs) operands.push_back(&input);
  return operands;
}

bool is_elementwise(const Step& step) {
  const auto* pointwise = step.as<PointwiseDesc>();
  return pointwise != nullptr && step.outputs.size() == 1 && !has_lookups(pointwise->program);
}

bool has_contiguous_matrix_axis(const Strided& matrices) {
  const size_t rank = matrices.shape.size();
  return matrices.strides[rank - 1] == 1 || matrices.strides[rank - 2] == 1;
}

/// Whether kernels can read the matrices in whole vectors.
bool has_aligned_lines(const Operand& matrices) {
  Operand moving = matrices;
  for (size_t axis = 0; axis < moving.shape.size(); ++axis) {
    if (moving.strides[axis] == 0) moving.shape[axis] = 1;
  }
  merge_axes({&moving});
  return !moving.shape.empty() &&
         is_aligned(moving.seen_as(moving.transposed(moving.storage_order())));
}

/// Lays the operands of a MatMul and of an element-wise step along the same axes. The batch axes
/// may be split for that, but those of the matrices may not.
class SharedAxes {
 public:
  /// The two operands, one of each step, lie in the same buffer.
  static std::optional<SharedAxes> between(const Operand& matrices, const Operand& elements) {
    const std::optional<AxisMap> map = AxisMap::between(matrices, elements);
    if (!map) return std::nullopt;
    const size_t rank = matrices.shape.size();
    for (const size_t axis : {rank - 2, rank - 1}) {
      if (map->axes_from_first(axis + 1) > map->axes_from_first(axis) + 1) return std::nullopt;
    }
    return SharedAxes(*map, matrices.shape);
  }

  Step split(Step matmul) const {
    const size_t rank = shape_.size();
    for (Operand* operand : operands_of(matmul)) {
      const Strided batch = map_.from_reader(*operand);
      operand->shape =
          joined(axes_of(batch.shape, 0, batch_axes_), axes_of(operand->shape, rank - 2, rank));
      operand->strides =
          joined(axes_of(batch.strides, 0, batch_axes_), axes_of(operand->strides, rank - 2, rank));
    }
    return matmul;
  }

  /// For an operand of the element-wise step.
  Operand as_matrices(const Operand& elements) const {
    Strided layout = map_.from_writer(elements);
    for (size_t i = 0; i < 2; ++i) {
      if (shape_[shape_.size() - 2 + i] != 1) continue;
      const auto at = static_cast<std::ptrdiff_t>(batch_axes_ + i);
      layout.shape.insert(layout.shape.begin() + at, 1);
      layout.strides.insert(layout.strides.begin() + at, 0);
    }
    return elements.seen_as(layout);
  }

 private:
  SharedAxes(AxisMap map, Shape shape)
      : map_(std::move(map)),
        shape_(std::move(shape)),
        batch_axes_(map_.axes_from_first(shape_.size() - 2)) {}

  AxisMap map_;
  Shape shape_;
  size_t batch_axes_;
};

/// The only step that writes the buffer, and all of it, if its inputs are still the same at `now`.
std::optional<size_t> movable_writer(const ScheduleEditor& editor, int buffer, size_t now) {
  if (!editor.is_internal(buffer) || editor.writers(buffer).size() != 1 ||
      !editor.is_written_once(buffer)) {
    return std::nullopt;
  }
  const size_t writer = *editor.writers(buffer).begin();
  const auto changes = [&](const Operand& input) {
    return std::ranges::any_of(editor.writers(input.buffer),
                               [&](size_t at) { return at > writer && at <= now; });
  };
  if (std::ranges::any_of(editor[writer].inputs, changes)) return std::nullopt;
  return writer;
}

bool skip_copy(ScheduleEditor& editor, size_t position, size_t side) {
  const Operand factor = editor[position].inputs[side];
  const std::optional<size_t> writer = movable_writer(editor, factor.buffer, position);
  if (!writer) return false;
  const Step& copy = editor[*writer];
  if (!is_elementwise(copy) || !is_move(copy.get<PointwiseDesc>().program) ||
      copy.inputs.size() != 1 || copy.inputs[0].type != factor.type) {
    return false;
  }
  const auto axes = SharedAxes::between(factor, copy.outputs[0]);
  if (!axes) return false;
  Step direct = axes->split(editor[position]);
  const Operand& source = direct.inputs[side] = axes->as_matrices(copy.inputs[0]);
  if (!has_contiguous_matrix_axis(source) ||
      (has_aligned_lines(factor) && !has_aligned_lines(source)) || !merge_batch_axes(direct)) {
    return false;
  }
  editor.replace(position, std::move(direct));
  if (editor.readers(factor.buffer).empty()) editor.remove(*writer);
  return true;
}

bool absorb(ScheduleEditor& editor, size_t position, const Operand& fed) {
  const Step& reader = editor[position];
  const std::optional<size_t> writer = movable_writer(editor, fed.buffer, position);
  if (!writer || editor[*writer].as<MatMulDesc>() == nullptr ||
      editor.readers(fed.buffer).size() > 1 ||
      std::ranges::count(reader.inputs, fed.buffer, &Operand::buffer) > 1 ||
      !editor.schedule.is_whole(fed.seen_as(fed.transposed(fed.storage_order())))) {
    return false;
  }
  const auto axes = SharedAxes::between(editor[*writer].outputs[0], fed);
  if (!axes) return false;
  Step fused = axes->split(editor[*writer]);
  LoadedProgram epilogue{fused.get<MatMulDesc>().epilogue, fused.inputs};
  LoadedProgram rest{reader.get<PointwiseDesc>().program};
  for (const Operand& input : reader.inputs) rest.inputs.push_back(axes->as_matrices(input));
  epilogue.splice(rest, axes->as_matrices(fed));
  fused.desc = MatMulDesc{epilogue.program};
  fused.inputs = epilogue.inputs;
  fused.outputs = {axes->as_matrices(reader.outputs[0])};
  fused.origins = merged_origins(fused.origins, reader.origins);
  if (!epilogue.is_within_limits() || !has_contiguous_matrix_axis(fused.outputs[0]) ||
      !merge_batch_axes(fused)) {
    return false;
  }
  // The MatMul moves down, as the reader's other inputs may come after it.
  editor.replace(position, std::move(fused));
  editor.remove(*writer);
  return true;
}

/// Kernels write along the columns, so a transposed result is computed as Bᵀ times Aᵀ.
void orient(Step& matmul) {
  const Operand& output = matmul.outputs[0];
  const size_t rank = output.shape.size();
  if (output.strides[rank - 1] == 1 || output.shape[rank - 1] == 1 ||
      output.strides[rank - 2] != 1) {
    return;
  }
  std::swap(matmul.inputs[0], matmul.inputs[1]);
  for (Operand* operand : operands_of(matmul)) {
    std::swap(operand->shape[rank - 2], operand->shape[rank - 1]);
    std::swap(operand->strides[rank - 2], operand->strides[rank - 1]);
  }
}

/// Matrices that share their right side become the rows of one, which fills the tiles better.
void stack_rows(Step& matmul) {
  std::vector<Operand*> with_rows = operands_of(matmul);
  Operand& right = matmul.inputs[1];
  std::erase(with_rows, &right);
  for (size_t axis = right.shape.size() - 2; axis-- > 0;) {
    const size_t rows = right.shape.size() - 2;
    const auto continues = [&](const Operand* operand) {
      return operand->shape[rows] == 1 ||
             operand->strides[axis] == operand->strides[rows] * operand->shape[rows];
    };
    if (right.strides[axis] != 0 || !std::ranges::all_of(with_rows, continues)) continue;
    for (Operand* operand : with_rows) {
      if (operand->shape[rows] == 1) operand->strides[rows] = operand->strides[axis];
      operand->shape[rows] = operand->shape[rows] * operand->shape[axis];
    }
    for (Operand* operand : operands_of(matmul)) {
      operand->shape.erase(operand->shape.begin() + static_cast<std::ptrdiff_t>(axis));
      operand->strides.erase(operand->strides.begin() + static_cast<std::ptrdiff_t>(axis));
    }
  }
}

}  // namespace

void fuse_into_matmuls(Schedule& schedule) {
  ScheduleEditor editor(schedule);
  for (size_t position = 0; position < editor.size(); ++position) {
    if (editor[position].as<MatMulDesc>() != nullptr) {
      for (size_t side = 0; side < 2; ++side) {
        while (skip_copy(editor, position, side)) continue;
      }
    } else if (is_elementwise(editor[position])) {
      for (const Operand& input : std::vector(editor[position].inputs)) {
        if (absorb(editor, position, input)) break;
      }
    }
  }
  editor.finish();
  for (Step& step : schedule.steps) {
    if (step.as<MatMulDesc>() == nullptr) continue;
    orient(step);
    stack_rows(step);
  }
}

}  // namespace ingot
