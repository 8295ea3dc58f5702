#include "cuda/gemm/matmul.h"

#include <algorithm>

namespace ingot::cuda {
namespace {

static_assert(batch_axes == MatMulDesc::most_batch_axes);

constexpr int64_t reducing_warps = 4;
// A shorter part would cost more to store and add than to compute.
constexpr int64_t shortest_part = 128;

Step partial_sums_of(const Step& matmul) {
  MatMulDesc desc;
  Operand sums = matmul.outputs[0].seen_as(Strided::dense(matmul.outputs[0].shape));
  sums.type = is_floating(matmul.inputs[0].type) ? DataType::float32 : DataType::int32;
  desc.epilogue.front().type = sums.type;
  return {desc, {matmul.inputs[0], matmul.inputs[1]}, {sums}};
}

FactorParams factor_params(const Factor& factor, const void* data, const SymbolValues& symbols) {
  const Ints strides = evaluate(factor.layout.strides, symbols);
  return {data,
          {strides[0], strides[1], strides[2]},
          strides[Factor::line_axis],
          strides[Factor::k_axis],
          factor.copy_bytes(divides_at(symbols)) == 16};
}

}  // namespace

Factor::Factor(const Step& matmul, size_t side)
    : layout(with_all_batch_axes(matmul.inputs[side])), type(matmul.inputs[side].type) {
  if (side == 1) layout = layout.transposed({0, 1, 2, k_axis, line_axis});
  const auto is_contiguous = [&](size_t axis) {
    return layout.strides[axis] == 1 && layout.shape[axis] != 1;
  };
  // No instruction transposes bytes.
  is_k_major = is_contiguous(k_axis) || !is_contiguous(line_axis) || element_bytes(type) == 1;
}

int64_t Factor::copy_bytes(const Divides& divides) const {
  const auto bytes = static_cast<int64_t>(element_bytes(type));
  return bytes * aligned_run(layout, is_k_major ? k_axis : line_axis, 16 / bytes, divides);
}

MatMulWork::MatMulWork(const Step& matmul, const SymbolValues& symbols, MatMulTiling tiling,
                       int multiprocessors)
    : k_size(matmul.inputs[0].shape.back().evaluate(symbols)) {
  Ints counts = evaluate(with_all_batch_axes(matmul.outputs[0]).shape, symbols);
  counts[batch_axes] = ceil_div(counts[batch_axes], tiling.rows);
  counts.back() = ceil_div(counts.back(), tiling.columns);
  tiles = product(counts);
  if (tiling.splits_k) {
    // A tile of one result stands for a thread or a warp, and not for a block.
    const int64_t resident = int64_t{multiprocessors} * (tiling.rows == 1 ? 512 : 2);
    splits = std::min(resident / std::max<int64_t>(tiles, 1), k_size / shortest_part);
    splits = std::clamp<int64_t>(splits, 1, 1024);
    k_size = ceil_div(k_size, splits);
  }
  waves = static_cast<double>(ceil_div(tiles * splits, multiprocessors));
  const double partial_sums =
      static_cast<double>(matmul.problem_size(symbols)) * static_cast<double>(splits);
  fixed_cycles = 2500 + (tiling.splits_k ? 3000 + partial_sums / 200 : 0);
}

bool may_split_k(const Step& matmul) {
  const Dim& k_size = matmul.inputs[0].shape.back();
  return !k_size.is_static() || k_size.value() >= 4 * shortest_part;
}

MatMulKernel::MatMulKernel(const Step& step, MatMulTiling tiling, int multiprocessors)
    : GpuKernel(step),
      tiling_(tiling),
      multiprocessors_(multiprocessors),
      product_(tiling.splits_k ? partial_sums_of(step) : step) {
  if (!tiling.splits_k) return;
  sources.push_back(Config()
                        .number("warps", reducing_warps)
                        .source("gemm/matmul_reduce", matmul_epilogue_source(step)));
}

void MatMulKernel::add_source(Config config, const char* path, const std::string& generated) {
  sources.push_back(config.type("Left", step_.inputs[0].type)
                        .type("Right", step_.inputs[1].type)
                        .source(path, generated + matmul_epilogue_source(product_)));
}

size_t MatMulKernel::workspace_bytes(const SymbolValues& symbols) const {
  if (!tiling_.splits_k) return 0;
  const MatMulWork work(step_, symbols, tiling_, multiprocessors_);
  return product(Ints{work.splits, step_.problem_size(symbols), int64_t{sizeof(float)}});
}

Launch MatMulKernel::bind(const Binding& binding) const {
  const SymbolValues& symbols = binding.symbols;
  const Ints shape = evaluate(with_all_batch_axes(step_.outputs[0]).shape, symbols);
  const MatMulParams params{
      factor_params({step_, 0}, binding.inputs[0], symbols),
      factor_params({step_, 1}, binding.inputs[1], symbols),
      {checked_int32(shape[0]), checked_int32(shape[1]), checked_int32(shape[2])},
      checked_int32(shape[0] * shape[1] * shape[2]),
      checked_int32(shape[3]),
      checked_int32(shape[4]),
      checked_int32(binding(step_.inputs[0].shape.back())),
      epilogue_width(product_, divides_at(symbols)) >=
          epilogue_width(product_, may_divide(product_))};
  const MatMulWork work(step_, symbols, tiling_, multiprocessors_);
  const Ints epilogue = matmul_epilogue_words(step_, binding);
  if (!tiling_.splits_k) return bind_gemm(binding, work, params, epilogue);

  const int64_t results = checked_int32(product(shape));
  Binding to_workspace = binding;
  to_workspace.outputs = {binding.workspace};
  const PartialSums partial{binding.workspace, checked_int32(work.splits)};
  return in_order(
      {bind_gemm(binding, work, params, matmul_epilogue_words(product_, to_workspace, results)),
       make_launch(binding, functions[0],
                   {ceil_div(results, warp_size), reducing_warps * warp_size},
                   Arguments().add(params).add(epilogue).add(partial))});
}

}  // namespace ingot::cuda
