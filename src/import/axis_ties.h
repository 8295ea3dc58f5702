// Decides which of the input axes that share a name share a symbol.
//
// ONNX says that such axes are equal, but ONNX Runtime does not check it, and exporters reuse
// names. So each axis starts with a symbol of its own, and a name is only a hint: two axes with one
// hint are tied when an operator relates them. Nodes that came before a tie were inferred without
// it, so a graph is imported again until no new tie is found. Models whose axes agree thus get the
// formulas, and so the rewrites and fusions, that trusting the names would give.
#pragma once

#include <map>
#include <set>

#include "graph/graph.h"

namespace ingot::onnx {

/// The ties among one graph's input axes. They outlast each attempt to import it.
class AxisTies {
 public:
  /// Forgets the last attempt's symbols.
  void start_attempt();
  /// The size of an axis, which `key` names in every attempt. Unless it is tied to an earlier axis,
  /// that is a new symbol of `graph`, called `name` or, if that is taken, a variant of it.
  Dim size_of(const std::string& key, const std::string& hint, const std::string& name,
              Graph& graph);
  /// Sizes with equal hints would be equal if all names were trusted.
  std::string hint_of(const Dim& size, const Graph& graph);

  /// Looks for ties in the nodes that were added since the last call.
  void observe(const Graph& graph);
  /// Rewrites a value's formulas with this attempt's ties. Without it they grow with every layer.
  void apply_to(Value& value) const;
  bool has_new_ties() const { return has_new_ties_; }
  /// Trusts all names, for a graph that cannot be imported otherwise. False if that is no change.
  bool tie_all();

 private:
  using Symbols = std::vector<int>;

  struct Axis {
    std::string key;
    /// The first symbol with the same hint.
    int namesake;
  };

  void cover(const Graph& graph);
  std::string leader_of(std::string key) const;
  bool are_namesakes(int a, int b) const;
  void tie(int a, int b);
  Dim tied(const Dim& size) const;
  Dim trusting_names(const Dim& size) const;
  void tie_for_agreement(const Dim& left, const Dim& right, int64_t base, Symbols alike);
  void tie_for_equality(const Dim& left, const Dim& right);
  void tie_like_earlier(const Requirement& requirement);
  void tie_for_lookup(const Node& node);

  /// From an axis's key to that of an earlier axis that it is tied to.
  std::map<std::string, std::string> leaders_;

  std::map<std::string, int> symbol_by_key_;
  std::map<std::string, int> symbol_by_hint_;
  std::set<std::string> names_;
  /// All three by symbol. The last two say what it stands for now, and with all names trusted.
  std::vector<Axis> axes_;
  Shape tied_;
  Shape trusted_;
  /// The symbols of the first broadcast that, with all names trusted, has each pair of formulas.
  std::map<std::string, std::set<int>> broadcasts_;
  /// By value, whether its content depends on sizes alone.
  std::vector<bool> is_shape_only_;
  size_t nodes_seen_ = 0;
  bool has_namesakes_ = false;
  bool has_new_ties_ = false;
};

/// The model's name for a size, without what `AxisTies` adds to tell symbols apart.
std::string declared_name(const Dim& size);

}  // namespace ingot::onnx
