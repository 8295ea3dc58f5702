#include "cuda/reduction/reduction_kernel.h"

#include <algorithm>

namespace ingot::cuda {
namespace {

/// With more partial statistics than this in a tile, one more launch merges them for all blocks.
constexpr int64_t most_partials_for_block = 2304;

class ReductionKernel final : public GpuKernel {
 public:
  ReductionKernel(const Step& step, ReductionPlan plan)
      : GpuKernel(step), source_(step), plan_(std::move(plan)) {
    sources.push_back(plan_.config.number("width", source_.width)
                          .number("threads", plan_.threads)
                          .source(plan_.path, source_.code()));
    if (plan_.wanted_blocks > 0 && source_.layout.is_columnwise) {
      sources.push_back({"merge_parts", sources[0].text});
    }
  }

  size_t workspace_bytes(const SymbolValues& symbols) const override {
    const Sizes sizes = sizes_at(symbols);
    return sizes.is_split ? (sizes.parts + 1) * sizes.statistics * most_statistic_bytes : 0;
  }

  Launch bind(const Binding& binding) const override {
    const Sizes sizes = sizes_at(binding.symbols);
    const int parts = checked_int32(sizes.parts);
    ReductionParams params{binding.workspace,
                           parts,
                           parts,
                           sizes.is_split ? Phase::partial : Phase::whole,
                           step_.get<ReductionDesc>().epsilon,
                           runs_in_reverse(binding)};
    const auto launch = [&] {
      const Grid grid{sizes.tiles * params.parts, plan_.threads, 0, plan_.cluster_size};
      return make_launch(binding, functions[0], grid,
                         Arguments().add(params).add(source_.words(binding)));
    };
    if (!sizes.is_split) return launch();

    std::vector<Launch> launches{launch()};
    if (functions.size() > 1 && sizes.statistics / sizes.tiles * parts > most_partials_for_block) {
      params.partials =
          offset_by(binding.workspace, sizes.parts * sizes.statistics * most_statistic_bytes);
      params.partial_count = 1;
      const MergeParams merge{binding.workspace, params.partials, checked_int32(sizes.statistics),
                              parts};
      launches.push_back(make_launch(binding, functions[1], grid_of(sizes.statistics * warp_size),
                                     Arguments().add(merge)));
    }
    params.phase = Phase::finish;
    if (!writes_elements(step_)) params.parts = 1;
    launches.push_back(launch());
    return in_order(std::move(launches));
  }

 private:
  struct Sizes {
    int64_t tiles;
    int64_t parts;
    /// Over whole tiles.
    int64_t statistics;
    bool is_split;
  };

  Sizes sizes_at(const SymbolValues& symbols) const {
    const int64_t kept = checked_int32(product(source_.layout.kept).evaluate(symbols));
    const int64_t length = checked_int32(product(source_.layout.reduced).evaluate(symbols));
    const int64_t tiles = plan_.tiles(kept);
    const int64_t parts = plan_.parts(kept, length);
    return {tiles, parts, tiles * plan_.tile_elements / source_.layout.group,
            parts > plan_.cluster_size};
  }

  ReductionSource source_;
  ReductionPlan plan_;
};

}  // namespace

int64_t ReductionPlan::parts(int64_t kept, int64_t length) const {
  if (wanted_blocks == 0) return cluster_size;
  const int64_t for_device = wanted_blocks / std::max<int64_t>(tiles(kept), 1);
  return std::max<int64_t>(std::min(for_device, ceil_div(2 * length, batch_positions)), 1);
}

Candidate reduction_candidate(const Step& step, std::string name, double cost,
                              const ReductionPlan& plan) {
  return candidate_of<ReductionKernel>(step, std::move(name), cost, plan);
}

}  // namespace ingot::cuda
