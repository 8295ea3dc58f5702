// Concats whose parts are written in place.
#include "backend/case.h"

namespace ingot::test {
namespace {

Value* conv(Sketch& g, Value* x, int64_t filters, int64_t kernel = 3, int64_t groups = 1) {
  const int64_t channels = x->shape[1].value() / groups;
  return g.add("Conv",
               {x, g.weights({filters, channels, kernel, kernel}, channels * kernel * kernel)},
               {{"pads", Ints(4, kernel / 2)}, {"group", groups}});
}

Value* join(Sketch& g, const std::vector<Value*>& parts, int64_t axis = 1) {
  return g.add("Concat", parts, {{"axis", axis}});
}

Value* dense_block(Sketch& g) {
  std::vector<Value*> parts{
      g.add("MaxPool", {g.input({g.batch, 16, 10, 10})}, {{"kernel_shape", Ints{2, 2}}})};
  for (int layer = 0; layer < 3; ++layer)
    parts.push_back(conv(g, g.add("Relu", {join(g, parts)}), 8));
  return conv(g, join(g, parts), 8, 1);
}

/// As YOLO's blocks, whose pools and resizing read parts of a Concat.
Value* rejoined_halves_and_pools(Sketch& g) {
  Value* split = conv(g, g.input({g.batch, 8, 7, 9}), 32, 1);
  Value* half = g.slice(split, 1, 16, 32);
  const Attributes window{{"kernel_shape", Ints{3, 3}}, {"pads", Ints(4, 1)}};
  Value* pooled = g.add("MaxPool", {half}, window);
  Value* joined =
      join(g, {pooled, g.slice(split, 1, 0, 16), half, g.add("MaxPool", {pooled}, window)});
  Value* doubled = g.add("Resize", {pooled, nullptr, reals(g, {1, 1, 2, 2})});
  const Attributes halving{{"kernel_shape", Ints{2, 2}}, {"strides", Ints{2, 2}}};
  return g.add("Add", {conv(g, joined, 16, 1), g.add("AveragePool", {doubled}, halving)});
}

Value* parts_read_elsewhere(Sketch& g) {
  Value* first = conv(g, g.input({g.batch, 8, 7, 9}), 32, 1);
  Value* half = g.slice(first, 1, 16, 32);
  Value* residual = g.add("Add", {conv(g, half, 16), half});
  Value* depthwise = conv(g, residual, 16, 3, 16);
  return conv(
      g,
      join(g, {first, residual, depthwise, g.add("Tanh", {g.add("Add", {depthwise, residual})})}),
      8, 1);
}

Value* repeated_and_reordered_parts(Sketch& g) {
  Value* x = g.input({g.batch, 8, 5, 5});
  Value* a = conv(g, x, 8);
  Value* b = conv(g, x, 8);
  return conv(g, join(g, {conv(g, join(g, {b, a}), 8), a, b, a}), 8, 1);
}

Value* along_another_axis(Sketch& g) {
  Value* x = g.input({g.batch, 8, 8, 8});
  return conv(g, join(g, {conv(g, x, 8), conv(g, x, 8)}, 2), 8, 1);
}

Value* shuffled_halves(Sketch& g) {
  Value* x = conv(g, g.input({g.batch, 8, 5, 6}), 38, 1);
  Value* joined = join(g, {g.slice(x, 1, 0, 19), conv(g, g.slice(x, 1, 19, 38), 19, 1)});
  Value* shuffled = g.transpose(g.reshape(joined, {g.batch, 2, 19, 5, 6}), {0, 2, 1, 3, 4});
  return conv(g, g.reshape(shuffled, {g.batch, 38, 5, 6}), 8, 1);
}

/// Each kind of kernel that can share a concurrent group follows another in one.
Value* branches(Sketch& g) {
  Value* x = conv(g, g.input({g.batch, 8, 9, 7}), 32, 1);
  Value* deep = conv(g, conv(g, x, 16, 1), 32);
  Value* shortcut = conv(g, x, 32, 1);
  Value* sum = g.add("Relu", {g.add("Add", {deep, shortcut})});
  Value* pooled = g.add("MaxPool", {sum}, {{"kernel_shape", Ints{3, 3}}, {"pads", Ints(4, 1)}});
  return conv(g,
              join(g, {conv(g, sum, 8, 1), conv(g, sum, 32), conv(g, sum, 32, 3, 32),
                       conv(g, pooled, 8, 1), g.add("Tanh", {x})}),
              8, 1);
}

void add_join_cases(Cases& cases) {
  cases.push_back({"join_dense_block", dense_block});
  cases.push_back({"join_parts_read_elsewhere", parts_read_elsewhere});
  cases.push_back({"join_repeated_and_reordered_parts", repeated_and_reordered_parts});
  cases.push_back({"join_along_another_axis", along_another_axis});
  cases.push_back({"join_shuffled_halves", shuffled_halves});
  cases.push_back({"join_rejoined_halves_and_pools", rejoined_halves_and_pools});
  cases.push_back({"join_branches", branches});
}

const Registered<CaseFamily> join_cases{add_join_cases};

}  // namespace
}  // namespace ingot::test
