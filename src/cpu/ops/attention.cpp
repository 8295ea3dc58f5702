// Attention, head by head. A block of queries goes through both GEMMs and the softmax while its
// scores are in the cache, and meets only the keys that it sees.
#include "plan/steps/attention.h"

#include <cmath>
#include <numeric>

#include "cpu/conv/panels.h"
#include "cpu/tactics.h"

namespace ingot::cpu {
namespace {

constexpr int64_t block_rows = 5 * tile_rows;
/// Up to this many queries, as in decoding, read the keys and values where they lie.
constexpr int64_t most_unpacked_queries = 2;

/// An operand of the step, as a matrix for each head of Q over the whole batch.
class HeadMatrices {
 public:
  /// `group` neighbouring heads share a matrix.
  HeadMatrices(const Operand& operand, const SymbolValues& symbols, int64_t group = 1)
      : shape_(evaluate(operand.shape, symbols)),
        strides_(evaluate(operand.strides, symbols)),
        type_(operand.type),
        group_(group),
        count_(product(Ints(shape_.begin(), shape_.end() - 2)) * group) {}

  int64_t count() const { return count_; }
  int64_t rows() const { return shape_.end()[-2]; }
  int64_t columns() const { return shape_.back(); }

  View2d view(int64_t head, int64_t first_row = 0, int64_t first_column = 0) const {
    int64_t start = first_row * strides_.end()[-2] + first_column * strides_.back();
    int64_t rest = head / group_;
    for (size_t axis = shape_.size() - 2; axis-- > 0; rest /= shape_[axis]) {
      start += rest % shape_[axis] * strides_[axis];
    }
    return {offset_by(data, start * static_cast<int64_t>(element_bytes(type_))), type_,
            strides_.end()[-2], strides_.back()};
  }

  void* data = nullptr;

 private:
  Ints shape_;
  Ints strides_;
  DataType type_;
  int64_t group_;
  int64_t count_;
};

float* floats_of(const View2d& view) { return static_cast<float*>(view.data); }

/// One worker's copy of some keys and their values, in the GEMM's layout.
struct PackedKeys {
  Range keys;
  Panels key_panels;
  Panels value_panels;
};

class AttentionRun {
 public:
  using Fixed = StepContext;

  AttentionRun(const Fixed& fixed, const SymbolValues& symbols)
      : fixed_(fixed),
        desc_(fixed.step.get<AttentionDesc>()),
        output_(fixed.step.outputs[0], symbols),
        group_(std::gcd(heads_per_group(fixed.step, 1), heads_per_group(fixed.step, 2))),
        blocks_(output_.rows(), ceil_div(output_.rows(), block_rows), tile_rows) {
    for (size_t i = 0; i < fixed.step.inputs.size(); ++i) {
      const int64_t group = i == 1 || i == 2 ? heads_per_group(fixed.step, i) : 1;
      inputs_.emplace_back(fixed.step.inputs[i], symbols, group);
    }
    const int workers = fixed.pool.size();
    parts_ = parts_for(workers);
    // An odd number of cache lines keeps the rows out of each other's cache sets.
    score_stride_ = ((ceil_div(keys().rows(), most_lanes) + 1) | 1) * most_lanes;
    const PackedKeys all = layout_for({0, packs() ? keys().rows() : 0});
    packed_keys_ = workspace.add(all.key_panels.floats(), workers);
    packed_values_ = workspace.add(all.value_panels.floats(), workers);
    scores_ = workspace.add(block_rows * score_stride_, workers);
    for (size_t i = 0; i < desc_.bias_count; ++i) {
      bias_copies_[i] = workspace.add(block_rows * score_stride_, workers);
    }
  }

  void bind(const Binding& binding) {
    for (size_t i = 0; i < inputs_.size(); ++i) inputs_[i].data = binding.inputs[i];
    output_.data = binding.outputs[0];
    query_offset_ = desc_.query_offset.evaluate(binding.symbols);
    memory_ = Workspace::of(binding);
  }

  void operator()() const {
    if (output_.rows() == 0) return;
    if (!packs()) {
      const auto attend_heads = [&](Range heads, int worker) {
        for (int64_t head = heads.begin; head < heads.end; ++head) {
          attend(head, {0, output_.rows()}, nullptr, worker);
        }
      };
      return for_each_range(fixed_.pool, output_.count(), keys().rows() * keys().columns(),
                            attend_heads);
    }
    fixed_.pool.for_each(output_.count() / group_ * parts_, [&](int64_t task, int worker) {
      const int64_t first_head = task / parts_ * group_;
      const PackedKeys packed = pack(first_head, worker);
      // Parts take blocks in turn, so that each has its share of a causal head's long rows.
      for (int64_t item = task % parts_; item < group_ * blocks_.count(); item += parts_) {
        attend(first_head + item / blocks_.count(), blocks_[item % blocks_.count()], &packed,
               worker);
      }
    });
  }

  WorkspaceLayout workspace;

 private:
  const HeadMatrices& queries() const { return inputs_[0]; }
  const HeadMatrices& keys() const { return inputs_[1]; }
  const HeadMatrices& values() const { return inputs_[2]; }

  bool packs() const { return output_.rows() > most_unpacked_queries; }

  /// Each part of a group of heads packs the keys and values anew, so groups are split only if few.
  int64_t parts_for(int64_t workers) const {
    constexpr int64_t blocks_worth_packing = 8;
    const int64_t groups = std::max<int64_t>(output_.count() / group_, 1);
    const int64_t items = std::max<int64_t>(group_ * blocks_.count(), 1);
    const int64_t least = std::min(ceil_div(2 * workers - 1, groups), items);
    const int64_t even = round_up(least, workers / std::gcd(groups, workers));
    return groups < 4 * workers && items >= blocks_worth_packing * even ? even : least;
  }

  SeenKeys seen_by(int64_t head) const {
    const auto read = [&](const std::optional<size_t>& input, int64_t fallback) {
      return input ? *static_cast<const int64_t*>(inputs_[*input].view(head).data) : fallback;
    };
    return {desc_, read(desc_.query_offsets_input, query_offset_),
            std::min(read(desc_.key_lengths_input, keys().rows()), keys().rows())};
  }

  PackedKeys layout_for(Range range) const {
    return {range, Panels(fixed_.kernels, keys().columns(), range.size()),
            Panels(fixed_.kernels, range.size(), values().columns())};
  }

  /// Packs the keys that any query of a group of heads sees.
  PackedKeys pack(int64_t first_head, int worker) const {
    Range range{keys().rows(), 0};
    for (int64_t head = first_head; head < first_head + group_; ++head) {
      const SeenKeys seen = seen_by(head);
      range = {std::min(range.begin, seen.begin(0)),
               std::max(range.end, seen.end(output_.rows() - 1))};
    }
    const PackedKeys packed = layout_for(range);
    if (range.size() == 0) return packed;
    const View2d rows = keys().view(first_head, range.begin);
    packed.key_panels.pack_all(float_view(floats_of(rows), 1, rows.row_stride),
                               packed_keys_.in(memory_, worker));
    packed.value_panels.pack_all(values().view(first_head, range.begin),
                                 packed_values_.in(memory_, worker));
    return packed;
  }

  /// Scores whole panels of keys, so also some outside `range`. Column j of the scores is key j.
  void score(const View2d& query_rows, int64_t count, Range range, const PackedKeys& packed,
             int worker) const {
    const float* rows[block_rows];
    list_rows(floats_of(query_rows), query_rows.row_stride, count, rows);
    for (int64_t panel = 0; panel < packed.key_panels.count(); ++panel) {
      const Range columns = packed.key_panels.columns(panel);
      const int64_t first_key = packed.keys.begin + columns.begin;
      if (first_key >= range.end) break;
      if (first_key + columns.size() <= range.begin) continue;
      fixed_.kernels.multiply(
          {.runs = rows,
           .k_size = keys().columns(),
           .rows = count,
           .columns = packed.key_panels.width(panel),
           .panel = packed_keys_.in(memory_, worker) + packed.key_panels.offset(panel),
           .destination = {scores_.in(memory_, worker) + first_key, score_stride_}});
    }
  }

  void apply(ScalarOp op, Source a, Source b, float* output, int64_t rows, int64_t columns) const {
    fixed_.kernels.apply({.function = {op},
                          .sources = {a, b},
                          .output = output,
                          .output_stride = score_stride_,
                          .rows = rows,
                          .columns = columns});
  }

  /// A bias for a block and a range of keys, with contiguous rows.
  Source bias_for(size_t number, int64_t head, Range block, Range range, int worker) const {
    if (number >= desc_.bias_count) return {};
    const View2d bias =
        inputs_[AttentionDesc::first_bias_input + number].view(head, block.begin, range.begin);
    if (bias.has_float_rows()) return {floats_of(bias), bias.row_stride, 1};
    float* copy = bias_copies_[number].in(memory_, worker);
    const int64_t rows = bias.row_stride == 0 ? 1 : block.size();
    copy_2d(fixed_.kernels, bias, float_view(copy, score_stride_), rows, range.size());
    return {copy, rows == 1 ? 0 : score_stride_, 1};
  }

  /// Turns the scores of a block and a range of keys into weights, and gives each row's factor.
  void weigh(int64_t head, Range block, Range range, const SeenKeys& seen, float* factors,
             int worker) const {
    float* scores = scores_.in(memory_, worker) + range.begin;
    if (desc_.softcap != 0) {
      std::array<float, most_lanes> factor;
      factor.fill(desc_.scale / desc_.softcap);
      const Source own{scores, score_stride_, 1};
      apply(ScalarOp::mul, own, {factor.data(), 0, 0}, scores, block.size(), range.size());
      apply(ScalarOp::tanh, own, {}, scores, block.size(), range.size());
    }
    int64_t begins[block_rows];
    int64_t ends[block_rows];
    for (int64_t row = 0; row < block.size(); ++row) {
      begins[row] = std::min(seen.begin(block.begin + row), range.end) - range.begin;
      ends[row] = std::max(seen.end(block.begin + row) - range.begin, begins[row]);
    }
    fixed_.kernels.attention_weights({.scores = scores,
                                      .row_stride = score_stride_,
                                      .rows = block.size(),
                                      .length = range.size(),
                                      .begins = begins,
                                      .ends = ends,
                                      .scale = desc_.softcap != 0 ? desc_.softcap : desc_.scale,
                                      .biases = {bias_for(0, head, block, range, worker),
                                                 bias_for(1, head, block, range, worker)},
                                      .zeroes_nan_rows = desc_.zeroes_nan_rows,
                                      .factors = factors});
  }

  void sum_values(const View2d& results, int64_t count, Range range, const PackedKeys& packed,
                  int worker) const {
    const float* rows[block_rows];
    list_rows(scores_.in(memory_, worker) + range.begin, score_stride_, count, rows);
    const Panels& panels = packed.value_panels;
    for (int64_t panel = 0; panel < panels.count(); ++panel) {
      const Range columns = panels.columns(panel);
      const int64_t skipped = (range.begin - packed.keys.begin) * panels.width(panel);
      fixed_.kernels.multiply(
          {.runs = rows,
           .k_size = range.size(),
           .rows = count,
           .columns = columns.size(),
           .panel = packed_values_.in(memory_, worker) + panels.offset(panel) + skipped,
           .destination = {floats_of(results) + columns.begin, results.row_stride}});
    }
  }

  void score_unpacked(int64_t head, Range range, int worker) const {
    const View2d lines = keys().view(head, range.begin);
    for (int64_t query = 0; query < output_.rows(); ++query) {
      fixed_.kernels.gemv_transposed(
          {floats_of(queries().view(head, query)), floats_of(lines), lines.row_stride,
           keys().columns(), range.size(),
           scores_.in(memory_, worker) + query * score_stride_ + range.begin});
    }
  }

  void sum_unpacked_values(int64_t head, Range range, int worker) const {
    const View2d lines = values().view(head, range.begin);
    for (int64_t query = 0; query < output_.rows(); ++query) {
      fixed_.kernels.gemv({scores_.in(memory_, worker) + query * score_stride_ + range.begin,
                           floats_of(lines), lines.row_stride, range.size(), values().columns(),
                           floats_of(output_.view(head, query))});
    }
  }

  /// Without `packed`, the block is all of the head's queries.
  void attend(int64_t head, Range block, const PackedKeys* packed, int worker) const {
    const SeenKeys seen = seen_by(head);
    const Range range{seen.begin(block.begin), seen.end(block.end - 1)};
    if (range.size() > 0) {
      float factors[block_rows * most_lanes];
      const View2d results = output_.view(head, block.begin);
      if (packed != nullptr) {
        score(queries().view(head, block.begin), block.size(), range, *packed, worker);
        weigh(head, block, range, seen, factors, worker);
        sum_values(results, block.size(), range, *packed, worker);
      } else {
        score_unpacked(head, range, worker);
        weigh(head, block, range, seen, factors, worker);
        sum_unpacked_values(head, range, worker);
      }
      fixed_.kernels.apply(
          {.function = {ScalarOp::mul},
           .sources = {{floats_of(results), results.row_stride, 1}, {factors, most_lanes, 0}},
           .output = floats_of(results),
           .output_stride = results.row_stride,
           .rows = block.size(),
           .columns = output_.columns()});
    }
    // A window leaves the keys at one end, so the outer queries are the first to see none.
    const auto is_blind = [&](int64_t query) { return seen.begin(query) >= seen.end(query); };
    if (!is_blind(block.begin) && !is_blind(block.end - 1)) return;
    // Softmax gives NaN where all keys are hidden. Where there are none, the sum is empty.
    const float blind_result = desc_.zeroes_nan_rows || keys().rows() == 0 ? 0 : NAN;
    for (int64_t query = block.begin; query < block.end; ++query) {
      if (!is_blind(query)) continue;
      std::fill_n(floats_of(output_.view(head, query)), output_.columns(), blind_result);
    }
  }

  const Fixed& fixed_;
  const AttentionDesc& desc_;
  std::vector<HeadMatrices> inputs_;
  HeadMatrices output_;
  /// The neighbouring heads that share both their keys and their values.
  int64_t group_;
  /// Of one head's queries.
  Partition blocks_;
  int64_t parts_;
  int64_t score_stride_;
  int64_t query_offset_ = 0;
  Region<float> packed_keys_;
  Region<float> packed_values_;
  Region<float> scores_;
  std::array<Region<float>, 2> bias_copies_;
  Workspace memory_;
};

const Registered<TacticFamily> attention_tactics{
    kernel_for<AttentionDesc>(make_kernel<KernelOf<AttentionRun>>)};

}  // namespace
}  // namespace ingot::cpu
