// Spreads NVRTC's work over `ingot-nvrtc` processes.
#pragma once

#include <mutex>

#include "cuda/nvrtc/compilation.h"
#include "os/process.h"

namespace ingot::cuda {

/// One for each worker of a thread pool, started when it is first needed.
class NvrtcHelpers {
 public:
  /// `library` is the path of NVRTC.
  NvrtcHelpers(os::Path program, os::Path library, int count);

  /// Nothing if the worker has no helper, or if that did not succeed.
  std::optional<NvrtcOutcome> try_to_run(const NvrtcJob& job, int worker);
  /// Why the first helper that gave up did so, or nothing.
  const std::string& trouble() const { return trouble_; }

 private:
  struct Helper {
    std::unique_ptr<os::Channel> channel;
    bool has_given_up = false;
  };

  std::nullopt_t give_up(Helper& helper, const std::string& reason);

  os::Path program_;
  os::Path library_;
  std::vector<Helper> helpers_;
  std::once_flag first_trouble_;
  std::string trouble_;
};

}  // namespace ingot::cuda
