// The tactics for batched GEMMs on mma.sync, which take any strides.
#include <algorithm>

#include "cuda/gemm/matmul.h"

namespace ingot::cuda {
namespace {

struct Tiling : MatMulTiling {
  int64_t warps_down;
  int64_t warps_across;
  int64_t stages;

  int64_t warps() const { return warps_down * warps_across; }
  int64_t staged_columns() const { return std::min<int64_t>(columns / warps_across, 64); }
};

constexpr Tiling tilings[] = {
    {{16, 16}, 1, 1, 4},        {{32, 32}, 2, 2, 4},       {{16, 128}, 1, 4, 4},
    {{128, 16}, 4, 1, 4},       {{64, 64}, 4, 1, 3},       {{128, 64}, 4, 1, 3},
    {{128, 128}, 4, 2, 3},      {{32, 32, true}, 2, 2, 6}, {{16, 128, true}, 1, 4, 4},
    {{128, 16, true}, 4, 1, 4}, {{64, 64, true}, 2, 2, 4},
};

/// Of a block of K, which is no longer than K needs.
int64_t k_bytes(const Step& step) {
  const Factor a(step, 0);
  if (!a.k_size().is_static()) return widest_row_bytes;
  return swizzled_row_bytes(a.k_size().value() * static_cast<int64_t>(element_bytes(a.type)));
}

std::string factor_config(const char* name, const Step& step, size_t side) {
  const Factor factor(step, side);
  return text(
      "struct {} {{ static constexpr bool is_k_major = {}, may_be_aligned = {}; "
      "static constexpr int sure_copy_bytes = {}; }};",
      name, factor.is_k_major, factor.copy_bytes(may_divide(step)) == 16,
      factor.copy_bytes(always_divides));
}

class MmaMatMul final : public MatMulKernel {
 public:
  MmaMatMul(const Step& step, Tiling tiling, int multiprocessors)
      : MatMulKernel(step, tiling, multiprocessors),
        tiling_(tiling),
        factors_{step.inputs[0].type, step.inputs[1].type} {
    add_source(Config()
                   .number("tile_rows", tiling.rows)
                   .number("tile_columns", tiling.columns)
                   .number("warps_down", tiling.warps_down)
                   .number("warps_across", tiling.warps_across)
                   .number("stages", tiling.stages)
                   .number("k_bytes", k_bytes(step))
                   .number("staged_columns", tiling.staged_columns())
                   .member(text("using Bits = u{};", 8 * factors_.bytes()))
                   .member(factor_config("A", step, 0))
                   .member(factor_config("B", step, 1)),
               "gemm/matmul_mma", mma_sync_source(factors_));
  }

 private:
  Launch bind_gemm(const Binding& binding, const MatMulWork& work, const MatMulParams& params,
                   const Ints& epilogue) const override {
    // A short K leaves stages unused, and their memory to more blocks.
    const int64_t blocks = ceil_div(params.k_size * factors_.bytes(), k_bytes(step_));
    const int64_t stage_bytes = (tiling_.rows + tiling_.columns) * k_bytes(step_);
    const Grid grid{.blocks = work.tiles,
                    .threads = warp_size * tiling_.warps(),
                    .shared_bytes = std::max(std::min(tiling_.stages, blocks) * stage_bytes,
                                             tiling_.warps() * 16 * tiling_.staged_columns() * 4),
                    .layers = work.splits};
    return make_launch(binding, functions.back(), grid, Arguments().add(params).add(epilogue));
  }

  Tiling tiling_;
  OperandTypes factors_;
};

/// In cycles of the busiest multiprocessor.
double estimate(const TacticRequest& request, OperandTypes factors, Tiling tiling) {
  const MatMulWork work(request.step, request.symbols, tiling, request.target.multiprocessors);
  const auto bytes =
      static_cast<double>(round_up(work.k_size * factors.bytes(), k_bytes(request.step)));
  const auto area = static_cast<double>(tiling.rows * tiling.columns);
  const double products = area * bytes / (3 * request.target.multiply_adds_per_cycle);
  const double loads = static_cast<double>(tiling.rows + tiling.columns) * bytes /
                       request.target.loaded_bytes_per_cycle;
  return work.fixed_cycles + 2 * bytes + work.waves * (std::max(products, loads) + area / 12 + 60);
}

bool can_pay_off(const Step& step, Tiling tiling) {
  const Factor a(step, 0);
  const Factor b(step, 1);
  const auto suits = [](const Factor& factor, int64_t tile) {
    if (tile == 16) return !factor.lines().is_static() || factor.is_dwarfed_by(64);
    return tile == 32 || !factor.is_dwarfed_by(tile);
  };
  return suits(a, tiling.rows) && suits(b, tiling.columns) &&
         (!tiling.splits_k || may_split_k(step));
}

Candidates mma_matmul_candidates(const TacticRequest& request) {
  const Step& step = request.step;
  const OperandTypes factors{step.inputs[0].type, step.inputs[1].type};
  if (!factors.suit(request.target)) return {};
  Candidates candidates;
  for (Tiling tiling : tilings) {
    if (!can_pay_off(step, tiling)) continue;
    // Without asynchronous copies, it is other blocks that hide the loads.
    if (!request.target.has_async_copies()) tiling.stages = 2;
    candidates.push_back(candidate_of<MmaMatMul>(
        step, tiling.name(text("mma_{}x{}", tiling.rows, tiling.columns)),
        estimate(request, factors, tiling), tiling, request.target.multiprocessors));
  }
  return shortlisted(std::move(candidates), 3);
}

const Registered<TacticFamily> matmul_mma_tactics{tactics_for<MatMulDesc>(mma_matmul_candidates)};

}  // namespace
}  // namespace ingot::cuda
