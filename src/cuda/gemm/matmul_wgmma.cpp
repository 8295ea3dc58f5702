// The tactics for batched GEMMs on TMA and wgmma, which need aligned lines.
#include <algorithm>

#include "cuda/device/tensor_map.h"
#include "cuda/gemm/matmul.h"

namespace ingot::cuda {
namespace {

constexpr int64_t barrier_bytes = 256;

struct Tiling : MatMulTiling {
  int64_t warpgroups;
  int64_t stages;
  int64_t staged_columns;

  int64_t shared_bytes() const {
    return stages * (rows + columns) * widest_row_bytes + warpgroups * 64 * staged_columns * 4 +
           barrier_bytes;
  }
  /// Blocks that share a multiprocessor hide each other's epilogues.
  int64_t resident_blocks() const {
    return warpgroups > 1 ? 1 : int64_t{228} * 1024 / (shared_bytes() + 1024);
  }
};

constexpr Tiling tilings[] = {
    {{64, 64}, 1, 3, 64},       {{64, 128}, 1, 4, 64},        {{128, 64}, 1, 4, 64},
    {{128, 128}, 1, 3, 64},     {{128, 256}, 2, 4, 64},       {{256, 128}, 2, 4, 64},
    {{64, 64, true}, 1, 6, 64}, {{128, 128, true}, 1, 3, 64},
};

CUtensorMap factor_map(const Factor& factor, const void* address, int64_t tile,
                       const Binding& binding) {
  const Ints shape = evaluate(factor.layout.shape, binding.symbols);
  const Ints strides = evaluate(factor.layout.strides, binding.symbols);
  if (shape[Factor::k_axis] == 0) return {};
  const size_t inner = factor.is_k_major ? Factor::k_axis : Factor::line_axis;
  const size_t outer = factor.is_k_major ? Factor::line_axis : Factor::k_axis;
  MappedTensor tensor{
      GpuQueue::of(binding).gpu, address, factor.type, widest_row_bytes, {shape[inner]}};
  for (const size_t axis : {outer, size_t{2}, size_t{1}, size_t{0}}) {
    const bool moves = strides[axis] != 0 && shape[axis] > 1;
    tensor.sizes.push_back(moves ? shape[axis] : 1);
    tensor.strides.push_back(moves ? strides[axis] : 16);
  }
  return tensor.boxes({factor.is_k_major ? tile : 64, 1, 1, 1});
}

class WgmmaMatMul final : public MatMulKernel {
 public:
  WgmmaMatMul(const Step& step, Tiling tiling, int multiprocessors)
      : MatMulKernel(step, tiling, multiprocessors), tiling_(tiling), a_(step, 0), b_(step, 1) {
    add_source(Config()
                   .number("tile_rows", tiling.rows)
                   .number("tile_columns", tiling.columns)
                   .number("warpgroups", tiling.warpgroups)
                   .number("stages", tiling.stages)
                   .number("staged_columns", tiling.staged_columns)
                   .flag("is_a_k_major", a_.is_k_major)
                   .flag("is_b_k_major", b_.is_k_major),
               "gemm/matmul_wgmma",
               wgmma_source({a_.type, b_.type}, tiling.columns, !a_.is_k_major, !b_.is_k_major));
  }

 private:
  Launch bind_gemm(const Binding& binding, const MatMulWork& work, const MatMulParams& params,
                   const Ints& epilogue) const override {
    const int64_t resident =
        GpuQueue::of(binding).gpu.target.multiprocessors * tiling_.resident_blocks();
    const Grid grid{.blocks = std::min<int64_t>(checked_int32(work.tiles), resident),
                    .threads = tiling_.warpgroups > 1 ? 384 : 160,
                    .shared_bytes = tiling_.shared_bytes(),
                    .layers = work.splits};
    return make_launch(binding, functions.back(), grid,
                       Arguments()
                           .add(factor_map(a_, params.a.data, tiling_.rows, binding))
                           .add(factor_map(b_, params.b.data, tiling_.columns, binding))
                           .add(params)
                           .add(epilogue));
  }

  Tiling tiling_;
  Factor a_;
  Factor b_;
};

bool fits_tensor_map(const Factor& factor) {
  const Shape& strides = factor.layout.strides;
  const auto moves = [&](size_t axis) {
    // A stride that holds a maximum or a minimum is 0 where the axis is broadcast.
    const SymbolValues ones(strides[axis].symbols_needed(), 1);
    return factor.layout.shape[axis] == 1 || strides[axis].evaluate(ones) != 0;
  };
  // wgmma transposes only 16-bit elements.
  return factor.copy_bytes(always_divides) == 16 && !factor.is_dwarfed_by(64) &&
         (factor.is_k_major || element_bytes(factor.type) == 2) && moves(Factor::line_axis) &&
         moves(Factor::k_axis) && std::ranges::all_of(strides, &Dim::is_never_negative);
}

/// In cycles of the busiest multiprocessor.
double estimate(const TacticRequest& request, OperandTypes factors, Tiling tiling) {
  const MatMulWork work(request.step, request.symbols, tiling, request.target.multiprocessors);
  const auto bytes = static_cast<double>(round_up(work.k_size * factors.bytes(), widest_row_bytes));
  const auto area = static_cast<double>(tiling.rows * tiling.columns);
  const double loop =
      std::max(area * bytes / 8192, static_cast<double>(tiling.rows + tiling.columns) * bytes / 48);
  const double epilogue = area / 10 + 200;
  const double busy = tiling.warpgroups > 1
                          ? work.waves * (loop + epilogue)
                          : work.waves * std::max(loop, epilogue) + std::min(loop, epilogue);
  return work.fixed_cycles + 500 + busy;
}

Candidates wgmma_matmul_candidates(const TacticRequest& request) {
  const Step& step = request.step;
  const Factor a(step, 0);
  const Factor b(step, 1);
  const OperandTypes factors{a.type, b.type};
  if (!request.target.has_wgmma || !factors.suit(request.target) || !fits_tensor_map(a) ||
      !fits_tensor_map(b)) {
    return {};
  }
  Candidates candidates;
  for (const Tiling tiling : tilings) {
    if (a.is_dwarfed_by(tiling.rows) || b.is_dwarfed_by(tiling.columns) ||
        (tiling.splits_k && !may_split_k(step))) {
      continue;
    }
    candidates.push_back(candidate_of<WgmmaMatMul>(
        step, tiling.name(text("wgmma_{}x{}", tiling.rows, tiling.columns)),
        estimate(request, factors, tiling), tiling, request.target.multiprocessors));
  }
  return shortlisted(std::move(candidates), 4);
}

const Registered<TacticFamily> matmul_wgmma_tactics{
    tactics_for<MatMulDesc>(wgmma_matmul_candidates)};

}  // namespace
}  // namespace ingot::cuda
