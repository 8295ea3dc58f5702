#include "import/ops/translate.h"

#include <algorithm>
#include <map>

#include "ops/control/check.h"
#include "ops/math/elementwise.h"

namespace ingot::onnx {
namespace {

const std::map<std::string, Translation>& translations() {
  static const auto table = [] {
    std::map<std::string, Translation> entries;
    for (const Translation& entry : Registered<Translation>::all()) {
      entries.emplace(entry.op_type, entry);
    }
    return entries;
  }();
  return table;
}

}  // namespace

Shape spatial_sizes(Expr x) {
  if (x->rank() < 3) fail("the input {} needs batch, channel and spatial axes", x->shape);
  return axes_of(x->shape, 2, x->rank());
}

Expr SourceNode::optional_input(size_t index) {
  return expr(index < inputs.size() ? inputs[index] : nullptr);
}

Expr SourceNode::input(size_t index) {
  if (const Expr value = optional_input(index)) return value;
  fail("input {} is required, but is missing", index);
}

void SourceNode::limit_inputs(size_t most) const {
  if (inputs.size() > most) fail("it takes at most {} inputs, but has {}", most, inputs.size());
}

void SourceNode::list_to_input(const std::string& name, size_t index) {
  limit_inputs(index);
  inputs.resize(index + 1);
  if (const auto list = attributes.take<Ints>(name))
    inputs[index] = constant(integer_tensor(*list));
}

Values SourceNode::unchanged() {
  return build.add_node(op_type, inputs, attributes.take_rest(), output_count).outputs;
}

Expr SourceNode::spell(const std::string& other_type, Values operands, Attributes given,
                       int64_t other_opset) {
  SourceNode other{other_type, other_opset, std::move(operands), AttributeReader(std::move(given)),
                   1,          build};
  return expr(translate(other).front());
}

DataType SourceNode::take_type(const std::string& name, DataType fallback) {
  const auto code = attributes.take<int64_t>(name);
  return code ? type_attribute(*code) : fallback;
}

Shape SourceNode::sizes_in(Expr list, std::string_view name) {
  const bool is_index = list->type == DataType::int64 || list->type == DataType::int32;
  if (!is_index || list->rank() > 1) {
    fail("{} must be a list of integers, but is {} {}", name, list->type, list->shape);
  }
  if (const auto known = list->known_integers()) {
    for (const Dim& size : *known) {
      require_at_least(size, 0, text("{} {{}} has a negative entry", name), {*known});
    }
    return *known;
  }
  // This view takes no memory, and a run reads the list to find its shape.
  return integer(0).apply("Expand", {list})->shape;
}

Dim SourceNode::size_in(Expr scalar, std::string_view name) {
  if (product(scalar->shape) != 1) fail("{} must be a scalar, but is {}", name, scalar->shape);
  return sizes_in(scalar.reshaped({1}), name).front();
}

Dim SourceNode::divided(const Dim& size, int64_t divisor, std::string_view name) {
  if (divisor < 1) fail("{} cannot be divided by {}", name, divisor);
  Dim quotient = floor_div(size, divisor);
  require_equal(quotient * divisor, size, text("{} {{}} cannot be divided by {}", name, divisor),
                {{size}});
  return quotient;
}

void SourceNode::require_equal(const Dim& a, const Dim& b, std::string message,
                               std::vector<Shape> shapes) {
  add_check(build, {Requirement::Kind::equal, a, b, std::move(message), std::move(shapes)});
}

void SourceNode::require_at_least(const Dim& a, const Dim& b, std::string message,
                                  std::vector<Shape> shapes) {
  add_check(build, {Requirement::Kind::at_least, a, b, std::move(message), std::move(shapes)});
}

Expr SourceNode::positions(const Dim& count, int64_t trailing_axes) {
  const Expr range = integer(0).apply("Range", {integer(count), integer(1)});
  Shape shape(1 + trailing_axes, 1);
  shape[0] = count;
  return range.reshaped(shape);
}

std::vector<std::string> translated_operators() {
  std::vector<std::string> names = operator_names();
  std::erase_if(names, [](const std::string& name) { return translations().contains(name); });
  for (const auto& [name, entry] : translations()) names.push_back(name);
  std::ranges::sort(names);
  return names;
}

bool can_translate(const std::string& op_type) {
  return translations().contains(op_type) || find_operator(op_type) != nullptr;
}

Values translate(SourceNode& node) {
  while (!node.inputs.empty() && node.inputs.back() == nullptr) node.inputs.pop_back();
  const auto found = translations().find(node.op_type);
  if (found == translations().end()) return node.unchanged();
  node.limit_inputs(found->second.most_inputs);
  Values outputs = found->second.apply(node);
  node.attributes.expect_nothing_left();
  if (node.output_count == 0 || outputs.size() < node.output_count) {
    fail("it has {} outputs, where {} can be computed", node.output_count, outputs.size());
  }
  outputs.resize(node.output_count);
  return outputs;
}

}  // namespace ingot::onnx
