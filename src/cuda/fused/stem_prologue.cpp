#include "cuda/fused/stem_prologue.h"

#include <algorithm>

#include "cuda/codegen/program_source.h"
#include "plan/steps/pointwise.h"

namespace ingot::cuda {
namespace {

/// From one channel's value of a constant to the next one's, unless it varies in any other way.
std::optional<int64_t> channel_stride(const Operand& constant, const Operand& result,
                                      const Operand& image) {
  int64_t stride = 0;
  for (size_t axis = 0; axis < constant.shape.size(); ++axis) {
    if (constant.strides[axis] == 0 || constant.shape[axis] == 1) continue;
    if (constant.shape[axis] != image.shape.back() || !constant.strides[axis].is_static() ||
        result.strides[axis] != image.strides.back()) {
      return std::nullopt;
    }
    stride = constant.strides[axis].value();
  }
  return stride;
}

size_t first_computed_input(const Step& step) {
  return std::ranges::find(step.inputs, false, &Operand::is_constant) - step.inputs.begin();
}

}  // namespace

bool StemPrologue::fits(const Step& pointwise, const Step& layer) {
  const auto* desc = pointwise.as<PointwiseDesc>();
  if (desc == nullptr || desc->may_fault() ||
      std::ranges::count(pointwise.inputs, false, &Operand::is_constant) != 1) {
    return false;
  }
  const Operand& result = pointwise.outputs[0];
  return std::ranges::all_of(pointwise.inputs, [&](const Operand& input) {
    if (input.is_constant) return channel_stride(input, result, layer.inputs[0]).has_value();
    return input.strides == result.strides && element_bytes(input.type) <= 4;
  });
}

StemPrologue::StemPrologue(const Step* pointwise, const Step& layer)
    : first_(pointwise != nullptr ? *pointwise : layer),
      layer_(layer),
      image_(pointwise != nullptr ? first_computed_input(*pointwise) : 0) {}

std::string StemPrologue::source(DataType type) const {
  std::string pointers;
  for (size_t i = 0; exists() && i < first_.inputs.size(); ++i) {
    const Operand& input = first_.inputs[i];
    if (i == image_) continue;
    pointers += text("  const {}* input{};\n", stored_name(input.type), i);
  }
  const auto read = [&](const Instruction& load) -> std::string {
    if (static_cast<size_t>(load.input) == image_) return "value";
    const Operand& constant = first_.inputs[load.input];
    return text("widen(input{}[channel * {}])", load.input,
                channel_stride(constant, first_.outputs[0], layer_.inputs[0]).value());
  };
  const std::string statements =
      exists() ? program_statements(first_.get<PointwiseDesc>().program, type, false, read)
               : "      results[i] = value;\n";
  return text(R"(struct Prologue {{
  i64 unused;
{}  INLINE float apply({} value, int channel) const {{
    float results[1];
    for (int i = 0; i < 1; ++i) {{
{}    }}
    return results[0];
  }}
}};
)",
              pointers, compute_type_name(input_type()), statements);
}

Ints StemPrologue::words(const Binding& binding) const {
  Ints words{0};
  for (size_t i = 0; exists() && i < first_.inputs.size(); ++i) {
    if (i != image_) words.push_back(as_word(binding.inputs[i]));
  }
  return words;
}

}  // namespace ingot::cuda
