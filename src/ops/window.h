// Operators that slide a window over the spatial axes: convolution and pooling.
#pragma once

#include "ops/operator.h"

namespace ingot {

/// A window's path along one axis. `Size` is `Dim`, or `int64_t` once the symbols have values.
template <class Size>
struct BasicWindowAxis {
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  Size pad_before = 0;
  Size pad_after = 0;
  Size input = 1;
  Size output = 1;

  int64_t reach() const { return (kernel - 1) * dilation + 1; }
  /// Whether each output reads just the input at its own position.
  bool is_identity() const {
    return kernel == 1 && stride == 1 && pad_before == 0 && pad_after == 0;
  }
};

using WindowAxis = BasicWindowAxis<Dim>;
using FixedWindowAxis = BasicWindowAxis<int64_t>;

FixedWindowAxis evaluate(const WindowAxis& axis, const SymbolValues& symbols = {});

/// The attributes that convolution and pooling share.
class Window {
 public:
  explicit Window(AttributeReader& attributes);

  /// `kernel` is the weights' spatial shape, where there are weights.
  std::vector<WindowAxis> axes(const Shape& input, const std::optional<Ints>& kernel) const;

  bool rounds_up = false;

 private:
  enum class AutoPad { explicit_pads, same_upper, same_lower, valid };

  void place(WindowAxis& axis) const;

  std::optional<Ints> kernel_;
  std::optional<Ints> strides_;
  std::optional<Ints> dilations_;
  std::optional<Ints> pads_;
  AutoPad auto_pad_;
};

class Conv final : public Operator {
 public:
  static constexpr size_t bias_input = 2;

  explicit Conv(AttributeReader& attributes)
      : groups(attributes.take_int("group", 1)), window_(attributes) {}

  void infer(Inference& inference) const override;
  void reference(InputTensors inputs, OutputTensors outputs) const override;
  std::vector<WindowAxis> axes(const Shape& input, const Shape& weights) const;

  int64_t groups;

 private:
  Window window_;
};

enum class PoolKind { max, average, average_with_padding };

/// MaxPool and AveragePool.
class Pool final : public Operator {
 public:
  Pool(AttributeReader& attributes, PoolKind pool_kind);

  void infer(Inference& inference) const override;
  void reference(InputTensors inputs, OutputTensors outputs) const override;
  std::vector<WindowAxis> axes(const Shape& input) const { return window_.axes(input, {}); }

  PoolKind kind;

 private:
  Window window_;
  bool counts_columns_first_ = false;
};

}  // namespace ingot
