#include "generation/decoder.h"

#include <algorithm>

#include "ops/expr.h"
#include "runtime/engine_state.h"

namespace ingot {
namespace {

constexpr std::string_view past_prefix = "past_key_values.";
constexpr size_t cache_length_axis = 2;
/// It bounds the working memory of a prompt.
constexpr size_t chunk_tokens = 256;
constexpr int64_t padding = -1;

const TensorInfo* find_tensor(const std::vector<TensorInfo>& tensors, const std::string& name) {
  const auto found = std::ranges::find(tensors, name, &TensorInfo::name);
  return found == tensors.end() ? nullptr : &*found;
}

bool is_about_tokens(const std::string& name) {
  return name == "input_ids" || name == "attention_mask" || name == "position_ids" ||
         name == "cache_position" || name == "use_cache_branch";
}

/// An encoder-decoder computes these from the encoder's output, in its first run alone.
bool is_cross_attention_cache(const std::string& name) {
  return name.starts_with(past_prefix) && name.find(".encoder.") != std::string::npos;
}

/// An exporter may leave a size open in the input, which the output then tells.
Tensor cache_without_rows(const TensorInfo& past, const TensorInfo& present) {
  if (past.shape.size() != 4 || present.shape.size() != 4 || past.shape[cache_length_axis] >= 0) {
    fail("{} must be [batch, heads, past, size], with a dynamic past", in_quotes(past.name));
  }
  const auto size = [&](size_t axis) {
    const int64_t known = std::max(past.shape[axis], present.shape[axis]);
    if (known >= 0) return known;
    fail("axis {} of {} has no fixed size; give it one with shapes", axis, in_quotes(past.name));
  };
  return {past.type, {1, size(1), 0, size(3)}};
}

}  // namespace

Decoder::Decoder(const Engine& engine) : engine_(engine) {
  const TensorInfo* logits = find_tensor(engine.outputs(), "logits");
  if (find_tensor(engine.inputs(), "input_ids") == nullptr || logits == nullptr ||
      logits->shape.empty()) {
    fail(R"(a decoder needs the input "input_ids" and the output "logits")");
  }
  if (!Engine::State::of(engine).runnable()->states.empty()) {
    fail("a Generator finds the KV cache by itself; build the engine without states");
  }
  vocabulary_size_ = std::max<int64_t>(logits->shape.back(), 0);
  for (const TensorInfo& input : engine.inputs()) input_types_[input.name] = input.type;
  find_caches();
  pads_at_end_ = std::ranges::any_of(
      Engine::State::of(engine).runnable()->graph.nodes(),
      [](const Node& node) { return node.origin.op_type.ends_with("GroupQueryAttention"); });
  context_.emplace(Engine::State::of(engine).runnable(), true, states_);
  const auto provide = [this, type = logits->type](const Ints& shape, size_t /*bytes*/) {
    if (raw_logits_.shape() != shape) raw_logits_ = Tensor(type, shape);
    return raw_logits_.data();
  };
  context_->set_outputs({{"logits", {.provide = provide}}});
}

void Decoder::find_caches() {
  for (const TensorInfo& input : engine_.inputs()) {
    if (is_about_tokens(input.name)) continue;
    if (!input.name.starts_with(past_prefix)) {
      other_inputs_.push_back(input.name);
      states_[input.name] = "";
      continue;
    }
    const std::string output = "present." + input.name.substr(past_prefix.size());
    const TensorInfo* present = find_tensor(engine_.outputs(), output);
    if (present == nullptr) {
      fail("the model has no output {} for its KV cache{}", in_quotes(output),
           is_cross_attention_cache(input.name) ? "; export the merged decoder" : "");
    }
    states_[input.name] = output;
    first_states_[input.name] = cache_without_rows(input, *present);
  }
  if (first_states_.empty()) {
    fail("the model has no inputs {}*; export it with its KV cache", past_prefix);
  }
}

void Decoder::reset(const Inputs& others) {
  std::map<std::string, Tensor> states = first_states_;
  for (const std::string& name : other_inputs_) states.erase(name);
  for (const auto& [name, view] : others) {
    if (std::ranges::count(other_inputs_, name) == 0) {
      fail("the model has no input {} that a Generator leaves to its caller", in_quotes(name));
    }
    states[name] = host_copy(name, view);
  }
  first_states_ = std::move(states);
  empty_cache();
}

void Decoder::add_first_states(Inputs& inputs) {
  for (const std::string& name : other_inputs_) {
    if (first_states_.contains(name)) continue;
    fail("the model also needs the input {}; give it to reset", in_quotes(name));
  }
  context_->reset_states();
  for (const auto& [name, tensor] : first_states_) {
    TensorView& view = inputs[name] = tensor.view();
    if (name.starts_with(past_prefix)) view.shape[0] = std::ssize(masks_);
  }
}

void Decoder::set_tokens(const std::vector<Ints>& rows, size_t first, size_t count) {
  const auto feed = [&](const char* name, const Ints& shape, const Ints& values) {
    if (!input_types_.contains(name)) return;
    fed_[name] = converted(integer_tensor(values).reshaped(shape), input_types_.at(name));
  };
  const auto before = static_cast<int64_t>(cached());
  masks_.resize(rows.size());
  Ints tokens;
  Ints positions;
  Ints masks;
  for (size_t row = 0; row < rows.size(); ++row) {
    Ints& mask = masks_[row];
    int64_t position = std::ranges::count(mask, 1);
    for (const int64_t token : std::span(rows[row]).subspan(first, count)) {
      const bool is_real = token != padding;
      tokens.push_back(is_real ? token : 0);
      positions.push_back(is_real ? position++ : 0);
      mask.push_back(is_real ? 1 : 0);
    }
    masks.insert(masks.end(), mask.begin(), mask.end());
  }
  const int64_t batch = std::ssize(rows);
  const auto after = static_cast<int64_t>(cached());
  feed("input_ids", {batch, after - before}, tokens);
  feed("attention_mask", {batch, after}, masks);
  feed("position_ids", {batch, after - before}, positions);
  feed("cache_position", {after - before}, axes_between(before, after));
  feed("use_cache_branch", {1}, {before > 0 ? 1 : 0});

  Inputs inputs;
  for (const auto& [name, tensor] : fed_) inputs[name] = tensor.view();
  if (before == 0) add_first_states(inputs);
  context_->set_inputs(inputs);
}

void Decoder::finish_run(bool was_first) {
  context_->synchronize();
  if (!was_first) return;
  for (const auto& [input, output] : states_) {
    if (is_cross_attention_cache(input)) context_->freeze_state(input);
  }
}

std::vector<Ints> Decoder::padded_prompts(const std::vector<Ints>& texts) const {
  const size_t longest = std::ranges::max_element(texts, {}, &Ints::size)->size();
  const bool can_pad = input_types_.contains("attention_mask") &&
                       (pads_at_end_ || input_types_.contains("position_ids"));
  std::vector<Ints> prompts;
  for (const Ints& text : texts) {
    Ints& prompt = prompts.emplace_back(text.begin(), text.end() - (text.empty() ? 0 : 1));
    const size_t missing = longest - 1 - prompt.size();
    if (missing > 0 && !can_pad) {
      fail("prompts of different lengths need a model that takes attention_mask and position_ids");
    }
    prompt.insert(pads_at_end_ ? prompt.end() : prompt.begin(), missing, padding);
  }
  return prompts;
}

void Decoder::run_prompts(const std::vector<Ints>& prompts) {
  const size_t length = prompts.front().size();
  if (length == 0) return;
  context_->expect_cache_rows(static_cast<int64_t>(cached() + length));
  const bool ends_in_padding = pads_at_end_ && std::ranges::any_of(prompts, [](const Ints& prompt) {
                                 return prompt.back() == padding;
                               });
  // Some encoder-decoders take several tokens only in their first run.
  const bool takes_chunks = !input_types_.contains("use_cache_branch") || other_inputs_.empty();
  for (size_t done = 0, count = 0; done < length; done += count) {
    const bool is_first = cached() == 0;
    count = takes_chunks ? std::min(length - done, chunk_tokens) : 1;
    if (is_first && (ends_in_padding || !takes_chunks)) count = length;
    set_tokens(prompts, done, count);
    context_->advance_states();
    finish_run(is_first);
  }
}

std::vector<std::span<const float>> Decoder::run(const std::vector<Ints>& texts) try {
  // The last token runs alone, so that no other position's logits are computed.
  run_prompts(padded_prompts(texts));
  std::vector<Ints> last_tokens;
  for (const Ints& text : texts) last_tokens.push_back({text.empty() ? padding : text.back()});
  const bool is_first = cached() == 0;
  set_tokens(last_tokens, 0, 1);
  context_->enqueue(std::nullopt);
  finish_run(is_first);

  logits_ = converted(raw_logits_, DataType::float32);
  const int64_t words = logits_.shape().back();
  if (words < 1 || logits_.element_count() != words * std::ssize(texts)) {
    fail("the logits have the shape {}", logits_.shape());
  }
  std::vector<std::span<const float>> logits;
  for (size_t row = 0; row < texts.size(); ++row) {
    logits.emplace_back(logits_.data<float>() + row * words, words);
  }
  return logits;
} catch (...) {
  empty_cache();
  throw;
}

}  // namespace ingot
