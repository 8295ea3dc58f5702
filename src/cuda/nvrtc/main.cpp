// The program `ingot-nvrtc`, which compiles kernels for the library. Threads of one process take
// turns at NVRTC's parser, so only further processes can keep many cores busy.
#include <cstdio>

#include "cuda/nvrtc/compilation.h"
#include "os/process.h"

int main(int count, char** arguments) try {
  namespace cuda = ingot::cuda;
  namespace os = ingot::os;
  if (count != 2) {
    std::fputs("ingot-nvrtc is a part of Ingot's library, which starts it when needed.\n", stderr);
    return 2;
  }
  void* library = os::load_library(arguments[1], false);
  if (library == nullptr) return 1;
  const auto parent = os::channel_to_parent();
  while (const auto request = parent->receive()) {
    const cuda::NvrtcJob job = cuda::NvrtcJob::from_message(*request);
    if (!parent->send(cuda::run_nvrtc(library, job).to_message())) break;
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "ingot-nvrtc: %s\n", error.what());
  return 1;
}
