// TopK, ArgMax, ArgMin and NMS.
#include "backend/case.h"

namespace ingot::test {
namespace {

void add_selection_cases(Cases& cases) {
  const std::vector<SymbolValues> lengths{{1, 1}, {3, 37}, {0, 5}, {2, 5000}};
  const Draw ties{-20, 20, 0.5, {infinity, -0.0, not_a_number, -infinity, 0.0}};
  for (const DataType type :
       {DataType::float32, DataType::float64, DataType::int64, DataType::uint8}) {
    const Draw draw = is_floating(type) ? ties : Draw{is_unsigned(type) ? 0.0 : -200.0, 200, 1};
    for (const int64_t largest : {0, 1}) {
      cases.push_back({text("top_k_{}_{}", largest != 0 ? "indices" : "least_values", type),
                       [=](Sketch& g) {
                         Value* x = g.input({g.batch, g.length, 2}, draw, type);
                         Value* k = g.integers({floor_div(g.length, 3) + 1});
                         return g.add_node("TopK", {x, k}, {{"axis", 1}, {"largest", largest}}, 2)
                             .outputs[largest];
                       },
                       lengths});
    }
    cases.push_back({text("arg_max_rows_{}", type),
                     [=](Sketch& g) {
                       return g.add("ArgMax", {g.input({g.batch, g.length}, draw, type)},
                                    {{"axis", 1}, {"select_last_index", 1}});
                     },
                     lengths});
  }
  cases.push_back({"top_k_of_few",
                   [=](Sketch& g) {
                     Value* x = g.input({g.batch, g.length}, ties);
                     return g.add_node("TopK", {x, g.integers({3})}, {}, 2).outputs[1];
                   },
                   {{70, 3}, {9, 200}, {2, 30001}}});
  cases.push_back({"arg_min_columns", [](Sketch& g) {
                     return g.add("ArgMin", {g.input({g.batch, 9, 2, 150}, {-3, 3, 1})},
                                  {{"axis", 1}, {"keepdims", 0}});
                   }});
  cases.push_back({"arg_max_channels_last", [](Sketch& g) {
                     Value* x = g.transpose(g.input({g.batch, 5, 6, 21}, {-3, 3, 1}), {0, 3, 1, 2});
                     return g.add("ArgMax", {x}, {{"axis", 1}, {"keepdims", 0}});
                   }});
  for (const int64_t is_centred : {0, 1}) {
    cases.push_back({is_centred != 0 ? "suppress_centred_boxes" : "suppress_boxes",
                     [=](Sketch& g) {
                       Value* boxes = g.input({g.batch, g.length, 4}, {0, 40, 0.5});
                       Value* scores = g.input({g.batch, 3, g.length}, {0, 1, 0.01});
                       Value* most = g.integers({is_centred != 0 ? 7 : 1 << 30});
                       return g.add("NonMaxSuppression",
                                    {boxes, scores, most, g.number(0.5), g.number(0.2)},
                                    {{"center_point_box", is_centred}});
                     },
                     {{1, 1}, {2, 1500}, {0, 4}, {1, 0}, {13, 30}}});
  }
}

const Registered<CaseFamily> selection_cases{add_selection_cases};

}  // namespace
}  // namespace ingot::test
