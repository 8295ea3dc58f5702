// Element-wise work and copies that fuse across views, joins and layers.
#include "backend/case.h"
#include "ops/expr.h"

namespace ingot::test {
namespace {

/// Stored as activations are, [batch, height, width, channels].
Expr pixels_of(Sketch& g, int64_t channels, const Dim& height, const Dim& width) {
  return Expr(g, layer_output(g, channels, height, width)).transposed({0, 2, 3, 1});
}

Expr linear(Sketch& g, Expr x, int64_t filters) {
  const int64_t k_size = x.size(-1).value();
  return matmul(x, {g, g.weights({k_size, filters}, k_size)});
}

/// Keeps what comes before it from writing the graph's output in FP32.
Expr summed(Expr x) { return x.reduced("ReduceMax", {0}); }

Expr rolled(Expr x, int64_t axis, int64_t by) {
  return x.sliced(axis, by, x.size(axis)).joined(axis, {x.sliced(axis, 0, by)});
}

Expr in_windows(Expr x, int64_t side) {
  const int64_t count = x.size(1).value() / side;
  return x.reshaped({x.size(0), count, side, count, side, x.size(3)})
      .transposed({0, 1, 3, 2, 4, 5})
      .reshaped({x.size(0) * count * count, side * side, x.size(3)});
}

void add_view_cases(Cases& cases) {
  cases.push_back(
      {"fused_across_reshape_and_transpose", [](Sketch& g) -> Value* {
         const Expr x = Expr(g, g.input({g.batch, 6, 40})).apply("Tanh");
         const Expr y =
             x.reshaped({g.batch, 6, 5, 8}).transposed({0, 2, 1, 3}).reshaped({g.batch, 30, 8});
         return y * Expr(g, g.input({30, 1}));
       }});
  cases.push_back({"fused_halves_of_one_result",
                   [](Sketch& g) -> Value* {
                     const Expr x = Expr(g, g.input({g.batch, g.length, 32})).apply("Sin");
                     return x.sliced(2, 0, 16) * x.sliced(2, 31, 15, -1).apply("Sigmoid");
                   },
                   {{1, 1}, {2, 5}, {2, 0}}});
  cases.push_back({"fused_broadcast_of_a_small_result", [](Sketch& g) -> Value* {
                     return Expr(g, g.input({g.batch, 7, 24})) *
                            (Expr(g, g.input({g.batch, 1, 24})) + 1);
                   }});
  cases.push_back({"fused_rows_that_do_not_line_up", [](Sketch& g) -> Value* {
                     const Expr x =
                         Expr(g, g.input({g.batch, 6, 10})).transposed({0, 2, 1}).apply("Exp");
                     return x.reshaped({g.batch, 4, 15}).transposed({0, 2, 1}).apply("Neg");
                   }});
  cases.push_back({"fused_two_results", [](Sketch& g) -> Value* {
                     const Expr sum =
                         Expr(g, g.input({g.batch, 5, 16})) + Expr(g, g.input({5, 16}));
                     return sum.apply("CumSum", {g.integers({1})}) +
                            sum.apply("Tanh").apply("CumSum", {g.integers({2})});
                   }});
  cases.push_back({"fused_siblings", [](Sketch& g) -> Value* {
                     const Expr x(g, g.input({g.batch, 5, 16}));
                     const Expr sine = x.apply("Sin");
                     const Expr cosine = x.apply("Cos");
                     return sine.apply("CumSum", {g.integers({1})}) +
                            cosine.apply("CumSum", {g.integers({2})});
                   }});
  for (const auto& [rows, columns] : {std::pair{16, 40}, {7, 19}, {24, 3}, {6, 264}}) {
    cases.push_back({text("fused_transpose_{}x{}", rows, columns), [=](Sketch& g) -> Value* {
                       const Expr x(g, g.input({g.batch, columns, rows}, {}, DataType::float16));
                       return x.transposed({0, 2, 1}) +
                              Expr(g, g.input({rows, columns}, {}, DataType::float16));
                     }});
  }
}

void add_tree_cases(Cases& cases) {
  cases.push_back({"fused_roll_into_windows", [](Sketch& g) -> Value* {
                     return linear(
                         g, in_windows(rolled(rolled(pixels_of(g, 16, 6, 6), 1, 1), 2, 2), 3), 8);
                   }});
  cases.push_back({"fused_pad_and_roll",
                   [](Sketch& g) -> Value* {
                     const Expr x =
                         pixels_of(g, 8, 3, g.length).padded(1, 1, 2, 0.5).padded(2, 2, 0);
                     return rolled(x, 2, 1).apply("Tanh");
                   },
                   {{1, 1}, {2, 5}, {0, 3}}});
  cases.push_back({"fused_concat_of_odd_parts",
                   [](Sketch& g) -> Value* {
                     const Expr x(g, g.input({g.batch, 4, g.length}));
                     const Expr y(g, g.input({g.batch, 4, 3}));
                     return x.apply("Exp").joined(2, {y.apply("Neg"), x});
                   },
                   {{1, 1}, {2, 6}, {2, 0}}});
  cases.push_back({"fused_interleaving", [](Sketch& g) -> Value* {
                     const Expr x(g, g.input({g.batch, 3, 16}));
                     const Expr even = x.sliced(2, 0, 16, 2).unsqueezed({3});
                     const Expr odd = x.sliced(2, 1, 16, 2).unsqueezed({3});
                     return odd.apply("Neg").joined(3, {even}).reshaped(x->shape) * x;
                   }});
  cases.push_back({"fused_gather_of_a_concat", [](Sketch& g) -> Value* {
                     const Expr table =
                         Expr(g, g.input({5, 16})).apply("Exp").joined(0, {g.input({2, 16})});
                     return table.gathered(g.input({g.batch, 4}, {-7, 6, 1}, DataType::int64));
                   }});
  cases.push_back(
      {"fused_transposed_gather", [](Sketch& g) -> Value* {
         const Expr indices(g, g.random_constant({1, 72, 64}, {-9, 8, 1}, DataType::int64));
         const Expr picked = Expr(g, g.input({g.batch, 72, 9}))
                                 .apply("GatherElements", {indices.expanded({g.batch, 72, 64})},
                                        {{"axis", int64_t{2}}});
         return picked.transposed({0, 2, 1});
       }});
  cases.push_back({"fused_short_rows_with_lists", [](Sketch& g) -> Value* {
                     const Expr x(g, g.input({g.batch, 1100, 3}));
                     const Expr centred = x - Expr(g, g.input({3}));
                     return centred * Expr(g, g.input({g.batch, 1, 1})) +
                            Expr(g, g.random_constant({3}));
                   }});
  cases.push_back({"fused_integers", [](Sketch& g) -> Value* {
                     const Expr x(g, g.input({g.batch, 6}, {-1e12, 1e12, 1}, DataType::int64));
                     return rolled(x, 1, 2).transposed({1, 0}).reshaped({g.batch * 6});
                   }});
}

void add_epilogue_cases(Cases& cases) {
  cases.push_back({"fused_layer_with_bias_per_image",
                   [](Sketch& g) -> Value* {
                     const Expr x(g, layer_output(g, 32, 5, g.length));
                     return summed((x + Expr(g, g.input({g.batch, 32, 1, 1}))).apply("Tanh"));
                   },
                   {{1, 1}, {3, 7}}});
  cases.push_back({"fused_layer_with_mask_per_row", [](Sketch& g) -> Value* {
                     return linear(g, {g, g.input({g.batch, 9, 16})}, 24) *
                            Expr(g, g.input({g.batch, 9, 1}));
                   }});
  cases.push_back(
      {"fused_layer_with_residual_behind_a_reshape", [](Sketch& g) -> Value* {
         const Expr y =
             linear(g, {g, g.input({g.batch, 12, 16})}, 32).reshaped({g.batch, 3, 4, 32});
         return y + Expr(g, g.input({g.batch, 3, 4, 48})).sliced(3, 8, 40);
       }});
  cases.push_back({"fused_layer_into_windows", [](Sketch& g) -> Value* {
                     return linear(g, in_windows(pixels_of(g, 32, 4, 4), 2), 8);
                   }});
  cases.push_back({"fused_layer_into_heads",
                   [](Sketch& g) -> Value* {
                     const Expr y = linear(g, {g, g.input({g.batch, g.length, 16})}, 48);
                     return y.reshaped({g.batch, g.length, 3, 16}).transposed({0, 2, 1, 3});
                   },
                   {{1, 1}, {2, 37}, {0, 2}}});
  cases.push_back({"fused_layer_behind_a_token", [](Sketch& g) -> Value* {
                     const Expr y = linear(g, {g, g.input({g.batch, 9, 16})}, 32);
                     return linear(g, Expr(g, g.input({g.batch, 1, 32})).joined(1, {y}), 8);
                   }});
  cases.push_back({"fused_softmax_written_in_place", [](Sketch& g) -> Value* {
                     const Expr x = Expr(g, g.input({g.batch, 16})).apply("Softmax");
                     return x.joined(0, {Expr(g, g.input({3, 16})).apply("Softmax")});
                   }});
}

void add_bypass_cases(Cases& cases) {
  // As in CSPDarknet, the residual is the second half of a layer's channels.
  cases.push_back(
      {"fused_residual_from_a_split", [](Sketch& g) -> Value* {
         const Expr half = Expr(g, layer_output(g, 32, 5, 6)).sliced(1, 16, 32);
         const Expr y =
             half.apply("Conv", {g.weights({16, 16, 3, 3}, 144)}, {{"pads", Ints(4, 1)}});
         return (y.apply("LeakyRelu") + half).apply("Conv", {g.weights({8, 16, 1, 1}, 16)});
       }});
  // One step writes both halves of the first Concat, and the next reads only one of them.
  cases.push_back({"fused_siblings_with_a_reader_of_one", [](Sketch& g) -> Value* {
                     const Expr x{g, g.input({33, 33})};
                     const Expr gate = x.apply("Sigmoid");
                     const Expr first = gate.joined(0, {x});
                     const Expr second = gate.apply("Tanh").joined(0, {x});
                     return first.apply("MatMul", {second.with_last_axes_swapped()});
                   }});
  for (const int64_t filters : {26, 52}) {
    cases.push_back({text("fused_layers_of_{}_side_by_side", filters), [=](Sketch& g) -> Value* {
                       const Expr x{g, g.input({g.batch, 9, 16})};
                       const Expr residual{g, g.input({g.batch, 9, 2 * filters})};
                       const Expr first =
                           linear(g, x, filters) + residual.sliced(2, filters, 2 * filters);
                       return first.joined(2, {linear(g, x.apply("Neg"), filters)});
                     }});
  }
  // As a reflecting Pad is imported.
  cases.push_back({"fused_gathers_between_layers", [](Sketch& g) -> Value* {
                     const Expr padded = Expr(g, layer_output(g, 16, 3, 4))
                                             .gathered(g.integers({1, 0, 1, 2, 1}), 2)
                                             .gathered(g.integers({1, 0, 1, 2, 3, 2}), 3);
                     return padded.apply("Conv", {g.weights({8, 16, 3, 3}, 144)});
                   }});
  cases.push_back({"fused_layer_with_a_slice_as_residual", [](Sketch& g) -> Value* {
                     const Expr both = linear(g, {g, g.input({g.batch, 9, 16})}, 64);
                     return linear(g, both.sliced(2, 0, 32), 32) + both.sliced(2, 32, 64);
                   }});
  // As torch.nn.MultiheadAttention exports it, with the batch and the heads in one axis on the way.
  cases.push_back({"fused_attention_with_tokens_first", [](Sketch& g) -> Value* {
                     const Expr all = linear(g, {g, g.input({11, g.batch, 16})}, 96);
                     const auto heads = [&](int64_t part) {
                       return all.sliced(2, 32 * part, 32 * part + 32)
                           .reshaped({11, g.batch * 2, 16})
                           .transposed({1, 0, 2})
                           .reshaped({g.batch, 2, 11, 16});
                     };
                     const Expr y = heads(0).apply("ingot.Attention",
                                                   {heads(1).with_last_axes_swapped(), heads(2)},
                                                   {{"scale", 0.125F}});
                     return linear(g, y.transposed({2, 0, 1, 3}).reshaped({g.batch * 11, 32}), 8);
                   }});
}

const Registered<CaseFamily> fusion_cases{add_bypass_cases, add_view_cases, add_tree_cases,
                                          add_epilogue_cases};

}  // namespace
}  // namespace ingot::test
