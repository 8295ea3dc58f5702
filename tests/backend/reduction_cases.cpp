// Reductions, cumulative sums, softmax and norms.
#include <cmath>

#include "backend/case.h"

namespace ingot::test {
namespace {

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
  // The mean's last reader stays a step of its own, after the reduction has taken in others.
  cases.push_back({"reduce_with_several_readers", [](Sketch& g) {
                     Value* mean = g.add("ReduceMean", {g.input({g.batch, 4, 8}), g.integers({2})});
                     Value* curve = g.add("Tanh", {mean});
                     Value* sums = g.add("CumSum", {curve, g.scalar(DataType::int64, 1)});
                     return g.add("Concat", {curve, mean, sums}, {{"axis", int64_t{0}}});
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

/// Sets that are long enough to be split between threads and blocks.
void add_long_sets(Cases& cases) {
  for (const std::string op_type : {"Softmax", "LogSoftmax"}) {
    cases.push_back({op_type + "_long_rows",
                     [=](Sketch& g) {
                       return g.add(op_type, {g.input({2, g.length}, {-4, 4, 0, {-INFINITY}})});
                     },
                     {{1, 40001}}});
    cases.push_back({op_type + "_long_columns",
                     [=](Sketch& g) {
                       return g.add(op_type,
                                    {g.input({g.length, 16}, {-4, 4, 0, {-INFINITY}, 160})},
                                    {{"axis", int64_t{0}}});
                     },
                     {{1, 2100}}});
  }
  for (const int64_t length : {5, 197, 2048, 33000}) {
    cases.push_back({text("rms_norm_{}", length),
                     [=](Sketch& g) {
                       return g.add("RMSNormalization",
                                    {g.input({g.batch, length}), g.random_constant({length})});
                     },
                     {{length < 200 ? 150 : 2, 1}, {0, 1}}});
  }
  cases.push_back({"cumsum_long",
                   [](Sketch& g) {
                     return g.add("CumSum", {g.input({2, g.length}), g.scalar(DataType::int64, 1)});
                   },
                   {{1, 9001}}});
}

void add_group_norms(Cases& cases) {
  struct GroupShape {
    const char* name;
    int64_t channels;
    /// 0 for an instance norm.
    int64_t groups;
    int64_t length;
    Draw draw = {};
    DataType type = DataType::float32;
  };
  const GroupShape shapes[] = {{"of_4", 32, 8, 700},
                               {"of_10", 80, 8, 300},
                               {"of_80", 160, 2, 70},
                               {"of_3", 21, 7, 100},
                               {"of_all", 24, 1, 300},
                               {"of_260", 520, 2, 9},
                               {"instance", 32, 0, 700},
                               {"instance_of_3", 3, 0, 300},
                               {"of_10_halves", 80, 8, 300, {}, DataType::float16},
                               {"instance_halves", 32, 0, 700, {}, DataType::float16},
                               {"far_from_zero", 16, 2, 1500, {30, 34}}};
  for (const GroupShape& shape : shapes) {
    for (const bool is_channels_last : {true, false}) {
      const auto write = [=](Sketch& g) {
        const Shape stored = is_channels_last ? Shape{g.batch, g.length, 2, shape.channels}
                                              : Shape{g.batch, shape.channels, g.length, 2};
        Value* x = g.input(stored, shape.draw, shape.type);
        const auto list = [&] { return g.random_constant({shape.channels}, {}, shape.type); };
        const std::vector<Value*> inputs{is_channels_last ? g.transpose(x, {0, 3, 1, 2}) : x,
                                         list(), list()};
        return shape.groups == 0
                   ? g.add("InstanceNormalization", inputs)
                   : g.add("GroupNormalization", inputs, {{"num_groups", shape.groups}});
      };
      cases.push_back({text("group_norm_{}_{}", shape.name, is_channels_last ? "last" : "plain"),
                       write,
                       {{3, 5}, {1, is_channels_last ? shape.length : 33}, {1, 0}}});
    }
  }
  cases.push_back({"group_norm_of_volume", [](Sketch& g) {
                     Value* x = g.transpose(g.input({g.batch, 5, 6, 7, 48}), {0, 4, 1, 2, 3});
                     return g.add("GroupNormalization", {x, g.input({48}), g.input({48})},
                                  {{"num_groups", int64_t{4}}});
                   }});
}

const Registered<CaseFamily> reduction_cases{add_reductions, add_cumulative_sums, add_norms,
                                             add_long_sets, add_group_norms};

}  // namespace
}  // namespace ingot::test
