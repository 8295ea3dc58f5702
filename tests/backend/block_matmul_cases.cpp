// Linear layers whose weights are quantised in blocks.
#include "backend/case.h"
#include "ops/quant/block_matmul.h"

namespace ingot::test {
namespace {

enum class ZeroPoints { none, packed, real };

void add_block_matmul_cases(Cases& cases) {
  const auto add = [&](const char* name, BlockQuantization format, int64_t columns,
                       ZeroPoints zero_points, double scale = 1) {
    const auto write = [=](Sketch& g) {
      const auto bytes = [&](int64_t count) {
        return g.random_constant({columns, count}, {0, 255, 1}, DataType::uint8);
      };
      // Powers of two keep the weights exact in 16 bits.
      const double unit = scale / (16 << format.bits);
      // With the same peak in each block, rounding to 8 bits loses nothing.
      constexpr double peak = 127.0 / 128;
      const Draw activations{-peak, peak, 1.0 / 128, {peak, -peak}};
      Values inputs{g.input({g.batch, g.length, format.depth},
                            format.allows_8_bit_activations ? activations : Draw()),
                    bytes(format.code_bytes()),
                    g.random_constant({columns, format.blocks()}, {unit, 2 * unit, unit})};
      if (zero_points == ZeroPoints::packed) inputs.push_back(bytes(format.zero_point_bytes()));
      if (zero_points == ZeroPoints::real) {
        inputs.push_back(g.random_constant({columns, format.blocks()}, {4, 12, 0.5}));
      }
      return g.add(BlockQuantizedMatMul::op_type, inputs, format.attributes());
    };
    cases.push_back(
        {text("block_linear_{}", name), write, {{1, 1}, {1, 2}, {3, 1}, {2, 101}, {0, 1}}});
  };
  add("4_bits", {64, 4, 32}, 64, ZeroPoints::none);
  add("4_bits_odd", {72, 4, 16}, 71, ZeroPoints::packed);
  add("4_bits_deep", {1000, 4, 128}, 5, ZeroPoints::real);
  add("2_bits", {48, 2, 32}, 19, ZeroPoints::packed);
  add("8_bits", {44, 8, 16}, 33, ZeroPoints::none);
  add("8_bits_deep", {584, 8, 64}, 40, ZeroPoints::packed);
  add("4_bits_in_rounds", {4608, 4, 32}, 24, ZeroPoints::none);
  const auto by_bytes = [](int64_t depth, int64_t block_size) {
    return BlockQuantization{
        .depth = depth, .block_size = block_size, .allows_8_bit_activations = true};
  };
  add("by_bytes", by_bytes(96, 32), 71, ZeroPoints::none);
  add("by_bytes_with_fine_scales", by_bytes(64, 32), 32, ZeroPoints::none, 1.0 + 1.0 / 256);
  add("by_bytes_in_long_blocks", by_bytes(160, 64), 19, ZeroPoints::packed);
  add("in_broken_words", {20, 4, 16}, 9, ZeroPoints::none);
}

const Registered<CaseFamily> block_matmul_cases{add_block_matmul_cases};

}  // namespace
}  // namespace ingot::test
