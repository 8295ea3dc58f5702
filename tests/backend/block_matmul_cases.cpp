// Linear layers whose weights are quantised in blocks.
#include "backend/case.h"
#include "ops/quant/block_matmul.h"

namespace ingot::test {
namespace {

enum class ZeroPoints { none, packed, real };

void add_block_matmul_cases(Cases& cases) {
  const auto add = [&](const char* name, BlockQuantization format, int64_t columns,
                       ZeroPoints zero_points) {
    const auto write = [=](Sketch& g) {
      const auto bytes = [&](int64_t count) {
        return g.random_constant({columns, count}, {0, 255, 1}, DataType::uint8);
      };
      // Powers of two keep the weights exact in 16 bits.
      const double unit = 1.0 / (16 << format.bits);
      Values inputs{g.input({g.batch, g.length, format.depth}), bytes(format.code_bytes()),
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
  add("in_broken_words", {20, 4, 16}, 9, ZeroPoints::none);
}

const Registered<CaseFamily> block_matmul_cases{add_block_matmul_cases};

}  // namespace
}  // namespace ingot::test
