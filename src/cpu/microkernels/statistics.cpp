#include "cpu/microkernels/statistics.h"

#include "cpu/microkernels/entry_points.h"
#include "cpu/microkernels/fold.h"
#include "cpu/microkernels/functions.h"

namespace ingot::cpu::INGOT_ISA {
namespace {

struct Pair {
  Vec first;
  Vec second;
};

constexpr auto itself = [](Vec x) { return x; };

// Each kind has `of`, which takes a function that folds a term over the elements, and `merge`.

template <Statistic Which>
struct Total {
  static Vec combine(Vec a, Vec b) {
    if (Which == Statistic::max) return max_or_nan(a, b);
    if (Which == Statistic::min) return min_or_nan(a, b);
    return Which == Statistic::product ? a * b : a + b;
  }
  static float identity() {
    if (Which == Statistic::max) return -infinity;
    if (Which == Statistic::min) return infinity;
    return Which == Statistic::product ? 1 : 0;
  }
  template <class Fold>
  static Pair of(const Fold& over, float /*count*/) {
    return {over(identity(), [](Vec a, Vec b) { return combine(a, b); }, itself), Vec{}};
  }
  static Pair merge(Pair a, float /*a_count*/, Pair b, float /*b_count*/) {
    return {combine(a.first, b.first), Vec{}};
  }
};

/// Merged by Chan's formula, so a large mean cancels nothing. An RMS norm's mean is 0.
template <bool IsCentred>
struct Moments {
  template <class Fold>
  static Pair of(const Fold& over, float count) {
    const Vec mean = IsCentred ? over(0, add, itself) / count : Vec{};
    return {mean, over(0, add, [&](Vec x) { return (x - mean) * (x - mean); })};
  }
  static Pair merge(Pair a, float a_count, Pair b, float b_count) {
    const float share = b_count / (a_count + b_count);
    const Vec gap = b.first - a.first;
    return {a.first + gap * share, a.second + (b.second + gap * gap * (a_count * share))};
  }
};

/// The peak's own 1 is kept out of the sum, where it would swallow small terms.
struct Powers {
  template <class Fold>
  static Pair of(const Fold& over, float /*count*/) {
    const Vec peak = over(-infinity, larger, itself);
    const Vec ties = over(0, add, [&](Vec x) { return x == peak ? splat(1) : Vec{}; });
    const Vec rest = over(0, add, [&](Vec x) { return x == peak ? Vec{} : exp(x - peak); });
    return {peak, (ties - 1) + rest};
  }
  static Pair merge(Pair a, float /*a_count*/, Pair b, float /*b_count*/) {
    const IntVec leads = a.first >= b.first;
    const Vec factor = a.first == b.first ? splat(1) : exp(-abs(a.first - b.first));
    const Vec lower = leads ? b.second : a.second;
    return {leads ? a.first : b.first, (leads ? a.second : b.second) + (1 + lower) * factor};
  }
};

template <class Action>
void with_kind(Statistic statistic, const Action& action) {
  switch (statistic) {
    case Statistic::sum:
    case Statistic::mean: return action(Total<Statistic::sum>());
    case Statistic::max: return action(Total<Statistic::max>());
    case Statistic::min: return action(Total<Statistic::min>());
    case Statistic::product: return action(Total<Statistic::product>());
    case Statistic::softmax:
    case Statistic::log_softmax: return action(Powers());
    case Statistic::layer_norm: return action(Moments<true>());
    case Statistic::rms_norm: return action(Moments<false>());
  }
}

INGOT_INLINE Pair load_pair(const RunningStatistics& sets, int64_t start, int64_t count) {
  return {load(sets.first + start, count), load(sets.second + start, count)};
}

INGOT_INLINE void store_pair(const RunningStatistics& sets, int64_t start, int64_t count, Pair x) {
  store(sets.first + start, x.first, count);
  store(sets.second + start, x.second, count);
}

template <class Kind>
[[gnu::flatten]] void measure_rows(RunningStatistics sets, float seen, Block block) {
  const auto length = static_cast<float>(block.columns);
  for (int64_t row = 0; row < block.rows; ++row) {
    const float* data = block.data + row * block.row_stride;
    const auto over = [&](float identity, const auto& combine, const auto& term) {
      return fold(block.columns, identity, combine,
                  [&](int64_t start, int64_t count) { return term(load(data + start, count)); });
    };
    Pair pair = Kind::of(over, length);
    if (seen > 0) pair = Kind::merge(load_pair(sets, row, 1), seen, pair, length);
    sets.first[row] = pair.first[0];
    sets.second[row] = pair.second[0];
  }
}

template <class Kind>
[[gnu::flatten]] void measure_columns(RunningStatistics sets, float seen, Block block) {
  const auto length = static_cast<float>(block.rows);
  const bool takes_several_passes = !gives_total(sets.statistic);
  for_each_vector(block.columns, [&](int64_t column, int64_t count) {
    const float* data = block.data + column;
    // Going down the columns again and again hides from the hardware that the next block follows.
    for (int64_t row = block.rows; takes_several_passes && row < 2 * block.rows; ++row) {
      __builtin_prefetch(data + row * block.row_stride, 0, 2);
    }
    const auto over = [&](float identity, const auto& combine, const auto& term) {
      const auto at = [&](int64_t row) { return term(load(data + row * block.row_stride, count)); };
      Vec even = splat(identity);
      Vec odd = splat(identity);
      for (int64_t row = 0; row + 1 < block.rows; row += 2) {
        even = combine(at(row), even);
        odd = combine(at(row + 1), odd);
      }
      if (block.rows % 2 == 1) even = combine(at(block.rows - 1), even);
      return combine(even, odd);
    };
    const Pair pair = Kind::of(over, length);
    store_pair(sets, column, count,
               seen > 0 ? Kind::merge(load_pair(sets, column, count), seen, pair, length) : pair);
  });
}

void measure(const RunningStatistics& sets, int64_t seen, const Block& block) {
  with_kind(sets.statistic, [&]<class Kind>(Kind /*kind*/) {
    if (block.is_columnwise) return measure_columns<Kind>(sets, static_cast<float>(seen), block);
    measure_rows<Kind>(sets, static_cast<float>(seen), block);
  });
}

void merge(const RunningStatistics& sets, int64_t seen, const RunningStatistics& others,
           int64_t others_seen) {
  with_kind(sets.statistic, [&]<class Kind>(Kind /*kind*/) {
    for_each_vector(sets.count, [&](int64_t start, int64_t count) {
      store_pair(sets, start, count,
                 Kind::merge(load_pair(sets, start, count), static_cast<float>(seen),
                             load_pair(others, start, count), static_cast<float>(others_seen)));
    });
  });
}

void finish(const RunningStatistics& sets, int64_t seen, float epsilon) {
  const auto length = static_cast<float>(seen);
  const Statistic statistic = sets.statistic;
  if (is_norm(statistic)) {
    for_each_vector(sets.count, [&](int64_t start, int64_t count) {
      Vec deviation = load(sets.second + start, count) / length + epsilon;
      INGOT_UNROLL
      for (int lane = 0; lane < lanes; ++lane) deviation[lane] = __builtin_sqrtf(deviation[lane]);
      store(sets.second + start, 1 / deviation, count);
    });
  } else if (statistic == Statistic::mean) {
    for_each_vector(sets.count, [&](int64_t start, int64_t count) {
      store(sets.first + start, load(sets.first + start, count) / length, count);
    });
  } else if (statistic == Statistic::softmax || statistic == Statistic::log_softmax) {
    for (int64_t i = 0; i < sets.count; ++i) {
      const float excess = sets.first[i] == infinity ? __builtin_nanf("") : sets.second[i];
      sets.second[i] =
          statistic == Statistic::softmax ? 1 / (1 + excess) : __builtin_log1pf(excess);
    }
  }
}

/// One row of a scale or a bias.
struct RowOperand {
  RowOperand(const Source& source, int64_t row, float absent) : repeated(splat(absent)) {
    if (source.data == nullptr) return;
    if (source.step == 0) {
      repeated = splat(source.data[row * source.row_stride]);
    } else {
      data = source.data + row * source.row_stride;
    }
  }
  Vec at(int64_t start, int64_t count) const {
    return data != nullptr ? load(data + start, count) : repeated;
  }

  const float* data = nullptr;
  Vec repeated;
};

template <class Function>
[[gnu::flatten]] void normalize_with(RunningStatistics sets, NormalizeJob job,
                                     const Function& function) {
  const Block& block = job.block;
  for (int64_t row = 0; row < block.rows; ++row) {
    const float* input = block.data + row * block.row_stride;
    float* output = job.output + row * job.output_stride;
    const RowOperand scale(job.scale, row, 1);
    const RowOperand bias(job.bias, row, -0.0F);
    const auto write = [&](const auto& pair_at) {
      for_each_vector(block.columns, [&](int64_t start, int64_t count) {
        const Vec result = function(load(input + start, count), pair_at(start, count));
        store(output + start, multiply_add(result, scale.at(start, count), bias.at(start, count)),
              count);
      });
    };
    if (block.is_columnwise) {
      write([&](int64_t start, int64_t count) { return load_pair(sets, start, count); });
    } else {
      const Pair pair{splat(sets.first[row]), splat(sets.second[row])};
      write([&](int64_t /*start*/, int64_t /*count*/) { return pair; });
    }
  }
}

void normalize(const RunningStatistics& sets, const NormalizeJob& job) {
  switch (sets.statistic) {
    case Statistic::softmax:
      return normalize_with(sets, job, [](Vec x, Pair p) { return exp(x - p.first) * p.second; });
    case Statistic::log_softmax:
      return normalize_with(sets, job, [](Vec x, Pair p) { return (x - p.first) - p.second; });
    case Statistic::layer_norm:
    case Statistic::rms_norm:
      return normalize_with(sets, job, [](Vec x, Pair p) { return (x - p.first) * p.second; });
    default: return normalize_with(sets, job, [](Vec /*x*/, Pair p) { return p.first; });
  }
}

}  // namespace

constinit const StatisticKernels statistic_kernels{measure, merge, finish, normalize};

}  // namespace ingot::cpu::INGOT_ISA
