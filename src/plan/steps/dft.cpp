#include "plan/steps/dft.h"

#include "ops/math/fourier.h"
#include "plan/lower/lowering.h"
#include "plan/steps/fft_plan.h"

namespace ingot {
namespace {

bool has_fft(const Node& node, const Backend& backend) {
  return backend.uses_host_memory() ? takes_any_type(node, backend) : takes_floats(node, backend);
}

/// A spectrum is never stored as an activation: its squares soon leave the range of FP16.
Operand allocate_result(const Node& node, ScheduleBuilder& builder) {
  return builder.allocate_for(node.output(), first_integers(node.output()->rank()), false);
}

Operand as_signals(const Operand& operand, size_t axis, ScheduleBuilder& builder) {
  const Shape& sizes = operand.shape;
  const Shape shape{product(axes_of(sizes, 0, axis)), sizes[axis],
                    product(axes_of(sizes, axis + 1, sizes.size() - 1)), sizes.back()};
  const auto view = operand.reshaped(shape);
  const Operand grouped =
      view ? operand.seen_as(*view) : with_shape(builder.dense(operand, operand.type), shape);
  return grouped.seen_as(grouped.transposed({0, 2, 1, 3}));
}

bool lower_dft(const Node& node, const Dft& dft, ScheduleBuilder& builder) {
  const InputInfos inputs(node.inputs);
  const std::optional<size_t> axis = Dft::known_axis(inputs);
  if (!axis || !node.inputs[0]->shape.back().is_static()) return false;
  // Half a spectrum does not tell whether the signal's length is odd.
  const std::optional<Dim> length =
      dft.takes_reals_to_half() ? dft.known_length(inputs, *axis) : node.output()->shape[*axis];
  if (!length) return false;
  const Operand x = as_signals(as_stored(node.inputs[0], builder), *axis, builder);
  const Operand y = allocate_result(node, builder);
  const Shape parts{x.shape[0], y.shape[*axis], x.shape[1], y.shape.back()};
  builder.add_step(DftDesc{*length, dft.is_inverse()}, {x},
                   {y.seen_as(Strided::dense(parts).transposed({0, 2, 1, 3}))});
  return true;
}

bool lower_stft(const Node& node, const Stft& /*op*/, ScheduleBuilder& builder) {
  const auto [hop, length, count] = Stft::frames_of(InputInfos(node.inputs));
  const Operand x = as_stored(node.inputs[0], builder);
  std::vector<Operand> inputs{
      x.seen_as({{x.shape[0], count, length, x.shape[2]},
                 {x.strides[0], x.strides[1] * hop, x.strides[1], x.strides[2]},
                 x.offset})};
  if (const Value* window = node.input(Stft::window_input)) {
    inputs.push_back(builder.dense(window, fits_in_float(x.type) ? DataType::float32 : x.type));
  }
  builder.add_step(DftDesc{length}, inputs, {allocate_result(node, builder)});
  return true;
}

const Registered<Lowering> dft_lowerings{lowering_of<Dft>(lower_dft, has_fft),
                                         lowering_of<Stft>(lower_stft, has_fft)};

}  // namespace

formulas::DftArgs dft_args(const Step& step, const Binding& binding) {
  const auto& desc = step.get<DftDesc>();
  const auto strides_of = [&](const Operand& operand) {
    const Ints strides = evaluate(operand.strides, binding.symbols);
    return formulas::DftArgs::Strides{strides[0], strides[1], strides[2], strides[3]};
  };
  const Ints from = evaluate(step.inputs[0].shape, binding.symbols);
  const Ints to = evaluate(step.outputs[0].shape, binding.symbols);
  const int64_t length = binding(desc.length);
  return {.plan = plan_fft(length),
          .input = binding.inputs[0],
          .window = step.inputs.size() > 1 ? binding.inputs[1] : nullptr,
          .output = binding.outputs[0],
          .input_strides = strides_of(step.inputs[0]),
          .output_strides = strides_of(step.outputs[0]),
          .signals = to[0] * to[1],
          .inner = to[1],
          .input_points = static_cast<int>(std::min(from[2], length)),
          .output_points = static_cast<int>(to[2]),
          .has_complex_input = from[3] == 2,
          .has_complex_output = to[3] == 2,
          .is_inverse = desc.is_inverse};
}

}  // namespace ingot
