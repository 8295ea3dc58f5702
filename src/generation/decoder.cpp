#include "generation/decoder.h"

#include <algorithm>
#include <utility>

#include "ops/expr.h"
#include "runtime/engine_state.h"

namespace ingot {
namespace {

constexpr std::string_view past_prefix = "past_key_values.";
constexpr size_t cache_length_axis = 2;
/// These bound the working memory of a prompt.
constexpr size_t chunk_tokens_on_host = 256;
constexpr size_t chunk_tokens_on_device = 2048;
constexpr int64_t padding = -1;

const TensorInfo* find_tensor(const std::vector<TensorInfo>& tensors, const std::string& name) {
  const auto found = std::ranges::find(tensors, name, &TensorInfo::name);
  return found == tensors.end() ? nullptr : &*found;
}

bool is_on_host(const Engine& engine) {
  return Engine::State::of(engine).runnable()->backend->uses_host_memory();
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

Decoder::Decoder(const Engine& engine)
    : engine_(engine),
      chunk_tokens_(is_on_host(engine) ? chunk_tokens_on_host : chunk_tokens_on_device) {
  const TensorInfo* logits = find_tensor(engine_.outputs(), "logits");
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
  open_logits(*logits);
}

void Decoder::open_logits(const TensorInfo& logits) {
  logits_output_ = &logits - engine_.outputs().data();
  try {
    device_sampler_ = context_->create_sampler(logits.type);
  } catch (const Error& error) {
    log(LogLevel::warning, "tokens are chosen on the host, which is slower: {}", error.what());
  }
  if (device_sampler_) return;
  const auto provide = [this, type = logits.type](const Ints& shape, size_t /*bytes*/) {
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

void Decoder::empty_cache() {
  masks_.clear();
  if (!std::exchange(is_ahead_, false)) return;
  try {
    context_->synchronize();
  } catch (const Error& error) {
    log(LogLevel::debug, "a run whose result nobody asked for failed: {}", error.what());
  }
}

void Decoder::expect_tokens(int64_t count) {
  if (!is_on_host(engine_)) expected_tokens_ = std::min<int64_t>(count, chunk_tokens_on_device);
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

void Decoder::set_tokens(const std::vector<Ints>& rows, size_t first, size_t count,
                         const void* ids_on_device) {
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
  if (ids_on_device != nullptr) {
    inputs.at("input_ids").data = ids_on_device;
    inputs.at("input_ids").location = Location::device;
  }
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
  context_->expect_cache_rows(static_cast<int64_t>(cached() + length) +
                              std::exchange(expected_tokens_, 0));
  if (length == 0) return;
  const bool ends_in_padding = pads_at_end_ && std::ranges::any_of(prompts, [](const Ints& prompt) {
                                 return prompt.back() == padding;
                               });
  // Some encoder-decoders take several tokens only in their first run.
  const bool takes_chunks = !input_types_.contains("use_cache_branch") || other_inputs_.empty();
  for (size_t done = 0, count = 0; done < length; done += count) {
    const bool is_first = cached() == 0;
    count = takes_chunks ? std::min(length - done, chunk_tokens_) : 1;
    if (is_first && (ends_in_padding || !takes_chunks)) count = length;
    set_tokens(prompts, done, count);
    context_->advance_states();
    finish_run(is_first);
  }
}

void Decoder::run(const std::vector<Ints>& texts) try {
  // The last token runs alone, so that no other position's logits are computed.
  run_prompts(padded_prompts(texts));
  std::vector<Ints> last_tokens;
  for (const Ints& text : texts) last_tokens.push_back({text.empty() ? padding : text.back()});
  const bool is_first = cached() == 0;
  set_tokens(last_tokens, 0, 1);
  context_->enqueue(std::nullopt);
  finish_run(is_first);
  find_logits(texts.size());
} catch (...) {
  empty_cache();
  throw;
}

void Decoder::find_logits(size_t texts) {
  if (!device_sampler_) wide_logits_ = converted(raw_logits_, DataType::float32);
  logits_ = device_sampler_ ? context_->output_on_device(logits_output_) : wide_logits_.view();
  const int64_t words = logits_.shape.back();
  if (words < 1 || product(logits_.shape) != words * static_cast<int64_t>(texts)) {
    fail("the logits have the shape {}", logits_.shape);
  }
}

void Decoder::ban(std::span<const int64_t> tokens) {
  if (device_sampler_) device_sampler_->ban(tokens);
}

void Decoder::start_choice(size_t row, Sampler& sampler, size_t slot) {
  const int64_t words = logits_.shape.back();
  const void* logits =
      static_cast<const char*>(logits_.data) + row * words * element_bytes(logits_.type);
  if (device_sampler_) return device_sampler_->start(slot, sampler.next_draw(logits, words));
  choices_.resize(std::max(choices_.size(), slot + 1));
  choices_[slot] = sampler.choose({static_cast<const float*>(logits), static_cast<size_t>(words)});
}

int64_t Decoder::finish_choice(size_t slot) try {
  if (!device_sampler_) return choices_[slot];
  const DrawnToken drawn = device_sampler_->finish(slot);
  if (drawn.follows_fault) context_->synchronize();
  check_peak_logit(drawn.peak);
  return drawn.token;
} catch (...) {
  empty_cache();
  throw;
}

bool Decoder::run_ahead() try {
  // Any other run waits for the device on the way, and would take up the faults of the one before.
  const bool is_one_segment = Engine::State::of(engine_).runnable()->segments.size() == 1;
  if (!device_sampler_ || !is_one_segment || is_floating(input_types_.at("input_ids")))
    return false;
  is_ahead_ = true;
  set_tokens({{0}}, 0, 1, device_sampler_->latest_token());
  context_->enqueue(std::nullopt);
  find_logits(1);
  return true;
} catch (...) {
  empty_cache();
  throw;
}

}  // namespace ingot
