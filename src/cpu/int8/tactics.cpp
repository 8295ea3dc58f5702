#include "cpu/tactics.h"

#include "core/text.h"
#include "cpu/device/host.h"
#include "cpu/int8/integer.h"
#include "cpu/int8/saturation.h"
#include "os/os.h"
#include "plan/lower/quantized/encoding.h"
#include "plan/steps/conv.h"
#include "plan/steps/pool.h"

namespace ingot::cpu {

std::vector<const IntegerKernels*> integer_kernels_within([[maybe_unused]] Isa isa) {
  std::vector<const IntegerKernels*> tables;
#if defined(__x86_64__)
  const bool is_capped_at_avx2 = os::environment("INGOT_CPU_ISA") == to_string(Isa::avx2);
  if (isa == Isa::avx512 && __builtin_cpu_supports("avx512vnni") &&
      __builtin_cpu_supports("avx512bw")) {
    if (has_amx()) tables = {&avx512_vnni::amx_kernels, &avx512_vnni::amx_in_place_kernels};
    tables.push_back(&avx512_vnni::integer_kernels);
    return tables;
  }
  if (isa != Isa::portable) {
    if (has_avx_vnni() && !is_capped_at_avx2) tables.push_back(&avx_vnni::integer_kernels);
    // Zen 1 and 2 have one integer multiplier, and three adders.
    const bool is_short_of_multipliers = __builtin_cpu_is("amdfam17h");
    if (is_short_of_multipliers) tables.push_back(&avx2::paired_kernels);
    tables.push_back(&avx2::byte_kernels);
    tables.push_back(&avx2::integer_kernels);
    if (!is_short_of_multipliers) tables.push_back(&avx2::paired_kernels);
    return tables;
  }
#elif defined(__aarch64__)
  if (isa == Isa::neon && os::has_dot_products()) return {&neon_dot::integer_kernels};
#endif
  return {&portable::integer_kernels};
}

bool is_integer_step(const Step& step) {
  return (step.as<ConvDesc>() || step.as<PoolDesc>()) && is_8_bit(step.inputs[0].type);
}

namespace {

/// A tactic is named for its instruction set.
std::vector<Tactic> integer_tactics(const StepContext& context, const SymbolValues& symbols) {
  const Step& step = context.step;
  if (!is_integer_step(step)) return {};
  const auto* conv = step.as<ConvDesc>();
  std::vector<Tactic> tactics;
  bool prefers_vectors = false;
  std::optional<int64_t> byte_place;
  for (const IntegerKernels* table : integer_kernels_within(context.isa)) {
    const bool is_paired = std::string_view(table->name).ends_with("paired");
    if (table->saturates) {
      if (conv != nullptr && !conv->is_depthwise()) byte_place = std::ssize(tactics);
      continue;
    }
    if (table->matrix_side != 0 || is_paired) {
      if (conv == nullptr || conv->is_depthwise()) continue;
      if (!is_paired && !table->gathers_windows && conv->taps() == 1) continue;
      // AMX would multiply mostly padding, and pairing would not earn its corrections.
      prefers_vectors |= tactics.empty() && (conv->taps() * conv->group_channels() < 48 ||
                                             step.outputs[0].shape[0].evaluate(symbols) < 4);
    }
    const bool is_best_of_kind =
        tactics.empty() || table->channels_per_word == 4 || tactics[0].name.ends_with("paired");
    tactics.push_back({.name = table->name, .is_shortlisted = is_best_of_kind});
  }
  if (byte_place) {
    // It loses to VNNI, and where many weights need cutting. It is then listed, but not
    // shortlisted.
    const bool can_win =
        !std::string_view(tactics[0].name).ends_with("vnni") && rarely_saturates(*conv);
    const auto place = tactics.begin() + std::max<int64_t>(*byte_place, can_win ? 0 : 1);
    tactics.insert(place, {.name = "avx2_bytes", .is_shortlisted = can_win});
  }
  if (tactics.size() > 1 && tactics[1].name == "amx_in_place") {
    // It spends a whole matrix of 16 rows on a short line.
    if (sweep_of(conv->axes[1], symbols).output >= 12) std::swap(tactics[0], tactics[1]);
  }
  if (prefers_vectors) {
    tactics.insert(tactics.begin(), tactics.back());
    tactics.back().is_shortlisted = false;
  }
  return tactics;
}

std::unique_ptr<Kernel> make_integer_kernel(const StepContext& context, const std::string& tactic,
                                            WeightPool& weights) {
  for (const IntegerKernels* table : integer_kernels_within(context.isa)) {
    if (table->name != tactic) continue;
    const auto* conv = context.step.as<ConvDesc>();
    if (conv == nullptr) return make_integer_pool({context, *table});
    if (conv->is_depthwise()) return make_integer_depthwise({context, *table}, weights);
    return make_integer_conv({context, *table}, weights);
  }
  fail("there is no tactic called {}", in_quotes(tactic));
}

const Registered<TacticFamily> int8_tactics{
    tactics_for<ConvDesc>(integer_tactics, make_integer_kernel),
    tactics_for<PoolDesc>(integer_tactics, make_integer_kernel)};

}  // namespace
}  // namespace ingot::cpu
