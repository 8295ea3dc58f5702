// Kernels that work along one axis: layer norm, softmax, reductions and running sums.
#include <algorithm>

#include "cuda/kernel.h"
#include "plan/steps/layer_norm.h"
#include "plan/steps/reduce.h"
#include "plan/steps/softmax.h"

namespace ingot::cuda {
namespace {

int64_t power_of_two_from(int64_t value) {
  return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(std::max<int64_t>(value, 1))));
}

Config typed_config(const Step& step) {
  return Config().type("Input", step.inputs[0].type).type("Output", step.outputs[0].type);
}

RowParams row_params(const Step& step, const Binding& binding) {
  const Ints shape = evaluate(step.inputs[0].shape, binding.symbols);
  return {binding.inputs[0], binding.outputs[0], shape[0], shape[1],
          shape.size() > 2 ? shape[2] : 1};
}

class LayerNormKernel final : public GpuKernel {
 public:
  LayerNormKernel(const Step& step, int64_t row_threads)
      : GpuKernel(step),
        row_threads_(row_threads),
        threads_(row_threads <= warp_size ? 4 * warp_size : row_threads) {
    const Dim& length = step.inputs[0].shape[1];
    sources.push_back(
        typed_config(step)
            .number("length", length.value())
            .number("width", vector_width(length, step.inputs[0].type))
            .number("row_threads", row_threads)
            .number("threads", threads_)
            .flag("has_bias", main_inputs(step, step.get<LayerNormDesc>().quantization).size() > 2)
            .flag("has_column_factors",
                  main_inputs(step, step.get<LayerNormDesc>().quantization).size() <
                      step.inputs.size())
            .type("Quantized", step.outputs.back().type)
            .source("ops/layer_norm"));
  }

  Launch bind(const Binding& binding) const override {
    const int64_t rows = binding(step_.inputs[0].shape[0]);
    const LayerNormParams params{
        binding.inputs[0],
        binding.outputs[0],
        static_cast<const float*>(binding.inputs[1]),
        static_cast<const float*>(
            binding.inputs[main_inputs(step_, step_.get<LayerNormDesc>().quantization).size() - 1]),
        rows,
        step_.get<LayerNormDesc>().epsilon,
        runs_in_reverse(binding),
        binding.outputs.back(),
        quantization_params(step_.get<LayerNormDesc>().quantization, binding)};
    return make_launch(binding, functions[0], {ceil_div(rows * row_threads_, threads_), threads_},
                       Arguments().add(params));
  }

 private:
  int64_t row_threads_;
  int64_t threads_;
};

Candidates layer_norm_candidates(const TacticRequest& request) {
  const Operand& x = request.step.inputs[0];
  const int64_t vectors = x.shape[1].value() / vector_width(x.shape[1], x.type);
  const int64_t wide = std::min<int64_t>(power_of_two_from(vectors), 1024);
  const int64_t lean = std::min<int64_t>(power_of_two_from(ceil_div(vectors, 4)), 1024);
  const bool has_few_rows = x.shape[0].evaluate(request.symbols) < 1024;
  Candidates candidates{
      candidate_of<LayerNormKernel>(request.step, text("norm_{}", lean), 1, lean)};
  if (wide != lean) {
    candidates.push_back(candidate_of<LayerNormKernel>(request.step, text("norm_{}", wide),
                                                       has_few_rows ? 0 : 2, wide));
  }
  return candidates;
}

class SoftmaxKernel final : public GpuKernel {
 public:
  explicit SoftmaxKernel(const Step& step) : GpuKernel(step) {
    const bool is_log = step.get<SoftmaxDesc>().is_log;
    sources.push_back(typed_config(step).flag("is_log", is_log).source("ops/softmax"));
  }

  Launch bind(const Binding& binding) const override {
    const RowParams params = row_params(step_, binding);
    const int64_t threads =
        std::clamp<int64_t>(power_of_two_from(params.length / 8), warp_size, 512);
    return make_launch(binding, functions[0], {params.outer, threads}, Arguments().add(params));
  }
};

Config reducing_config(const Step& step, ReduceKind kind) {
  std::pair<const char*, const char*> rule{"0", "add"};
  if (kind == ReduceKind::product) rule = {"1", "mul"};
  if (kind == ReduceKind::max) rule = {"-infinity()", "max"};
  if (kind == ReduceKind::min) rule = {"infinity()", "min"};
  return typed_config(step)
      .flag("is_mean", kind == ReduceKind::mean)
      .member(text("static Wide<Input> start() {{ return {}; }}", rule.first))
      .member(text("template <class T> static T combine(T a, T b) {{ return scalar::{}(a, b); }}",
                   rule.second));
}

class ReduceKernel final : public GpuKernel {
 public:
  explicit ReduceKernel(const Step& step)
      : GpuKernel(step), width_(vector_width(step.inputs[0].shape[2], step.inputs[0].type)) {
    sources.push_back(reducing_config(step, step.get<ReduceDesc>().kind)
                          .number("width", width_)
                          .source("ops/reduce"));
  }

  Launch bind(const Binding& binding) const override {
    constexpr int64_t most_threads = 512;
    const RowParams params = row_params(step_, binding);
    const int64_t vectors = params.inner / width_;
    // Narrow blocks are more blocks, which matters more than wide reads until the GPU is full.
    const int64_t wanted_blocks = 2 * int64_t{GpuQueue::of(binding).gpu.target.multiprocessors};
    int64_t across = std::min(power_of_two_from(vectors), params.length <= 8 ? 256 : warp_size);
    while (across > 2 && params.outer * ceil_div(vectors, across) < wanted_blocks) across /= 2;
    const int64_t down = std::min(power_of_two_from(params.length / 4), most_threads / across);
    return make_launch(binding, functions[0],
                       {.blocks = params.outer * ceil_div(vectors, across),
                        .threads = across,
                        .thread_rows = down},
                       Arguments().add(params));
  }

 private:
  int64_t width_;
};

class ShortRowsKernel final : public GpuKernel {
 public:
  explicit ShortRowsKernel(const Step& step) : GpuKernel(step) {
    const auto* reduce = step.as<ReduceDesc>();
    sources.push_back(reducing_config(step, reduce != nullptr ? reduce->kind : ReduceKind::max)
                          .number("length", step.inputs[0].shape[1].value())
                          .flag("is_softmax", reduce == nullptr)
                          .source("ops/short_rows"));
  }

  Launch bind(const Binding& binding) const override {
    constexpr int64_t threads = 128;
    const RowParams params = row_params(step_, binding);
    return make_launch(binding, functions[0],
                       {ceil_div(params.outer * params.inner, threads), threads},
                       Arguments().add(params));
  }
};

/// A block for each lane leaves most threads idle where lanes are many, short and contiguous.
Candidates with_short_rows(const TacticRequest& request, Candidate usual) {
  const Operand& x = request.step.inputs[0];
  const auto* softmax = request.step.as<SoftmaxDesc>();
  const bool is_short =
      x.shape[1].is_static() && x.shape[1].value() > 0 && x.shape[1].value() <= warp_size;
  const bool suits = is_short && is_floating(x.type) && x.type != DataType::float64 &&
                     (x.shape.size() == 2 || x.shape[2] == 1) &&
                     (softmax == nullptr || !softmax->is_log);
  if (!suits) return {std::move(usual)};
  const bool has_many = x.shape[0].evaluate(request.symbols) >= 8192;
  Candidate candidate =
      candidate_of<ShortRowsKernel>(request.step, "short_rows", has_many ? 0 : 2 * baseline_cost);
  candidate.tactic.is_shortlisted = has_many;
  return {std::move(candidate), std::move(usual)};
}

class CumSumKernel final : public GpuKernel {
 public:
  static constexpr const char* name = "cumsum";

  explicit CumSumKernel(const Step& step) : GpuKernel(step) {
    const auto& desc = step.get<CumSumDesc>();
    sources.push_back(
        typed_config(step)
            .type("Total", is_floating(step.inputs[0].type) ? DataType::float64 : DataType::int64)
            .flag("is_exclusive", desc.is_exclusive)
            .flag("is_reversed", desc.is_reversed)
            .source("ops/cumsum"));
  }

  Launch bind(const Binding& binding) const override {
    const RowParams params = row_params(step_, binding);
    return make_launch(binding, functions[0], {params.outer * params.inner, warp_size},
                       Arguments().add(params));
  }
};

Candidates softmax_candidates(const TacticRequest& request) {
  return with_short_rows(request,
                         candidate_of<SoftmaxKernel>(request.step, "softmax", baseline_cost));
}

Candidates reduce_candidates(const TacticRequest& request) {
  return with_short_rows(request,
                         candidate_of<ReduceKernel>(request.step, "reduce", baseline_cost));
}

const Registered<TacticFamily> row_tactics{tactics_for<LayerNormDesc>(layer_norm_candidates),
                                           tactics_for<SoftmaxDesc>(softmax_candidates),
                                           tactics_for<ReduceDesc>(reduce_candidates),
                                           tactics_for<CumSumDesc>(only_candidate<CumSumKernel>)};

}  // namespace
}  // namespace ingot::cuda
