// Reductions, softmax and norms with element-wise work around them. That no other step remains of
// them is checked in tests/plan/reduction_fusion_test.cpp.
#include "backend/case.h"
#include "ops/expr.h"

namespace ingot::test {
namespace {

Expr layer_norm(Sketch& g, Expr x) {
  const Ints row{x.size(-1).value()};
  return x.apply("LayerNormalization", {g.random_constant(row), g.random_constant(row)});
}

Expr input(Sketch& g, const Shape& shape, const Draw& draw = {}) {
  return {g, g.input(shape, draw)};
}

Expr image(Sketch& g, int64_t channels) {
  return input(g, {g.batch, g.length, 3, channels}).transposed({0, 3, 1, 2});
}

void add_fused_reductions(Cases& cases) {
  const auto add = [&](const std::string& name, const std::function<Value*(Sketch&)>& write) {
    cases.push_back({"reduce_fused_" + name, write, {{1, 1}, {2, 37}, {0, 1}}});
  };
  add("residual_norm", [](Sketch& g) {
    const Expr sum = input(g, {g.batch, g.length, 72}) + input(g, {g.batch, g.length, 72});
    return sum + layer_norm(g, sum).apply("Tanh");
  });
  add("stored_sum", [](Sketch& g) {
    const Expr sum = input(g, {g.batch, g.length, 72}) + input(g, {g.length, 72});
    const Expr normal = layer_norm(g, sum);
    return normal + sum.apply("Softmax");
  });
  add("modulation", [](Sketch& g) {
    const Expr both = input(g, {g.batch, 1, 128});
    const Expr normal = layer_norm(g, input(g, {g.batch, g.length, 64}));
    return normal * (both.sliced(2, 0, 64) + 1) + both.sliced(2, 64, 128);
  });
  add("norm_of_heads", [](Sketch& g) {
    const Expr keys = input(g, {g.batch, g.length, 3, 4, 32}).sliced(2, 1, 2);
    const Expr normal = keys.apply("RMSNormalization", {g.random_constant({32})});
    return normal.reshaped({g.batch, g.length, 4, 32}).transposed({0, 2, 1, 3}) * 0.5;
  });
  add("masked_softmax", [](Sketch& g) {
    const Expr is_seen(g, g.input({g.length, g.length}, {0, 1, 1}, DataType::boolean));
    const Expr scores = input(g, {g.batch, 2, g.length, g.length}, {-4, 4}) * 0.5;
    return is_seen.choose(scores, scores.number(-1e4)).apply("Softmax");
  });
  for (const int64_t axis : {1, 2}) {
    add(text("unit_length_axis_{}", axis), [=](Sketch& g) {
      const Expr x = input(g, {g.batch, g.length, 40});
      return x / ((x * x).reduced("ReduceSum", {axis}).apply("Sqrt") + 0.25);
    });
    add(text("weighted_total_axis_{}", axis), [=](Sketch& g) {
      const Expr terms = input(g, {g.batch, g.length, 24}) * input(g, {g.batch, g.length, 1});
      const Expr total = terms.reduced("ReduceSum", {axis});
      return (total + input(g, total->shape)).apply("Sigmoid");
    });
  }
  cases.push_back({"reduce_total_for_two_heads",
                   [](Sketch& g) -> Value* {
                     const Expr mean = input(g, {g.batch, g.length, 24}).reduced("ReduceMean", {1});
                     const auto head = [&] {
                       const Expr scaled = mean * Expr(g, g.random_constant({24})) + 0.5;
                       return scaled.apply("MatMul", {g.random_constant({24, 8})});
                     };
                     const Expr first = head();
                     return first + head();
                   },
                   {{1, 1}, {2, 37}}});
  add("group_norm", [](Sketch& g) {
    const Expr x = image(g, 40) + input(g, {g.batch, 40, 1, 1});
    const Expr y = x.apply("GroupNormalization", {g.random_constant({40}), g.random_constant({40})},
                           {{"num_groups", int64_t{4}}});
    const Expr shifted = y * input(g, {g.batch, 40, 1, 1}) + input(g, {g.batch, 40, 1, 1});
    return (shifted * shifted.apply("Sigmoid")).transposed({0, 2, 3, 1});
  });
  add("channel_norm", [](Sketch& g) {
    const Expr turned = input(g, {g.batch, 12, g.length, 8}).transposed({0, 2, 3, 1});
    return layer_norm(g, turned).transposed({0, 3, 1, 2}).apply("Relu");
  });
}

const Registered<CaseFamily> fused_reduction_cases{add_fused_reductions};

}  // namespace
}  // namespace ingot::test
