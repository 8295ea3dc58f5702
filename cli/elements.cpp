#include "elements.h"

#include <bit>
#include <cmath>
#include <cstring>

#include "terminal.h"

namespace ingot::cli {
namespace {

double half_value(uint16_t bits) {
  const int exponent = (bits >> 10) & 31;
  const int fraction = bits & 1023;
  double magnitude = std::ldexp(1024 + fraction, exponent - 25);
  if (exponent == 0) magnitude = std::ldexp(fraction, -24);
  if (exponent == 31) magnitude = fraction == 0 ? INFINITY : NAN;
  return (bits >> 15) != 0 ? -magnitude : magnitude;
}

/// Truncates a number that is zero or within the normal range of FP16.
uint16_t half_bits(float value) {
  if (value == 0) return 0;
  const auto bits = std::bit_cast<uint32_t>(value);
  return ((bits >> 16) & 0x8000) | (((bits & 0x7FFFFFFF) - (112U << 23)) >> 13);
}

template <class Visitor>
auto visit_element(const Tensor& tensor, int64_t index, const Visitor& visit) {
  switch (tensor.type()) {
    case DataType::float16: return visit(half_value(tensor.data<uint16_t>()[index]));
    case DataType::bfloat16:
      return visit(std::bit_cast<float>(uint32_t{tensor.data<uint16_t>()[index]} << 16));
    case DataType::float32: return visit(tensor.data<float>()[index]);
    case DataType::float64: return visit(tensor.data<double>()[index]);
    case DataType::int8: return visit(tensor.data<int8_t>()[index]);
    case DataType::int16: return visit(tensor.data<int16_t>()[index]);
    case DataType::int32: return visit(tensor.data<int32_t>()[index]);
    case DataType::int64: return visit(tensor.data<int64_t>()[index]);
    case DataType::boolean:
    case DataType::uint8: return visit(tensor.data<uint8_t>()[index]);
    case DataType::uint16: return visit(tensor.data<uint16_t>()[index]);
    case DataType::uint32: return visit(tensor.data<uint32_t>()[index]);
    case DataType::uint64: return visit(tensor.data<uint64_t>()[index]);
    case DataType::undefined: break;
  }
  throw Error("a tensor has no element type");
}

/// One element, in the low bytes.
uint64_t random_bits(DataType type, std::mt19937& random) {
  const float real = static_cast<float>(random() % 2049) / 1024 - 1;
  switch (type) {
    case DataType::float16: return half_bits(real);
    case DataType::bfloat16: return std::bit_cast<uint32_t>(real) >> 16;
    case DataType::float32: return std::bit_cast<uint32_t>(real);
    case DataType::float64: return std::bit_cast<uint64_t>(double{real});
    default: return real > 0 ? 1 : 0;
  }
}

}  // namespace

double real_at(const Tensor& tensor, int64_t index) {
  return visit_element(tensor, index, [](auto value) { return static_cast<double>(value); });
}

std::string text_at(const Tensor& tensor, int64_t index) {
  return visit_element(tensor, index, [](auto value) {
    if constexpr (std::is_integral_v<decltype(value)>) {
      return std::to_string(value);
    } else {
      return with_digits(value, 5);
    }
  });
}

Tensor random_tensor(DataType type, const std::vector<int64_t>& shape, std::mt19937& random) {
  Tensor tensor(type, shape);
  const size_t bytes = element_bytes(type);
  for (int64_t i = 0; i < tensor.element_count(); ++i) {
    const uint64_t bits = random_bits(type, random);
    std::memcpy(tensor.data<char>() + i * bytes, &bits, bytes);
  }
  return tensor;
}

}  // namespace ingot::cli
