// The import of a block's nodes into one graph.
#pragma once

#include <deque>
#include <unordered_map>

#include "import/axis_ties.h"
#include "import/block.h"
#include "import/onnx_value.h"

namespace ingot::onnx {

/// What all the scopes of one import share.
struct ImportState {
  TensorDecoder decoder;
  bool is_stored_graph;
  int64_t opset = graph_opset;
  /// Bodies are imported again until their shapes settle, and this bounds that work.
  int64_t nodes_left = 0;
  /// Whether a Squeeze without axes has met a dynamic size, and whether the first such size of each
  /// is taken to be 1.
  bool has_open_squeeze = false;
  bool squeezes_first_dynamic_axis = false;
  /// If set, it receives the main graph's tensors.
  std::map<std::string, ValueInfo>* described = nullptr;
  /// By the names of the initializers whose place they take.
  std::map<std::string, Tensor> replaced;
};

/// A limit of Ingot's, as opposed to a fault of the model, which a branch may keep until it is run.
class Refusal : public NodeError {
 public:
  using NodeError::NodeError;
};

/// A node to import or, with `branch`, the end of an If's branch that is imported in its place.
struct Task {
  const BlockNode* node;
  const Block* branch = nullptr;
};

using Tasks = std::deque<Task>;

class Scope {
 public:
  Scope(ImportState& shared, Graph& target, AxisTies& target_ties, int nesting)
      : state(shared), graph(target), ties(target_ties), depth(nesting) {}

  bool has(const std::string& name) const { return items_.contains(name); }
  const OnnxValue& operator[](const std::string& name) const { return items_.at(name); }
  void define(const std::string& name, OnnxValue item);
  std::map<std::string, ValueInfo> describe_tensors() const;
  NodeBuilder builder(const Origin& origin) const { return {graph, nullptr, origin}; }

  /// Imports a block whose inputs have been defined, and returns its outputs.
  OnnxValues run(const Block& block);
  /// Does the tasks in order, and returns the items called `outputs`.
  OnnxValues run(Tasks tasks, const Names& outputs);
  /// Puts one branch of an If in front of `tasks`.
  void take_branch(const BlockNode& node, const Block& branch, Tasks& tasks);

  ImportState& state;
  Graph& graph;
  AxisTies& ties;
  const int depth;

 private:
  void enter(const Block& block, Tasks& tasks);
  OnnxValues items_called(const Names& names) const;
  void apply_ties(const BlockNode& node);
  OnnxValues translated(const BlockNode& node);
  Attributes closed_bodies(const BlockNode& node);

  std::unordered_map<std::string, OnnxValue> items_;
};

/// A node that takes or gives sequences or optional values, or has a body.
struct ContainerNode {
  bool has(size_t index) const {
    return index < source.inputs.size() && !source.inputs[index].empty();
  }
  /// These throw if the input is absent or of another kind.
  const OnnxValue& item(size_t index) const;
  Value* tensor(size_t index) const { return item(index).tensor(); }
  OnnxValue sequence(size_t index);

  const BlockNode& source;
  Scope& scope;
  AttributeReader attributes;
  NodeBuilder build;
};

struct ContainerTranslation {
  const char* op_type;
  size_t most_inputs;
  size_t body_count;
  OnnxValues (*apply)(ContainerNode& node);
};

std::vector<ContainerTranslation> container_translations();
std::vector<ContainerTranslation> loop_translations();
/// The operators that scopes import themselves, and do not pass on to `translate`.
std::vector<std::string> scope_operator_names();

/// The tensor at a position in a sequence.
Value* tensor_at(const OnnxValue& sequence, Value* position, NodeBuilder& build);

/// Imports an If. Where its branches give tensors of different ranks, each branch takes over all
/// the work that is `left`, and the items called `outputs` are returned.
std::optional<OnnxValues> import_if(Scope& scope, const BlockNode& node, Tasks& left,
                                    const Names& outputs);

}  // namespace ingot::onnx
