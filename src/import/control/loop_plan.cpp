#include "import/control/loop_plan.h"

#include <limits>

#include "import/missing_axes.h"

namespace ingot::onnx {
namespace {

/// Imports a body as if the carried values kept their first shapes. Each size that turns out to
/// change then becomes a symbol, and the body is imported again.
class LoopImporter {
 public:
  LoopImporter(Scope& scope, LoopPlan plan)
      : scope_(scope), plan_(std::move(plan)), build_(scope.builder(plan_.node.origin)) {
    for (OnnxValue& item : plan_.carried) {
      item = item.packed(build_);
      varies_.emplace_back(item.parts[0]->shape.size(), item.is_sequence());
    }
  }

  OnnxValues run() {
    AxisTies ties;
    while (true) {
      BodyDraft body(scope_, plan_.node.origin, ties);
      Trip trip = start_trip(body);
      const OnnxValues before = trip.carried;
      plan_.write_body(trip);
      if (ties.has_new_ties()) continue;
      bool is_settled = true;
      for (size_t i = 0; i < before.size(); ++i) {
        if (plan_.only_appended.contains(i)) continue;
        trip.carried[i] = trip.carried[i].widened_for(before[i], body.build);
        is_settled = admit(i, before[i], trip.carried[i]) && is_settled;
      }
      if (is_settled) return add_node(trip, before);
    }
  }

 private:
  Trip start_trip(BodyDraft& body) const {
    Trip trip{body, body.graph->add_input("trip", DataType::int64, {})};
    for (size_t i = 0; i < plan_.carried.size(); ++i) {
      if (plan_.only_appended.contains(i)) {
        trip.carried.push_back({OnnxValue::Kind::list, {}, plan_.carried[i].type});
        continue;
      }
      Values inputs;
      for (Value* value : plan_.carried[i].values()) {
        inputs.push_back(body.add_input(value, varies_[i]));
      }
      std::span<Value* const> source = inputs;
      trip.carried.push_back(plan_.carried[i].taking(source));
    }
    for (const OnnxValue& item : plan_.shared) trip.shared.push_back(body.capture(item));
    body.capture(plan_.node.captured);
    return trip;
  }

  /// Makes room in a carried value for what a trip turns it into. True if there was room.
  bool admit(size_t index, const OnnxValue& before, const OnnxValue& after) {
    OnnxValue& first = plan_.carried[index];
    first = first.widened_for(after, build_);
    const Shape& old_shape = before.parts[0]->shape;
    const Shape& new_shape = after.parts[0]->shape;
    if (first.parts[0]->shape.size() != new_shape.size()) {
      const Refusal refusal(
          plan_.node.origin,
          text("a trip turns a carried value of shape {} into {}, but its rank must stay",
               old_shape, new_shape));
      // It may only broadcast, as a sum that starts from a scalar 0 does. `add_node` checks that.
      const auto missing = std::ssize(new_shape) - first.parts[0]->rank();
      if (missing < 0 || !unsqueezed_.emplace(index, refusal).second) throw Refusal(refusal);
      first.parts[0] = Expr(build_, first.parts[0]).unsqueezed(first_integers(missing));
      varies_[index].insert(varies_[index].begin(), missing, false);
      return false;
    }
    if (old_shape.size() != new_shape.size()) {
      varies_[index].assign(new_shape.size(), true);
      return false;
    }
    bool fits = first.common == before.common && before.values().size() == after.values().size();
    for (size_t axis = 0; axis < old_shape.size(); ++axis) {
      if (varies_[index][axis] || old_shape[axis] == new_shape[axis]) continue;
      varies_[index][axis] = true;
      fits = false;
    }
    return fits;
  }

  void check_unsqueezed(const Graph& body, const OnnxValues& before) const {
    std::vector<const Value*> inputs;
    for (const auto& [index, refusal] : unsqueezed_) inputs.push_back(before[index].parts[0]);
    const std::vector<MissingAxes> harmless = harmless_missing_axes(body, inputs);
    auto next = harmless.begin();
    for (const auto& [index, refusal] : unsqueezed_) {
      if (*next++ == MissingAxes::none) throw Refusal(refusal);
    }
  }

  OnnxValues add_node(Trip& trip, const OnnxValues& before) {
    BodyDraft& body = trip.body;
    body.add_output(trip.condition != nullptr ? as_scalar(trip.condition, body.build)
                                              : body.build.scalar(DataType::boolean, 1));
    Values carried;
    Values appended;
    for (size_t i = 0; i < trip.carried.size(); ++i) {
      trip.carried[i] = trip.carried[i].packed(body.build);
      Values& list = plan_.only_appended.contains(i) ? appended : carried;
      list = joined(list, trip.carried[i].values());
    }
    for (Value* value : joined(joined(carried, trip.slices), appended)) body.add_output(value);
    check_unsqueezed(*body.graph, before);

    const Tensor no_limit = integer_tensor({std::numeric_limits<int64_t>::max()});
    Values inputs{
        as_scalar(plan_.most_trips != nullptr ? plan_.most_trips : build_.constant(no_limit),
                  build_),
        plan_.condition != nullptr ? as_scalar(plan_.condition, build_)
                                   : build_.scalar(DataType::boolean, 1)};
    inputs.insert(inputs.end(), body.arguments.begin(), body.arguments.end());
    Attributes attributes{{"body", body.graph}, {"carried_count", std::ssize(carried)}};
    if (!appended.empty()) attributes["joined_count"] = std::ssize(appended);
    std::span<Value* const> outputs =
        build_.add_node("ingot.Loop", inputs, attributes, body.graph->outputs().size() - 1).outputs;
    std::span<Value* const> additions = outputs.last(appended.size());
    OnnxValues results;
    for (size_t i = 0; i < plan_.carried.size(); ++i) {
      results.push_back(
          plan_.only_appended.contains(i)
              ? plan_.carried[i].followed_by(trip.carried[i].taking(additions), build_)
              : plan_.carried[i].taking(outputs));
    }
    for (Value* stack : outputs.first(trip.slices.size())) results.push_back(OnnxValue::of(stack));
    return results;
  }

  Scope& scope_;
  LoopPlan plan_;
  NodeBuilder build_;
  /// For each carried item, by axis.
  std::vector<std::vector<bool>> varies_;
  /// The carried tensors that were given leading axes, and what to say if that changes a result.
  std::map<size_t, Refusal> unsqueezed_;
};

}  // namespace

OnnxValues add_loop(Scope& scope, LoopPlan plan) {
  return LoopImporter(scope, std::move(plan)).run();
}

}  // namespace ingot::onnx
