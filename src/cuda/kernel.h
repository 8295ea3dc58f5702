// What the families of GPU kernels have in common.
#pragma once

#include "core/registry.h"
#include "cuda/codegen/params.cuh"
#include "cuda/device/compiler.h"
#include "cuda/device/queue.h"
#include "ops/nn/window.h"
#include "plan/steps/output_quantization.h"

namespace ingot::cuda {

constexpr int64_t warp_size = 32;

/// Constructing one needs no GPU, and only writes its sources.
class GpuKernel : public Kernel {
 public:
  /// On the host, in the layout that the kernel reads, and a name for that layout.
  struct Packing {
    std::string name;
    std::function<Tensor()> pack;
  };

  explicit GpuKernel(const Step& step) : step_(step) {}
  virtual std::optional<Packing> packing() const { return std::nullopt; }

  std::vector<KernelSource> sources;
  /// One for each source, set before `bind`.
  std::vector<std::shared_ptr<CUfunc_st>> functions;

 protected:
  const Step& step_;
};

/// A tactic that a family can run for a step.
struct Candidate {
  Tactic tactic;
  /// Only the order among one step's offers matters.
  double estimated_cost;
  std::function<std::unique_ptr<GpuKernel>()> make;
};

using Candidates = std::vector<Candidate>;

/// The estimate that puts a step's baseline tactic last.
constexpr double baseline_cost = 1e30;

struct TacticRequest {
  const Step& step;
  const Target& target;
  const SymbolValues& symbols;
};

/// An offer of `K`, constructed from the step and `arguments`.
template <class K, class... Arguments>
Candidate candidate_of(const Step& step, std::string name, double cost,
                       const Arguments&... arguments) {
  return {{std::move(name)}, cost, [=, &step] { return std::make_unique<K>(step, arguments...); }};
}

/// Sorts by cost, and leaves only the first `count` on the shortlist.
Candidates shortlisted(Candidates candidates, size_t count);

/// A row of the back end's table of tactics. Each source file lists its own in a
/// `Registered<TacticFamily>`.
struct TacticFamily {
  std::type_index key;
  Candidates (*candidates)(const TacticRequest& request);
  /// Whether it needs one of NVIDIA's libraries.
  bool is_vendor = false;
};

/// `Key` is a kind of step, or the operator of a `NodeDesc`.
template <class Key>
TacticFamily tactics_for(Candidates (*candidates)(const TacticRequest&), bool is_vendor = false) {
  return {typeid(Key), candidates, is_vendor};
}

/// For a family of one tactic, whose kernel `K` is constructed from the step and has a `name`.
template <class K>
Candidates only_candidate(const TacticRequest& request) {
  return {candidate_of<K>(request.step, K::name, baseline_cost)};
}

/// Writes the `Config` that specialises a kernel.
class Config {
 public:
  Config& number(const char* name, int64_t value);
  Config& flag(const char* name, bool value);
  Config& type(const char* name, DataType type);
  Config& member(const std::string& declaration);
  /// Puts cuda/`path`.cuh ahead of the members.
  Config& include(const char* path);
  /// The whole source of cuda/`path`.cuh, with `generated` code ahead of it. The kernel's function
  /// has the file's name.
  KernelSource source(const char* path, const std::string& generated = "") const;

 private:
  std::string includes_;
  std::string members_;
};

/// The kernels' names for a type as it is stored, and as it is computed with.
const char* stored_name(DataType type);
const char* compute_type_name(DataType type);
/// How many elements, at most `most` and 16 bytes, can move at once in runs of `length`.
int64_t vector_width(const Dim& length, DataType type, int64_t most = vector_elements);

struct Grid {
  int64_t blocks;
  int64_t threads;
  int64_t shared_bytes = 0;
  int64_t cluster_size = 1;
  /// The second axis of the grid, and of a block.
  int64_t layers = 1;
  int64_t thread_rows = 1;
  /// Whether all blocks must be resident at once, because they wait for each other.
  bool is_cooperative = false;
  /// The third axis of the grid.
  int64_t splits = 1;
};

/// A kernel's arguments, each as bytes.
class Arguments {
 public:
  template <class T>
  Arguments& add(const T& value) {
    return add_bytes(static_cast<const void*>(&value), sizeof value);
  }
  /// A generated struct, all of whose members are 8 bytes wide.
  Arguments& add(const Ints& words) { return add_bytes(words.data(), 8 * words.size()); }

  std::vector<std::string> items;

 private:
  Arguments& add_bytes(const void* bytes, size_t count) {
    items.emplace_back(static_cast<const char*>(bytes), count);
    return *this;
  }
};

Launch make_launch(const Binding& binding, const std::shared_ptr<CUfunc_st>& function,
                   const Grid& grid, Arguments arguments);

/// How many blocks of this size the whole GPU can run at once. `grid.blocks` is ignored.
int64_t count_resident_blocks(const Binding& binding, const std::shared_ptr<CUfunc_st>& function,
                              const Grid& grid);

inline Fault fault_of(const Binding& binding) {
  return {GpuQueue::of(binding).fault_record(), binding.step_number + 1};
}

/// Enough blocks for a thread each.
inline Grid grid_of(int64_t threads) {
  constexpr int64_t block_threads = 256;
  return {ceil_div(threads, block_threads), block_threads};
}

inline Launch in_order(std::vector<Launch> launches) {
  return [launches = std::move(launches)] {
    for (const Launch& launch : launches) launch();
  };
}

/// Steps take their rows in alternating order, so each starts with what is freshest in the cache.
inline bool runs_in_reverse(const Binding& binding) { return binding.step_number % 2 == 1; }

/// Kernels count rows, threads and the like in 32 bits. Throws for a size that is too large.
int checked_int32(int64_t count);
inline int64_t as_word(const void* address) { return reinterpret_cast<int64_t>(address); }
/// A `Fault`, for a generated struct.
inline Ints fault_words(const Binding& binding) {
  const Fault fault = fault_of(binding);
  return {as_word(fault.record), fault.code};
}
QuantizationParams quantization_params(const std::optional<OutputQuantization>& quantization,
                                       const Binding& binding);
AxisParams axis_params(const FixedWindowAxis& axis);
StackParams stack_params(const Operand& operand, void* address, const Binding& binding);

}  // namespace ingot::cuda
