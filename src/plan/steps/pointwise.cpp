#include "plan/steps/pointwise.h"

#include <algorithm>

namespace ingot {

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

std::string PointwiseTreeDesc::name() const {
  const auto is_copy = [](const Step& link) { return kind_of(link) == "copy"; };
  return std::ranges::all_of(links, is_copy) ? "copy" : "pointwise";
}

std::string PointwiseTreeDesc::parameters(const Step& /*step*/) const {
  std::vector<std::string> parts{text("tree of {}", links.size())};
  for (const Step& link : links) parts.push_back(link.desc->parameters(link));
  std::erase(parts, "");
  return join(parts, ", ");
}

}  // namespace ingot
