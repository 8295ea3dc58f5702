// Recognises rotary embedding, in the forms that model libraries give it.
#include "ops/nn/rotary.h"

#include <algorithm>

#include "ops/tensor/concat.h"
#include "rewrite/attention.h"
#include "rewrite/views.h"

namespace ingot {
namespace {

using Operands = std::pair<Value*, Value*>;

/// Both readings of a private product as features and a table.
std::vector<Operands> factors_of(const Value* value) {
  const Node* mul = private_producer(value, ScalarOp::mul);
  if (mul == nullptr) return {};
  const auto readings = either_order(*mul);
  return {readings.begin(), readings.end()};
}

/// The table, if `value` is `features` times one.
Value* table_beside(const Value* features, const Value* value) {
  for (const auto& [first, second] : factors_of(value)) {
    if (first == features) return second;
  }
  return nullptr;
}

Value* negated_input(const Value* value) {
  if (applies(value->producer, ScalarOp::neg)) return value->producer->inputs[0];
  for (const auto& [x, factor] : factors_of(value)) {
    if (factor->known_scalar() == -1.0) return x;
  }
  return nullptr;
}

/// How a Concat of two equal parts arranges `pairs` pairs.
std::optional<RotarySettings> pairing_of(const Node* node, const Dim& pairs) {
  const Concat* concat = node != nullptr ? node->as<Concat>() : nullptr;
  if (concat == nullptr || node->inputs.size() != 2 || !pairs.is_static() || pairs == 0 ||
      node->inputs[0]->shape != node->inputs[1]->shape) {
    return std::nullopt;
  }
  const Value* part = node->inputs[0];
  const Dim run = product(axes_of(part->shape, concat->axis(part->rank()), part->rank()));
  if (run != 1 && run != pairs) return std::nullopt;
  return RotarySettings{.width = 2 * pairs.value(), .is_interleaved = run != pairs};
}

/// Whether `part` is `count` features of each head of `whole`, from `start` on and `step` apart.
bool is_part_of(const ViewOf& whole, Value* part, const Dim& start, const Dim& count,
                int64_t step = 1) {
  const ViewOf window = ViewOf::of(part);
  const size_t last = whole.layout.shape.size() - 1;
  return window.source == whole.source &&
         are_same_elements(window.layout, whole.layout.sliced(last, start, count, step));
}

bool are_sides_of(const ViewOf& x, Operands sides, const RotarySettings& settings) {
  const int64_t pairs = settings.width / 2;
  const int64_t step = settings.is_interleaved ? 2 : 1;
  return is_part_of(x, sides.first, 0, pairs, step) &&
         is_part_of(x, sides.second, settings.is_interleaved ? 1 : pairs, pairs, step);
}

/// The nearest value that `part` is a view of, which can be seen in `shape` and then `fits`.
Value* find_whole(Value* part, const Shape& shape, const std::function<bool(const ViewOf&)>& fits) {
  for (Value* whole = viewed_input(before_widening(part)); whole != nullptr;
       whole = viewed_input(before_widening(whole))) {
    if (product(whole->shape) != product(shape)) continue;
    const ViewOf window = ViewOf::of(whole);
    const auto layout = window.layout.reshaped(shape);
    if (layout && fits({window.source, *layout})) return whole;
  }
  return nullptr;
}

bool ends_in(const Value* table, const Dim& size) {
  return table->rank() > 0 && table->shape.back() == size;
}

/// Replaces the site's node. `shape` is that of the rotated heads.
bool rotate(RewriteSite& site, Value* x, const Shape& shape, Operands tables,
            const RotarySettings& settings) {
  const Value* result = site.node.output();
  if (!site.can_express(shape)) return site.decline("a size depends on data");
  Expr heads = Expr(site.build, x).cast(result->type);
  heads = product(x->shape) == product(shape) ? heads.reshaped(shape) : heads.expanded(shape);
  const Expr rotated =
      heads.apply("ingot.RotaryEmbedding", {tables.first, tables.second}, settings.attributes());
  return site.replace_with(rotated.reshaped(result->shape));
}

/// x * cos + turned * sin, where `turned` has (-b, a) in place of each pair (a, b) of x.
bool recognize_turned_copy(RewriteSite& site, const Value* straight, Value* turned, Value* sines) {
  const Shape& shape = site.node.output()->shape;
  const Node* concat = before_reshapes(before_widening(turned))->producer;
  const auto settings = pairing_of(concat, floor_div(shape.back(), 2));
  Value* second = settings ? negated_input(before_reshapes(concat->inputs[0])) : nullptr;
  if (second == nullptr || shape.back() != settings->width) return false;
  for (const auto& [x, cosines] : factors_of(straight)) {
    if (x->shape != turned->shape || !ends_in(x, settings->width) ||
        !are_sides_of(ViewOf::of(x), {concat->inputs[1], second}, *settings)) {
      continue;
    }
    if (!ends_in(cosines, settings->width) || !ends_in(sines, settings->width)) {
      return site.decline("the tables lack an entry for each feature");
    }
    return rotate(site, x, shape, {cosines, sines}, *settings);
  }
  return site.decline("the turned features are not the pairs of the others");
}

/// x * cos + flipped * sin * [-1, 1], where x has an axis for the sides of a pair and `flipped`
/// runs backwards along it. Older engines and exported graphs hold this form.
bool recognize_flipped_view(RewriteSite& site, const Value* straight, const Value* crossed,
                            const Value* signs) {
  const Shape& shape = site.node.output()->shape;
  const size_t rank = shape.size();
  if (rank < 2 || !signs->constant || signs->constant->element_count() != 2 ||
      real_at(*signs->constant, 0) != -1 || real_at(*signs->constant, 1) != 1 ||
      !is_static(axes_of(shape, rank - 2, rank))) {
    return false;
  }
  const bool is_interleaved = ends_in(signs, 2);
  const size_t side_axis = is_interleaved ? rank - 1 : rank - 2;
  if (shape[side_axis] != 2 || signs->shape[signs->shape.size() - (rank - side_axis)] != 2) {
    return false;
  }
  const Dim width = shape[rank - 2] * shape[rank - 1];
  const auto entries = [](const Value* table) {
    const int64_t axes = table->rank();
    return axes < 2 ? Shape() : axes_of(table->shape, axes - 2, axes);
  };
  Shape per_pair = axes_of(shape, rank - 2, rank);
  per_pair[is_interleaved ? 1 : 0] = 1;
  for (const auto& [x, cosines] : factors_of(straight)) {
    for (const auto& [flipped, sines] : factors_of(crossed)) {
      if (x->shape != shape || flipped->shape != shape || width == 0) continue;
      const ViewOf own = ViewOf::of(x);
      const ViewOf partners = ViewOf::of(flipped);
      if (own.source != partners.source || entries(cosines) != entries(sines) ||
          (entries(sines) != per_pair && entries(sines) != entries(x)) ||
          !are_same_elements(partners.layout, own.layout.sliced(side_axis, 1, 2, -1)) ||
          !site.can_express(joined(shape, joined(cosines->shape, sines->shape)))) {
        continue;
      }
      const auto flat = [&](const Value* value) {
        return joined(axes_of(value->shape, 0, value->rank() - 2), {product(entries(value))});
      };
      return rotate(site, x, flat(x),
                    {site.reshape(cosines, flat(cosines)), site.reshape(sines, flat(sines))},
                    {width.value(), is_interleaved});
    }
  }
  return false;
}

/// Concat(a * cos - b * sin, b * cos + a * sin), the product of complex numbers.
bool recognize_complex_product(RewriteSite& site) {
  const Node* real = private_producer(before_reshapes(site.node.inputs[0]), ScalarOp::sub);
  const Node* imaginary = private_producer(before_reshapes(site.node.inputs[1]), ScalarOp::add);
  if (real == nullptr || imaginary == nullptr || real->output()->rank() == 0) return false;
  Shape shape = real->output()->shape;
  const bool ends_in_unit_axis = shape.size() > 1 && shape.back() == 1;
  if (ends_in_unit_axis) shape.pop_back();
  const Dim pairs = shape.back();
  const auto settings = pairing_of(&site.node, pairs);
  if (!settings || imaginary->output()->shape != real->output()->shape) return false;
  shape.back() = settings->width;
  const auto table_shape = [&](const Value* table) {
    return axes_of(table->shape, 0,
                   table->rank() - (ends_in_unit_axis && table->rank() > 0 ? 1 : 0));
  };
  const auto is_table = [&](const Value* table) {
    return !table_shape(table).empty() && table_shape(table).back() == pairs;
  };
  for (const auto& [a, cosines] : factors_of(real->inputs[0])) {
    for (const auto& [b, sines] : factors_of(real->inputs[1])) {
      const auto has_both_terms = [&](Operands terms) {
        return table_beside(b, terms.first) == cosines && table_beside(a, terms.second) == sines;
      };
      if (a->shape != real->output()->shape || b->shape != a->shape || !is_table(cosines) ||
          !is_table(sines) || !std::ranges::any_of(either_order(*imaginary), has_both_terms)) {
        continue;
      }
      const Operands sides{a, b};
      Value* x = find_whole(
          a, shape, [&](const ViewOf& whole) { return are_sides_of(whole, sides, *settings); });
      if (x == nullptr || !site.can_express(joined(shape, joined(cosines->shape, sines->shape)))) {
        continue;
      }
      return rotate(
          site, x, shape,
          {site.reshape(cosines, table_shape(cosines)), site.reshape(sines, table_shape(sines))},
          *settings);
    }
  }
  return false;
}

bool recognize_rotary_embedding(RewriteSite& site) {
  const Node& node = site.node;
  if (!is_floating(node.output()->type) || node.output()->rank() == 0) return false;
  if (node.as<Concat>()) return node.inputs.size() == 2 && recognize_complex_product(site);
  if (!applies(&node, ScalarOp::add)) return false;
  for (const auto& [straight, crossed] : either_order(node)) {
    if (factors_of(straight).empty()) continue;
    for (const auto& [features, table] : factors_of(crossed)) {
      if (recognize_turned_copy(site, straight, features, table) ||
          recognize_flipped_view(site, straight, features, table)) {
        return true;
      }
    }
  }
  return false;
}

/// The features that a partial rotation passes on need no Slice and Concat of their own.
bool widen_rotary_embedding(RewriteSite& site) {
  const Node& node = site.node;
  if (!node.as<Concat>() || node.inputs.size() != 2) return false;
  const Node* rotation = private_producer<RotaryEmbedding>(before_reshapes(node.inputs[0]));
  const Shape& shape = node.output()->shape;
  if (rotation == nullptr || node.as<Concat>()->axis(std::ssize(shape)) + 1 != shape.size() ||
      rotation->output()->shape != node.inputs[0]->shape || !site.can_express(shape)) {
    return false;
  }
  const Dim width = node.inputs[0]->shape.back();
  if (!width.is_static() || width == 0) return false;
  Value* x = find_whole(node.inputs[1], shape, [&](const ViewOf& whole) {
    return is_part_of(whole, rotation->inputs[0], 0, width) &&
           is_part_of(whole, node.inputs[1], width, shape.back() - width);
  });
  if (x == nullptr) return site.decline("the two parts are not the ends of one head");
  const Expr heads = Expr(site.build, x).cast(node.output()->type).reshaped(shape);
  RotarySettings settings = *rotation->as<RotaryEmbedding>();
  if (settings.width == 0) settings.width = width.value();
  return site.replace_with(site.build_as(*rotation).add(
      rotation->op_type, {heads, rotation->inputs[1], rotation->inputs[2]}, settings.attributes()));
}

/// A rotation computes in FP32 anyway, so casts to FP32 and back around it only cost passes.
bool narrow_rotary_embedding(RewriteSite& site) {
  if (!applies(&site.node, ScalarOp::cast)) return false;
  const Value* result = site.node.output();
  const Node* rotation = private_producer<RotaryEmbedding>(before_reshapes(site.node.inputs[0]));
  Value* x = rotation != nullptr ? widened_input(before_reshapes(rotation->inputs[0])) : nullptr;
  if (x == nullptr || x->type != result->type || !site.node.inputs[0]->has_one_use() ||
      !site.can_express(joined(result->shape, rotation->output()->shape))) {
    return false;
  }
  Values inputs = rotation->inputs;
  inputs[0] = site.reshape(x, rotation->output()->shape);
  Value* rotated = site.build_as(*rotation).add(rotation->op_type, inputs, rotation->attributes);
  return site.replace_with(site.reshape(rotated, result->shape));
}

}  // namespace

Rules rotary_rules() {
  return {
      {"recognize-rotary-embedding", recognize_rotary_embedding},
      {"widen-rotary-embedding", widen_rotary_embedding},
      {"narrow-rotary-embedding", narrow_rotary_embedding},
  };
}

}  // namespace ingot
