// If. Every tensor of a graph has one rank, but the branches of an If may disagree on that: PyTorch
// exports `squeeze` of a dynamic axis this way. Each branch then gets its own copy of all later
// nodes, which usually either brings the ranks together again or shows that one branch cannot run.
#include <set>

#include "import/control/body.h"

namespace ingot::onnx {
namespace {

constexpr const char* roles[] = {"then_branch", "else_branch"};

class RanksDiffer : public Refusal {
 public:
  using Refusal::Refusal;
};

struct Branch {
  /// A branch may tie axes that the other one, and the graph around them, leave apart.
  std::unique_ptr<AxisTies> ties = std::make_unique<AxisTies>();
  std::unique_ptr<BodyDraft> draft;
  OnnxValues results;
  std::optional<NodeError> failure;
};

using ImportBranch = std::function<OnnxValues(Scope& inner, const Block& branch)>;

Branch import_branch(Scope& scope, const BlockNode& node, const char* role, const Names& captured,
                     const ImportBranch& content) {
  Branch branch;
  do {
    branch.draft = std::make_unique<BodyDraft>(scope, node.origin, *branch.ties);
    branch.draft->capture(captured);
    branch.results.clear();
    branch.failure.reset();
    try {
      for (const OnnxValue& result : content(branch.draft->scope, node.body(role))) {
        branch.results.push_back(result.packed(branch.draft->build));
      }
    } catch (const Refusal&) {
      throw;
    } catch (const NodeError& error) {
      branch.failure = error;
      if (!branch.ties->has_new_ties()) branch.ties->tie_all();
    }
  } while (branch.ties->has_new_ties());
  return branch;
}

void reconcile(Branch& a, Branch& b, const Origin& origin) {
  for (size_t i = 0; i < a.results.size(); ++i) {
    OnnxValue& left = a.results[i];
    OnnxValue& right = b.results[i];
    left = left.widened_for(right, a.draft->build);
    right = right.widened_for(left, b.draft->build);
    if (left.parts[0]->rank() == right.parts[0]->rank()) continue;
    throw RanksDiffer(origin, text("depending on the branch, a result has shape {} or {}. An "
                                   "output or a carried value must have one rank",
                                   left.parts[0]->shape, right.parts[0]->shape));
  }
}

OnnxValues add_if(Scope& scope, const BlockNode& node, Value* condition, const Names& captured,
                  const ImportBranch& content) {
  std::array branches{import_branch(scope, node, roles[0], captured, content),
                      import_branch(scope, node, roles[1], captured, content)};
  if (branches[0].failure && branches[1].failure) throw NodeError(*branches[0].failure);
  if (!branches[0].failure && !branches[1].failure) {
    reconcile(branches[0], branches[1], node.origin);
  }
  Attributes attributes;
  for (size_t i = 0; i < branches.size(); ++i) {
    const Branch& branch = branches[i];
    if (branch.failure) {
      attributes[text("{}_failure", roles[i])] = std::string(branch.failure->what());
      continue;
    }
    for (Value* value : values_of(branch.results)) branch.draft->add_output(value);
    attributes[roles[i]] = branch.draft->graph;
  }
  const Branch& model = branches[branches[0].failure ? 1 : 0];
  Values inputs = model.draft->arguments;
  inputs.insert(inputs.begin(), condition);
  const size_t count = model.draft->graph->outputs().size();
  std::span<Value* const> outputs =
      scope.builder(node.origin).add_node("ingot.If", inputs, attributes, count).outputs;
  OnnxValues results;
  for (const OnnxValue& form : model.results) results.push_back(form.taking(outputs));
  return results;
}

/// All the names that the If and the work after it may read.
Names names_read(const BlockNode& node, const Tasks& left, const Names& outputs) {
  std::set<std::string> names(outputs.begin(), outputs.end());
  const auto add = [&](const Names& more) { names.insert(more.begin(), more.end()); };
  add(node.captured);
  for (const Task& task : left) {
    if (task.branch != nullptr) {
      add(task.branch->outputs);
    } else {
      add(task.node->inputs);
      add(task.node->captured);
    }
  }
  return {names.begin(), names.end()};
}

Value* checked_condition(Scope& scope, const BlockNode& node) {
  AttributeReader(scope.state.decoder.attributes(*node.proto)).expect_nothing_left();
  for (const char* role : roles) {
    const Block& branch = node.body(role);
    if (!branch.inputs.empty() || branch.outputs.size() != node.outputs.size()) {
      fail("its {} must have no inputs and {} outputs", role, node.outputs.size());
    }
  }
  if (node.inputs.size() != 1 || node.inputs[0].empty() || node.bodies.size() != 2) {
    fail("it must have one input and two branches");
  }
  Value* condition = scope[node.inputs[0]].tensor();
  if (condition->type != DataType::boolean) {
    fail("the condition must be bool, but is {}", condition->type);
  }
  NodeBuilder build = scope.builder(node.origin);
  return as_scalar(condition, build);
}

}  // namespace

std::optional<OnnxValues> import_if(Scope& scope, const BlockNode& node, Tasks& left,
                                    const Names& outputs) {
  Value* condition = checked_condition(scope, node);
  if (const auto known = condition->known_scalar()) {
    scope.take_branch(node, node.body(roles[*known != 0 ? 0 : 1]), left);
    return std::nullopt;
  }
  try {
    const OnnxValues results =
        add_if(scope, node, condition, node.captured,
               [](Scope& inner, const Block& branch) { return inner.run(branch); });
    for (size_t i = 0; i < results.size(); ++i) {
      if (!node.outputs[i].empty()) scope.define(node.outputs[i], results[i]);
    }
    return std::nullopt;
  } catch (const RanksDiffer&) {
    return add_if(scope, node, condition, names_read(node, left, outputs),
                  [&](Scope& inner, const Block& branch) {
                    Tasks tasks = left;
                    inner.take_branch(node, branch, tasks);
                    return inner.run(std::move(tasks), outputs);
                  });
  }
}

}  // namespace ingot::onnx
