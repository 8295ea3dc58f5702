// Finds a decoder's tokens, mask, positions and KV cache by their usual names, and feeds them.
#pragma once

#include <span>

#include "runtime/context_state.h"

namespace ingot {

class Decoder {
 public:
  explicit Decoder(const Engine& engine);

  /// 0 if the engine does not say.
  int64_t vocabulary_size() const { return vocabulary_size_; }
  /// The places in the cache, padding included.
  size_t cached() const { return masks_.empty() ? 0 : masks_.front().size(); }

  /// Empties the cache, and copies the inputs that serve the whole text.
  void reset(const Inputs& others);
  void empty_cache() { masks_.clear(); }
  /// Adds some tokens to each text of a batch, and returns the logits after the last of each. Only
  /// the first call may have more than one token in lists of different lengths. If it throws, the
  /// cache is empty.
  std::vector<std::span<const float>> run(const std::vector<Ints>& texts);

 private:
  void find_caches();
  /// All tokens but the last of each text, made equally long with padding.
  std::vector<Ints> padded_prompts(const std::vector<Ints>& texts) const;
  void run_prompts(const std::vector<Ints>& prompts);
  void set_tokens(const std::vector<Ints>& rows, size_t first, size_t count);
  void add_first_states(Inputs& inputs);
  void finish_run(bool was_first);

  Engine engine_;
  std::map<std::string, DataType> input_types_;
  StatePairs states_;
  /// What the first run of a text gets for the states.
  std::map<std::string, Tensor> first_states_;
  std::vector<std::string> other_inputs_;
  std::optional<Context::State> context_;
  int64_t vocabulary_size_ = 0;
  /// GroupQueryAttention takes only a length from the mask, and so needs padding at the end.
  bool pads_at_end_ = false;
  /// For each text, 1 at each place that holds a token.
  std::vector<Ints> masks_;
  /// Kept while the context borrows them.
  std::map<std::string, Tensor> fed_;
  Tensor raw_logits_;
  Tensor logits_;
};

}  // namespace ingot
