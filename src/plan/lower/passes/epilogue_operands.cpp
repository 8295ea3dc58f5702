#include "plan/lower/passes/epilogue_operands.h"
#include <algorithm>

namespace ingot {

bool is_float_layer(const Step& step) {
  return step.as<ConvDesc>() && element_bytes(step.inputs[0].type) > 1 &&
         fits_in_float(step.outputs[0].type) && element_bytes(step.outputs[0].type) > 1;
}

bool scatters(const ConvDesc& desc) {
  const auto is_scattered = [](const TileLayout& layout) {
    return !layout.filters.shape.empty() && layout.filters.strides.back() != 0 &&
           !layout.has_vectors();
  };
  return (desc.output_layout && is_scattered(*desc.output_layout)) ||
         std::ranges::any_of(desc.input_layouts,
                             [&](const auto& entry) { return is_scattered(entry.second); });
}

bool EpilogueOperands::is_readable(DataType type) const {
  if (!backend_.generates_kernels()) return type == DataType::float32;
  return type == DataType::boolean || fits_in_float(type);
}

Operand EpilogueOperands::as_input(const Operand& operand, size_t position, ConvDesc& desc) const {
  if (const std::optional<Operand> matrix = as_matrix(operand)) {
    const bool is_column_or_dense = matrix->strides[0] == 0 || matrix->strides[0] == shape_[1];
    if (!backend_.generates_kernels() ||
        (is_column_or_dense && matrix->offset.is_multiple_of(vector_elements))) {
      return *matrix;
    }
  }
  desc.input_layouts[position] = layout_of(operand);
  return stand_in(operand);
}

Operand EpilogueOperands::as_output(const Operand& operand, ConvDesc& desc) const {
  if (const std::optional<Operand> matrix = as_matrix(operand)) {
    if (!backend_.needs_aligned_rows() || is_aligned(*matrix) ||
        (matrix->is_dense() && matrix->offset.is_multiple_of(vector_elements))) {
      return *matrix;
    }
  }
  desc.output_layout = layout_of(operand);
  return stand_in(operand);
}

TileLayout EpilogueOperands::layout_of(const Operand& operand) const {
  const auto axes = [&](size_t begin, size_t end) {
    Strided part{axes_of(operand.shape, begin, end), axes_of(operand.strides, begin, end), 0};
    merge_axes({&part});
    return part;
  };
  return {axes(0, row_axes_), axes(row_axes_, operand.shape.size())};
}

std::optional<Operand> EpilogueOperands::as_matrix(const Operand& operand) const {
  const auto [rows, filters] = layout_of(operand);
  if (rows.shape.size() > 1 || filters.shape.size() > 1 ||
      (!filters.shape.empty() && filters.strides[0] != 1)) {
    return std::nullopt;
  }
  const Dim row_stride = rows.shape.empty() ? shape_[1] : rows.strides[0];
  if (!row_stride.is_static() || row_stride.value() < 0) return std::nullopt;
  return operand.seen_as({shape_, {row_stride, 1}, operand.offset});
}

Operand EpilogueOperands::stand_in(const Operand& operand) const {
  return operand.seen_as({shape_, {shape_[1], 1}, operand.offset});
}

}  // namespace ingot
