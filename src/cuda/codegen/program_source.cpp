#include "cuda/codegen/program_source.h"

#include <bit>

#include "plan/schedule/program.h"
#include "plan/steps/conv.h"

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
  return text("{}({:#x}ull)", compute_type_name(instruction.type),
              static_cast<uint64_t>(integer_at(instruction.literal, 0)));
}

std::string call_expression(const Instruction& instruction, bool may_be_coarse) {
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
  const bool has_coarse_form =
      op == ScalarOp::gelu || op == ScalarOp::gelu_tanh || op == ScalarOp::sigmoid;
  const bool is_coarse = may_be_coarse && has_coarse_form && instruction.type != DataType::float64;
  return text("scalar::{}{}({})", is_coarse ? "coarse::" : "", name_of(op), join(arguments, ", "));
}

bool is_column(const Operand& operand) { return operand.strides[0] == 0; }

/// One of the two structs of operands, and the function that loads it.
std::string operand_loader(const Step& step, bool of_columns) {
  std::string members;
  std::vector<std::string> loads;
  for (size_t i = 1; i < step.inputs.size(); ++i) {
    if (is_column(step.inputs[i]) != of_columns) continue;
    members += text("Packed<{}, N> input{}; ", stored_name(step.inputs[i].type), i);
    loads.push_back(text("load<N>(input{} + {}filter)", i, of_columns ? "" : "row * filters + "));
  }
  return text(R"(  template <int N> struct {0} {{ {1}}};
  template <int N> INLINE {0}<N> {2} const {{ return {{{3}}}; }}
)",
              of_columns ? "Columns" : "Cells", members,
              of_columns ? "load_columns(int filter)" : "load_cells(i64 row, int filter)",
              join(loads, ", "));
}

}  // namespace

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
        value = call_expression(instruction, is_narrow || ends_in_quantization(program));
        break;
      default: value = read(instruction);
    }
    if (position + 1 == program.size() && leaves_rounding_to_store) {
      return code + text("      results[i] = v{};\n", instruction.arguments[0]);
    }
    code +=
        text("      const {} v{} = {};\n", compute_type_name(instruction.type), position, value);
  }
  // Masks are added in steps of their own, never in the epilogue of a layer with weights.
  const bool may_hold_mask = is_narrow && program.back().type == DataType::float32 &&
                             program.front().kind != Instruction::Kind::anchor_result;
  return code +
         text("      results[i] = {}(v{});\n",
              may_hold_mask ? text("scalar::keep_mask_finite<{}>", stored_name(output_type)) : "",
              program.size() - 1);
}

std::string epilogue_source(const Step& step) {
  const ConvDesc& conv = step.conv();
  const Operand& output = step.outputs[0];

  std::string pointers;
  std::string prefetches;
  for (size_t i = 1; i < step.inputs.size(); ++i) {
    pointers += text("  const {}* input{};\n", stored_name(step.inputs[i].type), i);
    if (is_column(step.inputs[i])) prefetches += text("prefetch_to_l2(input{} + filter); ", i);
  }
  const std::string statements = program_statements(
      conv.epilogue, output.type, ends_in_quantization(conv.epilogue),
      [&](const Instruction& instruction) {
        if (instruction.kind == Instruction::Kind::anchor_result) return std::string("sums[i]");
        return text("{}.input{}[i]",
                    is_column(step.inputs[instruction.input]) ? "columns" : "cells",
                    instruction.input);
      });
  return text(R"(struct Epilogue {{
  static constexpr bool is_aligned = {0};
  {1}* output;
  i64 output_stride;
  i64 filters;
{2}{3}{4}  INLINE void prefetch_columns(int filter) const {{ {5}}}
  template <int N>
  INLINE void finish(const float (&sums)[N], const Columns<N>& columns, const Cells<N>& cells,
                     i64 row, int filter, bool is_there = true) const {{
    {7} results[N];
#pragma unroll
    for (int i = 0; i < N; ++i) {{
{6}    }}
    if (is_there) {8}(output + row * output_stride + filter, results);
  }}
  template <int N>
  INLINE void finish(const float (&sums)[N], i64 row, int filter) const {{
    finish(sums, load_columns<N>(filter), load_cells<N>(row, filter), row, filter);
  }}
}};
)",
              conv.group_filters() % vector_elements == 0 && is_aligned(output),
              stored_name(output.type), pointers, operand_loader(step, true),
              operand_loader(step, false), prefetches, statements,
              ends_in_quantization(conv.epilogue) ? "float" : compute_type_name(output.type),
              ends_in_quantization(conv.epilogue) ? "store_rounded" : "store");
}

Ints epilogue_words(const Step& step, const Binding& binding) {
  const Operand& output = step.outputs[0];
  Ints words{as_word(binding.outputs[0]), binding(output.strides[0]), binding(output.shape[1])};
  for (size_t i = 1; i < step.inputs.size(); ++i) words.push_back(as_word(binding.inputs[i]));
  return words;
}

}  // namespace ingot::cuda
