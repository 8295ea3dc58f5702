// One call of NVRTC, as the library and the program `ingot-nvrtc` both make it.
#pragma once

#include <string>
#include <vector>

namespace ingot::cuda {

struct NvrtcJob {
  std::string name;
  std::string source;
  std::vector<std::string> flags;
  std::vector<std::string> header_names;
  std::vector<std::string> header_texts;

  std::string to_message() const;
  static NvrtcJob from_message(const std::string& message);
};

struct NvrtcOutcome {
  /// Empty after a success.
  std::string error;
  std::string ptx;
  /// Empty for a virtual architecture.
  std::string cubin;

  std::string to_message() const;
  static NvrtcOutcome from_message(const std::string& message);
};

/// `library` is NVRTC, from `os::load_library`.
NvrtcOutcome run_nvrtc(void* library, const NvrtcJob& job);

}  // namespace ingot::cuda
