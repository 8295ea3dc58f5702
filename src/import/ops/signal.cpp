// Signal processing: window functions, mel filters and the short-time Fourier transform.
#include <numbers>

#include "import/ops/translate.h"

namespace ingot::onnx {
namespace {

/// The weights are those of a constant, and of cosines of one and two turns over the window.
Values cosine_window(SourceNode& node, double constant, double first, double second) {
  const Dim size = node.size_in(node.input(0), "size");
  const Dim period = node.attributes.take_flag("periodic", true) ? size : size - 1;
  const Expr turns = node.positions(size).cast(DataType::float64);
  const Expr angles = turns * (2 * std::numbers::pi) / node.integer(period).cast(turns->type);
  Expr window = angles.apply("Cos") * -first + constant;
  if (second != 0) window = window + (angles * 2).apply("Cos") * second;
  return {window.cast(node.take_type("output_datatype", DataType::float32))};
}

Values blackman_window(SourceNode& node) { return cosine_window(node, 0.42, 0.5, 0.08); }

Values hann_window(SourceNode& node) { return cosine_window(node, 0.5, 0.5, 0); }

Values hamming_window(SourceNode& node) {
  if (node.opset < 29) return cosine_window(node, 25.0 / 46, 21.0 / 46, 0);
  const float alpha = node.attributes.take_float("alpha", 0.54F);
  return cosine_window(node, alpha, node.attributes.take_float("beta", 0.46F), 0);
}

Values mel_weight_matrix(SourceNode& node) {
  const auto real = [&](size_t input) {
    return node.input(input).reshaped({}).cast(DataType::float64);
  };
  const Dim bands = node.size_in(node.input(0), "num_mel_bins");
  const Dim length = node.size_in(node.input(1), "dft_length");
  // The mel scale's constant factor cancels on the way back to hertz.
  const Expr lowest = (real(3) / 700).apply("Log1p");
  const Expr step = ((real(4) / 700).apply("Log1p") - lowest) / (real(0) + 2);
  const auto edge = [&](double shift) {
    const Expr mels = (node.positions(bands).cast(DataType::float64) + shift) * step + lowest;
    return (mels.apply("Expm1") * 700 * (real(1) + 1) / real(2)).apply("Floor");
  };
  const Expr left = edge(0);
  const Expr centre = edge(1);
  const Expr right = edge(2);
  const Expr bins = node.positions(floor_div(length, 2) + 1, 1).cast(DataType::float64);
  const Expr rising = (bins - left) / (centre - left);
  const Expr falling = (right - bins) / (right - centre);
  const Expr slopes = less(bins, centre).choose(rising, falling).apply("Max", {bins.number(0)});
  return {equal(bins, centre)
              .choose(bins.number(1), slopes)
              .cast(node.take_type("output_datatype", DataType::float32))};
}

/// Brings the node into the one form that graphs have.
Values stft(SourceNode& node) {
  Expr signal = node.input(0);
  if (signal->rank() == 2) signal = signal.unsqueezed({2});
  signal.with_rank(3, "the signal");
  const Dim step = node.size_in(node.input(1), "frame_step");
  const Expr window = node.optional_input(2);
  Dim length = signal.size(1);
  if (const Expr given = node.optional_input(3)) length = node.size_in(given, "frame_length");
  if (window) {
    if (node.optional_input(3)) window.with_shape({length}, "the window");
    length = window.with_rank(1, "the window").size(0);
  }
  node.inputs = {signal, node.integer(step), window, node.integer(length)};
  return node.unchanged();
}

const Registered<Translation> signal_translations{
    {"BlackmanWindow", 1, blackman_window},
    {"HammingWindow", 1, hamming_window},
    {"HannWindow", 1, hann_window},
    {"MelWeightMatrix", 5, mel_weight_matrix},
    {"STFT", 4, stft},
};

}  // namespace
}  // namespace ingot::onnx
