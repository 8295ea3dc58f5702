#include "cuda/nvrtc/helpers.h"

namespace ingot::cuda {

NvrtcHelpers::NvrtcHelpers(os::Path program, os::Path library, int count)
    : program_(std::move(program)), library_(std::move(library)), helpers_(count) {}

std::optional<NvrtcOutcome> NvrtcHelpers::try_to_run(const NvrtcJob& job, int worker) {
  if (worker >= std::ssize(helpers_) || helpers_[worker].has_given_up) return std::nullopt;
  Helper& helper = helpers_[worker];
  if (!helper.channel) helper.channel = os::start_child(program_, library_.string());
  if (!helper.channel) return give_up(helper, os::last_error());
  const auto reply =
      helper.channel->send(job.to_message()) ? helper.channel->receive() : std::nullopt;
  if (!reply) return give_up(helper, "it ended early");
  NvrtcOutcome outcome = NvrtcOutcome::from_message(*reply);
  // It may lack a library that this process has loaded, so the caller tries again.
  if (!outcome.error.empty()) return give_up(helper, outcome.error);
  return outcome;
}

std::nullopt_t NvrtcHelpers::give_up(Helper& helper, const std::string& reason) {
  helper = {.has_given_up = true};
  std::call_once(first_trouble_, [&] { trouble_ = program_.string() + ": " + reason; });
  return std::nullopt;
}

}  // namespace ingot::cuda
