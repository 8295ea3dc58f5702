#include "ops/math/fourier.h"

#include <algorithm>
#include <complex>
#include <numbers>

namespace ingot {
namespace {

using Complex = std::complex<double>;
using Signal = std::vector<Complex>;

/// A forward transform of one length, which splits it by its prime factors.
class Transform {
 public:
  explicit Transform(int64_t length) : roots_(length) {
    for (int64_t i = 0; i < length; ++i) {
      const double turn = static_cast<double>(i) / static_cast<double>(length);
      roots_[i] = std::polar(1.0, -2 * std::numbers::pi * turn);
    }
  }

  void operator()(const Signal& input, Signal& output) {
    split(input.data(), 1, std::ssize(roots_), output.data());
  }

 private:
  /// Transforms the `count` elements that lie `stride` apart.
  void split(const Complex* input, int64_t stride, int64_t count, Complex* output) {
    if (count == 1) {
      *output = *input;
      return;
    }
    int64_t parts = 2;
    while (count % parts != 0) ++parts;
    const int64_t part_length = count / parts;
    for (int64_t part = 0; part < parts; ++part) {
      split(input + part * stride, stride * parts, part_length, output + part * part_length);
    }
    column_.resize(parts);
    for (int64_t k = 0; k < part_length; ++k) {
      for (int64_t part = 0; part < parts; ++part) column_[part] = output[part * part_length + k];
      for (int64_t bin = k; bin < count; bin += part_length) {
        Complex sum = column_[0];
        for (int64_t part = 1; part < parts; ++part) {
          sum += column_[part] * roots_[part * bin % count * stride];
        }
        output[bin] = sum;
      }
    }
  }

  Signal roots_;
  Signal column_;
};

std::optional<Dim> scalar(Inference& inference, size_t input, int64_t fallback) {
  if (!inference.inputs.has(input)) return fallback;
  if (inference.list_length(input) != 1) fail("input {} must be a scalar", input);
  const auto known = inference.integers(input);
  return known ? std::optional(known->front()) : std::nullopt;
}

const Registered<OperatorEntry> fourier_operators{operator_entry<Dft>("DFT", 1, 3),
                                                  operator_entry<Stft>("STFT", 2, 4)};

}  // namespace

std::optional<size_t> Dft::known_axis(const InputInfos& inputs) {
  const auto axis = inputs.has(axis_input) ? inputs[axis_input].known_integers() : Shape{-2};
  if (!axis || !is_static(*axis)) return std::nullopt;
  return checked_axis(axis->front().value(), inputs[0].rank());
}

std::optional<Dim> Dft::known_length(const InputInfos& inputs, size_t axis) const {
  const Dim& points = inputs[0].shape[axis];
  if (!inputs.has(length_input)) return gives_reals() ? (points - 1) * 2 : points;
  const auto given = inputs[length_input].known_integers();
  return given ? std::optional(given->front()) : std::nullopt;
}

void Dft::infer(Inference& inference) const {
  const ValueInfo& x = inference.inputs[0];
  inference.require_floating(0);
  if (x.rank() < 2 || (x.shape.back() != 1 && x.shape.back() != 2)) {
    fail("the input {} must end in an axis of 1 or 2 parts", x.shape);
  }
  if (is_onesided_ && x.shape.back() != (is_inverse_ ? 2 : 1)) {
    fail("a one-sided transform leads from real to complex numbers, and its inverse back");
  }
  Shape shape = x.shape;
  shape.back() = gives_reals() ? 1 : 2;
  const auto given_axis = scalar(inference, axis_input, -2);
  const auto given_length = scalar(inference, length_input, 0);
  if (!given_axis || !given_axis->is_static()) {
    inference.content(axis_input);
    const Shape unknown = inference.unknown_shape(x.rank() - 1);
    std::ranges::copy(unknown, shape.begin());
  } else if (const size_t axis = checked_axis(given_axis->value(), x.rank()); !given_length) {
    shape[axis] = inference.unknown_shape(1)[0];
  } else {
    if (axis + 1 == shape.size()) fail("the last axis holds the parts, not a signal");
    const Dim length = known_length(inference.inputs, axis).value();
    inference.require_at_least(length, 1, "the transform of {} has no length", {x.shape});
    shape[axis] = is_onesided_ && !is_inverse_ ? floor_div(length, 2) + 1 : length;
  }
  inference.add_output(x.type, shape);
}

void Dft::reference(InputTensors inputs, OutputTensors outputs) const {
  const Tensor& x = inputs[0];
  Tensor& y = outputs[0];
  const size_t axis = checked_axis(
      inputs.size() > axis_input ? integer_at(inputs[axis_input], 0) : -2, std::ssize(x.shape()));
  const Lanes from({x.shape().begin(), x.shape().end() - 1}, axis);
  const Lanes to({y.shape().begin(), y.shape().end() - 1}, axis);
  int64_t length = is_inverse_ ? to.length : from.length;
  if (inputs.size() > length_input && is_present(inputs[length_input])) {
    length = integer_at(inputs[length_input], 0);
  }
  // The inverse is the conjugate of the transform of the conjugate, scaled.
  const double sign = is_inverse_ ? -1 : 1;
  const double scale = is_inverse_ ? 1 / static_cast<double>(length) : 1;
  const int64_t parts = x.shape().back();
  const int64_t used = std::min(from.length, gives_reals() ? length / 2 + 1 : length);
  Transform transform(length);
  Signal signal(length);
  Signal spectrum(length);
  for (int64_t lane = 0; lane < from.count(); ++lane) {
    for (int64_t i = 0; i < used; ++i) {
      const int64_t place = from.index(lane, i) * parts;
      signal[i] = {real_at(x, place), parts == 2 ? sign * real_at(x, place + 1) : 0};
      if (gives_reals() && i > 0) signal[length - i] = std::conj(signal[i]);
    }
    transform(signal, spectrum);
    for (int64_t i = 0; i < to.length; ++i) {
      const int64_t place = to.index(lane, i) * y.shape().back();
      set_real(y, place, scale * spectrum[i].real());
      if (!gives_reals()) set_real(y, place + 1, sign * scale * spectrum[i].imag());
    }
  }
}

Stft::Frames Stft::frames_of(const InputInfos& inputs) {
  const Dim step = inputs[step_input].known_integers().value().front();
  const Dim length = inputs[length_input].known_integers().value().front();
  if (step == 0) fail("frame_step must be positive");
  return {step, length, floor_div(inputs[signal_input].shape[1] - length, step) + 1};
}

void Stft::infer(Inference& inference) const {
  const ValueInfo& x = inference.inputs[signal_input];
  inference.require_floating(signal_input);
  if (inference.inputs.has(window_input)) inference.require_same_type(signal_input, window_input);
  if (x.shape[2] != 1 && (x.shape[2] != 2 || is_onesided_)) {
    fail("the signal {} must end in an axis of 1 part, or of 2 if the result has both sides",
         x.shape);
  }
  const auto [step, length, count] = frames_of(inference.inputs);
  inference.require_at_least(step, 1, "frame_step must be positive", {});
  inference.require_at_least(length, 1, "the frames of {} have no length", {x.shape});
  inference.require_at_least(x.shape[1], length, "the signal {} is shorter than a frame of {}",
                             {x.shape, {length}});
  inference.add_output(x.type,
                       {x.shape[0], count, is_onesided_ ? floor_div(length, 2) + 1 : length, 2});
}

/// Frames are gathered, weighted and transformed.
Values Stft::decompose(NodeBuilder& build, const std::vector<Expr>& inputs) const {
  const auto [step, length, count] = frames_of(InputInfos(Values(inputs.begin(), inputs.end())));
  const auto integer = [&](const Dim& size) {
    return Expr(build, build.sizes({size}, DataType::int64, {}));
  };
  const auto positions = [&](const Dim& end) {
    return integer(0).apply("Range", {integer(end), integer(1)});
  };
  const Expr starts = positions(count).unsqueezed({1}) * integer(step);
  Expr frames = inputs[signal_input].gathered(starts + positions(length), 1);
  if (const Expr window = inputs[window_input]) frames = frames * window.unsqueezed({1});
  return {frames.apply("DFT", {}, {{"onesided", int64_t{is_onesided_}}})};
}

}  // namespace ingot
