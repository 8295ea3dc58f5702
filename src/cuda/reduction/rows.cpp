// Tactics for reductions, softmax and norms along the innermost axis.
#include <algorithm>
#include <bit>
#include <cmath>
#include <map>

#include "cuda/reduction/reduction_kernel.h"

namespace ingot::cuda {
namespace {

constexpr int64_t most_threads = 1024;
/// What a thread can hold of a row, and of the operands of its epilogues, without spilling.
constexpr int64_t most_held_elements = longest_held_row / most_threads;
constexpr int64_t most_held_bytes = 384;

int64_t threads_for(int64_t vectors, int64_t vectors_each) {
  const auto wanted = static_cast<uint64_t>(std::max<int64_t>(ceil_div(vectors, vectors_each), 1));
  return std::min(static_cast<int64_t>(std::bit_ceil(wanted)), most_threads);
}

class RowTactics {
 public:
  explicit RowTactics(const TacticRequest& request)
      : request_(request),
        source_(request.step),
        rows_(product(source_.layout.kept).evaluate(request.symbols)),
        length_(product(source_.layout.reduced)),
        vectors_(length_.evaluate(request.symbols) / source_.width) {}

  Candidates candidates() const {
    if (source_.layout.is_columnwise) return {};
    const bool can_be_held =
        length_.is_static() && length_.value() >= 1 && length_.value() <= longest_held_row;
    Candidates all = can_be_held ? held() : streamed();
    constexpr int64_t long_row = 4096;
    if (!length_.is_static() || vectors_ >= long_row / 2) {
      ReductionPlan split = plan("reduction/streamed_rows", 256, streamed_batch());
      split.wanted_blocks = 4 * int64_t{request_.target.multiprocessors};
      const bool pays = rows_ < request_.target.multiprocessors && vectors_ > long_row;
      all.push_back(reduction_candidate(request_.step, "rows_split", pays ? -1 : 10, split));
    }
    return shortlisted(std::move(all), 3);
  }

 private:
  bool has_few_rows() const { return rows_ < 1024; }

  int64_t streamed_batch() const {
    const int64_t bytes = std::max<int64_t>(source_.term_bytes() + source_.other_bytes() / 2, 1);
    return std::clamp<int64_t>(64 / bytes, 2, 8);
  }

  ReductionPlan plan(const char* path, int64_t row_threads, int64_t batch) const {
    const int64_t threads = row_threads <= warp_size ? 4 * warp_size : row_threads;
    const int64_t bytes = batch * (source_.term_bytes() + source_.other_bytes());
    // The largest blocks leave a thread only 64 registers.
    const int64_t room = threads == most_threads ? most_held_bytes / 3 : most_held_bytes;
    Config config;
    config.number("row_threads", row_threads)
        .number("batch", batch)
        .number("run", source_.width)
        .flag("loads_early", bytes <= room);
    return {path, config, threads, threads / row_threads, row_threads * batch * source_.width};
  }

  std::string name(int64_t row_threads) const {
    if (is_norm(request_.step.get<ReductionDesc>().statistic)) return text("norm_{}", row_threads);
    return row_threads == 1 ? "short_rows" : text("rows_{}", row_threads);
  }

  Candidates held() const {
    // By the threads for each row. Few rows need many threads, and many rows many loads in flight.
    // A lone thread's accesses fill whole sectors only if its row is tiny.
    const int64_t lean = threads_for(vectors_, 4);
    std::map<int64_t, double> costs{{lean, lean == 1 && vectors_ > 2 ? 1.75 : 1}};
    costs.emplace(threads_for(vectors_, 1), has_few_rows() ? 0 : 2);
    costs.emplace(threads_for(vectors_, 2), 1.5);
    const int64_t fewest = threads_for(length_.value(), most_held_elements);
    if (fewest == 1) costs.emplace(1, rows_ >= 8192 ? 1.75 : 4);
    // Narrow vectors fill a sector only with several threads side by side.
    const int64_t side_by_side = std::min(16 / source_.width, costs.rbegin()->first);
    costs.emplace(std::max(fewest, side_by_side), has_few_rows() || source_.width > 2 ? 3 : 0.5);
    if (fewest < warp_size && costs.rbegin()->first > warp_size) costs.emplace(warp_size, 1.25);
    Candidates all;
    for (const auto& [row_threads, cost] : costs) {
      const auto add = [&](const char* suffix, double own_cost, int64_t blocks_on_sm) {
        ReductionPlan own =
            plan("reduction/held_rows", row_threads, ceil_div(vectors_, row_threads));
        own.config.number("blocks_on_sm", blocks_on_sm);
        all.push_back(
            reduction_candidate(request_.step, name(row_threads) + suffix, own_cost, own));
      };
      add("", cost, 0);
      // Told that few blocks will do, the compiler spends registers on loading everything at once.
      if (row_threads == lean && source_.other_bytes() > 0) {
        add("_preload", rows_ < 2048 ? cost - 0.125 : cost + 0.125, 1);
      }
    }
    return all;
  }

  Candidates streamed() const {
    const int64_t best = threads_for(vectors_, has_few_rows() ? 4 : 16);
    Candidates all;
    for (const int64_t row_threads : {8, 32, 256, 1024}) {
      if (length_.is_static() && row_threads <= warp_size) continue;
      const double cost =
          std::abs(std::log2(static_cast<double>(row_threads) / static_cast<double>(best)));
      all.push_back(
          reduction_candidate(request_.step, name(row_threads), cost,
                              plan("reduction/streamed_rows", row_threads, streamed_batch())));
    }
    return all;
  }

  const TacticRequest& request_;
  ReductionSource source_;
  int64_t rows_;
  Dim length_;
  int64_t vectors_;
};

Candidates row_candidates(const TacticRequest& request) { return RowTactics(request).candidates(); }

const Registered<TacticFamily> row_tactics{tactics_for<ReductionDesc>(row_candidates)};

}  // namespace
}  // namespace ingot::cuda
