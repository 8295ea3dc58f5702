// Scatters, and the operators that are spelt with them.
#include <algorithm>

#include "import/ops/translate.h"

namespace ingot::onnx {
namespace {

/// Each term is divided before it is added, so that no sum overflows.
Expr scatter_mean(SourceNode& node, Attributes attributes) {
  const Expr indices = node.input(1);
  const DataType type = node.input(0)->type;
  if (type == DataType::boolean || node.input(2)->type != type) {
    fail("data and updates must be numbers of one type");
  }
  const bool is_small_integer = !is_floating(type) && element_bytes(type) < 8;
  const Expr x = is_small_integer ? node.input(0).cast(DataType::int64) : node.input(0).widened();
  const Expr updates = node.input(2).cast(x->type);
  const Attributes along = attributes;
  attributes["reduction"] = "add";
  const auto sum = [&](Expr data, Expr addends) {
    return data.apply(node.op_type, {indices, addends}, attributes);
  };
  const Expr counts = sum(x.number(1).expanded(x->shape), x.number(1).expanded(updates->shape));
  const char* gather = node.op_type == "ScatterND" ? "GatherND" : "GatherElements";
  const Expr divisors = counts.apply(gather, {indices}, along);
  const Expr shares = x / counts;
  const Expr update_shares = updates / divisors;
  const Expr mean = sum(shares, update_shares);
  if (is_floating(type)) return mean.cast(type);
  const Expr rest = sum(x - shares * counts, updates - update_shares * divisors);
  return (mean + (rest - rest.apply("Mod", {counts})) / counts).cast(type);
}

Values scatter(SourceNode& node) {
  if (node.op_type == "Scatter") node.op_type = "ScatterElements";
  const auto reduction = node.attributes.take<std::string>("reduction");
  Attributes attributes = node.attributes.take_rest();
  if (reduction == "mean") return {scatter_mean(node, attributes)};
  if (reduction) attributes["reduction"] = *reduction;
  return {node.build.add(node.op_type, node.inputs, attributes)};
}

Ints take_list(SourceNode& node, const std::string& name, size_t length, int64_t lowest) {
  Ints list = node.attributes.take<Ints>(name).value_or(Ints(length, lowest));
  const bool is_valid = std::ranges::all_of(list, [&](int64_t entry) { return entry >= lowest; });
  if (list.size() != length || !is_valid) {
    fail("{} is {}, but must have {} entries of at least {}", name, list, length, lowest);
  }
  return list;
}

Values max_unpool(SourceNode& node) {
  const Expr x = node.input(0);
  const size_t count = spatial_sizes(x).size();
  const Ints kernel = take_list(node, "kernel_shape", count, 1);
  const Ints strides = take_list(node, "strides", count, 1);
  const Ints pads = take_list(node, "pads", 2 * count, 0);
  Shape shape = x->shape;
  for (size_t i = 0; i < count; ++i) {
    shape[2 + i] = (shape[2 + i] - 1) * strides[i] + kernel[i] - pads[i] - pads[count + i];
  }
  if (const Expr given = node.optional_input(2)) {
    shape = node.sizes_in(given.with_shape({x->rank()}, "output_shape"), "output_shape");
  }
  const Shape flat{product(x->shape)};
  const Expr places = node.input(1).with_shape(x->shape, "the indices").reshaped(flat);
  const Expr zeros = x.number(0).expanded({product(shape)});
  return {zeros.apply("ScatterElements", {places, x.reshaped(flat)}).reshaped(shape)};
}

Values tensor_scatter(SourceNode& node) {
  const Expr cache = node.input(0);
  const int64_t rank = cache->rank();
  const auto axis = static_cast<int64_t>(checked_axis(node.attributes.take_int("axis", -2), rank));
  if (axis == 0) fail("axis must not be the batch axis");
  Shape shape = cache->shape;
  shape[axis] = node.input(1).size(axis);
  const Expr update = node.input(1).with_shape(shape, "the update");
  Expr places = node.positions(shape[axis], rank - 1 - axis);
  if (const Expr starts = node.optional_input(2)) {
    places =
        places + starts.with_shape({shape[0]}, "write_indices").unsqueezed(axes_between(1, rank));
  }
  if (node.attributes.take_choice("mode", {"linear", "circular"}) == 1) {
    places = places.apply("Mod", {node.integer(cache.size(axis))});
  }
  return {cache.apply("ScatterElements", {places.expanded(shape), update}, {{"axis", axis}})};
}

const Registered<Translation> scatter_translations{
    {"MaxUnpool", 3, max_unpool},         {"Scatter", 3, scatter},
    {"ScatterElements", 3, scatter},      {"ScatterND", 3, scatter},
    {"TensorScatter", 3, tensor_scatter},
};

}  // namespace
}  // namespace ingot::onnx
