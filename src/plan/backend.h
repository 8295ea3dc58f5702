// What a back end provides.
#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <span>

#include "core/tensors.h"
#include "ingot/allocator.h"
#include "ingot/error.h"
#include "ingot/interrupt.h"
#include "ingot/progress.h"
#include "plan/device_sampler.h"
#include "plan/schedule/step.h"

namespace ingot {

struct ConvDesc;

/// Memory on the back end's device, aligned to `buffer_alignment`.
using Memory = std::shared_ptr<void>;
constexpr int64_t buffer_alignment = 256;

inline void* offset_by(void* address, int64_t bytes) { return static_cast<char*>(address) + bytes; }

/// Runs or queues one step, with its sizes and addresses already worked out.
using Launch = std::function<void()>;

/// Is never empty.
struct Copy {
  void* to;
  const void* from;
  size_t bytes;
};

/// Copies from and to a caller's buffers, whose addresses may change from run to run.
struct Frame {
  std::span<const Copy> before;
  std::span<const Copy> after;
};
using FramedLaunch = std::function<void(const Frame&)>;

/// An index that lies outside an axis of `size` elements.
struct BadIndex {
  int64_t index = 0;
  int64_t size = 0;
};

/// What a step met in its inputs' values, and could not compute with.
struct StepFault {
  int step_number = 0;
  BadIndex cause;
};

/// The ordered work of one context.
class Queue {
 public:
  virtual ~Queue() = default;

  /// Later work goes to this stream, or to the queue's own, and follows all earlier work.
  virtual void use_stream(std::optional<void*> stream) = 0;
  /// Ends the use of a caller's stream, which may be destroyed from here on.
  virtual void release_stream() {}
  /// Whether the caller is recording the stream's work as a graph of its own.
  virtual bool is_being_captured() const { return false; }
  /// The stream that has the latest work, if the device has streams.
  virtual void* current_stream() { return nullptr; }
  /// The host memory may be reused, or read, as soon as these return.
  virtual void upload(void* to, const void* from, size_t bytes) = 0;
  virtual void download(void* to, const void* from, size_t bytes) = 0;
  /// As `upload`, but only this queue's later work is sure to see the bytes.
  virtual void start_upload(void* to, const void* from, size_t bytes) { upload(to, from, bytes); }
  virtual void copy_on_device(void* to, const void* from, size_t bytes) = 0;
  virtual void fill_with_zeros(void* to, size_t bytes) = 0;
  /// In any order, so none may write what another reads.
  virtual void copy_each(std::span<const Copy> copies) {
    for (const Copy& copy : copies) copy_on_device(copy.to, copy.from, copy.bytes);
  }
  /// Waits for all work. Returns one of the faults that its steps met, if they met any.
  virtual std::optional<StepFault> wait() = 0;
  /// Marks the point of a run after which no step can fault.
  virtual void mark_end_of_checks() {}
  /// Waits for the latest such mark. False means that `wait` may have a fault to tell of.
  virtual bool has_passed_checks() { return false; }
  /// The number of the first step that has had a result too large for FP16. It does not wait.
  virtual std::optional<int> overflowing_step() { return std::nullopt; }

  /// The launch, under a name that the device's profilers show.
  virtual Launch named(const std::string& /*name*/, const Launch& launch) { return launch; }
  /// Joins launches into one that is cheap to repeat. `revisions` outlives the result, and is empty
  /// or has a number for each launch, which changes whenever its sizes or addresses do.
  virtual FramedLaunch join(std::vector<Launch> launches, std::span<const int64_t> revisions) = 0;
  FramedLaunch framed(Launch launch) {
    return [this, launch = std::move(launch)](const Frame& frame) {
      copy_each(frame.before);
      launch();
      copy_each(frame.after);
    };
  }
  virtual double milliseconds_of(const Launch& launch) = 0;
  /// The time of each launch when they run in order.
  virtual std::vector<double> milliseconds_of_each(const std::vector<Launch>& launches) = 0;

  /// Any thread may call this. The next `stop_if_cancelled` then throws, once.
  void cancel() { is_cancelled_ = true; }
  void stop_if_cancelled() {
    if (is_cancelled_ && is_cancelled_.exchange(false)) throw Error("the run was cancelled");
    InterruptScope::poll();
  }

 private:
  std::atomic<bool> is_cancelled_ = false;
};

struct PackedWeights {
  Memory memory;
  size_t bytes = 0;
};

/// A LayerNorm or RMSNorm over rows, with its weights.
struct BoundNorm {
  bool is_centered;
  float epsilon;
  /// Of both lists, either of which may be null.
  DataType weight_type;
  const void* scale;
  const void* bias;
};

/// Scratch memory for each of the back end's `threads`. All steps get the same, so it stays in the
/// cache of the core that uses it. A workspace would first have to be taken from another core's.
struct WorkerMemory {
  void* first = nullptr;
  int64_t stride_bytes = 0;
};

/// The sizes and addresses of one step in one run.
struct Binding {
  const SymbolValues& symbols;
  Queue& queue;
  int step_number = 0;
  /// The address of each operand's first element.
  std::vector<void*> inputs;
  std::vector<void*> outputs;
  void* workspace = nullptr;
  WorkerMemory worker_memory;
  /// The kernel's `weights`, or a copy of them.
  void* weights = nullptr;
  /// Those of the next step that has any, which a kernel may fetch into the cache.
  PackedWeights next_weights;
  /// Whether it may run beside the launch before it; see `plan_concurrent_groups`.
  bool follows_in_group = false;
  /// Whether the concurrent group before it leaves input 0 alone, so that only the rest must wait.
  bool has_first_input_early = false;
  /// False if the launch before it writes its `weights`.
  bool may_start_early = true;
  /// For a kernel that `can_normalize`: input 0 is the input of this norm, not its result.
  std::optional<BoundNorm> input_norm;

  int64_t operator()(const Dim& size) const { return size.evaluate(symbols); }
};

/// One tactic for one step, for any sizes. It may refer to the step, which outlives it.
class Kernel {
 public:
  virtual ~Kernel() = default;

  virtual size_t workspace_bytes(const SymbolValues& /*symbols*/) const { return 0; }
  /// What it needs of `WorkerMemory` for each thread, in multiples of `buffer_alignment`.
  virtual size_t worker_bytes(const SymbolValues& /*symbols*/) const { return 0; }
  /// Whether it can run beside other such kernels, where the back end `overlaps_steps`.
  virtual bool can_run_concurrently() const { return false; }
  /// Whether it gains by `Binding::has_first_input_early`.
  virtual bool can_wait_late() const { return false; }
  /// Whether, at these sizes, it should take over the norm that gives its input 0.
  virtual bool can_normalize(const SymbolValues& /*symbols*/) const { return false; }
  /// Is never asked for an empty output.
  virtual Launch bind(const Binding& binding) const = 0;
  /// Its own, or those of the kernels that it is made of.
  virtual std::vector<PackedWeights> all_weights() const { return {weights}; }

  PackedWeights weights;
};

/// Lets the kernels of one step share weights that they pack alike, by the name of the packing.
class WeightPool {
 public:
  PackedWeights get(const std::string& packing, const std::function<PackedWeights()>& pack) {
    auto found = packed_.find(packing);
    if (found == packed_.end()) found = packed_.emplace(packing, pack()).first;
    return found->second;
  }
  /// The pool for one link of a chain.
  WeightPool& of_link(size_t link) {
    if (links_.size() <= link) links_.resize(link + 1);
    if (!links_[link]) links_[link] = std::make_unique<WeightPool>();
    return *links_[link];
  }

 private:
  std::map<std::string, PackedWeights> packed_;
  std::vector<std::unique_ptr<WeightPool>> links_;
};

struct Tactic {
  std::string name;
  /// Whether it needs a library that another machine may lack.
  bool is_vendor = false;
  /// Whether -O1 times it.
  bool is_shortlisted = true;
};

struct KernelRequest {
  const Step* step;
  std::string tactic;
};

/// Machine code, by a name that stands for its source.
using CodeStore = std::map<std::string, std::string>;

class Backend {
 public:
  virtual ~Backend() = default;

  /// "cpu" or "cuda:N".
  virtual std::string device() const = 0;
  /// What a plan is valid for, such as "avx512" or "sm_90".
  virtual std::string target() const = 0;
  /// What timings are valid for.
  virtual std::string hardware() const = 0;
  /// What makes the machine code, where a build makes any.
  virtual std::string compiler() const { return {}; }
  /// Empty, or the reason why this back end can compile but not run.
  virtual std::string obstacle() const { return {}; }
  virtual bool uses_host_memory() const = 0;
  /// Those that its kernels run on, or 0 where that is not the host's affair.
  virtual int threads() const { return 0; }

  // What lowering asks.

  /// `is_activation` is false for values that may not survive FP16, such as masks.
  virtual DataType storage_type(DataType type, bool is_activation) const = 0;
  /// A type as precise as the least precise that kernels round FP32 values to.
  virtual DataType coarsest_type() const { return DataType::float32; }
  /// False where all that computes is left to the reference kernels.
  virtual bool has_kernels() const { return true; }
  /// Whether the node has a kernel here, or can be part of a `Program`.
  virtual bool handles(const Node& node) const = 0;
  /// Whether it lists tactics under this key; see `StepDesc::Kind::table_key`.
  virtual bool has_tactics_for(std::type_index /*key*/) const { return false; }
  /// Whether the convolution copies its input anyway, and so takes any layout and type.
  virtual bool repacks_input(const ConvDesc& /*conv*/, const Origin& /*origin*/) const {
    return false;
  }
  /// Whether a `ConvDesc` may have a `depth`. If not, its planes are stacked as channels first.
  virtual bool convolves_volumes() const { return false; }
  /// Whether a `ConvDesc` may have `block_weights`.
  virtual bool takes_block_weights() const { return false; }
  /// Whether a `MatMulDesc` may have 8-bit factors.
  virtual bool multiplies_integers() const { return false; }
  /// Whether a layer, whose weights are int8 or FP8, can take an input of this 8-bit type.
  virtual bool runs_in_8_bits(const ConvDesc& conv, DataType input) const = 0;
  /// Whether integer quantised values must be uint8. If not, they take the type whose zero point is
  /// 0.
  virtual bool needs_unsigned_activations() const { return false; }
  /// Whether an INT8 layer is faster if no two weights of neighbouring channels, the first of them
  /// even, add up to more than 128 in magnitude.
  virtual bool prefers_bounded_pairs() const { return false; }
  /// Whether norms and attention take an `OutputQuantization`.
  virtual bool quantizes_outputs() const { return false; }
  /// See `vector_elements`.
  virtual bool needs_aligned_rows() const { return true; }
  /// Whether a layer can be a link of a `ChainDesc` that others follow.
  virtual bool can_lead_in_chain(const Step& /*layer*/) const { return false; }
  /// Whether one of the step's own operands, which is FP32, could as well be stored in BF16.
  virtual bool takes_bfloat(const Step& /*step*/, const Operand& /*operand*/) const {
    return false;
  }
  /// Whether kernels are written for each step, so that they compute in any type and reach their
  /// operands through any index arithmetic.
  virtual bool generates_kernels() const { return false; }
  /// Whether steps that do not depend on each other can run at once.
  virtual bool overlaps_steps() const { return false; }
  /// The batch sizes to tune for where the user names none.
  virtual Ints typical_batches() const = 0;

  // Kernels.

  /// Best first, by a cost model; the last is the baseline, and checks the others' results. The
  /// sizes change the order and the shortlist only: each tactic works at any size.
  virtual std::vector<Tactic> tactics(const Step& step, const SymbolValues& symbols) const = 0;
  /// Compiles, all at once, what `create_kernel` will need, and returns the code.
  virtual CodeStore compile(std::span<const KernelRequest> /*requests*/,
                            const ProgressHandler& /*progress*/) {
    return {};
  }
  virtual void add_code(const CodeStore& /*code*/) {}
  virtual std::unique_ptr<Kernel> create_kernel(const Step& step, const std::string& tactic,
                                                WeightPool& weights) = 0;
  /// Milliseconds for one run. `model_weight_bytes` tells how cold its weights would be.
  virtual double measure(const Kernel& kernel, Binding binding, size_t model_weight_bytes) = 0;
  /// Frees what only timing and creating kernels needed.
  virtual void end_build() {}

  // Running.

  virtual Memory allocate(size_t bytes) = 0;
  /// Whether the device is not the host, and yet works in its memory, as on a Jetson.
  virtual bool shares_host_memory() const { return false; }
  /// There, uploads to this memory and downloads from it involve the host alone.
  virtual Memory allocate_shared(size_t bytes) { return allocate(bytes); }
  virtual std::unique_ptr<Queue> create_queue() = 0;
  /// For logits of this type. Null where they are on the host anyway.
  virtual std::unique_ptr<DeviceSampler> create_sampler(Queue& /*queue*/, DataType /*type*/) {
    return nullptr;
  }
  /// Throws unless `address` is memory that kernels can read.
  virtual void check_device_address(const void* address, size_t bytes) const = 0;

  /// If set, `allocate` takes its memory from here.
  Allocator allocator;
};

}  // namespace ingot
