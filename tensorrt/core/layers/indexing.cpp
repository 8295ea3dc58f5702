// Layers that pick or place elements by their positions.
#include <algorithm>
#include <numeric>

#include "core/layer_kind.h"

namespace ingot::tensorrt {
namespace {

enum SliceInput : size_t { start_input = 1, size_input, stride_input, fill_input, axes_input };

Sizes sliced_axes(const LayerCall& call, int64_t rank) {
  if (call.has_input(axes_input)) refuse("its axes must be set as numbers, not as a tensor");
  Sizes axes = call.sizes("axes");
  if (axes.empty()) {
    axes.resize(rank - call.batch_axes);
    std::iota(axes.begin(), axes.end(), 0);
  }
  for (int64_t& axis : axes) axis = call.axis(axis, rank);
  return axes;
}

/// ONNX would cut such a slice short.
void check_bounds(const LayerCall& call, const Sizes& shape, const Sizes& axes) {
  if (call.has_input(start_input) || call.has_input(size_input) || call.has_input(stride_input))
    return;
  const Sizes start = call.sizes("start", axes.size(), 0);
  const Sizes size = call.sizes("shape", axes.size(), 0);
  const Sizes stride = call.sizes("stride", axes.size(), 1);
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t last = start[i] + volume({size[i] - 1, stride[i]});
    const int64_t extent = shape[axes[i]];
    const bool is_outside =
        std::min(start[i], last) < 0 || (extent >= 0 && std::max(start[i], last) >= extent);
    if (size[i] < 0 || (size[i] > 0 && is_outside)) {
      refuse("a slice of ", size, " from ", start, " in steps of ", stride,
             " leaves its input, of shape ", Sizes(shape.begin() + call.batch_axes, shape.end()));
    }
  }
}

/// The bounds are computed by operators, which fold away wherever the numbers are known.
Values slice(LayerCall& call) {
  Value x = call.input();
  const int64_t rank = call.rank(x);
  const Sizes axes = sliced_axes(call, rank);
  const std::string mode = call.choice("mode", {"strict", "wrap", "edge", "constant", "reflect"});
  if (mode == "strict") check_bounds(call, call.shape(x), axes);
  const auto op = [&](const char* op_type, Value a, Value b) { return call.add(op_type, {a, b}); };
  const auto extents = [&] { return op("Gather", call.add("Shape", {x}), call.integers(axes)); };
  const Value zeros = call.integers({0});
  const Value ones = call.integers({1});
  Value start = call.list_input(start_input, "start");
  const Value size = call.list_input(size_input, "shape");
  const Value stride = call.list_input(stride_input, "stride");
  if (mode != "strict") {
    const Value last = op("Add", start, op("Mul", op("Sub", size, ones), stride));
    const Value before = op("Max", zeros, op("Sub", zeros, op("Min", start, last)));
    const Value after =
        op("Max", zeros, op("Sub", op("Add", op("Max", start, last), ones), extents()));
    const Value filler = call.has_input(fill_input) && mode == "constant"
                             ? call.cast(call.reshape(call.input(fill_input), {}), call.type(x))
                             : Value();
    x = call.add("Pad", {x, call.join({before, after}), filler, call.integers(axes)},
                 {{"mode", mode}});
    start = op("Add", start, before);
  }
  const auto flags = [&](const char* comparison) {
    return call.cast(op(comparison, stride, zeros), DataType::int64);
  };
  // A stride of 0 takes one element and repeats it.
  const Value repeats = flags("Equal");
  Value end = op("Add", op("Add", start, op("Mul", size, stride)), repeats);
  // Going backwards, an end of -1 would mean the last element, so it is counted from there.
  end = op("Sub", end, op("Mul", extents(), flags("Less")));
  const Value y =
      call.add("Slice", {x, start, end, call.integers(axes), op("Add", stride, repeats)});
  if (!call.has_input(stride_input) && std::ranges::count(call.sizes("stride"), 0) == 0) return {y};

  Sizes places(rank);
  for (size_t i = 0; i < axes.size(); ++i) places[axes[i]] = static_cast<int64_t>(i) + 1;
  return {op("Expand", y, op("Gather", call.join({ones, size}), call.integers(places)))};
}

/// Each of the first `shared` axes of the indices goes with the same axis of the data.
Value gather_within(LayerCall& call, Value data, Value indices, int64_t axis, int64_t shared) {
  const int64_t index_axes = call.rank(indices) - shared;
  Sizes order(call.rank(data));
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin() + shared, order.begin() + axis, order.begin() + axis + 1);
  const auto matched = [&](Value value, Value other) {
    const Sizes rest(call.rank(value) - shared, 1);
    return call.add("Expand",
                    {value, call.join({call.sizes_of(other, 0, shared), call.integers(rest)})});
  };
  const Value moved = call.add("Transpose", {matched(data, indices)}, {{"perm", order}});
  const Value rows = call.add("Unsqueeze", {matched(indices, data), call.integers({-1})});
  const Value y =
      call.add("GatherND", {moved, call.cast(rows, DataType::int64)}, {{"batch_dims", shared}});
  Sizes back(call.rank(y));
  std::iota(back.begin(), back.end(), 0);
  std::rotate(back.begin() + shared, back.begin() + shared + index_axes,
              back.begin() + axis + index_axes);
  return call.add("Transpose", {y}, {{"perm", back}});
}

Values gather(LayerCall& call) {
  const Value data = call.input(0);
  Value indices = call.input(1);
  const std::string name = call.choice("mode", {"Gather", "GatherElements", "GatherND"});
  int64_t shared = call.number("num_elementwise_dims") + call.batch_axes;
  if (name == "GatherND") {
    return {call.add(name, {data, call.cast(indices, DataType::int64)}, {{"batch_dims", shared}})};
  }
  const int64_t axis = call.axis(call.number("axis"), call.rank(data));
  if (name == "GatherElements") return {call.add(name, {data, indices}, {{"axis", axis}})};
  if (shared < 0 || shared > axis || shared > call.rank(indices)) {
    refuse("its num_elementwise_dims does not fit its axis and its indices");
  }
  if (shared == 1 && call.shape(indices)[0] == 1) {
    indices = call.add("Squeeze", {indices, call.integers({0})});
    shared = 0;
  }
  if (shared > 0) return {gather_within(call, data, indices, axis, shared)};
  return {call.add(name, {data, indices}, {{"axis", axis}})};
}

Values scatter(LayerCall& call) {
  const std::string name = call.choice("mode", {"ScatterElements", "ScatterND"});
  Network::Attributes attributes;
  if (name == "ScatterElements") attributes["axis"] = call.number("axis");
  return {call.add(name, {call.input(0), call.cast(call.input(1), DataType::int64), call.input(2)},
                   attributes)};
}

Values one_hot(LayerCall& call) {
  return {call.add("OneHot", {call.input(0), call.input(2), call.input(1)},
                   {{"axis", call.number("axis")}})};
}

Values non_zero(LayerCall& call) {
  const auto index_type = static_cast<DataType>(call.number("indices_type"));
  return {call.cast(call.add("NonZero", {call.input()}), index_type)};
}

}  // namespace

std::vector<LayerKind> indexing_layers() {
  const auto int32 = static_cast<int64_t>(DataType::int32);
  return {{"SLICE",
           "Slice",
           slice,
           {{"start", Sizes()},
            {"shape", Sizes()},
            {"stride", Sizes()},
            {"mode", zero},
            {"axes", Sizes()}},
           6},
          {"GATHER",
           "Gather",
           gather,
           {{"axis", zero}, {"mode", zero}, {"num_elementwise_dims", zero}},
           2},
          {"SCATTER", "Scatter", scatter, {{"mode", zero}, {"axis", zero}}, 3, true},
          {"ONE_HOT", "OneHot", one_hot, {{"axis", -one}}, 3, true},
          {"NON_ZERO", "NonZero", non_zero, {{"indices_type", int32}}, 1, true}};
}

}  // namespace ingot::tensorrt
