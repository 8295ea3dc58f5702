// A schedule: the graph as steps that a back end can run, and the buffers between them.
#pragma once

#include <array>
#include <string>
#include <variant>
#include <vector>

#include "graph/graph.h"
#include "ops/math/reduction.h"
#include "ops/math/scalar.h"
#include "ops/nn/window.h"
#include "ops/strided.h"
#include "plan/schedule/bulk_work.h"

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

/// Moves a load by `stride` times an index that is read from another input.
struct Lookup {
  int index_input;
  Dim size;
  Dim stride;
};

struct Instruction {
  enum class Kind { anchor_result, load, literal, apply };

  Kind kind;
  /// The graph's type for the result. Floating-point values are computed in at least FP32.
  DataType type;
  /// For `load`: which of the step's inputs.
  int input = 0;
  std::vector<Lookup> lookups;
  /// For `literal`: one element.
  Tensor literal;
  /// For `apply`: the arguments are positions of earlier instructions.
  ScalarFunction function;
  std::array<int, 3> arguments{};
};

/// Work on single elements. The last instruction gives the result.
using Program = std::vector<Instruction>;

/// All inputs and the output have one shape, of at least one axis, in the output's storage order.
struct PointwiseDesc {
  Program program;
};

/// A two-dimensional convolution, or a GEMM with constant weights as a 1x1 convolution.
/// Input 0 is [batch, height, width, channels], and its pixels are evenly spaced unless the back
/// end `repacks_input`. The output is [pixels, filters] with contiguous rows. The other inputs feed
/// the epilogue and have that shape too; each either has a row stride of 0 or is dense.
struct ConvDesc {
  std::array<WindowAxis, 2> axes;
  int64_t channels = 0;
  int64_t filters = 0;
  int64_t groups = 1;
  /// The weight of a filter, a channel of its group and a tap is at
  /// filter * filter_stride + channel * channel_stride + tap.
  const Value* weights = nullptr;
  int64_t filter_stride = 0;
  int64_t channel_stride = 0;
  /// An 8-bit layer has input 0 and its weights as quantised values: int8 or uint8 times int8, or
  /// FP8 times FP8. Its anchor's result is their plain sum as FP32, in which the padding holds this
  /// code. Its epilogue starts with a product with one input and a sum with another, both per
  /// filter.
  int padding = 0;
  Program epilogue;

  int64_t taps() const { return axes[0].kernel * axes[1].kernel; }
  int64_t group_channels() const { return channels / groups; }
  int64_t group_filters() const { return filters / groups; }
  bool is_pointwise() const { return axes[0].is_identity() && axes[1].is_identity(); }
  bool is_padded() const {
    return axes[0].pad_before != 0 || axes[0].pad_after != 0 || axes[1].pad_before != 0 ||
           axes[1].pad_after != 0;
  }
  bool is_depthwise() const { return groups > 1 && groups == channels && groups == filters; }
};

struct Step;

/// A depthwise convolution with the layer before it, the one after it, or both. Each link but the
/// first takes the whole result of the one before as its input 0, and nothing else reads that. Such
/// results have no buffer. The step has the links' other inputs, and the last one's output.
struct ChainDesc {
  std::vector<Step> links;
};

/// [outer, inner, M, K] times [outer, inner, K, N], with any strides, into a dense output.
struct MatMulDesc {};

/// Makes a step's last output the 8-bit values of result * factor + offset.
struct OutputQuantization {
  float factor = 1;
  float offset = 0;
  /// Whether the step has one more input, the last: a further factor for each column, dense FP32.
  /// Attention's columns run through all heads.
  bool has_column_factors = false;
};

/// Q, K and V are [batch, heads, length, head size], each contiguous along the last axis, as the
/// output is. A fourth input is the mask, [batch, heads, queries, keys], with any strides.
struct AttentionDesc {
  float scale;
  bool zeroes_nan_rows;
  std::optional<OutputQuantization> quantization;
};

/// Dense [rows, length], then the scale and optionally the bias, each dense FP32 [length].
/// With a quantisation, it may give the quantised values alone, or behind the result.
struct LayerNormDesc {
  float epsilon;
  std::optional<OutputQuantization> quantization;
};

/// Dense [rows, length].
struct SoftmaxDesc {
  bool is_log;
};

/// Dense [batch, height, width, channels], in and out.
struct PoolDesc {
  std::array<WindowAxis, 2> axes;
  PoolKind kind;
};

/// Dense [outer, length, inner] to dense [outer, inner].
struct ReduceDesc {
  ReduceKind kind;
};

/// Dense [outer, length, inner], in and out.
struct CumSumDesc {
  bool is_exclusive;
  bool is_reversed;
};

/// The node's reference kernel, on the host. The inputs are those of the node that are present.
/// All operands are dense and of the graph's types.
struct ReferenceDesc {
  const Node* node;
};

/// Reads the node's size-deciding inputs, which gives values to the symbols in its outputs' shapes.
struct ShapeReadbackDesc {
  const Node* node;
  /// Whether its one input is instead the first size of the node's result, as a kernel counted it.
  bool reads_count = false;
};

/// Runs the bodies of an If or a Loop, which gives `results` their addresses, and values to the
/// symbols in their shapes. The inputs are the node's. All are dense and of the graph's types.
struct CallDesc {
  const Node* node;
  std::vector<Operand> results;
};

/// The node's plugin. The inputs are those of the node that are present. All operands are dense,
/// and those of real numbers are in `precision`.
struct PluginDesc {
  const Node* node;
  DataType precision;
  /// Whether `Queue::join` may take it.
  bool can_be_joined;
};

using StepDesc =
    std::variant<PointwiseDesc, ConvDesc, MatMulDesc, AttentionDesc, LayerNormDesc, SoftmaxDesc,
                 PoolDesc, ReduceDesc, CumSumDesc, ReferenceDesc, ShapeReadbackDesc, CallDesc,
                 PluginDesc, ResizeDesc, SampleDesc, ScatterDesc, TopKDesc, ArgExtremeDesc, NmsDesc,
                 RecurrentDesc, ChainDesc>;

struct Step {
  StepDesc desc;
  std::vector<Operand> inputs;
  std::vector<Operand> outputs;
  /// The model's nodes that it stands for, the main one first.
  std::vector<Origin> origins;

  template <class T>
  const T* as() const {
    return std::get_if<T>(&desc);
  }
  /// For a step that is known to be one.
  const ConvDesc& conv() const { return std::get<ConvDesc>(desc); }
  bool is_on_host() const {
    return as<ReferenceDesc>() || as<ShapeReadbackDesc>() || as<CallDesc>();
  }
  /// Tactics are chosen by this measure.
  int64_t problem_size(const SymbolValues& symbols) const;
};

struct Schedule {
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
};

/// The step's convolutions and linear layers.
std::span<const Step> layers_of(const Step& step);
/// How often each buffer is read.
std::vector<int> count_readers(const Schedule& schedule);
/// The inputs of a norm or an attention, without the one that its quantisation may add.
std::span<const Operand> main_inputs(const Step& step);
/// "conv", "attention" and so on.
std::string kind_of(const Step& step);
/// The step's sizes and fused work, for people.
std::string summary_of(const Step& step);
/// Everything that bears on the step's speed at these sizes, and nothing else.
std::string signature_of(const Step& step, const SymbolValues& symbols);

/// An epilogue of the form clamp(result + bias + residual), which kernels handle in registers.
struct SimpleEpilogue {
  static std::optional<SimpleEpilogue> match(const Step& step);

  /// Positions among the step's inputs.
  std::optional<int> bias;
  std::optional<int> residual;
  std::optional<float> low;
  std::optional<float> high;
};

}  // namespace ingot
