#include "cuda/backend.h"

#include <algorithm>
#include <set>
#include <utility>

#include "cuda/attention/attention.h"
#include "cuda/device/copies.h"
#include "cuda/device/timer.h"
#include "cuda/gemm/conv.h"
#include "cuda/kernel.h"
#include "cuda/ops/draw_token.h"
#include "ops/math/elementwise.h"
#include "ops/math/matrix.h"
#include "ops/math/reduction.h"
#include "ops/nn/attention.h"
#include "ops/tensor/gather.h"
#include "plan/lower/quantized/quantized.h"
#include "plan/steps/conv.h"
#include "plan/steps/fused.h"
#include "plan/tune/unfused_tactics.h"

namespace ingot::cuda {
namespace {

/// Integer division by zero must be an error, which a step of its own raises.
bool may_divide_by_zero(const Node& node, ScalarOp op) {
  const bool divides = op == ScalarOp::div || op == ScalarOp::mod || op == ScalarOp::fmod;
  return divides && node.inputs[1]->known_scalar().value_or(0) == 0;
}

bool computes_with_fp8(const Node& node) {
  const bool widens = applies(&node, ScalarOp::cast) && !is_sub_byte_or_fp8(node.output()->type) &&
                      node.inputs[0]->type == DataType::float8_e4m3fn;
  return widens || applies(&node, ScalarOp::saturate) || is_8_bit_layer(&node);
}

class GpuBackend final : public Backend {
 public:
  explicit GpuBackend(const BackendOptions& options) : options_(options) {
    std::optional<Architecture> wanted;
    if (!options.arch.empty()) wanted = Architecture::named(options.arch);
    try {
      Gpu gpu(options.gpu_number ? *options.gpu_number : current_gpu());
      if (wanted && gpu.target.arch != wanted->arch) {
        fail("the {} is sm_{}, not sm_{}", gpu.name, gpu.target.arch, wanted->arch);
      }
      target_ = gpu.target;
      gpu_ = std::move(gpu);
    } catch (const Error& error) {
      obstacle_ = text("no GPU can be used: {}", error.what());
      if (!wanted) throw Error(obstacle_);
      target_ = {*wanted};
    }
    target_.activation_type = options.activation_type;
    target_.allows_tf32 = options.allows_tf32;
    target_.allows_winograd = options.allows_winograd;
    fp32_target_ = tf32_target_ = target_;
    fp32_target_.activation_type = tf32_target_.activation_type = DataType::float32;
    fp32_target_.allows_tf32 = false;
    tf32_target_.allows_tf32 = coarsest_type() != DataType::float32;
    if (options.needs_compiler) compiler_ = compiler_version(target_.arch);
  }

  std::string device() const override {
    return text("cuda:{}", gpu_ ? gpu_->number : options_.gpu_number.value_or(0));
  }
  std::string target() const override { return text("sm_{}", target_.arch); }
  std::string hardware() const override {
    if (!gpu_) return target();
    return target_.runs_as_ptx() ? text("{} as {}", gpu_->name, target()) : gpu_->name;
  }
  std::string compiler() const override { return compiler_; }
  std::string obstacle() const override { return obstacle_; }
  bool uses_host_memory() const override { return false; }

  DataType storage_type(DataType type, bool is_activation) const override {
    return type == DataType::float32 && is_activation ? target_.activation_type : type;
  }

  DataType coarsest_type() const override {
    return target_.allows_tf32 ? DataType::float16 : target_.activation_type;
  }

  bool handles(const Node& node) const override {
    if (node.inputs.empty() || (has_sub_byte_or_fp8_type(node) && !computes_with_fp8(node)))
      return false;
    if (node.as<Pool>() && is_8_bit(node.output()->type)) return true;
    if (is_8_bit_layer(&node)) return true;
    const Value& x = *node.inputs[0];
    if (const auto* elementwise = node.as<Elementwise>()) {
      const ScalarOp op = elementwise->function.op;
      return is_floating(x.type) || (op != ScalarOp::pow && !may_divide_by_zero(node, op));
    }
    if (node.as<Gather>() || node.as<GatherElements>() || node.as<GatherNd>() ||
        node.as<CumSum>()) {
      return true;
    }
    if (node.as<Attention>() && !has_attention_kernels(node, target_for(node.origin))) return false;
    return is_floating(x.type) && x.type != DataType::float64;
  }

  bool has_tactics_for(std::type_index key) const override {
    return std::ranges::count(Registered<TacticFamily>::all(), key, &TacticFamily::key) > 0;
  }
  bool repacks_input(const ConvDesc& conv, const Origin& origin) const override {
    return needs_repacking(conv, target_for(origin));
  }
  bool convolves_volumes() const override { return true; }
  bool takes_block_weights() const override { return true; }
  bool multiplies_integers() const override { return true; }
  bool runs_in_8_bits(const ConvDesc& conv, DataType input) const override {
    const bool is_dense = conv.groups == 1 && conv.channels % 16 == 0;
    return conv.padding == 0 && (is_dense || conv.is_depthwise()) &&
           (input != DataType::float8_e4m3fn || target_.has_fp8());
  }
  bool quantizes_outputs() const override { return true; }
  bool generates_kernels() const override { return true; }
  bool overlaps_steps() const override { return target_.has_dependent_launch(); }
  Ints typical_batches() const override { return {1, 8, 64}; }

  std::vector<Tactic> tactics(const Step& step, const SymbolValues& symbols) const override {
    std::vector<Tactic> tactics;
    for (const Candidate& candidate : candidates(step, symbols))
      tactics.push_back(candidate.tactic);
    if (step.as<FusedDesc>()) tactics.push_back({std::string(apart_tactic)});
    return with_unfused_tactics(std::move(tactics), *this, step, symbols);
  }

  CodeStore compile(std::span<const KernelRequest> requests,
                    const ProgressHandler& progress) override {
    std::vector<KernelSource> sources{Copier::kernel_source()};
    for (const KernelRequest& request : with_parts_requested(requests, *this)) {
      const std::unique_ptr<GpuKernel> kernel = describe(*request.step, request.tactic);
      sources.insert(sources.end(), kernel->sources.begin(), kernel->sources.end());
    }
    compile_kernels(sources, target_, options_.cache, progress, code_);
    CodeStore needed;
    for (const KernelSource& source : sources) needed.emplace(*code_.find(source.name()));
    return needed;
  }

  void add_code(const CodeStore& code) override {
    for (const auto& entry : code) {
      if (code_.insert(entry).second) stored_names_.insert(entry.first);
    }
  }

  std::unique_ptr<Kernel> create_kernel(const Step& step, const std::string& tactic,
                                        WeightPool& weights) override {
    if (is_unfused(tactic)) return make_unfused_kernel(*this, step, tactic, weights);
    std::unique_ptr<GpuKernel> kernel = describe(step, tactic);
    for (const KernelSource& source : kernel->sources) {
      kernel->functions.push_back(function_of(source));
    }
    if (!copy_kernel_) copy_kernel_ = function_of(Copier::kernel_source());
    if (const auto packing = kernel->packing()) {
      kernel->weights = weights.get(packing->name, [&] { return upload(packing->pack()); });
    }
    return kernel;
  }

  double measure(const Kernel& kernel, Binding binding, size_t model_weight_bytes) override {
    return timer_.milliseconds(kernel, std::move(binding), model_weight_bytes);
  }

  void end_build() override {
    timer_ = {};
    code_.clear();
    stored_names_.clear();
    functions_.clear();
    upload_queue_.reset();
  }

  Memory allocate(size_t bytes) override {
    const Gpu::Scope scope(gpu());  // The caller's allocator serves the current GPU.
    return allocator ? allocator(bytes) : gpu().allocate(bytes);
  }
  bool shares_host_memory() const override { return target_.shares_host_memory && !allocator; }
  Memory allocate_shared(size_t bytes) override { return gpu().allocate_mapped(bytes); }
  std::unique_ptr<Queue> create_queue() override {
    return std::make_unique<GpuQueue>(gpu(), copy_kernel_);
  }
  std::unique_ptr<DeviceSampler> create_sampler(Queue& queue, DataType type) override {
    if (!fits_in_float(type)) return nullptr;
    const KernelSource source = draw_token_source(type);
    // Several threads may be here, and the build's store of code is gone.
    CodeStore code;
    DiskCache cache = options_.cache;
    compile_kernels({source}, target_, cache, {}, code);
    return make_sampler(dynamic_cast<GpuQueue&>(queue),
                        gpu().load_function(code.at(source.name()), source.entry));
  }
  void check_device_address(const void* address, size_t bytes) const override {
    gpu().check_address(address, bytes);
  }

 private:
  const Gpu& gpu() const {
    if (!gpu_) throw Error(obstacle_);
    return *gpu_;
  }

  const Target& target_for(const Origin& origin) const {
    if (!origin.reads_fp32()) return target_;
    return origin.exemption == Exemption::fp32 ? fp32_target_ : tf32_target_;
  }

  Candidates candidates(const Step& step, const SymbolValues& symbols) const {
    Candidates all;
    const Target& target = target_for(step.origins.front());
    const bool uses_vendors = gpu_ && options_.uses_vendor_libraries && !target_.runs_as_ptx() &&
                              (!step.as<ConvDesc>() || step.conv().block_weights == nullptr);
    for (const TacticFamily& family : Registered<TacticFamily>::all()) {
      if (family.key != step.desc->table_key() || (family.is_vendor && !uses_vendors)) continue;
      std::ranges::move(family.candidates({step, target, symbols}), std::back_inserter(all));
    }
    std::ranges::stable_sort(all, {}, &Candidate::estimated_cost);
    return all;
  }

  std::unique_ptr<GpuKernel> describe(const Step& step, const std::string& tactic) const {
    for (const Candidate& candidate : candidates(step, step.any_sizes())) {
      if (candidate.tactic.name == tactic) return candidate.make();
    }
    fail("{}: there is no tactic {} for it", step.origins.front(), in_quotes(tactic));
  }

  std::shared_ptr<CUfunc_st> function_of(const KernelSource& source) {
    auto& function = functions_[source.name() + source.entry];
    if (!function) function = load_function(source);
    return function;
  }

  /// An engine's machine code may come from a later toolkit than the driver knows.
  std::shared_ptr<CUfunc_st> load_function(const KernelSource& source) {
    const auto compile_and_load = [&] {
      compile_kernels({source}, target_, options_.cache, {}, code_);
      return gpu().load_function(code_.at(source.name()), source.entry);
    };
    try {
      return compile_and_load();
    } catch (const Error& error) {
      if (stored_names_.erase(source.name()) == 0) throw;
      if (!std::exchange(has_refused_stored_code_, true)) {
        log(LogLevel::warning, "{}. The engine's kernels are compiled again with {}", error.what(),
            compiler_version(target_.arch));
      }
    }
    code_.erase(source.name());
    return compile_and_load();
  }

  PackedWeights upload(const Tensor& packed) {
    if (!upload_queue_) upload_queue_ = create_queue();
    PackedWeights weights{allocate(packed.byte_count()), packed.byte_count()};
    upload_queue_->upload(weights.memory.get(), packed.data(), weights.bytes);
    return weights;
  }

  BackendOptions options_;
  std::optional<Gpu> gpu_;
  std::string obstacle_;
  std::string compiler_;
  Target target_;
  /// For the nodes that are exempt from the engine's precision.
  Target tf32_target_;
  Target fp32_target_;
  CodeStore code_;
  /// Of the code that came from an engine file.
  std::set<std::string> stored_names_;
  bool has_refused_stored_code_ = false;
  std::map<std::string, std::shared_ptr<CUfunc_st>> functions_;
  std::shared_ptr<CUfunc_st> copy_kernel_;
  std::unique_ptr<Queue> upload_queue_;
  KernelTimer timer_;
};

}  // namespace

std::shared_ptr<Backend> make_backend(const BackendOptions& options) {
  return std::make_shared<GpuBackend>(options);
}

}  // namespace ingot::cuda
