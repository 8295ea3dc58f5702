#include "cpu/elementwise/epilogue.h"

#include <algorithm>

#include "plan/schedule/program.h"
#include "plan/steps/conv.h"

namespace ingot::cpu {
namespace {

using Kind = Instruction::Kind;

/// The position at which a program has added a bias, if nothing else reads the bare result.
constexpr int biased_result = 2;

bool starts_with_bias(const Step& step, const Program& program) {
  if (std::ssize(program) <= biased_result) return false;
  const Instruction& bias = program[1];
  const Instruction& sum = program[biased_result];
  const auto reads_bare_result = [](const Instruction& instruction) {
    const auto arguments =
        std::span(instruction.arguments).first(operand_count(instruction.function.op));
    return instruction.kind == Kind::apply && std::ranges::count(arguments, 0) > 0;
  };
  return bias.kind == Kind::load && step.inputs[bias.input].strides[0] == 0 &&
         sum.kind == Kind::apply && sum.function.op == ScalarOp::add &&
         sum.arguments[0] != sum.arguments[1] &&
         std::none_of(program.begin() + biased_result + 1, program.end(), reads_bare_result);
}

/// What the program does from the value at `start` on, if that is just one activation.
Activation activation_in(const Program& program, int start) {
  const std::span<const Instruction> rest = std::span(program).subspan(start + 1);
  if (rest.empty() || rest[0].kind != Kind::apply || rest[0].arguments[0] != start) {
    return Activation::none;
  }
  if (rest.size() == 2 && ends_in_silu(program)) return Activation::silu;
  if (rest.size() > 1) return Activation::none;
  switch (rest[0].function.op) {
    case ScalarOp::gelu: return Activation::gelu;
    case ScalarOp::gelu_tanh: return Activation::gelu_tanh;
    case ScalarOp::hard_swish: return Activation::hard_swish;
    default: return Activation::none;
  }
}

}  // namespace

Epilogue::Epilogue(const StepContext& context, Storage storage)
    : kernels_(context.kernels), step_(context.step), storage_(storage) {
  const auto is_direct = [&](const Operand& operand) {
    return operand.type == DataType::float32 ||
           (operand.type == DataType::bfloat16 && storage == Storage::also_bfloat);
  };
  const auto simple = SimpleEpilogue::match(step_);
  if (simple && is_direct(step_.outputs[0]) &&
      (!simple->residual || is_direct(step_.inputs[*simple->residual]))) {
    in_registers_ = *simple;
    return;
  }
  Program program = step_.conv().epilogue;
  if (starts_with_bias(step_, program)) {
    in_registers_.bias = program[1].input;
    program[biased_result] = program.front();
  }
  if (is_direct(step_.outputs[0])) {
    activation_ = activation_in(program, in_registers_.bias ? biased_result : 0);
  }
  if (activation_ == Activation::none) rest_.emplace(context.kernels, std::move(program));
}

bool Epilogue::takes_bfloat(const Operand& operand) const {
  const std::optional<int> residual = in_registers_.residual;
  return !rest_ &&
         (&operand == step_.outputs.data() || (residual && &operand == &step_.inputs[*residual]));
}

EpilogueRun::EpilogueRun(const Epilogue& epilogue, const SymbolValues& symbols,
                         WorkspaceLayout& workspace, int workers)
    : epilogue_(epilogue) {
  if (epilogue.rest_ && epilogue.step_.outputs[0].type != DataType::float32) {
    sums_ = workspace.add(epilogue.step_.problem_size(symbols));
  }
  if (epilogue.rest_) scratch_ = workspace.add(epilogue.rest_->scratch_floats(), workers);
}

void EpilogueRun::bind(const Binding& binding) {
  const Step& step = epilogue_.step_;
  memory_ = Workspace::of(binding);
  for (size_t i = 0; i < step.inputs.size(); ++i) {
    inputs_.push_back(
        {binding.inputs[i], step.inputs[i].type, binding(step.inputs[i].strides[0]), 1});
  }
  const SimpleEpilogue& simple = epilogue_.in_registers_;
  output_ = {binding.outputs[0], step.outputs[0].type, binding(step.outputs[0].strides[0]), 1};
  const auto width = static_cast<int64_t>(element_bytes(output_.type));
  row_bytes_ = binding(step.outputs[0].shape[1]) * width;
  row_stride_bytes_ = output_.row_stride * width;
  if (!sums_ && output_.type == DataType::bfloat16) {
    origin_.bfloat_output = static_cast<uint16_t*>(output_.data);
  } else {
    origin_.output = sums_ ? sums_->in(memory_) : static_cast<float*>(output_.data);
  }
  origin_.output_stride = sums_ ? binding(step.outputs[0].shape[1]) : output_.row_stride;
  if (simple.bias) origin_.bias = static_cast<const float*>(inputs_[*simple.bias].data);
  if (simple.residual) {
    const View2d& residual = inputs_[*simple.residual];
    if (residual.type == DataType::bfloat16) {
      origin_.bfloat_residual = static_cast<const uint16_t*>(residual.data);
    } else {
      origin_.residual = static_cast<const float*>(residual.data);
    }
    origin_.residual_stride = residual.row_stride;
  }
  origin_.low = simple.low.value_or(origin_.low);
  origin_.high = simple.high.value_or(origin_.high);
}

Destination EpilogueRun::destination(int64_t row, int64_t column) const {
  Destination result = origin_;
  const auto advance = [&](auto*& pointer, int64_t row_stride) {
    if (pointer != nullptr) pointer += row * row_stride + column;
  };
  advance(result.output, result.output_stride);
  advance(result.bfloat_output, result.output_stride);
  advance(result.bias, 0);
  advance(result.residual, result.residual_stride);
  advance(result.bfloat_residual, result.residual_stride);
  return result;
}

Destination EpilogueRun::elsewhere(float* output, int64_t output_stride, int64_t column) const {
  const float* bias = origin_.bias != nullptr ? origin_.bias + column : nullptr;
  return {output, output_stride, bias, nullptr, 0, origin_.low, origin_.high};
}

void EpilogueRun::prefetch(Range rows) const {
  constexpr int64_t line_bytes = 64;
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    for (int64_t byte = 0; byte < row_bytes_; byte += line_bytes) {
      prefetch_for_writing(offset_by(output_.data, row * row_stride_bytes_ + byte));
    }
  }
}

void EpilogueRun::finish(Range rows, Range columns, int worker) const {
  if (activation() == Activation::none) return interpret(rows, columns, worker);
  epilogue_.kernels_.activate(activation(), destination(rows.begin, columns.begin).output,
                              origin_.output_stride, rows.size(), columns.size());
}

void EpilogueRun::interpret(Range rows, Range columns, int worker) const {
  if (!epilogue_.rest_) return;
  const int64_t width = std::min(columns.size(), Interpreter::tile_elements);
  const int64_t height = Interpreter::tile_elements / width;
  View2d inputs[Interpreter::most_values];
  for (int64_t row = rows.begin; row < rows.end; row += height) {
    for (int64_t column = columns.begin; column < columns.end; column += width) {
      for (size_t i = 1; i < inputs_.size(); ++i) {
        inputs[i] = inputs_[i];
        inputs[i].data = inputs_[i].at(row, column);
      }
      epilogue_.rest_->run(
          {.inputs = inputs,
           .output = {output_.at(row, column), output_.type, output_.row_stride, 1},
           .anchor = float_view(destination(row, column).output, origin_.output_stride),
           .rows = std::min(height, rows.end - row),
           .columns = std::min(width, columns.end - column),
           .scratch = scratch_.in(memory_, worker)});
    }
  }
}

}  // namespace ingot::cpu
