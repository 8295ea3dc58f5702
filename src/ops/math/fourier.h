// The discrete Fourier transform, of whole signals and of their frames.
#pragma once

#include "ops/composite.h"

namespace ingot {

class Dft final : public Operator {
 public:
  explicit Dft(AttributeReader& attributes)
      : is_inverse_(attributes.take_flag("inverse", false)),
        is_onesided_(attributes.take_flag("onesided", false)) {}

  void infer(Inference& inference) const override;
  void reference(InputTensors inputs, OutputTensors outputs) const override;

  /// These give nothing where only the run can tell.
  static std::optional<size_t> known_axis(const InputInfos& inputs);
  std::optional<Dim> known_length(const InputInfos& inputs, size_t axis) const;

  bool is_inverse() const { return is_inverse_; }
  bool takes_reals_to_half() const { return is_onesided_ && !is_inverse_; }

 private:
  static constexpr size_t length_input = 1;
  static constexpr size_t axis_input = 2;

  bool gives_reals() const { return is_inverse_ && is_onesided_; }

  bool is_inverse_;
  bool is_onesided_;
};

/// STFT, with a signal of three axes, and with the step and the length both given as known sizes.
class Stft final : public CompositeOperator {
 public:
  enum Input : size_t { signal_input, step_input, window_input, length_input };

  struct Frames {
    Dim step;
    Dim length;
    Dim count;
  };

  explicit Stft(AttributeReader& attributes)
      : is_onesided_(attributes.take_flag("onesided", true)) {}

  void infer(Inference& inference) const override;
  Values decompose(NodeBuilder& build, const std::vector<Expr>& inputs) const override;
  static Frames frames_of(const InputInfos& inputs);

 private:
  bool is_onesided_;
};

}  // namespace ingot
