#include "plan/steps/attention.h"

#include <algorithm>
#include <cmath>

#include "plan/lower/lowering.h"

namespace ingot {
namespace {

/// A copy whose rows each start on a vector boundary. The gaps between them stay unwritten.
Operand with_padded_rows(const Operand& source, DataType type, ScheduleBuilder& builder) {
  if (source.shape.back().is_multiple_of(vector_elements)) return builder.dense(source, type);
  Shape padded = source.shape;
  padded.back() =
      floor_div(padded.back() + (vector_elements - 1), vector_elements) * vector_elements;
  Operand copy = builder.allocate(padded, first_integers(padded.size()), type);
  copy.shape = source.shape;
  builder.add_copy(source, copy);
  return copy;
}

/// Q, K or V, with a row for each position. Tensor cores need aligned rows, whatever the head size.
Operand with_readable_rows(const Operand& side, ScheduleBuilder& builder) {
  if (is_aligned(side)) return side;
  if (builder.backend.needs_aligned_rows() && element_bytes(side.type) == 2) {
    return with_padded_rows(side, side.type, builder);
  }
  return side.strides.back() == 1 ? side : builder.dense(side, side.type);
}

/// Whether all its elements are taken from a constant that FP16 can hold, as those of a learnt
/// position bias are. A mask of the lowest float is not.
bool is_from_fp16_table(const Value* bias) {
  while (!bias->constant) {
    const Node* producer = bias->producer;
    if (producer == nullptr || producer->op->moved_inputs() != 1) return false;
    bias = producer->inputs[0];
  }
  constexpr double largest_fp16 = 65504;
  const Tensor& table = *bias->constant;
  for (int64_t i = 0; i < table.element_count(); ++i) {
    const double magnitude = std::abs(real_at(table, i));
    if (magnitude > largest_fp16 && std::isfinite(magnitude)) return false;
  }
  return true;
}

/// Whether so many heads and layers read each matrix of a bias that a copy costs little.
bool is_much_read(const Value* bias, const Shape& scores) {
  constexpr int64_t least_readers = 8;
  Dim readers = std::ssize(bias->consumers);
  const Shape own = joined(Shape(scores.size() - bias->shape.size(), 1), bias->shape);
  for (size_t axis = 0; axis < scores.size(); ++axis) {
    if (own[axis] == 1) readers = readers * scores[axis];
  }
  return !readers.is_static() || readers.value() >= least_readers;
}

/// A GPU reads a bias several times faster from aligned rows, and twice as fast in 16 bits.
Operand bias_operand(const Value* bias, const Shape& scores, DataType query_type,
                     ScheduleBuilder& builder) {
  Operand source = as_stored(bias, builder);
  if (source.type == DataType::float64) source = builder.dense(source, DataType::float32);
  const bool is_whole_matrix = bias->rank() >= 2 && source.shape.end()[-2] != 1 &&
                               source.shape.back() != 1 && product(source.shape) != 0 &&
                               source.strides.end()[-2] != 0 && source.strides.back() != 0;
  if (builder.backend.needs_aligned_rows() && is_whole_matrix) {
    const bool narrows = source.type == DataType::float32 && element_bytes(query_type) == 2 &&
                         is_from_fp16_table(bias);
    const DataType type = narrows ? DataType::float16 : source.type;
    if (narrows && bias->constant) source = builder.dense(bias, type);
    const bool is_slow = source.type != type || !is_aligned(source);
    if (is_slow && (source.strides.back() != 1 || is_much_read(bias, scores))) {
      source = with_padded_rows(source, type, builder);
      // The layers that share the bias share the copy.
      const auto is_attention = [](const Node* node) { return node->as<Attention>() != nullptr; };
      if (!bias->is_output && std::ranges::all_of(bias->consumers, is_attention)) {
        builder.place(bias, source);
      }
    }
  } else if (is_whole_matrix && source.strides.back() != 1 &&
             source.is_dense(source.storage_order())) {
    // Each head would gather its bias element by element. The layers share the copy.
    source = builder.dense(source, source.type);
  }
  return source.seen_as(source.broadcast_to(scores));
}

/// An offset or a length for each matrix of `batch`.
Operand per_matrix(const Value* numbers, Shape batch, ScheduleBuilder& builder) {
  batch.insert(batch.end(), {1, 1});
  Operand list = builder.operand(numbers);
  list.shape.resize(batch.size(), 1);
  list.strides.resize(batch.size(), 0);
  return list.seen_as(list.broadcast_to(batch));
}

/// Leaves each operand one axis ahead of its heads, or two if need be. The output is the last.
void merge_batch_axes(std::vector<Operand>& operands, ScheduleBuilder& builder) {
  const size_t rank = operands.back().shape.size();
  if (rank <= 4) {
    for (Operand& operand : operands) operand = as_stack(operand, builder);
    return;
  }
  const size_t count = rank - 3;
  std::vector<Strided> batches;
  for (const Operand& operand : operands) {
    batches.push_back({axes_of(operand.shape, 0, count), axes_of(operand.strides, 0, count), 0});
  }
  std::vector<Strided*> layouts;
  for (Strided& batch : batches) layouts.push_back(&batch);
  merge_axes(layouts);
  Shape merged_batch = batches[0].shape.empty() ? Shape{1} : batches[0].shape;
  if (merged_batch.size() > 2) {
    merged_batch = {product(axes_of(merged_batch, 0, merged_batch.size() - 1)),
                    merged_batch.back()};
  }
  for (Operand& operand : operands) {
    const auto merged_view = [&] {
      return Strided{axes_of(operand.shape, 0, count), axes_of(operand.strides, 0, count), 0}
          .reshaped(merged_batch);
    };
    if (!merged_view()) operand = with_padded_rows(operand, operand.type, builder);
    Strided view = merged_view().value();
    view.shape.insert(view.shape.end(), operand.shape.end() - 3, operand.shape.end());
    view.strides.insert(view.strides.end(), operand.strides.end() - 3, operand.strides.end());
    view.offset = operand.offset;
    operand = operand.seen_as(view);
  }
}

Operand side_operand(const Node& node, size_t input, ScheduleBuilder& builder) {
  Operand side = as_activation(node.inputs[input], builder);
  const size_t rank = side.shape.size();
  if (input == 1) {
    Ints order = first_integers(rank);
    std::swap(order[rank - 2], order[rank - 1]);
    side = side.seen_as(side.transposed(order));
  }
  side = with_readable_rows(side, builder);
  Shape shape = side.shape;
  for (size_t axis = 0; axis + 2 < rank; ++axis) {
    const Dim& wanted = node.output()->shape[axis];
    const bool keeps_own_heads = input > 0 && axis + 3 == rank && wanted.is_static() &&
                                 shape[axis].is_static() && wanted != 0;
    if (!keeps_own_heads) shape[axis] = wanted;
  }
  return side.seen_as(side.broadcast_to(shape));
}

bool lower_attention(const Node& node, const Attention& attention, ScheduleBuilder& builder) {
  const Value* result = node.output();
  const size_t rank = result->shape.size();
  const Shape batch = axes_of(result->shape, 0, rank - 2);
  Shape scores = result->shape;
  scores.back() = node.inputs[1]->shape.back();

  AttentionDesc desc{AttentionSettings(attention)};
  std::vector<Operand> operands;
  for (size_t side = 0; side < 3; ++side) operands.push_back(side_operand(node, side, builder));
  for (const size_t input : {Attention::bias_input, Attention::second_bias_input}) {
    if (node.input(input) == nullptr) continue;
    operands.push_back(bias_operand(node.inputs[input], scores, operands[0].type, builder));
    ++desc.bias_count;
  }
  if (const Value* offset = node.input(Attention::query_offset_input);
      offset != nullptr && attention.has_window()) {
    if (const auto known = offset->known_integers(); known && known->size() == 1) {
      desc.query_offset = known->front();
    } else {
      desc.query_offsets_input = operands.size();
      operands.push_back(per_matrix(offset, batch, builder));
    }
  }
  if (const Value* lengths = node.input(Attention::key_lengths_input)) {
    desc.key_lengths_input = operands.size();
    operands.push_back(per_matrix(lengths, batch, builder));
  }

  // Heads are stored side by side, as the projection that usually follows wants them.
  Ints order = first_integers(rank);
  if (rank >= 4 && !result->is_output) std::swap(order[rank - 3], order[rank - 2]);
  operands.push_back(builder.allocate_for(result, order, true));
  merge_batch_axes(operands, builder);
  builder.add_step(desc, {operands.begin(), operands.end() - 1}, {operands.back()});
  return true;
}

bool has_attention_kernels(const Node& node, const Backend& backend) {
  const auto fits = [](const Dim& head_size) {
    return head_size.is_static() && head_size.value() >= 1 &&
           head_size.value() <= Attention::widest_head;
  };
  return fits(node.inputs[0]->shape.back()) && fits(node.output()->shape.back()) &&
         backend.handles(node);
}

const Registered<Lowering> attention_lowerings{
    lowering_of<Attention>(lower_attention, has_attention_kernels)};

}  // namespace

std::string AttentionDesc::parameters(const Step& /*step*/) const {
  std::vector<std::string> parts;
  if (left_window == unbounded && right_window == 0) {
    parts.emplace_back("causal");
  } else if (has_window()) {
    parts.push_back(text("window {} to {}", left_window, right_window));
  }
  if (key_lengths_input) parts.emplace_back("key lengths");
  if (softcap != 0) parts.emplace_back("soft cap");
  return join(parts, ", ");
}

double AttentionDesc::operations(const Step& step, const SymbolValues& symbols) const {
  const int64_t queries = HeadSizes(step.inputs[0]).rows.evaluate(symbols);
  const int64_t keys = HeadSizes(step.inputs[1]).rows.evaluate(symbols);
  const bool knows_offset =
      !query_offsets_input && query_offset.symbols_needed() <= std::ssize(symbols);
  auto mean_keys = static_cast<double>(keys);
  if (has_window() && knows_offset && queries > 0) {
    const SeenKeys seen(*this, query_offset.evaluate(symbols), keys);
    int64_t pairs = 0;
    for (int64_t query = 0; query < queries; ++query) pairs += seen.end(query) - seen.begin(query);
    mean_keys = static_cast<double>(pairs) / static_cast<double>(queries);
  }
  const int64_t elements =
      product(evaluate(step.inputs[0].shape, symbols)) + step.problem_size(symbols);
  return 2 * static_cast<double>(elements) * mean_keys;
}

int64_t heads_per_group(const Step& step, size_t side) {
  const Dim heads = HeadSizes(step.outputs[0]).heads;
  const Dim own_heads = HeadSizes(step.inputs[side]).heads;
  return heads == own_heads ? 1 : heads.value() / own_heads.value();
}

SeenKeys::SeenKeys(const AttentionSettings& settings, int64_t query_offset, int64_t length)
    : length_(std::max<int64_t>(length, 0)) {
  const int64_t offset = std::clamp(query_offset, -farthest, farthest);
  if (settings.left_window != AttentionSettings::unbounded) {
    low_ = offset - std::min(settings.left_window, farthest);
  }
  if (settings.right_window != AttentionSettings::unbounded) {
    high_ = offset + std::min(settings.right_window, farthest) + 1;
  }
}

}  // namespace ingot
