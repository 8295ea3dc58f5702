// The one list of small graphs that every back end must get right.
#pragma once

#include <functional>
#include <limits>
#include <random>

#include "core/registry.h"
#include "ops/node_builder.h"

namespace ingot::test {

/// The values that a random tensor takes. They are exact in FP16, so storing them loses nothing.
struct Draw {
  double low = -1;
  double high = 1;
  /// If not 0, the values are multiples of this.
  double grain = 0;
  /// Every seventh element takes the next of these instead.
  std::vector<double> specials;
  /// If not 0, every third run of this many elements is all the first special.
  int64_t blank_run = 0;
};

Tensor random_tensor(DataType type, const Ints& shape, const Draw& draw, std::mt19937& generator);

/// A case's graph while it is being written.
class Sketch : public NodeBuilder {
 public:
  Sketch(Graph& graph, unsigned seed);

  Value* input(const Shape& shape, const Draw& draw = {}, DataType type = DataType::float32);
  Value* random_constant(const Ints& shape, const Draw& draw = {},
                         DataType type = DataType::float32);
  /// Scaled so that a sum of `depth` products is of order 1.
  Value* weights(const Ints& shape, int64_t depth, DataType type = DataType::float32);
  Value* number(double value) { return scalar(DataType::float32, value); }
  Value* cast(Value* x, DataType type) {
    return add("Cast", {x}, {{"to", static_cast<int64_t>(type)}});
  }
  Value* transpose(Value* x, const Ints& order) { return add("Transpose", {x}, {{"perm", order}}); }
  Value* reshape(Value* x, const Shape& shape);
  Value* slice(Value* x, int64_t axis, int64_t begin, int64_t end, int64_t step = 1);

  /// The symbols, whose values each case lists.
  const Dim batch;
  const Dim length;
  /// For each input.
  std::vector<Draw> draws;

 private:
  Graph& graph_;
  std::mt19937 generator_;
};

constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

constexpr double infinity = std::numeric_limits<double>::infinity();

Value* reals(Sketch& g, std::vector<float> list);
/// An image that a convolution made, so that it is stored as activations are.
Value* layer_output(Sketch& g, int64_t channels, const Dim& height, const Dim& width);

struct Case {
  std::string name;
  /// Returns the graph's output.
  std::function<Value*(Sketch&)> write;
  /// Pairs of batch and length.
  std::vector<SymbolValues> sizes = {{1, 1}, {3, 1}, {0, 1}};

  unsigned seed() const;
};

using Cases = std::vector<Case>;

/// Each source file lists its own in a `Registered<CaseFamily>`.
using CaseFamily = void (*)(Cases& cases);

/// In the order of their names.
const Cases& all_cases();

}  // namespace ingot::test
