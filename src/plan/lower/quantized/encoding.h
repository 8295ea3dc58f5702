// What QuantizeLinear and DequantizeLinear nodes say, and numbers that vary along one axis.
#pragma once

#include <functional>

#include "ops/node_builder.h"

namespace ingot {

/// The types that layers can multiply in.
constexpr bool is_8_bit(DataType type) {
  return type == DataType::int8 || type == DataType::uint8 || type == DataType::float8_e4m3fn;
}
double lowest_of(DataType eight_bit_type);
double highest_of(DataType eight_bit_type);

bool quantizes(const Node* node);
bool dequantizes(const Node* node);

/// One number for each position along an axis, or one for all of them.
class PerChannel {
 public:
  PerChannel(double value = 0) : values_{value} {}  // NOLINT(google-explicit-constructor)
  explicit PerChannel(std::vector<double> values);
  static PerChannel of(const Tensor& tensor);
  /// The content of `value`, if it is a constant that varies along nothing but `axis` of `shape`.
  static std::optional<PerChannel> along(const Value& value, const Shape& shape, size_t axis);

  bool is_uniform() const { return values_.size() == 1; }
  double operator[](int64_t channel) const { return values_[is_uniform() ? 0 : channel]; }
  const std::vector<double>& values() const { return values_; }
  double least() const;
  double most() const;

  Tensor as_list(int64_t length, DataType type = DataType::float32) const;
  /// Shaped to broadcast along `axis` of a tensor with `rank` axes.
  Tensor as_operand(size_t axis, size_t rank, DataType type = DataType::float32) const;

  bool operator==(const PerChannel&) const = default;
  friend PerChannel operator+(const PerChannel& a, const PerChannel& b);
  friend PerChannel operator-(const PerChannel& a, const PerChannel& b);
  friend PerChannel operator*(const PerChannel& a, const PerChannel& b);
  friend PerChannel operator/(const PerChannel& a, const PerChannel& b);

 private:
  std::vector<double> values_;
};

/// A code of 8 bits stands for (code - zero point) * scale.
struct Encoding {
  /// That of a Q or DQ node, if it is constant, finite, of 8 bits and without blocks.
  static std::optional<Encoding> of(const Node* node);

  bool is_per_tensor() const { return scales.is_uniform() && zero_points.is_uniform(); }
  /// The same values in the other 8-bit integer type.
  Encoding flipped() const;
  Value* quantize(NodeBuilder& build, Value* x) const;
  Value* dequantize(NodeBuilder& build, Value* quantized) const;

  bool operator==(const Encoding&) const = default;

  DataType type = DataType::undefined;
  /// Of the scales and the values.
  DataType real_type = DataType::float32;
  PerChannel scales = 1;
  PerChannel zero_points = 0;
  /// 0 if it is per tensor.
  size_t axis = 0;
};

/// Moves the uses of the node's result to `value`, and removes what that leaves unused.
void replace_node(Graph& graph, Node& node, Value* value);
/// Calls `visit` with each node in order. It may add nodes ahead of that one, and remove both.
void for_each_node(Graph& graph, const std::function<void(Node&)>& visit);

}  // namespace ingot
