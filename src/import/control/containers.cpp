// The operators on sequences and optional values. What is known at import costs nothing in a run.
#include <algorithm>

#include "import/scope.h"
#include "ops/math/elementwise.h"

namespace ingot::onnx {
namespace {

// A longer list would make the graph large.
constexpr int64_t longest_split_list = 1024;

/// The place in a list, if `position` is constant. `may_be_end` admits the one behind the last.
std::optional<int64_t> place_in_list(const OnnxValue& sequence, const Value* position,
                                     bool may_be_end = false) {
  if (sequence.kind != OnnxValue::Kind::list || is_floating(position->type) ||
      !position->known_scalar()) {
    return std::nullopt;
  }
  const int64_t place = integer_at(position->constant.value(), 0);
  const int64_t count = std::ssize(sequence.parts);
  if (place < -count || place >= count + (may_be_end ? 1 : 0)) {
    fail("position {} is out of range for a sequence of {} tensors", place, count);
  }
  return place < 0 ? place + count : place;
}

const Ints& common_sizes(const OnnxValue& sequence) {
  if (!sequence.common.has_tensors) fail("the sequence is empty");
  if (!sequence.common.sizes) {
    fail(
        "the rank of its result is not known before a run, as the sequence's tensors differ in "
        "rank or have no declared shape");
  }
  return *sequence.common.sizes;
}

void require_type(const OnnxValue& sequence, const Value* tensor) {
  if (tensor->type == sequence.type) return;
  fail("a tensor of {} does not fit {}", tensor->type, sequence.description());
}

OnnxValues identity(ContainerNode& node) { return {node.item(0)}; }

OnnxValues sequence_empty(ContainerNode& node) {
  return {{OnnxValue::Kind::list, {}, type_attribute(node.attributes.take_int("dtype", 1))}};
}

OnnxValues sequence_construct(ContainerNode& node) {
  OnnxValue list{OnnxValue::Kind::list, {}, node.tensor(0)->type};
  for (size_t i = 0; i < node.source.inputs.size(); ++i) {
    require_type(list, list.parts.emplace_back(node.tensor(i)));
  }
  return {list};
}

OnnxValues sequence_length(ContainerNode& node) {
  return {OnnxValue::of(node.build.sizes({node.sequence(0).length()}, DataType::int64, {}))};
}

OnnxValues sequence_at(ContainerNode& node) {
  return {OnnxValue::of(tensor_at(node.sequence(0), node.tensor(1), node.build))};
}

OnnxValues sequence_insert(ContainerNode& node) {
  OnnxValue sequence = node.sequence(0);
  Value* tensor = node.tensor(1);
  require_type(sequence, tensor);
  if (!node.has(2) && sequence.kind == OnnxValue::Kind::packed) {
    return {sequence.appended(tensor, node.build)};
  }
  const std::optional<int64_t> place =
      node.has(2) ? place_in_list(sequence, node.tensor(2), true) : std::ssize(sequence.parts);
  if (place) {
    sequence.parts.insert(sequence.parts.begin() + *place, tensor);
    return {sequence};
  }
  sequence = sequence.packed(node.build);
  const Values inputs{sequence.parts[0], sequence.parts[1], node.tensor(2), tensor};
  sequence.parts = node.build.add_node("ingot.SequenceInsert", inputs, {}, 2).outputs;
  sequence.common = sequence.common.joined(CommonShape::of(tensor->shape));
  return {sequence};
}

OnnxValues sequence_erase(ContainerNode& node) {
  OnnxValue sequence = node.sequence(0);
  Value* position = node.has(1) ? node.tensor(1) : node.build.scalar(DataType::int64, -1);
  if (const auto place = place_in_list(sequence, position)) {
    sequence.parts.erase(sequence.parts.begin() + *place);
    return {sequence};
  }
  sequence = sequence.packed(node.build);
  const Values inputs{sequence.parts[0], sequence.parts[1], position};
  sequence.parts = node.build.add_node("ingot.SequenceErase", inputs, {}, 2).outputs;
  return {sequence};
}

OnnxValues concat_from_sequence(ContainerNode& node) {
  OnnxValue sequence = node.sequence(0);
  const auto axis = node.attributes.take_required<int64_t>("axis");
  const bool adds_axis = node.attributes.take_flag("new_axis", false);
  if (sequence.kind == OnnxValue::Kind::list) {
    if (sequence.parts.empty()) fail("the sequence is empty");
    for (Value*& part : sequence.parts) {
      if (adds_axis) part = node.build.add("Unsqueeze", {part, node.build.integers({axis})});
    }
    return {OnnxValue::of(node.build.add("Concat", sequence.parts, {{"axis", axis}}))};
  }
  Ints shape = common_sizes(sequence);
  const size_t along = checked_axis(axis, std::ssize(shape) + (adds_axis ? 1 : 0));
  if (adds_axis) shape.insert(shape.begin() + std::ptrdiff_t(along), 1);
  shape[along] = -1;
  return {OnnxValue::of(
      node.build.add("ingot.ConcatFromSequence", sequence.parts,
                     {{"axis", axis}, {"new_axis", int64_t{adds_axis}}, {"shape", shape}}))};
}

/// The lengths of the parts, if their number is known and small.
Value* listed_lengths(Value* split, const Dim& size, NodeBuilder& build) {
  const auto is_short = [](const Dim& count) {
    return count.is_static() && count.value() > 0 && count.value() <= longest_split_list;
  };
  if (split->rank() > 0) return is_short(split->shape[0]) ? split : nullptr;
  const int64_t step = split->constant ? integer_at(*split->constant, 0) : 0;
  if (step < 1) return nullptr;
  const Dim count = floor_div(size - 1, step) + 1;
  if (!is_short(count)) return nullptr;
  Shape lengths(count.value(), step);
  lengths.back() = size - (count - 1) * step;
  return build.integers(lengths);
}

OnnxValues split_to_sequence(ContainerNode& node) {
  NodeBuilder& build = node.build;
  Value* x = node.tensor(0);
  const auto axis = int64_t(checked_axis(node.attributes.take_int("axis", 0), x->rank()));
  const bool keeps_axis = node.attributes.take_flag("keepdims", true) || node.has(1);
  Value* split = node.has(1) ? node.tensor(1) : build.scalar(DataType::int64, 1);
  if (Value* lengths = listed_lengths(split, x->shape[axis], build)) {
    Values parts =
        build.add_node("Split", {x, lengths}, {{"axis", axis}}, lengths->shape[0].value()).outputs;
    for (Value*& part : parts) {
      if (!keeps_axis) part = build.add("Squeeze", {part, build.integers({axis})});
    }
    return {{OnnxValue::Kind::list, parts, x->type}};
  }
  Ints sizes = CommonShape::of(x->shape).sizes.value();
  sizes[axis] = node.has(1) ? -1 : 1;
  if (!keeps_axis) sizes.erase(sizes.begin() + axis);
  const Attributes attributes{{"axis", axis}, {"keepdims", int64_t{keeps_axis}}};
  const Values parts = build.add_node("ingot.SplitToSequence", {x, split}, attributes, 2).outputs;
  return {{OnnxValue::Kind::packed, parts, x->type, {true, sizes}}};
}

OnnxValues optional(ContainerNode& node) {
  const std::optional<ValueProto> declared = type_attribute_of(*node.source.proto);
  Attributes others = node.attributes.take_rest();
  others.erase("type");
  AttributeReader(others).expect_nothing_left();
  if (!node.has(0)) {
    if (!declared) fail("it needs an input or the attribute \"type\"");
    return {OnnxValue::absent(*declared, node.build)};
  }
  OnnxValue item = node.item(0).unwrapped(node.build);
  item.presence = node.build.scalar(DataType::boolean, 1);
  return {item};
}

OnnxValues optional_has_element(ContainerNode& node) {
  Value* presence = node.has(0) ? node.item(0).presence : nullptr;
  if (presence == nullptr) presence = node.build.scalar(DataType::boolean, node.has(0) ? 1 : 0);
  return {OnnxValue::of(presence)};
}

OnnxValues optional_get_element(ContainerNode& node) {
  return {node.item(0).unwrapped(node.build)};
}

}  // namespace

Value* tensor_at(const OnnxValue& sequence, Value* position, NodeBuilder& build) {
  if (const auto place = place_in_list(sequence, position)) return sequence.parts[*place];
  const OnnxValue packed = sequence.packed(build);
  return build.add("ingot.SequenceAt", {packed.parts[0], packed.parts[1], position},
                   {{"shape", common_sizes(packed)}});
}

std::vector<ContainerTranslation> container_translations() {
  return {
      {"ConcatFromSequence", 1, 0, concat_from_sequence},
      {"Identity", 1, 0, identity},
      {"Optional", 1, 0, optional},
      {"OptionalGetElement", 1, 0, optional_get_element},
      {"OptionalHasElement", 1, 0, optional_has_element},
      {"SequenceAt", 2, 0, sequence_at},
      {"SequenceConstruct", any_number, 0, sequence_construct},
      {"SequenceEmpty", 0, 0, sequence_empty},
      {"SequenceErase", 2, 0, sequence_erase},
      {"SequenceInsert", 3, 0, sequence_insert},
      {"SequenceLength", 1, 0, sequence_length},
      {"SplitToSequence", 2, 0, split_to_sequence},
  };
}

}  // namespace ingot::onnx
