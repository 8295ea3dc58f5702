// Max and average pools.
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

const Registered<CaseFamily> pool_cases{add_pools};

}  // namespace
}  // namespace ingot::test
