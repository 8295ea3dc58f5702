// GroupQueryAttention, as onnxruntime-genai's model builder writes it: attention, rotary embedding
// and the update of the KV cache in one node.
#include "import/ops/heads.h"
#include "ops/nn/rotary.h"

namespace ingot::onnx {
namespace {

namespace input {
enum : size_t {
  query,
  key,
  value,
  past_key,
  past_value,
  last_positions,
  total_length,
  cosines,
  sines,
  positions,
  bias,
  head_sink,
  key_scale,
  value_scale,
  query_norm,
  key_norm,
  query_lengths,
  count
};
}  // namespace input

void refuse_variants(SourceNode& node) {
  const std::pair<size_t, const char*> inputs[] = {{input::key_scale, "k_scale"},
                                                   {input::value_scale, "v_scale"},
                                                   {input::query_lengths, "query_seqlens"}};
  for (const auto& [index, name] : inputs) {
    if (node.optional_input(index)) fail("{} is not supported", name);
  }
  for (const char* name : {"k_quant_type", "v_quant_type"}) {
    if (node.attributes.take<std::string>(name).value_or("NONE") != "NONE")
      fail("{} is not supported", name);
  }
  if (node.attributes.take_int("qk_output", 0) > 0 || node.output_count > 3)
    fail("output_qk is not supported");
}

/// Q, K and V of the new tokens, each as [batch, length, heads, size].
std::array<Expr, 3> new_heads(SourceNode& node) {
  const auto heads = node.attributes.take_required<int64_t>("num_heads");
  const auto key_heads = node.attributes.take_required<int64_t>("kv_num_heads");
  if (heads < 1 || key_heads < 1) fail("num_heads and kv_num_heads must be positive");
  const auto split = [&](size_t index, int64_t count, const char* name) {
    return split_heads(node, node.input(index).floating(name), count, name)
        .transposed({0, 2, 1, 3});
  };
  if (node.optional_input(input::key)) {
    return {split(input::query, heads, "Q"), split(input::key, key_heads, "K"),
            split(input::value, key_heads, "V")};
  }
  const int64_t keys_end = checked_add(heads, key_heads);
  const Expr packed = split(input::query, checked_add(keys_end, key_heads), "the packed QKV");
  return {packed.sliced(2, 0, heads), packed.sliced(2, heads, keys_end),
          packed.sliced(2, keys_end, packed.size(2))};
}

void normalise_heads(SourceNode& node, Expr& q, Expr& k) {
  const float shared_epsilon = node.attributes.take_float("qk_norm_epsilon", 1e-6F);
  const auto normalise = [&](Expr& x, size_t index, const char* epsilon_name) {
    const float epsilon = node.attributes.take_float(epsilon_name, shared_epsilon);
    if (const Expr weight = node.optional_input(index)) {
      x = node.spell("RMSNormalization", {x, weight}, {{"epsilon", epsilon}});
    }
  };
  normalise(q, input::query_norm, "q_norm_epsilon");
  normalise(k, input::key_norm, "k_norm_epsilon");
}

void rotate_heads(SourceNode& node, Expr places, Expr& q, Expr& k) {
  const bool is_interleaved = node.attributes.take_flag("rotary_interleaved", false);
  if (!node.attributes.take_flag("do_rotary", false)) return;
  const Expr given = node.optional_input(input::positions);
  const Expr positions = given ? given.with_shape(places->shape, "position_ids") : places;
  const auto angles = [&](size_t index) {
    return node.input(index)
        .with_rank(2, "the cache of angles")
        .gathered(positions)
        .unsqueezed({2});
  };
  const Expr cosines = angles(input::cosines);
  const Expr sines = angles(input::sines);
  const Dim width = cosines.size(3) * 2;
  if (!width.is_static()) fail("the cache of angles must have a fixed width");
  const RotarySettings settings{width == q.size(3) ? 0 : width.value(), is_interleaved};
  for (Expr* x : {&q, &k}) {
    *x = x->apply("ingot.RotaryEmbedding", {cosines, sines}, settings.attributes());
  }
}

/// The cache with the new rows at their places. It grows to `total` rows unless it is that long.
Expr updated_cache(Expr past, Expr rows, Expr places, const Dim& total) {
  rows = rows.transposed({0, 2, 1, 3});
  if (!past) return rows;
  Shape shape = rows->shape;
  shape[2] = past.with_rank(4, "the cache").size(2);
  past = past.with_shape(shape, "the cache");
  shape[2] = max_of(total - shape[2], 0);
  return past.joined(2, {past.number(0).expanded(shape)})
      .apply("ScatterElements", {places.unsqueezed({1, 3}).expanded(rows->shape), rows},
             {{"axis", int64_t{2}}});
}

/// A cache of fixed capacity, which holds the latest tokens from its first row on. When it is full,
/// it drops all that the window no longer needs.
class WindowedCache {
 public:
  WindowedCache(SourceNode& node, int64_t window) : node_(node), window_(window) {
    if (window < 1 || node.optional_input(input::bias)) {
      fail("sliding_window_cache needs a local_window_size, and is not supported with a bias");
    }
    capacity_ = max_of(node.input(input::past_key).with_rank(4, "the cache").size(2), window);
  }

  const Dim& capacity() const { return capacity_; }

  /// How many of the first tokens are gone once there have been `tokens`.
  Expr dropped(Expr tokens) const {
    const Expr at_once = node_.integer(capacity_ - window_ + 1);
    const Expr excess = (tokens - node_.integer(capacity_)).apply("Max", {node_.integer(0)});
    return (excess + at_once - 1) / at_once * at_once;
  }

  /// The rows of `all`, each sample's from its `first` on.
  Expr kept(Expr all, Expr first) const {
    const Expr rows = (first.unsqueezed({1}) + node_.positions(capacity_))
                          .apply("Min", {node_.integer(all.size(2) - 1)});
    const Shape shape{all.size(0), all.size(1), capacity_, all.size(3)};
    return all.apply("GatherElements", {rows.unsqueezed({1, 3}).expanded(shape)},
                     {{"axis", int64_t{2}}});
  }

 private:
  SourceNode& node_;
  int64_t window_;
  Dim capacity_;
};

/// A sink is a further score in each head's softmax, whose weight goes to no value.
Expr result_with_sinks(SourceNode& node, const HeadAttention& attention) {
  const bool is_smooth = node.attributes.take_int("smooth_softmax", 0) > 0;
  const Expr given = node.optional_input(input::head_sink);
  if (!given && !is_smooth) return attention.result(node);
  Attention::Stages stages;
  const Expr plain = attention.result(node, &stages);
  Expr log_sum = node.spell("ReduceLogSumExp", {stages.biased, node.build.integers({3})});
  if (given) {
    log_sum = log_sum -
              given.with_shape({plain.size(1)}, "head_sink").cast(log_sum->type).unsqueezed({1, 2});
  }
  return plain * log_sum.apply("Sigmoid").cast(plain->type);
}

Values group_query_attention(SourceNode& node) {
  refuse_variants(node);
  auto [q, k, v] = new_heads(node);
  const Dim total = node.size_in(node.input(input::total_length), "total_sequence_length");
  const Expr last = node.input(input::last_positions);
  const Expr lengths = last.reshaped({product(last->shape)})
                           .with_shape({q.size(0)}, "seqlens_k")
                           .cast(DataType::int64) +
                       1;
  // A prompt that is padded on the right is shorter than the tokens given.
  const Expr starts = (lengths - node.integer(q.size(1))).apply("Max", {node.integer(0)});
  const Expr places = starts.unsqueezed({1}) + node.positions(q.size(1));
  normalise_heads(node, q, k);
  rotate_heads(node, places, q, k);

  const Expr past_keys = node.optional_input(input::past_key);
  const Expr past_values = node.optional_input(input::past_value);
  if (!past_keys != !past_values) fail("the past keys and values must be given together");
  const int64_t window = node.attributes.take_int("local_window_size", -1);
  std::optional<WindowedCache> windowed;
  if (node.attributes.take_flag("sliding_window_cache", false)) windowed.emplace(node, window);
  // The position of the token in the cache's first row.
  const Expr first = windowed ? windowed->dropped(starts) : Expr();
  const Expr rows = windowed ? places - first.unsqueezed({1}) : places;
  const Dim row_count = windowed ? windowed->capacity() + q.size(1) : total;
  const Expr keys = updated_cache(past_keys, k, rows, row_count);
  const Expr values = updated_cache(past_values, v, rows, row_count);
  HeadAttention attention{
      .q = q.transposed({0, 2, 1, 3}),
      .k = keys,
      .v = values,
      .query_offset = windowed ? starts - first : starts,
      .key_lengths = windowed ? lengths - first : lengths,
      .settings = {.zeroes_nan_rows = true, .softcap = node.attributes.take_float("softcap", 0)}};
  if (const float scale = node.attributes.take_float("scale", 0); scale != 0) {
    attention.scale = scale;
  }
  if (node.attributes.take_flag("causal", true)) attention.settings.right_window = 0;
  // The window counts the query's own position.
  if (window > 0) attention.settings.left_window = window - 1;
  if (const Expr bias = node.optional_input(input::bias)) {
    attention.k = keys.sliced(2, 0, total);
    attention.v = values.sliced(2, 0, total);
    attention.add_bias(bias);
  }
  const Expr result = merged_heads(result_with_sinks(node, attention));
  if (!windowed) return {result, keys, values};
  const Expr first_kept = windowed->dropped(lengths) - first;
  return {result, windowed->kept(keys, first_kept), windowed->kept(values, first_kept)};
}

const Registered<Translation> group_query_attention_translations{
    {"com.microsoft.GroupQueryAttention", input::count, group_query_attention}};

}  // namespace
}  // namespace ingot::onnx
