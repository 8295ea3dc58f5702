#include "plan/lower/quantized/output_quantization.h"

#include <algorithm>

namespace ingot {
namespace {

using Kind = Instruction::Kind;

/// Reads saturate(x * factor + offset) from the end of a program, where x is input 0.
std::optional<OutputCoding> coding_in(const Step& step) {
  const Program& program = std::get<PointwiseWork>(step.work).program;
  const Instruction* at = &program.back();
  const auto take_operand = [&](ScalarOp op) -> const Instruction* {
    if (at->kind != Kind::apply || at->function.op != op) return nullptr;
    const Instruction* operand = &program[at->arguments[1]];
    at = &program[at->arguments[0]];
    return operand;
  };
  if (take_operand(ScalarOp::saturate) == nullptr) return std::nullopt;
  OutputCoding coding;
  if (const Instruction* offset = take_operand(ScalarOp::add)) {
    if (offset->kind != Kind::literal) return std::nullopt;
    coding.offset = static_cast<float>(real_at(offset->literal, 0));
  }
  if (const Instruction* factor = take_operand(ScalarOp::mul)) {
    coding.has_column_factors = factor->kind == Kind::load && factor->lookups.empty();
    if (factor->kind == Kind::literal) {
      coding.factor = static_cast<float>(real_at(factor->literal, 0));
    } else if (!coding.has_column_factors) {
      return std::nullopt;
    }
  }
  const bool reads_first = at->kind == Kind::load && at->input == 0 && at->lookups.empty();
  const size_t input_count = coding.has_column_factors ? 2 : 1;
  return reads_first && step.inputs.size() == input_count ? std::optional(coding) : std::nullopt;
}

/// The length of the result's rows, if they lie one behind the other from the buffer's start.
std::optional<Dim> row_length(const Step& producer) {
  const Operand& result = producer.outputs[0];
  if (result.offset != 0) return std::nullopt;
  if (producer.as<LayerNormWork>()) return result.shape[1];
  if (!result.is_dense({0, 2, 1, 3})) return std::nullopt;
  return result.shape[1] * result.shape[3];
}

/// Whether the encoder turns the whole result into a buffer that is laid out alike.
bool fits(const Step& producer, const Step& encoder, const OutputCoding& coding,
          const Schedule& schedule) {
  const std::optional<Dim> length = row_length(producer);
  const Dim elements = product(producer.outputs[0].shape);
  const auto is_whole = [&](const Operand& operand) {
    return schedule.is_whole(operand) && product(operand.shape) == elements;
  };
  if (!length || !is_whole(encoder.inputs[0]) || !is_whole(encoder.outputs[0])) return false;
  if (!coding.has_column_factors) return true;
  const Operand& factors = encoder.inputs[1];
  Shape strides(factors.shape.size(), 0);
  strides.back() = 1;
  return factors.is_constant && factors.type == DataType::float32 && factors.offset == 0 &&
         factors.shape.back() == *length && factors.strides == strides;
}

}  // namespace

void merge_output_codings(Schedule& schedule) {
  const std::vector<int> readers = count_readers(schedule);
  /// By buffer: the kept step that writes it, if that could code it too.
  std::map<int, size_t> producers;
  std::vector<Step> kept;
  for (Step& step : schedule.steps) {
    const bool may_encode = step.as<PointwiseWork>() && !step.inputs.empty() &&
                            producers.contains(step.inputs[0].buffer);
    const std::optional<OutputCoding> coding = may_encode ? coding_in(step) : std::nullopt;
    Step* producer = coding ? &kept[producers.at(step.inputs[0].buffer)] : nullptr;
    const bool is_only_reader = coding && readers[step.inputs[0].buffer] == 1;
    auto* norm = coding ? std::get_if<LayerNormWork>(&producer->work) : nullptr;
    if (!coding || (norm == nullptr && !is_only_reader) ||
        !fits(*producer, step, *coding, schedule)) {
      if (step.as<LayerNormWork>() || step.as<AttentionWork>())
        producers[step.outputs[0].buffer] = kept.size();
      kept.push_back(std::move(step));
      continue;
    }
    (norm != nullptr ? norm->coding : std::get<AttentionWork>(producer->work).coding) = coding;
    if (coding->has_column_factors) {
      const Operand& factors = step.inputs[1];
      producer->inputs.push_back(factors.seen_as(Strided::dense({factors.shape.back()})));
    }
    const Operand codes = step.outputs[0].seen_as(producer->outputs[0]);
    if (is_only_reader) producer->outputs.clear();
    producer->outputs.push_back(codes);
    producer->origins.push_back(step.origins.front());
    producers.erase(step.inputs[0].buffer);
  }
  schedule.steps = std::move(kept);
}

}  // namespace ingot
