#include "plan/schedule/step.h"

#include <algorithm>
#include <cmath>

namespace ingot {
namespace {

const Program* program_of(const Step& step) {
  if (const auto* pointwise = step.as<PointwiseDesc>()) return &pointwise->program;
  if (const auto* conv = step.as<ConvDesc>()) return &conv->epilogue;
  return nullptr;
}

std::string functions_of(const Program& program) {
  std::vector<std::string> names;
  for (const Instruction& instruction : program) {
    if (!instruction.lookups.empty()) names.emplace_back("gather");
    if (instruction.kind == Instruction::Kind::apply) {
      names.emplace_back(name_of(instruction.function.op));
    }
  }
  return join(names, " ");
}

std::string window_text(const std::array<WindowAxis, 2>& axes) {
  std::string result = text("{}x{}", axes[0].kernel, axes[1].kernel);
  if (axes[0].stride * axes[1].stride > 1) {
    result += text(" stride {}x{}", axes[0].stride, axes[1].stride);
  }
  if (axes[0].dilation * axes[1].dilation > 1) {
    result += text(" dilation {}x{}", axes[0].dilation, axes[1].dilation);
  }
  return result;
}

/// What sets the step apart besides its operands.
std::string parameters_of(const Step& step) {
  std::vector<std::string> parts;
  if (const auto* conv = step.as<ConvDesc>()) {
    parts.push_back(text("{} to {}", conv->channels, conv->filters));
    if (!conv->is_pointwise()) parts.push_back(window_text(conv->axes));
    if (conv->groups > 1) parts.push_back(text("{} groups", conv->groups));
  }
  if (step.as<ChainDesc>()) {
    for (const Step& link : layers_of(step)) parts.push_back(parameters_of(link));
    return join(parts, "; ");
  }
  if (const auto* pool = step.as<PoolDesc>()) parts.push_back(window_text(pool->axes));
  if (const auto* reference = step.as<ReferenceDesc>()) parts.push_back(reference->node->op_type);
  if (step.as<PluginDesc>()) parts.push_back(step.origins.front().op_type);
  if (const Program* program = program_of(step)) parts.push_back(functions_of(*program));
  std::erase(parts, "");
  return join(parts, ", ");
}

bool absorb_operand(const Step& step, const Instruction& operand, ScalarOp op,
                    SimpleEpilogue& epilogue) {
  if (operand.kind == Instruction::Kind::literal && op != ScalarOp::add) {
    const auto bound = static_cast<float>(real_at(operand.literal, 0));
    if (epilogue.high || (op == ScalarOp::max && epilogue.low) || std::isnan(bound)) return false;
    (op == ScalarOp::max ? epilogue.low : epilogue.high) = bound;
    return true;
  }
  if (operand.kind != Instruction::Kind::load || op != ScalarOp::add) return false;
  auto& slot = step.inputs[operand.input].strides[0] == 0 ? epilogue.bias : epilogue.residual;
  if (slot || epilogue.low || epilogue.high) return false;
  slot = operand.input;
  return true;
}

}  // namespace

bool is_aligned(const Operand& operand) {
  if (operand.shape.back() != 1 && operand.strides.back() != 1) return false;
  for (size_t axis = 0; axis + 1 < operand.shape.size(); ++axis) {
    if (operand.shape[axis] == 1) continue;
    if (!operand.strides[axis].is_multiple_of(vector_elements)) return false;
  }
  return operand.offset.is_multiple_of(vector_elements);
}

int64_t Step::problem_size(const SymbolValues& symbols) const {
  return product(evaluate(outputs.front().shape, symbols));
}

std::span<const Step> layers_of(const Step& step) {
  if (const auto* chain = step.as<ChainDesc>()) return chain->links;
  return {&step, step.as<ConvDesc>() != nullptr ? 1U : 0U};
}

std::vector<int> count_readers(const Schedule& schedule) {
  std::vector<int> readers(schedule.buffers.size());
  for (const Operand& output : schedule.outputs) ++readers[output.buffer];
  for (const Step& step : schedule.steps) {
    for (const Operand& input : step.inputs) ++readers[input.buffer];
  }
  return readers;
}

std::span<const Operand> main_inputs(const Step& step) {
  const auto* norm = step.as<LayerNormDesc>();
  const auto& quantization =
      norm != nullptr ? norm->quantization : std::get<AttentionDesc>(step.desc).quantization;
  return std::span(step.inputs)
      .first(step.inputs.size() - (quantization && quantization->has_column_factors ? 1 : 0));
}

std::string kind_of(const Step& step) {
  if (const auto* conv = step.as<ConvDesc>()) {
    if (conv->is_depthwise()) return "depthwise";
    return conv->weights->rank() == 2 ? "linear" : "conv";
  }
  if (const auto* pointwise = step.as<PointwiseDesc>()) {
    return functions_of(pointwise->program).empty() ? "copy" : "pointwise";
  }
  constexpr const char* kinds[] = {
      "",       "",        "matmul",    "attention",   "layer_norm", "softmax",   "pool",
      "reduce", "cumsum",  "reference", "discovery",   "call",       "plugin",    "resize",
      "sample", "scatter", "top_k",     "arg_extreme", "suppress",   "recurrent", "chain"};
  static_assert(std::size(kinds) == std::variant_size_v<StepDesc>);
  return kinds[step.desc.index()];
}

std::string summary_of(const Step& step) {
  if (const auto* call = step.as<CallDesc>()) {
    return text("{} {}: {}", call->results[0].type, call->results[0].shape,
                call->node->origin.op_type);
  }
  const std::vector<Operand>& shown = step.outputs.empty() ? step.inputs : step.outputs;
  const std::string parameters = parameters_of(step);
  return text("{} {}{}{}", shown.front().type, shown.front().shape, parameters.empty() ? "" : ": ",
              parameters);
}

std::string signature_of(const Step& step, const SymbolValues& symbols) {
  std::string signature = kind_of(step) + " " + parameters_of(step);
  for (const auto* operands : {&step.inputs, &step.outputs}) {
    for (const Operand& operand : *operands) {
      signature += text("; {} {} by {}", operand.type, evaluate(operand.shape, symbols),
                        evaluate(operand.strides, symbols));
    }
  }
  return signature;
}

std::optional<SimpleEpilogue> SimpleEpilogue::match(const Step& step) {
  const Program& program = step.conv().epilogue;
  SimpleEpilogue epilogue;
  int running = 0;
  for (int i = 1; i < std::ssize(program); ++i) {
    const Instruction& instruction = program[i];
    if (instruction.kind != Instruction::Kind::apply) continue;
    const ScalarOp op = instruction.function.op;
    const auto [left, right, unused] = instruction.arguments;
    if (op == ScalarOp::relu && left == running && !epilogue.low && !epilogue.high) {
      epilogue.low = 0;
    } else if ((op != ScalarOp::add && op != ScalarOp::max && op != ScalarOp::min) ||
               (left != running && right != running) ||
               !absorb_operand(step, program[left == running ? right : left], op, epilogue)) {
      return std::nullopt;
    }
    running = i;
  }
  return epilogue;
}

}  // namespace ingot
