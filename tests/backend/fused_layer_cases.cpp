// Runs of layers that a GPU can compute in one kernel: stems, separable blocks, pairs of GEMMs, and
// a norm or element-wise work with the GEMM after it.
#include "backend/case.h"

namespace ingot::test {
namespace {

struct Window {
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  /// By default, half the window on each side.
  Ints pads = {};

  Attributes attributes() const {
    return {{"kernel_shape", Ints(2, kernel)},
            {"strides", Ints(2, stride)},
            {"dilations", Ints(2, dilation)},
            {"pads", pads.empty() ? Ints(4, kernel / 2 * dilation) : pads}};
  }
};

/// Its sums are small beside its bias, so that rounding does not build up over several layers.
Value* convolve(Sketch& g, Value* x, int64_t filters, const Window& window = {},
                int64_t groups = 1) {
  const Ints shape{filters, x->shape[1].value() / groups, window.kernel, window.kernel};
  Attributes attributes = window.attributes();
  attributes["group"] = groups;
  return g.add("Conv",
               {x, g.weights(shape, 2 * product(shape) / filters), g.random_constant({filters})},
               attributes);
}

Value* relu(Sketch& g, Value* x) { return g.add("Relu", {x}); }

struct Separable {
  const char* name;
  /// 0 leaves the expansion or the projection out.
  int64_t input_channels;
  int64_t channels;
  int64_t filters;
  Window window;
};

void add_separable_blocks(Cases& cases) {
  const Separable blocks[] = {
      {"residual", 24, 144, 24, {3}},
      {"stride_2", 16, 96, 40, {3, 2}},
      {"deep", 72, 296, 72, {3}},
      {"5x5_without_projection", 40, 72, 0, {5, 2}},
      {"without_expansion", 0, 168, 16, {3}},
      {"one_chunk_uneven_pads", 0, 32, 48, {3, 2, 1, {0, 2, 1, 4}}},
      {"dilated", 8, 48, 8, {3, 1, 2}},
  };
  for (const Separable& block : blocks) {
    const auto write = [=](Sketch& g) {
      const bool expands = block.input_channels > 0;
      Value* x = layer_output(g, expands ? block.input_channels : block.channels, 9, g.length);
      // A second reader keeps the layer that made `x` out of the fused step.
      Value* shortcut = g.add("ReduceMax", {x});
      Value* y = expands ? relu(g, convolve(g, x, block.channels)) : x;
      y = g.add("HardSwish", {convolve(g, y, block.channels, block.window, block.channels)});
      if (block.filters > 0) y = convolve(g, y, block.filters);
      if (y->shape == x->shape) y = g.add("Add", {y, x});
      return g.add("Add", {g.add("MaxPool", {y}, Window{}.attributes()), shortcut});
    };
    cases.push_back({text("separable_{}", block.name), write, {{1, 17}, {2, 3}}});
  }
}

/// A layer follows, as a pool that is an output has the graph's type.
Value* max_pool(Sketch& g, Value* x, const Window& window, bool rounds_up = false) {
  Attributes attributes = window.attributes();
  attributes["ceil_mode"] = int64_t{rounds_up ? 1 : 0};
  return convolve(g, g.add("MaxPool", {x}, attributes), 8);
}

void add_stems(Cases& cases) {
  const std::vector<SymbolValues> sizes{{1, 70}, {2, 9}, {0, 9}};
  cases.push_back({"stem_with_pool",
                   [](Sketch& g) {
                     Value* x = g.input({g.batch, 3, 39, g.length});
                     return max_pool(g, relu(g, convolve(g, x, 64, {7, 2})), {3, 2});
                   },
                   sizes});
  cases.push_back({"stem_with_pool_that_rounds_up",
                   [](Sketch& g) {
                     Value* y = convolve(g, g.input({g.batch, 1, 21, g.length}), 24, {3});
                     return max_pool(g, y, {2, 2, 1, Ints(4, 0)}, true);
                   },
                   sizes});
  cases.push_back({"stem_of_patches",
                   [](Sketch& g) {
                     return convolve(g, g.input({g.batch, 3, 20, g.length}), 96,
                                     {4, 4, 1, Ints(4, 0)});
                   },
                   sizes});
  for (const bool has_pool : {false, true}) {
    const auto write = [=](Sketch& g) {
      Value* bytes = g.input({g.batch, 11, g.length, 3}, {0, 255, 1}, DataType::uint8);
      Value* x = g.add("Sub", {g.cast(bytes, DataType::float32), reals(g, {120, 128, 100})});
      x = g.transpose(g.add("Div", {x, reals(g, {64, 128, 256})}), {0, 3, 1, 2});
      Value* y = convolve(g, x, 40, {3, 2});
      return has_pool ? max_pool(g, y, {3, 2}) : y;
    };
    cases.push_back({text("stem_of_bytes{}", has_pool ? "_with_pool" : ""), write, sizes});
  }
}

Value* linear(Sketch& g, Value* x, int64_t filters) {
  const int64_t channels = x->shape.back().value();
  Value* y = g.add("MatMul", {x, g.weights({channels, filters}, channels)});
  return g.add("Add", {y, g.random_constant({filters})});
}

void add_norms_before_layers(Cases& cases) {
  struct Norm {
    const char* name;
    int64_t channels;
    int64_t filters;
    Draw rows;
    double largest_scale = 1;
    bool is_centered = true;
  };
  const Norm norms[] = {
      {"layer_norm", 192, 200, {}},
      {"result_read_twice", 168, 40, {}},
      {"large_mean", 128, 64, {96, 104}},
      {"equal_values", 64, 32, {.specials = {7}, .blank_run = 64}},
      {"tiny_scale", 64, 32, {}, 0x1p-13},
      {"rms_norm", 72, 136, {}, 1, false},
  };
  for (const Norm& norm : norms) {
    const auto write = [=](Sketch& g) {
      const DataType type = DataType::float16;
      const auto list = [&](double most) {
        return g.random_constant({norm.channels}, {-most, most}, type);
      };
      std::vector<Value*> inputs{g.input({g.batch, g.length, norm.channels}, norm.rows, type),
                                 list(norm.largest_scale)};
      if (norm.is_centered) inputs.push_back(list(norm.largest_scale));
      Value* x = g.add(norm.is_centered ? "LayerNormalization" : "RMSNormalization", inputs,
                       {{"epsilon", 1e-12F}});
      Value* y =
          g.add("MatMul", {x, g.weights({norm.channels, norm.filters}, norm.channels, type)});
      if (norm.name != std::string_view("result_read_twice")) return y;
      return g.add("Concat", {g.add("Softmax", {y}), x}, {{"axis", int64_t{2}}});
    };
    cases.push_back({text("norm_before_layer_{}", norm.name), write, {{1, 1}, {2, 77}}});
  }
}

void add_pairs(Cases& cases) {
  for (const int64_t channels : {40, 192}) {
    const auto write = [=](Sketch& g) {
      // Small logits, since a softmax magnifies the rounding of large ones to FP16.
      Value* x = linear(g, g.input({g.batch, g.length, 8}), channels);
      x = g.add("Softmax", {g.add("Mul", {x, g.number(0.25)})});
      x = g.add("Mul", {x, g.number(static_cast<double>(channels) / 2)});
      Value* wide = g.add("Gelu", {linear(g, x, round_up(4 * channels, 64))});
      return g.add("Add", {linear(g, wide, channels), x});
    };
    cases.push_back({text("pair_mlp_{}", channels), write, {{1, 1}, {3, 91}}});
  }
  cases.push_back({"pair_of_bottlenecks",
                   [](Sketch& g) {
                     Value* shortcut = layer_output(g, 320, 7, g.length);
                     Value* y = relu(g, convolve(g, shortcut, 64));
                     Value* wide = relu(g, g.add("Add", {convolve(g, y, 320), shortcut}));
                     y = relu(g, convolve(g, wide, 72));
                     return g.add("Add", {convolve(g, y, 320, {3}), wide});
                   },
                   {{1, 1}, {2, 15}}});
}

void add_prologues(Cases& cases) {
  // The longest has more tiles than a GPU has multiprocessors.
  const std::vector<SymbolValues> sizes{{1, 1}, {2, 19}, {1, 4000}};
  cases.push_back({"prologue_of_part",
                   [](Sketch& g) {
                     Value* whole = layer_output(g, 96, 7, g.length);
                     Value* x = g.slice(whole, 1, 8, 80);
                     x = g.add("Mul", {g.random_constant({72, 1, 1}), x});
                     x = relu(g, g.add("Add", {x, g.random_constant({72, 1, 1})}));
                     return convolve(g, x, 40);
                   },
                   sizes});
  cases.push_back({"prologue_of_gates",
                   [](Sketch& g) {
                     Value* x = layer_output(g, 448, 5, g.length);
                     Value* gates = g.input({g.batch, 448, 1, 1});
                     return relu(g, convolve(g, g.add("Mul", {x, gates}), 200));
                   },
                   {{1, 1}, {3, 19}}});
}

const Registered<CaseFamily> fused_layer_cases{add_prologues, add_separable_blocks, add_stems,
                                               add_norms_before_layers, add_pairs};

}  // namespace
}  // namespace ingot::test
