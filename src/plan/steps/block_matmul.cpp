#include "plan/steps/block_matmul.h"

#include "plan/lower/lowering.h"

namespace ingot {
namespace {

bool has_block_kernels(const Node& node, const Backend& backend) {
  const BlockQuantization& format = BlockMatMulDesc{&node}.format();
  const int64_t codes_in_word = BlockMatMulDesc::word_bits / format.bits;
  return backend.has_kernels() && backend.has_tactics_for(typeid(BlockMatMulDesc)) &&
         format.rounded_to == DataType::undefined && format.depth % codes_in_word == 0 &&
         format.block_size % codes_in_word == 0;
}

bool lower_block_matmul(const Node& node, const BlockQuantizedMatMul& /*op*/,
                        ScheduleBuilder& builder) {
  const auto as_matrix = [](const Operand& dense) {
    const Shape& shape = dense.shape;
    return with_shape(dense, {product(axes_of(shape, 0, shape.size() - 1)), shape.back()});
  };
  const Value* x = node.inputs[0];
  const Operand input = builder.dense(x, builder.operand_type(x->type));
  const Operand output = builder.allocate_for(node.output(), first_integers(x->rank()), true);
  builder.add_step(BlockMatMulDesc{&node}, {as_matrix(input)}, {as_matrix(output)});
  return true;
}

const Registered<Lowering> block_matmul_lowerings{
    lowering_of<BlockQuantizedMatMul>(lower_block_matmul, has_block_kernels)};

}  // namespace

std::string block_format_text(const Node& node) {
  const BlockQuantization& format = *node.as<BlockQuantizedMatMul>();
  const bool has_zero_points = node.input(BlockQuantizedMatMul::zero_points_input) != nullptr;
  return text("{} bits in blocks of {}{}", format.bits, format.block_size,
              has_zero_points ? ", zero points" : "");
}

bool is_block_layer(const Node& node, const Backend& backend) {
  const auto* format = node.as<BlockQuantizedMatMul>();
  return format != nullptr && backend.takes_block_weights() && node.output()->shape.back() != 0 &&
         format->depth % vector_elements == 0 && format->block_size % vector_elements == 0;
}

std::string BlockMatMulDesc::parameters(const Step& step) const {
  return text("{} to {}, {}{}", format().depth, step.outputs[0].shape[1], block_format_text(*node),
              format().allows_8_bit_activations ? ", 8-bit input allowed" : "");
}

double BlockMatMulDesc::operations(const Step& step, const SymbolValues& symbols) const {
  return 2 * static_cast<double>(step.problem_size(symbols)) * static_cast<double>(format().depth);
}

}  // namespace ingot
