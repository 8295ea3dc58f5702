#include "plan/lower/quantized/output_quantization.h"

#include <algorithm>

#include "core/tensors.h"
#include "plan/schedule/program.h"
#include "plan/steps/attention.h"
#include "plan/steps/output_quantization.h"
#include "plan/steps/pointwise.h"

namespace ingot {
namespace {

using Kind = Instruction::Kind;

/// Reads saturate(x * factor + offset) from the end of a program, where x is input 0.
std::optional<OutputQuantization> quantization_in(const Step& step) {
  const Program& program = step.get<PointwiseDesc>().program;
  const Instruction* at = &program.back();
  const auto take_operand = [&](ScalarOp op) -> const Instruction* {
    if (at->kind != Kind::apply || at->function.op != op) return nullptr;
    const Instruction* operand = &program[at->arguments[1]];
    at = &program[at->arguments[0]];
    return operand;
  };
  if (take_operand(ScalarOp::saturate) == nullptr) return std::nullopt;
  OutputQuantization quantization;
  if (const Instruction* offset = take_operand(ScalarOp::add)) {
    if (offset->kind != Kind::literal) return std::nullopt;
    quantization.offset = static_cast<float>(real_at(offset->literal, 0));
  }
  if (const Instruction* factor = take_operand(ScalarOp::mul)) {
    quantization.has_column_factors = factor->kind == Kind::load && factor->lookups.empty();
    if (factor->kind == Kind::literal) {
      quantization.factor = static_cast<float>(real_at(factor->literal, 0));
    } else if (!quantization.has_column_factors) {
      return std::nullopt;
    }
  }
  const bool reads_first = at->kind == Kind::load && at->input == 0 && at->lookups.empty();
  const size_t input_count = quantization.has_column_factors ? 2 : 1;
  return reads_first && step.inputs.size() == input_count ? std::optional(quantization)
                                                          : std::nullopt;
}

/// The length of the result's rows, if they lie one behind the other from the buffer's start.
std::optional<Dim> row_length(const Step& producer) {
  const Operand& result = producer.outputs[0];
  if (result.offset != 0) return std::nullopt;
  if (result.shape.size() != 4 || !result.is_dense({0, 2, 1, 3})) return std::nullopt;
  return result.shape[1] * result.shape[3];
}

/// Whether the encoder turns the whole result into a buffer that is laid out alike.
bool fits(const Step& producer, const Step& encoder, const OutputQuantization& quantization,
          const Schedule& schedule) {
  const std::optional<Dim> length = row_length(producer);
  const Dim elements = product(producer.outputs[0].shape);
  const auto is_whole = [&](const Operand& operand) {
    return schedule.is_whole(operand) && product(operand.shape) == elements;
  };
  if (!length || !is_whole(encoder.inputs[0]) || !is_whole(encoder.outputs[0])) return false;
  if (!quantization.has_column_factors) return true;
  const Operand& factors = encoder.inputs[1];
  Shape strides(factors.shape.size(), 0);
  strides.back() = 1;
  return factors.is_constant && factors.type == DataType::float32 && factors.offset == 0 &&
         factors.shape.back() == *length && factors.strides == strides;
}

}  // namespace

void fuse_output_quantization(Schedule& schedule) {
  const std::vector<int> readers = count_readers(schedule);
  /// By buffer: the kept step that writes it, if that could code it too.
  std::map<int, size_t> producers;
  std::vector<Step> kept;
  for (Step& step : schedule.steps) {
    const bool may_encode = step.as<PointwiseDesc>() && !step.inputs.empty() &&
                            producers.contains(step.inputs[0].buffer);
    const std::optional<OutputQuantization> quantization =
        may_encode ? quantization_in(step) : std::nullopt;
    Step* producer = quantization ? &kept[producers.at(step.inputs[0].buffer)] : nullptr;
    const bool is_only_reader = quantization && readers[step.inputs[0].buffer] == 1;
    if (!is_only_reader || !fits(*producer, step, *quantization, schedule)) {
      if (step.as<AttentionDesc>()) producers[step.outputs[0].buffer] = kept.size();
      kept.push_back(std::move(step));
      continue;
    }
    AttentionDesc quantizing = producer->get<AttentionDesc>();
    quantizing.quantization = quantization;
    producer->desc = quantizing;
    if (quantization->has_column_factors) {
      const Operand& factors = step.inputs[1];
      producer->inputs.push_back(factors.seen_as(Strided::dense({factors.shape.back()})));
    }
    producer->outputs[0] = step.outputs[0].seen_as(producer->outputs[0]);
    producer->origins.push_back(step.origins.front());
    producers.erase(step.inputs[0].buffer);
  }
  schedule.steps = std::move(kept);
}

}  // namespace ingot
