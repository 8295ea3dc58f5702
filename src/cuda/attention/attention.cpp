#include "cuda/attention/attention.h"

#include <algorithm>
#include <cmath>

#include "cuda/device/tensor_map.h"
#include "cuda/gemm/tensor_cores.h"
#include "plan/steps/attention.h"

namespace ingot::cuda {
namespace {

std::span<const Operand> biases_of(const Step& step) {
  return std::span(step.inputs)
      .subspan(AttentionDesc::first_bias_input, step.get<AttentionDesc>().bias_count);
}

bool varies_by_query(const Operand& bias) {
  return bias.strides.end()[-2] != 0 && HeadSizes(bias).rows != 1;
}

/// Whether a thread loads eight of its elements at once, rather than two.
bool has_wide_loads(const Operand& bias) {
  return varies_by_query(bias) && element_bytes(bias.type) == 2;
}

bool is_aligned_bias(const Operand& bias, const Strided& layout) {
  const int64_t width = has_wide_loads(bias) ? 8 : 2;
  for (size_t axis = 0; axis + 1 < layout.shape.size(); ++axis) {
    if (layout.shape[axis] != 1 && !layout.strides[axis].is_multiple_of(width)) return false;
  }
  // A last vector may reach into the gap before the next row.
  return varies_by_query(bias) && layout.strides.back() == 1 && layout.offset.is_multiple_of(width);
}

std::string bias_declaration(const char* name, const Step& step, size_t index) {
  const bool exists = index < biases_of(step).size();
  const Operand& bias = exists ? biases_of(step)[index] : step.inputs[0];
  const auto flag = [&](const char* flag_name, bool value) {
    return text("static constexpr bool {} = {}; ", flag_name, exists && value);
  };
  const std::string flags = flag("exists", true) + flag("varies_by_query", varies_by_query(bias)) +
                            flag("is_contiguous", bias.strides.back() == 1) +
                            flag("has_wide_loads", has_wide_loads(bias)) +
                            flag("is_always_aligned", is_aligned_bias(bias, bias));
  return text("struct {} {{ using Type = {}; static constexpr int index = {}; {}}};", name,
              stored_name(bias.type), index, flags);
}

HeadStack stack_of(const Operand& operand, void* address, const Binding& binding) {
  Ints strides = evaluate(operand.strides, binding.symbols);
  if (strides.size() == 4) strides.insert(strides.begin(), 0);
  return {address, strides[0], strides[1], strides[2], strides[3], strides[4]};
}

/// Causal runs are sorted by length within sections, which are as large as the L2 cache allows.
int64_t heads_per_section(const Step& step, const AttentionParams& params, const Target& target) {
  const HeadWidths widths(step);
  const int64_t columns = ceil_div(widths.head_size, heads_per_group(step, 1)) +
                          ceil_div(widths.value_head_size, heads_per_group(step, 2));
  const int64_t head_bytes =
      params.keys * columns * static_cast<int64_t>(element_bytes(step.inputs[1].type));
  const int64_t room = std::max<int64_t>(target.l2_bytes / 2, 1);
  const int64_t sections = std::max<int64_t>(ceil_div(params.all_heads * head_bytes, room), 1);
  return std::max<int64_t>(ceil_div(params.all_heads, sections), 1);
}

}  // namespace

HeadWidths::HeadWidths(const Step& step) : HeadWidths(step, Attention::widest_head) {}

HeadWidths::HeadWidths(const Step& step, int64_t widest_part)
    : head_size(step.inputs[0].shape.back().value()),
      value_head_size(step.inputs[2].shape.back().value()),
      value_parts(ceil_div(value_head_size, widest_part)),
      part_width(round_up(ceil_div(value_head_size, value_parts), 8)) {}

int64_t count_runs(const Step& step, const HeadWidths& widths, int64_t block_queries,
                   const SymbolValues& symbols) {
  Ints shape = evaluate(step.outputs[0].shape, symbols);
  shape.back() = widths.value_parts;
  shape.end()[-2] = ceil_div(shape.end()[-2], block_queries);
  return product(shape);
}

bool suits_tensor_cores(const Step& step, const Target& target) {
  const DataType type = step.inputs[0].type;
  return element_bytes(type) == 2 && OperandTypes{type, type}.suit(target);
}

bool suits_tma(const Step& step, const Target& target) {
  const auto walks_forwards = [](const Operand& operand) {
    return std::ranges::all_of(operand.strides, &Dim::is_never_negative);
  };
  return target.has_wgmma && suits_tensor_cores(step, target) &&
         std::ranges::all_of(std::span(step.inputs).first(3), walks_forwards);
}

int64_t bias_registers(const Step& step, int64_t keys) {
  int64_t bytes = 0;
  for (const Operand& bias : biases_of(step)) {
    bytes += varies_by_query(bias) ? keys / 2 * static_cast<int64_t>(element_bytes(bias.type))
                                   : 4 * ceil_div(keys, warp_size);
  }
  return bytes / 4;
}

Config AttentionKernel::common_config() const {
  const auto& desc = step_.get<AttentionDesc>();
  return Config()
      .type("Input", step_.inputs[0].type)
      .type("Output", step_.outputs[0].type)
      .number("head_size", widths_.head_size)
      .number("value_head_size", widths_.value_head_size)
      .number("value_parts", widths_.value_parts)
      .number("part_width", widths_.part_width)
      .number("key_group", heads_per_group(step_, 1))
      .number("value_group", heads_per_group(step_, 2))
      .flag("has_outer_axis", step_.outputs[0].shape.size() > 4)
      .flag("has_left_window", desc.left_window != AttentionDesc::unbounded)
      .flag("has_right_window", desc.right_window != AttentionDesc::unbounded)
      .flag("has_query_offsets", desc.query_offsets_input.has_value())
      .flag("has_key_lengths", desc.key_lengths_input.has_value())
      .flag("has_softcap", desc.softcap != 0)
      .member(bias_declaration("FirstBias", step_, 0))
      .member(bias_declaration("SecondBias", step_, 1))
      .flag("has_column_factors", desc.quantization && desc.quantization->has_column_factors)
      .flag("has_positive_scale", desc.scale > 0 || desc.softcap != 0)
      .flag("zeroes_nan_rows", desc.zeroes_nan_rows);
}

AttentionParams AttentionKernel::params_for(const Binding& binding) const {
  const auto& desc = step_.get<AttentionDesc>();
  const auto input = [&](std::optional<size_t> i) {
    return i ? stack_of(step_.inputs[*i], binding.inputs[*i], binding) : HeadStack{};
  };
  const Ints shape = evaluate(step_.outputs[0].shape, binding.symbols);
  const SeenKeys window(desc, desc.query_offset.evaluate(binding.symbols), 0);
  const bool is_causal = desc.has_window() && desc.left_window == AttentionDesc::unbounded;
  const float cap = std::abs(desc.softcap);
  AttentionParams params{.q = input(0),
                         .k = input(1),
                         .v = input(2),
                         .output = stack_of(step_.outputs[0], binding.outputs[0], binding),
                         .batch = checked_int32(shape.end()[-4]),
                         .heads = checked_int32(shape.end()[-3]),
                         .all_heads = checked_int32(product(Ints(shape.begin(), shape.end() - 2))),
                         .queries = checked_int32(shape.end()[-2]),
                         .keys = checked_int32(binding(HeadSizes(step_.inputs[1]).rows)),
                         .scale = cap != 0 ? cap : desc.scale,
                         .capped_scale = cap != 0 ? desc.scale / cap : 0,
                         .is_reversed = !is_causal && runs_in_reverse(binding),
                         .window_begin = window.low(),
                         .window_end = window.high(),
                         .quantization = quantization_params(desc.quantization, binding),
                         .query_offsets = input(desc.query_offsets_input),
                         .key_lengths = input(desc.key_lengths_input)};
  params.section_heads =
      checked_int32(heads_per_section(step_, params, GpuQueue::of(binding).gpu.target));
  for (size_t i = 0; i < desc.bias_count; ++i) {
    const Operand& bias = biases_of(step_)[i];
    const Strided layout{to_shape(evaluate(bias.shape, binding.symbols)),
                         to_shape(evaluate(bias.strides, binding.symbols)), binding(bias.offset)};
    params.biases[i] = {input(AttentionDesc::first_bias_input + i), is_aligned_bias(bias, layout)};
  }
  return params;
}

std::array<CUtensorMap, 3> AttentionKernel::maps_for(const Binding& binding, int64_t row_bytes,
                                                     int64_t block_queries,
                                                     int64_t tile_keys) const {
  const auto map = [&](size_t input, int64_t rows) {
    const Operand& operand = step_.inputs[input];
    const Ints shape = evaluate(operand.shape, binding.symbols);
    const Ints strides = evaluate(operand.strides, binding.symbols);
    Ints box(shape.size() - 1, 1);
    box[0] = rows;
    const MappedTensor tensor{.gpu = GpuQueue::of(binding).gpu,
                              .address = binding.inputs[input],
                              .type = operand.type,
                              .row_bytes = row_bytes,
                              .sizes = {shape.rbegin(), shape.rend()},
                              .strides = {strides.rbegin() + 1, strides.rend()}};
    return tensor.boxes(box);
  };
  // A map cannot be empty. Without keys, theirs is never read.
  const bool has_keys = binding(HeadSizes(step_.inputs[1]).rows) > 0;
  return {map(0, block_queries), map(has_keys ? 1 : 0, tile_keys),
          map(has_keys ? 2 : 0, tile_keys)};
}

}  // namespace ingot::cuda
