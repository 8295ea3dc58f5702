#include "plan/steps/reduction.h"

#include <algorithm>

namespace ingot {
namespace {

/// A GPU's block takes whole groups, with at least a thread for each vector.
constexpr int64_t widest_group = 256;

/// The operands along the reduced axes alone, or along the others.
std::vector<Strided> merged_axes(const Step& step, bool of_reduced) {
  const std::vector<bool>& is_reduced = step.get<ReductionDesc>().is_reduced;
  std::vector<Strided> parts;
  for (const auto* operands : {&step.inputs, &step.outputs}) {
    for (const Operand& operand : *operands) {
      Strided& part = parts.emplace_back();
      for (size_t axis = 0; axis < is_reduced.size(); ++axis) {
        if (is_reduced[axis] != of_reduced) continue;
        part.shape.push_back(step.inputs[0].shape[axis]);
        part.strides.push_back(operand.strides[axis]);
      }
    }
  }
  std::vector<Strided*> layouts;
  layouts.reserve(parts.size());
  for (Strided& part : parts) layouts.push_back(&part);
  merge_axes(layouts);
  for (Strided& part : parts) {
    if (part.shape.empty()) part = {{1}, {0}, 0};
  }
  return parts;
}

/// Counts a short innermost reduced axis among the kept ones, where it continues the last of those,
/// or where the rows would be too long to hold.
void gather_groups_into_columns(ReductionLayout& layout) {
  const Dim width = layout.reduced.back();
  if (layout.reduced.size() < 2 || !width.is_static() || width.value() < 1 ||
      width.value() > widest_group) {
    return;
  }
  const bool continues = std::ranges::all_of(layout.strides, [&](const auto& strides) {
    return strides.kept.back() == strides.reduced.back() * width;
  });
  const Dim length = product(layout.reduced);
  if (!continues && length.is_static() && length.value() <= longest_held_row) return;
  layout.is_columnwise = true;
  layout.group = width.value();
  layout.reduced.pop_back();
  if (!continues) layout.kept.emplace_back(1);
  layout.kept.back() = layout.kept.back() * width;
  for (ReductionLayout::Strides& strides : layout.strides) {
    if (continues) strides.kept.pop_back();
    strides.kept.push_back(strides.reduced.back());
    strides.reduced.pop_back();
  }
}

}  // namespace

std::string ReductionDesc::parameters(const Step& /*step*/) const {
  constexpr const char* names[] = {"sum",     "mean",        "max",         "min",      "product",
                                   "softmax", "log_softmax", "standardize", "rms_scale"};
  Shape axes;
  for (int64_t axis = 0; axis < std::ssize(is_reduced); ++axis) {
    if (is_reduced[axis]) axes.emplace_back(axis);
  }
  std::vector<std::string> stages{functions_of(prologue),
                                  text("{} over {}", names[static_cast<int>(statistic)], axes)};
  for (const Program& epilogue : epilogues) stages.push_back(functions_of(epilogue));
  std::erase(stages, "");
  return join(stages, ", ");
}

std::optional<std::string> ReductionDesc::summary(const Step& step) const {
  return text("{} {}: {}", step.outputs[0].type, step.inputs[0].shape, parameters(step));
}

bool writes_elements(const Step& step) {
  return std::ranges::count(step.outputs, step.inputs[0].shape, &Operand::shape) > 0;
}

bool loads(const Program& program, size_t input) {
  return std::ranges::any_of(program, [&](const Instruction& instruction) {
    return instruction.kind == Instruction::Kind::load &&
           instruction.input == static_cast<int>(input);
  });
}

bool ReductionLayout::Strides::is_fixed() const {
  return std::ranges::all_of(reduced, [](const Dim& stride) { return stride == 0; });
}

ReductionLayout::ReductionLayout(const Step& step) {
  const auto& desc = step.get<ReductionDesc>();
  const std::vector<Strided> along_kept = merged_axes(step, false);
  const std::vector<Strided> along_reduced = merged_axes(step, true);
  kept = along_kept[0].shape;
  reduced = along_reduced[0].shape;
  for (size_t i = 0; i < along_kept.size(); ++i) {
    strides.push_back({along_kept[i].strides, along_reduced[i].strides});
  }
  is_columnwise = !desc.is_reduced.back();
  if (!is_columnwise && is_norm(desc.statistic)) gather_groups_into_columns(*this);
}

}  // namespace ingot
