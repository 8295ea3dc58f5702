// One thread's share of a reduction step: vectors at evenly spaced positions along the reduced
// axes. It loads them a batch at a time, so that many loads are in flight.
//
// Generated: Statistic, and Operands (see reduction_source.h).
// Config: width, batch, loads_early, and run, the neighbours in a vector that share a statistic.
#pragma once

#include "cuda/reduction/statistics.cuh"

constexpr int width = Config::width;
constexpr int batch = Config::batch;
constexpr int statistics_in_vector = width / Config::run;

using Statistics = Statistic[statistics_in_vector];
using Results = Statistic::Result[statistics_in_vector];

/// Positions count elements. A thread without work has its first at the end.
struct Share {
  const Operands& operands;
  u32 kept;
  u32 first;
  u32 stride;
  Operands::Fixed fixed = operands.load_fixed(kept);

  INLINE int batches() const {
    const u32 span = stride * batch;
    return first < operands.length() ? (operands.length() - first + span - 1) / span : 0;
  }
};

class Batch {
 public:
  INLINE Batch(const Share& share, int number)
      : share_(share), first_(share.first + number * batch * share.stride) {
#pragma unroll
    for (int b = 0; b < batch; ++b) {
      if (has(b)) terms_[b] = share.operands.load_terms(share.kept, position(b));
    }
  }

  /// Starts to load what only the epilogues read, if there are registers for it.
  INLINE void load_others() {
#pragma unroll
    for (int b = 0; Config::loads_early && b < batch; ++b) {
      if (has(b)) others_[b] = share_.operands.load_others(share_.kept, position(b));
    }
  }

  INLINE void measure(Statistics& statistics) const {
    float values[batch][width];
    float count = 0;
#pragma unroll
    for (int b = 0; b < batch; ++b) {
      Operands::prologue(share_.fixed, terms_[b], values[b]);
      count += has(b) ? Config::run : 0;
    }
#pragma unroll
    for (int s = 0; s < statistics_in_vector; ++s) {
      const auto each = [&](auto visit) {
#pragma unroll
        for (int b = 0; b < batch; ++b) {
          if (!has(b)) continue;
#pragma unroll
          for (int i = 0; i < Config::run; ++i) visit(values[b][s * Config::run + i]);
        }
      };
      statistics[s] = Statistic::of(each, count);
    }
  }

  INLINE void store(const Results& results) const {
#pragma unroll
    for (int b = 0; b < batch; ++b) {
      if (!has(b)) continue;
      const Operands::Others others =
          Config::loads_early ? others_[b] : share_.operands.load_others(share_.kept, position(b));
      float values[width];
      Operands::prologue(share_.fixed, terms_[b], values);
#pragma unroll
      for (int i = 0; i < width; ++i) values[i] = results[i / Config::run](values[i]);
      share_.operands.store_elements(share_.kept, position(b), share_.fixed, terms_[b], others,
                                     values);
    }
  }

 private:
  INLINE u32 position(int b) const { return first_ + b * share_.stride; }
  INLINE bool has(int b) const { return position(b) < share_.operands.length(); }

  const Share& share_;
  u32 first_;
  Operands::Terms terms_[batch] = {};
  Operands::Others others_[batch] = {};
};

INLINE void measure_share(const Share& share, bool is_reversed, Statistics& statistics) {
#pragma unroll
  for (Statistic& statistic : statistics) statistic = Statistic::none();
  const int batches = share.batches();
#pragma unroll 1
  for (int turn = 0; turn < batches; ++turn) {
    Statistics of_batch;
    Batch(share, is_reversed ? batches - 1 - turn : turn).measure(of_batch);
#pragma unroll
    for (int s = 0; s < statistics_in_vector; ++s) {
      statistics[s] = Statistic::merge(statistics[s], of_batch[s]);
    }
  }
}

/// Goes the other way than `measure_share`, so it starts with what is freshest in the caches.
INLINE void store_share(const Share& share, bool is_reversed, const Results& results) {
  const int batches = Operands::writes_elements ? share.batches() : 0;
#pragma unroll 1
  for (int turn = 0; turn < batches; ++turn) {
    Batch loaded(share, is_reversed ? turn : batches - 1 - turn);
    loaded.load_others();
    loaded.store(results);
  }
}

INLINE void store_totals(const Share& share, const Results& results) {
  float totals[width];
#pragma unroll
  for (int i = 0; i < width; ++i) totals[i] = results[i / Config::run](0);
  share.operands.store_totals(share.kept, share.fixed, totals);
}
