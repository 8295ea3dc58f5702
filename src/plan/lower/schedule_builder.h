// What lowerings use to add steps and buffers to a schedule.
#pragma once

#include <set>

#include "plan/backend.h"
#include "plan/schedule/program.h"

namespace ingot {

class ConcatPlanner;

/// Keeps track of where each value lies while a graph is lowered, and adds the copies that bring a
/// value into the layout or type that a step needs.
class ScheduleBuilder {
 public:
  ScheduleBuilder(const Graph& graph, const Backend& target);
  ~ScheduleBuilder();

  ConcatPlanner& concats() { return *concats_; }

  /// Names the steps that are added from now on.
  void set_origins(std::vector<Origin> origins) { origins_ = std::move(origins); }
  void add_step(StepDesc desc, std::vector<Operand> inputs, std::vector<Operand> outputs);
  /// Brings the operands into the output's storage order, and merges their axes.
  void add_pointwise(Program program, std::vector<Operand> inputs, Operand output);
  void add_copy(const Operand& from, const Operand& to);
  void add_body(Schedule body) { schedule_.bodies.push_back(std::move(body)); }

  /// Constants and shape-only values get a buffer when they are first asked for.
  Operand operand(const Value* value);
  void place(const Value* value, Operand where) { places_[value->id] = std::move(where); }
  /// Places an output of the graph, which then stays there even if that is not dense.
  void place_output(const Value* value, const Operand& where);
  /// Places a value whose memory is not the schedule's own.
  Operand receive(const Value* value);
  Operand allocate(const Shape& shape, const Ints& order, DataType type);
  /// Allocates and places a step's result.
  Operand allocate_for(const Value* value, const Ints& order, bool is_activation);
  /// How the present step takes the operands of a product, if their type in the graph is `type`.
  DataType operand_type(DataType type) const;
  /// How it stores a result.
  DataType result_type(DataType type, bool is_activation) const;
  /// Whether the operand is stored as activations of the graph's type `type` are.
  bool is_activation(const Operand& stored, DataType type) const;
  /// Whichever of the back end's storage types for the value is nearest to how it is stored now.
  DataType kernel_type(const Value* value);

  /// `source` itself if it is dense, aligned and of the type, else a copy that is.
  Operand dense(const Operand& source, const Ints& order, DataType type);
  Operand dense(const Operand& source, DataType type);
  /// As above, but constants are converted ahead of time.
  Operand dense(const Value* value, DataType type);

  /// In 32 bits if they are constants that fit, which halves what a gather reads of them.
  Operand indices(const Value* value);

  Schedule finish(const Graph& graph);

  const Backend& backend;

 private:
  Operand add_buffer(Buffer buffer, const Shape& shape);

  Schedule schedule_;
  std::vector<std::optional<Operand>> places_;
  /// By source buffer: what was copied, and the copy.
  std::multimap<int, std::pair<Operand, Operand>> copies_;
  std::set<const Value*> placed_outputs_;
  std::vector<Origin> origins_;
  std::unique_ptr<ConcatPlanner> concats_;
};

}  // namespace ingot
