#include "plan/lower/quantized/encoding.h"

#include <algorithm>
#include <cmath>

#include "ops/quant/quantization.h"

namespace ingot {
namespace {

template <class Function>
PerChannel combined(const PerChannel& a, const PerChannel& b, const Function& function) {
  std::vector<double> values(std::max(a.values().size(), b.values().size()));
  for (int64_t i = 0; i < std::ssize(values); ++i) values[i] = function(a[i], b[i]);
  return PerChannel(std::move(values));
}

Value* add_conversion(const char* op_type, const Encoding& encoding, NodeBuilder& build, Value* x) {
  if (encoding.is_per_tensor()) {
    return build.add(op_type, {x, build.scalar(encoding.real_type, encoding.scales[0]),
                               build.scalar(encoding.type, encoding.zero_points[0])});
  }
  const int64_t length = x->shape[encoding.axis].value();
  return build.add(op_type,
                   {x, build.constant(encoding.scales.as_list(length, encoding.real_type)),
                    build.constant(encoding.zero_points.as_list(length, encoding.type))},
                   {{"axis", static_cast<int64_t>(encoding.axis)}});
}

}  // namespace

double lowest_of(DataType eight_bit_type) {
  if (eight_bit_type == DataType::uint8) return 0;
  return eight_bit_type == DataType::int8 ? -128 : -448;
}

double highest_of(DataType eight_bit_type) {
  if (eight_bit_type == DataType::uint8) return 255;
  return eight_bit_type == DataType::int8 ? 127 : 448;
}

bool quantizes(const Node* node) { return node != nullptr && node->as<QuantizeLinear>(); }

bool dequantizes(const Node* node) { return node != nullptr && node->as<DequantizeLinear>(); }

PerChannel::PerChannel(std::vector<double> values) : values_(std::move(values)) {
  if (std::ranges::adjacent_find(values_, std::not_equal_to()) == values_.end()) values_.resize(1);
}

PerChannel PerChannel::of(const Tensor& tensor) {
  std::vector<double> values(tensor.element_count());
  for (int64_t i = 0; i < tensor.element_count(); ++i) values[i] = real_at(tensor, i);
  return PerChannel(std::move(values));
}

std::optional<PerChannel> PerChannel::along(const Value& value, const Shape& shape, size_t axis) {
  if (!value.constant || value.shape.size() > shape.size()) return std::nullopt;
  for (size_t i = 0; i < value.shape.size(); ++i) {
    const bool is_axis = i + shape.size() - value.shape.size() == axis;
    if (value.shape[i] != 1 && !(is_axis && value.shape[i] == shape[axis])) return std::nullopt;
  }
  PerChannel numbers = of(*value.constant);
  const auto is_finite = [](double number) { return std::isfinite(number); };
  if (!std::ranges::all_of(numbers.values_, is_finite)) return std::nullopt;
  return numbers;
}

double PerChannel::least() const { return std::ranges::min(values_); }
double PerChannel::most() const { return std::ranges::max(values_); }

Tensor PerChannel::as_list(int64_t length, DataType type) const {
  Tensor list(type, {length});
  for (int64_t i = 0; i < length; ++i) set_real(list, i, (*this)[i]);
  return list;
}

Tensor PerChannel::as_operand(size_t axis, size_t rank, DataType type) const {
  if (is_uniform()) return scalar_tensor(type, values_[0]);
  Ints shape(rank - axis, 1);
  shape[0] = std::ssize(values_);
  return as_list(shape[0], type).reshaped(shape);
}

PerChannel operator+(const PerChannel& a, const PerChannel& b) {
  return combined(a, b, std::plus());
}

PerChannel operator-(const PerChannel& a, const PerChannel& b) {
  return combined(a, b, std::minus());
}

PerChannel operator*(const PerChannel& a, const PerChannel& b) {
  return combined(a, b, std::multiplies());
}

PerChannel operator/(const PerChannel& a, const PerChannel& b) {
  return combined(a, b, std::divides());
}

std::optional<Encoding> Encoding::of(const Node* node) {
  if (!quantizes(node) && !dequantizes(node)) return std::nullopt;
  const Value* quantized = quantizes(node) ? node->output() : node->inputs[0];
  const Value* reals = quantizes(node) ? node->inputs[0] : node->output();
  const Value* scales = node->inputs[1];
  const Value* zero_points = node->input(2);
  const auto& op = *node->as<LinearQuantization>();
  const auto* q = node->as<QuantizeLinear>();
  const bool is_fp8 = quantized->type == DataType::float8_e4m3fn;
  if (!is_8_bit(quantized->type) || reals->type != scales->type || !is_floating(reals->type) ||
      is_sub_byte_or_fp8(reals->type) || reals->type == DataType::float64 || !scales->constant ||
      (zero_points != nullptr && !zero_points->constant) || op.block_size != 0 ||
      (q != nullptr &&
       (q->quotient_type(reals->type, reals->type) != reals->type || (is_fp8 && !q->saturates)))) {
    return std::nullopt;
  }
  Encoding encoding{quantized->type, reals->type, PerChannel::of(*scales->constant)};
  if (zero_points != nullptr) encoding.zero_points = PerChannel::of(*zero_points->constant);
  const auto is_ordinary = [](double scale) { return std::isnormal(static_cast<float>(scale)); };
  if (!std::ranges::all_of(encoding.scales.values(), is_ordinary) ||
      (is_fp8 && encoding.zero_points != 0)) {
    return std::nullopt;
  }
  if (encoding.is_per_tensor()) return encoding;
  encoding.axis = op.axis(quantized->shape, scales->shape).value();
  return quantized->shape[encoding.axis].is_static() ? std::optional(encoding) : std::nullopt;
}

Encoding Encoding::flipped() const {
  Encoding result = *this;
  result.type = type == DataType::int8 ? DataType::uint8 : DataType::int8;
  result.zero_points = zero_points + (lowest_of(result.type) - lowest_of(type));
  return result;
}

Value* Encoding::quantize(NodeBuilder& build, Value* x) const {
  return add_conversion("QuantizeLinear", *this, build, x);
}

Value* Encoding::dequantize(NodeBuilder& build, Value* quantized) const {
  return add_conversion("DequantizeLinear", *this, build, quantized);
}

void replace_node(Graph& graph, Node& node, Value* value) {
  graph.replace_uses(node.output(), value);
  graph.remove_if_unused(node);
}

void for_each_node(Graph& graph, const std::function<void(Node&)>& visit) {
  for (auto next = graph.nodes().begin(); next != graph.nodes().end();) visit(*next++);
}

}  // namespace ingot
