#include "cpu/conv/chain.h"

#include <algorithm>
#include <deque>

#include "cpu/bf16/bfloat_conv.h"
#include "cpu/conv/conv_input.h"
#include "cpu/conv/conv_tactics.h"
#include "cpu/device/host.h"
#include "cpu/elementwise/epilogue.h"
#include "cpu/tactics.h"
#include "plan/lower/chains.h"
#include "plan/steps/conv.h"

namespace ingot::cpu {
namespace {

/// Ahead of the tactic that the links take where they can.
constexpr std::string_view apart = "apart_";
/// Ahead of the fused tactics whose GEMMs are in BF16.
constexpr std::string_view bfloat = "bf16_";

/// Runs parts of a chain one after the other. What passes between them is in the workspace.
class PartsInTurn final : public Kernel {
 public:
  /// `make` gets a copy of the step that lives as long as its kernel.
  template <class Maker>
  void add(Step step, const Maker& make) {
    Part& part = parts_.emplace_back(Part{std::move(step), nullptr});
    part.kernel = make(part.step);
  }

  size_t workspace_bytes(const SymbolValues& symbols) const override {
    return Layout(*this, symbols).whole.bytes();
  }

  size_t worker_bytes(const SymbolValues& symbols) const override {
    size_t most = 0;
    for (const Part& part : parts_) most = std::max(most, part.kernel->worker_bytes(symbols));
    return most;
  }

  Launch bind(const Binding& binding) const override {
    const Layout layout(*this, binding.symbols);
    std::vector<Launch> launches;
    size_t first_input = 1;
    for (size_t i = 0; i < parts_.size(); ++i) {
      Binding own = binding_for_part(binding, parts_[i].step, first_input);
      first_input += parts_[i].step.inputs.size() - 1;
      if (i > 0) own.inputs[0] = layout.results[i - 1].in(Workspace::of(binding));
      if (i + 1 < parts_.size()) own.outputs[0] = layout.results[i].in(Workspace::of(binding));
      own.workspace = layout.scratch.in(Workspace::of(binding));
      own.weights = parts_[i].kernel->weights.memory.get();
      launches.push_back(parts_[i].kernel->bind(own));
    }
    return [launches] {
      for (const Launch& launch : launches) launch();
    };
  }

  std::vector<PackedWeights> all_weights() const override {
    std::vector<PackedWeights> all;
    for (const Part& part : parts_) {
      std::ranges::copy(part.kernel->all_weights(), std::back_inserter(all));
    }
    return all;
  }

 private:
  struct Part {
    Step step;
    std::unique_ptr<Kernel> kernel;
  };

  struct Layout {
    Layout(const PartsInTurn& owner, const SymbolValues& symbols) {
      size_t scratch_bytes = 0;
      for (const Part& part : owner.parts_) {
        if (&part != &owner.parts_.back())
          results.push_back(whole.add(part.step.problem_size(symbols)));
        scratch_bytes = std::max(scratch_bytes, part.kernel->workspace_bytes(symbols));
      }
      scratch = whole.add<char>(static_cast<int64_t>(scratch_bytes));
    }

    WorkspaceLayout whole;
    std::vector<Region<float>> results;
    Region<char> scratch;
  };

  std::deque<Part> parts_;
};

/// The link that takes the longest, as a rule.
const Step& widest_gemm(std::span<const Step> links) {
  return links.back().conv().is_depthwise() ? links.front() : links.back();
}

}  // namespace

Binding binding_for_part(const Binding& chain, const Step& part, size_t first_input) {
  Binding binding = chain;
  binding.inputs.resize(part.inputs.size());
  std::ranges::copy(std::span(chain.inputs).subspan(first_input, part.inputs.size() - 1),
                    binding.inputs.begin() + 1);
  return binding;
}

bool can_lead_in_chain(const StepContext& context) {
  // A deeper GEMM gains too little, and would need its weights in blocks.
  constexpr int64_t most_channels = 512;
  const ConvDesc& conv = context.step.conv();
  const bool is_shallow = conv.groups == 1 && conv.channels <= most_channels &&
                          (conv.is_pointwise() || merges_taps(conv));
  return (conv.is_depthwise() || is_shallow) && element_bytes(context.step.inputs[0].type) > 1 &&
         context.step.outputs[0].type == DataType::float32 && Epilogue(context).is_plain();
}

namespace {

std::vector<Tactic> chain_tactics(const StepContext& context, const SymbolValues& symbols) {
  const std::span<const Step> links = layers_of(context.step);
  std::vector<Tactic> tactics{{"bands"}};
  if (!links[0].conv().is_depthwise()) {
    const ConvDesc& depthwise = links[1].conv();
    const int64_t lines =
        links[1].inputs[0].shape[0].evaluate(symbols) * depthwise.axes[0].output.evaluate(symbols);
    // Bands repeat their borders, which pays sooner where they save a further pass.
    const int64_t least_lines = (links.size() == 3 ? 1 : 3) * depthwise.axes[0].kernel;
    const bool has_tall_bands = lines >= least_lines * context.pool.size();
    tactics.insert(has_tall_bands ? tactics.end() : tactics.begin(), {"slices"});
  }
  if (multiplies_in_bfloat({context, widest_gemm(links)})) {
    std::vector<Tactic> narrow = tactics;
    for (Tactic& tactic : narrow) tactic.name.insert(0, bfloat);
    tactics = has_amx() ? joined(tactics, narrow) : joined(narrow, tactics);
  }
  for (Tactic tactic : conv_tactics({context, widest_gemm(links)}, symbols)) {
    tactic.name.insert(0, apart);
    tactics.push_back(tactic);
  }
  return tactics;
}

std::unique_ptr<Kernel> make_chain(const StepContext& context, const std::string& tactic,
                                   WeightPool& weights) {
  const std::span<const Step> links = layers_of(context.step);
  const bool in_bfloat = tactic.starts_with(bfloat);
  if (tactic.ends_with("bands")) {
    return make_fused_chain(context, ChainSplit::bands, in_bfloat, weights);
  }
  auto parts = std::make_unique<PartsInTurn>();
  const bool is_apart = tactic.starts_with(apart);
  if (!is_apart) {
    parts->add(chain_of(links.first(2)), [&](const Step& step) {
      return make_fused_chain({context, step}, ChainSplit::slices, in_bfloat, weights);
    });
  }
  const std::string after_slices = in_bfloat ? "bf16_blocks" : "direct";
  const std::string wanted = is_apart ? tactic.substr(apart.size()) : after_slices;
  for (size_t i = is_apart ? 0 : 2; i < links.size(); ++i) {
    parts->add(links[i], [&](const Step& step) {
      const StepContext link{context, step};
      const std::string fallback = step.conv().is_depthwise() ? "depthwise" : "direct";
      const bool is_wanted = !step.conv().is_depthwise() && has_conv_tactic(link, wanted);
      return make_conv(link, is_wanted ? wanted : fallback, weights.of_link(i));
    });
  }
  return parts;
}

const Registered<TacticFamily> registered_chain_tactics{
    tactics_for<ChainDesc>(chain_tactics, make_chain)};

}  // namespace
}  // namespace ingot::cpu
