#include "import/control/loop_plan.h"

#include <limits>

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
    while (true) {
      BodyDraft body(scope_, plan_.node.origin);
      Trip trip = start_trip(body);
      const OnnxValues before = trip.carried;
      plan_.write_body(trip);
      bool is_settled = true;
      for (size_t i = 0; i < before.size(); ++i) {
        trip.carried[i] = trip.carried[i].widened_for(before[i], body.build);
        is_settled = admit(i, before[i], trip.carried[i]) && is_settled;
      }
      if (is_settled) return add_node(trip);
    }
  }

 private:
  Trip start_trip(BodyDraft& body) const {
    Trip trip{body, body.graph->add_input("trip", DataType::int64, {})};
    for (size_t i = 0; i < plan_.carried.size(); ++i) {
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
      throw Refusal(plan_.node.origin,
                    text("a trip turns a carried value of shape {} into {}, but its rank must stay",
                         old_shape, new_shape));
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

  OnnxValues add_node(Trip& trip) {
    BodyDraft& body = trip.body;
    body.add_output(trip.condition != nullptr ? as_scalar(trip.condition, body.build)
                                              : body.build.scalar(DataType::boolean, 1));
    const Values carried = values_of(trip.carried);
    for (Value* value : carried) body.add_output(value);
    for (Value* value : trip.slices) body.add_output(value);

    const Tensor no_limit = integer_tensor({std::numeric_limits<int64_t>::max()});
    Values inputs{
        as_scalar(plan_.most_trips != nullptr ? plan_.most_trips : build_.constant(no_limit),
                  build_),
        plan_.condition != nullptr ? as_scalar(plan_.condition, build_)
                                   : build_.scalar(DataType::boolean, 1)};
    inputs.insert(inputs.end(), body.arguments.begin(), body.arguments.end());
    const Attributes attributes{{"body", body.graph}, {"carried_count", std::ssize(carried)}};
    std::span<Value* const> outputs =
        build_.add_node("ingot.Loop", inputs, attributes, carried.size() + trip.slices.size())
            .outputs;
    OnnxValues results;
    for (const OnnxValue& form : plan_.carried) results.push_back(form.taking(outputs));
    for (Value* stack : outputs) results.push_back(OnnxValue::of(stack));
    return results;
  }

  Scope& scope_;
  LoopPlan plan_;
  NodeBuilder build_;
  /// For each carried item, by axis.
  std::vector<std::vector<bool>> varies_;
};

}  // namespace

OnnxValues add_loop(Scope& scope, LoopPlan plan) {
  return LoopImporter(scope, std::move(plan)).run();
}

}  // namespace ingot::onnx
