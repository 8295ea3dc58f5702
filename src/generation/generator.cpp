#include "ingot/generator.h"

#include <algorithm>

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
    try {
      catch_up();
    } catch (...) {
      text_.resize(earlier);
      throw;
    }
    sampler_ = std::move(sampler);
    stop_tokens_ = options.stop_tokens;
    tokens_left_ = std::min(options.max_new_tokens, max_length_ - std::ssize(text_));
  }

  std::optional<int64_t> next() {
    if (tokens_left_ == 0) return std::nullopt;
    catch_up();
    const int64_t token = text_.emplace_back(sampler_->choose(logits_));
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
    decoder_.empty_cache();
    try {
      std::vector<Ints> answers = answer_all(prompts, options);
      decoder_.empty_cache();
      return answers;
    } catch (...) {
      decoder_.empty_cache();
      throw;
    }
  }

 private:
  std::vector<Ints> answer_all(const std::vector<Ints>& prompts, const GenerationOptions& options) {
    std::vector<Sampler> samplers(prompts.size(), Sampler(options));
    std::vector<Ints> answers(prompts.size());
    const auto goes_on = [&](size_t row) {
      const Ints& answer = answers[row];
      const int64_t most = std::min(options.max_new_tokens, max_length_ - std::ssize(prompts[row]));
      return std::ssize(answer) < most &&
             (answer.empty() || std::ranges::count(options.stop_tokens, answer.back()) == 0);
    };
    for (std::vector<Ints> fed = prompts; !std::ranges::all_of(fed, &Ints::empty);) {
      const std::vector<std::span<const float>> logits = decoder_.run(fed);
      for (size_t row = 0; row < fed.size(); ++row) {
        if (goes_on(row)) answers[row].push_back(samplers[row].choose(logits[row]));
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
    logits_ =
        decoder_.run({Ints(text_.begin() + static_cast<ptrdiff_t>(decoder_.cached()), text_.end())})
            .front();
  }

  Decoder decoder_;
  int64_t max_length_;
  Ints text_;
  /// For the token after the cached ones.
  std::span<const float> logits_;
  std::optional<Sampler> sampler_;
  Ints stop_tokens_;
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
