// Q and DQ nodes, and layers between them. Scales are powers of two and inputs lie on a grid, so
// every sum is exact, ties are common, and the quantised values must be those of the reference.
#include <cmath>

#include "backend/case.h"
#include "plan/lower/quantized/encoding.h"

namespace ingot::test {
namespace {

constexpr DataType fp8 = DataType::float8_e4m3fn;

struct Codes {
  const char* name;
  DataType type;
  double zero_point;

  Encoding at(double scale) const { return {type, DataType::float32, scale, zero_point}; }
};

constexpr Codes signed_codes{"int8", DataType::int8, 0};
constexpr Codes unsigned_codes{"uint8", DataType::uint8, 0};
constexpr Codes shifted_codes{"odd_zero_point", DataType::uint8, 37};
constexpr Codes fp8_codes{"fp8", fp8, 0};

PerChannel varying(double scale, int64_t channels) {
  std::vector<double> scales(channels);
  for (int64_t i = 0; i < channels; ++i) scales[i] = std::ldexp(scale, static_cast<int>(i % 3));
  return PerChannel(scales);
}

Value* through(Sketch& g, Value* x, const Encoding& encoding) {
  return encoding.dequantize(g, encoding.quantize(g, x));
}

/// FP8 tensor cores keep few digits of a sum, so those cases use small whole numbers.
Value* coded_input(Sketch& g, const Shape& shape, const Codes& codes) {
  if (codes.type == fp8) return through(g, g.input(shape, {-1, 1, 0.5}), codes.at(0.5));
  return through(g, g.input(shape, {-2.5, 4.5, 0x1p-7}), codes.at(0x1p-6));
}

Value* coded_weights(Sketch& g, const Ints& shape, size_t axis, const Codes& codes) {
  const bool is_fp8 = codes.type == fp8;
  const double most = is_fp8 ? 2 : 127;
  const double depth = static_cast<double>(product(shape)) / static_cast<double>(shape[axis]);
  const double scale = std::exp2(-std::round(std::log2(most * std::sqrt(depth))));
  const Encoding encoding{is_fp8 ? fp8 : DataType::int8, DataType::float32,
                          varying(scale, shape[axis]), 0, axis};
  return encoding.dequantize(g, g.random_constant(shape, {-most - 1, most, 1}, encoding.type));
}

struct Layer {
  const char* name;
  int64_t channels;
  int64_t filters;
  int64_t kernel = 3;
  int64_t stride = 1;
  int64_t groups = 1;
  Ints image = {9, 8};
  int64_t dilation = 1;
};

Value* convolve(Sketch& g, Value* x, const Layer& layer, const Codes& codes) {
  const Ints shape{layer.filters, layer.channels / layer.groups, layer.kernel, layer.kernel};
  return g.add(
      "Conv",
      {x, coded_weights(g, shape, 0, codes), g.random_constant({layer.filters}, {-1, 1, 0x1p-4})},
      {{"group", layer.groups},
       {"pads", Ints(4, layer.kernel / 2)},
       {"strides", Ints(2, layer.stride)},
       {"dilations", Ints(2, layer.dilation)}});
}

Value* convolve_input(Sketch& g, const Layer& layer, const Codes& codes) {
  const Shape shape{g.batch, layer.channels, layer.image[0], layer.image[1]};
  return convolve(g, coded_input(g, shape, codes), layer, codes);
}

void add_layer_shapes(Cases& cases, const Codes& codes) {
  const Layer layers[] = {
      {"1x1", 64, 136, 1},
      {"1x1_stride_2", 32, 24, 1, 2},
      {"3x3", 48, 64, 3, 1, 1, {15, 14}},
      {"3x3_deep", 144, 32, 3, 2, 1, {5, 5}},
      {"3x3_dilated", 16, 40, 3, 1, 1, {9, 8}, 2},
      {"odd", 13, 27},
      {"stem", 3, 32, 7, 2, 1, {20, 22}},
      {"groups", 18, 21, 3, 1, 3},
      {"depthwise", 80, 80, 3, 1, 80, {4, 61}},
      {"depthwise_stride_2", 24, 24, 3, 2, 24, {6, 47}},
      {"depthwise_5x5", 19, 19, 5, 1, 19, {6, 23}},
      {"depthwise_dilated", 16, 16, 3, 1, 16, {9, 20}, 2},
  };
  for (const Layer& layer : layers) {
    cases.push_back({text("coded_{}_{}", codes.name, layer.name), [=](Sketch& g) {
                       Value* result = g.add("Relu", {convolve_input(g, layer, codes)});
                       return through(g, result, codes.at(0x1p-5));
                     }});
  }
}

void add_epilogues(Cases& cases, const Codes& codes) {
  const auto add = [&](const char* name, const std::function<Value*(Sketch&)>& write) {
    cases.push_back({text("coded_{}_{}", codes.name, name), write});
  };
  const Layer square{"", 32, 32};
  const Encoding output = codes.at(0x1p-4);
  add("residual", [=](Sketch& g) {
    Value* x = coded_input(g, {g.batch, 32, 6, 7}, codes);
    return through(g, g.add("Relu", {g.add("Add", {x, convolve(g, x, square, codes)})}), output);
  });
  add("pair_of_bottlenecks", [=](Sketch& g) {
    const auto layer = [&](Value* x, const Layer& shape) { return convolve(g, x, shape, codes); };
    const Encoding inner = codes.at(codes.type == fp8 ? 1 : 0x1p-3);
    Value* shortcut = coded_input(g, {g.batch, 192, 7, 11}, codes);
    Value* x = coded_input(g, {g.batch, 48, 7, 11}, codes);
    Value* wide =
        through(g, g.add("Relu", {g.add("Add", {layer(x, {"", 48, 192, 1}), shortcut})}), inner);
    Value* narrow = through(g, g.add("Relu", {layer(wide, {"", 192, 48, 1})}), inner);
    return through(g, g.add("Add", {layer(narrow, {"", 48, 192}), wide}), output);
  });
  add("runs_of_16", [=](Sketch& g) {
    const Encoding inner = codes.at(codes.type == fp8 ? 1 : 0x1p-3);
    const auto layer = [&](Value* x, const Layer& shape, Value* shortcut = nullptr) {
      Value* y = convolve(g, x, shape, codes);
      return through(g, g.add("Relu", {shortcut != nullptr ? g.add("Add", {y, shortcut}) : y}),
                     inner);
    };
    Value* shortcut = coded_input(g, {g.batch, 192, 7, 11}, codes);
    Value* x = layer(coded_input(g, {g.batch, 16, 7, 11}, codes), {"", 16, 64});
    x = layer(layer(x, {"", 64, 192, 1}, shortcut), {"", 192, 64, 1});
    return layer(x, {"", 64, 16, 1});
  });
  add("stem_with_pool", [=](Sketch& g) {
    Value* y = through(g, convolve_input(g, {"", 3, 48, 3, 2, 1, {21, 35}}, codes), output);
    const Attributes window{{"kernel_shape", Ints{3, 3}}, {"strides", Ints{2, 2}}};
    return through(g, g.add("MaxPool", {y}, window), output);
  });
  add("rounded_twice", [=](Sketch& g) {
    Value* x = coded_input(g, {g.batch, 32, 6, 7}, codes);
    Value* inner = through(g, convolve(g, x, square, codes), codes.at(0x1p-3));
    return through(g, g.add("Add", {inner, x}), output);
  });
  add("wide_residual", [=](Sketch& g) {
    Value* result = convolve_input(g, square, codes);
    return through(g, g.add("Add", {result, g.input(result->shape, {-1, 1, 0x1p-4})}), output);
  });
  add("clip_per_channel", [=](Sketch& g) {
    Value* low = g.add("Max", {convolve_input(g, square, codes), g.number(-0.25)});
    Encoding encoding = output;
    encoding.scales = varying(0x1p-6, square.filters);
    encoding.axis = 1;
    return through(g, g.add("Min", {low, g.number(1.5)}), encoding);
  });
  add("pool_and_concat", [=](Sketch& g) {
    Value* pooled = g.add("MaxPool", {convolve_input(g, {"", 16, 88}, codes)},
                          {{"kernel_shape", Ints{3, 3}}, {"pads", Ints(4, 1)}});
    Value* other = convolve_input(g, {"", 16, 32, 1}, codes);
    return through(g, g.add("Concat", {other, pooled}, {{"axis", int64_t{1}}}), output);
  });
  add("linear_gelu", [=](Sketch& g) {
    Value* x = coded_input(g, {g.batch, 37, 96}, codes);
    Value* product = g.add("MatMul", {x, coded_weights(g, {96, 200}, 1, codes)});
    return g.add("Gelu", {g.add("Add", {product, g.random_constant({200})})});
  });
  add("alone",
      [=](Sketch& g) { return output.quantize(g, g.input({g.batch, 5, 21}, {-40, 40, 0x1p-5})); });
}

void add_quantized_cases(Cases& cases) {
  for (const Codes& codes : {signed_codes, unsigned_codes, shifted_codes, fp8_codes}) {
    add_layer_shapes(cases, codes);
    add_epilogues(cases, codes);
  }
  cases.push_back({"coded_signed_input", [](Sketch& g) {
                     Value* codes = g.input({g.batch, 16, 5, 5}, {-128, 127, 1}, DataType::int8);
                     Value* x = signed_codes.at(0x1p-6).dequantize(g, codes);
                     return convolve(g, x, {"", 16, 16}, signed_codes);
                   }});
  cases.push_back({"coded_pool_with_negative_scale", [](Sketch& g) {
                     const Encoding encoding = signed_codes.at(-1);
                     Value* codes = g.input({g.batch, 3, 8}, {-128, 127, 1}, DataType::int8);
                     Value* x = encoding.dequantize(g, codes);
                     return encoding.quantize(g,
                                              g.add("MaxPool", {x}, {{"kernel_shape", Ints{2}}}));
                   }});
  cases.push_back({"coded_signed_pool", [](Sketch& g) {
                     Value* codes = g.input({g.batch, 75, 5, 6}, {-128, 127, 1}, DataType::int8);
                     return g.add("MaxPool", {codes},
                                  {{"kernel_shape", Ints{3, 2}}, {"pads", Ints(4, 1)}});
                   }});
}

const Registered<CaseFamily> quantized_cases{add_quantized_cases};

}  // namespace
}  // namespace ingot::test
