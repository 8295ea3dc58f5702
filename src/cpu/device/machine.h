// What the back end's kernels have in common: threads, inner loops, and ways to share out work.
#pragma once

#include <algorithm>

#include "core/thread_pool.h"
#include "cpu/backend.h"
#include "cpu/microkernels/kernels.h"
#include "ops/nn/window.h"
#include "plan/backend.h"

namespace ingot::cpu {

struct Machine {
  const Kernels& kernels;
  ThreadPool& pool;
  /// Whether layers may round their inputs to BF16.
  bool allows_bfloat = false;
  Isa isa = Isa::portable;
  /// See `BuildOptions::winograd`.
  bool allows_winograd = true;
};

struct StepContext : Machine {
  const Step& step;
};

/// What a layer's kernel can read and write itself. BF16 operands are converted for the others.
enum class Storage { fp32, also_bfloat };

struct Range {
  int64_t begin;
  int64_t end;

  int64_t size() const { return end - begin; }
};

/// Cuts `size` items into `parts` ranges of nearly one size, which start on multiples of `grain`.
class Partition {
 public:
  Partition(int64_t size, int64_t parts, int64_t grain = 1)
      : size_(size),
        grain_(grain),
        grains_(ceil_div(size, grain)),
        parts_(std::max<int64_t>(std::min(parts, grains_), 1)) {}

  int64_t count() const { return parts_; }
  int64_t largest() const { return std::min(ceil_div(grains_, parts_) * grain_, size_); }
  Range operator[](int64_t part) const { return {start_of(part), start_of(part + 1)}; }

 private:
  int64_t start_of(int64_t part) const { return std::min(grains_ * part / parts_ * grain_, size_); }

  int64_t size_;
  int64_t grain_;
  int64_t grains_;
  int64_t parts_;
};

/// Calls `body(range, worker)` over `count` items, each of which touches about `item_elements`.
template <class Body>
void for_each_range(ThreadPool& pool, int64_t count, int64_t item_elements, const Body& body) {
  // About a microsecond of work: less is not worth handing to another core.
  constexpr int64_t task_elements = 8192;
  constexpr int64_t most_tasks_per_thread = 16;
  const Partition tasks(
      count, std::min(count * item_elements / task_elements, most_tasks_per_thread * pool.size()));
  pool.for_each(tasks.count(), [&](int64_t task, int worker) { body(tasks[task], worker); });
}

/// The threads that work on one block of a step: the whole pool, or one worker.
struct Team {
  ThreadPool* pool;
  /// Whose part of the workspace the block uses.
  int owner;

  /// Calls `body(range, worker)` over `count` items, each of which touches about `item_elements`.
  template <class Body>
  void for_each_range(int64_t count, int64_t item_elements, const Body& body) const {
    if (pool == nullptr) return body(Range{0, count}, owner);
    cpu::for_each_range(*pool, count, item_elements, body);
  }
};

/// How a step of several stages is spread over threads.
enum class Sharing {
  /// Each thread takes blocks through all stages, in its own cache, and reads all the weights.
  blocks,
  /// All threads work on each stage of one large block, and each reads a part of the weights.
  stages,
};

/// Cuts a step's items into blocks, and hands each to a `Team`.
class Blocks {
 public:
  Blocks(ThreadPool& pool, Sharing sharing, int64_t items, int64_t most_per_block, int64_t grain)
      : pool_(pool),
        sharing_(sharing),
        parts_(items, round_up(ceil_div(items, most_per_block), owners()), grain) {}

  int owners() const { return sharing_ == Sharing::blocks ? pool_.size() : 1; }
  int64_t largest() const { return parts_.largest(); }

  /// Calls `body(range, team)` for each block.
  template <class Body>
  void run(const Body& body) const {
    if (sharing_ == Sharing::stages) {
      for (int64_t i = 0; i < parts_.count(); ++i) body(parts_[i], Team{&pool_, 0});
      return;
    }
    pool_.for_each(parts_.count(),
                   [&](int64_t i, int worker) { body(parts_[i], Team{nullptr, worker}); });
  }

 private:
  ThreadPool& pool_;
  Sharing sharing_;
  Partition parts_;
};

/// All the scratch memory of a step.
struct Workspace {
  static Workspace of(const Binding& binding) { return {binding.workspace, binding.worker_memory}; }

  void* shared = nullptr;
  WorkerMemory workers;
};

/// An array in a `Workspace`, with a copy for each worker that needs its own.
template <class T>
struct Region {
  int64_t offset_bytes = 0;
  bool is_per_worker = false;
  /// Between copies in the shared part.
  int64_t stride_bytes = 0;

  T* in(const Workspace& memory, int copy = 0) const {
    void* start = is_per_worker
                      ? offset_by(memory.workers.first, copy * memory.workers.stride_bytes)
                      : offset_by(memory.shared, copy * stride_bytes);
    return static_cast<T*>(offset_by(start, offset_bytes));
  }
};

class WorkspaceLayout {
 public:
  /// `workers` is 1 or all that the pool has.
  template <class T = float>
  Region<T> add(int64_t elements, int workers = 1) {
    if (workers == 1) return add_copies<T>(elements, 1);
    const Region<T> region{.offset_bytes = worker_bytes_, .is_per_worker = true};
    worker_bytes_ = checked_add(worker_bytes_, aligned_bytes(elements, sizeof(T)));
    return region;
  }
  /// For copies that belong to parts of the work, and not to workers.
  template <class T = float>
  Region<T> add_copies(int64_t elements, int64_t copies) {
    const Region<T> region{.offset_bytes = bytes_,
                           .stride_bytes = aligned_bytes(elements, sizeof(T))};
    bytes_ = checked_add(bytes_, checked_multiply(region.stride_bytes, copies));
    return region;
  }
  size_t bytes() const { return bytes_; }
  size_t worker_bytes() const { return worker_bytes_; }

 private:
  static int64_t aligned_bytes(int64_t elements, int64_t width) {
    return round_up(checked_multiply(elements, width), buffer_alignment);
  }

  int64_t bytes_ = 0;
  int64_t worker_bytes_ = 0;
};

/// Makes a kernel of a `Run`, which is constructed from what is `Fixed` for the step and a set of
/// sizes. It lays out its `workspace`, takes addresses in `bind`, and does the step when called.
/// Nothing changes in a call, so any number of contexts can run one kernel at once.
template <class Run>
class KernelOf : public Kernel {
 public:
  explicit KernelOf(typename Run::Fixed fixed, PackedWeights packed = {})
      : fixed_(std::move(fixed)) {
    weights = std::move(packed);
  }

  size_t workspace_bytes(const SymbolValues& symbols) const override {
    return Run(fixed_, symbols).workspace.bytes();
  }
  size_t worker_bytes(const SymbolValues& symbols) const override {
    return Run(fixed_, symbols).workspace.worker_bytes();
  }

  Launch bind(const Binding& binding) const override {
    // Launches are copied several times on their way, which a `Run`'s lists would make slow.
    const auto run = std::make_shared<Run>(fixed_, binding.symbols);
    run->bind(binding);
    return [run] { (*run)(); };
  }

 private:
  typename Run::Fixed fixed_;
};

/// Another core may have to give the line up first, which takes long if that is far away.
inline void prefetch_for_writing(const void* line) {
#if defined(__x86_64__)
  asm volatile("prefetchw (%0)" : : "r"(line));
#else
  __builtin_prefetch(line, 1);
#endif
}

inline int64_t padded_size(const Sweep& sweep) {
  return sweep.pad_before + sweep.input + sweep.pad_after;
}

inline Sweep sweep_of(const WindowAxis& symbolic, const SymbolValues& symbols) {
  const FixedWindowAxis axis = evaluate(symbolic, symbols);
  return {axis.kernel,    axis.stride, axis.dilation, axis.pad_before,
          axis.pad_after, axis.input,  axis.output};
}

}  // namespace ingot::cpu
