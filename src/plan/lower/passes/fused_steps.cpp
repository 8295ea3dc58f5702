// Finds runs of steps for which the back end has one kernel.
#include <algorithm>

#include "plan/lower/passes/passes.h"
#include "plan/lower/passes/schedule_editor.h"
#include "plan/steps/conv.h"
#include "plan/steps/fused.h"

namespace ingot {
namespace {

constexpr size_t most_links = 3;

class FusionFinder {
 public:
  FusionFinder(const Schedule& schedule, const Backend& backend)
      : schedule_(schedule), backend_(backend), readers_(count_readers(schedule)) {
    writers_.resize(readers_.size());
    for (const Step& step : schedule.steps) {
      for (const Operand& output : step.outputs) ++writers_[output.buffer];
    }
  }

  std::optional<Step> fuse(std::span<const Step> links) const {
    if (!is_chain(links)) return std::nullopt;
    FusedDesc desc{.separate = {.parts = {links.begin(), links.end()}}};
    std::vector<Operand> inputs{links.front().inputs[0]};
    std::vector<Operand> outputs = links.back().outputs;
    std::vector<Origin> origins;
    for (const Step& link : links) {
      inputs.insert(inputs.end(), link.inputs.begin() + 1, link.inputs.end());
      origins = merged_origins(std::move(origins), link.origins);
    }
    for (const Step& link : links.first(links.size() - 1)) {
      const Operand& result = link.outputs[0];
      if (std::ranges::count(inputs, result.buffer, &Operand::buffer) > 0) return std::nullopt;
      if (readers_[result.buffer] > 1) {
        outputs.push_back(result);
      } else {
        desc.separate.temporary_bytes[result.buffer] =
            product(result.shape) * static_cast<int64_t>(element_bytes(result.type));
      }
    }
    for (const Operand& input : inputs) {
      if (input.is_constant) desc.constants[input.buffer] = schedule_.buffers[input.buffer].value;
    }
    Step fused{std::move(desc), std::move(inputs), std::move(outputs), std::move(origins)};
    if (backend_.tactics(fused, fused.any_sizes()).size() < 2) return std::nullopt;
    return fused;
  }

 private:
  bool is_chain(std::span<const Step> links) const {
    const auto can_be_link = [](const Step& step) {
      const auto is_exempt = [](const Origin& origin) {
        return origin.exemption != Exemption::none;
      };
      return !step.inputs.empty() && step.outputs.size() == 1 && !step.is_on_host() &&
             std::ranges::none_of(step.origins, is_exempt);
    };
    const auto is_break = [&](const Step& writer, const Step& reader) {
      const Operand& result = writer.outputs[0];
      return reader.inputs[0].buffer != result.buffer || writers_[result.buffer] != 1 ||
             !schedule_.is_whole(result) || !covers_buffer(reader.inputs[0]);
    };
    return std::ranges::all_of(links, can_be_link) &&
           std::ranges::any_of(links, [](const Step& link) { return link.as<ConvDesc>(); }) &&
           std::ranges::adjacent_find(links, is_break) == links.end();
  }

  /// In any order of its axes.
  bool covers_buffer(const Operand& operand) const {
    return operand.offset == 0 && operand.is_dense(operand.storage_order()) &&
           product(operand.shape) == schedule_.buffers[operand.buffer].elements;
  }

  const Schedule& schedule_;
  const Backend& backend_;
  std::vector<int> readers_;
  std::vector<int> writers_;
};

}  // namespace

void offer_fused_steps(Schedule& schedule, const Backend& backend) {
  if (!backend.has_tactics_for(typeid(FusedDesc))) return;
  const FusionFinder finder(schedule, backend);
  const std::span<Step> steps = schedule.steps;
  // By the position of their last link. Longer runs have the first pick.
  std::map<size_t, Step> fused;
  std::vector<bool> is_link(steps.size());
  for (size_t length = most_links; length > 1; --length) {
    for (size_t first = 0; first + length <= steps.size(); ++first) {
      const auto marks = is_link.begin() + static_cast<int64_t>(first);
      if (std::count(marks, marks + static_cast<int64_t>(length), true) > 0) continue;
      if (std::optional<Step> step = finder.fuse(steps.subspan(first, length))) {
        fused.emplace(first + length - 1, *std::move(step));
        std::fill_n(marks, length, true);
      }
    }
  }
  std::vector<Step> all;
  for (size_t i = 0; i < steps.size(); ++i) {
    all.push_back(std::move(steps[i]));
    if (fused.contains(i)) all.push_back(std::move(fused.at(i)));
  }
  schedule.steps = std::move(all);
}

}  // namespace ingot
