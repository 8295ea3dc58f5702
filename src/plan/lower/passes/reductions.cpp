// Merges element-wise steps and copies into the reductions, softmaxes and norms next to them.
#include <algorithm>
#include <map>
#include <utility>

#include "core/tensors.h"
#include "plan/lower/passes/axis_map.h"
#include "plan/lower/passes/passes.h"
#include "plan/lower/passes/schedule_editor.h"
#include "plan/lower/passes/splice.h"
#include "plan/schedule/unfused_form.h"
#include "plan/steps/pointwise.h"
#include "plan/steps/reduction.h"

namespace ingot {
namespace {

using Kind = Instruction::Kind;

// These bound a kernel's registers.
constexpr size_t most_inputs = 10;
constexpr size_t most_outputs = 3;
constexpr size_t most_instructions = 64;
/// An element-wise step of at most this cost is computed again wherever its result is broadcast.
constexpr int most_repeated_cost = 2;

/// The program, with each load of `input` replaced by what `inner` computes.
Program with_inlined(const Program& program, int input, const Program& inner) {
  Program result;
  const auto append = [&](Instruction instruction, std::vector<int>& places) {
    const bool applies = instruction.kind == Kind::apply;
    for (int i = 0; applies && i < operand_count(instruction.function.op); ++i) {
      instruction.arguments[i] = places[instruction.arguments[i]];
    }
    places.push_back(static_cast<int>(result.size()));
    result.push_back(std::move(instruction));
  };
  if (!loads(program, input)) return program;
  std::vector<int> inner_places;
  for (const Instruction& instruction : inner) append(instruction, inner_places);
  std::vector<int> places;
  for (const Instruction& instruction : program) {
    if (instruction.kind == Kind::load && instruction.input == input) {
      places.push_back(inner_places.back());
    } else {
      append(instruction, places);
    }
  }
  return result;
}

bool is_absorbable(const Step& step) {
  const auto* pointwise = step.as<PointwiseDesc>();
  return pointwise != nullptr && step.outputs.size() == 1 && !has_lookups(pointwise->program);
}

bool repeats(const Strided& view) {
  for (size_t axis = 0; axis < view.shape.size(); ++axis) {
    if (view.shape[axis] != 1 && view.strides[axis] == 0) return true;
  }
  return false;
}

/// The view as if each repetition of its elements had a buffer of its own, behind the one before.
Strided with_repeats_apart(Strided view, Dim buffer_elements) {
  for (size_t axis = view.shape.size(); axis-- > 0;) {
    if (view.strides[axis] != 0) continue;
    view.strides[axis] = buffer_elements;
    buffer_elements = buffer_elements * view.shape[axis];
  }
  return view;
}

/// The reduction's axes, split to fit the other step's, if both views hold the same elements.
std::optional<AxisMap> common_axes(const Strided& own, const Strided& other) {
  Strided distinct = own;
  for (size_t axis = 0; axis < own.shape.size(); ++axis) {
    if (own.strides[axis] == 0) distinct.shape[axis] = 1;
  }
  if (own.offset != other.offset || product(distinct.shape) != product(other.shape) ||
      product(own.shape) == 1 || product(own.shape) == 0 || !AxisMap::between(other, distinct)) {
    return std::nullopt;
  }
  return AxisMap::between(own, other);
}

bool is_same_view(const Operand& a, const Operand& b) {
  return a.buffer == b.buffer && a.offset == b.offset && a.strides == b.strides;
}

bool uses_buffer(const std::vector<Operand>& operands, int buffer) {
  return std::ranges::count(operands, buffer, &Operand::buffer) > 0;
}

/// Whether the merged step's vectors are as wide as the reduction's own, for all its operands.
bool keeps_vectors(const Step& reduction, const Step& merged) {
  const ReductionLayout before(reduction);
  const ReductionLayout after(merged);
  if (after.is_columnwise != before.is_columnwise || after.group != before.group) return false;
  const SymbolValues typical(merged.any_sizes().size(), 256);
  constexpr int64_t long_run = 32;
  if (after.inner_size() != before.inner_size() &&
      (!after.inner_size().is_multiple_of(vector_elements) ||
       after.inner_size().evaluate(typical) < long_run)) {
    return false;
  }
  const auto count_scattered = [](const Step& step, const ReductionLayout& layout) {
    const SymbolValues sizes(step.any_sizes().size(), 256);
    int count = 0;
    for (size_t i = 0; i < layout.strides.size(); ++i) {
      const int64_t stride = layout.inner_stride(i).evaluate(sizes);
      count += stride != 0 && stride != 1 && !layout.strides[i].is_fixed() ? 1 : 0;
    }
    return count;
  };
  return count_scattered(merged, after) <= count_scattered(reduction, before);
}

/// A reduction step and an element-wise one, on common axes, while they are being merged.
class Merger {
 public:
  Merger(const Step& reduction, const Step& pointwise, const AxisMap& axes)
      : desc(reduction.get<ReductionDesc>()),
        program(pointwise.get<PointwiseDesc>().program),
        result(pointwise.outputs[0].seen_as(axes.from_writer(pointwise.outputs[0]))),
        origins_(merged_origins(reduction.origins, pointwise.origins)) {
    const std::vector<bool> was_reduced = std::exchange(desc.is_reduced, {});
    for (size_t axis = 0; axis < was_reduced.size(); ++axis) {
      desc.is_reduced.resize(axes.axes_from_first(axis + 1), was_reduced[axis]);
    }
    for (const Operand& own : reduction.inputs)
      inputs.push_back(own.seen_as(axes.from_reader(own)));
    for (size_t i = 0; i < reduction.outputs.size(); ++i) {
      const Operand output = reduction.outputs[i].seen_as(axes.from_reader(reduction.outputs[i]));
      outputs.push_back(holds_totals(reduction, i) ? as_totals(output) : output);
    }
    for (Instruction& instruction : program) {
      if (instruction.kind != Kind::load) continue;
      const Operand& own = pointwise.inputs[instruction.input];
      const Operand input = own.seen_as(axes.from_writer(own));
      const auto same = std::ranges::find_if(
          inputs, [&](const Operand& other) { return is_same_view(input, other); });
      instruction.input = static_cast<int>(same - inputs.begin());
      if (same == inputs.end()) inputs.push_back(input);
    }
  }

  Operand as_totals(Operand output) const {
    for (size_t axis = 0; axis < output.shape.size(); ++axis) {
      if (desc.is_reduced[axis]) output.shape[axis] = 1;
    }
    return output;
  }

  /// Drops the inputs that no program loads any more. Nothing if the step has grown too large.
  std::optional<Step> finish() {
    std::vector<Program*> programs{&desc.prologue};
    for (Program& epilogue : desc.epilogues) programs.push_back(&epilogue);
    std::vector<Operand> used;
    std::map<int, int> places;
    for (Program* each : programs) {
      if (each->size() > most_instructions) return std::nullopt;
      for (Instruction& instruction : *each) {
        if (instruction.kind != Kind::load) continue;
        const auto [place, is_new] = places.emplace(instruction.input, used.size());
        if (is_new) used.push_back(inputs[instruction.input]);
        instruction.input = place->second;
      }
    }
    if (used.empty() || used.size() > most_inputs || outputs.size() > most_outputs) {
      return std::nullopt;
    }
    return Step{desc, used, outputs, origins_};
  }

  ReductionDesc desc;
  std::vector<Operand> inputs;
  std::vector<Operand> outputs;
  /// The element-wise step's, which loads from `inputs`.
  Program program;
  Operand result;

 private:
  std::vector<Origin> origins_;
};

class ReductionFuser {
 public:
  explicit ReductionFuser(Schedule& schedule) : editor_(schedule) {}

  void run() {
    // In this order, a step between two reductions goes to the one that need not store its result.
    absorb_all([&](size_t place) { return absorb_producer(place, false); });
    absorb_all([&](size_t place) { return absorb_consumer(place); });
    absorb_all([&](size_t place) { return absorb_producer(place, true); });
    editor_.finish();
  }

 private:
  /// `absorb` merges one step into the reduction at a place, and says where the result is.
  void absorb_all(const std::function<std::optional<size_t>(size_t place)>& absorb) {
    for (size_t start = 0; start < editor_.size(); ++start) {
      if (!editor_.exists(start) || !editor_[start].as<ReductionDesc>()) continue;
      for (std::optional<size_t> place = start; place;) place = absorb(*place);
    }
  }

  std::optional<size_t> absorb_producer(size_t place, bool may_store) {
    for (size_t input = 0; input < editor_[place].inputs.size(); ++input) {
      const std::set<size_t>& writers = editor_.writers(editor_[place].inputs[input].buffer);
      const auto next = writers.lower_bound(place);
      if (next == writers.begin()) continue;
      const size_t producer = *std::prev(next);
      const auto merged = with_producer(editor_[place], input, editor_[producer], may_store);
      if (const auto where = replace(place, producer, merged)) return where;
    }
    return std::nullopt;
  }

  std::optional<size_t> absorb_consumer(size_t place) {
    std::set<size_t> consumers;
    for (const Operand& output : editor_[place].outputs) {
      const std::set<size_t>& readers = editor_.readers(output.buffer);
      consumers.insert(readers.upper_bound(place), readers.end());
    }
    for (const size_t consumer : consumers) {
      const auto merged = with_consumer(editor_[place], editor_[consumer]);
      if (const auto where = replace(place, consumer, merged)) return where;
    }
    return std::nullopt;
  }

  /// Whether the buffer only passes from one step to one other.
  bool is_private(int buffer) const {
    return editor_.is_internal(buffer) && editor_.readers(buffer).size() == 1 &&
           editor_.writers(buffer).size() == 1;
  }

  std::optional<Step> with_producer(const Step& reduction, size_t input, const Step& producer,
                                    bool may_store) const {
    const Operand& link = reduction.inputs[input];
    if (!is_absorbable(producer) || !fits_in_float(link.type) ||
        std::ranges::count(reduction.inputs, link.buffer, &Operand::buffer) > 1 ||
        uses_buffer(producer.inputs, link.buffer) || uses_buffer(reduction.outputs, link.buffer)) {
      return std::nullopt;
    }
    const Program& program = producer.get<PointwiseDesc>().program;
    const auto axes = common_axes(link, producer.outputs[0]);
    if (!axes || !fits_in_float(program.back().type)) return std::nullopt;
    const bool stores = !is_private(link.buffer);
    if (repeats(link) && (stores || arithmetic_cost(program) > most_repeated_cost)) {
      return std::nullopt;
    }
    if (stores && (!may_store || !writes_elements(reduction))) return std::nullopt;

    Merger merger(reduction, producer, *axes);
    const auto number = static_cast<int>(input);
    merger.desc.prologue = with_inlined(merger.desc.prologue, number, merger.program);
    for (Program& epilogue : merger.desc.epilogues) {
      epilogue = with_inlined(epilogue, number, merger.program);
    }
    if (stores) {
      merger.desc.epilogues.push_back(merger.program);
      merger.outputs.push_back(merger.result);
    }
    return merger.finish();
  }

  /// By the consumer's view of a result for each element, if it has one, and else of the totals.
  /// Where it spreads those, any way to pair their repetitions with the reduced elements will do.
  std::optional<AxisMap> axes_with_consumer(const Step& reduction, const Step& consumer) const {
    for (const bool of_totals : {false, true}) {
      for (size_t i = 0; i < reduction.outputs.size(); ++i) {
        Operand link = reduction.outputs[i];
        const auto view = std::ranges::find(consumer.inputs, link.buffer, &Operand::buffer);
        if (holds_totals(reduction, i) != of_totals || view == consumer.inputs.end()) continue;
        link.shape = reduction.inputs[0].shape;
        if (!repeats(*view)) return common_axes(link, *view);
        const Dim& elements = editor_.schedule.buffers[link.buffer].elements;
        return common_axes(with_repeats_apart(link, elements), with_repeats_apart(*view, elements));
      }
    }
    return std::nullopt;
  }

  std::optional<Step> with_consumer(const Step& reduction, const Step& consumer) const {
    if (!is_absorbable(consumer)) return std::nullopt;
    const auto axes = axes_with_consumer(reduction, consumer);
    const int written = consumer.outputs[0].buffer;
    if (!axes || uses_buffer(reduction.inputs, written) ||
        uses_buffer(reduction.outputs, written)) {
      return std::nullopt;
    }
    Merger merger(reduction, consumer, *axes);
    bool shares_elements = loads_any(merger.program, reduction.inputs.size());
    for (size_t input = reduction.inputs.size(); input < merger.inputs.size(); ++input) {
      const auto link =
          std::ranges::find(merger.outputs, merger.inputs[input].buffer, &Operand::buffer);
      if (link == merger.outputs.end()) continue;
      const auto output = static_cast<size_t>(link - merger.outputs.begin());
      if (!is_same_view(*link, merger.inputs[input]) || !fits_in_float(link->type)) {
        return std::nullopt;
      }
      shares_elements = shares_elements || !holds_totals(reduction, output);
      merger.program =
          with_inlined(merger.program, static_cast<int>(input), merger.desc.epilogues[output]);
    }
    if (repeats(merger.result)) {
      merger.result = merger.as_totals(merger.result);
    } else if (!shares_elements) {
      return std::nullopt;  // Spreading totals over other tensors saves no pass.
    }
    for (size_t i = merger.outputs.size(); i-- > 0;) {
      const int buffer = merger.outputs[i].buffer;
      if (!is_private(buffer) || !uses_buffer(consumer.inputs, buffer)) continue;
      merger.outputs.erase(merger.outputs.begin() + static_cast<int64_t>(i));
      merger.desc.epilogues.erase(merger.desc.epilogues.begin() + static_cast<int64_t>(i));
    }
    merger.outputs.insert(merger.outputs.begin(), merger.result);
    merger.desc.epilogues.insert(merger.desc.epilogues.begin(), merger.program);
    return merger.finish();
  }

  static bool loads_any(const Program& program, size_t first_inputs) {
    for (size_t input = 0; input < first_inputs; ++input) {
      if (loads(program, input)) return true;
    }
    return false;
  }

  /// Where two steps can meet: at the later one if possible, or else at the earlier.
  std::optional<size_t> meeting_place(size_t earlier, size_t later) const {
    const auto can_pass = [&](const Step& moved) {
      const auto has_between = [&](const std::set<size_t>& steps) {
        return steps.upper_bound(earlier) != steps.lower_bound(later);
      };
      const auto is_written = [&](const Operand& x) {
        return has_between(editor_.writers(x.buffer));
      };
      const auto is_read = [&](const Operand& x) { return has_between(editor_.readers(x.buffer)); };
      return std::ranges::none_of(moved.inputs, is_written) &&
             std::ranges::none_of(moved.outputs, is_written) &&
             std::ranges::none_of(moved.outputs, is_read);
    };
    if (!editor_.in_one_segment(earlier, later)) return std::nullopt;
    if (can_pass(editor_[earlier])) return later;
    return can_pass(editor_[later]) ? std::optional(earlier) : std::nullopt;
  }

  std::optional<size_t> replace(size_t reduction, size_t other, std::optional<Step> merged) {
    const Step& own = editor_[reduction];
    if (!merged || !keeps_vectors(own, *merged)) return std::nullopt;
    const auto place = meeting_place(std::min(reduction, other), std::max(reduction, other));
    if (!place) return std::nullopt;
    std::vector<Step> parts = own.unfused ? own.unfused->parts : std::vector{own};
    parts.insert(other < reduction ? parts.begin() : parts.end(), editor_[other]);
    set_unfused_form(*merged, std::move(parts), editor_.schedule, false);
    editor_.remove(*place == reduction ? other : reduction);
    editor_.replace(*place, *std::move(merged));
    return place;
  }

  ScheduleEditor editor_;
};

}  // namespace

void fuse_into_reductions(Schedule& schedule) { ReductionFuser(schedule).run(); }

}  // namespace ingot
