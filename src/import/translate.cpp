#include "import/translate.h"

#include <map>

namespace ingot::onnx {
namespace {

using Values = std::vector<Value*>;

Value* optional_input(const SourceNode& node, size_t index) {
  return index < node.inputs.size() ? node.inputs[index] : nullptr;
}

Value* input(const SourceNode& node, size_t index) {
  if (Value* value = optional_input(node, index)) return value;
  fail("input {} is required, but is missing", index);
}

void limit_inputs(const SourceNode& node, size_t most) {
  if (node.inputs.size() > most) {
    fail("it takes at most {} inputs, but has {}", most, node.inputs.size());
  }
}

Value* cast(SourceNode& node, Value* value, DataType type) {
  if (value->type == type) return value;
  return node.build.add("Cast", {value}, {{"to", static_cast<int64_t>(type)}});
}

Values unchanged(SourceNode& node) {
  return node.build
      .add_node(node.op_type, node.inputs, node.attributes.take_rest(), node.output_count)
      .outputs;
}

/// Moves a list from an attribute to the input that later opsets have for it.
void list_to_input(SourceNode& node, const std::string& name, size_t index) {
  limit_inputs(node, index);
  node.inputs.resize(index + 1);
  if (const auto list = node.attributes.take<Ints>(name)) {
    node.inputs[index] = node.build.constant(integer_tensor(*list));
  }
}

auto with_list_before(int64_t opset, const char* name) {
  return [=](SourceNode& node) {
    if (node.opset < opset) list_to_input(node, name, 1);
    return unchanged(node);
  };
}

Values identity(SourceNode& node) {
  limit_inputs(node, 1);
  return {input(node, 0)};
}

Values constant(SourceNode& node) {
  limit_inputs(node, 0);
  AttributeReader& attributes = node.attributes;
  if (const auto value = attributes.take<Tensor>("value")) return {node.build.constant(*value)};
  if (const auto value = attributes.take<float>("value_float")) {
    return {node.build.scalar(DataType::float32, *value)};
  }
  if (const auto value = attributes.take<int64_t>("value_int")) {
    return {node.build.constant(integer_tensor({*value}).reshaped({}))};
  }
  if (const auto values = attributes.take<Ints>("value_ints")) {
    return {node.build.constant(integer_tensor(*values))};
  }
  if (auto values = attributes.take<std::vector<float>>("value_floats")) {
    const Tensor list = borrowed_tensor(DataType::float32, {std::ssize(*values)}, values->data());
    return {node.build.constant(list.clone())};
  }
  attributes.expect_nothing_left();
  fail("it has no value");
}

Values dropout(SourceNode& node) {
  limit_inputs(node, 3);
  // These matter only in training, which is refused below.
  node.attributes.take<float>("ratio");
  node.attributes.take<int64_t>("seed");
  if (const Value* training = optional_input(node, 2);
      training && training->known_scalar() != 0.0) {
    fail("training mode is not supported");
  }
  Value* x = input(node, 0);
  if (node.output_count < 2) return {x};
  Value* one = node.build.scalar(node.opset < 10 ? x->type : DataType::boolean, 1);
  return {x, node.build.add("Expand", {one, node.build.add("Shape", {x})})};
}

Values cast_like(SourceNode& node) {
  limit_inputs(node, 2);
  Attributes attributes = node.attributes.take_rest();
  attributes["to"] = static_cast<int64_t>(input(node, 1)->type);
  return {node.build.add("Cast", {input(node, 0)}, attributes)};
}

Values clip(SourceNode& node) {
  limit_inputs(node, node.opset < 11 ? 1 : 3);
  Value* result = input(node, 0);
  Values bounds{optional_input(node, 1), optional_input(node, 2)};
  for (size_t i = 0; i < 2; ++i) {
    const auto bound =
        node.opset < 11 ? node.attributes.take<float>(i == 0 ? "min" : "max") : std::nullopt;
    if (bound) bounds[i] = node.build.scalar(result->type, *bound);
    if (bounds[i] != nullptr) result = node.build.add(i == 0 ? "Max" : "Min", {result, bounds[i]});
  }
  return {result};
}

auto chain_of(const char* op_type) {
  return [=](SourceNode& node) -> Values {
    Value* result = input(node, 0);
    for (size_t i = 1; i < node.inputs.size(); ++i) {
      result = node.build.add(op_type, {result, input(node, i)});
    }
    return {result};
  };
}

Values mean(SourceNode& node) {
  Value* sum = chain_of("Add")(node).front();
  const auto count = static_cast<double>(node.inputs.size());
  return {node.build.add("Div", {sum, node.build.scalar(sum->type, count)})};
}

Values gemm(SourceNode& node) {
  limit_inputs(node, 3);
  const auto matrix = [&](size_t index, const char* flag) {
    Value* value = input(node, index);
    const bool takes_any_rank = index == 0 && node.opset >= 29;
    if (value->rank() != 2 && !takes_any_rank) {
      fail("input {} must be a matrix, but is {}", index, value->shape);
    }
    if (!node.attributes.take_flag(flag, false) || value->rank() < 2) return value;
    Ints permutation = first_integers(value->rank());
    std::swap(permutation[value->rank() - 2], permutation.back());
    return node.build.add("Transpose", {value}, {{"perm", permutation}});
  };
  const auto scaled = [&](Value* value, float factor) {
    if (factor == 1) return value;
    if (!is_floating(value->type)) fail("alpha and beta are not supported for integers");
    return node.build.add("Mul", {value, node.build.scalar(value->type, factor)});
  };
  Value* product = node.build.add("MatMul", {matrix(0, "transA"), matrix(1, "transB")});
  product = scaled(product, node.attributes.take_float("alpha", 1));
  const float beta = node.attributes.take_float("beta", 1);
  Value* addend = optional_input(node, 2);
  if (addend == nullptr || beta == 0) return {product};
  Value* sum = node.build.add("Add", {product, scaled(addend, beta)});
  if (sum->rank() > product->rank() ||
      (is_static(sum->shape) && is_static(product->shape) && sum->shape != product->shape)) {
    fail("C {} cannot broadcast to {}", addend->shape, product->shape);
  }
  return {sum};
}

/// Becomes x * factor + offset, which the rewrites can fold into a convolution.
Values batch_normalization(SourceNode& node) {
  limit_inputs(node, 5);
  node.attributes.take<float>("momentum");
  if (node.attributes.take_flag("training_mode", false) || node.output_count > 1) {
    fail("training mode is not supported");
  }
  if (node.opset < 9 && !node.attributes.take_flag("spatial", true)) {
    fail("spatial = 0 is not supported");
  }
  NodeBuilder& build = node.build;
  Value* x = input(node, 0);
  const DataType working = x->type == DataType::float64 ? x->type : DataType::float32;
  Shape per_channel(std::max<int64_t>(x->rank() - 1, 1), 1);
  per_channel[0] = x->rank() > 1 && x->shape[1].is_static() ? x->shape[1] : -1;
  const auto parameter = [&](size_t index) {
    return build.add("Reshape",
                     {cast(node, input(node, index), working), build.integers(per_channel)});
  };
  Value* epsilon = build.scalar(working, node.attributes.take_float("epsilon", 1e-5F));
  Value* deviation = build.add("Sqrt", {build.add("Add", {parameter(4), epsilon})});
  Value* factor = build.add("Div", {parameter(1), deviation});
  Value* offset = build.add("Sub", {parameter(2), build.add("Mul", {parameter(3), factor})});
  Value* scaled = build.add("Mul", {x, cast(node, factor, x->type)});
  return {build.add("Add", {scaled, cast(node, offset, x->type)})};
}

auto over_spatial_axes(const char* op_type) {
  return [=](SourceNode& node) -> Values {
    limit_inputs(node, 1);
    Value* x = input(node, 0);
    if (x->rank() < 3) fail("the input {} needs batch, channel and spatial axes", x->shape);
    Value* axes = node.build.integers(axes_of(to_shape(first_integers(x->rank())), 2, x->rank()));
    return {node.build.add(op_type, {x, axes})};
  };
}

Values pad(SourceNode& node) {
  if (node.opset < 11) {
    list_to_input(node, "pads", 1);
    const float fill = node.attributes.take_float("value", 0);
    node.inputs.push_back(node.build.scalar(input(node, 0)->type, fill));
  }
  return unchanged(node);
}

Values slice(SourceNode& node) {
  if (node.opset < 10) {
    list_to_input(node, "starts", 1);
    list_to_input(node, "ends", 2);
    list_to_input(node, "axes", 3);
  }
  return unchanged(node);
}

/// Before opset 13, Softmax works on everything from `axis` on.
Values softmax(SourceNode& node) {
  if (node.opset >= 13) return unchanged(node);
  limit_inputs(node, 1);
  Value* x = input(node, 0);
  const auto axis =
      static_cast<int64_t>(checked_axis(node.attributes.take_int("axis", 1), x->rank()));
  if (axis == x->rank() - 1) return unchanged(node);
  NodeBuilder& build = node.build;
  Value* rows = build.add(node.op_type, {build.add("Flatten", {x}, {{"axis", axis}})});
  return {build.add("Reshape", {rows, build.add("Shape", {x})}, {{"allowzero", int64_t{1}}})};
}

const std::map<std::string, std::function<Values(SourceNode&)>>& translations() {
  static const std::map<std::string, std::function<Values(SourceNode&)>> table{
      {"BatchNormalization", batch_normalization},
      {"CastLike", cast_like},
      {"Clip", clip},
      {"Constant", constant},
      {"Dropout", dropout},
      {"Gemm", gemm},
      {"GlobalAveragePool", over_spatial_axes("ReduceMean")},
      {"GlobalMaxPool", over_spatial_axes("ReduceMax")},
      {"Identity", identity},
      {"LogSoftmax", softmax},
      {"Max", chain_of("Max")},
      {"Mean", mean},
      {"Min", chain_of("Min")},
      {"Pad", pad},
      {"ReduceMax", with_list_before(18, "axes")},
      {"ReduceMean", with_list_before(18, "axes")},
      {"ReduceMin", with_list_before(18, "axes")},
      {"ReduceProd", with_list_before(18, "axes")},
      {"ReduceSum", with_list_before(13, "axes")},
      {"Slice", slice},
      {"Softmax", softmax},
      {"Split", with_list_before(13, "split")},
      {"Squeeze", with_list_before(13, "axes")},
      {"Sum", chain_of("Add")},
      {"Unsqueeze", with_list_before(13, "axes")},
  };
  return table;
}

}  // namespace

bool can_translate(const std::string& op_type) {
  return translations().contains(op_type) || find_operator(op_type) != nullptr;
}

std::vector<Value*> translate(SourceNode& node) {
  const auto found = translations().find(node.op_type);
  Values outputs = found != translations().end() ? found->second(node) : unchanged(node);
  node.attributes.expect_nothing_left();
  if (outputs.size() != node.output_count) {
    fail("it has {} outputs, where {} can be computed", node.output_count, outputs.size());
  }
  return outputs;
}

}  // namespace ingot::onnx
