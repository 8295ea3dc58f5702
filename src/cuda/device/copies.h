// Several device-to-device copies in one launch.
#pragma once

#include "cuda/device/compiler.h"
#include "cuda/device/driver.h"

namespace ingot::cuda {

/// Copies between a caller's device buffers and a context's own. One launch for all of them costs
/// the host less than a call of the driver for each. The GPU must be current.
class Copier {
 public:
  static KernelSource kernel_source();

  /// The driver copies what is not aligned, and everything if `kernel` is null.
  Copier(std::shared_ptr<CUfunc_st> kernel, const Target& target);

  void launch(std::span<const Copy> copies, CUstream stream) const;
  /// Whether `launch` would queue the kernel at most once, and nothing else.
  bool fits_one_node(std::span<const Copy> copies) const;
  /// Gives other copies to a node that `launch` made. Replays that are queued keep theirs.
  void update(CUgraphExec graph, CUgraphNode node, std::span<const Copy> copies) const;

 private:
  bool suits_kernel(const Copy& copy) const;
  void launch_kernel(std::span<const Copy> copies, CUstream stream) const;
  unsigned blocks_for(std::span<const Copy> copies) const;

  std::shared_ptr<CUfunc_st> kernel_;
  int64_t most_blocks_;
};

}  // namespace ingot::cuda
