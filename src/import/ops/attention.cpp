// Attention, as ONNX and ONNX Runtime's optimiser write it.
#include <algorithm>
#include <limits>
#include <utility>

#include "import/ops/heads.h"

namespace ingot::onnx {
namespace {

constexpr double minus_infinity = -std::numeric_limits<double>::infinity();

/// Appends K and V to what earlier runs left.
void remember(HeadAttention& attention, Expr past_keys, Expr past_values) {
  if (!past_keys != !past_values) fail("the past keys and values must be given together");
  if (!past_keys) return;
  attention.k = past_keys.joined(2, {attention.k});
  attention.v = past_values.joined(2, {attention.v});
}

/// Keys beyond the mask's end are hidden.
void apply_mask(SourceNode& node, HeadAttention& attention, Expr mask) {
  const bool is_truth = mask->type == DataType::boolean;
  if (!is_truth) mask = mask.cast(attention.q->type);
  const Dim keys = attention.k.size(2);
  // In opset 23 a short last axis can only be one that broadcasts.
  if (mask->rank() > 0 && node.opset > 23 && mask.size(-1) != keys) {
    Shape shape = mask->shape;
    shape.back() = keys;
    node.require_at_least(keys, mask.size(-1), "the mask {} is longer than the keys {}",
                          {mask->shape, attention.k->shape});
    mask = mask.padded(-1, 0, max_of(keys - mask.size(-1), 0), is_truth ? 0 : minus_infinity)
               .reshaped(shape);
  }
  if (is_truth) {
    attention.hide_unless(mask, minus_infinity);
  } else {
    attention.add_bias(mask);
  }
}

void read_window(SourceNode& node, AttentionSettings& settings) {
  settings.left_window = node.attributes.take_int("left_window_size", AttentionSettings::unbounded);
  settings.right_window =
      node.attributes.take_int("right_window_size", AttentionSettings::unbounded);
  if (settings.left_window < -1 || settings.right_window < -1) fail("a window size is below -1");
  if (node.attributes.take_flag("is_causal", false)) settings.right_window = 0;
}

Values standard_attention(SourceNode& node) {
  const bool is_packed = node.input(0)->rank() == 3;
  const int64_t query_heads = node.attributes.take_int("q_num_heads", 0);
  const int64_t key_heads = node.attributes.take_int("kv_num_heads", 0);
  const auto operand = [&](size_t index, int64_t heads, const char* name) {
    const Expr x = node.input(index).floating(name);
    return is_packed ? split_heads(node, x, heads, name) : x.with_rank(4, name);
  };
  HeadAttention attention{.q = operand(0, query_heads, "Q"),
                          .k = operand(1, key_heads, "K"),
                          .v = operand(2, key_heads, "V"),
                          .scale = node.attributes.take<float>("scale"),
                          .settings = {.softcap = node.attributes.take_float("softcap", 0)}};
  node.attributes.take<int64_t>("softmax_precision");  // It is never narrower than FP32 here.
  const Expr past = node.optional_input(4);
  remember(attention, past, node.optional_input(5));

  if (past) attention.query_offset = node.integer(past.size(2));
  if (const Expr mask = node.optional_input(3)) apply_mask(node, attention, mask);
  if (const Expr given = node.optional_input(6)) {
    if (past) fail("nonpad_kv_seqlen cannot be combined with past keys");
    attention.key_lengths = given.with_shape({attention.q.size(0)}, "nonpad_kv_seqlen");
    attention.query_offset = attention.key_lengths - node.integer(attention.q.size(2));
  }
  read_window(node, attention.settings);
  attention.settings.zeroes_nan_rows =
      !attention.biases.empty() || attention.key_lengths ||
      attention.settings.left_window != AttentionSettings::unbounded;

  const int64_t stage = node.attributes.take_int("qk_matmul_output_mode", 0);
  if (stage < 0 || stage > 3) fail("qk_matmul_output_mode is {}, not from 0 to 3", stage);
  Attention::Stages stages;
  const Expr y = attention.result(node, node.output_count > 3 ? &stages : nullptr);
  Values outputs{is_packed ? merged_heads(y) : y, attention.k, attention.v};
  if (node.output_count > 3) {
    const Expr choices[] = {stages.products, stages.capped, stages.biased, stages.weights};
    outputs.push_back(choices[stage].cast(y->type));
  }
  return outputs;
}

/// A mask of com.microsoft: zeros and ones, or for each sample where its keys end, and then
/// perhaps where they start.
Expr seen_keys(SourceNode& node, const HeadAttention& attention, Expr mask) {
  const Dim batch = attention.q.size(0);
  const Dim keys = attention.k.size(2);
  if (mask->rank() == 2 || mask->rank() == 3) {
    return less(mask.number(0), mask).unsqueezed(mask->rank() == 2 ? Ints{1, 2} : Ints{1});
  }
  const bool has_starts = mask.with_rank(1, "the mask").size(0) == batch * 2;
  const Expr bounds = mask.with_shape({has_starts ? batch * 2 : batch}, "the mask")
                          .cast(DataType::int64)
                          .unsqueezed({1, 2, 3});
  const Expr places = node.positions(keys);
  if (!has_starts) return less(places, bounds);
  const Expr has_started = at_most(bounds.sliced(0, batch, batch * 2), places);
  return less(places, bounds.sliced(0, 0, batch)).apply("And", {has_started});
}

/// ONNX Runtime puts the first query at the first new key, and lets the last query see all keys.
/// That differs from a causal window only where the new keys are not as many as the queries.
Expr unidirectional_result(SourceNode& node, const HeadAttention& attention, const Dim& new_keys) {
  HeadAttention causal = attention;
  causal.settings.right_window = 0;
  causal.query_offset = node.integer(attention.k.size(2) - new_keys);
  const Expr y = causal.result(node);
  const Dim queries = attention.q.size(2);
  if (new_keys == queries) return y;
  const auto last_row = [](Expr x) {
    return x->rank() < 2 ? x : x.sliced(-2, max_of(x.size(-2) - 1, 0), x.size(-2));
  };
  HeadAttention last = attention;
  last.q = last_row(last.q);
  std::ranges::transform(last.biases, last.biases.begin(), last_row);
  return y.sliced(2, 0, max_of(queries - 1, 0)).joined(2, {last.result(node)}).reshaped(y->shape);
}

Expr microsoft_result(SourceNode& node, HeadAttention& attention, Expr mask, Expr bias,
                      const Dim& new_keys) {
  const float scale = node.attributes.take_float("scale", 0);
  if (scale != 0) attention.scale = scale;
  const float penalty = node.attributes.take_float("mask_filter_value", -10000);
  if (mask) attention.hide_unless(seen_keys(node, attention, mask), penalty);
  if (bias) attention.add_bias(bias);
  const bool is_causal = node.attributes.take_flag("unidirectional", false);
  return merged_heads(is_causal ? unidirectional_result(node, attention, new_keys)
                                : attention.result(node));
}

/// `projected` holds Q, K and V side by side, and `past` is keys and values in one tensor.
Values attend_to_projection(SourceNode& node, Expr projected, Expr mask, Expr past, Expr bias) {
  for (const char* name : {"do_rotary", "past_present_share_buffer", "rotary_embedding_dim"}) {
    if (node.attributes.take_int(name, 0) != 0) fail("{} is not supported", name);
  }
  const auto heads = node.attributes.take_required<int64_t>("num_heads");
  const auto given_widths = node.attributes.take<Ints>("qkv_hidden_sizes");
  const Shape widths = given_widths ? to_shape(*given_widths)
                                    : Shape(3, node.divided(projected.size(-1), 3, "the weights"));
  if (widths.size() != 3) fail("qkv_hidden_sizes must have three entries");
  const Values parts =
      node.build
          .add_node("Split", {projected, node.build.integers(widths)}, {{"axis", int64_t{-1}}}, 3)
          .outputs;
  HeadAttention attention{.q = split_heads(node, node.expr(parts[0]), heads, "Q"),
                          .k = split_heads(node, node.expr(parts[1]), heads, "K"),
                          .v = split_heads(node, node.expr(parts[2]), heads, "V")};
  if (past) remember(attention, past.gathered(node.integer(0)), past.gathered(node.integer(1)));
  Values outputs{microsoft_result(node, attention, mask, bias, attention.q.size(2))};
  if (node.output_count > 1) {
    outputs.push_back(attention.k.unsqueezed({0}).joined(0, {attention.v.unsqueezed({0})}));
  }
  return outputs;
}

Values microsoft_attention(SourceNode& node) {
  const Expr projected =
      plus_optional(matmul(node.input(0), node.input(1)), node.optional_input(2));
  return attend_to_projection(node, projected, node.optional_input(3), node.optional_input(4),
                              node.optional_input(5));
}

Values quantized_attention(SourceNode& node) {
  const Expr projected =
      node.spell("com.microsoft.MatMulIntegerToFloat",
                 {node.input(0), node.input(1), node.input(3), node.input(4),
                  node.optional_input(6), node.optional_input(7), node.input(2)});
  return attend_to_projection(node, projected, node.optional_input(5), node.optional_input(8), {});
}

Values multi_head_attention(SourceNode& node) {
  const auto heads = node.attributes.take_required<int64_t>("num_heads");
  const Expr biases = node.optional_input(3);
  Dim biases_used = 0;
  const auto operand = [&](size_t index, const char* name) {
    // Five axes hold several operands: [batch, length, heads, operand, size].
    size_t holder = index;
    while (holder > 0 && !node.optional_input(holder)) --holder;
    Expr x = node.input(holder);
    if (x->rank() == 4) return x;  // Ready from an earlier run, with its bias.
    if (x->rank() == 5) {
      x = x.gathered(node.integer(static_cast<int64_t>(index - holder)), 3);
      x = x.reshaped({x.size(0), x.size(1), x.size(2) * x.size(3)});
    }
    const Dim start = std::exchange(biases_used, biases_used + x.size(-1));
    if (biases) x = x + biases.sliced(0, start, biases_used);
    return split_heads(node, x, heads, name);
  };
  HeadAttention attention{.q = operand(0, "Q"), .k = operand(1, "K"), .v = operand(2, "V")};
  const Dim new_keys = attention.k.size(2);
  remember(attention, node.optional_input(6), node.optional_input(7));
  return {
      microsoft_result(node, attention, node.optional_input(4), node.optional_input(5), new_keys),
      attention.k, attention.v};
}

const Registered<Translation> attention_translations{
    {"Attention", 7, standard_attention},
    {"com.microsoft.Attention", 6, microsoft_attention},
    {"com.microsoft.MultiHeadAttention", 8, multi_head_attention},
    {"com.microsoft.QAttention", 9, quantized_attention},
};

}  // namespace
}  // namespace ingot::onnx
