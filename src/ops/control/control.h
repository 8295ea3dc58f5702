// Operators that call graphs. The importer spells If, Loop, Scan and SequenceMap with these two.
#pragma once

#include "ops/operator.h"

namespace ingot {

/// A graph that reads nothing but its inputs, and has symbols of its own.
struct Body {
  /// The attribute that holds it.
  std::string role;
  /// Null for a branch that cannot run, such as one written for inputs of another rank.
  Subgraph graph;
  /// The error of a run that takes such a branch.
  std::string failure;
};

class Control : public Operator {
 public:
  void reference(InputTensors inputs, OutputTensors outputs) const override;
  /// A body may draw random numbers or never end, so nothing is computed ahead of a run.
  bool is_random() const override { return true; }

  /// The node's inputs from this one on go to its bodies' last inputs.
  virtual size_t first_argument() const = 0;

  std::vector<Body> bodies;
};

/// ingot.If(condition, arguments...). Both branches take all the arguments.
class If final : public Control {
 public:
  explicit If(AttributeReader& attributes);

  void infer(Inference& inference) const override;
  size_t first_argument() const override { return 1; }
  /// The position among `bodies`. Throws if that branch cannot run.
  size_t branch_for(bool condition) const;
};

/// ingot.Loop(most trips, condition, carried values..., further arguments...). The body takes the
/// trip's number and the arguments. It gives the next condition, the carried values, and slices
/// that are stacked over the trips. The last `joined_count` of those are instead joined along their
/// first axis, whose size may change.
class Loop final : public Control {
 public:
  explicit Loop(AttributeReader& attributes);

  void infer(Inference& inference) const override;
  size_t first_argument() const override { return 2; }

  size_t carried_count;
  size_t joined_count;
  /// Whether the body's condition is always true.
  bool never_breaks = false;

 private:
  Dim trip_count(Inference& inference) const;
};

/// The graphs that the node calls, if any.
std::vector<Graph*> bodies_of(const Node& node);
/// A warning for each of the node's branches that cannot run.
std::vector<std::string> failures_of(const Node& node);
/// Calls `visit` with the graph, and then with every graph below it.
void for_each_graph(Graph& graph, const std::function<void(Graph&)>& visit);

/// Gives values to the symbols in the shape of one of a graph's inputs. Those without one are -1.
void bind_symbols(const Value& input, const Ints& shape, SymbolValues& symbols);
/// Gives values to the new symbols in the shape of a node's output, and checks its other sizes.
void learn_symbols(const Value& output, const Ints& shape, SymbolValues& symbols);
/// The shape of a Loop's stacked output after no trips. Sizes that only a trip would tell are 0.
Ints shape_without_trips(const Value& output, const SymbolValues& symbols);
/// Throws unless a trip's slice is like those before it.
void check_slice(const Ints& slice, const Ints& earlier);

}  // namespace ingot
