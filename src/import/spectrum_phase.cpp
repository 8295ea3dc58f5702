#include "import/spectrum_phase.h"

#include "ops/math/elementwise.h"

namespace ingot::onnx {
namespace {

bool is_part_of_spectrum(const Value* value) {
  for (const Node* node = value->producer; node != nullptr; node = node->inputs[0]->producer) {
    if (node->origin.op_type == "STFT" || node->origin.op_type == "DFT") return true;
    if (node->op->moved_inputs() != 1) break;
  }
  return false;
}

/// Whether `value` is an arctangent plus something.
bool is_shifted_angle(const Value* value) {
  return applies(value->producer, ScalarOp::add) &&
         applies(value->producer->inputs[0]->producer, ScalarOp::atan);
}

}  // namespace

void settle_phase_of_real_bins(SourceNode& node) {
  const bool is_atan = node.op_type == "Atan";
  if (!is_atan && node.op_type != "Where") return;
  const Node* source = node.input(0)->producer;
  if (!applies(source, is_atan ? ScalarOp::div : ScalarOp::greater) ||
      !is_part_of_spectrum(source->inputs[0])) {
    return;
  }
  const Expr y = node.expr(source->inputs[0]);
  if (is_atan) {
    node.inputs[0] = equal(y, y.number(0)).choose(y, node.input(0));
  } else if (source->inputs[1]->known_scalar() == 0.0 && is_shifted_angle(node.input(1))) {
    node.inputs[0] = y.apply("GreaterOrEqual", {source->inputs[1]});
  }
}

}  // namespace ingot::onnx
