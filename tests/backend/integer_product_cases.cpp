// MatMulInteger and ConvInteger, whose results are exact.
#include "backend/case.h"

namespace ingot::test {
namespace {

Draw codes_of(DataType type) {
  return type == DataType::int8 ? Draw{-128, 127, 1} : Draw{0, 255, 1};
}

Value* computed(Sketch& g, const Shape& shape, DataType type = DataType::uint8) {
  return g.input(shape, codes_of(type), type);
}

Value* stored(Sketch& g, const Ints& shape, DataType type = DataType::uint8) {
  return g.random_constant(shape, codes_of(type), type);
}

void add_integer_product_cases(Cases& cases) {
  const Cases added{
      // Its sums are beyond what FP32 holds exactly.
      {"integer_matmul_deep",
       [](Sketch& g) {
         const Draw high{200, 255, 1};
         return g.add("MatMulInteger", {g.input({g.batch, 33, 1040}, high, DataType::uint8),
                                        g.random_constant({1040, 40}, high, DataType::uint8)});
       }},
      {"integer_matmul_weights",
       [](Sketch& g) {
         return g.add("MatMulInteger",
                      {computed(g, {g.batch, 9, 48}), stored(g, {48, 24}, DataType::int8),
                       computed(g, {}), stored(g, {24}, DataType::int8)});
       }},
      {"integer_matmul_computed",
       [](Sketch& g) {
         return g.add("MatMulInteger", {computed(g, {g.batch, 5, g.length}, DataType::int8),
                                        computed(g, {g.batch, g.length, 7}),
                                        computed(g, {5}, DataType::int8), computed(g, {})});
       },
       {{2, 19}, {1, 0}}},
      {"integer_matmul_scaled",
       [](Sketch& g) {
         Value* sums = g.add("MatMulInteger", {computed(g, {g.batch, 9, 32}), stored(g, {32, 16}),
                                               computed(g, {}), g.scalar(DataType::uint8, 101)});
         return g.add("Mul", {g.cast(sums, DataType::float32), g.input({}, {0x1p-14, 0x1p-12})});
       }},
      {"integer_conv",
       [](Sketch& g) {
         return g.add("ConvInteger",
                      {computed(g, {g.batch, 6, 5, 7}), stored(g, {8, 3, 3, 2}), computed(g, {}),
                       stored(g, {8})},
                      {{"group", int64_t{2}}, {"pads", Ints{1, 0, 1, 1}}, {"strides", Ints{1, 2}}});
       }},
  };
  cases.insert(cases.end(), added.begin(), added.end());
}

const Registered<CaseFamily> integer_product_cases{add_integer_product_cases};

}  // namespace
}  // namespace ingot::test
