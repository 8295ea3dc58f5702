#include "import/translate.h"

#include <map>

namespace ingot::onnx {
namespace {

const std::map<std::string, Translation>& translations() {
  static const auto table = [] {
    const Translations families[] = {
        basic_translations(),
        upgrade_translations(),
    };
    std::map<std::string, Translation> entries;
    for (const Translations& family : families) {
      for (const Translation& entry : family) entries.emplace(entry.op_type, entry);
    }
    return entries;
  }();
  return table;
}

}  // namespace

Term SourceNode::optional_input(size_t index) {
  return term(index < inputs.size() ? inputs[index] : nullptr);
}

Term SourceNode::input(size_t index) {
  if (const Term value = optional_input(index)) return value;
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

Term SourceNode::positions(const Dim& count, int64_t trailing_axes) {
  const Term range = integer(0).apply("Range", {integer(count), integer(1)});
  Shape shape(1 + trailing_axes, 1);
  shape[0] = count;
  return range.reshaped(shape);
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
