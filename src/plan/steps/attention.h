// The step for fused attention.
#pragma once

#include <algorithm>

#include "ops/nn/attention.h"
#include "plan/schedule/step.h"
#include "plan/steps/output_quantization.h"

namespace ingot {

/// Q, K, V and the output are [batch, heads, length, head size], and contiguous along the last
/// axis. Where the batch axes do not merge, all operands have one more axis in front. K and V may
/// have any divisor of the heads.
///
/// Further inputs, with any strides, are the biases, [batch, heads, queries, keys], and then the
/// query offsets and the key lengths, which are int64 and [batch, heads, 1, 1].
struct AttentionDesc : AttentionSettings {
  static constexpr size_t first_bias_input = 3;

  std::string name() const { return "attention"; }
  std::string parameters(const Step& step) const;
  /// Counts only the keys inside the window, where sizes alone decide that.
  double operations(const Step& step, const SymbolValues& symbols) const;

  size_t bias_count = 0;
  /// The first query's position, unless an input gives it.
  Dim query_offset;
  /// Positions among the step's inputs.
  std::optional<size_t> query_offsets_input;
  std::optional<size_t> key_lengths_input;
  std::optional<OutputQuantization> quantization;
};

/// The sizes of one of the step's operands, by name.
struct HeadSizes {
  explicit HeadSizes(const Operand& operand)
      : heads(operand.shape.end()[-3]),
        rows(operand.shape.end()[-2]),
        columns(operand.shape.back()) {}

  Dim heads;
  Dim rows;
  Dim columns;
};

/// How many neighbouring heads of Q share one head of the step's input `side`, which is K or V.
int64_t heads_per_group(const Step& step, size_t side);

/// The keys that one head's queries see: those from `begin(query)` up to `end(query)`.
class SeenKeys {
 public:
  /// Offsets and windows are cut to this, which no length reaches, so their sums cannot overflow.
  static constexpr int64_t farthest = int64_t{1} << 60;

  SeenKeys(const AttentionSettings& settings, int64_t query_offset, int64_t length);

  int64_t begin(int64_t query) const { return std::clamp<int64_t>(query + low_, 0, length_); }
  int64_t end(int64_t query) const { return std::clamp<int64_t>(query + high_, 0, length_); }
  /// The first query's bounds, before they are cut to the keys that exist.
  int64_t low() const { return low_; }
  int64_t high() const { return high_; }

 private:
  int64_t low_ = -farthest;
  int64_t high_ = farthest;
  int64_t length_;
};

}  // namespace ingot
