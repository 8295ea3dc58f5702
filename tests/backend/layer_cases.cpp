// Convolutions and linear layers, with their epilogues.
#include <cmath>

#include "backend/case.h"

namespace ingot::test {
namespace {

struct ConvShape {
  const char* name;
  int64_t channels;
  int64_t filters;
  Ints image;
  Ints kernel;
  /// By default, half the kernel on each side.
  Ints pads = {};
  Ints strides = {};
  Ints dilations = {};
  int64_t groups = 1;
};

Value* convolve(Sketch& g, Value* x, const ConvShape& conv, bool has_bias = true) {
  Ints shape{conv.filters, conv.channels / conv.groups};
  shape.insert(shape.end(), conv.kernel.begin(), conv.kernel.end());
  Ints pads = conv.pads;
  while (pads.size() < 2 * conv.kernel.size()) {
    pads.push_back(conv.kernel[pads.size() % conv.kernel.size()] / 2);
  }
  Attributes attributes{{"group", conv.groups}, {"pads", pads}};
  if (!conv.strides.empty()) attributes["strides"] = conv.strides;
  if (!conv.dilations.empty()) attributes["dilations"] = conv.dilations;
  std::vector<Value*> inputs{x, g.weights(shape, product(shape) / conv.filters, x->type)};
  if (has_bias) inputs.push_back(g.random_constant({conv.filters}, {}, x->type));
  return g.add("Conv", inputs, attributes);
}

Value* image_for(Sketch& g, const ConvShape& conv, DataType type = DataType::float32) {
  Shape shape{g.batch, conv.channels};
  shape.insert(shape.end(), conv.image.begin(), conv.image.end());
  return g.input(shape, {}, type);
}

Value* linear(Sketch& g, Value* x, int64_t filters) {
  const int64_t channels = x->shape.back().value();
  return g.add("MatMul", {x, g.weights({channels, filters}, channels, x->type)});
}

void add_conv_shapes(Cases& cases) {
  const ConvShape shapes[] = {
      {"1x1", 64, 64, {7, 7}, {1, 1}},
      {"1x1_odd", 13, 27, {5, 3}, {1, 1}},
      {"1x1_one_channel", 1, 1, {4, 4}, {1, 1}},
      {"1x1_many_pixels", 16, 24, {33, 31}, {1, 1}},
      {"1x1_for_clusters", 576, 384, {9, 5}, {1, 1}},
      {"1x1_stride_2", 32, 72, {9, 8}, {1, 1}, {}, {2, 2}},
      {"1x1_padded", 16, 16, {3, 4}, {1, 1}, {1, 0, 2, 1}},
      {"3x3", 64, 64, {8, 8}, {3, 3}},
      {"3x3_narrow", 32, 16, {13, 18}, {3, 3}},
      {"3x3_odd", 19, 35, {7, 5}, {3, 3}},
      {"3x3_many_pixels", 16, 16, {30, 29}, {3, 3}},
      {"3x3_deep", 520, 24, {3, 3}, {3, 3}},
      {"3x3_deep_and_wide", 128, 232, {3, 3}, {3, 3}},
      {"3x3_many_squares", 48, 48, {22, 23}, {3, 3}},
      {"3x3_long_lines", 8, 8, {37, 141}, {3, 3}},
      {"3x3_wide", 16, 136, {6, 6}, {3, 3}},
      {"3x3_one_pixel", 32, 32, {1, 1}, {3, 3}},
      {"3x3_unpadded", 24, 40, {9, 6}, {3, 3}, {0, 0, 0, 0}},
      {"3x3_uneven_pads", 16, 24, {6, 7}, {3, 3}, {0, 2, 3, 1}},
      {"3x3_stride_2", 64, 32, {11, 10}, {3, 3}, {}, {2, 2}},
      {"3x3_dilated", 16, 16, {9, 9}, {3, 3}, {2, 3, 2, 3}, {}, {2, 3}},
      {"3x3_dilated_unpadded", 16, 24, {15, 12}, {3, 3}, {0, 0, 0, 0}, {}, {2, 2}},
      {"3x3_dilated_past_the_image", 24, 16, {7, 20}, {3, 3}, {8, 8, 8, 8}, {}, {8, 8}},
      {"3x3_to_a_picture", 32, 3, {13, 11}, {3, 3}},
      {"1x7_to_one_filter", 21, 1, {1, 101}, {1, 7}},
      {"1x1_to_two_filters", 16, 2, {5, 5}, {1, 1}},
      {"3x3_stride_2_to_four_filters", 17, 4, {7, 9}, {3, 3}, {}, {2, 2}},
      {"2x2_stride_2", 24, 48, {8, 6}, {2, 2}, {0, 0, 0, 0}, {2, 2}},
      {"5x1_uneven_strides", 16, 9, {9, 9}, {5, 1}, {}, {1, 3}},
      {"1x7", 16, 16, {4, 9}, {1, 7}},
      {"stem_7x7", 3, 64, {21, 18}, {7, 7}, {}, {2, 2}},
      {"stem_3x3", 3, 32, {15, 37}, {3, 3}, {0, 0, 1, 1}, {2, 2}},
      {"stem_grey", 1, 8, {12, 12}, {5, 5}},
      {"stem_dilated", 4, 8, {9, 9}, {3, 3}, {}, {}, {2, 2}},
      {"stem_dilated_rows", 2, 8, {9, 9}, {3, 3}, {}, {}, {2, 1}},
      {"patches", 3, 40, {33, 48}, {16, 16}, {0, 0, 0, 0}, {16, 16}},
      {"groups_of_2", 20, 20, {5, 9}, {3, 3}, {}, {}, {}, 10},
      {"groups_of_4", 32, 32, {9, 8}, {3, 3}, {}, {}, {}, 8},
      {"groups_of_8_stride_2", 40, 40, {9, 16}, {3, 3}, {}, {2, 2}, {}, 5},
      {"groups_of_16", 32, 32, {7, 7}, {3, 3}, {}, {}, {}, 2},
      {"groups_of_32", 64, 64, {5, 5}, {3, 3}, {}, {}, {}, 2},
      {"groups_uneven", 15, 21, {5, 6}, {3, 2}, {}, {}, {}, 3},
      {"groups_1x1", 48, 144, {4, 4}, {1, 1}, {}, {}, {}, 2},
      {"depthwise_multiplier_of_4", 7, 28, {9, 17}, {7, 7}, {}, {2, 2}, {}, 7},
      {"groups_of_2_doubled", 10, 20, {5, 9}, {3, 3}, {}, {}, {}, 5},
      {"depthwise_multiplier", 8, 16, {6, 6}, {3, 3}, {}, {}, {}, 8},
      {"depthwise_3x3", 32, 32, {14, 14}, {3, 3}, {}, {}, {}, 32},
      {"depthwise_3x3_odd", 19, 19, {6, 23}, {3, 3}, {}, {}, {}, 19},
      {"depthwise_3x3_stride_2", 24, 24, {15, 31}, {3, 3}, {}, {2, 2}, {}, 24},
      {"depthwise_5x5", 40, 40, {8, 8}, {5, 5}, {}, {}, {}, 40},
      {"depthwise_5x5_stride_2", 16, 16, {9, 17}, {5, 5}, {1, 1, 2, 2}, {2, 2}, {}, 16},
      {"depthwise_7x7", 24, 24, {6, 15}, {7, 7}, {}, {}, {}, 24},
      {"depthwise_dilated", 16, 16, {9, 9}, {3, 3}, {4, 2, 4, 2}, {}, {4, 2}, 16},
      {"depthwise_3x3_dilated", 16, 16, {9, 17}, {3, 3}, {2, 2, 2, 2}, {}, {2, 2}, 16},
      {"depthwise_5x5_dilated", 24, 24, {7, 16}, {5, 5}, {4, 4, 4, 3}, {}, {2, 2}, 24},
      {"depthwise_beyond_padding", 8, 8, {2, 2}, {2, 2}, {3, 3, 3, 3}, {}, {}, 8},
      {"1d", 24, 40, {37}, {5}, {}, {2}},
      {"1d_audio", 1, 16, {200}, {10}, {0, 0}, {5}},
      {"1d_depthwise_causal", 24, 24, {20}, {4}, {3, 0}, {}, {}, 24},
  };
  for (const ConvShape& conv : shapes) {
    cases.push_back({text("conv_{}", conv.name),
                     [=](Sketch& g) { return convolve(g, image_for(g, conv), conv); }});
  }
  const ConvShape any_size[] = {
      {"3x3", 16, 16, {}, {3, 3}},
      {"stem", 3, 16, {}, {3, 3}, {}, {2, 2}},
      {"depthwise", 16, 16, {}, {3, 3}, {}, {}, {}, 16},
  };
  for (const ConvShape& conv : any_size) {
    const auto write = [=](Sketch& g) {
      return convolve(g, g.input({g.batch, conv.channels, g.length, g.length}), conv, false);
    };
    cases.push_back({text("conv_any_size_{}", conv.name), write, {{1, 1}, {2, 7}, {1, 16}}});
  }
}

/// Windows and groups beyond those of the usual image networks.
void add_rare_conv_shapes(Cases& cases) {
  const ConvShape shapes[] = {
      {"3d", 32, 32, {4, 5, 19}, {3, 3, 3}},
      {"3d_strided", 16, 24, {7, 6, 5}, {3, 2, 3}, {2, 0, 1, 0, 1, 1}, {2, 1, 2}, {2, 1, 1}},
      {"3d_odd", 12, 20, {3, 4, 5}, {2, 3, 3}},
      {"3d_stem", 3, 16, {5, 9, 8}, {3, 5, 5}, {}, {2, 2, 2}},
      {"3d_within_planes", 5, 8, {3, 4, 4}, {1, 3, 3}},
      {"3d_across_planes", 16, 16, {5, 3, 2}, {3, 1, 1}},
      {"3d_groups", 64, 64, {3, 3, 4}, {3, 3, 3}, {}, {}, {}, 16},
      {"3d_depthwise", 12, 12, {4, 5, 9}, {3, 3, 3}, {}, {1, 2, 2}, {}, 12},
      {"groups_of_20", 60, 54, {5, 6}, {3, 3}, {}, {}, {}, 3},
      {"groups_of_24", 72, 72, {6, 5}, {3, 3}, {}, {}, {}, 3},
      {"depthwise_13x19", 10, 10, {9, 21}, {13, 19}, {}, {}, {}, 10},
      {"depthwise_far_apart", 8, 8, {60}, {3}, {24, 24}, {}, {24}, 8},
      {"1d_dilated", 32, 32, {300}, {7}, {15, 15}, {}, {5}},
  };
  for (const ConvShape& conv : shapes) {
    cases.push_back({text("conv_{}", conv.name),
                     [=](Sketch& g) { return convolve(g, image_for(g, conv), conv); }});
  }
  const auto any_depth = [](Sketch& g) {
    const ConvShape conv{"", 8, 8, {}, {3, 3, 3}, {}, {2, 1, 1}};
    Value* y = convolve(g, g.input({g.batch, 8, g.length, 3, 4}), conv);
    return g.add("Relu", {y});
  };
  cases.push_back({"conv_3d_any_depth", any_depth, {{1, 1}, {2, 6}, {1, 5}}});
}

/// Tensors between layers, with channels that are no whole vectors.
void add_odd_chains(Cases& cases) {
  cases.push_back(
      {"conv_odd_chain", [](Sketch& g) {
         const ConvShape first{"", 8, 18, {6, 6}, {1, 1}};
         const ConvShape depthwise{"", 18, 18, {}, {3, 3}, {}, {}, {}, 18};
         const ConvShape last{"", 18, 18, {}, {1, 1}};
         Value* x = g.add("PRelu",
                          {convolve(g, image_for(g, first), first), g.random_constant({18, 1, 1})});
         Value* y = g.add("Add", {x, convolve(g, x, depthwise)});
         y = g.add("MaxPool", {y}, {{"kernel_shape", Ints{3, 3}}, {"pads", Ints(4, 1)}});
         return g.add("Concat", {convolve(g, y, last), x}, {{"axis", int64_t{1}}});
       }});
  cases.push_back({"linear_odd_parts", [](Sketch& g) {
                     Value* x = linear(g, g.input({g.batch, 16}), 17);
                     return g.add("Mul",
                                  {linear(g, g.slice(x, 1, 8, 16), 8), g.slice(x, 1, 16, 17)});
                   }});
  // Channels of zeros would not stay finite here.
  cases.push_back({"linear_odd_chain", [](Sketch& g) {
                     Value* x = linear(g, g.input({g.batch, 16}), 13);
                     return linear(g, g.add("Mul", {g.add("Div", {x, x}), x}), 5);
                   }});
}

void add_linear_shapes(Cases& cases) {
  const std::pair<int64_t, int64_t> shapes[] = {{1, 1},    {7, 15},   {8, 17},    {64, 63},
                                                {64, 64},  {33, 65},  {72, 264},  {385, 40},
                                                {513, 16}, {770, 50}, {1032, 24}, {4096, 34}};
  for (const auto& shape : shapes) {
    const auto write = [=](Sketch& g) {
      return linear(g, g.input({g.batch, g.length, shape.first}), shape.second);
    };
    cases.push_back({text("linear_{}_to_{}", shape.first, shape.second),
                     write,
                     {{1, 1}, {1, 2}, {3, 1}, {2, 2}, {1, 5}, {1, 6}, {1, 7}, {1, 0}, {1, 129}}});
  }
  cases.push_back({"linear_many_rows",
                   [](Sketch& g) { return linear(g, g.input({g.length, 32}), 72); },
                   {{1, 63}, {1, 64}, {1, 65}, {1, 255}, {1, 256}, {1, 257}, {1, 1000}}});
  cases.push_back({"linear_vector", [](Sketch& g) { return linear(g, g.input({40}), 24); }});
}

void add_epilogues(Cases& cases) {
  // The second argument makes a constant with one value for each filter.
  using Finish = std::function<Value*(Sketch&, Value*, const std::function<Value*()>&)>;
  const auto unary = [](const char* op) -> Finish {
    return [=](Sketch& g, Value* y, auto& /*per_filter*/) { return g.add(op, {y}); };
  };
  const std::pair<const char*, Finish> epilogues[] = {
      {"relu", unary("Relu")},
      {"gelu", unary("Gelu")},
      {"hard_swish", unary("HardSwish")},
      {"bias",
       [](Sketch& g, Value* y, auto& per_filter) { return g.add("Add", {per_filter(), y}); }},
      {"clip",
       [](Sketch& g, Value* y, auto& /*per_filter*/) {
         return g.add("Min", {g.add("Max", {y, g.number(-0.25)}), g.number(0.5)});
       }},
      {"residual_relu",
       [](Sketch& g, Value* y, auto& /*per_filter*/) {
         return g.add("Relu", {g.add("Add", {y, g.input(y->shape)})});
       }},
      {"relu_residual",
       [](Sketch& g, Value* y, auto& /*per_filter*/) {
         return g.add("Add", {g.input(y->shape), g.add("Relu", {y})});
       }},
      {"silu", [](Sketch& g, Value* y,
                  auto& /*per_filter*/) { return g.add("Mul", {y, g.add("Sigmoid", {y})}); }},
      {"scale_residual",
       [](Sketch& g, Value* y, auto& per_filter) {
         return g.add("Add", {g.add("Mul", {y, per_filter()}), g.input(y->shape)});
       }},
      {"prelu",
       [](Sketch& g, Value* y, auto& per_filter) { return g.add("PRelu", {y, per_filter()}); }},
      {"bare_result_read_again",
       [](Sketch& g, Value* y, auto& per_filter) {
         return g.add("Mul", {g.add("Add", {y, per_filter()}), y});
       }},
      {"where",
       [](Sketch& g, Value* y, auto& /*per_filter*/) {
         return g.add("Where", {g.add("Less", {y, g.number(0)}), g.add("Neg", {y}), y});
       }},
  };
  const ConvShape convs[] = {{"conv", 16, 24, {5, 7}, {3, 3}},
                             {"odd_conv", 5, 19, {3, 3}, {1, 1}},
                             {"depthwise", 24, 24, {5, 9}, {3, 3}, {}, {}, {}, 24}};
  for (const auto& epilogue : epilogues) {
    for (const ConvShape& conv : convs) {
      const auto write = [=](Sketch& g) {
        return epilogue.second(g, convolve(g, image_for(g, conv), conv),
                               [&] { return g.random_constant({conv.filters, 1, 1}); });
      };
      cases.push_back({text("epilogue_{}_{}", conv.name, epilogue.first), write, {{2, 1}}});
    }
    const auto write = [=](Sketch& g) {
      return epilogue.second(g, linear(g, g.input({g.length, 776}), 72),
                             [&] { return g.random_constant({72}); });
    };
    cases.push_back({text("epilogue_linear_{}", epilogue.first), write, {{1, 1}, {1, 37}}});
  }
}

void add_unusual_inputs(Cases& cases) {
  const ConvShape conv{"", 16, 24, {6, 5}, {3, 3}};
  const ConvShape depthwise{"", 16, 16, {6, 5}, {3, 3}, {}, {}, {}, 16};
  const ConvShape stem{"", 3, 8, {9, 9}, {3, 3}};
  const auto channel_slice = [](Sketch& g, int64_t begin, int64_t count) {
    return g.transpose(g.slice(g.input({g.batch, 6, 5, 40}), 3, begin, begin + count),
                       {0, 3, 1, 2});
  };
  const auto crop = [](Sketch& g) {
    return g.slice(g.slice(layer_output(g, 16, 8, 7), 2, 1, 7), 3, 1, 6);
  };
  const Cases added{
      {"conv_of_channel_slice",
       [=](Sketch& g) { return convolve(g, channel_slice(g, 8, 16), conv); }},
      {"conv_of_unaligned_slice",
       [=](Sketch& g) { return convolve(g, channel_slice(g, 3, 16), conv); }},
      {"conv_depthwise_of_slice",
       [=](Sketch& g) { return convolve(g, channel_slice(g, 24, 16), depthwise); }},
      {"conv_of_crop", [=](Sketch& g) { return convolve(g, crop(g), conv); }},
      {"conv_depthwise_of_crop", [=](Sketch& g) { return convolve(g, crop(g), depthwise); }},
      {"conv_stem_of_slice", [=](Sketch& g) { return convolve(g, channel_slice(g, 1, 3), stem); }},
      {"conv_stem_of_mirror",
       [=](Sketch& g) { return convolve(g, g.slice(image_for(g, stem), 3, -1, -100, -1), stem); }},
      {"conv_chain",
       [=](Sketch& g) {
         return convolve(g, g.add("Relu", {convolve(g, image_for(g, depthwise), depthwise)}), conv);
       }},
      {"conv_float16",
       [=](Sketch& g) { return convolve(g, image_for(g, conv, DataType::float16), conv); }},
      {"conv_stem_float16",
       [=](Sketch& g) { return convolve(g, image_for(g, stem, DataType::float16), stem); }},
      {"linear_bfloat16",
       [](Sketch& g) { return linear(g, g.input({g.batch, 24}, {}, DataType::bfloat16), 24); }},
      {"linear_of_first_token",
       [](Sketch& g) { return linear(g, g.slice(g.input({g.batch, 5, 32}), 1, 0, 1), 24); }},
      {"linear_of_transpose",
       [](Sketch& g) { return linear(g, g.transpose(g.input({g.batch, 24, 19}), {0, 2, 1}), 40); }},
      {"linear_keeps_nan_through_relu_on_tensor_cores",
       [](Sketch& g) {
         const Draw some_rows{.specials = {NAN}};
         return g.add("Relu", {linear(g, g.input({20, 16}, some_rows), 24)});
       }},
      {"conv_keeps_nan_through_relu",
       [](Sketch& g) {
         const ConvShape shape{"", 16, 24, {5, 4}, {1, 1}};
         Value* x = g.input({1, 5, 4, 16}, {.specials = {NAN, 1, 1, 1, 1, 1}});
         return g.add("Relu", {convolve(g, g.transpose(x, {0, 3, 1, 2}), shape)});
       }},
      {"linear_keeps_nan_through_relu",
       [](Sketch& g) {
         return g.add("Relu", {linear(g, g.input({20, 4}, {.specials = {NAN}}), 24)});
       }},
  };
  cases.insert(cases.end(), added.begin(), added.end());
}

/// A depthwise convolution, with the layers that are given around it.
struct ChainShape {
  std::optional<ConvShape> first;
  ConvShape depthwise;
  int64_t projected_filters;
  const char* activation;
};

Value* chain(Sketch& g, const ChainShape& shape) {
  const auto activated = [&](Value* x) {
    if (std::string_view(shape.activation) != "Sigmoid") return g.add(shape.activation, {x});
    return g.add("Mul", {x, g.add("Sigmoid", {x})});
  };
  Value* input = image_for(g, shape.first.value_or(shape.depthwise));
  Value* x = shape.first ? activated(convolve(g, input, *shape.first)) : input;
  x = activated(convolve(g, x, shape.depthwise));
  if (shape.projected_filters == 0) return x;
  x = convolve(g, x, {"", shape.depthwise.filters, shape.projected_filters, {}, {1, 1}});
  return x->shape == input->shape ? g.add("Add", {x, input}) : g.add("Abs", {x});
}

void add_chains(Cases& cases) {
  const auto widen = [](int64_t channels, int64_t filters, const Ints& image) {
    return ConvShape{"", channels, filters, image, {1, 1}};
  };
  const ChainShape shapes[] = {
      {widen(16, 96, {9, 8}), {"residual", 96, 96, {}, {3, 3}, {}, {}, {}, 96}, 16, "Relu"},
      {widen(8, 210, {5, 6}), {"slices", 210, 210, {}, {5, 5}, {}, {}, {}, 210}, 19, "Sigmoid"},
      {widen(4, 40, {23, 150}),
       {"rolling", 40, 40, {}, {3, 3}, {}, {2, 2}, {}, 40},
       8,
       "HardSwish"},
      {widen(8, 72, {7, 7}), {"unprojected", 72, 72, {}, {3, 3}, {}, {}, {2, 2}, 72}, 0, "Gelu"},
      {widen(8, 16, {9, 4}),
       {"skipping", 16, 16, {}, {2, 2}, {5, 0, 6, 0}, {3, 1}, {}, 16},
       8,
       "Relu"},
      {ConvShape{"", 3, 24, {17, 14}, {3, 3}, {}, {2, 2}},
       {"stem", 24, 24, {}, {3, 3}, {}, {}, {}, 24},
       16,
       "Relu"},
      {std::nullopt, {"separable", 200, 200, {6, 5}, {3, 3}, {}, {}, {}, 200}, 24, "Relu"},
  };
  for (const ChainShape& shape : shapes) {
    cases.push_back(
        {text("chain_{}", shape.depthwise.name), [=](Sketch& g) { return chain(g, shape); }});
  }
}

void add_layer_cases(Cases& cases) {
  add_conv_shapes(cases);
  add_rare_conv_shapes(cases);
  add_odd_chains(cases);
  add_linear_shapes(cases);
  add_epilogues(cases);
  add_unusual_inputs(cases);
  add_chains(cases);
}

const Registered<CaseFamily> layer_cases{add_layer_cases};

}  // namespace
}  // namespace ingot::test
