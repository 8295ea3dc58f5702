// Several copies in one launch. blockIdx.y picks the copy.
#include "cuda/codegen/common.cuh"

extern "C" __global__ void __launch_bounds__(256) copy_each(const __grid_constant__ CopyParams p) {
  using Piece = Packed<u32, CopyParams::alignment / sizeof(u32)>;
  constexpr i64 piece_bytes = sizeof(Piece);
  auto* __restrict__ to = static_cast<Piece*>(p.to[blockIdx.y]);
  const auto* __restrict__ from = static_cast<const Piece*>(p.from[blockIdx.y]);
  const i64 pieces = p.bytes[blockIdx.y] / piece_bytes;
  const i64 thread = blockIdx.x * blockDim.x + threadIdx.x;
#pragma unroll 4
  for (i64 piece = thread; piece < pieces; piece += gridDim.x * blockDim.x) to[piece] = from[piece];
  if (thread < p.bytes[blockIdx.y] % piece_bytes) {
    reinterpret_cast<u8*>(to + pieces)[thread] = reinterpret_cast<const u8*>(from + pieces)[thread];
  }
}
