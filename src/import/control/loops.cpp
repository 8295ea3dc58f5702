// Loop, Scan and SequenceMap, which all become ingot.Loop.
#include <algorithm>

#include "import/control/loop_plan.h"
#include "ops/control/check.h"
#include "ops/math/elementwise.h"

namespace ingot::onnx {
namespace {

OnnxValues run_block(Scope& scope, const Block& block, const OnnxValues& inputs,
                     size_t least_outputs) {
  if (block.inputs.size() != inputs.size()) {
    fail("its body has {} inputs, where {} are given", block.inputs.size(), inputs.size());
  }
  if (block.outputs.size() < least_outputs) {
    fail("its body has {} outputs, where {} are needed", block.outputs.size(), least_outputs);
  }
  for (size_t i = 0; i < inputs.size(); ++i) scope.define(block.inputs[i].name, inputs[i]);
  return scope.run(block);
}

/// Takes the carried values from the front of `results`, and the slices from the rest.
void end_trip(Trip& trip, std::span<const OnnxValue> results) {
  std::copy_n(results.begin(), trip.carried.size(), trip.carried.begin());
  for (const OnnxValue& slice : results.subspan(trip.carried.size())) {
    trip.slices.push_back(slice.tensor());
  }
}

/// Some bodies declare the trip's number or the condition as a list of one element.
OnnxValue as_declared(Value* scalar, const Block& block, size_t input, NodeBuilder& build) {
  const bool is_list = input < block.inputs.size() && block.inputs[input].shape &&
                       block.inputs[input].shape->size() == 1;
  return OnnxValue::of(is_list ? build.add("Reshape", {scalar, build.integers({1})}) : scalar);
}

/// Whether the block gives the sequence `name` as its output number `output`, and does nothing with
/// it but append to it, perhaps in the branches of an If.
bool only_appends(const Block& block, std::string name, size_t output) {
  for (const BlockNode& node : block.nodes) {
    const bool is_captured = std::ranges::count(node.captured, name) > 0;
    if (!is_captured && std::ranges::count(node.inputs, name) == 0) continue;
    size_t result = 0;
    if (is_captured && node.op_type == "If") {
      const auto passes_on = [&](const Block& branch) {
        return only_appends(branch, name, result);
      };
      while (result < node.outputs.size() && !std::ranges::all_of(node.bodies, passes_on)) ++result;
    } else if (node.op_type != "Identity" &&
               (node.op_type != "SequenceInsert" ||
                (node.inputs.size() > 2 && !node.inputs[2].empty()))) {
      return false;
    }
    const auto reads = [&](const BlockNode& other) {
      return &other != &node && std::ranges::count(joined(other.inputs, other.captured), name) > 0;
    };
    if (result >= node.outputs.size() || std::ranges::any_of(block.nodes, reads) ||
        std::ranges::count(block.outputs, name) > 0) {
      return false;
    }
    name = node.outputs[result];
  }
  return output < block.outputs.size() && block.outputs[output] == name &&
         std::ranges::count(block.outputs, name) == 1;
}

OnnxValues loop(ContainerNode& node) {
  const Block& block = node.source.body("body");
  LoopPlan plan{node.source, node.has(0) ? node.tensor(0) : nullptr,
                node.has(1) ? node.tensor(1) : nullptr};
  for (size_t i = 2; i < node.source.inputs.size(); ++i) {
    const OnnxValue& item = plan.carried.emplace_back(node.item(i));
    if (item.is_sequence() && item.presence == nullptr && i < block.inputs.size() &&
        only_appends(block, block.inputs[i].name, i - 1)) {
      plan.only_appended.insert(i - 2);
    }
  }
  plan.write_body = [&](Trip& trip) {
    NodeBuilder& build = trip.body.build;
    OnnxValues inputs{as_declared(trip.number, block, 0, build),
                      as_declared(build.scalar(DataType::boolean, 1), block, 1, build)};
    inputs.insert(inputs.end(), trip.carried.begin(), trip.carried.end());
    const OnnxValues results = run_block(trip.body.scope, block, inputs, 1 + trip.carried.size());
    // ONNX ignores this in a loop without a condition of its own, but ONNX Runtime does not, and
    // onnxscript's `break` counts on that.
    trip.condition = results[0].tensor();
    if (!node.has(0) && !node.has(1) && trip.condition->known_scalar() == 1.0) {
      fail("it has no trip count and no condition, so it never ends");
    }
    end_trip(trip, std::span(results).subspan(1));
  };
  return add_loop(node.scope, std::move(plan));
}

/// One entry for each of `count` tensors. They are 0 if the attribute is absent.
Ints take_list(AttributeReader& attributes, const std::string& name, size_t count) {
  Ints list = attributes.take<Ints>(name).value_or(Ints(count));
  if (list.size() != count) fail("attribute {} must have {} entries", in_quotes(name), count);
  return list;
}

struct ScanPlan {
  OnnxValues states;
  OnnxValues scanned;
  Ints axes;
  Ints directions;
};

/// Runs the body on `length` slices, and stacks its results along a new first axis.
OnnxValues scan_slices(Scope& scope, const BlockNode& node, const ScanPlan& scan, Value* length) {
  LoopPlan plan{node, length, nullptr, scan.states, scan.scanned};
  plan.shared.push_back(OnnxValue::of(length));
  plan.write_body = [&](Trip& trip) {
    NodeBuilder& build = trip.body.build;
    Value* last = build.add("Sub", {trip.shared.back().tensor(), build.scalar(DataType::int64, 1)});
    OnnxValues inputs = trip.carried;
    for (size_t i = 0; i < scan.scanned.size(); ++i) {
      Value* index = scan.directions[i] != 0 ? build.add("Sub", {last, trip.number}) : trip.number;
      inputs.push_back(OnnxValue::of(
          build.add("Gather", {trip.shared[i].tensor(), index}, {{"axis", scan.axes[i]}})));
    }
    end_trip(trip, run_block(trip.body.scope, node.body("body"), inputs, trip.carried.size()));
  };
  return add_loop(scope, std::move(plan));
}

Value* common_length(const Shape& lengths, NodeBuilder& build) {
  for (const Dim& length : lengths) {
    add_check(build, {Requirement::Kind::equal,
                      length,
                      lengths.front(),
                      "its inputs must be equally long, but their lengths are {}",
                      {lengths}});
  }
  return build.sizes({lengths.front()}, DataType::int64, {});
}

Value* common_length(const OnnxValues& tensors, const Ints& axes, NodeBuilder& build) {
  Shape lengths;
  for (size_t i = 0; i < tensors.size(); ++i) {
    const Value* tensor = tensors[i].tensor();
    lengths.push_back(tensor->shape[checked_axis(axes[i], tensor->rank())]);
  }
  return common_length(lengths, build);
}

ScanPlan scan_inputs(ContainerNode& node, size_t first, const char* directions) {
  const auto count = node.attributes.take_required<int64_t>("num_scan_inputs");
  const int64_t state_count = std::ssize(node.source.inputs) - int64_t(first) - count;
  if (count < 1 || state_count < 0)
    fail("num_scan_inputs is {}, which its inputs do not fit", count);
  ScanPlan scan{{}, {}, Ints(count), take_list(node.attributes, directions, count)};
  for (size_t i = first; i < node.source.inputs.size(); ++i) {
    (std::ssize(scan.states) < state_count ? scan.states : scan.scanned).push_back(node.item(i));
  }
  return scan;
}

/// In opset 8 every tensor has a batch axis first, and each of the batch has its own length.
OnnxValues batched_scan(ContainerNode& node) {
  const ScanPlan scan = scan_inputs(node, 1, "directions");
  OnnxValues batched = scan.states;
  batched.insert(batched.end(), scan.scanned.begin(), scan.scanned.end());
  Value* batch = common_length(batched, Ints(batched.size()), node.build);
  if (node.has(0)) batched.push_back(node.item(0));
  LoopPlan plan{node.source, batch, nullptr, {}, batched};
  plan.write_body = [&](Trip& trip) {
    NodeBuilder& build = trip.body.build;
    ScanPlan one = scan;
    auto next = trip.shared.begin();
    const auto slice = [&] { return build.add("Gather", {next++->tensor(), trip.number}); };
    for (OnnxValue& state : one.states) state = OnnxValue::of(slice());
    for (OnnxValue& scanned : one.scanned) scanned = OnnxValue::of(slice());
    Value* longest = common_length(one.scanned, one.axes, build);
    Value* length = node.has(0) ? slice() : longest;
    for (const OnnxValue& result : scan_slices(trip.body.scope, node.source, one, length)) {
      Value* value = result.tensor();
      if (node.has(0) && trip.slices.size() >= one.states.size()) {
        Value* pads = build.integers({0, longest->known_integers().value()[0] - value->shape[0]});
        value = build.add("Pad", {value, pads, nullptr, build.integers({0})});
      }
      trip.slices.push_back(value);
    }
  };
  return add_loop(node.scope, std::move(plan));
}

OnnxValues scan(ContainerNode& node) {
  if (node.source.proto->opset.value_or(node.scope.state.opset) < 9) return batched_scan(node);
  NodeBuilder& build = node.build;
  ScanPlan plan = scan_inputs(node, 0, "scan_input_directions");
  plan.axes = take_list(node.attributes, "scan_input_axes", plan.scanned.size());
  OnnxValues results =
      scan_slices(node.scope, node.source, plan, common_length(plan.scanned, plan.axes, build));
  const std::span stacks = std::span(results).subspan(plan.states.size());
  const Ints axes = take_list(node.attributes, "scan_output_axes", stacks.size());
  const Ints directions = take_list(node.attributes, "scan_output_directions", stacks.size());
  for (size_t i = 0; i < stacks.size(); ++i) {
    Value* stack = stacks[i].tensor();
    if (directions[i] != 0) {
      Value* back = build.integers({-1});
      Value* front = build.integers({std::numeric_limits<int64_t>::min()});
      stack = build.add("Slice", {stack, back, front, build.integers({0}), back});
    }
    Ints order = first_integers(stack->rank());
    const auto place = std::ptrdiff_t(checked_axis(axes[i], stack->rank()));
    std::rotate(order.begin(), order.begin() + 1, order.begin() + 1 + place);
    stacks[i] = OnnxValue::of(build.add("Transpose", {stack}, {{"perm", order}}));
  }
  return results;
}

/// Runs a SequenceMap's body on the tensors at one position.
Values map_position(Scope& scope, const BlockNode& node, OnnxValues inputs, Value* position) {
  NodeBuilder build = scope.builder(node.origin);
  for (OnnxValue& input : inputs) {
    if (input.is_sequence()) input = OnnxValue::of(tensor_at(input, position, build));
  }
  Values results;
  for (const OnnxValue& result : run_block(scope, node.body("body"), inputs, node.outputs.size())) {
    results.push_back(result.tensor());
  }
  return results;
}

/// The body is written out for each position of a list, whose tensors may differ in rank.
OnnxValues map_list(ContainerNode& node, const OnnxValues& inputs) {
  OnnxValues lists(node.source.outputs.size(), {OnnxValue::Kind::list});
  for (int64_t position = 0; position < std::ssize(inputs[0].parts); ++position) {
    Scope inner(node.scope.state, node.scope.graph, node.scope.ties, node.scope.depth);
    for (const std::string& name : node.source.captured) inner.define(name, node.scope[name]);
    const Values results =
        map_position(inner, node.source, inputs, node.build.sizes({position}, DataType::int64, {}));
    for (size_t i = 0; i < lists.size(); ++i) {
      lists[i].type = lists[i].parts.emplace_back(results[i])->type;
    }
  }
  return lists;
}

OnnxValues sequence_map(ContainerNode& node) {
  OnnxValues inputs{node.sequence(0)};
  Shape lengths{inputs[0].length()};
  for (size_t i = 1; i < node.source.inputs.size(); ++i) {
    const OnnxValue& input = inputs.emplace_back(node.item(i).unwrapped(node.build));
    if (input.is_sequence()) lengths.push_back(input.length());
  }
  Value* length = common_length(lengths, node.build);
  const bool is_listed = length->constant && inputs[0].kind == OnnxValue::Kind::list;
  if (is_listed && !inputs[0].parts.empty()) return map_list(node, inputs);

  // The results' types are needed before the loop, and the body need not declare them.
  OnnxValues results;
  if (is_listed) {
    for (const ValueProto& output : node.source.body("body").proto->outputs) {
      results.push_back({OnnxValue::Kind::list, {}, type_attribute(output.element_type)});
    }
    return results;
  }
  AxisTies trial_ties;
  BodyDraft trial(node.scope, node.source.origin, trial_ties);
  Value* position = trial.graph->add_input("trip", DataType::int64, {});
  OnnxValues shared;
  for (const OnnxValue& input : inputs) shared.push_back(trial.capture(input));
  trial.capture(node.source.captured);
  for (const Value* result : map_position(trial.scope, node.source, shared, position)) {
    results.push_back({OnnxValue::Kind::list, {}, result->type});
  }
  LoopPlan plan{node.source, length, nullptr, results, inputs};
  plan.write_body = [&](Trip& trip) {
    const Values tensors = map_position(trip.body.scope, node.source, trip.shared, trip.number);
    for (size_t i = 0; i < trip.carried.size(); ++i) {
      trip.carried[i].parts = {tensors[i]};
    }
  };
  for (size_t i = 0; i < results.size(); ++i) plan.only_appended.insert(i);
  return add_loop(node.scope, std::move(plan));
}

}  // namespace

std::vector<ContainerTranslation> loop_translations() {
  return {
      {"Loop", any_number, 1, loop},
      {"Scan", any_number, 1, scan},
      {"SequenceMap", any_number, 1, sequence_map},
  };
}

}  // namespace ingot::onnx
