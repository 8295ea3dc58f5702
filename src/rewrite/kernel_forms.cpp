// Rewrites that spell an operator with others, where only those have fast kernels.
#include <algorithm>

#include "ops/expr.h"
#include "ops/math/matrix.h"
#include "ops/nn/resize.h"
#include "ops/nn/window.h"
#include "rewrite/rule.h"
#include "rewrite/unfold.h"

namespace ingot {
namespace {

Expr to_channels_last(Expr x) {
  return x.transposed(joined(joined({0}, axes_between(2, x->rank())), {1}));
}

Expr to_channels_first(Expr x) {
  return x.transposed(joined({0, x->rank() - 1}, axes_between(1, x->rank() - 1)));
}

/// Pads are nodes of their own here, which `fold-pad-into-conv` absorbs where they are fixed.
Expr convolved(Expr x, Expr weights, Value* bias, std::span<const WindowAxis> axes,
               int64_t groups) {
  Ints strides;
  Ints dilations;
  for (const WindowAxis& axis : axes) {
    strides.push_back(axis.stride);
    dilations.push_back(axis.dilation);
  }
  return with_padding(x, axes).apply(
      "Conv", {weights, bias}, {{"strides", strides}, {"dilations", dilations}, {"group", groups}});
}

/// Moves the element-wise work that follows the site's node onto `result`, the convolution that
/// replaces it, where it can be an epilogue. `spread` turns a list with an entry for each of the
/// node's channels into one for the convolution's. Returns the value that `result` now stands for.
Value* hoist_epilogue(RewriteSite& site, Expr& result, const std::function<Expr(Expr)>& spread) {
  Value* last = site.node.output();
  const int64_t rank = last->rank();
  Shape per_channel(rank - 1, 1);
  per_channel[0] = last->shape[1];
  const auto can_move = [&](const Value* operand) {
    if (operand == last) return true;
    if (!operand->constant || operand->rank() > rank) return false;
    return operand->constant->element_count() == 1 || operand->shape == per_channel ||
           operand->shape == joined({1}, per_channel);
  };
  while (last->has_one_use()) {
    const Node& next = *last->consumers[0];
    if (!next.as<Elementwise>() || next.output()->shape != last->shape ||
        next.output()->type != last->type || !std::ranges::all_of(next.inputs, can_move)) {
      break;
    }
    std::vector<Value*> inputs;
    for (const Value* operand : next.inputs) {
      if (operand == last) {
        inputs.push_back(result);
      } else if (operand->constant->element_count() == 1) {
        inputs.push_back(site.build.constant(operand->constant->reshaped({})));
      } else {
        const Tensor list = operand->constant->reshaped({operand->constant->element_count()});
        inputs.push_back(spread({site.build, site.build.constant(list)})
                             .unsqueezed(axes_between(1, result->rank() - 1)));
      }
    }
    result = {site.build, site.build_as(next).add(next.op_type, inputs, next.attributes)};
    last = next.output();
  }
  return last;
}

/// Along one axis, a transposed convolution of stride s is s plain ones, its phases, whose results
/// take turns. Phase r has the taps r, r + s, r + 2s and so on, in reverse.
struct Phases {
  explicit Phases(const WindowAxis& axis)
      : count(axis.stride), spacing(count == 1 ? 1 : axis.dilation) {
    const int64_t reach = (axis.kernel - 1) * spacing + 1;
    window.kernel = ceil_div(reach, count);
    window.dilation = axis.dilation / spacing;
    // Where the taps leave room, a shift lets the result start on a first phase.
    const int64_t misfit = axis.pad_before.is_static() ? axis.pad_before.value() % count : 0;
    if (misfit > 0 && reach + count - misfit <= window.kernel * count) lead = count - misfit;
    const Dim start = axis.pad_before + lead;
    const Dim skipped = min_of(floor_div(start, count), window.reach() - 1);
    window.pad_before = Dim(window.reach() - 1) - skipped;
    window.pad_after = max_of(floor_div(start + axis.input + (count - 1), count) - axis.output, 0);
    crop = start - skipped * count;
  }

  /// Splits an axis of the weights into [taps, phases].
  Expr arrange(Expr weights, int64_t axis) const {
    const auto with_sizes = [&](const Shape& sizes, int64_t replaced) {
      return weights.reshaped(joined(joined(axes_of(weights->shape, 0, axis), sizes),
                                     axes_of(weights->shape, axis + replaced, weights->rank())));
    };
    if (spacing > 1) {
      const Dim spaced = weights.size(axis) * spacing;
      weights = weights.unsqueezed({axis + 1}).padded(axis + 1, 0, spacing - 1);
      weights = with_sizes({spaced}, 2).sliced(axis, 0, spaced - (spacing - 1));
    }
    weights = weights.padded(axis, lead, Dim(window.kernel * count - lead) - weights.size(axis));
    return with_sizes({window.kernel, count}, 1).sliced(axis, -1, -window.kernel - 1, -1);
  }

  int64_t count;
  /// The dilation that is written into the weights as zeros.
  int64_t spacing;
  /// Zeros ahead of the weights.
  int64_t lead = 0;
  WindowAxis window;
  /// Where the result starts among the interleaved phases.
  Dim crop;
};

/// [batch, positions..., groups, phases..., filters] to [batch, positions and phases..., channels].
Expr interleaved(Expr x, const std::vector<Phases>& phases, int64_t groups, const Dim& filters) {
  const int64_t count = std::ssize(phases);
  Shape split = joined(axes_of(x->shape, 0, count + 1), {groups});
  Shape merged{x.size(0)};
  Ints order{0};
  for (int64_t i = 0; i < count; ++i) {
    split.emplace_back(phases[i].count);
    merged.push_back(x.size(1 + i) * phases[i].count);
    order = joined(order, {1 + i, count + 2 + i});
  }
  return x.reshaped(joined(split, {filters}))
      .transposed(joined(order, {count + 1, 2 * count + 2}))
      .reshaped(joined(merged, {filters * groups}));
}

bool conv_transpose_to_conv(RewriteSite& site) {
  const Node& node = site.node;
  const auto* op = node.as<ConvTranspose>();
  if (op == nullptr || !fits_in_float(node.inputs[0]->type)) return false;
  const Expr x(site.build, node.inputs[0]);
  Expr weights(site.build, node.inputs[1]);
  if (!is_static(weights->shape)) return site.decline("the weights' shape is dynamic");
  const Dim channels = floor_div(weights.size(0), op->groups);
  const Dim filters = weights.size(1);
  const std::vector<WindowAxis> axes = op->axes(x->shape, weights->shape);
  const std::vector<Phases> phases(axes.begin(), axes.end());

  weights = weights.reshaped(joined({op->groups, channels}, axes_of(weights->shape, 1, x->rank())));
  std::vector<WindowAxis> windows;
  Shape kernel;
  Ints tap_axes;
  Ints phase_axes;
  Dim phase_count = 1;
  for (const Phases& along : phases) {
    tap_axes.push_back(3 + 2 * std::ssize(windows));
    phase_axes.push_back(tap_axes.back() + 1);
    weights = along.arrange(weights, tap_axes.back());
    windows.push_back(along.window);
    kernel.emplace_back(along.window.kernel);
    phase_count = phase_count * along.count;
  }
  const Dim all_filters = phase_count * filters * op->groups;
  weights = weights.transposed(joined(joined(joined({0}, phase_axes), {2, 1}), tap_axes))
                .reshaped(joined({all_filters, channels}, kernel));
  const auto for_each_phase = [&](Expr list) {
    return list.reshaped({op->groups, 1, filters})
        .expanded({op->groups, phase_count, filters})
        .reshaped({all_filters});
  };
  Value* bias = node.input(Conv::bias_input);
  if (bias != nullptr) bias = for_each_phase({site.build, bias});

  Expr result = convolved(x, weights, bias, windows, op->groups);
  Value* replaced = hoist_epilogue(site, result, for_each_phase);
  result = interleaved(to_channels_last(result), phases, op->groups, filters);
  for (int64_t i = 0; i < std::ssize(axes); ++i) {
    if (phases[i].crop == 0 && result.size(1 + i) == axes[i].input) continue;
    result = result.sliced(1 + i, phases[i].crop, phases[i].crop + axes[i].input);
  }
  result = result.reshaped(
      joined(joined({x.size(0)}, axes_of(replaced->shape, 2, x->rank())), {replaced->shape[1]}));
  site.graph.replace_uses(replaced, to_channels_first(result));
  return true;
}

/// Steps have at most three spatial axes. With more, the slices that a window meets along the first
/// become channels, and that axis joins the batch.
bool stack_conv_depth(RewriteSite& site) {
  const Node& node = site.node;
  const auto* op = node.as<Conv>();
  if (op == nullptr || node.inputs[0]->rank() < 6 || !node.inputs[1]->constant ||
      !fits_in_float(node.inputs[0]->type)) {
    return false;
  }
  const Expr weights(site.build, node.inputs[1]);
  const Shape& shape = node.inputs[0]->shape;
  const int64_t rank = std::ssize(shape);
  const std::vector<WindowAxis> axes = op->axes(shape, weights->shape);
  const WindowAxis& depth = axes[0];
  const Shape plane = axes_of(shape, 3, rank);
  const Expr x =
      to_channels_last({site.build, node.inputs[0]})
          .reshaped(joined(joined({shape[0], shape[2]}, plane), {op->groups, weights.size(1)}))
          .padded(1, depth.pad_before, depth.pad_after);
  const auto slice_at = [&](int64_t tap) {
    const Dim start = tap * depth.dilation;
    return x.sliced(1, start, start + (depth.output - 1) * depth.stride + 1, depth.stride);
  };
  Values later_slices;
  for (int64_t tap = 1; tap < depth.kernel; ++tap) later_slices.push_back(slice_at(tap));
  const Dim channels = weights.size(1) * depth.kernel;
  const Expr stacked =
      slice_at(0)
          .joined(-1, later_slices)
          .reshaped(joined(joined({shape[0] * depth.output}, plane), {channels * op->groups}));
  const Expr flat_weights =
      weights.transposed(joined({0, 2, 1}, axes_between(3, rank)))
          .reshaped(joined({weights.size(0), channels}, axes_of(weights->shape, 3, rank)));

  Expr result = convolved(to_channels_first(stacked), flat_weights, node.input(Conv::bias_input),
                          std::span(axes).subspan(1), op->groups);
  Value* replaced = hoist_epilogue(site, result, [](Expr list) { return list; });
  result = to_channels_last(result).reshaped(
      joined(joined({shape[0]}, axes_of(replaced->shape, 2, rank)), {weights.size(0)}));
  site.graph.replace_uses(replaced, to_channels_first(result));
  return true;
}

/// Kernels are chosen by the number of channels, which the weights tell where the input does not.
bool fix_conv_channels(RewriteSite& site) {
  const Node& node = site.node;
  const auto* op = node.as<Conv>();
  if (op == nullptr || node.inputs[0]->shape[1].is_static() || !is_static(node.inputs[1]->shape)) {
    return false;
  }
  std::vector<Value*> inputs = node.inputs;
  Shape shape = inputs[0]->shape;
  shape[1] = inputs[1]->shape[1] * op->groups;
  inputs[0] = site.reshape(inputs[0], shape);
  return site.replace_with(site.build.add("Conv", inputs, node.attributes));
}

/// The same for a linear layer, whose input often comes from a Reshape with a size of -1.
bool fix_linear_channels(RewriteSite& site) {
  const Node& node = site.node;
  if (!node.as<MatMul>() || !node.inputs[1]->constant || node.inputs[1]->rank() != 2) return false;
  const Expr x(site.build, node.inputs[0]);
  // A wrong size of the user's own is better reported by the MatMul.
  const std::optional<int> symbol = x.size(-1).as_symbol();
  const bool is_users = symbol && *symbol < site.graph.input_symbol_count();
  if (x.size(-1).is_static() || is_users || node.inputs[1]->shape[0] == 0) return false;
  // Zeros keep the other sizes, which may depend on data.
  Shape shape(x->rank(), 0);
  shape.back() = node.inputs[1]->shape[0];
  return site.replace_with(
      matmul(x.apply("Reshape", {site.build.integers(shape)}), {site.build, node.inputs[1]}));
}

/// Weights that a run computes cannot be packed ahead, so they multiply the unfolded input.
bool unfold_conv(RewriteSite& site) {
  const Node& node = site.node;
  const auto* op = node.as<Conv>();
  if (op == nullptr || node.inputs[1]->constant || !fits_in_float(node.inputs[0]->type))
    return false;
  const Node* source = node.inputs[1]->producer;
  if (source != nullptr && source->op_type == "DequantizeLinear" && source->inputs[0]->constant) {
    return false;
  }
  const Expr x(site.build, node.inputs[0]);
  const Expr weights(site.build, node.inputs[1]);
  const std::vector<WindowAxis> axes = op->axes(x->shape, weights->shape);
  const Dim pixels = product(axes_of(node.output()->shape, 2, x->rank()));
  const Dim depth = product(axes_of(weights->shape, 1, weights->rank()));
  const Expr columns = unfolded(site.build, with_padding(x, axes), axes)
                           .reshaped({x.size(0), op->groups, depth, pixels});
  const Expr rows = weights.reshaped({op->groups, floor_div(weights.size(0), op->groups), depth});
  Expr result = matmul(rows, columns).reshaped(node.output()->shape);
  if (Value* bias = node.input(Conv::bias_input)) {
    result = result + Expr(site.build, bias).unsqueezed(axes_between(1, result->rank() - 1));
  }
  return site.replace_with(result);
}

bool resize_bytes_as_floats(RewriteSite& site) {
  const Node& node = site.node;
  const auto* op = node.as<Resize>();
  if (op == nullptr || !node.size_deciding_inputs.empty()) return false;
  const DataType type = node.inputs[0]->type;
  if (type != DataType::uint8 && type != DataType::int8) return false;
  Expr result = Expr(site.build, node.inputs[0])
                    .cast(DataType::float32)
                    .apply("Resize", {node.inputs.begin() + 1, node.inputs.end()}, node.attributes);
  if (op->rule.mode != formulas::Interpolation::nearest) {
    const double lowest = type == DataType::uint8 ? 0 : -128;
    result = result.apply("Round")
                 .apply("Max", {result.number(lowest)})
                 .apply("Min", {result.number(lowest + 255)});
  }
  return site.replace_with(result.cast(type));
}

}  // namespace

Rules kernel_form_rules() {
  return {
      {"conv-transpose-to-conv", conv_transpose_to_conv},
      {"fix-conv-channels", fix_conv_channels},
      {"fix-linear-channels", fix_linear_channels},
      {"stack-conv-depth", stack_conv_depth},
      {"unfold-conv", unfold_conv},
      {"resize-bytes-as-floats", resize_bytes_as_floats},
  };
}

}  // namespace ingot
