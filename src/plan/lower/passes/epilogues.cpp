// Moves element-wise steps into the epilogues of layers, and offers to take them out again.
#include <algorithm>

#include "plan/lower/passes/axis_map.h"
#include "plan/lower/passes/epilogue_operands.h"
#include "plan/lower/passes/passes.h"
#include "plan/lower/passes/schedule_editor.h"
#include "plan/lower/passes/splice.h"
#include "plan/schedule/unfused_form.h"
#include "plan/steps/conv.h"
#include "plan/steps/pointwise.h"

namespace ingot {
namespace {

using Kind = Instruction::Kind;

/// Extends one layer's epilogue by the step that reads its result.
class EpilogueExtension {
 public:
  EpilogueExtension(const Step& layer, const AxisMap& map, const Backend& backend)
      : layer_(layer), map_(map), backend_(backend), desc_(layer.conv()) {}

  std::optional<Step> with(const Step& reader, const Operand& fed) {
    LoadedProgram epilogue{desc_.epilogue, layer_.inputs};
    LoadedProgram rest{reader.get<PointwiseDesc>().program};
    for (const Operand& input : reader.inputs)
      rest.inputs.push_back(input.seen_as(map_.from_writer(input)));
    // The layer's own operands have other axes, so none may be taken for one of the reader's.
    for (Operand& input : epilogue.inputs) input.shape.clear();
    epilogue.splice(rest, fed.seen_as(map_.from_writer(fed)));
    if (!epilogue.is_within_limits()) return std::nullopt;

    std::vector<Operand> inputs = layer_.inputs;
    const EpilogueOperands operands(layer_, map_, backend_);
    while (inputs.size() < epilogue.inputs.size()) {
      const Operand& input = epilogue.inputs[inputs.size()];
      if (!operands.is_readable(input.type)) return std::nullopt;
      inputs.push_back(operands.as_input(input, inputs.size(), desc_));
    }
    const Operand written = reader.outputs[0].seen_as(map_.from_writer(reader.outputs[0]));
    const Operand output = operands.as_output(written, desc_);
    if (!operands.is_readable(written.type) || !fits_in_float(written.type)) return std::nullopt;
    if (desc_.has_layouts() && !backend_.generates_kernels()) return std::nullopt;
    desc_.epilogue = epilogue.program;
    return Step{desc_, inputs, {output}, merged_origins(layer_.origins, reader.origins)};
  }

 private:
  const Step& layer_;
  const AxisMap& map_;
  const Backend& backend_;
  ConvDesc desc_;
};

/// Whether all of the layer's result goes to this operand alone, each element once.
bool is_only_reader(const ScheduleEditor& editor, size_t position, const Operand& fed) {
  const Step& reader = editor[position];
  if (!editor.is_internal(fed.buffer) || editor.readers(fed.buffer).size() > 1 ||
      editor.writers(fed.buffer).size() > 1 ||
      std::ranges::count(reader.inputs, fed.buffer, &Operand::buffer) > 1) {
    return false;
  }
  const Step& layer = editor[*editor.writers(fed.buffer).begin()];
  return is_float_layer(layer) && !layer.conv().output_layout &&
         editor.schedule.is_whole(layer.outputs[0]) &&
         editor.schedule.is_whole(fed.seen_as(fed.transposed(fed.storage_order())));
}

/// An epilogue runs on few warps, so much arithmetic there can leave the tensor cores idle.
bool is_heavy(const ConvDesc& desc) {
  constexpr int most_hidden_cost = 24;
  return arithmetic_cost(desc.epilogue) > most_hidden_cost || scatters(desc);
}

bool extend_by(ScheduleEditor& editor, size_t position, const Operand& fed,
               const Backend& backend) {
  if (!is_only_reader(editor, position, fed)) return false;
  const size_t source = *editor.writers(fed.buffer).begin();
  const Step& layer = editor[source];
  const Step& reader = editor[position];
  const std::optional<AxisMap> map = AxisMap::between(layer.outputs[0], fed);
  std::optional<Step> step =
      map ? EpilogueExtension(layer, *map, backend).with(reader, fed) : std::nullopt;
  // A stand-in does not say which elements are written, so no other step may write the same.
  if (!step || (step->conv().output_layout && !editor.is_written_once(step->outputs[0].buffer)))
    return false;
  set_unfused_form(*step, {layer, reader}, editor.schedule, is_heavy(step->conv()));
  // The layer moves down, as the reader's other inputs may come after it.
  editor.replace(position, *std::move(step));
  editor.remove(source);
  return true;
}

/// How many leading instructions add the bias, and nothing else.
size_t bias_instructions(const Step& layer) {
  const Program& program = layer.conv().epilogue;
  const bool adds_bias = program.size() > 2 && program[1].kind == Kind::load &&
                         program[1].input == 1 && layer.inputs[1].strides[0] == 0 &&
                         program[2].kind == Kind::apply &&
                         program[2].function.op == ScalarOp::add &&
                         program[2].arguments[0] + program[2].arguments[1] == 1;
  const auto reads_before_sum = [](const Instruction& later) {
    const auto arguments = std::span(later.arguments).first(operand_count(later.function.op));
    return later.kind == Kind::apply && std::ranges::min(arguments) < 2;
  };
  return adds_bias && std::none_of(program.begin() + 3, program.end(), reads_before_sum) ? 3 : 1;
}

/// The layer with at most its bias, writing to `between`, and a step for the rest of its epilogue.
std::vector<Step> split_epilogue(const Step& layer, const Operand& between) {
  ConvDesc desc = layer.conv();
  const auto kept = static_cast<int>(bias_instructions(layer));
  const int kept_inputs = kept > 1 ? 2 : 1;
  Program rest{{.kind = Kind::load, .type = desc.epilogue.front().type}};
  for (Instruction instruction : std::span(desc.epilogue).subspan(kept)) {
    instruction.input = std::max(instruction.input - kept_inputs + 1, 0);
    for (int& argument : instruction.arguments) argument = std::max(argument - kept + 1, 0);
    rest.push_back(std::move(instruction));
  }
  std::vector<Operand> inputs{between};
  inputs.insert(inputs.end(), layer.inputs.begin() + kept_inputs, layer.inputs.end());
  desc.epilogue.resize(kept);
  std::vector<Step> parts{
      {desc, {layer.inputs.begin(), layer.inputs.begin() + kept_inputs}, {between}, layer.origins},
      pointwise_step(rest, inputs, layer.outputs[0])};
  parts[1].origins = layer.origins;
  return parts;
}

}  // namespace

void extend_epilogues(Schedule& schedule, const Backend& backend) {
  ScheduleEditor editor(schedule);
  for (size_t position = 0; position < editor.size(); ++position) {
    const auto* desc = editor[position].as<PointwiseDesc>();
    if (desc == nullptr || has_lookups(desc->program)) continue;
    // The latest layer moves the least, and leaves the others free to run beside it.
    std::vector<Operand> inputs = editor[position].inputs;
    std::ranges::stable_sort(inputs, std::greater(), &Operand::buffer);
    for (const Operand& input : inputs) {
      if (extend_by(editor, position, input, backend)) break;
    }
  }
  editor.finish();
}

void offer_unfused_epilogues(Schedule& schedule) {
  for (Step& step : schedule.steps) {
    if (!is_float_layer(step) || step.unfused || SimpleEpilogue::match(step)) continue;
    // An element-wise step would take an operand's stand-in for the operand itself.
    if (step.conv().has_layouts()) continue;
    // The layer's sums may not fit the type of its result.
    if (has_exemption(step.origins)) continue;
    const Operand& output = step.outputs[0];
    const Operand between{Strided::dense(output.shape), static_cast<int>(schedule.buffers.size()),
                          output.type};
    schedule.buffers.push_back({Buffer::Kind::scratch, output.type, product(output.shape)});
    set_unfused_form(step, split_epilogue(step, between), schedule, is_heavy(step.conv()));
  }
}

}  // namespace ingot
