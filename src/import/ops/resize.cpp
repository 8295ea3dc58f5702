// Resize and Upsample in all opsets.
#include <algorithm>

#include "import/ops/translate.h"
#include "ops/math/elementwise.h"
#include "ops/nn/resize.h"

namespace ingot::onnx {
namespace {

/// How many of a list's first entries are known to leave their axes of `x` as they are. Exporters
/// join those for the batch and the channels to the ones that they compute.
int64_t untouched_entries(const Value* list, const Value* x) {
  const Node* join = list->producer;
  while (applies(join, ScalarOp::cast)) join = join->inputs[0]->producer;
  if (join == nullptr || join->op_type != "Concat" || list->shape != Shape{x->rank()}) return 0;
  int64_t count = 0;
  for (const Value* part : join->inputs) {
    if (!is_floating(list->type)) {
      for (const Dim& size : part->known_integers().value_or(Shape{-1})) {
        if (count + 1 == x->rank() || size != x->shape[count]) return count;
        ++count;
      }
      continue;
    }
    if (!part->constant) return count;
    for (int64_t i = 0; i < part->constant->element_count(); ++i, ++count) {
      if (count + 1 == x->rank() || real_at(*part->constant, i) != 1) return count;
    }
  }
  return count;
}

/// Keeps the sizes of untouched axes known where only the run can tell the others.
void narrow_to_resized_axes(SourceNode& node, Values& inputs, Attributes& attributes) {
  const auto has_text = [&](const char* name, const char* value) {
    const auto found = attributes.find(name);
    const auto* given =
        found != attributes.end() ? std::get_if<std::string>(&found->second) : nullptr;
    return given != nullptr && *given == value;
  };
  Value*& list = inputs.back();
  if (list->constant || list->sizes || attributes.contains("axes") ||
      has_text("keep_aspect_ratio_policy", "not_larger") ||
      has_text("keep_aspect_ratio_policy", "not_smaller") ||
      has_text("coordinate_transformation_mode", "tf_crop_and_resize")) {
    return;
  }
  const int64_t first = untouched_entries(list, inputs[0]);
  if (first == 0) return;
  attributes["axes"] = axes_between(first, inputs[0]->rank());
  list = node.expr(list).sliced(0, first, inputs[0]->rank());
}

Expr add_resize(SourceNode& node, Values inputs, Attributes attributes) {
  const Expr x = node.expr(inputs[0]);
  if (inputs.size() > Resize::scales_input) narrow_to_resized_axes(node, inputs, attributes);
  return x.apply("Resize", {inputs.begin() + 1, inputs.end()}, attributes);
}

/// Upsample, and Resize in opset 10. Their nearest element is the one below where they enlarge, and
/// the one above where they shrink.
Values resize_by_scales(SourceNode& node) {
  const Expr x = node.input(0);
  Expr scales = node.optional_input(1);
  if (auto listed = node.attributes.take<std::vector<float>>("scales")) {
    node.limit_inputs(1);
    scales = node.constant(
        borrowed_tensor(DataType::float32, {std::ssize(*listed)}, listed->data()).clone());
  }
  if (!scales) fail("it needs scales");
  node.limit_inputs(2);
  const bool is_nearest =
      node.attributes.take_choice("mode", {"nearest", "linear", "bilinear"}) == 0;
  const auto resized = [&](Expr source, Expr factors, const char* rounding) {
    return add_resize(node, {source, nullptr, factors},
                      {{"mode", is_nearest ? "nearest" : "linear"},
                       {"coordinate_transformation_mode", "asymmetric"},
                       {"nearest_mode", rounding}});
  };
  bool may_shrink = node.op_type == "Resize" && !scales->constant;
  for (int64_t i = 0; scales->constant && i < scales->constant->element_count(); ++i) {
    may_shrink = may_shrink || real_at(*scales->constant, i) < 1;
  }
  if (!is_nearest || !may_shrink) return {resized(x, scales, "floor")};
  const int64_t first = untouched_entries(scales, x);
  const auto bounded = [&](const char* op_type) {
    const Expr rest = scales.sliced(0, first, x->rank()).apply(op_type, {scales.number(1)});
    return node.constant(filled_tensor(scales->type, {first}, 1)).joined(0, {rest});
  };
  return {resized(resized(x, bounded("Min"), "ceil"), bounded("Max"), "floor")};
}

Values resize(SourceNode& node) {
  if (node.opset < 11) return resize_by_scales(node);
  node.input(0);
  return {add_resize(node, node.inputs, node.attributes.take_rest())};
}

const Registered<Translation> resize_translations{
    {"Resize", 4, resize},
    {"Upsample", 2, resize_by_scales},
};

}  // namespace
}  // namespace ingot::onnx
