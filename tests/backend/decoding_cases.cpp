// What a decoder does for one token: attention over a long cache, and GEMVs with their neighbours.
#include "backend/case.h"
#include "ops/expr.h"
#include "ops/nn/attention.h"
#include "ops/quant/block_matmul.h"

namespace ingot::test {
namespace {

struct Heads {
  int64_t size;
  int64_t of_queries;
  int64_t of_keys;
};

/// The length is that of the cache.
Value* attend_once(Sketch& g, Heads heads, AttentionSettings settings, const Values& others = {}) {
  Values inputs{g.input({g.batch, heads.of_queries, 1, heads.size}, {-2, 2}),
                g.transpose(g.input({g.batch, heads.of_keys, g.length, heads.size}), {0, 1, 3, 2}),
                g.input({g.batch, heads.of_keys, g.length, heads.size})};
  settings.scale = 0.25;
  return g.add("ingot.Attention", joined(inputs, others), settings.attributes());
}

void add_attentions(Cases& cases) {
  const auto add = [&](const char* name, const std::function<Value*(Sketch&)>& write) {
    cases.push_back({text("decoding_attention_{}", name),
                     write,
                     {{1, 1}, {2, 129}, {1, 0}, {1, 257}, {3, 700}, {1, 4500}}});
  };
  add("grouped", [](Sketch& g) { return attend_once(g, {64, 8, 2}, {}); });
  add("three_heads_of_80", [](Sketch& g) { return attend_once(g, {80, 6, 1}, {}); });
  add("masked", [](Sketch& g) {
    const Draw padding{0, 0, 0, {-infinity}, 300};
    return attend_once(g, {128, 2, 2}, {.zeroes_nan_rows = true, .softcap = 5},
                       {g.input({g.batch, 1, 1, g.length}, padding)});
  });
  add("in_a_window", [](Sketch& g) {
    const auto lengths = [&] { return g.input({g.batch}, {0, 800, 1}, DataType::int64); };
    return attend_once(g, {32, 4, 2},
                       {.zeroes_nan_rows = true, .left_window = 600, .right_window = 0},
                       {nullptr, nullptr, lengths(), lengths()});
  });
}

using Layer = std::function<Expr(Sketch&, Expr, int64_t filters)>;

Expr whole_layer(Sketch& g, Expr x, int64_t filters) {
  const int64_t channels = x.size(-1).value();
  return x.apply("MatMul", {g.weights({channels, filters}, channels)});
}

Expr block_layer(Sketch& g, Expr x, int64_t filters) {
  const BlockQuantization format{x.size(-1).value(), 4, 32};
  const double unit = 1.0 / 256;
  return x.apply(BlockQuantizedMatMul::op_type,
                 {g.random_constant({filters, format.code_bytes()}, {0, 255, 1}, DataType::uint8),
                  g.random_constant({filters, format.blocks()}, {unit, 2 * unit, unit})},
                 format.attributes());
}

void add_feed_forwards(Cases& cases) {
  const std::vector<SymbolValues> sizes{{1, 1}, {2, 1}, {1, 3}, {1, 9}, {2, 20}};
  const std::pair<const char*, Layer> layers[] = {{"whole", whole_layer}, {"blocks", block_layer}};
  for (const auto& [name, layer] : layers) {
    const auto stream = [layer = layer](Sketch& g, int64_t width) {
      return layer(g, Expr(g, g.input({g.batch, g.length, 256})), width);
    };
    const auto gated = [=, layer = layer](Sketch& g) -> Value* {
      const Expr x = stream(g, 512);
      const Expr normed = x.apply("RMSNormalization", {g.random_constant({512})});
      const Expr gate = layer(g, normed, 328).apply("Sigmoid");
      return x + layer(g, gate * layer(g, normed, 328), 512);
    };
    const auto centered = [=, layer = layer](Sketch& g) -> Value* {
      const Values lists{g.random_constant({2600}), g.random_constant({2600})};
      return layer(g, (stream(g, 2600) + 1).apply("LayerNormalization", lists), 50);
    };
    cases.push_back({text("decoding_gated_{}", name), gated, sizes});
    cases.push_back({text("decoding_layer_norm_{}", name), centered, sizes});
  }
}

const Registered<CaseFamily> decoding_cases{add_attentions, add_feed_forwards};

}  // namespace
}  // namespace ingot::test
