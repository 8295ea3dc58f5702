#include "cuda/fused/gemm_prologue.h"

#include <algorithm>

#include "cuda/fused/links.h"
#include "plan/steps/pointwise.h"

namespace ingot::cuda {
namespace {

Program with_matrix_as_anchor(Program program, int matrix) {
  for (Instruction& load : program) {
    if (load.kind != Instruction::Kind::load) continue;
    if (load.input == matrix) {
      load.kind = Instruction::Kind::anchor_result;
    } else if (load.input == 0) {
      load.input = matrix;
    }
  }
  return program;
}

}  // namespace

std::optional<GemmPrologue> GemmPrologue::of(const Step& pointwise, const Step& layer) {
  const auto* desc = pointwise.as<PointwiseDesc>();
  const Operand& result = pointwise.outputs[0];
  const int64_t channels = layer.conv().channels;
  if (desc == nullptr || desc->may_fault() || may_make_mask(desc->program) ||
      result.shape.back() != channels || !layer.inputs[0].is_dense() ||
      !std::ranges::all_of(pointwise.inputs, is_aligned)) {
    return std::nullopt;
  }
  const Shape shape{layer.outputs[0].shape[0], channels};
  const auto is_matrix = [&](const Operand& input) {
    const std::optional<Strided> rows = input.reshaped(shape);
    return input.type == result.type && rows && rows->strides[0] != 0;
  };
  const auto found = std::ranges::find_if(pointwise.inputs, is_matrix);
  if (found == pointwise.inputs.end()) return std::nullopt;
  const size_t matrix = found - pointwise.inputs.begin();

  ConvDesc conv{.filters = channels};
  conv.epilogue = with_matrix_as_anchor(desc->program, static_cast<int>(matrix));
  std::vector<Operand> inputs = pointwise.inputs;
  std::swap(inputs[0], inputs[matrix]);
  for (size_t i = 1; i < inputs.size(); ++i) {
    const size_t last = inputs[i].shape.size() - 1;
    const Strided rows{axes_of(inputs[i].shape, 0, last), axes_of(inputs[i].strides, 0, last)};
    const bool is_column = std::ranges::count(rows.strides, Dim(0)) == std::ssize(rows.strides);
    if (!is_column) conv.input_layouts[i] = {rows, {{channels}, {1}}};
    inputs[i] = inputs[i].seen_as({shape, {is_column ? 0 : channels, 1}, inputs[i].offset});
  }
  return GemmPrologue({conv, inputs, {result.seen_as(Strided::dense(shape))}}, matrix,
                      found->reshaped(shape)->strides[0]);
}

std::string GemmPrologue::source() const {
  return in_namespace("prologue", epilogue_source(as_epilogue_));
}

Ints GemmPrologue::words(Binding binding) const {
  std::swap(binding.inputs[0], binding.inputs[matrix_]);
  return epilogue_words(as_epilogue_, binding);
}

}  // namespace ingot::cuda
