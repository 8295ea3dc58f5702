// Operators that sample pixels.
#include "backend/case.h"

namespace ingot::test {
namespace {

void add_sampling_cases(Cases& cases) {
  const std::array<const char*, 2> grids[] = {
      {"linear", "zeros"}, {"nearest", "border"}, {"cubic", "reflection"}};
  for (const auto& [mode, padding] : grids) {
    cases.push_back({text("grid_sample_{}", mode), [mode = mode, padding = padding](Sketch& g) {
                       Value* grid = g.input({g.batch, 4, 5, 2}, {-2.5, 2.5});
                       return g.add("GridSample", {layer_output(g, 24, 6, 7), grid},
                                    {{"mode", mode}, {"padding_mode", padding}});
                     }});
  }
  cases.push_back({"grid_sample_volume", [](Sketch& g) {
                     const Draw wild{-1.2, 1.2, 0, {infinity, not_a_number, -1e30}};
                     return g.add(
                         "GridSample",
                         {g.input({g.batch, 1, 3, 4, 5}), g.input({g.batch, 2, 3, 4, 3}, wild)},
                         {{"align_corners", 1}});
                   }});
  for (const char* mode : {"avg", "max"}) {
    cases.push_back({text("roi_align_{}", mode),
                     [=](Sketch& g) {
                       Value* x = layer_output(g, 19, 20, 23);
                       Value* boxes = g.input({g.length, 4}, {-8, 56, 0.25});
                       Value* images = g.input({g.length}, {0, 1, 1}, DataType::int64);
                       return g.add("RoiAlign", {x, boxes, images},
                                    {{"mode", mode},
                                     {"output_height", 2},
                                     {"output_width", 4},
                                     {"spatial_scale", 0.5F}});
                     },
                     {{2, 40}, {2, 0}}});
  }
  cases.push_back({"roi_pool", [](Sketch& g) {
                     Value* boxes =
                         g.add("Concat", {g.input({30, 1}, {0, 1, 1}), g.input({30, 4}, {-2, 14})},
                               {{"axis", 1}});
                     return g.add("MaxRoiPool", {g.input({2, 3, 9, 11}), boxes},
                                  {{"pooled_shape", Ints{2, 3}}});
                   }});
  cases.push_back(
      {"col2im", [](Sketch& g) {
         return g.add(
             "Col2Im", {g.input({g.batch, 30, 24}), g.integers({7, 8}), g.integers({3, 2})},
             {{"strides", Ints{2, 1}}, {"dilations", Ints{1, 2}}, {"pads", Ints{1, 0, 1, 0}}});
       }});
  const Attributes window{{"kernel_shape", Ints{2, 3, 3}},
                          {"strides", Ints{1, 2, 2}},
                          {"dilations", Ints{2, 1, 1}},
                          {"pads", Ints{1, 0, 1, 1, 1, 0}},
                          {"ceil_mode", 1}};
  const std::tuple<const char*, const char*, Attributes, size_t> pools[] = {
      {"max", "MaxPool", {}, 1},
      {"indices", "MaxPool", {}, 2},
      {"indices_by_column", "MaxPool", {{"storage_order", 1}}, 2},
      {"average", "AveragePool", {}, 1},
      {"average_with_padding", "AveragePool", {{"count_include_pad", 1}}, 1}};
  for (const auto& pool : pools) {
    cases.push_back({text("pool_volume_{}", std::get<0>(pool)), [=](Sketch& g) {
                       auto [name, op_type, attributes, outputs] = pool;
                       attributes.insert(window.begin(), window.end());
                       const Draw ties{-1, 1, 0.25, {-infinity}, 40};
                       Value* x = g.input({g.batch, 18, 4, 7, 7}, outputs > 1 ? ties : Draw{});
                       return g.add_node(op_type, {x}, attributes, outputs).outputs.back();
                     }});
  }
}

const Registered<CaseFamily> sampling_cases{add_sampling_cases};

}  // namespace
}  // namespace ingot::test
