#include "cuda/codegen/program_source.h"

#include <algorithm>
#include <bit>

#include "plan/schedule/program.h"

namespace ingot::cuda {
namespace {

/// By its bits, which keeps infinities, NaN and the last digit.
std::string float_literal(float value) {
  return text("__uint_as_float({:#x}u)", std::bit_cast<uint32_t>(value));
}

std::string literal_expression(const Instruction& instruction) {
  const double real = real_at(instruction.literal, 0);
  if (instruction.type == DataType::float64) {
    return text("__longlong_as_double(i64({:#x}ull))", std::bit_cast<uint64_t>(real));
  }
  if (is_floating(instruction.type)) return float_literal(static_cast<float>(real));
  const bool is_wide = instruction.type == DataType::int64;
  return text("{}({:#x}ull)", is_wide ? "opaque" : compute_type_name(instruction.type),
              static_cast<uint64_t>(integer_at(instruction.literal, 0)));
}

/// Unless it is rounded at once, a quotient must be exact: a floor or a tie may follow.
bool has_coarse_form(const Instruction& instruction, bool is_last) {
  const ScalarOp op = instruction.function.op;
  return fits_in_float(instruction.type) &&
         (op == ScalarOp::gelu || op == ScalarOp::gelu_tanh || op == ScalarOp::sigmoid ||
          (op == ScalarOp::div && is_last));
}

std::string call_expression(const Instruction& instruction, bool is_coarse) {
  const auto [op, alpha, beta] = instruction.function;
  std::vector<std::string> arguments;
  arguments.reserve(operand_count(op));
  for (int i = 0; i < operand_count(op); ++i)
    arguments.push_back(text("v{}", instruction.arguments[i]));
  if (op == ScalarOp::cast || op == ScalarOp::saturate) {
    return text("scalar::{}<{}>({})", name_of(op), stored_name(instruction.type), arguments[0]);
  }
  const bool takes_beta = op == ScalarOp::hard_sigmoid || op == ScalarOp::is_inf;
  if (takes_beta || op == ScalarOp::elu || op == ScalarOp::leaky_relu) {
    arguments.push_back(float_literal(alpha));
  }
  if (takes_beta) arguments.push_back(float_literal(beta));
  return text("scalar::{}{}({})", is_coarse ? "coarse::" : "", name_of(op), join(arguments, ", "));
}

constexpr double lowest_in_fp16 = -65504;

struct Bounds {
  double low = -HUGE_VAL;
  double high = HUGE_VAL;
};

/// What is known of a result from the clamps and saturating functions that end in it.
Bounds bounds_of(const Program& program, int position) {
  const Instruction& instruction = program[position];
  if (instruction.kind == Instruction::Kind::literal) {
    const double value = real_at(instruction.literal, 0);
    return {value, value};
  }
  if (instruction.kind != Instruction::Kind::apply) return {};
  const auto argument = [&](int i) { return bounds_of(program, instruction.arguments[i]); };
  switch (instruction.function.op) {
    case ScalarOp::sigmoid:
    case ScalarOp::hard_sigmoid:
    case ScalarOp::tanh:
    case ScalarOp::sin:
    case ScalarOp::cos: return {-1, 1};
    case ScalarOp::relu: return {0, argument(0).high};
    case ScalarOp::max: {
      const Bounds a = argument(0), b = argument(1);
      return {std::max(a.low, b.low), std::max(a.high, b.high)};
    }
    case ScalarOp::min: {
      const Bounds a = argument(0), b = argument(1);
      return {std::min(a.low, b.low), std::min(a.high, b.high)};
    }
    default: return {};
  }
}

bool may_start_mask(const Instruction& instruction) {
  if (instruction.kind == Instruction::Kind::literal)
    return real_at(instruction.literal, 0) < lowest_in_fp16;
  return instruction.kind == Instruction::Kind::apply && instruction.function.op == ScalarOp::where;
}

}  // namespace

bool may_make_mask(const Program& program) { return std::ranges::any_of(program, may_start_mask); }

bool may_overflow_fp16(const Program& program, std::span<const Operand> inputs,
                       DataType output_type) {
  const Instruction& last = program.back();
  const bool only_moves =
      last.kind == Instruction::Kind::load && inputs[last.input].type == output_type;
  if (output_type != DataType::float16 || only_moves) return false;
  const Bounds bounds = bounds_of(program, static_cast<int>(program.size()) - 1);
  return !(bounds.low >= lowest_in_fp16 && bounds.high <= -lowest_in_fp16);
}

bool ends_in_quantization(const Program& program) {
  return program.back().function.op == ScalarOp::saturate;
}

std::string program_statements(const Program& program, DataType output_type,
                               bool leaves_rounding_to_store,
                               const std::function<std::string(const Instruction&)>& read) {
  const bool is_narrow = output_type == DataType::float16 || output_type == DataType::bfloat16;
  std::string code;
  for (size_t position = 0; position < program.size(); ++position) {
    const Instruction& instruction = program[position];
    std::string value;
    switch (instruction.kind) {
      case Instruction::Kind::literal: value = literal_expression(instruction); break;
      case Instruction::Kind::apply:
        value = call_expression(instruction,
                                (is_narrow || ends_in_quantization(program)) &&
                                    has_coarse_form(instruction, position + 1 == program.size()));
        break;
      default: value = read(instruction);
    }
    if (position + 1 == program.size() && leaves_rounding_to_store) {
      return code + text("      results[i] = v{};\n", instruction.arguments[0]);
    }
    code +=
        text("      const {} v{} = {};\n", compute_type_name(instruction.type), position, value);
  }
  const int last = static_cast<int>(program.size()) - 1;
  return code + text("      results[i] = {};\n", stored_value(program, last, output_type));
}

std::string stored_value(const Program& program, int position, DataType output_type) {
  const bool has_16_bits = output_type == DataType::float16 || output_type == DataType::bfloat16;
  // Most epilogues only finish a layer, and are spared the work.
  const bool may_hold_mask =
      program.front().kind != Instruction::Kind::anchor_result || may_make_mask(program);
  if (!has_16_bits || program[position].type != DataType::float32 || !may_hold_mask) {
    return text("v{}", position);
  }
  return text("scalar::keep_mask_finite<{}>(v{})", stored_name(output_type), position);
}

}  // namespace ingot::cuda
