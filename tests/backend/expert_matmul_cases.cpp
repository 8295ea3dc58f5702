// The linear layers of a mixture of experts.
#include "backend/case.h"
#include "ops/nn/expert_matmul.h"

namespace ingot::test {
namespace {

constexpr int64_t experts = 3;
constexpr int64_t slots = 2;
constexpr int64_t columns = 21;

void add_expert_matmul_cases(Cases& cases) {
  const auto add = [&](const char* name, int64_t input_slots, bool is_quantized) {
    const auto write = [=](Sketch& g) {
      const BlockQuantization format{.depth = 32, .bits = 4, .block_size = 16};
      Values inputs{g.input({g.length, input_slots, format.depth}),
                    g.input({g.length, slots}, {0, experts - 1, 1}, DataType::int64)};
      Attributes attributes{{"experts", experts}, {"is_quantized", int64_t{is_quantized ? 1 : 0}}};
      if (is_quantized) {
        const int64_t rows = experts * columns;
        const double unit = 1.0 / 256;
        inputs.push_back(
            g.random_constant({rows, format.code_bytes()}, {0, 255, 1}, DataType::uint8));
        inputs.push_back(g.random_constant({rows, format.blocks()}, {unit, 2 * unit, unit}));
        attributes.merge(format.attributes());
      } else {
        inputs.push_back(
            g.random_constant({experts, format.depth, columns}, {-0.25, 0.25, 1.0 / 64}));
      }
      return g.add(ExpertMatMul::op_type, inputs, attributes);
    };
    cases.push_back({text("expert_linear_{}", name), write, {{1, 1}, {1, 5}, {1, 400}, {1, 0}}});
  };
  add("shared_input", 1, false);
  add("own_inputs", slots, false);
  add("4_bits", 1, true);
}

const Registered<CaseFamily> expert_matmul_cases{add_expert_matmul_cases};

}  // namespace
}  // namespace ingot::test
