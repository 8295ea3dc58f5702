// Operators that slide a window over the spatial axes: convolution and pooling.
#pragma once

#include <array>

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

/// An attribute with `length` entries, which are all `lowest` if it is not given.
Ints checked_list(const char* name, const std::optional<Ints>& given, size_t length,
                  int64_t lowest);

/// The attributes that convolution and pooling share.
class Window {
 public:
  explicit Window(AttributeReader& attributes);

  /// `kernel` is the weights' spatial shape, where there are weights.
  std::vector<WindowAxis> axes(const Shape& input, const std::optional<Ints>& kernel) const;
  /// The axes of the convolution that this is the transpose of, whose output is `input`. Their
  /// padding may be negative.
  std::vector<WindowAxis> transposed_axes(const Shape& input, const std::optional<Ints>& kernel,
                                          const std::optional<Ints>& output_padding,
                                          const std::optional<Ints>& output_shape) const;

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

class ConvTranspose final : public Operator {
 public:
  explicit ConvTranspose(AttributeReader& attributes)
      : groups(attributes.take_int("group", 1)),
        window_(attributes),
        output_padding_(attributes.take<Ints>("output_padding")),
        output_shape_(attributes.take<Ints>("output_shape")) {}

  void infer(Inference& inference) const override;
  void reference(InputTensors inputs, OutputTensors outputs) const override;
  /// As `Window::transposed_axes`: an axis's `input` is the size of the result.
  std::vector<WindowAxis> axes(const Shape& input, const Shape& weights) const;

  int64_t groups;

 private:
  Window window_;
  std::optional<Ints> output_padding_;
  std::optional<Ints> output_shape_;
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
  bool counts_columns_first = false;

 private:
  Window window_;
};

/// As in "3x3 stride 2x2".
std::string window_text(const std::array<WindowAxis, 2>& axes);

}  // namespace ingot
