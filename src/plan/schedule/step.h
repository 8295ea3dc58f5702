// A schedule: the graph as steps that a back end can run, and the buffers between them.
#pragma once

#include <string>
#include <typeinfo>
#include <vector>

#include "core/text.h"
#include "graph/graph.h"
#include "ops/strided.h"
#include "plan/schedule/step_desc.h"

namespace ingot {

struct Buffer {
  enum class Kind {
    /// Lives in the context's arena, from its first step to its last.
    scratch,
    /// Lies where the caller, or a body that was called, has put it.
    input,
    constant,
    /// Depends on sizes alone, so the host computes it once for each shape.
    shape_only,
  };

  Kind kind;
  DataType type;
  Dim elements;
  /// What it holds, unless it is scratch.
  const Value* value = nullptr;
};

/// A tensor as a step sees it. `type` is how it is stored, which may differ from the graph's type.
struct Operand : Strided {
  int buffer = 0;
  DataType type = DataType::undefined;
  bool is_constant = false;

  Operand seen_as(Strided layout) const { return {std::move(layout), buffer, type, is_constant}; }
  bool operator==(const Operand&) const = default;
};

/// Kernels may rely on this alignment, in elements, where `is_aligned` holds. A back end that
/// `needs_aligned_rows` gets it for the layers' inputs and for the parts of a Concat.
constexpr int64_t vector_elements = 8;
/// Whether the last axis is contiguous, and each run along it starts on a vector boundary.
bool is_aligned(const Operand& operand);

struct ConvDesc;
struct UnfusedForm;

struct Step {
  StepDesc desc;
  std::vector<Operand> inputs;
  std::vector<Operand> outputs;
  /// The model's nodes that it stands for, the main one first.
  std::vector<Origin> origins;
  /// For a step that fusion made: the same work as several steps, which competes with it.
  std::shared_ptr<const UnfusedForm> unfused;

  template <class T>
  const T* as() const {
    return desc.as<T>();
  }
  /// For a step that is known to be one.
  template <class T>
  const T& get() const {
    const T* found = as<T>();
    if (found == nullptr) throw std::bad_cast();
    return *found;
  }
  const ConvDesc& conv() const;
  bool is_on_host() const { return desc->is_on_host(); }

  /// Throws if lowering has broken what the step's kind promises its kernels.
  void check() const { desc->check(*this); }
  void expect_dense(const Operand& operand, size_t rank) const;

  /// A value for each symbol that its operands use, for questions that sizes have no bearing on.
  SymbolValues any_sizes() const;
  /// Tactics are chosen by this measure.
  int64_t problem_size(const SymbolValues& symbols) const;
};

struct Schedule {
  /// See `plan/lower/caches.h`.
  struct Cache {
    size_t input;
    size_t output;
    size_t axis;
    /// The numbers of symbols.
    int spare_input_rows;
    int spare_output_rows;
    /// The step that copies the input into the output.
    int copy;
    /// On a device, the steps that append rows of zeros. A state's spare rows are zeros there.
    std::vector<int> zero_fills;
  };

  /// Whether the operand is all of its buffer, in the plain order.
  bool is_whole(const Operand& operand) const {
    return operand.is_dense() && operand.offset == 0 &&
           product(operand.shape) == buffers[operand.buffer].elements;
  }

  std::vector<Buffer> buffers;
  std::vector<Step> steps;
  /// Dense, of the graph's types, and in the graph's order. Input i is buffer i.
  std::vector<Operand> outputs;
  /// Of the graphs that its steps call, in the steps' order.
  std::vector<Schedule> bodies;
  /// Their outputs are dense where they have no spare rows.
  std::vector<Cache> caches;
};

/// How often each buffer is read.
std::vector<int> count_readers(const Schedule& schedule);
/// "conv", "attention" and so on.
std::string kind_of(const Step& step);
/// The step's sizes and fused work, for people.
std::string summary_of(const Step& step);
/// Everything that bears on the step's speed at these sizes, and nothing else.
std::string signature_of(const Step& step, const SymbolValues& symbols);

}  // namespace ingot
