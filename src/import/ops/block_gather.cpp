// GatherBlockQuantized, the embedding of 4-bit language models. Only the rows that are looked up
// are dequantised.
#include "import/ops/translate.h"
#include "ops/quant/block_matmul.h"

namespace ingot::onnx {
namespace {

/// The codes in the last axis's bytes, the lowest bits first, as FP32.
Expr unpacked_codes(SourceNode& node, Expr bytes, int64_t bits) {
  const Expr numbers = bytes.cast(DataType::float32);
  if (bits == 8) return numbers;
  const int64_t count = 8 / bits;
  const double range = 1 << bits;
  Tensor shifts(DataType::float32, {count});
  for (int64_t i = 0; i < count; ++i) set_real(shifts, i, 1.0 / (1 << (i * bits)));
  const Expr shifted = (numbers.unsqueezed({-1}) * node.constant(shifts)).apply("Floor");
  Shape shape = bytes->shape;
  shape.back() = shape.back() * count;
  return (shifted - (shifted / range).apply("Floor") * range).reshaped(shape);
}

Values gather_block_quantized(SourceNode& node) {
  const Expr table = node.input(0);
  const int64_t rank = table->rank();
  const int64_t bits = node.attributes.take_int("bits", 4);
  const int64_t block_size = node.attributes.take_int("block_size", 128);
  if (rank < 2 || checked_axis(node.attributes.take_int("gather_axis", 0), rank) != 0 ||
      checked_axis(node.attributes.take_int("quantize_axis", 1), rank) + 1 != table->shape.size()) {
    fail("it must gather along the first axis, with blocks along the last");
  }
  if (is_floating(table->type)) fail("a table of {} is not supported", table->type);
  if (block_size < 1 || !BlockQuantization::has_bits(bits)) {
    fail("block_size must be positive, and bits 2, 4 or 8");
  }
  const bool is_packed = table->type == DataType::uint8;
  const Expr indices = node.input(1);
  const auto codes_in = [&](Expr stored) {
    // Kernels do not read types of fewer than 8 bits.
    if (!is_packed) return stored.cast(DataType::int8).gathered(indices).cast(DataType::float32);
    return unpacked_codes(node, stored.gathered(indices), bits);
  };
  const Expr codes = codes_in(table);
  const Dim width = codes.size(-1);
  const Dim blocks = floor_div(width + (block_size - 1), block_size);
  const Shape outer = axes_of(codes->shape, 0, codes->shape.size() - 1);
  const Expr scales = node.input(2)
                          .floating("the scales")
                          .gathered(indices)
                          .with_shape(joined(outer, {blocks}), "the gathered scales");
  Expr zero_points = codes.number(is_packed ? 1 << (bits - 1) : 0);
  if (const Expr given = node.optional_input(3)) {
    zero_points = codes_in(given).sliced(-1, 0, blocks).unsqueezed({-1});
  }
  const Expr in_blocks = codes.padded(-1, 0, blocks * block_size - width)
                             .reshaped(joined(outer, {blocks, block_size}));
  return {((in_blocks - zero_points).cast(scales->type) * scales.unsqueezed({-1}))
              .reshaped(joined(outer, {blocks * block_size}))
              .sliced(-1, 0, width)};
}

const Registered<Translation> block_gather_translations{
    {"com.microsoft.GatherBlockQuantized", 4, gather_block_quantized}};

}  // namespace
}  // namespace ingot::onnx
