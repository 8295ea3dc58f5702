#include "ops/math/scalar.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/text.h"

namespace ingot {
namespace {

double truth(bool condition) { return condition ? 1 : 0; }

double softplus(double x) { return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))); }

double gelu_tanh(double x) {
  const double inner = std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x);
  return 0.5 * x * (1 + std::tanh(inner));
}

/// It has the sign of `b`, as Python's % does.
double floored_remainder(double a, double b) {
  const double rest = std::fmod(a, b);
  if (rest == 0) return std::copysign(0.0, b);
  return (rest < 0) != (b < 0) ? rest + b : rest;
}

uint64_t integer_power(int64_t base, int64_t exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  uint64_t result = 1;
  auto square = static_cast<uint64_t>(base);
  // The low bit of a negative exponent still gives its parity, which is all that 1 and -1 need.
  for (auto bits = static_cast<uint64_t>(exponent); bits != 0; bits >>= 1, square *= square) {
    if ((bits & 1) != 0) result *= square;
  }
  return result;
}

uint64_t divide(ScalarOp op, int64_t a, int64_t b, bool is_unsigned) {
  if (b == 0) fail("integer division by zero");
  const auto left = static_cast<uint64_t>(a);
  const auto right = static_cast<uint64_t>(b);
  if (is_unsigned) return op == ScalarOp::div ? left / right : left % right;
  if (b == -1) return op == ScalarOp::div ? 0 - left : 0;
  if (op == ScalarOp::div) return a / b;
  const int64_t rest = a % b;
  const bool takes_divisors_sign = op == ScalarOp::mod && rest != 0 && (rest < 0) != (b < 0);
  return takes_divisors_sign ? rest + b : rest;
}

uint64_t apply_to_integers(ScalarOp op, int64_t a, int64_t b, int64_t c, bool is_unsigned) {
  const auto left = static_cast<uint64_t>(a);
  const auto right = static_cast<uint64_t>(b);
  const bool is_less = is_unsigned ? left < right : a < b;
  const bool is_negative = !is_unsigned && a < 0;
  switch (op) {
    case ScalarOp::abs: return is_negative ? 0 - left : left;
    case ScalarOp::logical_not: return a == 0;
    case ScalarOp::neg: return 0 - left;
    case ScalarOp::relu: return is_negative ? 0 : left;
    case ScalarOp::sign: return is_negative ? -1 : int64_t{a != 0};
    case ScalarOp::add: return left + right;
    case ScalarOp::div:
    case ScalarOp::fmod:
    case ScalarOp::mod: return divide(op, a, b, is_unsigned);
    case ScalarOp::equal: return a == b;
    case ScalarOp::greater: return !is_less && a != b;
    case ScalarOp::greater_equal: return !is_less;
    case ScalarOp::less: return is_less;
    case ScalarOp::less_equal: return is_less || a == b;
    case ScalarOp::logical_and: return a != 0 && b != 0;
    case ScalarOp::logical_or: return a != 0 || b != 0;
    case ScalarOp::logical_xor: return (a != 0) != (b != 0);
    case ScalarOp::max: return is_less ? right : left;
    case ScalarOp::min: return is_less ? left : right;
    case ScalarOp::mul: return left * right;
    case ScalarOp::pow: return integer_power(a, b);
    case ScalarOp::prelu: return is_negative ? left * right : left;
    case ScalarOp::sub: return left - right;
    case ScalarOp::where: return a != 0 ? b : c;
    case ScalarOp::bitwise_and: return left & right;
    case ScalarOp::bitwise_not: return ~left;
    case ScalarOp::bitwise_or: return left | right;
    case ScalarOp::bitwise_xor: return left ^ right;
    case ScalarOp::shift_left: return right < 64 ? left << right : 0;
    case ScalarOp::shift_right:
      if (is_negative) return a >> std::min<uint64_t>(right, 63);
      return right < 64 ? left >> right : 0;
    case ScalarOp::cast: return left;
    default: fail("{} is not defined on integers", name_of(op));
  }
}

}  // namespace

const char* name_of(ScalarOp op) {
  // clang-format off
  static constexpr const char* names[] = {
      "abs", "acos", "acosh", "asin", "asinh", "atan", "atanh", "bitwise_not", "cast", "ceil",
      "cos", "cosh", "elu", "erf", "exp", "expm1", "floor", "gelu", "gelu_tanh", "hard_sigmoid",
      "hard_swish", "is_inf", "is_nan", "leaky_relu", "log", "log1p", "logical_not", "mish",
      "neg", "reciprocal", "relu", "round", "saturate", "sigmoid", "sign", "sin", "sinh", "softplus", "sqrt",
      "tan", "tanh", "add", "bitwise_and", "bitwise_or", "bitwise_xor", "div", "equal", "fmod",
      "greater", "greater_equal", "less", "less_equal", "logical_and", "logical_or",
      "logical_xor", "max", "min", "mod", "mul", "pow", "prelu", "shift_left", "shift_right",
      "sub", "where"};
  // clang-format on
  static_assert(std::size(names) == static_cast<size_t>(ScalarOp::where) + 1);
  return names[static_cast<size_t>(op)];
}

double apply(const ScalarFunction& function, double a, double b, double c) {
  const double alpha = function.alpha;
  const double beta = function.beta;
  switch (function.op) {
    case ScalarOp::abs: return std::abs(a);
    case ScalarOp::acos: return std::acos(a);
    case ScalarOp::acosh: return std::acosh(a);
    case ScalarOp::asin: return std::asin(a);
    case ScalarOp::asinh: return std::asinh(a);
    case ScalarOp::atan: return std::atan(a);
    case ScalarOp::atanh: return std::atanh(a);
    case ScalarOp::cosh: return std::cosh(a);
    case ScalarOp::expm1: return std::expm1(a);
    case ScalarOp::log1p: return std::log1p(a);
    case ScalarOp::sinh: return std::sinh(a);
    case ScalarOp::tan: return std::tan(a);
    case ScalarOp::cast: return a;
    case ScalarOp::ceil: return std::ceil(a);
    case ScalarOp::cos: return std::cos(a);
    case ScalarOp::elu: return a < 0 ? alpha * std::expm1(a) : a;
    case ScalarOp::erf: return std::erf(a);
    case ScalarOp::exp: return std::exp(a);
    case ScalarOp::floor: return std::floor(a);
    case ScalarOp::gelu: return 0.5 * a * std::erfc(-a / std::numbers::sqrt2);
    case ScalarOp::gelu_tanh: return gelu_tanh(a);
    case ScalarOp::hard_sigmoid: return std::clamp(alpha * a + beta, 0.0, 1.0);
    case ScalarOp::hard_swish: return a * std::clamp(a / 6 + 0.5, 0.0, 1.0);
    case ScalarOp::is_inf: return truth(std::isinf(a) && (a > 0 ? alpha : beta) != 0);
    case ScalarOp::is_nan: return truth(std::isnan(a));
    case ScalarOp::leaky_relu: return a < 0 ? alpha * a : a;
    case ScalarOp::log: return std::log(a);
    case ScalarOp::logical_not: return truth(a == 0);
    case ScalarOp::mish: return a * std::tanh(softplus(a));
    case ScalarOp::neg: return -a;
    case ScalarOp::reciprocal: return 1 / a;
    case ScalarOp::relu: return a < 0 ? 0 : a;
    case ScalarOp::round: return std::nearbyint(a);
    case ScalarOp::saturate: return std::fmin(std::fmax(std::nearbyint(a), alpha), beta);
    case ScalarOp::sigmoid: return 1 / (1 + std::exp(-a));
    case ScalarOp::sign: return std::isnan(a) ? a : truth(a > 0) - truth(a < 0);
    case ScalarOp::sin: return std::sin(a);
    case ScalarOp::softplus: return softplus(a);
    case ScalarOp::sqrt: return std::sqrt(a);
    case ScalarOp::tanh: return std::tanh(a);
    case ScalarOp::add: return a + b;
    case ScalarOp::div: return a / b;
    case ScalarOp::equal: return truth(a == b);
    case ScalarOp::fmod: return std::fmod(a, b);
    case ScalarOp::greater: return truth(a > b);
    case ScalarOp::greater_equal: return truth(a >= b);
    case ScalarOp::less: return truth(a < b);
    case ScalarOp::less_equal: return truth(a <= b);
    case ScalarOp::logical_and: return truth(a != 0 && b != 0);
    case ScalarOp::logical_or: return truth(a != 0 || b != 0);
    case ScalarOp::logical_xor: return truth((a != 0) != (b != 0));
    case ScalarOp::max: return a > b || std::isnan(a) ? a : b;
    case ScalarOp::min: return a < b || std::isnan(a) ? a : b;
    case ScalarOp::mod: return floored_remainder(a, b);
    case ScalarOp::mul: return a * b;
    case ScalarOp::pow: return std::pow(a, b);
    case ScalarOp::prelu: return a < 0 ? a * b : a;
    case ScalarOp::sub: return a - b;
    case ScalarOp::where: return a != 0 ? b : c;
    default: fail("{} is defined only on integers", name_of(function.op));
  }
}

int64_t apply(const ScalarFunction& function, int64_t a, int64_t b, int64_t c, bool is_unsigned) {
  return static_cast<int64_t>(apply_to_integers(function.op, a, b, c, is_unsigned));
}

}  // namespace ingot
