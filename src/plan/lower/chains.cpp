#include "plan/lower/chains.h"

#include "plan/steps/conv.h"

namespace ingot {
namespace {

class ChainFinder {
 public:
  ChainFinder(const Schedule& schedule, const Backend& backend)
      : schedule_(schedule), backend_(backend), readers_(count_readers(schedule)) {}

  /// The number of links of the chain that starts at this step, or 1.
  size_t length_at(size_t first) const {
    const std::span<const Step> steps = std::span(schedule_.steps).subspan(first);
    const auto feeds_next = [&](size_t i) {
      return i + 1 < steps.size() && feeds(steps[i], steps[i + 1]);
    };
    if (!feeds_next(0)) return 1;
    const size_t middle = steps[0].conv().is_depthwise() ? 0 : 1;
    if (!steps[middle].conv().is_depthwise() || !backend_.can_lead_in_chain(steps[middle]))
      return 1;
    const bool has_projection = feeds_next(middle) && steps[middle + 1].conv().is_pointwise() &&
                                steps[middle + 1].conv().groups == 1;
    return middle + (has_projection ? 2 : 1);
  }

 private:
  bool feeds(const Step& writer, const Step& reader) const {
    if (!writer.as<ConvDesc>() || !reader.as<ConvDesc>()) return false;
    const Operand& result = writer.outputs[0];
    const Operand& input = reader.inputs[0];
    return input.buffer == result.buffer && readers_[result.buffer] == 1 &&
           schedule_.is_whole(result) && schedule_.is_whole(input) &&
           writer.conv().filters == reader.conv().channels && backend_.can_lead_in_chain(writer);
  }

  const Schedule& schedule_;
  const Backend& backend_;
  std::vector<int> readers_;
};

}  // namespace

Step chain_of(std::span<const Step> links) {
  Step chain{ChainDesc{{links.begin(), links.end()}}, {links[0].inputs[0]}, links.back().outputs};
  for (const Step& link : links) {
    chain.inputs.insert(chain.inputs.end(), link.inputs.begin() + 1, link.inputs.end());
    chain.origins.insert(chain.origins.end(), link.origins.begin(), link.origins.end());
  }
  return chain;
}

void merge_chains(Schedule& schedule, const Backend& backend) {
  const ChainFinder finder(schedule, backend);
  std::vector<Step> merged;
  for (size_t first = 0; first < schedule.steps.size();) {
    const std::span<Step> links = std::span(schedule.steps).subspan(first, finder.length_at(first));
    merged.push_back(links.size() > 1 ? chain_of(links) : std::move(links.front()));
    first += links.size();
  }
  schedule.steps = std::move(merged);
}

}  // namespace ingot
