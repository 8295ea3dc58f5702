// Steps that need no weights, and whose rows are independent.
#include "cpu/int8/integer.h"
#include "cpu/tactics.h"
#include "plan/steps/layer_norm.h"
#include "plan/steps/pool.h"
#include "plan/steps/reduce.h"
#include "plan/steps/softmax.h"

namespace ingot::cpu {
namespace {

/// The columns that one task of a reduction or a cumulative sum takes.
constexpr int64_t strip_columns = 256;

Combine combine_for(ReduceKind kind) {
  switch (kind) {
    case ReduceKind::max: return Combine::max;
    case ReduceKind::min: return Combine::min;
    case ReduceKind::product: return Combine::product;
    default: return Combine::sum;
  }
}

class RowKernel final : public Kernel {
 public:
  explicit RowKernel(const StepContext& context)
      : step_(context.step), kernels_(context.kernels), pool_(context.pool) {}

  size_t workspace_bytes(const SymbolValues& symbols) const override {
    if (!step_.as<ReduceDesc>()) return 0;
    const Ints shape = evaluate(step_.inputs[0].shape, symbols);
    const int64_t parts = reduction_parts(shape);
    return parts > 1 ? shape[0] * parts * shape[2] * sizeof(float) : 0;
  }

  Launch bind(const Binding& binding) const override {
    const Arrays arrays{evaluate(step_.inputs[0].shape, binding.symbols),
                        static_cast<const float*>(binding.inputs[0]),
                        static_cast<float*>(binding.outputs[0])};
    if (const auto* desc = step_.as<LayerNormDesc>()) return layer_norm(*desc, arrays, binding);
    if (const auto* desc = step_.as<SoftmaxDesc>()) return softmax(*desc, arrays);
    if (const auto* desc = step_.as<PoolDesc>()) return pool(*desc, arrays, binding.symbols);
    if (const auto* desc = step_.as<ReduceDesc>()) {
      return reduce(*desc, arrays, static_cast<float*>(binding.workspace));
    }
    return cumulative_sum(step_.get<CumSumDesc>(), arrays);
  }

 private:
  struct Arrays {
    /// The input's.
    Ints shape;
    const float* input;
    float* output;
  };

  template <class Body>
  Launch for_each_row(int64_t rows, int64_t row_elements, const Body& body) const {
    return [=, this] {
      for_each_range(pool_, rows, row_elements, [&](Range range, int /*worker*/) {
        for (int64_t row = range.begin; row < range.end; ++row) body(row);
      });
    };
  }

  /// Calls `body(outer, columns)` over an input of [outer, length, inner].
  template <class Body>
  Launch for_each_strip(const Ints& shape, const Body& body) const {
    const Partition strips(shape[2], ceil_div(shape[2], strip_columns), most_lanes);
    return for_each_row(shape[0] * strips.count(), shape[1] * strips.largest(), [=](int64_t task) {
      body(task / strips.count(), strips[task % strips.count()]);
    });
  }

  Launch layer_norm(const LayerNormDesc& desc, const Arrays& arrays, const Binding& binding) const {
    const int64_t length = arrays.shape[1];
    const auto* scale = static_cast<const float*>(binding.inputs[1]);
    const auto* bias =
        binding.inputs.size() > 2 ? static_cast<const float*>(binding.inputs[2]) : nullptr;
    return for_each_row(arrays.shape[0], length, [=, this](int64_t row) {
      kernels_.layer_norm(arrays.input + row * length, scale, bias, arrays.output + row * length,
                          length, desc.epsilon);
    });
  }

  Launch softmax(const SoftmaxDesc& desc, const Arrays& arrays) const {
    const int64_t length = arrays.shape[1];
    return [=, this] {
      for_each_range(pool_, arrays.shape[0], length, [&](Range rows, int /*worker*/) {
        kernels_.softmax({.input = arrays.input + rows.begin * length,
                          .output = arrays.output + rows.begin * length,
                          .rows = rows.size(),
                          .length = length,
                          .row_stride = length,
                          .is_log = desc.is_log});
      });
    };
  }

  Launch pool(const PoolDesc& desc, const Arrays& arrays, const SymbolValues& symbols) const {
    const int64_t channels = arrays.shape[3];
    const Sweep vertical = sweep_of(desc.axes[0], symbols);
    const Sweep horizontal = sweep_of(desc.axes[1], symbols);
    const int64_t image_floats = vertical.input * horizontal.input * channels;
    const int64_t line_floats = horizontal.output * channels;
    const PoolKind kind = desc.kind;
    return for_each_row(
        arrays.shape[0] * vertical.output, line_floats * vertical.kernel, [=, this](int64_t line) {
          const WindowJob job{.image = arrays.input + line / vertical.output * image_floats,
                              .pixel_stride = channels,
                              .channels = channels,
                              .vertical = vertical,
                              .horizontal = horizontal,
                              .row = line % vertical.output,
                              .destination = {arrays.output + line * line_floats, channels}};
          if (kind == PoolKind::max) return kernels_.max_pool(job);
          kernels_.average_pool(job, kind == PoolKind::average_with_padding);
        });
  }

  /// A few long columns, as of a global pool, are reduced in parts first. Each thread then reads
  /// the rows that it has most likely just written.
  static int64_t reduction_parts(const Ints& shape) {
    constexpr int64_t most_parts = 16;
    constexpr int64_t least_part_elements = 16384;
    if (shape[0] >= most_parts) return 1;
    const int64_t parts =
        std::min(shape[1] * shape[2] / least_part_elements, shape[1] / most_parts);
    return std::clamp<int64_t>(parts, 1, most_parts);
  }

  Launch reduce(const ReduceDesc& desc, const Arrays& arrays, float* partial) const {
    const Combine combine = combine_for(desc.kind);
    const int64_t length = arrays.shape[1];
    const int64_t inner = arrays.shape[2];
    const auto divisor = static_cast<float>(desc.kind == ReduceKind::mean ? length : 1);
    const Partition parts(length, reduction_parts(arrays.shape));
    if (parts.count() == 1) return reduce_whole(combine, arrays, divisor);
    const int64_t count = parts.count();
    const Launch first =
        for_each_row(arrays.shape[0] * count, parts.largest() * inner, [=, this](int64_t task) {
          const Range rows = parts[task % count];
          kernels_.reduce(combine, arrays.input + (task / count * length + rows.begin) * inner,
                          rows.size(), inner, inner, 1, partial + task * inner);
        });
    const Launch second =
        reduce_whole(combine, {{arrays.shape[0], count, inner}, partial, arrays.output}, divisor);
    return [=] {
      first();
      second();
    };
  }

  Launch reduce_whole(Combine combine, const Arrays& arrays, float divisor) const {
    const int64_t length = arrays.shape[1];
    const int64_t inner = arrays.shape[2];
    return for_each_strip(arrays.shape, [=, this](int64_t outer, Range columns) {
      kernels_.reduce(combine, arrays.input + outer * length * inner + columns.begin, length, inner,
                      columns.size(), divisor, arrays.output + outer * inner + columns.begin);
    });
  }

  Launch cumulative_sum(const CumSumDesc& desc, const Arrays& arrays) const {
    const int64_t length = arrays.shape[1];
    const int64_t inner = arrays.shape[2];
    return for_each_strip(arrays.shape, [=](int64_t outer, Range columns) {
      double sums[strip_columns];
      std::fill_n(sums, columns.size(), 0.0);
      for (int64_t i = 0; i < length; ++i) {
        const int64_t position = desc.is_reversed ? length - 1 - i : i;
        const int64_t start = (outer * length + position) * inner + columns.begin;
        for (int64_t column = 0; column < columns.size(); ++column) {
          const double before = sums[column];
          sums[column] += arrays.input[start + column];
          arrays.output[start + column] =
              static_cast<float>(desc.is_exclusive ? before : sums[column]);
        }
      }
    });
  }

  const Step& step_;
  const Kernels& kernels_;
  ThreadPool& pool_;
};

/// Pools of 8-bit values are in `cpu/int8/`.
TacticFamily float_pool_family() {
  TacticFamily family = kernel_for<PoolDesc>(make_kernel<RowKernel>);
  family.tactics = [](const StepContext& context, const SymbolValues& symbols) {
    return is_integer_step(context.step) ? std::vector<Tactic>() : only_tactic(context, symbols);
  };
  return family;
}

const Registered<TacticFamily> row_tactics{
    kernel_for<LayerNormDesc>(make_kernel<RowKernel>),
    kernel_for<SoftmaxDesc>(make_kernel<RowKernel>), kernel_for<ReduceDesc>(make_kernel<RowKernel>),
    kernel_for<CumSumDesc>(make_kernel<RowKernel>), float_pool_family()};

}  // namespace
}  // namespace ingot::cpu
