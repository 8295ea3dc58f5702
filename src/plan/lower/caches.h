// KV caches: inputs that come out again with some rows added or replaced.
//
// A cache and its result each have a symbol for spare rows after those that they hold. A caller's
// dense arrays have none. A context that keeps a cache as a state gives both one address and as
// many spare rows as make their strides equal, and the copy from one to the other is then left out.
#pragma once

#include "plan/lower/schedule_builder.h"

namespace ingot {

/// Only a graph that has had this gets caches. It needs all its sizes to follow from its inputs'.
void add_spare_row_symbols(Graph& graph, const Backend& backend);

class CachePlanner {
 public:
  CachePlanner(const Graph& graph, ScheduleBuilder& builder);

  /// False if the node has no part in updating a cache.
  bool lower(const Node& node);
  /// After all passes, which leave the copies of the old rows alone as they do not know their kind.
  void finish(Schedule& schedule) const;

  /// The nodes between one input and one output.
  struct Update {
    size_t input;
    size_t output;
    /// The input, or a view of it with the same rows.
    const Value* past;
    /// At least one of them is not null.
    const Node* concat;
    const Node* scatter;
  };

 private:
  Operand start(size_t number);

  const Graph& graph_;
  ScheduleBuilder& builder_;
  std::vector<Update> updates_;
};

}  // namespace ingot
