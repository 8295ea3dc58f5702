// Exact work on integers, truth values and FP64, and lists whose length depends on data.
#include "backend/case.h"

namespace ingot::test {
namespace {

const std::vector<SymbolValues> lengths{{1, 1}, {3, 5}, {2, 1500}, {0, 2}, {2, 0}};

void add_elementwise_cases(Cases& cases) {
  for (const DataType type : {DataType::int64, DataType::int8}) {
    cases.push_back({text("exact_divisions_{}", type),
                     [=](Sketch& g) {
                       Value* a = g.input({g.batch, g.length, 3}, {-100, 100, 1}, type);
                       Value* b = g.input({g.length, 1}, {1, 9, 1, {-1, -4}}, type);
                       return g.add("Concat",
                                    {g.add("Div", {a, b}), g.add("Mod", {a, b}),
                                     g.add("Mod", {a, b}, {{"fmod", 1}})},
                                    {{"axis", 0}});
                     },
                     lengths});
  }
  cases.push_back({"exact_powers", [](Sketch& g) {
                     return g.add("Pow", {g.input({g.batch, 40}, {-3, 3, 1}, DataType::int64),
                                          g.input({40}, {-3, 30, 1}, DataType::int32)});
                   }});
  cases.push_back({"exact_beyond_fp64",
                   [](Sketch& g) {
                     Value* x = g.input({g.length, g.batch}, {-9, 9, 1}, DataType::int64);
                     Value* y =
                         g.add("Add", {g.transpose(x, {1, 0}), g.integers({(1LL << 60) + 1})});
                     Value* is_low = g.add("Less", {y, g.integers({1LL << 60})});
                     return g.add("Where", {is_low, g.add("Mul", {y, g.integers({3})}), y});
                   },
                   lengths});
  cases.push_back({"exact_casts", [](Sketch& g) {
                     Value* x =
                         g.cast(g.input({g.batch, 300}, {-400, 400, 0.25}), DataType::float64);
                     return g.cast(g.cast(g.add("Mul", {x, x}), DataType::int16), DataType::int64);
                   }});
}

void add_fold_cases(Cases& cases) {
  const std::pair<const char*, DataType> reductions[] = {
      {"Sum", DataType::int64},   {"Mean", DataType::int32},  {"Min", DataType::int8},
      {"Max", DataType::boolean}, {"Prod", DataType::uint32}, {"Max", DataType::float64}};
  for (const auto& form : reductions) {
    cases.push_back({text("exact_reduce_{}_{}", form.first, form.second),
                     [=](Sketch& g) {
                       const Draw draw{is_unsigned(form.second) ? 1.0 : -100.0, 100, 1};
                       Value* x = g.input({2, g.batch, g.length}, draw, form.second);
                       return g.add(text("Reduce{}", form.first), {x, g.integers({0, 2})});
                     },
                     lengths});
  }
  for (const int64_t is_reversed : {0, 1}) {
    const DataType type = is_reversed != 0 ? DataType::int32 : DataType::float32;
    cases.push_back({text("exact_scans_{}", type),
                     [=](Sketch& g) {
                       const Draw draw = is_floating(type) ? Draw{0.9, 1.1} : Draw{-3, 3, 1};
                       Value* x = g.input({g.batch, g.length, 2}, draw, type);
                       Value* axis = g.scalar(DataType::int64, 1);
                       const Attributes form{{"reverse", is_reversed}, {"exclusive", is_reversed}};
                       return g.add("CumSum", {g.add("CumProd", {x, axis}, form), axis}, form);
                     },
                     lengths});
  }
}

void add_list_cases(Cases& cases) {
  for (const DataType type : {DataType::float32, DataType::int64}) {
    cases.push_back({text("unique_{}", type),
                     [=](Sketch& g) {
                       Value* x = g.input({g.batch, g.length, 3}, {-900, 900, 1}, type);
                       std::vector<Value*> lists = g.add_node("Unique", {x}, {}, 4).outputs;
                       lists[0] = g.cast(lists[0], DataType::int64);
                       return g.add("Concat", lists, {{"axis", 0}});
                     },
                     lengths});
  }
  for (const DataType type : {DataType::float32, DataType::boolean}) {
    cases.push_back({text("non_zero_{}", type),
                     [=](Sketch& g) {
                       const Draw draw{
                           0, 1, 1, {0.0, -0.0, is_floating(type) ? not_a_number : 1}, 2500};
                       return g.add("NonZero", {g.input({g.batch, g.length, 3}, draw, type)});
                     },
                     lengths});
  }
  cases.push_back(
      {"non_zero_scalar", [](Sketch& g) { return g.add("NonZero", {g.input({}, {1, 2})}); }});
  for (const DataType type : {DataType::float32, DataType::int64}) {
    cases.push_back({text("range_of_inputs_{}", type), [=](Sketch& g) {
                       const double grain = is_floating(type) ? 0.25 : 1;
                       return g.add("Range", {g.input({}, {0, 9, grain}, type),
                                              g.input({}, {-900, -800, grain}, type),
                                              g.input({}, {-3, -1, grain}, type)});
                     }});
  }
}

const Registered<CaseFamily> integer_cases{add_elementwise_cases, add_fold_cases, add_list_cases};

}  // namespace
}  // namespace ingot::test
