#include "cpu/ops/reduction_programs.h"

#include <algorithm>

namespace ingot::cpu {
namespace {

using Kind = Instruction::Kind;

std::span<int> arguments_of(Instruction& instruction) {
  const bool applies = instruction.kind == Kind::apply;
  return std::span(instruction.arguments)
      .first(applies ? operand_count(instruction.function.op) : 0);
}

/// If the program starts with anchor `op` input, and needs nothing else of the two, makes that its
/// anchor and returns the input.
std::optional<int> take_first_step(Program& program, ScalarOp op,
                                   const std::function<bool(int input)>& is_readable) {
  constexpr int result = 2;
  if (program.size() <= result || program[0].kind != Kind::anchor_result ||
      program[1].kind != Kind::load || !is_readable(program[1].input) ||
      program[result].kind != Kind::apply || program[result].function.op != op ||
      program[result].arguments[0] + program[result].arguments[1] != 1) {
    return std::nullopt;
  }
  Program rest{program[0]};
  for (size_t i = result + 1; i < program.size(); ++i) {
    if (program[i].kind == Kind::anchor_result) return std::nullopt;
    for (int& argument : arguments_of(rest.emplace_back(program[i]))) {
      argument -= result;
      if (argument < 0) return std::nullopt;
    }
  }
  const int input = program[1].input;
  program = std::move(rest);
  return input;
}

View2d from(View2d view, int64_t row, int64_t column) {
  if (view.data != nullptr) view.data = view.at(row, column);
  return view;
}

}  // namespace

void interpret(const Interpreter& interpreter, const BlockViews& block, size_t input_count,
               const View2d& anchor, const View2d& output, float* scratch) {
  if (block.columns == 0) return;
  const int64_t width = std::min(block.columns, Interpreter::tile_elements);
  const int64_t height = Interpreter::tile_elements / width;
  std::array<View2d, BlockViews::most_operands> inputs;
  for (int64_t row = 0; row < block.rows; row += height) {
    for (int64_t column = 0; column < block.columns; column += width) {
      for (size_t i = 0; i < input_count; ++i) inputs[i] = from(block.operands[i], row, column);
      interpreter.run({.inputs = inputs.data(),
                       .output = from(output, row, column),
                       .anchor = from(anchor, row, column),
                       .rows = std::min(height, block.rows - row),
                       .columns = std::min(width, block.columns - column),
                       .scratch = scratch});
    }
  }
}

ReductionEpilogue::ReductionEpilogue(const Kernels& kernels, const Step& step,
                                     const ReductionLayout& layout, Program program)
    : has_anchor(std::ranges::count(program, Kind::anchor_result, &Instruction::kind) > 0) {
  const auto is_readable = [&](int input) {
    const Dim& stride = layout.inner_stride(input);
    return step.inputs[input].type == DataType::float32 && (stride == 0 || stride == 1);
  };
  if (is_norm(step.get<ReductionDesc>().statistic)) {
    scale = take_first_step(program, ScalarOp::mul, is_readable);
    bias = take_first_step(program, ScalarOp::add, is_readable);
  }
  if (program.back().kind != Kind::anchor_result) rest.emplace(kernels, std::move(program));
}

}  // namespace ingot::cpu
