// The register-tiled GEMM of pairs.
#include "cpu/bf16/microkernels/pairs.h"
#include "cpu/microkernels/tile.h"

namespace ingot::cpu::INGOT_ISA {
namespace {

struct PairProducts {
  /// In assembly, because GCC 12 copies the sums between registers around the intrinsic.
  INGOT_INLINE static void add(Vec& sums, Vec inputs, Vec weights) {
    asm("vdpbf16ps %2, %1, %0" : "+v"(sums) : "v"(inputs), "v"(weights));
  }

  INGOT_INLINE static Vec in_all_lanes(const float* pair) {
    int32_t bits = 0;
    __builtin_memcpy(&bits, static_cast<const void*>(pair), sizeof(bits));
    return from_bits(bits + IntVec{});
  }
};

template <int Rows, int Vectors>
using PairTile = Tile<PairProducts, Rows, Vectors>;

}  // namespace

void multiply_pairs(const GemmJob& job) {
  Tiling<PairTile, tile_rows, tile_vectors>::run(job, job.taps * job.k_size);
}

}  // namespace ingot::cpu::INGOT_ISA
