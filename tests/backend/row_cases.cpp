// Pools, reductions and norms.
#include <cmath>

#include "backend/case.h"

namespace ingot::test {
namespace {

constexpr int64_t yes = 1;

void add_pools(Cases& cases) {
  struct PoolShape {
    const char* name;
    int64_t channels;
    Ints image;
    Attributes attributes;
  };
  const PoolShape shapes[] = {
      {"3x3_stride_2",
       32,
       {12, 23},
       {{"kernel_shape", Ints{3, 3}}, {"strides", Ints{2, 2}}, {"pads", Ints{1, 1, 1, 1}}}},
      {"2x2_odd", 19, {7, 6}, {{"kernel_shape", Ints{2, 2}}, {"strides", Ints{2, 2}}}},
      {"ceil",
       8,
       {8, 9},
       {{"kernel_shape", Ints{3, 3}},
        {"strides", Ints{2, 3}},
        {"pads", Ints{1, 0, 1, 1}},
        {"ceil_mode", yes}}},
      {"dilated",
       3,
       {9, 9},
       {{"kernel_shape", Ints{2, 3}}, {"dilations", Ints{3, 2}}, {"pads", Ints{1, 2, 0, 1}}}},
      {"wide", 72, {7, 7}, {{"kernel_shape", Ints{5, 5}}, {"pads", Ints{2, 2, 2, 2}}}},
      {"1d", 16, {21}, {{"kernel_shape", Ints{4}}, {"strides", Ints{3}}, {"pads", Ints{2, 1}}}},
      {"3d",
       8,
       {5, 4, 6},
       {{"kernel_shape", Ints{3, 2, 3}},
        {"strides", Ints(3, 2)},
        {"pads", Ints{1, 0, 1, 1, 0, 1}}}},
      {"3d_across_planes", 8, {5, 2, 3}, {{"kernel_shape", Ints{2, 1, 1}}}},
  };
  for (const PoolShape& pool : shapes) {
    const auto add = [&](const char* kind, const char* op_type, Attributes attributes,
                         const Draw& draw = {}) {
      attributes.insert(pool.attributes.begin(), pool.attributes.end());
      cases.push_back({text("pool_{}_{}", kind, pool.name), [=](Sketch& g) {
                         Shape shape{g.batch, pool.channels};
                         shape.insert(shape.end(), pool.image.begin(), pool.image.end());
                         return g.add(op_type, {g.input(shape, draw)}, attributes);
                       }});
    };
    add("max", "MaxPool", {}, {-2, 0.5});
    add("average", "AveragePool", {});
    add("average_with_padding", "AveragePool", {{"count_include_pad", yes}});
    if (pool.channels == 19) add("max_nan", "MaxPool", {}, {.specials = {NAN, 0, -INFINITY}});
  }
}

void add_reductions(Cases& cases) {
  const std::pair<const char*, Draw> kinds[] = {{"Sum", {0, 1}},
                                                {"Mean", {0, 1}},
                                                {"Max", {-2, -1}},
                                                {"Min", {1, 2}},
                                                {"Prod", {0.96, 1.04}}};
  const std::pair<const char*, Shape> axes[] = {{"last", {2}}, {"middle", {1}}, {"apart", {0, 2}}};
  for (const auto& kind : kinds) {
    for (const auto& reduced : axes) {
      const auto write = [=](Sketch& g) {
        const Shape shape =
            reduced.second[0] == 1 ? Shape{g.batch, g.length, 275} : Shape{g.batch, 5, g.length};
        return g.add(text("Reduce{}", kind.first),
                     {g.input(shape, kind.second), g.integers(reduced.second)},
                     {{"keepdims", int64_t{reduced.second.size() == 1}}});
      };
      cases.push_back({text("reduce_{}_{}", kind.first, reduced.first),
                       write,
                       {{1, 1}, {2, 15}, {1, 49}, {2, 131}, {2, 0}}});
    }
  }
  for (const int64_t axis : {0, 1}) {
    cases.push_back({text("reduce_max_nan_axis_{}", axis), [=](Sketch& g) {
                       return g.add("ReduceMax",
                                    {g.input({5, 6}, {.specials = {NAN}}), g.integers({axis})});
                     }});
  }
  cases.push_back({"many_short_rows", [](Sketch& g) {
                     Value* shares = g.add("Softmax", {g.input({8200, 15}, {-4, 4})});
                     return g.add("ReduceMax", {shares, g.integers({1})});
                   }});
  cases.push_back({"reduce_everything",
                   [](Sketch& g) { return g.add("ReduceMean", {g.input({300, 211}, {0, 1})}); },
                   {{1, 1}}});
  cases.push_back({"reduce_long_columns", [](Sketch& g) {
                     return g.add("ReduceMean", {g.input({g.batch, 1301, 41}), g.integers({1})});
                   }});
  cases.push_back({"reduce_image", [](Sketch& g) {
                     Value* image = g.transpose(g.input({g.batch, 7, 7, 40}), {0, 3, 1, 2});
                     return g.add("ReduceMean", {image, g.integers({2, 3})});
                   }});
}

void add_cumulative_sums(Cases& cases) {
  for (const int64_t mode : {0, 1, 2, 3}) {
    for (const int64_t axis : {1, 2}) {
      const Attributes attributes{{"exclusive", mode % 2}, {"reverse", mode / 2}};
      const auto write = [=](Sketch& g) {
        return g.add("CumSum",
                     {g.input({g.batch, g.length, 270}),
                      g.scalar(DataType::int64, static_cast<double>(axis))},
                     attributes);
      };
      cases.push_back({text("cumsum_mode_{}_axis_{}", mode, axis), write, {{1, 1}, {2, 33}}});
    }
  }
  cases.push_back({"cumsum_int64", [](Sketch& g) {
                     Value* x = g.input({g.batch, 70}, {0, 1, 1}, DataType::int64);
                     return g.add("CumSum", {x, g.scalar(DataType::int64, 1)});
                   }});
}

void add_norms(Cases& cases) {
  for (const char* op_type : {"Softmax", "LogSoftmax"}) {
    const auto add = [&](const char* name, int64_t axis, const Draw& draw) {
      cases.push_back({text("{}_{}", op_type, name),
                       [=](Sketch& g) {
                         return g.add(op_type, {g.input({g.batch, 3, g.length}, draw)},
                                      {{"axis", axis}});
                       },
                       {{1, 1}, {2, 15}, {1, 16}, {1, 65}, {2, 1000}, {1, 4099}, {1, 0}}});
    };
    add("last_axis", 2, {-4, 4});
    add("middle_axis", 1, {-4, 4});
    add("large_values", 2, {990, 1000});
    add("masked", 2, {-4, 4, 0, {-INFINITY}});
  }
  for (const int64_t length : {1, 7, 64, 100, 384, 768, 2056, 5001}) {
    cases.push_back({text("layer_norm_{}", length), [=](Sketch& g) {
                       return g.add("LayerNormalization",
                                    {g.input({g.batch, 5, length}), g.random_constant({length}),
                                     g.random_constant({length})});
                     }});
  }
  cases.push_back({"layer_norm_far_from_zero", [](Sketch& g) {
                     return g.add("LayerNormalization",
                                  {g.input({g.batch, 96}, {30, 34}), g.random_constant({96})});
                   }});
  cases.push_back({"layer_norm_two_axes", [](Sketch& g) {
                     return g.add("LayerNormalization",
                                  {g.input({g.batch, 6, 10}), g.input({10}), g.input({6, 10})},
                                  {{"axis", int64_t{1}}, {"epsilon", 0.25F}});
                   }});
}

void add_row_cases(Cases& cases) {
  add_pools(cases);
  add_reductions(cases);
  add_cumulative_sums(cases);
  add_norms(cases);
}

const Registered<CaseFamily> row_cases{add_row_cases};

}  // namespace
}  // namespace ingot::test
