#include "core/sub_byte_types.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/tensors.h"
#include "core/text.h"

namespace ingot {
namespace {

constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

/// Which codes are not finite numbers.
enum class Specials { none, ieee, highest_is_nan, negative_zero_is_nan };

struct FloatFormat {
  DataType type;
  int fraction_bits;
  int bias;
  /// The code of the largest finite value.
  int largest;
  Specials specials;
};

constexpr FloatFormat float_formats[] = {
    {DataType::float8_e4m3fn, 3, 7, 0x7E, Specials::highest_is_nan},
    {DataType::float8_e4m3fnuz, 3, 8, 0x7F, Specials::negative_zero_is_nan},
    {DataType::float8_e5m2, 2, 15, 0x7B, Specials::ieee},
    {DataType::float8_e5m2fnuz, 2, 16, 0x7F, Specials::negative_zero_is_nan},
    {DataType::float4_e2m1fn, 1, 1, 0x7, Specials::none},
    {DataType::float6_e2m3fn, 3, 1, 0x1F, Specials::none},
    {DataType::float6_e3m2fn, 2, 3, 0x1F, Specials::none},
};

const FloatFormat& format_of(DataType type) {
  const auto* found = std::ranges::find(float_formats, type, &FloatFormat::type);
  if (found == std::end(float_formats))
    fail("{} is not a floating-point type of 8 bits or fewer", type);
  return *found;
}

int sign_bit(DataType type) { return 1 << (element_bits(type) - 1); }

constexpr int power_bias = 127;
constexpr uint8_t power_nan = 0xFF;

uint8_t encode_power_of_two(double value, MinifloatRounding rounding) {
  if (std::isnan(value)) return power_nan;
  const double magnitude = std::abs(value);
  const double clamped = std::clamp(magnitude, 0x1p-127, 0x1p127);
  if (clamped != magnitude && !rounding.saturates) return power_nan;
  int exponent = 0;
  const double significand = 2 * std::frexp(clamped, &exponent);
  const bool rounds_up =
      (rounding.direction == MinifloatRounding::Direction::up && significand > 1) ||
      (rounding.direction == MinifloatRounding::Direction::nearest && significand >= 1.5);
  return static_cast<uint8_t>(exponent - 1 + (rounds_up ? 1 : 0) + power_bias);
}

/// The code of the nearest value, were there no largest one.
int unbounded_code(const FloatFormat& format, double magnitude) {
  constexpr double beyond_all_formats = 0x1p20;
  magnitude = std::min(magnitude, beyond_all_formats);
  const int lowest = 1 - format.bias;
  const int exponent = magnitude == 0 ? lowest : std::max(std::ilogb(magnitude), lowest);
  const double steps = std::nearbyint(std::ldexp(magnitude, format.fraction_bits - exponent));
  return ((exponent - lowest) << format.fraction_bits) + static_cast<int>(steps);
}

}  // namespace

double decode_minifloat(DataType type, uint8_t code) {
  if (type == DataType::float8_e8m0fnu) {
    return code == power_nan ? not_a_number : std::ldexp(1.0, code - power_bias);
  }
  const FloatFormat& format = format_of(type);
  const int sign = sign_bit(type);
  if (format.specials == Specials::negative_zero_is_nan && code == sign) return not_a_number;
  const int rest = code & (sign - 1);
  const int exponent = std::max(rest >> format.fraction_bits, 1);
  const int steps = rest - ((exponent - 1) << format.fraction_bits);
  double magnitude = std::ldexp(steps, exponent - format.bias - format.fraction_bits);
  if (rest > format.largest) {
    const bool is_infinite = format.specials == Specials::ieee && rest == format.largest + 1;
    magnitude = is_infinite ? std::numeric_limits<double>::infinity() : not_a_number;
  }
  return (code & sign) != 0 ? -magnitude : magnitude;
}

uint8_t encode_minifloat(DataType type, double value, MinifloatRounding rounding) {
  if (type == DataType::float8_e8m0fnu) return encode_power_of_two(value, rounding);
  const FloatFormat& format = format_of(type);
  const int sign = std::signbit(value) ? sign_bit(type) : 0;
  const bool has_one_zero = format.specials == Specials::negative_zero_is_nan;
  if (std::isnan(value)) {
    // A format without NaN gets the zero that ml_dtypes gives.
    if (format.specials == Specials::none) return sign ^ sign_bit(type);
    return has_one_zero ? sign_bit(type) : sign | (format.specials == Specials::ieee ? 0x7E : 0x7F);
  }
  const bool saturates = rounding.saturates || format.specials == Specials::none;
  // The code after the largest value's is each format's infinity, or else its NaN.
  const int code =
      std::min(unbounded_code(format, std::abs(value)), format.largest + (saturates ? 0 : 1));
  return has_one_zero && code == 0 ? 0 : sign | code;
}

size_t packed_byte_count(const Tensor& tensor) {
  const int bits = element_bits(tensor.type());
  if (bits >= 8) return tensor.byte_count();
  return (static_cast<size_t>(checked_multiply(tensor.element_count(), bits)) + 7) / 8;
}

Tensor packed(const Tensor& tensor) {
  const int bits = element_bits(tensor.type());
  if (bits >= 8) return tensor;
  Tensor result(DataType::uint8, {static_cast<int64_t>(packed_byte_count(tensor))});
  auto* next = result.data<uint8_t>();
  uint32_t pending = 0;
  int pending_bits = 0;
  for (int64_t i = 0; i < tensor.element_count(); ++i) {
    pending |= (tensor.data<uint8_t>()[i] & ((1U << bits) - 1)) << pending_bits;
    pending_bits += bits;
    if (pending_bits < 8) continue;
    *next++ = static_cast<uint8_t>(pending);
    pending >>= 8;
    pending_bits -= 8;
  }
  if (pending_bits > 0) *next = static_cast<uint8_t>(pending);
  return result;
}

void unpack(std::string_view bytes, Tensor& tensor) {
  const int bits = element_bits(tensor.type());
  size_t next = 0;
  uint32_t pending = 0;
  int pending_bits = 0;
  for (int64_t i = 0; i < tensor.element_count(); ++i) {
    if (pending_bits < bits) {
      pending |= uint32_t{static_cast<uint8_t>(bytes[next++])} << pending_bits;
      pending_bits += 8;
    }
    tensor.data<uint8_t>()[i] = pending & ((1U << bits) - 1);
    pending >>= bits;
    pending_bits -= bits;
  }
}

}  // namespace ingot
