#include "plan/steps/pointwise.h"

#include <algorithm>

#include "plan/steps/scatter.h"

namespace ingot {
namespace {

bool any_may_fault(const std::vector<Step>& steps) {
  return std::ranges::any_of(steps, [](const Step& step) { return step.desc->may_fault(); });
}

std::string joint_name(const std::vector<Step>& steps) {
  const auto is_copy = [](const Step& step) { return kind_of(step) == "copy"; };
  return std::ranges::all_of(steps, is_copy) ? "copy" : "pointwise";
}

}  // namespace

Step pointwise_step(Program program, std::vector<Operand> inputs, Operand output) {
  const Ints order = output.storage_order();
  std::vector<Strided*> layouts{&output};
  for (Operand& input : inputs) layouts.push_back(&input);
  for (Strided* layout : layouts) *layout = layout->transposed(order);
  merge_axes(layouts);
  for (Strided* layout : layouts) {
    if (layout->shape.empty()) *layout = {{1}, {1}, layout->offset};
  }
  return {PointwiseDesc{std::move(program)}, std::move(inputs), {std::move(output)}};
}

bool PointwiseTreeDesc::is_inner(int buffer) const {
  return std::any_of(links.begin(), links.end() - 1,
                     [&](const Step& link) { return link.outputs[0].buffer == buffer; });
}

bool PointwiseTreeDesc::may_fault() const { return any_may_fault(links); }

std::string PointwiseTreeDesc::name() const { return joint_name(links); }

std::string PointwiseTreeDesc::parameters(const Step& /*step*/) const {
  std::vector<std::string> parts{text("tree of {}", links.size())};
  for (const Step& link : links) parts.push_back(link.desc->parameters(link));
  std::erase(parts, "");
  return join(parts, ", ");
}

bool PointwiseBatchDesc::may_fault() const { return any_may_fault(parts); }

std::string PointwiseBatchDesc::name() const { return joint_name(parts); }

std::string PointwiseBatchDesc::parameters(const Step& /*step*/) const {
  std::vector<std::string> texts;
  for (const Step& part : parts) {
    const std::string functions = part.desc->parameters(part);
    texts.push_back(functions.empty() ? kind_of(part) : functions);
  }
  return text("batch of {}, {}", parts.size(), join(texts, "; "));
}

bool writes_by_index(const Step& step) {
  if (const auto* batch = step.as<PointwiseBatchDesc>()) {
    return std::ranges::any_of(batch->parts, writes_by_index);
  }
  const auto* pointwise = step.as<PointwiseDesc>();
  return step.as<ScatterDesc>() != nullptr || (pointwise != nullptr && pointwise->placement);
}

}  // namespace ingot
