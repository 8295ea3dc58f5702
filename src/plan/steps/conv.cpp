#include "plan/steps/conv.h"

#include <algorithm>
#include <cmath>

#include "plan/steps/block_matmul.h"

namespace ingot {
namespace {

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

int64_t TileLayout::aligned_run() const {
  if (filters.shape.empty() || filters.strides.back() != 1) return 1;
  Shape sizes = joined(rows.strides, filters.strides);
  sizes.back() = filters.shape.back();
  int64_t run = vector_elements;
  for (const Dim& size : sizes) {
    while (!size.is_multiple_of(run)) run /= 2;
  }
  return run;
}

const ConvDesc& Step::conv() const { return get<ConvDesc>(); }

std::string ConvDesc::name() const {
  if (is_depthwise()) return "depthwise";
  return weights->rank() == 2 ? "linear" : "conv";
}

std::string ConvDesc::parameters(const Step& /*step*/) const {
  std::vector<std::string> parts{text("{} to {}", channels, filters)};
  if (!is_pointwise()) parts.push_back(window_text(axes));
  if (!depth.is_identity()) {
    parts.push_back(text("{} planes{}{}", depth.kernel,
                         depth.stride > 1 ? text(" stride {}", depth.stride) : "",
                         depth.dilation > 1 ? text(" dilation {}", depth.dilation) : ""));
  }
  if (groups > 1) parts.push_back(text("{} groups", groups));
  if (block_weights != nullptr) parts.push_back(block_format_text(*block_weights));
  parts.push_back(functions_of(epilogue));
  for (const auto& [input, layout] : input_layouts) {
    parts.push_back(text("input {} by {} {}", input, layout.rows.strides, layout.filters.strides));
  }
  if (output_layout) {
    parts.push_back(
        text("stored by {} {}", output_layout->rows.strides, output_layout->filters.strides));
  }
  std::erase(parts, "");
  return join(parts, ", ");
}

double ConvDesc::operations(const Step& step, const SymbolValues& symbols) const {
  return 2 * static_cast<double>(step.problem_size(symbols)) *
         static_cast<double>(taps() * group_channels());
}

std::string ChainDesc::parameters(const Step& /*step*/) const {
  std::vector<std::string> parts;
  for (const Step& link : links) parts.push_back(link.conv().parameters(link));
  return join(parts, "; ");
}

double ChainDesc::operations(const Step& /*step*/, const SymbolValues& symbols) const {
  double sum = 0;
  for (const Step& link : links) sum += link.conv().operations(link, symbols);
  return sum;
}

std::span<const Step> layers_of(const Step& step) {
  if (const auto* chain = step.as<ChainDesc>()) return chain->links;
  return {&step, step.as<ConvDesc>() != nullptr ? 1U : 0U};
}

std::optional<SimpleEpilogue> SimpleEpilogue::match(const Step& step) {
  const Program& program = step.conv().epilogue;
  if (step.conv().has_layouts()) return std::nullopt;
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
