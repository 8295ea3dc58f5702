// Names for Nsight's timelines. NVTX is headers alone, and costs a test where no tool listens.
#include "cuda/device/queue.h"

#if __has_include(<nvtx3/nvToolsExt.h>)
#include <nvtx3/nvToolsExt.h>
#define INGOT_HAS_NVTX
#endif

namespace ingot::cuda {

Launch GpuQueue::named([[maybe_unused]] const std::string& name, const Launch& launch) {
#ifdef INGOT_HAS_NVTX
  struct Range {
    explicit Range(const std::string& label) { nvtxRangePushA(label.c_str()); }
    Range(const Range&) = delete;
    ~Range() { nvtxRangePop(); }
  };
  return [name, launch] {
    const Range range(name);
    launch();
  };
#else
  return launch;
#endif
}

}  // namespace ingot::cuda
