// One element-wise function over a tile. Truth values are 0 and 1.
#include "cpu/microkernels/bytes.h"
#include "cpu/microkernels/entry_points.h"
#include "cpu/microkernels/functions.h"

namespace ingot::cpu::INGOT_ISA {
namespace {

/// Applies a function of one, two or three vectors.
template <class Function>
[[gnu::flatten]] bool map(const FunctionJob& shared_job, const Function& function) {
  const FunctionJob job = shared_job;  // A copy, which the stores cannot alias.
  for (int64_t row = 0; row < job.rows; ++row) {
    for_each_vector(job.columns, [&](int64_t column, int64_t count) {
      const auto operand = [&](int index) {
        const Source& source = job.sources[index];
        return load(source.data + row * source.row_stride + column * source.step, count);
      };
      float* output = job.output + row * job.output_stride + column;
      if constexpr (requires { function(Vec{}); }) {
        store(output, function(operand(0)), count);
      } else if constexpr (requires { function(Vec{}, Vec{}); }) {
        store(output, function(operand(0), operand(1)), count);
      } else {
        store(output, function(operand(0), operand(1), operand(2)), count);
      }
    });
  }
  return true;
}

/// For functions that the compiler turns into one vector instruction.
template <class Function>
bool map_lanes(const FunctionJob& job, const Function& function) {
  return map(job, [&](Vec x) {
    Vec result;
    for (int lane = 0; lane < lanes; ++lane) result[lane] = function(x[lane]);
    return result;
  });
}

INGOT_INLINE Vec truth(IntVec condition) { return condition ? splat(1) : Vec{}; }

bool apply_activation(const FunctionJob& job) {
  const float alpha = job.function.alpha;
  const float beta = job.function.beta;
  switch (job.function.op) {
    case ScalarOp::elu: return map(job, [=](Vec x) { return x < 0 ? alpha * (exp(x) - 1) : x; });
    case ScalarOp::erf: return map(job, [](Vec x) { return erf(x); });
    case ScalarOp::exp: return map(job, [](Vec x) { return exp(x); });
    case ScalarOp::gelu: return map(job, [](Vec x) { return gelu(x); });
    case ScalarOp::gelu_tanh: return map(job, [](Vec x) { return gelu_tanh(x); });
    case ScalarOp::hard_sigmoid:
      return map(job, [=](Vec x) { return clamp(alpha * x + beta, 0, 1); });
    case ScalarOp::hard_swish: return map(job, [](Vec x) { return hard_swish(x); });
    case ScalarOp::leaky_relu: return map(job, [=](Vec x) { return x < 0 ? alpha * x : x; });
    case ScalarOp::mish: return map(job, [](Vec x) { return mish(x); });
    case ScalarOp::prelu: return map(job, [](Vec x, Vec slope) { return x < 0 ? x * slope : x; });
    case ScalarOp::relu: return map(job, [](Vec x) { return max(Vec{}, x); });
    case ScalarOp::saturate:
      return map(job,
                 [=](Vec x) { return to_floats(rounded(min(max(x, splat(alpha)), splat(beta)))); });
    case ScalarOp::sigmoid:
      if (job.gates_operand) return map(job, [](Vec x) { return silu(x); });
      return map(job, [](Vec x) { return sigmoid(x); });
    case ScalarOp::softplus: return map(job, [](Vec x) { return softplus(x); });
    case ScalarOp::tanh: return map(job, [](Vec x) { return tanh(x); });
    default: return false;
  }
}

bool apply_power(const FunctionJob& job) {
  const Source& exponent = job.sources[1];
  if (exponent.step == 0 && exponent.row_stride == 0) {
    if (*exponent.data == 3) return map(job, [](Vec x) { return x * x * x; });
    if (*exponent.data == 4) return map(job, [](Vec x) { return (x * x) * (x * x); });
    if (*exponent.data == -1) return map(job, [](Vec x) { return 1 / x; });
  }
  return map(job, [](Vec base, Vec power) { return pow(base, power); });
}

bool apply_transcendental(const FunctionJob& job) {
  switch (job.function.op) {
    case ScalarOp::cos: return map(job, [](Vec x) { return cos(x); });
    case ScalarOp::log: return map(job, [](Vec x) { return log(x); });
    case ScalarOp::log1p: return map(job, [](Vec x) { return log1p(x); });
    case ScalarOp::pow: return apply_power(job);
    case ScalarOp::sin: return map(job, [](Vec x) { return sin(x); });
    default: return false;
  }
}

bool apply_logic(const FunctionJob& job) {
  switch (job.function.op) {
    case ScalarOp::equal: return map(job, [](Vec a, Vec b) { return truth(a == b); });
    case ScalarOp::greater: return map(job, [](Vec a, Vec b) { return truth(a > b); });
    case ScalarOp::greater_equal: return map(job, [](Vec a, Vec b) { return truth(a >= b); });
    case ScalarOp::is_nan: return map(job, [](Vec x) { return truth(is_nan(x)); });
    case ScalarOp::less: return map(job, [](Vec a, Vec b) { return truth(a < b); });
    case ScalarOp::less_equal: return map(job, [](Vec a, Vec b) { return truth(a <= b); });
    case ScalarOp::logical_and: return map(job, [](Vec a, Vec b) { return a * b; });
    case ScalarOp::logical_not: return map(job, [](Vec x) { return truth(x == 0); });
    case ScalarOp::logical_or: return map(job, [](Vec a, Vec b) { return max(a, b); });
    case ScalarOp::logical_xor: return map(job, [](Vec a, Vec b) { return truth(a != b); });
    case ScalarOp::where: return map(job, [](Vec a, Vec b, Vec c) { return a != 0 ? b : c; });
    default: return false;
  }
}

bool apply_arithmetic(const FunctionJob& job) {
  switch (job.function.op) {
    case ScalarOp::abs: return map(job, [](Vec x) { return abs(x); });
    case ScalarOp::add: return map(job, [](Vec a, Vec b) { return a + b; });
    case ScalarOp::cast: return map(job, [](Vec x) { return x; });
    case ScalarOp::ceil: return map_lanes(job, [](float x) { return __builtin_ceilf(x); });
    case ScalarOp::div: return map(job, [](Vec a, Vec b) { return a / b; });
    case ScalarOp::floor: return map_lanes(job, [](float x) { return __builtin_floorf(x); });
    case ScalarOp::max: return map(job, [](Vec a, Vec b) { return max_or_nan(a, b); });
    case ScalarOp::min: return map(job, [](Vec a, Vec b) { return min_or_nan(a, b); });
    case ScalarOp::mul: return map(job, [](Vec a, Vec b) { return a * b; });
    case ScalarOp::neg: return map(job, [](Vec x) { return -x; });
    case ScalarOp::reciprocal: return map(job, [](Vec x) { return 1 / x; });
    case ScalarOp::round: return map_lanes(job, [](float x) { return __builtin_nearbyintf(x); });
    case ScalarOp::sqrt: return map_lanes(job, [](float x) { return __builtin_sqrtf(x); });
    case ScalarOp::sub: return map(job, [](Vec a, Vec b) { return a - b; });
    default: return false;
  }
}

}  // namespace

bool apply(const FunctionJob& job) {
  return apply_arithmetic(job) || apply_activation(job) || apply_logic(job) ||
         apply_transcendental(job);
}

}  // namespace ingot::cpu::INGOT_ISA
