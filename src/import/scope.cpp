#include "import/scope.h"

#include <algorithm>
#include <ranges>

#include "import/declared_inputs.h"
#include "import/leniency.h"
#include "import/ops/translate.h"
#include "import/plugin_nodes.h"

namespace ingot::onnx {
namespace {

const std::map<std::string, ContainerTranslation>& container_table() {
  static const auto table = [] {
    std::map<std::string, ContainerTranslation> entries;
    for (const auto family : {container_translations, loop_translations}) {
      for (const ContainerTranslation& entry : family()) entries.emplace(entry.op_type, entry);
    }
    return entries;
  }();
  return table;
}

size_t output_count_of(const BlockNode& node) {
  size_t count = node.outputs.size();
  while (count > 0 && node.outputs[count - 1].empty()) --count;
  return count;
}

/// `write_onnx` leaves the origin out only on the Casts that it puts behind narrow weights.
bool is_widened_weight(const BlockNode& node, const Values& inputs) {
  return node.op_type == "Cast" && node.proto->doc.empty() && node.outputs.size() == 1 &&
         inputs.size() == 1 && inputs[0] != nullptr && inputs[0]->constant &&
         (inputs[0]->type == DataType::float16 || inputs[0]->type == DataType::bfloat16);
}

OnnxValues apply(const ContainerTranslation& translation, Scope& scope, const BlockNode& source) {
  if (source.inputs.size() > translation.most_inputs) {
    fail("it takes at most {} inputs, but has {}", translation.most_inputs, source.inputs.size());
  }
  if (source.bodies.size() > translation.body_count) fail("it has too many graph attributes");
  ContainerNode node{source, scope, AttributeReader(scope.state.decoder.attributes(*source.proto)),
                     scope.builder(source.origin)};
  OnnxValues results = translation.apply(node);
  node.attributes.expect_nothing_left();
  return results;
}

}  // namespace

void Scope::define(const std::string& name, OnnxValue item) {
  if (!item.is_sequence() && item.parts[0]->name.empty()) item.parts[0]->name = name;
  items_[name] = std::move(item);
}

std::map<std::string, ValueInfo> Scope::describe_tensors() const {
  std::map<std::string, ValueInfo> tensors;
  for (const auto& [name, item] : items_) {
    if (!item.is_sequence() && item.presence == nullptr) tensors.emplace(name, *item.parts[0]);
  }
  // Where an If's branches take over the work that is left, only the outputs are known.
  for (const auto& [name, value] : graph.outputs()) tensors.emplace(name, *value);
  return tensors;
}

void Scope::enter(const Block& block, Tasks& tasks) {
  for (const auto& [name, message] : block.initializers) {
    auto [own_name, content] = state.decoder.tensor(message);
    if (const auto found = state.replaced.find(own_name); found != state.replaced.end()) {
      const Tensor& given = found->second;
      const bool are_real = is_floating(given.type()) && is_floating(content.type());
      if (given.shape() != content.shape() || (given.type() != content.type() && !are_real)) {
        fail("the initializer {} is {} {}, but is given as {} {}", in_quotes(own_name),
             content.type(), content.shape(), given.type(), given.shape());
      }
      content = converted(given, content.type());
    }
    define(name, OnnxValue::of(graph.add_constant(std::move(content))));
  }
  for (const BlockNode& node : std::views::reverse(block.nodes)) tasks.push_front({&node});
}

void Scope::take_branch(const BlockNode& node, const Block& branch, Tasks& tasks) {
  tasks.push_front({&node, &branch});
  enter(branch, tasks);
}

OnnxValues Scope::run(const Block& block) {
  Tasks tasks;
  enter(block, tasks);
  return run(std::move(tasks), block.outputs);
}

OnnxValues Scope::run(Tasks tasks, const Names& outputs) {
  while (!tasks.empty()) {
    const Task task = tasks.front();
    const BlockNode& node = *task.node;
    tasks.pop_front();
    if (--state.nodes_left < 0) {
      throw Refusal(node.origin,
                    "the shapes in the subgraphs around it have too many cases to work out. Fix "
                    "the inputs' sizes with the shapes option");
    }
    at_node(node.origin, [&] { apply_ties(node); });
    if (node.op_type == "If" && task.branch == nullptr) {
      auto finished = at_node(node.origin, [&] { return import_if(*this, node, tasks, outputs); });
      if (finished) return *std::move(finished);
      continue;
    }
    at_node(node.origin, [&] {
      const OnnxValues results =
          task.branch != nullptr ? items_called(task.branch->outputs) : translated(node);
      const size_t count = output_count_of(node);
      if (results.size() < count) {
        fail("it has {} outputs, where {} can be computed", count, results.size());
      }
      for (size_t i = 0; i < count; ++i) {
        if (!node.outputs[i].empty()) define(node.outputs[i], results[i]);
      }
    });
  }
  ties.observe(graph);
  return items_called(outputs);
}

void Scope::apply_ties(const BlockNode& node) {
  ties.observe(graph);
  if (!ties.has_new_ties()) return;
  for (const std::string& name : joined(node.inputs, node.captured)) {
    if (!has(name)) continue;
    for (Value* value : items_.at(name).values()) ties.apply_to(*value);
  }
}

OnnxValues Scope::items_called(const Names& names) const {
  OnnxValues items;
  for (const std::string& name : names) items.push_back(items_.at(name));
  return items;
}

OnnxValues Scope::translated(const BlockNode& node) {
  if (const auto found = container_table().find(node.op_type); found != container_table().end()) {
    return apply(found->second, *this, node);
  }
  Values inputs;
  for (const std::string& name : node.inputs) {
    inputs.push_back(name.empty() ? nullptr : items_.at(name).tensor());
  }
  if (state.is_stored_graph && is_widened_weight(node, inputs)) {
    Value* weights = graph.add_constant(inputs[0]->constant.value());
    weights->type = DataType::float32;
    return {OnnxValue::of(weights)};
  }
  Attributes attributes = state.decoder.attributes(*node.proto);
  attributes.merge(closed_bodies(node));
  SourceNode source{node.op_type,          node.proto->opset.value_or(state.opset),
                    std::move(inputs),     AttributeReader(std::move(attributes)),
                    output_count_of(node), builder(node.origin)};
  if (!state.is_stored_graph) accept_as_onnx_runtime(source, *this);
  OnnxValues results;
  for (Value* output : state.is_stored_graph ? translate(source) : translate_with_plugins(source)) {
    results.push_back(output != nullptr ? OnnxValue::of(output) : OnnxValue());
  }
  return results;
}

/// The bodies of Ingot's own operators, which declare all that they read.
Attributes Scope::closed_bodies(const BlockNode& node) {
  if (!node.captured.empty()) fail("its body reads {} from outside", in_quotes(node.captured[0]));
  Attributes bodies;
  for (const Block& block : node.bodies) {
    ImportedModel model;
    declare_inputs(block.inputs, {}, model, nullptr);
    AxisTies none;
    Scope inner(state, model.graph, none, depth + 1);
    for (Value* input : model.graph.inputs()) inner.define(input->name, OnnxValue::of(input));
    for (const OnnxValue& result : inner.run(block)) {
      model.graph.add_output(text("output{}", model.graph.outputs().size()), result.tensor());
    }
    bodies[block.proto->attribute] = std::make_shared<Graph>(std::move(model.graph));
  }
  return bodies;
}

const OnnxValue& ContainerNode::item(size_t index) const {
  if (!has(index)) fail("input {} is required, but is missing", index);
  return scope[source.inputs[index]];
}

OnnxValue ContainerNode::sequence(size_t index) {
  const OnnxValue& given = item(index);
  if (!given.is_sequence())
    fail("input {} must be a sequence, but is {}", index, given.description());
  return given.unwrapped(build);
}

std::vector<std::string> scope_operator_names() {
  std::vector<std::string> names{"If"};
  for (const auto& [name, translation] : container_table()) names.push_back(name);
  return names;
}

}  // namespace ingot::onnx
