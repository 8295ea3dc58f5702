// Brings operands with any strides into the forms that a layer's epilogue takes.
#pragma once

#include "plan/backend.h"
#include "plan/lower/passes/axis_map.h"
#include "plan/steps/conv.h"

namespace ingot {

bool is_float_layer(const Step& step);
/// Whether the threads of a tile would touch single elements that lie far apart.
bool scatters(const ConvDesc& desc);

class EpilogueOperands {
 public:
  /// The reader of `map` has the shape of the layer's output. Operands come along the map's axes.
  EpilogueOperands(const Step& layer, const AxisMap& map, const Backend& backend)
      : shape_(layer.outputs[0].shape), row_axes_(map.axes_from_first(1)), backend_(backend) {}

  bool is_readable(DataType type) const;
  /// These give the step's operand, and note in `desc` any layout that it needs.
  Operand as_input(const Operand& operand, size_t position, ConvDesc& desc) const;
  Operand as_output(const Operand& operand, ConvDesc& desc) const;

 private:
  TileLayout layout_of(const Operand& operand) const;
  /// As [rows, filters] with contiguous rows, if it can be.
  std::optional<Operand> as_matrix(const Operand& operand) const;
  Operand stand_in(const Operand& operand) const;

  Shape shape_;
  size_t row_axes_;
  const Backend& backend_;
};

}  // namespace ingot
