#include "plan/tune/unfused_tactics.h"

#include <algorithm>
#include <utility>

#include "plan/steps/fused.h"

namespace ingot {
namespace {

constexpr std::string_view unfused_prefix = "unfused(";

/// The part with the most to choose from, whose tactics name those of the whole.
std::vector<Tactic> tactics_of_main_part(const Backend& backend, const UnfusedForm& form,
                                         const SymbolValues& symbols) {
  std::vector<Tactic> most;
  for (const Step& part : form.parts) {
    std::vector<Tactic> tactics = backend.tactics(part, symbols);
    if (tactics.size() > most.size()) most = std::move(tactics);
  }
  return most;
}

std::string tactic_for_part(const Backend& backend, const Step& part, std::string_view unfused) {
  // The choice must not depend on the sizes that the whole was tuned at.
  constexpr int64_t usual_size = 128;
  const std::vector<Tactic> tactics =
      backend.tactics(part, SymbolValues(part.any_sizes().size(), usual_size));
  std::string wanted(unfused.substr(unfused_prefix.size()));
  wanted.pop_back();
  if (std::ranges::count(tactics, wanted, &Tactic::name) > 0) return wanted;
  return std::ranges::find(tactics, false, &Tactic::is_vendor)->name;
}

/// The workspace holds what passes between the parts, and then their own workspace.
class UnfusedKernel final : public Kernel {
 public:
  UnfusedKernel(const Step& step, const UnfusedForm& form,
                std::vector<std::unique_ptr<Kernel>> kernels)
      : step_(step), form_(form), kernels_(std::move(kernels)) {
    weights = kernels_.front()->weights;
  }

  size_t workspace_bytes(const SymbolValues& symbols) const override {
    size_t own = 0;
    for (const auto& kernel : kernels_) own = std::max(own, kernel->workspace_bytes(symbols));
    return temporary_bytes_before(form_.temporary_bytes.end(), symbols) + own;
  }

  size_t worker_bytes(const SymbolValues& symbols) const override {
    size_t most = 0;
    for (const auto& kernel : kernels_) most = std::max(most, kernel->worker_bytes(symbols));
    return most;
  }

  Launch bind(const Binding& binding) const override {
    std::vector<Launch> launches;
    for (size_t i = 0; i < kernels_.size(); ++i) {
      const Step& part = form_.parts[i];
      if (part.problem_size(binding.symbols) == 0) continue;
      // Links are timed as the steps that they are, which take their rows in alternating order.
      const int number = step_.as<FusedDesc>() ? static_cast<int>(i) : binding.step_number;
      Binding own{binding.symbols, binding.queue, number};
      for (const Operand& input : part.inputs) own.inputs.push_back(source_of(input, binding));
      for (const Operand& output : part.outputs) own.outputs.push_back(target_of(output, binding));
      own.workspace = offset_by(
          binding.workspace, temporary_bytes_before(form_.temporary_bytes.end(), binding.symbols));
      own.worker_memory = binding.worker_memory;
      own.weights = i == 0 ? binding.weights : kernels_[i]->weights.memory.get();
      own.next_weights = binding.next_weights;
      launches.push_back(kernels_[i]->bind(own));
    }
    return [launches] {
      for (const Launch& launch : launches) launch();
    };
  }

  std::vector<PackedWeights> all_weights() const override {
    std::vector<PackedWeights> all;
    for (const auto& kernel : kernels_) {
      std::ranges::copy(kernel->all_weights(), std::back_inserter(all));
    }
    return all;
  }

 private:
  int64_t temporary_bytes_before(std::map<int, Dim>::const_iterator end,
                                 const SymbolValues& symbols) const {
    int64_t bytes = 0;
    for (auto entry = form_.temporary_bytes.begin(); entry != end; ++entry) {
      bytes = checked_add(bytes, round_up(entry->second.evaluate(symbols), buffer_alignment));
    }
    return bytes;
  }

  /// The operand's address, if one of the fused step's `operands` lies in the same buffer.
  static std::optional<void*> beside(const Operand& operand, const std::vector<Operand>& operands,
                                     const std::vector<void*>& addresses, const Binding& binding) {
    const auto known = std::ranges::find(operands, operand.buffer, &Operand::buffer);
    if (known == operands.end()) return std::nullopt;
    const int64_t distance = binding(operand.offset) - binding(known->offset);
    return offset_by(addresses[known - operands.begin()],
                     distance * static_cast<int64_t>(element_bytes(operand.type)));
  }

  void* target_of(const Operand& operand, const Binding& binding) const {
    if (const auto address = beside(operand, step_.outputs, binding.outputs, binding)) {
      return *address;
    }
    const int64_t start =
        temporary_bytes_before(form_.temporary_bytes.find(operand.buffer), binding.symbols);
    return offset_by(
        binding.workspace,
        start + binding(operand.offset) * static_cast<int64_t>(element_bytes(operand.type)));
  }

  void* source_of(const Operand& operand, const Binding& binding) const {
    const auto address = beside(operand, step_.inputs, binding.inputs, binding);
    return address ? *address : target_of(operand, binding);
  }

  const Step& step_;
  const UnfusedForm& form_;
  std::vector<std::unique_ptr<Kernel>> kernels_;
};

}  // namespace

bool is_unfused(std::string_view tactic) {
  return tactic.starts_with(unfused_prefix) && tactic.ends_with(')');
}

std::vector<Tactic> with_unfused_tactics(std::vector<Tactic> own, const Backend& backend,
                                         const Step& step, const SymbolValues& symbols) {
  if (!step.unfused) return own;
  Tactic baseline = own.back();
  if (own.size() > 1) {
    own.pop_back();
  } else {
    baseline.is_shortlisted = false;
  }
  // The shortlist gets the best of Ingot's own, and the best of the vendors'.
  bool has_room[] = {step.unfused->is_close_rival, step.unfused->is_close_rival};
  for (Tactic tactic : tactics_of_main_part(backend, *step.unfused, symbols)) {
    tactic.name = text("{}{})", unfused_prefix, tactic.name);
    if (std::ranges::count(own, tactic.name, &Tactic::name) > 0) continue;
    tactic.is_shortlisted =
        tactic.is_shortlisted && std::exchange(has_room[tactic.is_vendor], false);
    own.push_back(tactic);
  }
  own.push_back(baseline);
  return own;
}

std::vector<KernelRequest> with_parts_requested(std::span<const KernelRequest> requests,
                                                const Backend& backend) {
  std::vector<KernelRequest> all;
  for (const KernelRequest& request : requests) {
    if (request.tactic == apart_tactic) continue;
    if (!request.step->unfused || !is_unfused(request.tactic)) {
      all.push_back(request);
      continue;
    }
    for (const Step& part : request.step->unfused->parts) {
      all.push_back({&part, tactic_for_part(backend, part, request.tactic)});
    }
  }
  return all;
}

std::unique_ptr<Kernel> make_unfused_kernel(Backend& backend, const Step& step,
                                            const std::string& tactic, WeightPool& weights) {
  if (!step.unfused) fail("{}: it has no unfused form", step.origins.front());
  std::vector<std::unique_ptr<Kernel>> kernels;
  for (const Step& part : step.unfused->parts) {
    // A layer comes first, and has the fused step's weights.
    WeightPool& pool = kernels.empty() ? weights : weights.of_link(kernels.size());
    kernels.push_back(backend.create_kernel(part, tactic_for_part(backend, part, tactic), pool));
  }
  return std::make_unique<UnfusedKernel>(step, *step.unfused, std::move(kernels));
}

std::unique_ptr<Kernel> make_apart_kernel(Backend& backend, const Step& fused,
                                          std::span<const std::string> tactics) {
  const UnfusedForm& form = fused.get<FusedDesc>().separate;
  std::vector<std::unique_ptr<Kernel>> kernels;
  for (const Step& link : form.parts) {
    WeightPool weights;
    kernels.push_back(backend.create_kernel(link, tactics[kernels.size()], weights));
  }
  return std::make_unique<UnfusedKernel>(fused, form, std::move(kernels));
}

}  // namespace ingot
