// Element-wise functions, casts, and operators that only move elements.
#include <cmath>

#include "backend/case.h"

namespace ingot::test {
namespace {

using enum DataType;

struct Function {
  const char* name;
  const char* op_type;
  std::vector<Draw> operands;
  Attributes attributes = {};
  DataType type = float32;
};

void add_functions(Cases& cases) {
  const std::vector<double> extremes{NAN, INFINITY, -INFINITY, 0};
  const Draw any{-4, 4, 0, extremes};
  // Functions that multiply x by a gate are NaN at -inf only as a quirk of their formula.
  const Draw gated{-8, 8, 0, {NAN, INFINITY, 0, -100}};
  const Draw halves{-3, 3, 0.5, extremes};
  const Draw positive{0.25, 4, 0, {NAN, 0, INFINITY}};
  const Draw whole{-20, 20, 1};
  const Draw divisor{1, 5, 1, {-3, -2}};
  const Function functions[] = {
      {"abs", "Abs", {any}},
      {"ceil", "Ceil", {any}},
      {"cos", "Cos", {any}},
      {"elu", "Elu", {any}, {{"alpha", 0.5F}}},
      {"erf", "Erf", {any}},
      {"exp", "Exp", {{-3, 3, 0, {NAN, INFINITY, -INFINITY, -200, 200}}}},
      {"floor", "Floor", {any}},
      {"gelu", "Gelu", {gated}},
      {"gelu_tanh", "Gelu", {gated}, {{"approximate", "tanh"}}},
      {"hard_sigmoid", "HardSigmoid", {any}, {{"alpha", 0.25F}, {"beta", 0.375F}}},
      {"hard_swish", "HardSwish", {gated}},
      {"is_inf", "IsInf", {any}},
      {"is_positive_inf", "IsInf", {any}, {{"detect_negative", int64_t{0}}}},
      {"is_nan", "IsNaN", {any}},
      {"leaky_relu", "LeakyRelu", {any}, {{"alpha", 0.125F}}},
      {"log", "Log", {positive}},
      {"not", "Not", {{}}, {}, boolean},
      {"mish", "Mish", {gated}},
      {"neg", "Neg", {any}},
      {"reciprocal", "Reciprocal", {positive}},
      {"relu", "Relu", {any}},
      {"round", "Round", {halves}},
      {"sigmoid", "Sigmoid", {any}},
      {"sign", "Sign", {any}},
      {"sin", "Sin", {any}},
      {"softplus", "Softplus", {any}},
      {"sqrt", "Sqrt", {positive}},
      {"tanh", "Tanh", {any}},
      {"add", "Add", {any, {}}},
      {"div", "Div", {{}, positive}},
      {"equal", "Equal", {halves, halves}},
      {"fmod", "Mod", {{-20, 20}, divisor}, {{"fmod", int64_t{1}}}},
      {"greater", "Greater", {halves, halves}},
      {"greater_equal", "GreaterOrEqual", {halves, halves}},
      {"less", "Less", {halves, halves}},
      {"less_equal", "LessOrEqual", {halves, halves}},
      {"and", "And", {{}, {}}, {}, boolean},
      {"or", "Or", {{}, {}}, {}, boolean},
      {"xor", "Xor", {{}, {}}, {}, boolean},
      {"max", "Max", {any, {}}},
      {"max_nan_second", "Max", {{}, any}},
      {"min", "Min", {any, {}}},
      {"min_nan_second", "Min", {{}, any}},
      {"mul", "Mul", {any, {}}},
      {"pow", "Pow", {{0.5, 2}, {-2, 2}}},
      {"pow_of_any_base", "Pow", {{-2, 2, 0.5, {NAN, INFINITY}}, {-2, 2, 0.5}}},
      {"prelu", "PRelu", {any, {}}},
      {"sub", "Sub", {any, {}}},
      {"add_float16", "Add", {{}, {}}, {}, float16},
      {"mul_bfloat16", "Mul", {{}, {}}, {}, bfloat16},
      {"add_float64", "Add", {{}, {}}, {}, float64},
      {"add_int64", "Add", {{-1e15, 1e15, 1}, whole}, {}, int64},
      {"div_int32", "Div", {whole, divisor}, {}, int32},
      {"mod_int64", "Mod", {whole, divisor}, {}, int64},
      {"less_int64", "Less", {whole, whole}, {}, int64},
      {"mul_uint8", "Mul", {{0, 255, 1}, {0, 255, 1}}, {}, uint8},
  };
  for (const Function& function : functions) {
    const auto write = [=](Sketch& g) {
      std::vector<Value*> inputs;
      for (const Draw& draw : function.operands)
        inputs.push_back(g.input({g.length}, draw, function.type));
      return g.add(function.op_type, inputs, function.attributes);
    };
    cases.push_back(
        {text("function_{}", function.name), write, {{1, 0}, {1, 1}, {1, 17}, {1, 1031}}});
  }
}

void add_casts(Cases& cases) {
  const std::pair<DataType, DataType> casts[] = {
      {float32, float16}, {float16, float32}, {float32, bfloat16}, {bfloat16, float16},
      {float32, boolean}, {boolean, float32}, {int64, float32},    {int64, boolean},
      {uint8, float32},   {int8, float16},    {int32, float32},    {float32, int32},
      {int64, int32},     {float64, float32}, {boolean, int64},    {int16, float32}};
  for (const auto& types : casts) {
    const Draw draw{is_unsigned(types.first) && types.first != boolean ? 0.0 : -100.0, 100, 0, {0}};
    cases.push_back({text("cast_{}_to_{}", types.first, types.second), [=](Sketch& g) {
                       return g.cast(g.input({g.batch, 37}, draw, types.first), types.second);
                     }});
  }
}

void add_fused_groups(Cases& cases) {
  const Cases added{
      {"fused_where",
       [](Sketch& g) {
         return g.add("Where",
                      {g.input({g.batch, 1, 19}, {}, boolean), g.input({5, 19}), g.number(-2)});
       }},
      {"fused_mask_from_integers",
       [](Sketch& g) {
         Value* kept = g.cast(g.input({g.batch, 21}, {0, 1, 1}, int64), float32);
         return g.add("Mul", {g.add("Sub", {g.number(1), kept}), g.number(-3.4028234e38)});
       }},
      {"fused_cast_through_bool",
       [](Sketch& g) {
         return g.cast(g.cast(g.input({g.batch, 21}, {-2, 2, 1}), boolean), float32);
       }},
      {"fused_powers",
       [](Sketch& g) {
         Value* x = g.input({g.batch, 50}, {-2, 2});
         return g.add("Add", {g.add("Pow", {x, g.number(2)}), g.add("Pow", {x, g.number(3)})});
       }},
      {"fused_long_chain",
       [](Sketch& g) {
         Value* x = g.input({g.batch, 40});
         for (int i = 0; i < 30; ++i)
           x = g.add(i % 2 == 0 ? "Add" : "Max", {x, g.random_constant({40})});
         return x;
       }},
      {"broadcast_rows_and_columns",
       [](Sketch& g) { return g.add("Mul", {g.input({g.batch, 9, 1}), g.input({1, 1, 33})}); }},
      {"broadcast_per_channel",
       [](Sketch& g) {
         Value* image = g.transpose(g.input({g.batch, 20, 21, 24}), {0, 3, 1, 2});
         return g.add("Relu", {g.add("Mul", {image, g.input({g.batch, 24, 1, 1})})});
       }},
      {"broadcast_decided_in_the_run",
       [](Sketch& g) { return g.add("Add", {g.input({g.batch, 8}), g.input({g.length, 8})}); },
       {{1, 5}, {5, 1}, {5, 5}}},
      {"add_scalars", [](Sketch& g) { return g.add("Add", {g.input({}), g.input({})}); }},
      {"add_transposed",
       [](Sketch& g) {
         return g.add("Add", {g.input({70, 45}), g.transpose(g.input({45, 70}), {1, 0})});
       }},
      {"add_large",
       [](Sketch& g) { return g.add("Add", {g.input({300, 257}), g.input({257})}); },
       {{1, 1}}},
  };
  cases.insert(cases.end(), added.begin(), added.end());
}

void add_movements(Cases& cases, DataType type) {
  const Draw draw = type == int64 ? Draw{-1e15, 1e15, 1} : Draw{-100, 100};
  const auto data = [=](Sketch& g, const Shape& shape) { return g.input(shape, draw, type); };
  const auto indices = [](Sketch& g, const Shape& shape, double size, DataType index_type = int64) {
    return g.input(shape, {-size, size - 1, 1}, index_type);
  };
  const Cases added{
      {"transpose",
       [=](Sketch& g) { return g.transpose(data(g, {g.batch, g.length, 35}), {0, 2, 1}); },
       {{1, 1}, {2, 15}, {1, 16}, {1, 17}, {2, 130}, {1, 0}}},
      {"transpose_five_axes",
       [=](Sketch& g) { return g.transpose(data(g, {g.batch, 3, 4, 5, 6}), {4, 0, 3, 1, 2}); }},
      {"slice_with_steps",
       [=](Sketch& g) {
         return g.slice(g.slice(data(g, {g.batch, 9, 40}), 2, 37, 2, -3), 1, 1, 8, 2);
       }},
      {"expand",
       [=](Sketch& g) {
         return g.add("Expand", {data(g, {g.batch, 1, 1}), g.integers({1, 3, 18})});
       }},
      {"concat",
       [=](Sketch& g) {
         return g.add("Concat", {data(g, {g.batch, 3, 8}), data(g, {g.batch, g.length, 8})},
                      {{"axis", int64_t{1}}});
       },
       {{2, 5}, {1, 0}}},
      {"concat_last_axis",
       [=](Sketch& g) {
         return g.add("Concat",
                      {data(g, {g.batch, 5}), data(g, {g.batch, 32}), data(g, {g.batch, 1})},
                      {{"axis", int64_t{-1}}});
       }},
      {"pad",
       [=](Sketch& g) {
         return g.add(
             "Pad", {data(g, {g.batch, 4, 7}), g.integers({0, 1, 2, 0, 0, 3}), g.scalar(type, 1)});
       }},
      {"gather_rows",
       [=](Sketch& g) {
         return g.add("Gather",
                      {g.random_constant({50, 40}, draw, type), indices(g, {g.batch, 9}, 50)});
       }},
      {"gather_last_axis",
       [=](Sketch& g) {
         return g.add("Gather", {data(g, {g.batch, 3, 11}), indices(g, {2, 5}, 11, int32)},
                      {{"axis", int64_t{2}}});
       }},
      {"gather_elements",
       [=](Sketch& g) {
         return g.add("GatherElements", {data(g, {g.batch, 6, 9}), indices(g, {g.batch, 4, 9}, 6)},
                      {{"axis", int64_t{1}}});
       }},
      {"gather_nd",
       [=](Sketch& g) {
         return g.add("GatherND", {data(g, {5, 5, 12}), indices(g, {g.batch, 4, 2}, 5)});
       }},
      {"gather_then_cast",
       [=](Sketch& g) {
         Value* table = g.input({g.length, 24}, {-100, 100}, type);
         Value* rows = g.cast(g.add("Gather", {table, indices(g, {g.batch, 3}, 4)}), float32);
         return g.add("Add", {rows, g.input({24})});
       },
       {{2, 4}, {1, 9}}},
  };
  for (const Case& movement : added) {
    cases.push_back({text("{}_{}", movement.name, type), movement.write, movement.sizes});
  }
}

void add_pointwise_cases(Cases& cases) {
  add_functions(cases);
  add_casts(cases);
  add_fused_groups(cases);
  for (const DataType type : {float32, float16, int64, boolean}) add_movements(cases, type);
}

const Registered<CaseFamily> pointwise_cases{add_pointwise_cases};

}  // namespace
}  // namespace ingot::test
