#include <algorithm>

#include "cuda/gemm/conv.h"
#include "ops/nn/window.h"
#include "plan/steps/conv.h"

namespace ingot::cuda {
namespace {

constexpr int64_t block_threads = 128;
// One kernel unrolls a whole window. The other loops over its lines, and unrolls a chunk of each.
constexpr int64_t longest_reach = 32;
constexpr int64_t most_taps = 128;
constexpr int64_t fewest_looped_taps = 50;
constexpr int64_t longest_chunk = 16;

struct Tiling {
  int64_t width;
  int64_t tile_height;
  int64_t tile_width;
};

constexpr Tiling tilings[] = {{8, 1, 1}, {8, 1, 2}, {8, 2, 2}, {8, 1, 4}, {4, 1, 1},
                              {4, 1, 2}, {4, 2, 2}, {4, 1, 7}, {4, 2, 4}, {4, 4, 2},
                              {4, 7, 1}, {4, 7, 2}, {2, 4, 4}, {2, 2, 7}};
constexpr Tiling line_tilings[] = {{8, 1, 2}, {8, 1, 4},  {4, 1, 7},
                                   {4, 1, 8}, {2, 1, 14}, {2, 1, 16}};

class DepthwiseKernel final : public GpuKernel {
 public:
  DepthwiseKernel(const Step& step, Tiling tiling, bool loops)
      : GpuKernel(step), conv_(step.conv()), tiling_(tiling) {
    const WindowAxis& x = conv_.axes[1];
    sources.push_back(
        window_config(conv_)
            .type("Input", step.inputs[0].type)
            .type("Weight", weight_type())
            .number("channels", conv_.channels)
            .number("pixel_stride", pixel_stride(step).value())
            .number("width", tiling.width)
            .number("tile_height", tiling.tile_height)
            .number("tile_width", tiling.tile_width)
            .number("chunk", ceil_div(x.kernel, ceil_div(x.kernel, longest_chunk)))
            .source(loops ? "gemm/depthwise_lines" : "gemm/depthwise", epilogue_source(step)));
  }

  std::optional<Packing> packing() const override {
    return Packing{"depthwise", [this] {
                     const Tensor by_filter = weights_by_filter(conv_, weight_type());
                     return transposed(by_filter, {2, 1, 0});
                   }};
  }

  bool can_run_concurrently() const override { return true; }

  Launch bind(const Binding& binding) const override {
    const ConvParams params = conv_params(step_, binding);
    const int64_t threads = checked_int32(binding(step_.inputs[0].shape[0] * conv_.depth.output) *
                                          ceil_div(params.y.output, tiling_.tile_height) *
                                          ceil_div(params.x.output, tiling_.tile_width) *
                                          (conv_.channels / tiling_.width));
    return make_launch(binding, functions[0], {ceil_div(threads, block_threads), block_threads},
                       Arguments().add(params).add(epilogue_words(step_, binding)));
  }

 private:
  DataType weight_type() const {
    return step_.inputs[0].type == DataType::uint8 ? DataType::int8 : step_.inputs[0].type;
  }

  const ConvDesc& conv_;
  Tiling tiling_;
};

/// In cycles: all threads' instructions over the GPU's rate, plus one thread's as latency.
double estimate(const TacticRequest& request, const ConvDesc& conv, Tiling tiling) {
  const FixedWindowAxis y = evaluate(conv.axes[0], request.symbols);
  const FixedWindowAxis x = evaluate(conv.axes[1], request.symbols);
  const int64_t loads = conv.depth.kernel * ((tiling.tile_height - 1) * y.stride + y.kernel) *
                            ((tiling.tile_width - 1) * x.stride + x.kernel) +
                        conv.taps();
  const int64_t results = tiling.width * tiling.tile_height * tiling.tile_width;
  const int64_t instructions = 100 + loads * (tiling.width + 8) + results * (conv.taps() + 4);
  const int64_t threads =
      (request.step.inputs[0].shape[0] * conv.depth.output).evaluate(request.symbols) *
      ceil_div(y.output, tiling.tile_height) * ceil_div(x.output, tiling.tile_width) *
      (conv.channels / tiling.width);
  return static_cast<double>(instructions) *
         (2 + static_cast<double>(threads) / (128.0 * request.target.multiprocessors));
}

Candidates candidates_among(const TacticRequest& request, std::span<const Tiling> choices,
                            bool loops) {
  const Step& step = request.step;
  const ConvDesc& conv = step.conv();
  Candidates candidates;
  for (Tiling tiling : choices) {
    tiling.width = vector_width(conv.channels, step.inputs[0].type, tiling.width);
    const std::string name = text("depthwise_{}{}x{}x{}", loops ? "lines_" : "", tiling.tile_height,
                                  tiling.tile_width, tiling.width);
    if (std::ranges::none_of(candidates, [&](const Candidate& candidate) {
          return candidate.tactic.name == name;
        })) {
      candidates.push_back(candidate_of<DepthwiseKernel>(
          step, name, estimate(request, conv, tiling), tiling, loops));
    }
  }
  return shortlisted(std::move(candidates), loops ? 4 : 5);
}

bool can_be_unrolled(const ConvDesc& conv) {
  const auto is_short = [](const WindowAxis& axis) {
    return axis.reach() + axis.stride <= longest_reach;
  };
  return conv.depth.is_identity() && conv.taps() <= most_taps &&
         std::ranges::all_of(conv.axes, is_short);
}

Candidates unrolled_candidates(const TacticRequest& request) {
  const ConvDesc& conv = request.step.conv();
  if (!conv.is_depthwise() || !can_be_unrolled(conv)) return {};
  return candidates_among(request, tilings, false);
}

Candidates looped_candidates(const TacticRequest& request) {
  const ConvDesc& conv = request.step.conv();
  const bool is_small = conv.taps() < fewest_looped_taps && conv.axes[1].kernel < longest_chunk;
  if (!conv.is_depthwise() || (is_small && can_be_unrolled(conv))) return {};
  return candidates_among(request, line_tilings, true);
}

const Registered<TacticFamily> depthwise_tactics{tactics_for<ConvDesc>(unrolled_candidates),
                                                 tactics_for<ConvDesc>(looped_candidates)};

}  // namespace
}  // namespace ingot::cuda
