// The register-tiled GEMM behind convolutions, GEMMs and attention.
#include "cpu/microkernels/tile.h"

namespace ingot::cpu::INGOT_ISA {
namespace {

struct FloatProducts {
  INGOT_INLINE static Vec in_all_lanes(const float* input) { return splat(*input); }
  INGOT_INLINE static void add(Vec& sums, Vec inputs, Vec weights) {
    sums = multiply_add(inputs, weights, sums);
  }
};

template <int Rows, int Vectors>
using FloatTile = Tile<FloatProducts, Rows, Vectors>;

}  // namespace

void multiply(const GemmJob& job) {
  Tiling<FloatTile, tile_rows, tile_vectors>::run(job, job.taps * job.k_size);
}

}  // namespace ingot::cpu::INGOT_ISA
