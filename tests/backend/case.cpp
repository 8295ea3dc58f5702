#include "backend/case.h"

#include <algorithm>
#include <cmath>
#include <random>

namespace ingot::test {

Tensor random_tensor(DataType type, const Ints& shape, const Draw& draw, std::mt19937& generator) {
  constexpr int64_t special_period = 7;
  std::uniform_real_distribution<double> uniform(draw.low, draw.high);
  Tensor tensor(type, shape);
  for (int64_t i = 0; i < tensor.element_count(); ++i) {
    double value = uniform(generator);
    if (draw.grain != 0) value = std::round(value / draw.grain) * draw.grain;
    if (type == DataType::boolean) value = value > 0 ? 1 : 0;
    if (is_floating(type)) value = half_to_float(float_to_half(static_cast<float>(value)));
    if (!draw.specials.empty() && i % special_period == special_period - 1) {
      value = draw.specials[i / special_period % draw.specials.size()];
    }
    if (draw.blank_run != 0 && i / draw.blank_run % 3 == 1) value = draw.specials.front();
    set_real(tensor, i, value);
  }
  return tensor;
}

Sketch::Sketch(Graph& graph, unsigned seed)
    : NodeBuilder(graph, nullptr, {"case", "Case"}),
      batch(graph.add_symbol("batch")),
      length(graph.add_symbol("length")),
      graph_(graph),
      generator_(seed) {}

Value* Sketch::input(const Shape& shape, const Draw& draw, DataType type) {
  draws.push_back(draw);
  return graph_.add_input(text("input{}", draws.size()), type, shape);
}

Value* Sketch::random_constant(const Ints& shape, const Draw& draw, DataType type) {
  return constant(random_tensor(type, shape, draw, generator_));
}

Value* Sketch::weights(const Ints& shape, int64_t depth, DataType type) {
  const double bound = 3 / std::sqrt(static_cast<double>(depth));
  return random_constant(shape, {-bound, bound}, type);
}

Value* Sketch::reshape(Value* x, const Shape& shape) {
  return add("Reshape", {x, integers(shape)}, {{"allowzero", int64_t{1}}});
}

Value* Sketch::slice(Value* x, int64_t axis, int64_t begin, int64_t end, int64_t step) {
  return add("Slice", {x, integers({begin}), integers({end}), integers({axis}), integers({step})});
}

Value* reals(Sketch& g, std::vector<float> list) {
  return g.constant(borrowed_tensor(DataType::float32, {std::ssize(list)}, list.data()).clone());
}

/// An image as a layer leaves it: with its channels last, and stored as activations are.
Value* layer_output(Sketch& g, int64_t channels, const Dim& height, const Dim& width) {
  return g.add("Conv", {g.input({g.batch, 8, height, width}), g.weights({channels, 8, 1, 1}, 8)});
}

unsigned Case::seed() const {
  unsigned result = 0;
  for (const char letter : name) result = result * 31 + letter;
  return result;
}

const Cases& all_cases() {
  static const Cases cases = [] {
    Cases list;
    for (const CaseFamily add : Registered<CaseFamily>::all()) add(list);
    std::ranges::sort(list, {}, &Case::name);
    return list;
  }();
  return cases;
}

}  // namespace ingot::test
