#include "import/list_lengths.h"

#include <algorithm>

#include "ops/math/elementwise.h"
#include "ops/tensor/view.h"

namespace ingot::onnx {
namespace {

/// A value as another one plus a constant.
std::pair<const Value*, double> base_and_offset(const Value* value) {
  double offset = 0;
  for (const Node* node = value->producer; node != nullptr; node = value->producer) {
    size_t next = 0;
    if (applies(node, ScalarOp::add)) {
      next = node->inputs[0]->constant ? 1 : 0;
      const std::optional<double> step = node->inputs[1 - next]->known_scalar();
      if (!step) break;
      offset += *step;
    } else if (!node->as<Reshaping>() && !applies(node, ScalarOp::cast)) {
      break;
    }
    value = node->inputs[next];
  }
  return {value, offset};
}

std::optional<int64_t> slice_width(const Node& slice) {
  constexpr double widest = 64;
  const auto [start_base, start] = base_and_offset(slice.inputs[1]);
  const auto [end_base, end] = base_and_offset(slice.inputs[2]);
  const bool has_steps = slice.input(4) != nullptr && slice.inputs[4]->known_scalar() != 1.0;
  if (start_base != end_base || has_steps || end <= start || end - start > widest) return {};
  return static_cast<int64_t>(end - start);
}

std::optional<int64_t> length_within(const Value* list, int& budget) {
  if (is_static(list->shape)) return product(list->shape).value();
  const Node* node = list->producer;
  if (node == nullptr || list->rank() != 1 || --budget < 0) return std::nullopt;
  if (node->op_type == "Slice") return slice_width(*node);
  if (node->op_type != "Concat" && !node->as<Elementwise>()) return std::nullopt;
  int64_t length = 0;
  for (const Value* input : node->inputs) {
    const std::optional<int64_t> part = length_within(input, budget);
    if (!part) return std::nullopt;
    length = node->op_type == "Concat" ? length + *part : std::max(length, *part);
  }
  return length;
}

/// The inputs from `first` to `last` of an operator.
struct ListInputs {
  std::string_view op_type;
  size_t first;
  size_t last;
};

constexpr ListInputs single_numbers[] = {
    {"Clip", 1, 2},   {"CumSum", 1, 1}, {"DFT", 1, 2},   {"NonMaxSuppression", 2, 4},
    {"OneHot", 1, 1}, {"Pad", 2, 2},    {"Range", 0, 2}, {"TopK", 1, 1},
    {"Trilu", 1, 1}};

constexpr ListInputs size_lists[] = {
    {"ConstantOfShape", 0, 0}, {"Expand", 1, 1}, {"Pad", 1, 1}, {"Reshape", 1, 1},
    {"Resize", 3, 3},          {"Split", 1, 1},  {"Tile", 1, 1}};

bool is_listed(std::span<const ListInputs> table, const std::string& op_type, size_t input) {
  return std::ranges::any_of(table, [&](const ListInputs& entry) {
    return entry.op_type == op_type && input >= entry.first && input <= entry.last;
  });
}

/// Starts, ends, axes and steps are equally long. Computed ones are nearly always for one axis.
std::optional<int64_t> slice_list_length(const SourceNode& slice, const Value* list,
                                         bool is_in_body) {
  for (const Value* other : std::span(slice.inputs).subspan(1)) {
    if (const auto length = other != nullptr ? likely_length(other) : std::nullopt) return length;
  }
  // The length of one of the model's own inputs is for the user to give.
  if (list->producer == nullptr && !is_in_body && slice.inputs[0]->rank() > 1) return std::nullopt;
  return 1;
}

}  // namespace

std::optional<int64_t> likely_length(const Value* list) {
  int budget = 64;
  return length_within(list, budget);
}

void fix_list_lengths(SourceNode& node, bool is_in_body) {
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const Expr list = node.optional_input(i);
    if (!list || list->rank() != 1 || is_static(list->shape)) continue;
    std::optional<int64_t> length;
    if (is_listed(single_numbers, node.op_type, i)) length = 1;
    if (is_listed(size_lists, node.op_type, i)) length = likely_length(list);
    if (node.op_type == "Slice" && i > 0 && node.input(0))
      length = slice_list_length(node, list, is_in_body);
    if (length) node.inputs[i] = list.with_shape({*length}, text("input {}", i));
  }
}

}  // namespace ingot::onnx
