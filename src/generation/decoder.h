// Finds a decoder's tokens, mask, positions and KV cache by their usual names, and feeds them.
#pragma once

#include <span>

#include "generation/sampler.h"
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
  void empty_cache();
  /// So that a device's cache need not grow while this many tokens are added.
  void expect_tokens(int64_t count);
  /// Adds some tokens to each text of a batch, and computes the logits after the last of each. Only
  /// the first call may have more than one token in lists of different lengths. If it throws, the
  /// cache is empty.
  void run(const std::vector<Ints>& texts);

  /// A `Sampler` knows these too, but a device is told once.
  void ban(std::span<const int64_t> tokens);
  /// Starts to choose a text's next token. Each choice that is under way needs a slot of its own.
  void start_choice(size_t row, Sampler& sampler, size_t slot);
  /// If a step has failed, it throws and the cache is empty.
  int64_t finish_choice(size_t slot);
  /// Where a device chooses, this is `run` for the token of the latest choice, but waits for
  /// neither. That hides all the host's work behind the device's. Returns whether it has done so.
  bool run_ahead();

 private:
  void find_caches();
  /// All tokens but the last of each text, made equally long with padding.
  std::vector<Ints> padded_prompts(const std::vector<Ints>& texts) const;
  void run_prompts(const std::vector<Ints>& prompts);
  void open_logits(const TensorInfo& logits);
  void find_logits(size_t texts);
  /// `ids_on_device` stands in for the tokens, if it is given.
  void set_tokens(const std::vector<Ints>& rows, size_t first, size_t count,
                  const void* ids_on_device = nullptr);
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
  size_t chunk_tokens_;
  int64_t expected_tokens_ = 0;
  size_t logits_output_ = 0;
  /// In FP32 if they are on the host.
  TensorView logits_;
  /// Null where the host chooses.
  std::unique_ptr<DeviceSampler> device_sampler_;
  bool is_ahead_ = false;
  // For the host's choices.
  Tensor raw_logits_;
  Tensor wide_logits_;
  Ints choices_;
};

}  // namespace ingot
