#include "plan/lower/schedule_builder.h"

#include <algorithm>
#include <utility>

#include "plan/lower/concat_planner.h"
#include "plan/schedule/program.h"
#include "plan/steps/pointwise.h"

namespace ingot {

ScheduleBuilder::ScheduleBuilder(const Graph& graph, const Backend& target)
    : backend(target), places_(graph.values().size()) {
  for (const Value* input : graph.inputs()) receive(input);
  concats_ = std::make_unique<ConcatPlanner>(graph, *this);
}

ScheduleBuilder::~ScheduleBuilder() = default;

Operand ScheduleBuilder::receive(const Value* value) {
  place(value, add_buffer({Buffer::Kind::input, value->type, 0, value}, value->shape));
  return operand(value);
}

void ScheduleBuilder::place_output(const Value* value, const Operand& where) {
  place(value, where);
  placed_outputs_.insert(value);
}

Operand ScheduleBuilder::add_buffer(Buffer buffer, const Shape& shape) {
  buffer.elements = product(shape);
  schedule_.buffers.push_back(buffer);
  return {Strided::dense(shape), static_cast<int>(schedule_.buffers.size()) - 1, buffer.type,
          buffer.kind == Buffer::Kind::constant};
}

void ScheduleBuilder::add_step(StepDesc desc, std::vector<Operand> inputs,
                               std::vector<Operand> outputs) {
  schedule_.steps.push_back({std::move(desc), std::move(inputs), std::move(outputs), origins_});
  schedule_.steps.back().check();
}

void ScheduleBuilder::add_pointwise(Program program, std::vector<Operand> inputs, Operand output) {
  Step step = pointwise_step(std::move(program), std::move(inputs), std::move(output));
  add_step(step.desc, std::move(step.inputs), std::move(step.outputs));
}

void ScheduleBuilder::add_copy(const Operand& from, const Operand& to) {
  add_pointwise({{.kind = Instruction::Kind::load, .type = from.type}}, {from}, to);
}

Operand ScheduleBuilder::operand(const Value* value) {
  std::optional<Operand>& where = places_[value->id];
  if (where) return *where;
  if (!value->constant) {
    return where.emplace(
        add_buffer({Buffer::Kind::shape_only, value->type, 0, value}, value->shape));
  }
  const DataType type = backend.storage_type(value->type, value->constant->type() != value->type);
  return where.emplace(add_buffer({Buffer::Kind::constant, type, 0, value}, value->shape));
}

Operand ScheduleBuilder::allocate(const Shape& shape, const Ints& order, DataType type) {
  return add_buffer({Buffer::Kind::scratch, type, 0}, shape).seen_as(Strided::dense(shape, order));
}

Operand ScheduleBuilder::allocate_for(const Value* value, const Ints& order, bool is_activation) {
  // An output is stored in high precision at once, which spares it a conversion.
  const DataType type = result_type(value->type, is_activation && !value->is_output);
  Operand result = allocate(value->shape, order, type);
  place(value, result);
  return result;
}

DataType ScheduleBuilder::operand_type(DataType type) const {
  return backend.storage_type(type, !origins_.front().reads_fp32());
}

DataType ScheduleBuilder::result_type(DataType type, bool is_activation) const {
  return backend.storage_type(type, is_activation && !has_exemption(origins_));
}

bool ScheduleBuilder::is_activation(const Operand& stored, DataType type) const {
  return is_floating(type) && stored.type == backend.storage_type(type, true);
}

DataType ScheduleBuilder::kernel_type(const Value* value) {
  return backend.storage_type(value->type, is_activation(operand(value), value->type));
}

Operand ScheduleBuilder::dense(const Operand& source, const Ints& order, DataType type) {
  if (source.type == type && source.is_dense(order) &&
      source.offset.is_multiple_of(vector_elements)) {
    Operand canonical = source.seen_as(Strided::dense(source.shape, order));
    canonical.offset = source.offset;
    return canonical;
  }
  const Strided wanted = Strided::dense(source.shape, order);
  for (auto [entry, end] = copies_.equal_range(source.buffer); entry != end; ++entry) {
    const auto& [original, copy] = entry->second;
    if (original == source && copy.type == type && copy.strides == wanted.strides) return copy;
  }
  Operand copy = allocate(source.shape, order, type);
  add_copy(source, copy);
  copies_.emplace(source.buffer, std::pair(source, copy));
  return copy;
}

Operand ScheduleBuilder::dense(const Operand& source, DataType type) {
  return dense(source, first_integers(source.shape.size()), type);
}

Operand ScheduleBuilder::dense(const Value* value, DataType type) {
  const Operand source = operand(value);
  if (value->constant && source.type != type) {
    return add_buffer({Buffer::Kind::constant, type, 0, value}, value->shape);
  }
  return dense(source, type);
}

Operand ScheduleBuilder::indices(const Value* value) {
  constexpr int64_t fewest_worth_converting = 4096;
  Operand given = operand(value);
  if (!given.is_constant || given.type != DataType::int64) return given;
  const Value* source = schedule_.buffers[given.buffer].value;
  const Ints content = integers_of(source->constant.value());
  if (std::ssize(content) < fewest_worth_converting ||
      !std::ranges::all_of(content, std::in_range<int32_t, int64_t>)) {
    return given;
  }
  return dense(source, DataType::int32).seen_as(given);
}

Schedule ScheduleBuilder::finish(const Graph& graph) {
  for (const auto& [name, value] : graph.outputs()) {
    set_origins({{name, "output"}});
    schedule_.outputs.push_back(placed_outputs_.contains(value) ? operand(value)
                                                                : dense(value, value->type));
  }
  return std::move(schedule_);
}

}  // namespace ingot
