#include "cpu/backend.h"

#include <algorithm>

#include "cpu/bf16/bfloat_conv.h"
#include "cpu/conv/chain.h"
#include "cpu/conv/conv_input.h"
#include "cpu/device/host.h"
#include "cpu/device/queue.h"
#include "cpu/int8/integer.h"
#include "cpu/tactics.h"
#include "ops/math/elementwise.h"
#include "ops/tensor/gather.h"
#include "os/os.h"
#include "plan/lower/quantized/encoding.h"
#include "plan/steps/conv.h"
#include "plan/tune/unfused_tactics.h"

namespace ingot::cpu {
namespace {

bool is_float_or_bool(DataType type) { return fits_in_float(type) || type == DataType::boolean; }

/// Rounding to FP32 keeps the order of any integer and one that FP32 holds exactly.
bool compares_with_small_integers(const Node& node) {
  constexpr ScalarOp comparisons[] = {ScalarOp::equal, ScalarOp::greater, ScalarOp::greater_equal,
                                      ScalarOp::less, ScalarOp::less_equal};
  const auto is_small = [](const Value* value) {
    if (is_floating(value->type)) return false;
    if (element_bytes(value->type) <= 2) return true;
    return value->constant && std::ranges::all_of(integers_of(*value->constant), [&](int64_t x) {
             return x < (1 << 24) && x > (is_unsigned(value->type) ? -1 : -(1 << 24));
           });
  };
  return std::ranges::count(comparisons, node.as<Elementwise>()->function.op) > 0 &&
         std::ranges::any_of(node.inputs, is_small);
}

class CpuBackend : public Backend {
 public:
  CpuBackend(int threads, Isa isa, bool allows_bfloat = false, bool allows_winograd = true)
      : isa_(isa),
        pool_(threads),
        machine_{kernels_for(isa), pool_, allows_bfloat, isa, allows_winograd} {}

  std::string device() const override { return "cpu"; }
  std::string target() const override { return to_string(isa_); }
  std::string hardware() const override {
    static const std::string name = os::processor_name();
    return text("{}, {}, {} threads", name, isa_, pool_.size());
  }
  bool uses_host_memory() const override { return true; }
  int threads() const override { return pool_.size(); }

  DataType storage_type(DataType type, bool /*is_activation*/) const override {
    return fits_in_float(type) ? DataType::float32 : type;
  }

  DataType coarsest_type() const override {
    return machine_.allows_bfloat ? DataType::bfloat16 : DataType::float32;
  }

  bool handles(const Node& node) const override {
    if (node.as<Gather>() || node.as<GatherElements>() || node.as<GatherNd>()) return true;
    if (has_sub_byte_or_fp8_type(node)) return false;
    const DataType result = node.output()->type;
    if (applies(&node, ScalarOp::saturate)) return true;
    if (node.as<Pool>() && is_8_bit(result)) return true;
    if (!node.as<Elementwise>()) return fits_in_float(result);
    if (compares_with_small_integers(node)) return true;
    if (applies(&node, ScalarOp::cast)) {
      return is_float_or_bool(result) && node.inputs[0]->type != DataType::float64;
    }
    return is_float_or_bool(result) &&
           std::ranges::all_of(node.inputs, is_float_or_bool, &ValueInfo::type);
  }

  bool has_tactics_for(std::type_index key) const override {
    return std::ranges::count(Registered<TacticFamily>::all(), key, &TacticFamily::key) > 0;
  }
  bool repacks_input(const ConvDesc& conv, const Origin& /*origin*/) const override {
    return merges_taps(conv);
  }
  bool runs_in_8_bits(const ConvDesc& /*conv*/, DataType input) const override {
    return input == DataType::uint8;
  }
  bool needs_unsigned_activations() const override { return true; }
  bool prefers_bounded_pairs() const override {
    return integer_kernels_within(isa_).front()->saturates;
  }
  bool needs_aligned_rows() const override { return false; }
  bool can_lead_in_chain(const Step& layer) const override {
    return cpu::can_lead_in_chain({machine_, layer});
  }
  bool takes_bfloat(const Step& step, const Operand& operand) const override {
    return cpu::takes_bfloat({machine_, step}, operand);
  }
  Ints typical_batches() const override { return {1, 8}; }

  std::vector<Tactic> tactics(const Step& step, const SymbolValues& symbols) const override {
    return with_unfused_tactics(family_of({machine_, step}).tactics({machine_, step}, symbols),
                                *this, step, symbols);
  }

  std::unique_ptr<Kernel> create_kernel(const Step& step, const std::string& tactic,
                                        WeightPool& weights) override {
    if (is_unfused(tactic)) return make_unfused_kernel(*this, step, tactic, weights);
    return family_of({machine_, step}).make({machine_, step}, tactic, weights);
  }

  double measure(const Kernel& kernel, Binding binding, size_t model_weight_bytes) override {
    // A model with more weights than this finds few of them in the last-level cache.
    static const size_t cached_weight_bytes = os::last_level_cache_bytes() / 2;
    constexpr int least_runs = 4;
    constexpr int most_runs = 40;
    constexpr double enough_milliseconds = 25;
    const Launch launch = kernel.bind(binding);
    double best = binding.queue.milliseconds_of(launch);
    double spent = 0;
    for (int run = 0; run < least_runs || (run < most_runs && spent < enough_milliseconds); ++run) {
      for (const PackedWeights& weights : kernel.all_weights()) {
        if (model_weight_bytes > cached_weight_bytes) {
          evict_from_caches(weights.memory.get(), weights.bytes);
        }
      }
      const double time = binding.queue.milliseconds_of(launch);
      best = run == 0 ? time : std::min(best, time);
      spent += time;
    }
    return best;
  }

  Memory allocate(size_t bytes) override {
    return allocator ? allocator(bytes) : allocate_memory(bytes);
  }
  std::unique_ptr<Queue> create_queue() override { return std::make_unique<ImmediateQueue>(); }
  void check_device_address(const void* /*address*/, size_t /*bytes*/) const override {
    fail("it is in a GPU's memory, but the engine runs on the CPU");
  }

 private:
  Isa isa_;
  ThreadPool pool_;
  Machine machine_;
};

class ReferenceBackend final : public CpuBackend {
 public:
  ReferenceBackend() : CpuBackend(1, Isa::portable) {}

  std::string target() const override { return "reference"; }
  bool has_kernels() const override { return false; }
  bool handles(const Node& /*node*/) const override { return false; }
};

}  // namespace

std::shared_ptr<Backend> make_reference_backend() { return std::make_shared<ReferenceBackend>(); }

std::shared_ptr<Backend> make_backend(int threads, bool allows_winograd) {
  return std::make_shared<CpuBackend>(threads, widest_allowed_isa(), false, allows_winograd);
}

std::shared_ptr<Backend> make_bfloat_backend(int threads, bool allows_winograd) {
  if (widest_allowed_isa() != Isa::avx512 || !has_bfloat_products()) return nullptr;
  return std::make_shared<CpuBackend>(threads, Isa::avx512, true, allows_winograd);
}

std::shared_ptr<Backend> make_backend(int threads, Isa isa) {
  return std::make_shared<CpuBackend>(threads, isa);
}

}  // namespace ingot::cpu
