// Rotary embedding, as ONNX and ONNX Runtime's optimiser write it.
#include "ops/nn/rotary.h"

#include "import/ops/heads.h"

namespace ingot::onnx {
namespace {

/// `cosines` and `sines` are [batch, length, pairs].
Expr rotated(SourceNode& node, Expr x, Expr cosines, Expr sines, int64_t heads) {
  const bool is_packed = x->rank() == 3;
  const Expr by_head = is_packed ? split_heads(node, x, heads, "the input").transposed({0, 2, 1, 3})
                                 : x.with_rank(4, "the input");
  const int64_t given_width = node.attributes.take_int("rotary_embedding_dim", 0);
  const Dim width = given_width != 0 ? given_width : by_head.size(3);
  const Dim pairs = node.divided(width, 2, "the rotated width");
  const auto per_pair = [&](Expr table) {
    return table.with_shape({table.size(0), table.size(1), pairs}, "the cache of angles")
        .unsqueezed({is_packed ? 2 : 1});
  };
  const RotarySettings settings{given_width, node.attributes.take_flag("interleaved", false)};
  return by_head
      .apply("ingot.RotaryEmbedding", {per_pair(cosines), per_pair(sines)}, settings.attributes())
      .reshaped(x->shape);
}

Values rotary_embedding(SourceNode& node) {
  const Expr positions = node.optional_input(3);
  const auto table = [&](size_t index) {
    return positions ? node.input(index).gathered(positions) : node.input(index);
  };
  const Expr cosines = table(1);
  return {
      rotated(node, node.input(0), cosines, table(2), node.attributes.take_int("num_heads", 0))};
}

Values microsoft_rotary_embedding(SourceNode& node) {
  if (node.attributes.take_flag("is_packed_batching", false) ||
      node.attributes.take_float("scale", 1) != 1) {
    fail("is_packed_batching and scale are not supported");
  }
  const Expr x = node.input(0);
  Expr positions = node.input(1);
  if (positions->rank() < 2) {
    positions = node.positions(x.size(-2)).unsqueezed({0}) + positions.reshaped({});
  }
  int64_t heads = node.attributes.take_int("num_heads", 0);
  if (heads == 0 && x->rank() == 3) {
    const Dim count = floor_div(x.size(2), node.input(2).size(-1) * 2);
    if (!count.is_static()) fail("num_heads is needed where the width is dynamic");
    heads = count.value();
  }
  const Expr cosines = node.input(2).gathered(positions);
  return {rotated(node, x, cosines, node.input(3).gathered(positions), heads)};
}

const Registered<Translation> rotary_translations{
    {"RotaryEmbedding", 4, rotary_embedding},
    {"com.microsoft.RotaryEmbedding", 4, microsoft_rotary_embedding},
};

}  // namespace
}  // namespace ingot::onnx
