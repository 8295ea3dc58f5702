// Brings nodes into the forms that `bulk_work.h` promises to kernels.
#include "plan/lower/lower_bulk.h"

#include <algorithm>

#include "ops/formulas/scattering.h"
#include "ops/math/elementwise.h"
#include "ops/nn/recurrent.h"
#include "ops/nn/resize.h"
#include "ops/nn/sampling.h"
#include "ops/tensor/scatter.h"
#include "ops/tensor/selection.h"
#include "plan/lower/lowering.h"

namespace ingot {
namespace {

/// Collects a step's inputs, and where each of its node's inputs is among them.
struct StepInputs {
  void add(size_t input, Operand operand) {
    positions.places[input] = static_cast<int>(operands.size());
    operands.push_back(std::move(operand));
  }

  /// Adds the input if the node has it: dense, and FP32 unless it holds integers.
  void add_list(const Node& node, size_t input, ScheduleBuilder& builder) {
    const Value* list = node.input(input);
    if (list == nullptr) return;
    add(input, builder.dense(list, is_floating(list->type) ? DataType::float32 : list->type));
  }

  std::vector<Operand> operands;
  InputPlaces positions;
};

/// The products of the sizes between the given places in `order`.
Shape merged(const Shape& shape, const Ints& order, const std::vector<size_t>& cuts) {
  Shape parts(cuts.size() + 1, 1);
  for (size_t place = 0; place < order.size(); ++place) {
    Dim& part = parts[std::ranges::upper_bound(cuts, place) - cuts.begin()];
    part = part * shape[order[place]];
  }
  return parts;
}

/// Axes of size 1 hide how an image is stored, and convolutions want its channels last.
Ints resize_order(const Operand& source) {
  const size_t rank = source.shape.size();
  const bool is_image = rank > 2 && source.shape[1] != 1 && source.is_dense(channels_last(rank));
  return is_image ? channels_last(rank) : source.storage_order();
}

/// Each step takes one axis, or two that are neighbours in memory.
void lower_resize(const Node& node, const Resize& resize, ScheduleBuilder& builder,
                  ConcatPlanner& concats) {
  const Value* x = node.inputs[0];
  const Value* result = node.output();
  const InputInfos infos(node.inputs);
  const Ints axes = resize.listed_axes(x->rank());
  // An output must end up in the plain order, and is usually larger than what it is made from.
  const bool is_made_in_planes = result->is_output && builder.backend.uses_host_memory();
  const Ints order =
      is_made_in_planes ? first_integers(x->rank()) : resize_order(builder.operand(x));
  ResizeDesc desc{.op = &resize};
  std::map<size_t, int> entry_at;
  for (int entry = 0; entry < std::ssize(axes); ++entry) {
    desc.inputs.push_back(x->shape[axes[entry]]);
    desc.outputs.push_back(result->shape[axes[entry]]);
    if (desc.inputs.back() == desc.outputs.back() && resize.keeps_positions(infos, entry)) continue;
    entry_at[std::ranges::find(order, axes[entry]) - order.begin()] = entry;
  }
  if (entry_at.empty()) return builder.place(result, builder.operand(x));

  StepInputs inputs{{builder.dense(builder.operand(x), order, builder.kernel_type(x))}};
  for (const size_t list : {Resize::roi_input, Resize::scales_input, Resize::sizes_input}) {
    if (resize.reads(infos, list)) inputs.add_list(node, list, builder);
  }
  desc.lists = inputs.positions;
  const bool is_activation = builder.is_activation(inputs.operands[0], x->type);
  Operand source = inputs.operands[0];
  while (!entry_at.empty()) {
    const size_t last = entry_at.rbegin()->first;
    // Single elements are blended slowly, so rows are widened before there are more of them.
    const bool widens_first = is_made_in_planes && last + 1 == order.size() &&
                              resize.rule.mode != formulas::Interpolation::nearest;
    const size_t first = entry_at.contains(last - 1) && !widens_first ? last - 1 : last;
    desc.entries = {first < last ? std::optional(entry_at[first]) : std::nullopt, entry_at[last]};
    Shape shape = source.shape;
    for (const size_t place : {first, last}) {
      shape[order[place]] = result->shape[order[place]];
      entry_at.erase(place);
    }
    const bool may_have_gaps = last + 2 == order.size();
    const Operand target = !entry_at.empty() ? builder.allocate(shape, order, source.type)
                           : may_have_gaps   ? concats.allocate_for(result, order, is_activation)
                                             : builder.allocate_for(result, order, is_activation);
    const std::vector<size_t> cuts{first, last, last + 1};
    const Shape image = merged(shape, order, cuts);
    Shape spaced = image;
    if (!target.is_dense(order)) spaced[3] = target.strides[order[last]];
    Operand output = with_shape(target, spaced);
    output.shape = image;
    inputs.operands[0] = with_shape(source, merged(source.shape, order, cuts));
    builder.add_step(desc, inputs.operands, {output});
    source = target;
  }
}

void lower_sampling(const Node& node, const Sampling& sampling, ScheduleBuilder& builder) {
  const Value* x = node.inputs[0];
  const Value* result = node.output();
  const Dim& channels = result->shape[1];
  Operand source = builder.operand(x);
  if (sampling.rule.kind == formulas::SamplingRule::Kind::fold) {
    source = with_shape(builder.dense(source, source.type),
                        {x->shape[0], channels, sampling.input_pixels});
  }
  source = builder.dense(source, channels_last(source.shape.size()), builder.kernel_type(x));
  StepInputs inputs{{with_shape(source, {x->shape[0], sampling.input_pixels, channels})}};
  for (const std::optional<size_t>& list : {sampling.reals, sampling.integers}) {
    if (list) inputs.add_list(node, *list, builder);
  }
  const Ints order = channels_last(result->rank());
  std::vector<Operand> outputs;
  for (const Value* output : node.outputs) {
    outputs.push_back(
        with_shape(builder.allocate_for(output, order, builder.is_activation(source, x->type)),
                   merged(result->shape, order, {1, order.size() - 1})));
  }
  builder.add_step(SampleDesc{std::make_shared<Sampling>(sampling), inputs.positions},
                   inputs.operands, outputs);
}

void lower_scatter(const Node& node, const Scatter& scatter, ScheduleBuilder& builder) {
  const Value* x = node.inputs[0];
  const Operand data = builder.operand(x);
  const Ints order = node.output()->is_output ? first_integers(x->rank()) : data.storage_order();
  const bool is_activation = !scatter.reduction && builder.is_activation(data, x->type) &&
                             builder.is_activation(builder.operand(node.inputs[2]), x->type);
  const Operand result = builder.allocate_for(node.output(), order, is_activation);
  builder.add_copy(data, result);

  Operand updates = builder.operand(node.inputs[2]);
  if (updates.type != result.type) updates = builder.dense(node.inputs[2], result.type);
  Operand indices = builder.operand(node.inputs[1]);
  const Shape shape = updates.shape;
  Operand output = result.seen_as({shape, Shape(shape.size()), result.offset});
  ScatterDesc desc{.reduction = scatter.reduction};
  if (scatter.takes_tuples) {
    const int64_t depth = indices.shape.back().value();
    desc.sizes = axes_of(result.shape, 0, depth);
    desc.strides = axes_of(result.strides, 0, depth);
    desc.index_stride = indices.strides.back();
    indices.strides.pop_back();
    indices.strides.resize(shape.size());
    std::copy_backward(result.strides.begin() + depth, result.strides.end(), output.strides.end());
  } else {
    const size_t axis = scatter.axis(x->rank());
    desc.sizes = {result.shape[axis]};
    desc.strides = {result.strides[axis]};
    output.strides = result.strides;
    output.strides[axis] = 0;
  }
  indices.shape = shape;
  merge_axes({&updates, &indices, &output});
  for (Strided* layout : {&updates, &indices, &output}) {
    if (layout->shape.empty()) *layout = {{1}, {0}, layout->offset};
  }
  builder.add_step(desc, {updates, indices}, {output});
}

void lower_top_k(const Node& node, const TopK& top_k, ScheduleBuilder& builder) {
  const Value* x = node.inputs[0];
  const Shape& shape = node.output()->shape;
  const auto axis = static_cast<int64_t>(top_k.axis(x->rank()));
  Ints order = builder.operand(x).storage_order();
  std::erase(order, axis);
  order.push_back(axis);
  const Operand source = builder.dense(builder.operand(x), order, builder.kernel_type(x));
  const std::vector<size_t> cuts{order.size() - 1};
  std::vector<Operand> outputs;
  for (const DataType type : {source.type, DataType::int64}) {
    const Operand output = builder.allocate(shape, order, type);
    if (outputs.size() < node.outputs.size()) builder.place(node.outputs[outputs.size()], output);
    outputs.push_back(with_shape(output, merged(shape, order, cuts)));
  }
  builder.add_step(TopKDesc{&top_k}, {with_shape(source, merged(x->shape, order, cuts))}, outputs);
}

void lower_arg_extreme(const Node& node, const ArgExtreme& search, ScheduleBuilder& builder) {
  const Value* x = node.inputs[0];
  const auto axis = static_cast<int64_t>(search.axis(x->rank()));
  const Ints order = builder.operand(x).storage_order();
  const size_t place = std::ranges::find(order, axis) - order.begin();
  const Shape parts = merged(x->shape, order, {place, place + 1});
  Ints result_order = order;
  if (!search.keeps_axis) {
    std::erase(result_order, axis);
    for (int64_t& other : result_order) other -= other > axis ? 1 : 0;
  }
  const Operand source = builder.dense(builder.operand(x), order, builder.kernel_type(x));
  const Operand result = builder.allocate_for(node.output(), result_order, false);
  builder.add_step(ArgExtremeDesc{&search}, {with_shape(source, parts)},
                   {with_shape(result, {parts[0], parts[2]})});
}

void lower_nms(const Node& node, const NonMaxSuppression& op, ScheduleBuilder& builder) {
  StepInputs inputs;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const bool is_empty_number = i >= NonMaxSuppression::most_kept && node.inputs[i] != nullptr &&
                                 product(node.inputs[i]->shape) == 0;
    if (!is_empty_number) inputs.add_list(node, i, builder);
  }
  Shape most = node.inputs[NonMaxSuppression::scores]->shape;
  if (const Value* limit = node.input(NonMaxSuppression::most_kept);
      limit && limit->known_scalar()) {
    most[2] = min_of(most[2], std::clamp<int64_t>(integer_at(*limit->constant, 0), 0, 1LL << 40));
  }
  const Operand rows = builder.allocate({product(most), 3}, {0, 1}, DataType::int64);
  const Operand count = builder.allocate({1}, {0}, DataType::int64);
  builder.add_step(NmsDesc{&op, inputs.positions}, inputs.operands, {rows, count});
  builder.add_step(ShapeReadbackDesc{&node, true}, {count}, {});
  builder.place(node.output(), with_shape(rows, node.output()->shape));
}

/// X times W for all steps and directions at once, as [time, batch, directions, rows of W].
Operand project_sequence(const Node& node, const Recurrent& op, ScheduleBuilder& builder) {
  const Value* weights = node.inputs[Recurrent::input_weights];
  const DataType type = builder.backend.storage_type(weights->type, true);
  Operand x = builder.operand(node.inputs[Recurrent::sequence]);
  if (op.is_batch_first) x = x.seen_as(x.transposed({1, 0, 2}));
  x = builder.dense(x, type);
  const Dim rows = x.shape[0] * x.shape[1];
  const Dim depth = weights->shape[2];
  const Dim columns = weights->shape[0] * weights->shape[1];
  const Operand sums =
      builder.allocate({x.shape[0], x.shape[1], op.directions(), weights->shape[1]},
                       first_integers(4), DataType::float32);
  if (weights->constant && weights->constant->element_count() > 0) {
    const ConvDesc layer{
        .channels = depth.value(),
        .filters = columns.value(),
        .weights = weights,
        .filter_stride = depth.value(),
        .channel_stride = 1,
        .epilogue = {{.kind = Instruction::Kind::anchor_result, .type = DataType::float32}}};
    builder.add_step(layer, {with_shape(x, {rows, 1, 1, depth})},
                     {with_shape(sums, {rows, columns})});
  } else {
    const Operand w = with_shape(builder.dense(weights, type), {1, 1, columns, depth});
    builder.add_step(MatMulDesc{},
                     {with_shape(x, {1, 1, rows, depth}), w.seen_as(w.transposed({0, 1, 3, 2}))},
                     {with_shape(sums, {1, 1, rows, columns})});
  }
  return sums;
}

void lower_recurrent(const Node& node, const Recurrent& op, ScheduleBuilder& builder) {
  StepInputs inputs{{project_sequence(node, op, builder)}};
  const Ints state_order = op.is_batch_first ? Ints{1, 0, 2} : Ints{0, 1, 2};
  RecurrentDesc desc{.op = &op};
  for (size_t i = Recurrent::state_weights; i < node.inputs.size(); ++i) {
    const Value* input = node.inputs[i];
    if (input == nullptr) continue;
    if (i == Recurrent::state_weights && input->constant) {
      desc.weights = input;
    } else if (i == Recurrent::initial_state || i == Recurrent::initial_memory) {
      inputs.add(i, builder.dense(builder.operand(input), state_order, DataType::float32));
    } else {
      inputs.add_list(node, i, builder);
    }
  }
  desc.inputs = inputs.positions;
  const Shape sizes = inputs.operands[0].shape;
  const Dim hidden = node.output()->shape.back();
  const Shape states{op.directions(), sizes[1], hidden};
  std::vector<Operand> outputs;
  for (const Shape& shape : {Shape{sizes[0], sizes[1], op.directions(), hidden}, states, states}) {
    outputs.push_back(builder.allocate(shape, first_integers(shape.size()), DataType::float32));
  }
  builder.add_step(desc, inputs.operands, outputs);
  const Ints sequence_order = op.is_batch_first ? Ints{1, 0, 2, 3} : Ints{0, 2, 1, 3};
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    builder.place(node.outputs[i],
                  outputs[i].seen_as(outputs[i].transposed(i == 0 ? sequence_order : state_order)));
  }
}

}  // namespace

bool counts_own_results(const Node& node) {
  return node.as<NonMaxSuppression>() && !node.size_deciding_inputs.empty();
}

bool has_bulk_form(const Node& node) {
  if (node.inputs.empty() || node.inputs[0] == nullptr || has_sub_byte_or_fp8_type(node))
    return false;
  const Value& x = *node.inputs[0];
  if (node.as<TopK>() || node.as<ArgExtreme>() || counts_own_results(node)) return true;
  if (node.as<Scatter>()) {
    return std::max(x.shape.size(), node.inputs[2]->shape.size()) <=
           formulas::ScatterArgs::most_axes;
  }
  if (!fits_in_float(x.type)) return false;
  if (node.as<Pool>()) {
    // The others are a `PoolDesc`.
    return (x.rank() > 4 || node.outputs.size() > 1) && x.rank() - 2 <= formulas::most_sampled_axes;
  }
  return node.as<Resize>() || node.as<SamplingOperator>() || node.as<Recurrent>();
}

void lower_bulk(const Node& node, ScheduleBuilder& builder, ConcatPlanner& concats) {
  const Shape& input = node.inputs[0]->shape;
  if (const auto* op = node.as<Resize>()) return lower_resize(node, *op, builder, concats);
  if (const auto* op = node.as<Scatter>()) return lower_scatter(node, *op, builder);
  if (const auto* op = node.as<TopK>()) return lower_top_k(node, *op, builder);
  if (const auto* op = node.as<ArgExtreme>()) return lower_arg_extreme(node, *op, builder);
  if (const auto* op = node.as<NonMaxSuppression>()) return lower_nms(node, *op, builder);
  if (const auto* op = node.as<Recurrent>()) return lower_recurrent(node, *op, builder);
  if (const auto* op = node.as<Pool>())
    return lower_sampling(node, sampling_of(*op, input), builder);
  lower_sampling(node, node.as<SamplingOperator>()->sampling(input, node.output()->shape), builder);
}

}  // namespace ingot
