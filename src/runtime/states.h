// Tensors that stay in a context: what one run gives as an output, the next reads as an input.
#pragma once

#include "ingot/engine.h"
#include "runtime/executable.h"

namespace ingot {

/// From the name of an input to that of the output which replaces it. Without an output, the input
/// keeps what it was last given.
using StatePairs = std::map<std::string, std::string>;

/// Throws unless each pair names an input and an output of one type and rank.
void check_state_pairs(const Graph& graph, const StatePairs& pairs);

class States {
 public:
  States(const Executable& executable, const StatePairs& pairs, Queue& queue);

  bool holds_input(size_t input) const;
  bool holds_output(size_t output) const;
  bool are_all_in_place() const;
  /// They are zeros again, and caches are empty.
  void reset();
  /// A cache that has to grow makes room for this many rows at once.
  void expect_rows(int64_t rows) { expected_rows_ = rows; }
  /// Later runs leave the state as it is.
  void freeze(const std::string& input);

  /// Adds each state that is not given, with its shape alone.
  Inputs with_shapes(Inputs inputs) const;
  /// Takes the content of the states that were given, once the above has been checked.
  void take_from(Inputs& inputs);
  /// Updates the shapes that `with_shapes` put there. Returns whether any has changed.
  bool update_shapes(Inputs& inputs) const;
  /// With the shapes that the states start from.
  NamedShapes with_first_shapes(NamedShapes shapes) const;
  /// For the states that are copied after a run. Caches are written in place.
  void add_buffers_to(OutputBuffers& buffers);

  /// Before a run: makes room in the caches, and sets the symbols for their spare rows.
  void prepare(SymbolValues& symbols);
  void* address_of_input(size_t input) const;
  /// Gives each cache's result the cache's own address.
  void place_caches(std::vector<void*>& addresses) const;
  /// After a run has been started.
  void advance();

 private:
  struct Slot {
    const Value* input;
    size_t input_number;
    std::optional<size_t> output;
    /// Null unless it is updated in place.
    const Schedule::Cache* cache = nullptr;
    bool is_frozen = false;
    /// Empty until it has content.
    std::optional<Ints> shape;
    /// What the current run makes of it.
    Ints next_shape;
    Memory memory;
    size_t bytes = 0;
    /// The rows that a cache has room for.
    int64_t capacity = 0;
    /// What the last run read, if its result did not fit there.
    Memory outgrown;
  };

  Ints first_shape(const Slot& slot, const NamedShapes& others) const;
  void fill(Slot& slot, const TensorView& content);
  void grow_cache(Slot& slot, int64_t rows);
  void* room_for_result(Slot& slot, const Ints& shape, size_t bytes);
  Memory zeros(size_t bytes);

  const Executable& executable_;
  Queue& queue_;
  int64_t expected_rows_ = 0;
  std::vector<Slot> slots_;
  /// Null for an input that is no state.
  std::vector<Slot*> by_input_;
};

}  // namespace ingot
