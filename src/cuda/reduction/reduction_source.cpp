#include "cuda/reduction/reduction_source.h"

#include <algorithm>

#include "cuda/codegen/program_source.h"

namespace ingot::cuda {
namespace {

const char* statistic_type(Statistic statistic) {
  switch (statistic) {
    case Statistic::sum: return "Total<Adding>";
    case Statistic::mean: return "Total<Adding, true>";
    case Statistic::max: return "Total<Maximising>";
    case Statistic::min: return "Total<Minimising>";
    case Statistic::product: return "Total<Multiplying>";
    case Statistic::softmax: return "Powers";
    case Statistic::log_softmax: return "ExcessPowers";
    case Statistic::layer_norm: return "Moments";
    default: return "SumOfSquares";
  }
}

/// 16 bytes of the narrowest floating-point type that the prologue streams.
int64_t width_for(const Step& step, const ReductionLayout& layout) {
  DataType type = DataType::float32;
  for (size_t i = 0; i < step.inputs.size(); ++i) {
    const DataType stored = step.inputs[i].type;
    if (loads(step.get<ReductionDesc>().prologue, i) && layout.inner_stride(i) == 1 &&
        is_floating(stored) && element_bytes(stored) == 2) {
      type = stored;
    }
  }
  return vector_width(layout.inner_size(), type);
}

}  // namespace

ReductionSource::ReductionSource(const Step& step)
    : layout(step), width(width_for(step, layout)), step_(step) {}

ReductionSource::Role ReductionSource::role_of(size_t input) const {
  if (layout.strides[input].is_fixed()) return Role::fixed;
  return loads(step_.get<ReductionDesc>().prologue, input) ? Role::term : Role::other;
}

int64_t ReductionSource::bytes_of(Role role) const {
  constexpr int64_t register_bytes = 4;
  int64_t bytes = 0;
  for (size_t i = 0; i < step_.inputs.size(); ++i) {
    if (role_of(i) != role) continue;
    const auto element = static_cast<int64_t>(element_bytes(step_.inputs[i].type));
    bytes += std::max(width * (moves_as_vector(i) ? element : register_bytes), register_bytes);
  }
  return bytes;
}

std::string ReductionSource::address(size_t operand) {
  std::string code = text("address{}", operand);
  const auto add_axes = [&](std::string index, const Shape& shape, const Shape& strides) {
    for (size_t axis = shape.size(); axis-- > 0;) {
      // An empty axis is never walked, but must not make the compiler divide by 0.
      const std::string extent = text("u32({})", shape[axis] == 0 ? "1" : sizes_(shape[axis]));
      if (strides[axis] != 0) {
        code +=
            text(" + i64({}{}) * {}", index, axis > 0 ? " % " + extent : "", sizes_(strides[axis]));
      }
      index += " / " + extent;
    }
  };
  add_axes("kept", layout.kept, layout.strides[operand].kept);
  add_axes("position", layout.reduced, layout.strides[operand].reduced);
  return code;
}

bool ReductionSource::moves_as_vector(size_t operand) const {
  const size_t input_count = step_.inputs.size();
  Shape steps = layout.strides[operand].kept;
  Shape inner = layout.strides[operand].reduced;
  if (layout.is_columnwise) std::swap(steps, inner);
  steps.insert(steps.end(), inner.begin(), inner.end() - 1);
  steps.push_back(operand < input_count ? step_.inputs[operand].offset
                                        : step_.outputs[operand - input_count].offset);
  return inner.back() == 1 &&
         std::ranges::all_of(steps, [&](const Dim& step) { return step.is_multiple_of(width); });
}

std::string ReductionSource::loader(Role role, const char* name, const char* signature) {
  std::string members;
  std::vector<std::string> values;
  for (size_t i = 0; i < step_.inputs.size(); ++i) {
    if (role_of(i) != role) continue;
    const char* type = stored_name(step_.inputs[i].type);
    if (moves_as_vector(i)) {
      members += text("Packed<{}, N> input{}; ", type, i);
      values.push_back(text("load<N>({})", address(i)));
    } else {
      members += text("Elements<{}, N> input{}; ", type, i);
      values.push_back(text("load_strided<N>({}, {})", address(i), sizes_(layout.inner_stride(i))));
    }
  }
  return text("  struct {0} {{ {1}}};\n  INLINE {0} {2} const {{\n    return {{{3}}};\n  }}\n",
              name, members, signature, join(values, ",\n            "));
}

std::string ReductionSource::statements(const Program& program, DataType type, bool rounds) const {
  return program_statements(program, type, rounds, [&](const Instruction& instruction) {
    if (instruction.kind != Instruction::Kind::load) return std::string("anchors[i]");
    const Role role = role_of(instruction.input);
    const char* holder = role == Role::term ? "terms" : "others";
    return text("{}.input{}[i]", role == Role::fixed ? "fixed" : holder, instruction.input);
  });
}

std::string ReductionSource::stores(bool of_totals) {
  const auto& desc = step_.get<ReductionDesc>();
  std::string code;
  for (size_t i = 0; i < step_.outputs.size(); ++i) {
    if (holds_totals(step_, i) != of_totals) continue;
    const size_t operand = step_.inputs.size() + i;
    const DataType type = step_.outputs[i].type;
    const bool is_vector = moves_as_vector(operand);
    const bool rounds = is_vector && ends_in_quantization(desc.epilogues[i]);
    const std::string store =
        is_vector ? text("{}({}, results)", rounds ? "store_rounded" : "store", address(operand))
                  : text("store_strided({}, {}, results)", address(operand),
                         sizes_(layout.inner_stride(operand)));
    code += text(R"(    {{
    {0} results[{1}];
#pragma unroll
    for (int i = 0; i < {1}; ++i) {{
{2}    }}
    {3};
    {4}
    }}
)",
                 rounds ? "float" : compute_type_name(type),
                 of_totals && !layout.is_columnwise ? 1 : width,
                 statements(desc.epilogues[i], type, rounds), store,
                 may_overflow_fp16(desc.epilogues[i], step_.inputs, type)
                     ? "check_fp16_range(results, fault);"
                     : "");
  }
  return code;
}

std::string ReductionSource::code() {
  const auto& desc = step_.get<ReductionDesc>();
  std::string addresses;
  std::string prefetches;
  size_t number = 0;
  for (const auto* operands : {&step_.inputs, &step_.outputs}) {
    for (const Operand& operand : *operands) {
      if (operand.is_constant) prefetches += text("prefetch_to_l2({}); ", address(number));
      addresses += text("  {}* address{};\n", stored_name(operand.type), number++);
    }
  }
  const std::string loaders = loader(Role::fixed, "Fixed", "load_fixed(u32 kept)") +
                              loader(Role::term, "Terms", "load_terms(u32 kept, u32 position)") +
                              loader(Role::other, "Others", "load_others(u32 kept, u32 position)");
  const std::string count = sizes_(product(layout.kept));
  const std::string length = sizes_(product(layout.reduced));
  const std::string element_stores = stores(false);
  const std::string total_stores = stores(true);
  return text(R"(#include "cuda/codegen/pointwise.cuh"
#include "cuda/reduction/statistics.cuh"
using Statistic = {};
struct Operands {{
  static constexpr int N = Config::width;
  static constexpr bool writes_elements = {};
  Fault fault;
{}  i64 sizes[{}];
  INLINE u32 count() const {{ return u32({}); }}
  INLINE u32 length() const {{ return u32({}); }}
  INLINE void prefetch_constants(u32 kept, u32 position) const {{ {}}}
{}  static INLINE void prologue(const Fixed& fixed, const Terms& terms, float (&results)[N]) {{
#pragma unroll
    for (int i = 0; i < N; ++i) {{
{}    }}
  }}
  INLINE void store_elements(u32 kept, u32 position, const Fixed& fixed, const Terms& terms,
                             const Others& others, const float (&anchors)[N]) const {{
{}  }}
  INLINE void store_totals(u32 kept, const Fixed& fixed, const float (&anchors)[N]) const {{
{}  }}
}};
)",
              statistic_type(desc.statistic), writes_elements(step_), addresses, sizes_.count(),
              count, length, prefetches, loaders,
              statements(desc.prologue, DataType::float32, false), element_stores, total_stores);
}

Ints ReductionSource::words(const Binding& binding) const {
  Ints words = fault_words(binding);
  for (const void* address : binding.inputs) words.push_back(as_word(address));
  for (const void* address : binding.outputs) words.push_back(as_word(address));
  return joined(words, sizes_.values(binding.symbols));
}

}  // namespace ingot::cuda
