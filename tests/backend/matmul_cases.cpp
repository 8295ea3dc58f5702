// Products of two computed tensors, with the copies and epilogues that they absorb.
#include "backend/case.h"

namespace ingot::test {
namespace {

Value* matmul(Sketch& g, Value* a, Value* b) { return g.add("MatMul", {a, b}); }

/// An input's sizes must be plain symbols, so one of 8 * length is two axes at first.
Value* input_of(Sketch& g, const Shape& shape, DataType type) {
  Shape split;
  for (const Dim& size : shape) {
    split = joined(split, size == g.length * 8 ? Shape{g.length, 8} : Shape{size});
  }
  return g.reshape(g.input(split, {}, type), shape);
}

/// A stack of matrices whose rows, or else whose columns, are contiguous.
Value* matrices(Sketch& g, Shape shape, bool is_transposed, DataType type = DataType::float32) {
  if (!is_transposed) return input_of(g, shape, type);
  Ints order = first_integers(shape.size());
  std::iter_swap(shape.end() - 2, shape.end() - 1);
  std::iter_swap(order.end() - 2, order.end() - 1);
  return g.transpose(input_of(g, shape, type), order);
}

void add_shapes(Cases& cases) {
  using Pair = std::pair<Shape, Shape>;
  using Shapes = std::function<Pair(const Dim& batch, const Dim& length)>;
  const auto add = [&](const char* name, const Shapes& shapes) {
    const auto write = [=](Sketch& g) {
      const auto [left, right] = shapes(g.batch, g.length);
      return matmul(g, g.input(left), g.input(right));
    };
    cases.push_back({text("matmul_{}", name), write, {{1, 1}, {2, 17}, {1, 64}, {2, 200}, {2, 0}}});
  };
  add("rows", [](const Dim& b, const Dim& n) { return Pair{{b, n, 24}, {b, 24, 70}}; });
  add("depth", [](const Dim& b, const Dim& n) { return Pair{{b, 7, n}, {b, n, 9}}; });
  add("columns", [](const Dim& b, const Dim& n) { return Pair{{b, 5, 33}, {33, n}}; });
  add("broadcast", [](const Dim& b, const Dim& n) { return Pair{{b, 1, 4, n}, {3, n, 5}}; });
  add("five_axes", [](const Dim& b, const Dim& n) { return Pair{{b, 1, 2, 3, n}, {2, 1, n, 4}}; });
  add("six_axes",
      [](const Dim& b, const Dim& n) { return Pair{{b, 1, 2, 1, 3, n}, {2, 1, 3, n, 4}}; });
  add("vector_left", [](const Dim& b, const Dim& n) { return Pair{{n}, {b, n, 20}}; });
  add("vector_right", [](const Dim& b, const Dim& n) { return Pair{{b, 20, n}, {n}}; });
  cases.push_back({"matmul_transposed", [](Sketch& g) {
                     return matmul(g, matrices(g, {g.batch, 19, 40}, true),
                                   matrices(g, {g.batch, 40, 67}, true));
                   }});
}

/// In a 16-bit type, so that no conversion hides the operands' layouts.
void add_orientations(Cases& cases) {
  struct Problem {
    const char* name;
    int64_t rows;
    int64_t columns;
    bool is_left_transposed;
    bool is_right_transposed;
    DataType type = DataType::float16;
  };
  const Problem problems[] = {
      {"aligned", 136, 152, false, false},
      {"aligned_transposed", 136, 152, true, true},
      {"aligned_bfloat16", 40, 48, true, false, DataType::bfloat16},
      {"even", 34, 20, true, false},
      {"odd", 33, 35, true, false},
      {"one_row", 1, 72, false, true},
      {"one_column", 72, 1, true, false},
  };
  for (const Problem& problem : problems) {
    const auto write = [=](Sketch& g) {
      const Dim depth = g.length * 8;
      return matmul(
          g, matrices(g, {g.batch, problem.rows, depth}, problem.is_left_transposed, problem.type),
          matrices(g, {g.batch, depth, problem.columns}, problem.is_right_transposed,
                   problem.type));
    };
    cases.push_back({text("matmul_{}", problem.name), write, {{2, 3}, {1, 53}, {1, 0}}});
  }
}

Value* heads(Sketch& g, const Dim& length, int64_t width) {
  Value* x = g.input({g.batch, length, 3, width}, {}, DataType::float16);
  return g.reshape(g.transpose(x, {0, 2, 1, 3}), {g.batch * 3, length, width});
}

void add_fusions(Cases& cases) {
  const Cases added{
      {"matmul_heads_with_mask",
       [](Sketch& g) {
         Value* scores =
             matmul(g, heads(g, 40, 16), g.transpose(heads(g, g.length, 16), {0, 2, 1}));
         return g.add("Add", {g.reshape(scores, {g.batch, 3, 40, g.length}),
                              g.input({g.batch, 1, 1, g.length}, {}, DataType::float16)});
       },
       {{2, 72}, {1, 13}}},
      {"matmul_heads_joined",
       [](Sketch& g) {
         Value* y = matmul(g, heads(g, 40, 24), heads(g, 24, 40));
         return g.transpose(g.reshape(y, {g.batch, 3, 40, 40}), {0, 2, 1, 3});
       },
       {{2, 1}, {40, 1}}},
      {"matmul_transposed_result",
       [](Sketch& g) {
         Value* y = matmul(g, g.input({g.batch, 20, 12}), g.input({g.batch, 12, 30}));
         return g.add("Add", {g.add("Relu", {g.transpose(y, {0, 2, 1})}), g.input({30, 1})});
       }},
      {"matmul_constant_left",
       [](Sketch& g) {
         Value* y = matmul(g, g.weights({24, 800}, 800), g.input({g.batch, 800, 16}));
         return g.add("Add", {g.add("Gelu", {y}), matrices(g, {g.batch, 24, 16}, true)});
       }},
      {"matmul_constant_stack",
       [](Sketch& g) {
         return matmul(g, g.input({g.batch, 4, 1, 12}), g.weights({4, 12, 10}, 12));
       }},
      {"matmul_token_mixing",
       [](Sketch& g) {
         Value* x = g.input({g.batch, 20, 64}, {}, DataType::float16);
         Value* wide = matmul(g, g.transpose(x, {0, 2, 1}), g.weights({20, 40}, 20, x->type));
         Value* y = matmul(g, g.add("Relu", {wide}), g.weights({40, 20}, 40, x->type));
         return g.add("Add", {x, g.transpose(y, {0, 2, 1})});
       }},
      {"matmul_every_other",
       [](Sketch& g) {
         Value* a = g.slice(g.input({g.batch, 9, 20}, {}, DataType::float16), 2, 19, 0, -2);
         return matmul(g, a, g.input({10, 6}, {}, DataType::float16));
       }},
  };
  cases.insert(cases.end(), added.begin(), added.end());
}

const Registered<CaseFamily> matmul_cases{add_shapes, add_orientations, add_fusions};

}  // namespace
}  // namespace ingot::test
