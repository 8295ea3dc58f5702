// Fuses element-wise steps and copies with each other, across the views between them.
#include <algorithm>

#include "plan/lower/passes/axis_map.h"
#include "plan/lower/passes/passes.h"
#include "plan/lower/passes/schedule_editor.h"
#include "plan/lower/passes/splice.h"
#include "plan/schedule/unfused_form.h"
#include "plan/steps/pointwise.h"

namespace ingot {
namespace {

constexpr size_t most_axes = 8;

const Program& program_of(const Step& step) { return step.get<PointwiseDesc>().program; }

bool is_plain_pointwise(const Step& step) {
  return step.as<PointwiseDesc>() != nullptr && step.outputs.size() == 1;
}

bool keeps_bits(const Step& step) {
  const Instruction& only = program_of(step).front();
  return is_move(program_of(step)) && only.kind == Instruction::Kind::load &&
         step.inputs[only.input].type == step.outputs[0].type;
}

/// An interpreter holds values as FP32, and only a plain move carries other types.
bool can_pass_in_registers(const Step& writer, const Step& reader, const Backend& backend) {
  const DataType type = writer.outputs[0].type;
  return backend.generates_kernels() || fits_in_float(type) || type == DataType::boolean ||
         keeps_bits(writer) || keeps_bits(reader);
}

/// Whether rows have become too short for whole vectors.
bool loses_vectors(const Step& before, const Step& after) {
  const auto has_vectors = [](const Step& step) {
    const Dim& length = step.outputs[0].shape.back();
    return !length.is_static() || length.value() >= vector_elements;
  };
  return has_vectors(before) && !has_vectors(after);
}

int64_t scattered_inputs(const Step& step) {
  return std::ssize(step.inputs) - std::ranges::count_if(step.inputs, has_contiguous_rows);
}

/// The steps that a step was made of, or else itself.
std::vector<Step> parts_of(const Step& step) {
  return step.unfused ? step.unfused->parts : std::vector{step};
}

/// The reader, with the writer's work in place of its loads of `fed`.
std::optional<Step> with_inlined(const Step& reader, const Operand& fed, const Step& writer) {
  const std::optional<AxisMap> map = AxisMap::between(fed, writer.outputs[0]);
  if (!map) return std::nullopt;
  LoadedProgram joined{program_of(writer)};
  for (const Operand& input : writer.inputs)
    joined.inputs.push_back(input.seen_as(map->from_writer(input)));
  LoadedProgram rest{program_of(reader)};
  for (const Operand& input : reader.inputs)
    rest.inputs.push_back(input.seen_as(map->from_reader(input)));
  joined.splice(rest, fed.seen_as(map->from_reader(fed)));
  const Operand& output = reader.outputs[0];
  Step step =
      pointwise_step(joined.program, joined.inputs, output.seen_as(map->from_reader(output)));
  if (!joined.is_within_limits() || step.outputs[0].shape.size() > most_axes) return std::nullopt;
  return step;
}

class PointwiseInliner {
 public:
  PointwiseInliner(Schedule& schedule, const Backend& backend)
      : editor_(schedule), backend_(backend) {}

  void run() {
    for (size_t position = 0; position < editor_.size(); ++position) inline_step(position);
    editor_.finish();
  }

 private:
  void inline_step(size_t position) {
    const Step& writer = editor_[position];
    if (!is_plain_pointwise(writer)) return;
    const int buffer = writer.outputs[0].buffer;
    if (!editor_.is_internal(buffer) || editor_.writers(buffer).size() > 1) return;
    double reads = 0;
    for (const size_t number : editor_.readers(buffer)) {
      const Step& reader = editor_[number];
      if (!is_plain_pointwise(reader) || looks_up_in(reader, buffer) ||
          !can_pass_in_registers(writer, reader, backend_)) {
        return;
      }
      reads += usual_count(reader.outputs[0].shape) *
               static_cast<double>(std::ranges::count(reader.inputs, buffer, &Operand::buffer));
    }
    const bool repeats_work = reads > usual_count(writer.outputs[0].shape);
    if (repeats_work && !is_cheap_to_repeat(writer)) return;

    std::map<size_t, Step> fused;
    for (const size_t number : editor_.readers(buffer)) {
      std::optional<Step> step = fuse(writer, editor_[number], repeats_work);
      if (!step) return;
      fused.emplace(number, *std::move(step));
    }
    for (auto& [number, step] : fused) editor_.replace(number, std::move(step));
    editor_.remove(position);
  }

  /// On a GPU a little arithmetic hides behind the loads, and a launch is saved.
  bool is_cheap_to_repeat(const Step& writer) const {
    constexpr int most_cost = 4;
    if (has_lookups(program_of(writer))) return false;
    if (!backend_.generates_kernels()) return keeps_bits(writer);
    return writer.inputs.size() <= 2 && arithmetic_cost(program_of(writer)) <= most_cost;
  }

  std::optional<Step> fuse(const Step& writer, const Step& reader, bool repeats_work) const {
    const int buffer = writer.outputs[0].buffer;
    std::optional<Step> step = reader;
    while (step) {
      const auto fed = std::ranges::find(step->inputs, buffer, &Operand::buffer);
      if (fed == step->inputs.end()) break;
      step = with_inlined(*step, *fed, writer);
    }
    // A chain of copies adds no instruction, but its unfused form grows all the same.
    constexpr size_t most_parts = 32;
    if (parts_of(writer).size() + parts_of(reader).size() > most_parts) return std::nullopt;
    if (!step || (loses_vectors(reader, *step) && loses_vectors(writer, *step)))
      return std::nullopt;
    if (repeats_work && scattered_inputs(*step) > scattered_inputs(reader)) return std::nullopt;
    // An index out of range is reported under the first origin.
    const bool writer_leads = is_move(program_of(reader)) ? !has_lookups(program_of(reader))
                                                          : has_lookups(program_of(writer));
    step->origins = writer_leads ? merged_origins(writer.origins, reader.origins)
                                 : merged_origins(reader.origins, writer.origins);
    const auto was_close = [](const Step& part) {
      return part.unfused && part.unfused->is_close_rival;
    };
    const bool is_close = repeats_work || was_close(writer) || was_close(reader) ||
                          loses_vectors(reader, *step) || loses_vectors(writer, *step);
    set_unfused_form(*step, joined(parts_of(writer), parts_of(reader)), editor_.schedule, is_close);
    return step;
  }

  ScheduleEditor editor_;
  const Backend& backend_;
};

}  // namespace

void inline_pointwise_steps(Schedule& schedule, const Backend& backend) {
  PointwiseInliner(schedule, backend).run();
}

}  // namespace ingot
