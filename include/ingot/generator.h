// Generating tokens with a decoder.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "ingot/engine.h"

namespace ingot {

struct GenerationOptions {
  /// Generation also ends when the text has the generator's `max_length`.
  int64_t max_new_tokens = 64;
  /// 0 takes the likeliest token. Higher values sample more evenly.
  double temperature = 0;
  /// Samples among this many of the likeliest tokens. 0 means all.
  int64_t top_k = 0;
  /// Then samples among the fewest tokens that have this share of the probability.
  double top_p = 1;
  /// The same seed and text give the same tokens.
  uint64_t seed = 0;
  /// Generation ends after one of these.
  std::vector<int64_t> stop_tokens;
  /// These are never chosen.
  std::vector<int64_t> banned_tokens;
};

/// Continues one text with a decoder, and keeps its KV cache. It serves one thread at a time. A
/// call that throws leaves the text as it was.
class INGOT_API Generator {
 public:
  /// The engine has the inputs `input_ids` and `past_key_values.*`, and the outputs `logits` and
  /// `present.*`. It may also take `attention_mask`, `position_ids`, `cache_position` and
  /// `use_cache_branch`. `max_length` bounds the text, prompts included.
  explicit Generator(const Engine& engine, int64_t max_length = 4096);
  Generator(Generator&& other) noexcept;
  Generator& operator=(Generator&& other) noexcept;
  ~Generator();

  /// Adds a prompt, which may be empty if the text is not, and runs it. `next` then gives the
  /// tokens that follow it.
  void start(std::span<const int64_t> prompt, const GenerationOptions& options = {});
  /// Computes one token, which joins the text. Nothing once the generation has ended.
  std::optional<int64_t> next();
  /// `start`, and then all the tokens.
  std::vector<int64_t> generate(std::span<const int64_t> prompt,
                                const GenerationOptions& options = {});
  /// Continues several prompts at once, each as if it were the whole text. The generator's own text
  /// stays as it is, but has to be run again if it is continued.
  std::vector<std::vector<int64_t>> generate_batch(const std::vector<std::vector<int64_t>>& prompts,
                                                   const GenerationOptions& options = {});

  /// Starts an empty text. `inputs` are the engine's other inputs, such as an encoder's output.
  /// They are copied, and serve the whole text.
  void reset(const Inputs& inputs = {});

 private:
  class INGOT_HIDDEN State;
  State& state();
  std::unique_ptr<State> state_;
};

}  // namespace ingot
