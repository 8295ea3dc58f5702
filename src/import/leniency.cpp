#include "import/leniency.h"

#include <algorithm>

#include "core/dim_symbols.h"
#include "import/list_lengths.h"
#include "import/spectrum_phase.h"
#include "ops/nn/window.h"

namespace ingot::onnx {
namespace {

template <class T>
bool has_value(const Attributes& attributes, const std::string& name, const T& wanted) {
  const auto found = attributes.find(name);
  const T* value = found != attributes.end() ? std::get_if<T>(&found->second) : nullptr;
  return value != nullptr && *value == wanted;
}

void drop_idle_attributes(const std::string& op_type, Attributes& attributes) {
  if (has_value<std::string>(attributes, "auto_pad", "")) attributes.erase("auto_pad");
  if (op_type.ends_with("Pool") && attributes.contains("auto_pad") &&
      !has_value<std::string>(attributes, "auto_pad", "NOTSET")) {
    attributes.erase("pads");
  }
  if (op_type == "Squeeze" && has_value<Ints>(attributes, "axes", {})) attributes.erase("axes");
}

/// Before opset 19, the part of a window that overhangs a small input counts as padding.
void pad_for_overhang(SourceNode& node, Attributes& attributes) {
  if (node.opset >= 19 || !has_value<int64_t>(attributes, "count_include_pad", 1) ||
      has_value<int64_t>(attributes, "ceil_mode", 1)) {
    return;
  }
  AttributeReader reader(attributes);
  const Shape& shape = node.input(0)->shape;
  const std::vector<WindowAxis> axes = Pool(reader, PoolKind::average).axes(shape);
  for (size_t i = 0; i < axes.size(); ++i) {
    const WindowAxis& axis = axes[i];
    const Dim overhang = Dim(axis.reach()) - axis.input - axis.pad_before - axis.pad_after;
    if (axis.stride == 1 || (overhang * -1).is_never_negative() || axis.output == 0) continue;
    if (!overhang.is_static()) {
      node.require_at_least(0, overhang, "the input {} is too small for its window", {shape});
    } else if (axis.output == 1) {
      Attribute& pads = attributes.try_emplace("pads", Ints(2 * axes.size())).first->second;
      std::get<Ints>(pads)[axes.size() + i] += overhang.value();
      attributes.erase("auto_pad");
    }
  }
}

void choose_squeezed_axes(SourceNode& node, Attributes& attributes, ImportState& state) {
  if (const Expr axes = node.optional_input(1); axes && product(axes->shape) == 0) {
    node.inputs.resize(1);
  }
  const Expr x = node.input(0);
  if (attributes.contains("axes") || node.optional_input(1) || is_static(x->shape)) return;
  const bool is_one_element = x->rank() == 1 && likely_length(x) == 1;
  state.has_open_squeeze = state.has_open_squeeze || !is_one_element;
  if (!is_one_element && !state.squeezes_first_dynamic_axis) return;
  const auto first_dynamic = std::ranges::find_if_not(x->shape, &Dim::is_static) - x->shape.begin();
  Ints axes;
  for (int64_t axis = 0; axis < x->rank(); ++axis) {
    if (axis == first_dynamic || x->shape[axis] == 1) axes.push_back(axis);
  }
  node.inputs = {x, node.constant(integer_tensor(axes))};
  node.opset = graph_opset;
}

/// A graph's Concat takes its other sizes from the first part, and lets the rest differ when they
/// have no length. A first part that comes from outside, as a cache does, may be such a part too.
void fit_first_part(SourceNode& node, size_t along) {
  const Expr first = node.input(0);
  const auto may_be_placeholder = [&](const Value* part) {
    return part->producer == nullptr && !part->shape[along].is_static();
  };
  const auto is_alike = [&](const Value* part) { return part->rank() == first->rank(); };
  if (!std::ranges::all_of(node.inputs, is_alike) || !may_be_placeholder(first)) return;
  const auto reliable = std::ranges::find_if_not(node.inputs, may_be_placeholder);
  const Shape& other = (reliable != node.inputs.end() ? *reliable : node.inputs.back())->shape;
  const Dim counts = min_of(first->shape[along], 1);
  Shape shape = first->shape;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const Dim& own = first->shape[axis];
    if (axis == along || own == other[axis] || own.is_static()) continue;
    if (reliable == node.inputs.end() && !other[axis].is_static()) {
      shape[axis] = max_of(other[axis] + counts * (own - other[axis]), 0);
      continue;
    }
    shape[axis] = other[axis];
    node.require_equal(own * counts, other[axis] * counts,
                       text("{{}} and {{}} cannot be joined along axis {}", along),
                       {first->shape, other});
  }
  node.inputs[0] = first.reshaped(shape);
}

void skip_empty_parts(SourceNode& node, const Attributes& attributes) {
  if (node.inputs.empty() || std::ranges::count(node.inputs, nullptr) > 0) return;
  const DataType type = node.inputs[0]->type;
  const auto is_empty = [&](const Value* part) {
    return part->type == type && std::ranges::count(part->shape, Dim(0)) > 0;
  };
  const auto axis = AttributeReader(attributes).take_required<int64_t>("axis");
  const auto full = std::ranges::find_if_not(node.inputs, is_empty);
  if (full == node.inputs.end()) return;
  const Shape shape = (*full)->shape;
  const size_t along = checked_axis(axis, std::ssize(shape));
  std::erase_if(node.inputs, [&](const Value* part) {
    // A part that is empty along another axis fits whenever the others are empty there too.
    const auto may_fit = [&](const Dim& own, const Dim& other) {
      return own != 0 || !other.is_static();
    };
    return is_empty(part) && (part->shape.size() != shape.size() || part->shape[along] == 0 ||
                              !std::ranges::equal(part->shape, shape, may_fit));
  });
  fit_first_part(node, along);
}

/// Tries small and large sizes. Most formulas that are not provably sizes never turn negative.
bool can_be_minus_one(const Dim& entry) {
  if (entry.is_static() || entry.is_never_negative()) return false;
  for (const int64_t base : {1, 2, 3, 4, 8, 64}) {
    SymbolValues symbols(entry.symbols_needed(), base);
    if (entry.evaluate(symbols) == -1) return true;
    for (const int symbol : symbols_in(entry)) {
      ++symbols[symbol];
      if (entry.evaluate(symbols) == -1) return true;
      --symbols[symbol];
    }
  }
  return false;
}

/// A graph's Reshape takes a formula as a size, so one that may be -1 gets that meaning spelt out.
void resolve_computed_rest(SourceNode& node, const Attributes& attributes) {
  const Shape& source = node.input(0)->shape;
  if (!node.input(1)->sizes) return;
  const Shape target = node.input(1)->sizes.value();
  Shape sizes = target;
  for (size_t axis = 0; axis < std::min(sizes.size(), source.size()); ++axis) {
    if (sizes[axis] == 0 && !has_value<int64_t>(attributes, "allowzero", 1))
      sizes[axis] = source[axis];
  }
  if (std::ranges::count(sizes, Dim(-1)) > 0 || product(sizes) == product(source)) return;
  Shape resolved = target;
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    const Dim& entry = target[axis];
    if (std::ranges::count(source, entry) > 0 || !can_be_minus_one(entry)) continue;
    node.require_at_least(entry, -1, "cannot reshape {} to {}", {source, target});
    Shape others = sizes;
    others[axis] = 1;
    const Dim rest = floor_div(product(source), product(others));
    resolved[axis] = max_of(entry, 0) + max_of(entry * -1, 0) * rest;
  }
  if (resolved != target) node.inputs[1] = node.build.integers(resolved);
}

}  // namespace

void accept_as_onnx_runtime(SourceNode& node, const Scope& scope) {
  Attributes attributes = node.attributes.take_rest();
  drop_idle_attributes(node.op_type, attributes);
  fix_list_lengths(node, scope.depth > 0);
  settle_phase_of_real_bins(node);
  if (node.op_type == "AveragePool") pad_for_overhang(node, attributes);
  if (node.op_type == "Squeeze") choose_squeezed_axes(node, attributes, scope.state);
  if (node.op_type == "Concat") skip_empty_parts(node, attributes);
  if (node.op_type == "Reshape") resolve_computed_rest(node, attributes);
  node.attributes = AttributeReader(std::move(attributes));
}

}  // namespace ingot::onnx
