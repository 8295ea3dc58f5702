// The tactics for element-wise steps, each a generated kernel.
#include "plan/steps/pointwise.h"

#include <algorithm>

#include "cuda/codegen/pointwise_source.h"

namespace ingot::cuda {
namespace {

class PointwiseKernel final : public GpuKernel {
 public:
  PointwiseKernel(const Step& step, const ThreadTile& tile) : GpuKernel(step), parts_(&step, 1) {
    if (const auto* batch = step.as<PointwiseBatchDesc>()) parts_ = batch->parts;
    for (const Step& part : parts_) written_.push_back(write_pointwise_source(part, tile));
    sources.push_back({"pointwise", pointwise_kernel_text(written_)});
  }

  bool can_run_concurrently() const override { return true; }

  Launch bind(const Binding& binding) const override {
    Ints header{binding.follows_in_group ? 1 : 0};
    Ints words;
    int64_t blocks = 0;
    auto input = binding.inputs.begin();
    auto output = binding.outputs.begin();
    for (size_t i = 0; i < parts_.size(); ++i) {
      const int64_t threads = words.emplace_back(binding(written_[i].threads));
      header.push_back(blocks += ceil_div(threads, pointwise_block_threads));
      words = joined(words, fault_words(binding));
      for (size_t left = parts_[i].inputs.size(); left > 0; --left)
        words.push_back(as_word(*input++));
      for (size_t left = parts_[i].outputs.size(); left > 0; --left)
        words.push_back(as_word(*output++));
      words = joined(words, written_[i].sizes.values(binding.symbols));
    }
    return make_launch(binding, functions[0], {blocks, pointwise_block_threads},
                       Arguments().add(joined(header, words)));
  }

 private:
  std::span<const Step> parts_;
  std::vector<PointwiseSource> written_;
};

/// For an input that is contiguous along another axis than the output: the most rows that a thread
/// can read in one access.
std::optional<ThreadTile> transposing_tile(const Step& step) {
  for (const Operand& input : step.inputs) {
    const size_t axis = std::ranges::find(input.strides, Dim(1)) - input.strides.begin();
    if (axis + 1 >= input.strides.size() || std::ranges::count(input.strides, Dim(0)) > 0) continue;
    int64_t rows = vector_width(input.shape[axis], input.type);
    while (rows > 1 && !moves_as_vector(input, axis, rows)) rows /= 2;
    return ThreadTile{axis, rows, true};
  }
  // Indices along the contiguous axis tend to rise or fall by one from row to row.
  for (const Instruction& load : step.get<PointwiseDesc>().program) {
    if (load.lookups.size() != 1 || load.lookups[0].stride != 1) continue;
    const Shape& data = step.inputs[load.input].strides;
    const Shape& indices = step.inputs[load.lookups[0].index_input].strides;
    for (size_t axis = data.size() - 1; data.back() != 0 && axis-- > 0;) {
      if (data[axis] == 0 && indices[axis] != 0) return ThreadTile{axis, 4, true};
    }
  }
  return std::nullopt;
}

Candidates pointwise_candidates(const TacticRequest& request) {
  const Step& step = request.step;
  const Operand& output = step.outputs[0];
  Candidates candidates{
      candidate_of<PointwiseKernel>(step, "generated", baseline_cost, ThreadTile())};
  if (writes_by_index(step)) return candidates;
  // A thread with more to do only pays once there are threads enough to fill the GPU.
  const double elements_per_multiprocessor =
      static_cast<double>(step.problem_size(request.symbols)) / request.target.multiprocessors;
  const bool is_large = elements_per_multiprocessor >= 8192;
  const auto offer = [&](const std::string& name, double cost, const ThreadTile& tile) {
    candidates.push_back(candidate_of<PointwiseKernel>(step, name, cost, tile));
  };
  constexpr int64_t few_rows = 4;
  const int64_t run_bytes = run_length_of(step) * static_cast<int64_t>(element_bytes(output.type));
  if (const std::optional<ThreadTile> tile = transposing_tile(step)) {
    offer("transposing", is_large ? 1 : 3, *tile);
    if (tile->rows > 2) offer("transposing_2", 2, {tile->row_axis, 2, true});
  } else if (output.shape.size() > 1 && run_bytes < 8) {
    // Narrow loads keep too few bytes in flight.
    const size_t axis = output.shape.size() - 2;
    if (output.shape[axis].is_static() && output.shape[axis].value() < few_rows) return candidates;
    offer("rows_4", is_large ? 1 : 2 * baseline_cost, {axis, few_rows});
    candidates.back().tactic.is_shortlisted = is_large;
  }
  return candidates;
}

Candidates plain_candidates(const TacticRequest& request) {
  return {candidate_of<PointwiseKernel>(request.step, "generated", baseline_cost, ThreadTile())};
}

const Registered<TacticFamily> pointwise_tactics{tactics_for<PointwiseDesc>(pointwise_candidates),
                                                 tactics_for<PointwiseTreeDesc>(plain_candidates),
                                                 tactics_for<PointwiseBatchDesc>(plain_candidates)};

}  // namespace
}  // namespace ingot::cuda
