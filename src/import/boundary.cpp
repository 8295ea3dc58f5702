#include "import/boundary.h"

#include <set>

#include "import/declared_inputs.h"
#include "ops/control/sequence.h"

namespace ingot::onnx {
namespace {

/// In the order of `OnnxValue::values`.
Names tensor_names(const std::string& name, bool is_sequence, bool is_optional) {
  Names names = is_sequence ? Names{name + ".elements", name + ".shapes"} : Names{name};
  if (is_optional) names.push_back(name + ".present");
  return names;
}

void claim_name(const std::string& name, std::set<std::string>& taken) {
  if (taken.insert(name).second) return;
  fail("the name {} is needed for a part of a sequence or optional value", in_quotes(name));
}

std::vector<ValueProto> tensors_of(const ValueProto& input) {
  using Dimensions = std::vector<Dimension>;
  std::vector<ValueProto> tensors{input};
  if (input.is_sequence) {
    tensors = {{"", input.element_type, Dimensions(1)},
               {"", static_cast<int64_t>(DataType::int64), Dimensions{{}, {shape_row_length}}}};
  }
  if (input.is_optional) {
    // The stand-in for an absent tensor must not have to agree with other inputs.
    if (auto& shape = tensors[0].shape) {
      for (Dimension& dimension : *shape) dimension.name.clear();
    }
    tensors.push_back({"", static_cast<int64_t>(DataType::boolean), Dimensions()});
  }
  const Names names = tensor_names(input.name, input.is_sequence, input.is_optional);
  for (size_t i = 0; i < names.size(); ++i) tensors[i].name = names[i];
  return tensors;
}

/// The result in the form that the model declares, if it declares any.
OnnxValue as_declared(OnnxValue result, const ValueProto& output, NodeBuilder& build) {
  result = result.packed(build);
  if (output.element_type == 0) return result;
  if (output.element_type != static_cast<int64_t>(result.type)) {
    fail("output {} is declared as ONNX element type {}, but is computed as {}",
         in_quotes(output.name), output.element_type, result.type);
  }
  if (output.is_sequence != result.is_sequence()) {
    fail("output {} is computed as {}, but is not declared so", in_quotes(output.name),
         result.description());
  }
  if (!output.is_optional) return result.unwrapped(build);
  if (result.presence == nullptr) result.presence = build.scalar(DataType::boolean, 1);
  return result;
}

}  // namespace

void add_model_inputs(const Block& block, const std::map<std::string, ShapeRange>& shapes,
                      ImportedModel& model, Scope& scope) {
  std::vector<ValueProto> tensors;
  std::set<std::string> taken;
  for (const ValueProto& input : block.inputs) {
    for (const ValueProto& tensor : tensors_of(input)) {
      claim_name(tensors.emplace_back(tensor).name, taken);
    }
  }
  declare_inputs(tensors, shapes, model, scope.state.is_stored_graph ? nullptr : &scope.ties);
  auto next = model.graph.inputs().begin();
  for (const ValueProto& input : block.inputs) {
    OnnxValue item = OnnxValue::of(*next++);
    if (input.is_sequence) {
      item = {OnnxValue::Kind::packed,
              {item.parts[0], *next++},
              item.type,
              CommonShape::declared(input)};
    }
    if (input.is_optional) item.presence = *next++;
    scope.define(input.name, item);
  }
}

void add_model_outputs(const Block& block, const OnnxValues& results, Graph& graph) {
  if (results.empty()) fail("the model has no outputs");
  std::set<std::string> seen;
  std::set<std::string> taken;
  for (size_t i = 0; i < results.size(); ++i) {
    const ValueProto& output = block.proto->outputs[i];
    if (!seen.insert(output.name).second) continue;
    NodeBuilder build(graph, nullptr, {output.name, "output"});
    const OnnxValue item = as_declared(results[i], output, build);
    const Names names = tensor_names(output.name, item.is_sequence(), item.presence != nullptr);
    const Values values = item.values();
    for (size_t part = 0; part < names.size(); ++part) {
      claim_name(names[part], taken);
      graph.add_output(names[part], values[part]);
    }
  }
}

}  // namespace ingot::onnx
