// Batched GEMMs without tensor cores: true FP32, tiny matrices, and the check on the others.
#include <algorithm>

#include "cuda/gemm/matmul.h"

namespace ingot::cuda {
namespace {

constexpr int64_t block_threads = 256;

class SimtMatMul final : public MatMulKernel {
 public:
  SimtMatMul(const Step& step, MatMulTiling tiling, int multiprocessors)
      : MatMulKernel(step, tiling, multiprocessors) {
    add_source(Config().number("tile", tiling.rows), "gemm/matmul_simt");
  }

 private:
  Launch bind_gemm(const Binding& binding, const MatMulWork& work, const MatMulParams& params,
                   const Ints& epilogue) const override {
    return make_launch(binding, functions.back(),
                       {.blocks = work.tiles, .threads = block_threads, .layers = work.splits},
                       Arguments().add(params).add(epilogue));
  }
};

class DotMatMul final : public MatMulKernel {
 public:
  DotMatMul(const Step& step, MatMulTiling tiling, int multiprocessors, int64_t lanes)
      : MatMulKernel(step, tiling, multiprocessors), lanes_(lanes) {
    const auto known = [](const Dim& size) { return size.is_static() ? size.value() : -1; };
    const Shape shape = with_all_batch_axes(step.outputs[0]).shape;
    add_source(Config()
                   .number("lanes", lanes)
                   .flag("splits_k", tiling.splits_k)
                   .number("middle_batch", known(shape[1]))
                   .number("inner_batch", known(shape[2]))
                   .number("rows", known(shape[3]))
                   .number("columns", known(shape[4]))
                   .number("k_size", known(step.inputs[0].shape.back())),
               "gemm/matmul_dot");
  }

 private:
  Launch bind_gemm(const Binding& binding, const MatMulWork& work, const MatMulParams& params,
                   const Ints& epilogue) const override {
    const Grid grid{.blocks = ceil_div(checked_int32(work.tiles), block_threads / lanes_),
                    .threads = block_threads,
                    .layers = work.splits};
    return make_launch(binding, functions.back(), grid, Arguments().add(params).add(epilogue));
  }

  int64_t lanes_;
};

/// Estimates are in cycles of the busiest multiprocessor.
Candidate tiled_candidate(const TacticRequest& request, MatMulTiling tiling) {
  const int multiprocessors = request.target.multiprocessors;
  const MatMulWork work(request.step, request.symbols, tiling, multiprocessors);
  const auto k_size = static_cast<double>(round_up(work.k_size, 16));
  const double per_k = tiling.rows == 128 ? 200 : 70;
  const double cost = work.fixed_cycles + work.waves * (per_k * k_size + 300) + 20 * k_size;
  return candidate_of<SimtMatMul>(request.step, tiling.name(text("simt_{}", tiling.rows)), cost,
                                  tiling, multiprocessors);
}

Candidate dot_candidate(const TacticRequest& request, int64_t lanes, bool splits_k) {
  const MatMulTiling tiling{1, 1, splits_k};
  const int multiprocessors = request.target.multiprocessors;
  const MatMulWork work(request.step, request.symbols, tiling, multiprocessors);
  const auto rounds = static_cast<double>(ceil_div(work.k_size, lanes));
  // A load takes longer where a warp's lanes lie far apart.
  const Factor spread(request.step, Factor(request.step, 1).lines() == 1 ? 0 : 1);
  const bool is_scattered = spread.is_k_major == (lanes == 1) && work.k_size > 8;
  const double warps = work.waves * static_cast<double>(lanes) / warp_size;
  const double cost =
      work.fixed_cycles + warps * (rounds * (is_scattered ? 24 : 5) + 40) + 80 * rounds;
  return candidate_of<DotMatMul>(request.step, tiling.name(text("dot_{}", lanes)), cost, tiling,
                                 multiprocessors, lanes);
}

Candidates simt_matmul_candidates(const TacticRequest& request) {
  const Step& step = request.step;
  const Factor a(step, 0);
  const Factor b(step, 1);
  const bool has_tensor_cores = OperandTypes{a.type, b.type}.suit(request.target);
  const bool splits = !has_tensor_cores && may_split_k(step);
  const bool is_long = !a.k_size().is_static() || a.k_size().value() >= warp_size;
  Candidates candidates{dot_candidate(request, 1, false)};
  if (!is_floating(a.type)) {
    candidates.back().estimated_cost = baseline_cost;
    return candidates;
  }
  if (is_long) candidates.push_back(dot_candidate(request, warp_size, false));
  if (splits) {
    candidates.push_back(dot_candidate(request, 1, true));
    candidates.push_back(dot_candidate(request, warp_size, true));
    candidates.push_back(tiled_candidate(request, {64, 64, true}));
  }
  Candidate better = tiled_candidate(request, {64, 64});
  Candidate baseline = tiled_candidate(request, {128, 128});
  if (baseline.estimated_cost < better.estimated_cost) std::swap(better, baseline);
  const bool is_sparse = step.problem_size(request.symbols) * 16 <
                         MatMulWork(step, request.symbols, {64, 64}, 1).tiles * 64 * 64;
  candidates.push_back(std::move(better));
  candidates = shortlisted(std::move(candidates), has_tensor_cores ? (is_sparse ? 1 : 0) : 2);
  baseline.estimated_cost = baseline_cost;
  candidates.push_back(std::move(baseline));
  return candidates;
}

const Registered<TacticFamily> matmul_simt_tactics{tactics_for<MatMulDesc>(simt_matmul_candidates)};

}  // namespace
}  // namespace ingot::cuda
