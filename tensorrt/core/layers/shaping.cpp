// Layers that make tensors, or only move their elements.
#include <algorithm>

#include "core/layer_kind.h"

namespace ingot::tensorrt {
namespace {

Values constant(LayerCall& call) {
  Sizes shape = call.sizes("shape");
  shape.insert(shape.begin(), call.batch_axes, 1);
  return {call.weights("weights", shape)};
}

Values shape_layer(LayerCall& call) {
  const Value sizes = call.add("Shape", {call.input()});
  return {call.translation.definition.options.has_int64 ? sizes
                                                        : call.cast(sizes, DataType::int32)};
}

Values fill(LayerCall& call) {
  call.choice("operation", {"linspace"});
  const Value shape = call.list_input(0, "shape");
  const int64_t rank = call.fixed_size(shape, 0);
  if (!call.has_input(2) && rank != 1) refuse("a fill of several axes needs a tensor of steps");
  const DataType type = call.has_input(1)
                            ? call.type(call.input(1))
                            : call.output_type(0, static_cast<DataType>(call.number("to_type")));
  const auto element = [&](Value list, int64_t index) {
    return call.add("Gather", {list, call.scalar(double(index), DataType::int64)});
  };
  Value y = call.has_input(1) ? call.input(1) : call.scalar(call.real("alpha"), type);
  for (int64_t axis = 0; axis < rank; ++axis) {
    const Value positions = call.add(
        "Range",
        {call.scalar(0, DataType::int64), element(shape, axis), call.scalar(1, DataType::int64)});
    Sizes column(rank - axis, 1);
    column[0] = -1;
    const Value step =
        call.has_input(2) ? element(call.input(2), axis) : call.scalar(call.real("beta"), type);
    y = call.add("Add",
                 {y, call.add("Mul", {call.reshape(call.cast(positions, type), column), step})});
  }
  return {y};
}

Values concatenation(LayerCall& call) {
  Values parts;
  for (size_t i = 0; i < call.input_count(); ++i) parts.push_back(call.input(i));
  if (parts.empty()) refuse("it has no inputs");
  const int64_t rank = call.rank(parts[0]);
  const auto has_batch = [&](Value part) { return call.shape(part)[0] != 1; };
  if (call.batch_axes > 0 && std::ranges::any_of(parts, has_batch)) {
    const Value batch = call.sizes_of(*std::ranges::find_if(parts, has_batch), 0, 1);
    const Value shape = call.join({batch, call.integers(Sizes(rank - 1, 1))});
    for (Value& part : parts) {
      if (!has_batch(part)) part = call.add("Expand", {part, shape});
    }
  }
  const int64_t axis =
      call.is_set("axis") ? call.axis(call.number("axis"), rank) : call.channel_axis(rank);
  return {call.add("Concat", parts, {{"axis", axis}})};
}

Value transposed(LayerCall& call, Value x, const std::string& key) {
  const int64_t rank = call.rank(x);
  const Sizes given = call.sizes(key);
  if (given.empty()) return x;
  if (std::ssize(given) < rank - call.batch_axes) refuse("its ", key, " is too short: ", given);
  Sizes order(call.batch_axes, 0);
  for (int64_t i = 0; i < rank - call.batch_axes; ++i) order.push_back(call.axis(given[i], rank));
  return std::ranges::is_sorted(order, std::less_equal<>())
             ? x
             : call.add("Transpose", {x}, {{"perm", order}});
}

Values shuffle(LayerCall& call) {
  Value y = transposed(call, call.input(), "first_transpose");
  if (call.has_input(1) || call.is_set("reshape_dims")) {
    Value shape = call.list_input(1, "reshape_dims");
    if (call.batch_axes > 0) shape = call.join({call.sizes_of(y, 0, 1), shape});
    y = call.add("Reshape", {y, shape},
                 {{"allowzero", call.number("zero_is_placeholder") != 0 ? zero : one}});
  }
  return {transposed(call, y, "second_transpose")};
}

Values with_axes(LayerCall& call, const char* op_type) {
  return {call.add(op_type, {call.input(), call.cast(call.input(1), DataType::int64)})};
}

}  // namespace

std::vector<LayerKind> shaping_layers() {
  return {
      {"CONSTANT", "Constant", constant, {{"shape", Sizes()}, {"weights", Weights()}}, 0},
      {"SHAPE", "Shape", shape_layer, {}, 1, true},
      {"FILL",
       "Fill",
       fill,
       {{"shape", Sizes()}, {"operation", zero}, {"alpha", 0.0F}, {"beta", 1.0F}, {"to_type", one}},
       3,
       true},
      {"CONCATENATION", "Concatenation", concatenation, {{"axis", zero}}},
      {"SHUFFLE",
       "Shuffle",
       shuffle,
       {{"first_transpose", Sizes()},
        {"reshape_dims", Sizes()},
        {"second_transpose", Sizes()},
        {"zero_is_placeholder", one}},
       2},
      {"SQUEEZE",
       "Squeeze",
       [](LayerCall& call) { return with_axes(call, "Squeeze"); },
       {},
       2,
       true},
      {"UNSQUEEZE",
       "Unsqueeze",
       [](LayerCall& call) { return with_axes(call, "Unsqueeze"); },
       {},
       2,
       true}};
}

}  // namespace ingot::tensorrt
