#include "ingot/generator.h"

#include <algorithm>
#include <utility>

#include "generation/decoder.h"
#include "generation/sampler.h"

namespace ingot {

class Generator::State {
 public:
  State(const Engine& engine, int64_t max_length) : decoder_(engine), max_length_(max_length) {
    if (max_length < 1) fail("max_length must be 1 or more, not {}", max_length);
  }

  void start(std::span<const int64_t> prompt, const GenerationOptions& options) {
    check_tokens("the prompt", prompt);
    check_options(options);
    Sampler sampler(options);
    const size_t earlier = text_.size();
    if (earlier + prompt.size() == 0) fail("the first prompt needs at least one token");
    if (std::ssize(text_) + std::ssize(prompt) > max_length_) {
      fail("a prompt of {} tokens after {} earlier ones is past max_length, which is {}",
           prompt.size(), earlier, max_length_);
    }
    text_.insert(text_.end(), prompt.begin(), prompt.end());
    const int64_t most_tokens = std::min(options.max_new_tokens, max_length_ - std::ssize(text_));
    decoder_.expect_tokens(most_tokens);
    is_choosing_ = false;
    try {
      catch_up();
    } catch (...) {
      text_.resize(earlier);
      throw;
    }
    sampler_ = std::move(sampler);
    stop_tokens_ = options.stop_tokens;
    banned_tokens_ = options.banned_tokens;
    decoder_.ban(banned_tokens_);
    tokens_left_ = most_tokens;
  }

  std::optional<int64_t> next() {
    if (tokens_left_ == 0) return std::nullopt;
    const size_t slot = text_.size() % 2;
    if (!std::exchange(is_choosing_, false)) {
      catch_up();
      decoder_.start_choice(0, *sampler_, slot);
    }
    const bool is_ahead = tokens_left_ > 1 && decoder_.run_ahead();
    if (is_ahead) decoder_.start_choice(0, *sampler_, 1 - slot);
    const int64_t token = text_.emplace_back(decoder_.finish_choice(slot));
    is_choosing_ = is_ahead;
    tokens_left_ = std::ranges::count(stop_tokens_, token) > 0 ? 0 : tokens_left_ - 1;
    return token;
  }

  void reset(const Inputs& inputs) {
    decoder_.reset(inputs);
    text_.clear();
    tokens_left_ = 0;
  }

  std::vector<Ints> generate_batch(const std::vector<Ints>& prompts,
                                   const GenerationOptions& options) {
    check_options(options);
    for (const Ints& prompt : prompts) {
      check_tokens("a prompt", prompt);
      if (prompt.empty() || std::ssize(prompt) > max_length_) {
        fail("each prompt must have from 1 to max_length, {}, tokens, not {}", max_length_,
             prompt.size());
      }
    }
    const auto return_to_own_text = [&] {
      is_choosing_ = false;
      decoder_.empty_cache();
      decoder_.ban(banned_tokens_);
    };
    try {
      std::vector<Ints> answers = answer_all(prompts, options);
      return_to_own_text();
      return answers;
    } catch (...) {
      return_to_own_text();
      throw;
    }
  }

 private:
  std::vector<Ints> answer_all(const std::vector<Ints>& prompts, const GenerationOptions& options) {
    std::vector<Sampler> samplers(prompts.size(), Sampler(options));
    std::vector<Ints> answers(prompts.size());
    decoder_.empty_cache();
    decoder_.expect_tokens(std::min(options.max_new_tokens, max_length_));
    decoder_.ban(options.banned_tokens);
    const auto goes_on = [&](size_t row) {
      const Ints& answer = answers[row];
      const int64_t most = std::min(options.max_new_tokens, max_length_ - std::ssize(prompts[row]));
      return std::ssize(answer) < most &&
             (answer.empty() || std::ranges::count(options.stop_tokens, answer.back()) == 0);
    };
    for (std::vector<Ints> fed = prompts; !std::ranges::all_of(fed, &Ints::empty);) {
      decoder_.run(fed);
      for (size_t row = 0; row < fed.size(); ++row) {
        if (goes_on(row)) decoder_.start_choice(row, samplers[row], row);
      }
      for (size_t row = 0; row < fed.size(); ++row) {
        if (goes_on(row)) answers[row].push_back(decoder_.finish_choice(row));
        fed[row] = goes_on(row) ? Ints{answers[row].back()} : Ints();
      }
    }
    return answers;
  }

  void check_options(const GenerationOptions& options) const {
    check_tokens("stop_tokens", options.stop_tokens);
    check_tokens("banned_tokens", options.banned_tokens);
    if (options.max_new_tokens < 0) {
      fail("max_new_tokens must be 0 or more, not {}", options.max_new_tokens);
    }
  }

  void check_tokens(const char* subject, std::span<const int64_t> tokens) const {
    const int64_t words = decoder_.vocabulary_size() > 0 ? decoder_.vocabulary_size() : INT32_MAX;
    for (const int64_t token : tokens) {
      if (token >= 0 && token < words) continue;
      fail("each token of {} must be an integer from 0 to {}, not {}", subject, words - 1, token);
    }
  }

  /// Runs what the cache lacks: the last token that was generated, a prompt, or after a failure
  /// all.
  void catch_up() {
    if (decoder_.cached() == text_.size()) return;
    decoder_.run({Ints(text_.begin() + static_cast<ptrdiff_t>(decoder_.cached()), text_.end())});
  }

  Decoder decoder_;
  int64_t max_length_;
  Ints text_;
  /// Whether the choice of the next token is under way.
  bool is_choosing_ = false;
  std::optional<Sampler> sampler_;
  Ints stop_tokens_;
  Ints banned_tokens_;
  int64_t tokens_left_ = 0;
};

Generator::Generator(const Engine& engine, int64_t max_length)
    : state_(std::make_unique<State>(engine, max_length)) {}
Generator::Generator(Generator&& other) noexcept = default;
Generator& Generator::operator=(Generator&& other) noexcept = default;
Generator::~Generator() = default;

Generator::State& Generator::state() {
  if (!state_) fail("the generator has been moved from");
  return *state_;
}

void Generator::start(std::span<const int64_t> prompt, const GenerationOptions& options) {
  state().start(prompt, options);
}

std::optional<int64_t> Generator::next() { return state().next(); }
void Generator::reset(const Inputs& inputs) { state().reset(inputs); }

std::vector<int64_t> Generator::generate(std::span<const int64_t> prompt,
                                         const GenerationOptions& options) {
  start(prompt, options);
  std::vector<int64_t> tokens;
  while (const std::optional<int64_t> token = next()) tokens.push_back(*token);
  return tokens;
}

std::vector<Ints> Generator::generate_batch(const std::vector<Ints>& prompts,
                                            const GenerationOptions& options) {
  return state().generate_batch(prompts, options);
}

}  // namespace ingot
