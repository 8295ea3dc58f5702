// Resize.
#include "backend/case.h"

namespace ingot::test {
namespace {

void add_resize_cases(Cases& cases) {
  const std::vector<SymbolValues> sizes{{1, 7}, {2, 1}, {0, 3}, {1, 40}};
  const std::pair<const char*, Attributes> forms[] = {
      {"nearest", {{"coordinate_transformation_mode", "asymmetric"}, {"nearest_mode", "floor"}}},
      {"linear", {{"mode", "linear"}}},
      {"cubic", {{"mode", "cubic"}, {"coordinate_transformation_mode", "align_corners"}}},
      {"antialiased", {{"mode", "cubic"}, {"antialias", 1}, {"exclude_outside", 1}}},
      {"cropped",
       {{"mode", "linear"},
        {"coordinate_transformation_mode", "tf_crop_and_resize"},
        {"extrapolation_value", 3.0F}}},
  };
  for (const auto& [name, attributes] : forms) {
    const auto resize = [attributes](Sketch& g, Value* x) {
      Value* roi = reals(g, {0, 0, -0.3F, 0.1F, 1, 1, 0.9F, 1.2F});
      return g.add("Resize", {x, roi, nullptr, g.integers({g.batch, x->shape[1], 11, 6})},
                   attributes);
    };
    cases.push_back({text("resize_{}_planes", name),
                     [=](Sketch& g) { return resize(g, g.input({g.batch, 3, 5, g.length})); },
                     sizes});
    // An output itself would be made in planes.
    cases.push_back(
        {text("resize_{}_channels_last", name),
         [=](Sketch& g) { return g.add("Neg", {resize(g, layer_output(g, 20, g.length, 4))}); },
         sizes});
  }
  cases.push_back({"resize_into_concat", [](Sketch& g) {
                     Value* large = g.add(
                         "Resize", {layer_output(g, 16, 3, 4), nullptr, reals(g, {1, 1, 2, 2})});
                     Value* both =
                         g.add("Concat", {layer_output(g, 8, 6, 8), large}, {{"axis", 1}});
                     return g.add("Conv", {both, g.weights({8, 24, 1, 1}, 24)});
                   }});
  cases.push_back({"resize_three_axes", [](Sketch& g) {
                     return g.add(
                         "Resize",
                         {g.input({g.batch, 2, 3, 4, 5}), nullptr, reals(g, {1, 1, 2, 0.6F, 1.5F})},
                         {{"mode", "linear"}});
                   }});
  cases.push_back({"resize_long_row",
                   [](Sketch& g) {
                     return g.add("Resize",
                                  {g.input({1, 2, g.length}), nullptr, reals(g, {1, 1, 7})},
                                  {{"mode", "linear"}});
                   },
                   {{1, 3001}}});
}

const Registered<CaseFamily> resize_cases{add_resize_cases};

}  // namespace
}  // namespace ingot::test
