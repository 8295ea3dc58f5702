// Turns a group of fused nodes into a step with a program.
#include <algorithm>

#include "ops/math/elementwise.h"
#include "ops/quant/block_matmul.h"
#include "ops/tensor/gather.h"
#include "plan/lower/fusion.h"
#include "plan/lower/lowering.h"
#include "plan/lower/quantized/quantized.h"
#include "plan/lower/volumes.h"
#include "plan/schedule/program.h"
#include "plan/steps/conv.h"
#include "plan/steps/matmul.h"

namespace ingot {
namespace {

/// Translates element-wise nodes, and collects the operands that they load.
class ProgramWriter {
 public:
  using OperandSource = std::function<Operand(const Value*)>;

  explicit ProgramWriter(OperandSource source) : source_(std::move(source)) {}

  int add_input(Operand operand) {
    inputs.push_back(std::move(operand));
    return static_cast<int>(inputs.size()) - 1;
  }

  int emit(Instruction instruction) {
    program.push_back(std::move(instruction));
    return static_cast<int>(program.size()) - 1;
  }

  void define(const Value* value, int position) { positions_[value] = position; }

  int read(const Value* value) {
    if (const auto found = positions_.find(value); found != positions_.end()) return found->second;
    Instruction instruction{.kind = Instruction::Kind::literal, .type = value->type};
    if (is_literal(*value)) {
      instruction.literal = value->constant.value().clone();
    } else {
      instruction.kind = Instruction::Kind::load;
      instruction.input = add_input(source_(value));
    }
    return positions_[value] = emit(instruction);
  }

  void add_elementwise(const Node& node) {
    Instruction instruction{.kind = Instruction::Kind::apply,
                            .type = node.output()->type,
                            .function = node.as<Elementwise>()->function};
    for (size_t i = 0; i < node.inputs.size(); ++i) instruction.arguments[i] = read(node.inputs[i]);
    define(node.output(), emit(instruction));
  }

  Program program;
  std::vector<Operand> inputs;

 private:
  OperandSource source_;
  std::map<const Value*, int> positions_;
};

/// Lays `count` of an operand's axes, from `from` on, along the axes of `target` from `to` on.
void carry_strides(const Strided& source, size_t from, size_t count, Strided& target, size_t to) {
  for (size_t i = 0; i < count; ++i) target.strides[to + i] = source.strides[from + i];
}

/// The three gathers differ only in which of the output's axes walk the data and the indices.
void add_lookup(const Node& node, ScheduleBuilder& builder, ProgramWriter& writer) {
  const Operand data = builder.operand(node.inputs[0]);
  const Operand indices = builder.indices(node.inputs[1]);
  const Shape& shape = node.output()->shape;
  const size_t data_rank = data.shape.size();
  const size_t index_rank = indices.shape.size();
  Strided data_walk{shape, Shape(shape.size()), data.offset};
  Strided index_walk{shape, Shape(shape.size()), indices.offset};
  size_t first_axis = 0;
  size_t axis_count = 1;
  if (const auto* gather = node.as<Gather>()) {
    first_axis = gather->axis(node.inputs[0]->rank());
    carry_strides(indices, 0, index_rank, index_walk, first_axis);
  } else if (const auto* elements = node.as<GatherElements>()) {
    first_axis = elements->axis(node.inputs[0]->rank());
    carry_strides(indices, 0, index_rank, index_walk, 0);
  } else {
    first_axis = node.as<GatherNd>()->batch_axes;
    axis_count = indices.shape.back().value();
    carry_strides(indices, 0, index_rank - 1, index_walk, 0);
  }
  const size_t trailing = data_rank - first_axis - axis_count;
  carry_strides(data, 0, first_axis, data_walk, 0);
  carry_strides(data, data_rank - trailing, trailing, data_walk, shape.size() - trailing);

  Instruction load{.kind = Instruction::Kind::load, .type = node.output()->type};
  load.input = writer.add_input(data.seen_as(data_walk));
  for (size_t axis = first_axis; axis < first_axis + axis_count; ++axis) {
    load.lookups.push_back(
        {writer.add_input(indices.seen_as(index_walk)), data.shape[axis], data.strides[axis]});
    if (axis_count > 1) index_walk.offset = index_walk.offset + indices.strides.back();
  }
  writer.define(node.output(), writer.emit(load));
}

/// A gather by a list only lengthens or shortens an axis, so an image keeps its channels last.
std::optional<Ints> order_of_gathered(const Node& node, ScheduleBuilder& builder) {
  const Value* data = node.inputs[0];
  if (!node.as<Gather>() || node.inputs[1]->rank() != 1 || data->constant) return std::nullopt;
  const Ints order = channels_last(data->shape.size());
  const bool is_image = data->rank() > 2 && builder.operand(data).is_dense(order);
  return is_image && data->shape[1] != 1 ? std::optional(order) : std::nullopt;
}

void lower_pointwise(const Group& group, ScheduleBuilder& builder) {
  const Value* result = group.nodes.back()->output();
  std::optional<Ints> order;
  ProgramWriter writer([&](const Value* value) {
    const Operand source = builder.operand(value);
    if (!order && value->shape == result->shape && !value->constant) order = source.storage_order();
    return source.seen_as(source.broadcast_to(result->shape));
  });
  for (const Node* node : group.nodes) {
    if (node->as<Elementwise>()) {
      writer.add_elementwise(*node);
    } else {
      add_lookup(*node, builder, writer);
      if (!order) order = order_of_gathered(*node, builder);
    }
  }
  if (!order || result->is_output) order = first_integers(result->shape.size());
  const bool is_activation = std::ranges::any_of(writer.inputs, [&](const Operand& input) {
    return builder.is_activation(input, result->type);
  });
  // Squares, as of a norm, leave the range of FP16 long before their roots do.
  const Node& last = *group.nodes.back();
  const bool is_power = applies(&last, ScalarOp::pow) ||
                        (applies(&last, ScalarOp::mul) && last.inputs[0] == last.inputs[1]);
  builder.add_pointwise(writer.program, writer.inputs,
                        builder.concats().allocate_for(result, *order, is_activation && !is_power));
}

/// Kernels for aligned rows find each tap by the image's strides, so its lines may lie apart.
bool reads_cropped_image(const Operand& image, const ConvDesc& desc, const Backend& backend) {
  const auto goes_forwards = [](const Dim& stride) {
    return stride.is_never_negative() &&
           stride.evaluate(SymbolValues(stride.symbols_needed(), 1)) > 0;
  };
  return backend.needs_aligned_rows() && !desc.is_pointwise() && image.shape.size() == 4 &&
         element_bytes(image.type) > 1 && is_aligned(image) && image.strides[2].is_static() &&
         image.strides[2].is_multiple_of(vector_elements) &&
         std::ranges::all_of(image.strides, goes_forwards);
}

Operand layer_input(const Node& layer, ConvDesc& desc, ScheduleBuilder& builder) {
  const Value* x = layer.inputs[0];
  Operand source = builder.operand(x);
  if (layer.as<Conv>()) source = as_image(source);
  if (layer.as<Conv>() && x->rank() == 5 && !builder.backend.convolves_volumes()) {
    source = with_planes_stacked(source, desc, builder);
  }
  const Dim pixels = product(axes_of(source.shape, 0, source.shape.size() - 1));
  const Shape image = layer.as<Conv>() ? source.shape : Shape{pixels, 1, 1, desc.channels};
  if (builder.backend.repacks_input(desc, layer.origin)) {
    if (const auto view = layer.as<Conv>() ? source : source.reshaped(image)) {
      return source.seen_as(*view);
    }
  }
  const DataType type = builder.operand_type(x->type);
  auto rows = source.reshaped({pixels, desc.channels});
  if (!rows && source.type == type && reads_cropped_image(source, desc, builder.backend)) {
    return source;
  }
  const auto has_readable_rows = [&] {
    if (builder.backend.needs_aligned_rows()) return is_aligned(source.seen_as(*rows));
    return desc.channels == 1 || rows->strides[1] == 1;
  };
  if (!rows || source.type != type || !has_readable_rows() ||
      (pixels != 1 && !(rows->strides[0] - desc.channels).is_never_negative()) ||
      !rows->strides[0].is_static()) {
    source = builder.dense(source, type);
    rows = with_shape(source, {pixels, desc.channels});
  }
  const Dim pixel_stride = pixels == 1 ? desc.channels : rows->strides[0];
  Strided layout = Strided::dense(joined(axes_of(image, 0, image.size() - 1), {pixel_stride}));
  layout.shape = image;
  layout.offset = rows->offset;
  return source.seen_as(layout);
}

void lower_layer(const Group& group, ScheduleBuilder& builder) {
  const Node& layer = *group.anchor;
  const Value* result = group.nodes.back()->output();
  const size_t rank = result->shape.size();
  const Ints order = layer.as<Conv>() ? channels_last(rank) : first_integers(rank);
  ConvDesc desc = describe_layer(layer);
  const Shape rows{
      product(axes_of(Strided::dense(result->shape).transposed(order).shape, 0, rank - 1)),
      desc.filters};

  const auto per_filter = [&](const Value* value, DataType type) {
    const Operand list = builder.dense(value, type);
    return list.seen_as({rows, {0, 1}, list.offset});
  };
  ProgramWriter writer([&](const Value* value) {
    if (is_per_filter(*value, layer) && (value->constant || value->shape != result->shape)) {
      return per_filter(value, value->constant ? DataType::float32 : builder.kernel_type(value));
    }
    return with_shape(builder.dense(builder.operand(value), order, builder.kernel_type(value)),
                      rows);
  });
  writer.add_input(layer_input(layer, desc, builder));
  const DataType result_type = layer.output()->type;
  int sum = writer.emit({.kind = Instruction::Kind::anchor_result, .type = result_type});
  for (const auto& [op, list] : {std::pair(ScalarOp::mul, layer.input(layer_scale_input)),
                                 std::pair(ScalarOp::add, layer.input(Conv::bias_input))}) {
    if (list == nullptr || desc.block_weights != nullptr) continue;
    const int load = writer.emit({.kind = Instruction::Kind::load,
                                  .type = result_type,
                                  .input = writer.add_input(per_filter(list, DataType::float32))});
    sum = writer.emit({.kind = Instruction::Kind::apply,
                       .type = result_type,
                       .function = {op},
                       .arguments = {sum, load}});
  }
  writer.define(layer.output(), sum);
  for (const Node* node : group.nodes) {
    if (node != &layer) writer.add_elementwise(*node);
  }
  desc.epilogue = writer.program;
  const Operand place = builder.concats().allocate_for(result, order, true);
  const Operand output = place.is_dense(order)
                             ? with_shape(place, rows)
                             : place.seen_as(place.transposed(order).reshaped(rows).value());
  builder.add_step(desc, writer.inputs, {output});
}

}  // namespace

ConvDesc describe_layer(const Node& layer) {
  if (const auto* format = layer.as<BlockQuantizedMatMul>()) {
    const Value* scales = layer.inputs[BlockQuantizedMatMul::scales_input];
    return {.channels = format->depth,
            .filters = scales->shape[0].value(),
            .weights = scales,
            .block_weights = &layer};
  }
  const Value& weights = *layer.inputs[1];
  const Ints sizes = evaluate(weights.shape);
  ConvDesc desc{.weights = &weights};
  if (const auto* conv = layer.as<Conv>()) {
    const std::vector<WindowAxis> axes = conv->axes(layer.inputs[0]->shape, weights.shape);
    desc.axes = as_image_axes(axes);
    if (axes.size() == 3) desc.depth = axes.front();
    desc.groups = conv->groups;
    desc.channels = sizes[1] * conv->groups;
    desc.filters = sizes[0];
    desc.channel_stride = desc.taps();
    desc.filter_stride = sizes[1] * desc.taps();
  } else {
    desc.channels = sizes[0];
    desc.filters = sizes[1];
    desc.channel_stride = sizes[1];
    desc.filter_stride = 1;
  }
  if (is_8_bit_layer(&layer)) {
    desc.padding = static_cast<int>(layer.inputs[layer_padding_input]->known_scalar().value());
  }
  return desc;
}

void lower_group(const Group& group, ScheduleBuilder& builder) {
  if (group.anchor == nullptr) return lower_pointwise(group, builder);
  if (!lower_transposed_linear(*group.anchor, builder)) return lower_layer(group, builder);
  Group rest{nullptr, group.nodes};
  std::erase(rest.nodes, group.anchor);
  if (!rest.nodes.empty()) lower_pointwise(rest, builder);
}

}  // namespace ingot
