#include "plan/steps/fused.h"

#include <algorithm>

namespace ingot {
namespace {

std::string joined_by(const std::vector<Step>& links, const char* separator,
                      const std::function<std::string(const Step&)>& describe) {
  std::vector<std::string> parts(links.size());
  std::ranges::transform(links, parts.begin(), describe);
  return join(parts, separator);
}

void* address_among(const std::vector<Operand>& operands, const std::vector<void*>& addresses,
                    const Operand& wanted) {
  const auto found = std::ranges::find(operands, wanted);
  return found != operands.end() ? addresses[found - operands.begin()] : nullptr;
}

}  // namespace

std::string FusedDesc::name() const { return joined_by(links(), "+", kind_of); }

std::string FusedDesc::parameters(const Step& /*step*/) const {
  return joined_by(links(), "; ", [](const Step& link) { return link.desc->parameters(link); });
}

double FusedDesc::operations(const Step& /*step*/, const SymbolValues& symbols) const {
  double sum = 0;
  for (const Step& link : links()) sum += link.desc->operations(link, symbols);
  return sum;
}

size_t count_links(const Step& step) {
  const auto* fused = step.as<FusedDesc>();
  return fused != nullptr ? fused->links().size() : 0;
}

bool stores_result_of(const Step& fused, const Step& link) {
  return std::ranges::count(fused.outputs, link.outputs[0]) > 0;
}

Binding link_binding(const Step& fused, size_t link, const Binding& binding) {
  const std::vector<Step>& links = fused.get<FusedDesc>().links();
  Binding own = binding;
  // So that a fault names the link's node.
  own.step_number = std::max(binding.step_number - static_cast<int>(links.size() - link), 0);
  own.inputs.clear();
  for (const Operand& input : links[link].inputs) {
    own.inputs.push_back(address_among(fused.inputs, binding.inputs, input));
  }
  own.outputs = {address_among(fused.outputs, binding.outputs, links[link].outputs[0])};
  return own;
}

}  // namespace ingot
