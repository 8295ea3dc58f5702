// Scatters, and sums of gathered rows.
#include "backend/case.h"

namespace ingot::test {
namespace {

void add_scatter_cases(Cases& cases) {
  const std::pair<const char*, DataType> forms[] = {{"add", DataType::float32},
                                                    {"mul", DataType::int64},
                                                    {"max", DataType::int8},
                                                    {"min", DataType::float16},
                                                    {"add", DataType::boolean}};
  for (const auto& form : forms) {
    cases.push_back({text("scatter_elements_{}_{}", form.first, form.second), [=](Sketch& g) {
                       const Draw values{-4, 4, 1};
                       Value* data = g.input({g.batch, 5, 4}, values, form.second);
                       Value* indices = g.input({g.batch, 9, 3}, {-5, 4, 1}, DataType::int32);
                       Value* updates = g.input({g.batch, 9, 3}, values, form.second);
                       return g.add("ScatterElements", {data, indices, updates},
                                    {{"axis", 1}, {"reduction", form.first}});
                     }});
  }
  cases.push_back({"scatter_slices", [](Sketch& g) {
                     Value* data = g.transpose(layer_output(g, 8, 5, 6), {2, 3, 0, 1});
                     Value* tuples =
                         g.constant(integer_tensor({0, 1, -1, 2, 3, -6}).reshaped({3, 2}));
                     return g.add("ScatterND", {data, tuples, g.input({3, g.batch, 8})});
                   }});
  for (const int64_t width : {70, 72}) {
    const auto write = [=](Sketch& g) {
      Value* rows = g.input({g.length, 1}, {-20, 19, 1}, DataType::int64);
      Value* updates = g.input({g.length, width}, {-4, 4, 1});
      return g.add("ScatterND", {g.input({20, width}, {-4, 4, 1}), rows, updates},
                   {{"reduction", "add"}});
    };
    cases.push_back({text("scatter_add_rows_of_{}", width), write, {{1, 3}, {1, 1000}}});
  }
  cases.push_back({"scatter_single_elements",
                   [](Sketch& g) {
                     Value* tuples = g.input({g.length, 2, 2}, {-3, 2, 1}, DataType::int64);
                     return g.add("ScatterND", {g.input({3, 4}), tuples, g.input({g.length, 2})},
                                  {{"reduction", "max"}});
                   },
                   {{1, 50}, {1, 0}}});
}

void add_bag_cases(Cases& cases) {
  for (const std::string mode : {"sum", "mean", "max"}) {
    cases.push_back({"embedding_bag_" + mode,
                     [=](Sketch& g) {
                       // Bags overlap, run backwards and reach beyond the list.
                       const Draw bounds{-45, 45, 1};
                       std::vector<Value*> inputs{
                           g.random_constant({30, 21}),
                           g.input({g.length}, {-30, 29, 1}, DataType::int64),
                           g.input({g.batch}, bounds, DataType::int64),
                           g.input({g.batch}, bounds, DataType::int64)};
                       if (mode == "sum") inputs.push_back(g.input({g.length}));
                       return g.add("ingot.EmbeddingBag", inputs, {{"mode", mode}});
                     },
                     {{1, 1}, {70, 40}, {2, 0}, {0, 3}}});
  }
}

const Registered<CaseFamily> scatter_cases{add_scatter_cases, add_bag_cases};

}  // namespace
}  // namespace ingot::test
