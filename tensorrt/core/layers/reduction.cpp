// Layers that combine the elements along some axes.
#include <algorithm>

#include "core/layer_kind.h"

namespace ingot::tensorrt {
namespace {

int64_t single_axis(const LayerCall& call, int64_t rank) {
  const Sizes axes = call.axes("axes", rank);
  if (axes.size() != 1) refuse("the mask of its axes must have exactly one bit set");
  return axes[0];
}

Values softmax(LayerCall& call) {
  const Value x = call.input();
  const int64_t rank = call.rank(x);
  const int64_t axis = call.is_set("axes") ? single_axis(call, rank) : call.channel_axis(rank);
  return {call.add("Softmax", {x}, {{"axis", axis}})};
}

Values reduce(LayerCall& call) {
  const Value x = call.input();
  const std::string name =
      call.choice("op", {"ReduceSum", "ReduceProd", "ReduceMax", "ReduceMin", "ReduceMean"});
  return {call.add(name, {x, call.integers(call.axes("axes", call.rank(x)))},
                   {{"keepdims", call.number("keep_dims")}, {"noop_with_empty_axes", one}})};
}

Values top_k(LayerCall& call) {
  const Value x = call.input();
  const Value count = call.has_input(1) ? call.reshape(call.list_input(1, "k"), {1})
                                        : call.integers({call.number("k")});
  const bool takes_largest = call.choice("op", {"largest", "smallest"}) == "largest";
  const Values results = call.translation.network.add_with_outputs(
      2, "TopK", {x, count},
      {{"axis", single_axis(call, call.rank(x))}, {"largest", takes_largest ? one : zero}},
      call.layer.name);
  const auto index_type = static_cast<DataType>(call.number("indices_type"));
  return {results[0], call.cast(results[1], call.output_type(1, index_type))};
}

/// Whether all sizes are 1 outside the axes from `first` up to `end`.
bool varies_only_in(const Sizes& shape, int64_t first, int64_t end) {
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (shape[axis] != 1 && (axis < first || axis >= end)) return false;
  }
  return true;
}

Value group_norm(LayerCall& call, Value x, int64_t groups) {
  const int64_t channels = call.fixed_size(x, 1);
  Values inputs{x};
  for (const size_t index : {1, 2}) {
    // One number for each group, or for each channel.
    const Value column = call.reshape(call.input(index), {-1, 1});
    const int64_t count = std::max(one, call.fixed_size(column, 0));
    const Value repeated = call.add("Expand", {column, call.integers({count, channels / count})});
    inputs.push_back(call.reshape(repeated, {channels}));
  }
  return call.add("GroupNormalization", inputs,
                  {{"num_groups", groups}, {"epsilon", call.real("epsilon")}});
}

Values normalization(LayerCall& call) {
  const Value x = call.input();
  const int64_t rank = call.rank(x);
  const Sizes axes = call.axes("axes", rank);
  const Value scale = call.input(1);
  const Value bias = call.input(2);
  if (axes.empty() || rank < 1) refuse("it has no axes to normalise");
  if (call.rank(scale) != rank || call.rank(bias) != rank) {
    refuse("its scale and bias need as many axes as its input");
  }
  const auto parameters_vary_in = [&](int64_t first, int64_t end) {
    return varies_only_in(call.shape(scale), first, end) &&
           varies_only_in(call.shape(bias), first, end);
  };
  const bool is_trailing = axes[0] + std::ssize(axes) == rank;
  if (const int64_t groups = call.number("num_groups"); groups != 1) {
    if (!is_trailing || axes[0] > 2)
      refuse("with groups, it must normalise all axes after the channels");
    return {group_norm(call, x, groups)};
  }
  if (is_trailing && parameters_vary_in(axes[0], rank)) {
    const auto trimmed = [&](Value value) {
      return call.add("Reshape", {value, call.sizes_of(value, axes[0], rank)});
    };
    return {call.add("LayerNormalization", {x, trimmed(scale), trimmed(bias)},
                     {{"axis", axes[0]}, {"epsilon", call.real("epsilon")}})};
  }
  if (is_trailing && axes[0] == 2 && parameters_vary_in(1, 2)) {
    return {group_norm(call, x, call.fixed_size(x, 1))};
  }
  const auto mean = [&](Value value) {
    return call.add("ReduceMean", {value, call.integers(axes)});
  };
  const Value centred = call.add("Sub", {x, mean(x)});
  const Value variance = mean(call.add("Mul", {centred, centred}));
  const Value epsilon = call.scalar(call.real("epsilon"), call.type(x));
  const Value unit =
      call.add("Div", {centred, call.add("Sqrt", {call.add("Add", {variance, epsilon})})});
  return {call.add("Add", {call.add("Mul", {unit, scale}), bias})};
}

}  // namespace

std::vector<LayerKind> reduction_layers() {
  const auto int32 = static_cast<int64_t>(DataType::int32);
  return {{"SOFTMAX", "Softmax", softmax, {{"axes", zero}}},
          {"REDUCE", "Reduce", reduce, {{"op", zero}, {"axes", zero}, {"keep_dims", zero}}},
          {"TOPK",
           "TopK",
           top_k,
           {{"op", zero}, {"k", one}, {"axes", zero}, {"indices_type", int32}},
           2,
           false,
           2},
          // Statistics are always summed in FP32, which is as precise as any compute_precision.
          {"NORMALIZATION",
           "Normalization",
           normalization,
           {{"axes", zero}, {"epsilon", 1e-5F}, {"num_groups", one}, {"compute_precision", one}},
           3,
           true}};
}

}  // namespace ingot::tensorrt
