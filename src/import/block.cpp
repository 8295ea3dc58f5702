#include "import/block.h"

#include <algorithm>
#include <ranges>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "onnx/wire.h"
#include "ops/node_builder.h"

namespace ingot::onnx {
namespace {

/// Edited models are not always sorted, so a node waits until its inputs exist.
void sort_nodes(std::vector<BlockNode>& nodes) {
  std::unordered_set<std::string> pending;
  for (const BlockNode& node : nodes) pending.insert(node.outputs.begin(), node.outputs.end());
  pending.erase("");
  const auto first_pending = [&](const BlockNode& node) -> const std::string* {
    for (const Names* names : {&node.inputs, &node.captured}) {
      for (const std::string& name : *names) {
        if (pending.contains(name)) return &name;
      }
    }
    return nullptr;
  };
  std::vector<BlockNode> sorted;
  std::map<std::string, std::vector<BlockNode*>> waiting;
  for (BlockNode& next : nodes) {
    std::vector<BlockNode*> ready{&next};
    while (!ready.empty()) {
      BlockNode& node = *ready.back();
      ready.pop_back();
      if (const std::string* missing = first_pending(node)) {
        waiting[*missing].push_back(&node);
        continue;
      }
      for (const std::string& name : sorted.emplace_back(std::move(node)).outputs) {
        pending.erase(name);
        const auto woken = waiting.extract(name);
        if (woken) ready.insert(ready.end(), woken.mapped().begin(), woken.mapped().end());
      }
    }
  }
  if (!waiting.empty()) {
    const auto& [name, stuck] = *waiting.begin();
    throw NodeError(stuck[0]->origin,
                    text("its input {} depends on a cycle in the graph", in_quotes(name)));
  }
  nodes = std::move(sorted);
}

class Arranger {
 public:
  explicit Arranger(bool is_stored_graph) : is_stored_graph_(is_stored_graph) {}

  /// Adds the outer tensors that the graph reads to `captured`.
  Block arrange(const GraphProto& graph, std::set<std::string>& captured) {
    Block block{&graph};
    levels_.emplace_back();
    for (const std::string_view message : graph.initializers) {
      // One that is listed again replaces the first when the block is entered, as in ONNX Runtime.
      const std::string name = name_of_tensor(message);
      const bool is_repeated = levels_.back().contains(name);
      block.initializers.emplace_back(is_repeated ? levels_.back().at(name) : define(name),
                                      message);
    }
    const Level weights = levels_.back();
    for (const ValueProto& input : graph.inputs) {
      if (weights.contains(input.name)) continue;
      block.inputs.emplace_back(input).name = define(input.name);
    }
    for (const NodeProto& proto : graph.nodes) {
      BlockNode& node = block.nodes.emplace_back(&proto, full_op_type(proto), origin_of(proto));
      at_node(node.origin, [&] {
        for (const std::string& name : proto.outputs) {
          node.outputs.push_back(name.empty() ? name : define(name));
        }
      });
    }
    std::set<std::string> read;
    for (BlockNode& node : block.nodes) {
      at_node(node.origin, [&] { connect(node); });
      read.insert(node.inputs.begin(), node.inputs.end());
      read.insert(node.captured.begin(), node.captured.end());
    }
    for (const ValueProto& output : graph.outputs) {
      read.insert(block.outputs.emplace_back(find(output.name, "the output")));
    }
    sort_nodes(block.nodes);
    read.erase("");
    for (const auto& [given, unique] : levels_.back()) read.erase(unique);
    captured.merge(read);
    levels_.pop_back();
    return block;
  }

 private:
  /// From the names in one graph to those in its block.
  using Level = std::unordered_map<std::string, std::string>;

  Origin origin_of(const NodeProto& node) const {
    if (!is_stored_graph_) return {node.shown_name(), full_op_type(node)};
    if (node.exemption < 0 || node.exemption > static_cast<int64_t>(Exemption::fp32)) {
      fail("node {} has the unknown precision {}", in_quotes(node.name), node.exemption);
    }
    return {node.name, node.doc, static_cast<Exemption>(node.exemption)};
  }

  std::string define(const std::string& name) {
    if (levels_.back().contains(name)) fail("tensor {} is defined twice", in_quotes(name));
    std::string unique = name;
    while (!taken_.insert(unique).second) unique = text("{}#{}", name, taken_.size() + ++clashes_);
    return levels_.back()[name] = unique;
  }

  const std::string& find(const std::string& name, const char* role) const {
    for (const Level& level : std::views::reverse(levels_)) {
      if (const auto found = level.find(name); found != level.end()) return found->second;
    }
    fail("nothing defines {} {}", role, in_quotes(name));
  }

  void connect(BlockNode& node) {
    for (const std::string& name : node.proto->inputs) {
      node.inputs.push_back(name.empty() ? name : find(name, "its input"));
    }
    std::set<std::string> captured;
    for (const GraphProto& graph : node.proto->subgraphs) {
      node.bodies.push_back(arrange(graph, captured));
    }
    node.captured.assign(captured.begin(), captured.end());
  }

  bool is_stored_graph_;
  std::vector<Level> levels_;
  std::unordered_set<std::string> taken_;
  size_t clashes_ = 0;
};

}  // namespace

const Block& BlockNode::body(const std::string& attribute) const {
  for (const Block& block : bodies) {
    if (block.proto->attribute == attribute) return block;
  }
  fail("attribute {} is missing", in_quotes(attribute));
}

std::string full_op_type(const NodeProto& node) {
  return node.domain.empty() ? node.op_type : node.domain + "." + node.op_type;
}

Block arrange(const GraphProto& graph, bool is_stored_graph) {
  std::set<std::string> captured;
  return Arranger(is_stored_graph).arrange(graph, captured);
}

}  // namespace ingot::onnx
