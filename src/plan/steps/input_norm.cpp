#include "plan/steps/input_norm.h"

#include <algorithm>

#include "plan/steps/conv.h"
#include "plan/steps/fused.h"
#include "plan/steps/reduction.h"

namespace ingot {
namespace {

using Kind = Instruction::Kind;

/// The instruction that gives the same value, but for casts that round no more than storing does.
const Instruction& before_casts(const Program& program, const Instruction& last, DataType stored) {
  const Instruction* found = &last;
  while (found->casts_to_float32_or(stored)) found = &program[found->arguments[0]];
  return *found;
}

bool is_constant_list(const Operand& operand, DataType stored) {
  const auto is_zero = [](const Dim& stride) { return stride == 0; };
  return operand.is_constant && (operand.type == DataType::float32 || operand.type == stored) &&
         operand.strides.back() == 1 && operand.offset.is_multiple_of(vector_elements) &&
         std::all_of(operand.strides.begin(), operand.strides.end() - 1, is_zero);
}

/// If `result` applies `op` to a list and to something else, moves it to that and returns the list.
std::optional<Operand> take_list(const Step& step, ScalarOp op, const Instruction*& result) {
  if (result->kind != Kind::apply || result->function.op != op) return std::nullopt;
  const Program& program = step.get<ReductionDesc>().epilogues.front();
  const DataType stored = step.outputs[0].type;
  for (const int side : {0, 1}) {
    const Instruction& list = before_casts(program, program[result->arguments[side]], stored);
    if (list.kind != Kind::load || !is_constant_list(step.inputs[list.input], stored)) continue;
    result = &before_casts(program, program[result->arguments[1 - side]], stored);
    return step.inputs[list.input];
  }
  return std::nullopt;
}

bool takes_whole_rows(const Schedule& schedule, const Step& reader, const Operand& normalized) {
  const auto* layer = reader.as<ConvDesc>();
  return layer != nullptr && layer->is_pointwise() && layer->channels == normalized.shape.back() &&
         reader.inputs[0].buffer == normalized.buffer && schedule.is_whole(reader.inputs[0]) &&
         std::ranges::count(reader.inputs, normalized.buffer, &Operand::buffer) == 1;
}

}  // namespace

std::optional<InputNorm> match_norm(const Step& step) {
  const auto* desc = step.as<ReductionDesc>();
  if (desc == nullptr || !is_norm(desc->statistic) || step.outputs.size() != 1 ||
      !desc->is_reduced.back() || std::ranges::count(desc->is_reduced, true) != 1) {
    return std::nullopt;
  }
  const DataType stored = step.outputs[0].type;
  const Instruction& source = before_casts(desc->prologue, desc->prologue.back(), stored);
  if (source.kind != Kind::load) return std::nullopt;
  InputNorm norm{
      0, {}, desc->statistic == Statistic::layer_norm, desc->epsilon, step.inputs[source.input]};
  const Program& epilogue = desc->epilogues.front();
  const Instruction* result = &before_casts(epilogue, epilogue.back(), stored);
  norm.bias = take_list(step, ScalarOp::add, result);
  norm.scale = take_list(step, ScalarOp::mul, result);
  const bool fits = result->kind == Kind::anchor_result && norm.input.type == stored &&
                    norm.input.is_dense() && is_aligned(norm.input) &&
                    (!norm.bias || !norm.scale || norm.bias->type == norm.scale->type);
  return fits ? std::optional(norm) : std::nullopt;
}

std::vector<InputNorm> find_input_norms(const Schedule& schedule) {
  std::vector<std::vector<int>> readers(schedule.buffers.size());
  std::vector<std::vector<int>> writers(schedule.buffers.size());
  std::vector<int> host_steps_before;
  int host_steps = 0;
  for (int number = 0; number < std::ssize(schedule.steps); ++number) {
    const Step& step = schedule.steps[number];
    for (const Operand& input : step.inputs) readers[input.buffer].push_back(number);
    for (const Operand& output : step.outputs) {
      // A fused step writes only what its links would.
      if (!step.as<FusedDesc>()) writers[output.buffer].push_back(number);
    }
    host_steps_before.push_back(host_steps);
    host_steps += step.is_on_host() ? 1 : 0;
  }
  std::vector<InputNorm> norms;
  for (int number = 0; number < std::ssize(schedule.steps); ++number) {
    std::optional<InputNorm> norm = match_norm(schedule.steps[number]);
    if (!norm || !schedule.is_whole(schedule.steps[number].outputs[0])) continue;
    const Operand& result = schedule.steps[number].outputs[0];
    norm->step = number;
    norm->readers = readers[result.buffer];
    const auto can_take_over = [&](int reader) {
      return host_steps_before[reader] == host_steps_before[number] &&
             takes_whole_rows(schedule, schedule.steps[reader], result);
    };
    const auto comes_later = [&](int writer) { return writer > number; };
    if (writers[result.buffer].size() == 1 && std::ranges::all_of(norm->readers, can_take_over) &&
        std::ranges::none_of(writers[norm->input.buffer], comes_later) &&
        std::ranges::count(schedule.outputs, result.buffer, &Operand::buffer) == 0) {
      norms.push_back(*std::move(norm));
    }
  }
  return norms;
}

}  // namespace ingot
