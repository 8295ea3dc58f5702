// Plans concatenations, so that their parts are written in place.
#pragma once

#include <set>

#include "plan/lower/schedule_builder.h"

namespace ingot {

/// Lowers Concat and Pad. Where a Concat joins whole vectors along the innermost stored axis, the
/// steps that make its parts write them in place. A part of several Concats is written into the
/// last, and the earlier ones are views of that where they can be, as in a densely connected block.
/// A value whose pieces a Concat joins again, as in a CSP block, is written in place too.
class ConcatPlanner {
 public:
  ConcatPlanner(const Graph& graph, ScheduleBuilder& builder);

  /// As `ScheduleBuilder::allocate_for`, for steps that can write rows with gaps between them.
  Operand allocate_for(const Value* value, const Ints& order, bool is_activation);
  /// False if the node is neither, or needs the reference kernel.
  bool lower(const Node& node);

 private:
  /// A Concat, and the position of one of its inputs.
  using Slot = std::pair<const Node*, size_t>;

  Operand allocate_like_parts(const Node& node, size_t part_count);
  /// The slot's place in its Concat, which must have been allocated.
  Operand place_of(Slot slot) const;
  void fill(Slot slot);
  bool lower_as_view(const Node& concat);
  bool lower_pad(const Node& node);

  ScheduleBuilder& builder_;
  std::map<const Value*, Slot> homes_;
  std::map<const Node*, Operand> wholes_;
  std::set<Slot> filled_;
};

}  // namespace ingot
