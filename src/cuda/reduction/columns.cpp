// Tactics for reductions, softmax and norms whose innermost axis is kept, or is a group's channels.
#include <algorithm>
#include <numeric>
#include <set>

#include "cuda/reduction/reduction_kernel.h"

namespace ingot::cuda {
namespace {

constexpr int64_t most_threads = 256;

struct Tile {
  /// Vectors side by side, and the threads for each.
  int64_t across;
  int64_t down;

  auto operator<=>(const Tile&) const = default;
};

class ColumnTactics {
 public:
  explicit ColumnTactics(const TacticRequest& request)
      : request_(request),
        source_(request.step),
        length_(product(source_.layout.reduced)),
        run_(std::gcd(source_.layout.group, source_.width)) {}

  Candidates candidates() const {
    if (!source_.layout.is_columnwise) return {};
    std::set<Tile> tiles{tile_near(2), tile_near(8), tile_near(32)};
    // A thread for each vector exchanges nothing.
    if (run_ == source_.layout.group && length_.is_static() && length_.value() <= 32) {
      tiles.insert({128, 1});
    }
    Candidates all;
    for (const Tile& tile : tiles) {
      const auto add = [&](const std::string& suffix, int64_t cluster_size, int64_t blocks) {
        ReductionPlan plan = plan_for(tile);
        plan.cluster_size = cluster_size;
        plan.wanted_blocks = blocks;
        const std::string name = text("columns_{}x{}{}", tile.across, tile.down, suffix);
        all.push_back(reduction_candidate(request_.step, name, microseconds(tile, plan), plan));
      };
      const auto has_work_for = [&](int64_t blocks) {
        return tile.down > 1 && (!length_.is_static() || length_.value() >= 2 * blocks * tile.down);
      };
      add("", 1, 0);
      for (const int64_t size : {2, 4, 8}) {
        if (request_.target.has_clusters() && has_work_for(size))
          add(text("_cluster{}", size), size, 0);
      }
      if (has_work_for(8)) add("_split", 1, blocks_on_sm(tile) * request_.target.multiprocessors);
    }
    return shortlisted(std::move(all), 4);
  }

 private:
  /// About `vectors` wide. A tile has whole groups, and is even with the rows where it can be.
  Tile tile_near(int64_t vectors) const {
    int64_t unit = source_.layout.group / run_;
    const Dim& inner = source_.layout.inner_size();
    // Blocks that write halves of one 32-byte sector take twice as long.
    if (unit % 2 == 1 && 2 * unit <= 128 && inner.is_multiple_of(2 * unit * source_.width))
      unit *= 2;
    int64_t units = std::max<int64_t>(vectors / unit, 1);
    if (inner.is_static()) {
      const int64_t in_row = std::max<int64_t>(inner.value() / source_.width / unit, 1);
      int64_t divisor = std::min(units, in_row);
      while (in_row % divisor != 0) --divisor;
      if (2 * divisor >= units || divisor == in_row) units = divisor;
    }
    Tile tile{units * unit, most_threads / (units * unit)};
    if (!length_.is_static()) return tile;
    // Short columns need few threads each, so a block takes more of them.
    const int64_t positions_each = vectors >= warp_size ? 8 : 4;
    tile.down = std::clamp<int64_t>(ceil_div(length_.value(), positions_each), 1, tile.down);
    const int64_t fewest_threads = std::clamp<int64_t>(8 * vectors, warp_size, 128);
    tile.across = std::max(tile.across, fewest_threads / tile.down / unit * unit);
    return tile;
  }

  /// The loads that each thread has in flight. Work on the results hides more latency with fewer
  /// loads and more blocks, unless the registers go to a mean and a factor for each column anyway.
  int64_t batch_for(const Tile& tile) const {
    const bool has_many_moments =
        is_norm(request_.step.get<ReductionDesc>().statistic) && source_.width / run_ > 4;
    const int64_t room = writes_elements(request_.step) && !has_many_moments ? 64 : 128;
    const int64_t bytes = std::max<int64_t>(source_.term_bytes() + source_.other_bytes(), 1);
    const int64_t most = std::clamp<int64_t>(room / bytes, 2, 8);
    if (!length_.is_static()) return most;
    return std::clamp<int64_t>(ceil_div(length_.value(), tile.down), 1, most);
  }

  /// As many as the registers allow.
  int64_t blocks_on_sm(const Tile& tile) const {
    const int64_t threads = round_up(tile.across * tile.down, warp_size);
    const int64_t bytes = batch_for(tile) * (source_.term_bytes() + source_.other_bytes());
    const int64_t resident = bytes > 64 || request_.step.inputs.size() > 4 ? 512 : 768;
    return std::clamp<int64_t>(resident / threads, 1, 8);
  }

  ReductionPlan plan_for(const Tile& tile) const {
    Config config;
    config.number("across", tile.across)
        .number("down", tile.down)
        .number("group", source_.layout.group)
        .number("run", run_)
        .number("batch", batch_for(tile))
        .number("blocks_on_sm", blocks_on_sm(tile))
        .flag("loads_early", true);
    return {"reduction/columns", config, round_up(tile.across * tile.down, warp_size),
            tile.across * source_.width, tile.down * batch_for(tile)};
  }

  /// The slowest of: a thread's round trips to memory, the busy SMs' bandwidth, and the device's.
  double microseconds(const Tile& tile, const ReductionPlan& plan) const {
    const int64_t kept = product(source_.layout.kept).evaluate(request_.symbols);
    const int64_t length = length_.evaluate(request_.symbols);
    const int64_t parts = plan.parts(kept, length);
    const int64_t blocks = std::max<int64_t>(plan.tiles(kept) * parts, 1);
    const int64_t multiprocessors = request_.target.multiprocessors;
    const int64_t passes = writes_elements(request_.step) ? 2 : 1;
    const int64_t rounds_of_blocks = ceil_div(blocks, blocks_on_sm(tile) * multiprocessors);
    const int64_t round_trips = passes * ceil_div(length, parts * plan.batch_positions);
    const double latency = static_cast<double>(rounds_of_blocks * (round_trips + 1)) * 0.8;

    const int64_t vector_bytes = std::max<int64_t>(source_.term_bytes(), 1);
    const int64_t vectors = kept / source_.width * length;
    const auto bytes = static_cast<double>((2 * passes - 1) * vectors * vector_bytes);
    const bool spans_rows =
        source_.layout.inner_size().evaluate(request_.symbols) <= tile.across * source_.width;
    const auto run_bytes = static_cast<double>(tile.across * vector_bytes);
    const double efficiency = spans_rows ? 1 : run_bytes / (run_bytes + 24);
    // One SM is bound by the arithmetic on the results, where there are any.
    const double for_block = passes == 2 ? 36e3 : 70e3;
    const double bytes_per_microsecond =
        efficiency * std::min(for_block * static_cast<double>(blocks),
                              21e3 * static_cast<double>(multiprocessors));
    double exchange = plan.cluster_size > 1 ? 0.8 : 0;
    if (plan.wanted_blocks > 0) {
      const int64_t partials = kept / source_.layout.group * parts;
      exchange = 1.6 + 1e-4 * static_cast<double>(partials);
    }
    return std::max(latency, bytes / bytes_per_microsecond) + 0.1 * latency + exchange;
  }

  const TacticRequest& request_;
  ReductionSource source_;
  Dim length_;
  /// The neighbours in a vector that are always of one group.
  int64_t run_;
};

Candidates column_candidates(const TacticRequest& request) {
  return ColumnTactics(request).candidates();
}

const Registered<TacticFamily> column_tactics{tactics_for<ReductionDesc>(column_candidates)};

}  // namespace
}  // namespace ingot::cuda
