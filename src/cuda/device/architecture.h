// What each generation of NVIDIA's GPUs can do, and how fast.
#pragma once

#include <cstdint>
#include <string_view>

namespace ingot::cuda {

struct Architecture {
  /// Each has what those before it have.
  enum class Generation {
    /// No tensor cores that Ingot uses.
    pascal,
    /// FP16 and INT8 on mma.sync.
    turing,
    /// cp.async, BF16 and TF32.
    ampere,
    /// FP8.
    ada,
    /// Clusters, TMA and programmatic dependent launch.
    hopper,
  };

  /// The row for an architecture, or else what it shares with the nearest earlier one.
  static Architecture numbered(int arch);
  /// As "sm_90". Throws for any other text, and for one that is too old.
  static Architecture named(std::string_view name);

  bool has_tensor_cores() const { return generation >= Generation::turing; }
  bool has_async_copies() const { return generation >= Generation::ampere; }
  bool has_bf16_and_tf32() const { return generation >= Generation::ampere; }
  bool has_fp8() const { return generation >= Generation::ada; }
  bool has_clusters() const { return generation >= Generation::hopper; }
  bool has_tma() const { return generation >= Generation::hopper; }
  bool has_dependent_launch() const { return generation >= Generation::hopper; }

  /// 90 for sm_90.
  int arch = 0;
  Generation generation = Generation::pascal;
  int64_t shared_bytes_per_block = 0;

  // Of a typical card. A GPU that is present gives its own.
  int multiprocessors = 0;
  int64_t l2_bytes = 0;

  // What a multiprocessor sustains in one cycle, for the cost models.
  /// On mma.sync, in FP16.
  double multiply_adds_per_cycle = 0;
  /// From the L2 cache.
  double loaded_bytes_per_cycle = 0;

  bool has_wgmma = false;
  /// Whether a cluster may have 16 blocks, on a card that is large enough.
  bool has_large_clusters = false;
  /// As on a Jetson.
  bool shares_host_memory = false;
};

}  // namespace ingot::cuda
