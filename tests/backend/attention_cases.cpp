// Attention: head sizes, biases, windows, key heads and batch axes.
#include <cmath>

#include "backend/case.h"
#include "ops/nn/attention.h"

namespace ingot::test {
namespace {

struct AttentionShape {
  int64_t depth = 32;
  int64_t width = 32;
  /// If not 0, the number of keys, which otherwise is the length.
  int64_t keys = 0;
};

constexpr int64_t heads = 2;

Value* attend(Sketch& g, const AttentionShape& shape, Value* mask = nullptr,
              bool zeroes_nan_rows = false) {
  const Dim keys = shape.keys != 0 ? shape.keys : g.length;
  std::vector<Value*> inputs{
      g.transpose(g.input({g.batch, g.length, heads, shape.depth}, {-2, 2}), {0, 2, 1, 3}),
      g.transpose(g.input({g.batch, keys, heads, shape.depth}, {-2, 2}), {0, 2, 3, 1}),
      g.input({g.batch, heads, keys, shape.width})};
  if (mask != nullptr) inputs.push_back(mask);
  return g.add("ingot.Attention", inputs,
               {{"scale", 1 / std::sqrt(static_cast<float>(shape.depth))},
                {"zero_nan_rows", int64_t{zeroes_nan_rows}}});
}

void add_attentions(Cases& cases) {
  const std::vector<SymbolValues> sizes{{1, 1}, {2, 17}, {1, 64}, {1, 65}, {2, 130}, {1, 0}};
  const auto add = [&](const std::string& name, const std::function<Value*(Sketch&)>& write) {
    cases.push_back({"attention_" + name, write, sizes});
  };
  const AttentionShape shapes[] = {{32, 32}, {64, 64}, {128, 128, 70}, {80, 80, 197},
                                   {8, 8},   {13, 5},  {16, 40, 1},    {256, 256, 9}};
  for (const AttentionShape& shape : shapes) {
    add(text("{}_to_{}", shape.depth, shape.width), [=](Sketch& g) { return attend(g, shape); });
  }
  constexpr double lowest = -3.4028234e38;
  add("key_mask", [](Sketch& g) {
    return attend(g, {}, g.input({g.batch, 1, 1, g.length}, {0, 0, 0, {lowest}}));
  });
  add("full_mask",
      [](Sketch& g) { return attend(g, {64, 64}, g.input({g.batch, heads, g.length, g.length})); });
  add("query_mask", [](Sketch& g) { return attend(g, {}, g.input({g.length, 1})); });
  add("transposed_mask",
      [](Sketch& g) { return attend(g, {}, g.transpose(g.input({g.length, g.length}), {1, 0})); });
  add("constant_mask",
      [](Sketch& g) { return attend(g, {32, 32, 20}, g.random_constant({heads, 1, 20})); });
  constexpr int64_t keys = 150;
  const auto blank_rows = [](Sketch& g, double value, int64_t run) {
    return g.input({g.length, keys}, {0, 0, 0, {value}, run});
  };
  add("rows_at_lowest",
      [=](Sketch& g) { return attend(g, {32, 32, keys}, blank_rows(g, lowest, keys)); });
  add("rows_at_minus_infinity",
      [=](Sketch& g) { return attend(g, {32, 32, keys}, blank_rows(g, -INFINITY, keys)); });
  add("rows_zeroed",
      [=](Sketch& g) { return attend(g, {32, 32, keys}, blank_rows(g, -INFINITY, keys), true); });
  // Tiles that are masked whole, in part and not at all.
  add("stretches_of_padding", [=](Sketch& g) {
    std::vector<float> mask(400);
    std::fill_n(mask.begin(), 150, static_cast<float>(lowest));
    std::fill(mask.begin() + 390, mask.end(), -INFINITY);
    return attend(g, {64, 64, 400}, g.reshape(reals(g, mask), {1, 400}));
  });
  add("long_masked_stretches",
      [=](Sketch& g) { return attend(g, {64, 64, keys}, blank_rows(g, -INFINITY, 140)); });
  add("of_one_projection", [](Sketch& g) {
    Value* all = g.input({g.batch, g.length, 3 * heads * 32});
    const auto part = [&](int64_t index, const Ints& order) {
      Value* side = g.slice(all, 2, index * heads * 32, (index + 1) * heads * 32);
      return g.transpose(g.reshape(side, {g.batch, g.length, heads, 32}), order);
    };
    Value* y = g.add("ingot.Attention",
                     {part(0, {0, 2, 1, 3}), part(1, {0, 2, 3, 1}), part(2, {0, 2, 1, 3})});
    return g.transpose(y, {0, 2, 1, 3});
  });
  add("shared_keys", [](Sketch& g) {
    const auto shared = [&](const Shape& shape) {
      Value* one = g.input({g.batch, 1, shape[0], shape[1]});
      return g.add("Expand", {one, g.integers({1, heads, 1, 1})});
    };
    return g.add("ingot.Attention", {g.input({g.batch, heads, g.length, 32}),
                                     shared({32, g.length}), shared({g.length, 32})});
  });
  // More runs of queries than a GPU has blocks.
  cases.push_back(
      {"attention_many_heads", [](Sketch& g) { return attend(g, {8, 8, 70}); }, {{700, 3}}});
  add("three_axes", [](Sketch& g) {
    return g.add("ingot.Attention", {g.input({g.batch, 9, 16}), g.input({g.batch, 16, g.length}),
                                     g.input({g.batch, g.length, 16})});
  });
}

struct Structure {
  int64_t head_size = 64;
  int64_t query_heads = 2;
  int64_t key_heads = 2;
  /// By default, as many as the queries.
  std::optional<Dim> keys;
  AttentionSettings settings;
  /// The operator's inputs behind V.
  Values others;
  /// In place of those.
  std::optional<Dim> query_offset;
};

Value* attend_with(Sketch& g, Structure form) {
  const Dim keys = form.keys.value_or(g.length);
  Values inputs{
      g.input({g.batch, form.query_heads, g.length, form.head_size}, {-2, 2}),
      g.transpose(g.input({g.batch, keys, form.key_heads, form.head_size}, {-2, 2}), {0, 2, 3, 1}),
      g.input({g.batch, form.key_heads, keys, form.head_size})};
  if (form.query_offset) {
    form.others = {nullptr, nullptr, g.sizes({*form.query_offset}, DataType::int64, {})};
  }
  inputs.insert(inputs.end(), form.others.begin(), form.others.end());
  form.settings.scale /= std::sqrt(static_cast<float>(form.head_size));
  return g.add("ingot.Attention", inputs, form.settings.attributes());
}

/// A bias that is stored as activations are.
Value* computed_bias(Sketch& g, const Shape& shape) {
  Shape narrow = shape;
  narrow.back() = 8;
  if (!shape.back().is_static()) {
    Shape columns = shape;
    columns.end()[-2] = 8;
    return g.add("MatMul", {g.input(narrow, {-1, 1, 0.5}), g.input(columns, {-1, 1, 0.5})});
  }
  return g.add("MatMul", {g.input(narrow, {-1, 1, 0.5}),
                          g.random_constant({8, shape.back().value()}, {-1, 1, 0.5})});
}

void add_windows(Cases& cases) {
  const auto add = [&](const char* name, const std::vector<SymbolValues>& sizes,
                       const std::function<Structure(Sketch&)>& form) {
    cases.push_back({text("attention_window_{}", name),
                     [=](Sketch& g) { return attend_with(g, form(g)); }, sizes});
  };
  add("causal_grouped", {{1, 1}, {1, 200}, {0, 3}}, [](Sketch&) -> Structure {
    return {.head_size = 128,
            .query_heads = 4,
            .keys = 350,
            .settings = {.right_window = 0},
            .query_offset = 150};
  });
  // More runs than a GPU has blocks, and an offset that depends on the sizes.
  add("causal_many_runs", {{70, 5}, {3, 400}}, [](Sketch& g) -> Structure {
    return {.head_size = 8,
            .query_heads = 3,
            .key_heads = 1,
            .keys = 140,
            .settings = {.right_window = 0},
            .query_offset = Dim(140) - g.length};
  });
  add("both_sides_capped", {{2, 17}, {1, 330}}, [](Sketch&) -> Structure {
    return {.head_size = 40,
            .settings = {.scale = 3, .softcap = 2, .left_window = 70, .right_window = 20}};
  });
  add("by_sample", {{5, 3}, {3, 70}}, [](Sketch& g) -> Structure {
    return {
        .head_size = 20,
        .keys = 200,
        .settings = {.zeroes_nan_rows = true, .left_window = 140, .right_window = 0},
        .others = {nullptr, nullptr, g.input({g.batch}, {-20, 220, 1, {-1e15}}, DataType::int64),
                   g.input({g.batch}, {-5, 260, 1}, DataType::int64)}};
  });
  // The first queries see only keys that the padding covers, and must stay finite.
  add("left_padded", {{3, 40}, {3, 150}}, [](Sketch& g) -> Structure {
    return {.head_size = 32,
            .settings = {.right_window = 0},
            .others = {g.input({g.batch, 1, 1, g.length}, {0, 0, 0, {-3.4028234e38}, 30})}};
  });
}

void add_forms(Cases& cases) {
  // Far apart, the scores make a row's peak rise from tile to tile.
  cases.push_back({"attention_form_rising_peak",
                   [](Sketch& g) {
                     std::vector<float> ramp(400);
                     for (size_t key = 0; key < ramp.size(); ++key)
                       ramp[key] = std::floor(static_cast<float>(key) / 8) / 2;
                     return attend_with(g, {.head_size = 80,
                                            .query_heads = 1,
                                            .key_heads = 1,
                                            .keys = 400,
                                            .others = {reals(g, ramp)}});
                   },
                   {{1, 70}}});
  cases.push_back({"attention_form_two_biases",
                   [](Sketch& g) {
                     return attend_with(g,
                                        {.others = {g.input({g.batch, 1, 1, g.length}),
                                                    computed_bias(g, {1, 2, g.length, g.length})}});
                   },
                   {{2, 136}, {1, 67}}});
  // T5's: rows of a table by distance, with the heads innermost, for two layers.
  cases.push_back({"attention_form_bias_from_table",
                   [](Sketch& g) {
                     Value* buckets = g.input({g.length, g.length}, {0, 31, 1}, DataType::int64);
                     Value* rows = g.add("Gather", {g.random_constant({32, 2}), buckets});
                     Value* bias = g.transpose(rows, {2, 0, 1});
                     Value* first = attend_with(g, {.others = {bias}});
                     return g.add("Add", {first, attend_with(g, {.others = {bias}})});
                   },
                   {{2, 136}, {1, 67}}});
  for (const int64_t head_size : {160, 256, 512}) {
    cases.push_back({text("attention_form_head_{}", head_size),
                     [=](Sketch& g) {
                       return attend_with(
                           g,
                           {.head_size = head_size, .query_heads = 1, .key_heads = 1, .keys = 210});
                     },
                     {{2, 3}, {1, 66}}});
  }
  // Swin's: a mask for each window, and a bias for each head. K serves the whole batch.
  cases.push_back({"attention_form_three_batch_axes",
                   [](Sketch& g) {
                     return g.add("ingot.Attention",
                                  {g.input({g.batch, 3, 2, 49, 32}),
                                   g.transpose(g.input({1, 3, 2, 49, 32}), {0, 1, 2, 4, 3}),
                                   g.input({g.batch, 3, 2, 49, 32}), computed_bias(g, {2, 49, 49}),
                                   g.random_constant({3, 1, 49, 49}, {0, 0, 0, {-100}})});
                   },
                   {{2, 1}}});
  // No two of these axes merge.
  cases.push_back({"attention_form_four_batch_axes",
                   [](Sketch& g) {
                     return g.add(
                         "ingot.Attention",
                         {g.input({1, 3, 2, 4, g.length, 8}), g.input({g.batch, 1, 2, 2, 8, 9}),
                          g.input({g.batch, 3, 1, 1, 9, 8}), nullptr, nullptr, nullptr,
                          g.input({g.batch}, {1, 9, 1}, DataType::int64)});
                   },
                   {{2, 5}}});
}

const Registered<CaseFamily> attention_cases{add_attentions, add_windows, add_forms};

}  // namespace
}  // namespace ingot::test
