// Writes the `Epilogue` struct with which the kernels of layers finish their sums.
#include "cuda/codegen/program_source.h"
#include "cuda/codegen/sizes.h"
#include "plan/steps/conv.h"

namespace ingot::cuda {
namespace {

bool is_column(const Operand& operand) { return operand.strides[0] == 0; }

bool is_byte(DataType type) { return type == DataType::uint8 || type == DataType::int8; }

/// The offset that a row's or a filter's number stands for.
std::string offset_along(const Strided& axes, const std::string& number, SizeArguments& size) {
  std::string offset = "0";
  std::string rest = text("u32({})", number);
  for (size_t axis = axes.shape.size(); axis-- > 0;) {
    const std::string count = text("u32({})", size(axes.shape[axis]));
    if (axes.strides[axis] != 0) {
      offset +=
          text(" + {}{} * {}", rest, axis == 0 ? "" : " % " + count, size(axes.strides[axis]));
    }
    rest += " / " + count;
  }
  return offset;
}

/// Functions for the operands that have a `TileLayout`, and the sizes that those need.
struct LayoutFunctions {
  explicit LayoutFunctions(const Step& step) {
    for (const auto& [input, layout] : step.conv().input_layouts)
      add(text("input{}", input), layout);
    if (step.conv().output_layout) add("output", *step.conv().output_layout);
  }

  void add(const std::string& name, const TileLayout& layout) {
    const std::string of_row = offset_along(layout.rows, "row", size);
    code +=
        text("  INLINE auto* {0}_at(i64 row, int filter) const {{ return {0} + ({1}) + ({2}); }}\n",
             name, of_row, offset_along(layout.filters, "filter", size));
  }

  SizeArguments size{"sizes"};
  std::string code;
};

int64_t run_of(const Operand& operand, const TileLayout& layout) {
  int64_t run = layout.aligned_run();
  while (!operand.offset.is_multiple_of(run)) run /= 2;
  return run;
}

std::string load_expression(const Step& step, size_t input) {
  const Operand& operand = step.inputs[input];
  const auto layout = step.conv().input_layouts.find(input);
  if (layout == step.conv().input_layouts.end()) {
    return text("load<N>(input{} + {}filter)", input, is_column(operand) ? "" : "row * filters + ");
  }
  return text("load_each<{}, N, {}>([&](int i) {{ return input{}_at(row, filter + i); }})",
              stored_name(operand.type), run_of(operand, layout->second), input);
}

std::string store_statement(const Step& step) {
  const ConvDesc& conv = step.conv();
  if (!conv.output_layout) {
    return text("{}(output + row * output_stride + filter, results)",
                ends_in_quantization(conv.epilogue) ? "store_rounded" : "store");
  }
  return text("store_each<{}, {}>([&](int i) {{ return output_at(row, filter + i); }}, results)",
              stored_name(step.outputs[0].type), run_of(step.outputs[0], *conv.output_layout));
}

/// One of the two structs of operands, and the function that loads it.
std::string operand_loader(const Step& step, bool of_columns) {
  std::string members;
  std::vector<std::string> loads;
  for (size_t i = 1; i < step.inputs.size(); ++i) {
    if (is_column(step.inputs[i]) != of_columns) continue;
    members += text("Packed<{}, N> input{}; ", stored_name(step.inputs[i].type), i);
    loads.push_back(load_expression(step, i));
  }
  return text(R"(  template <int N> struct {0} {{ {1}}};
  template <int N> INLINE {0}<N> {2} const {{ return {{{3}}}; }}
)",
              of_columns ? "Columns" : "Cells", members,
              of_columns ? "load_columns(int filter)" : "load_cells(i64 row, int filter)",
              join(loads, ", "));
}

/// Lets each load of 8-bit integers that are only cast to FP32 give FP32 itself.
Program with_widening_loads(Program program) {
  for (int position = 0; position + 1 < std::ssize(program); ++position) {
    Instruction& load = program[position];
    const auto reads_integers = [&](const Instruction& user) {
      if (user.kind != Instruction::Kind::apply || user.casts_to_float32_or(DataType::float32))
        return false;
      const auto arguments = std::span(user.arguments).first(operand_count(user.function.op));
      return std::ranges::count(arguments, position) > 0;
    };
    if (load.kind == Instruction::Kind::load && is_byte(load.type) &&
        std::ranges::none_of(program, reads_integers)) {
      load.type = DataType::float32;
    }
  }
  return program;
}

std::string element_statements(const Step& step) {
  const ConvDesc& conv = step.conv();
  const DataType type = step.outputs[0].type;
  const auto read = [&](const Instruction& load) {
    if (load.kind == Instruction::Kind::anchor_result) return std::string("sums[i]");
    const Operand& input = step.inputs[load.input];
    const std::string packed =
        text("{}.input{}", is_column(input) ? "columns" : "cells", load.input);
    const bool widens = is_byte(input.type) && !is_byte(load.type);
    return widens ? text("scalar::cast_byte({}, i)", packed) : packed + "[i]";
  };
  std::string code = program_statements(with_widening_loads(conv.epilogue), type,
                                        ends_in_quantization(conv.epilogue), read);
  // An FP32 input that is broadcast may be a mask.
  const auto is_fp32 = [&](const auto& entry) {
    return step.inputs[entry.first].type == DataType::float32;
  };
  if (element_bytes(type) == 2 && conv.epilogue.back().type == DataType::float32 &&
      std::ranges::any_of(conv.input_layouts, is_fp32)) {
    code +=
        text("      results[i] = scalar::keep_mask_finite<{}>(results[i]);\n", stored_name(type));
  }
  return code;
}

std::string overflow_statement(const Step& step) {
  const Program& program = step.conv().epilogue;
  if (!may_overflow_fp16(program, step.inputs, step.outputs[0].type)) return "";
  const auto may_be_mask = [](const Operand& input) {
    return !input.is_constant && input.type == DataType::float32;
  };
  if (may_make_mask(program) ||
      std::any_of(step.inputs.begin() + 1, step.inputs.end(), may_be_mask)) {
    return "check_fp16_range(results, fault, is_there);";
  }
  return "watch.add(results, is_there);";
}

}  // namespace

std::string epilogue_source(const Step& step) {
  const ConvDesc& conv = step.conv();
  const Operand& output = step.outputs[0];
  std::string members;
  std::string prefetches;
  std::string cell_visits;
  for (size_t i = 1; i < step.inputs.size(); ++i) {
    members += text("  const {}* input{};\n", stored_name(step.inputs[i].type), i);
    if (is_column(step.inputs[i])) {
      prefetches += text("prefetch_to_l2(input{} + filter); ", i);
    } else if (!conv.input_layouts.contains(i)) {
      cell_visits += text("visit(input{} + row * filters + filter); ", i);
    }
  }
  if (conv.has_layouts()) {
    const LayoutFunctions layouts(step);
    members += text("  i64 sizes[{}];\n{}", layouts.size.count(), layouts.code);
  }
  return text(R"(struct Epilogue {{
  static constexpr bool is_aligned = {0};
  {1}* output;
  i64 output_stride;
  i64 filters;
  Fault fault;
{2}{3}{4}  INLINE void prefetch_columns(int filter) const {{ {5}}}
  template <class Visit>
  INLINE void for_each_cell_input(i64 row, int filter, Visit visit) const {{ {10}}}
  template <int N>
  INLINE void compute(const float (&sums)[N], const Columns<N>& columns, const Cells<N>& cells,
                      {7} (&results)[N], bool is_there, OverflowWatch& watch) const {{
#pragma unroll
    for (int i = 0; i < N; ++i) {{
{6}    }}
    {9}
  }}
  template <int N>
  INLINE void finish(const float (&sums)[N], const Columns<N>& columns, const Cells<N>& cells,
                     i64 row, int filter, bool is_there, OverflowWatch& watch) const {{
    {7} results[N];
    compute(sums, columns, cells, results, is_there, watch);
    if (is_there) {8};
  }}
  template <int N>
  INLINE void finish(const float (&sums)[N], const Columns<N>& columns, const Cells<N>& cells,
                     i64 row, int filter, bool is_there = true) const {{
    OverflowWatch watch;
    finish(sums, columns, cells, row, filter, is_there, watch);
    watch.report(fault);
  }}
  template <int N>
  INLINE void finish(const float (&sums)[N], i64 row, int filter) const {{
    finish(sums, load_columns<N>(filter), load_cells<N>(row, filter), row, filter);
  }}
}};
)",
              conv.group_filters() % vector_elements == 0 && is_aligned(output),
              stored_name(output.type), members, operand_loader(step, true),
              operand_loader(step, false), prefetches, element_statements(step),
              ends_in_quantization(conv.epilogue) ? "float" : compute_type_name(output.type),
              store_statement(step), overflow_statement(step), cell_visits);
}

std::vector<Operand> cell_inputs(const Step& step) {
  std::vector<Operand> cells(step.inputs.begin() + 1, step.inputs.end());
  std::erase_if(cells, is_column);
  return cells;
}

bool reads_only_columns(const Step& step) {
  return !step.conv().has_layouts() && cell_inputs(step).empty();
}

Ints epilogue_words(const Step& step, const Binding& binding) {
  const Operand& output = step.outputs[0];
  Ints words{as_word(binding.outputs[0]), binding(output.strides[0]), binding(output.shape[1])};
  words = joined(words, fault_words(binding));
  for (size_t i = 1; i < step.inputs.size(); ++i) words.push_back(as_word(binding.inputs[i]));
  if (!step.conv().has_layouts()) return words;
  return joined(words, LayoutFunctions(step).size.values(binding.symbols));
}

}  // namespace ingot::cuda
