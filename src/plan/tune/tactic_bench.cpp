#include "plan/tune/tactic_bench.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "plan/schedule/unfused_form.h"
#include "plan/steps/attention.h"
#include "plan/steps/conv.h"
#include "plan/steps/fused.h"
#include "plan/steps/recurrent.h"

namespace ingot {
namespace {

constexpr int64_t stretch_elements = 4096;

/// The distance, in elements, from the first element to one past the highest.
int64_t extent_of(const Operand& operand, const SymbolValues& symbols) {
  int64_t extent = 1;
  for (size_t axis = 0; axis < operand.shape.size(); ++axis) {
    const int64_t last = std::max<int64_t>(operand.shape[axis].evaluate(symbols) - 1, 0);
    extent += last * std::max<int64_t>(operand.strides[axis].evaluate(symbols), 0);
  }
  return extent;
}

/// The step's inputs and outputs, with the true strides of those that have a `TileLayout`.
std::vector<Operand> operands_as_stored(const Step& step) {
  std::vector<Operand> operands = joined(step.inputs, step.outputs);
  const auto* conv = step.as<ConvDesc>();
  if (conv == nullptr) return operands;
  const auto lay_out = [](Operand& operand, const TileLayout& layout) {
    operand.shape = joined(layout.rows.shape, layout.filters.shape);
    operand.strides = joined(layout.rows.strides, layout.filters.strides);
  };
  for (const auto& [input, layout] : conv->input_layouts) lay_out(operands[input], layout);
  if (conv->output_layout) lay_out(operands.back(), *conv->output_layout);
  return operands;
}

/// Operands in one buffer share the block of the first of them.
size_t first_in_buffer(const std::vector<Operand>& operands, const Operand& operand) {
  return std::ranges::find(operands, operand.buffer, &Operand::buffer) - operands.begin();
}

/// The largest magnitude of a made-up input.
double reach_of(const Step& step, size_t position, DataType type) {
  if (type == DataType::int8 || type == DataType::uint8) return 64;
  // A trained cell that is driven weakly can be chaotic, and then no two tactics would agree.
  return step.as<RecurrentDesc>() != nullptr && position == 0 ? 8 : 1;
}

}  // namespace

int64_t TacticBench::elements_reached(const Step& step, int buffer, const SymbolValues& symbols) {
  int64_t end = 0;
  for (const Operand& operand : operands_as_stored(step)) {
    if (operand.buffer != buffer) continue;
    end = std::max(end, operand.offset.evaluate(symbols) + extent_of(operand, symbols));
  }
  const auto* fused = step.as<FusedDesc>();
  if (fused == nullptr && !step.unfused) return end;
  for (const Step& part : fused != nullptr ? fused->links() : step.unfused->parts) {
    end = std::max(end, elements_reached(part, buffer, symbols));
  }
  return end;
}

bool TacticBench::reserve(Block& block, int64_t bytes) {
  if (block.memory && bytes <= block.bytes) return false;
  block = {};
  block = {backend_.allocate(bytes), bytes};
  return true;
}

void* TacticBench::random_input(const Step& step, const Operand& operand,
                                const SymbolValues& symbols) {
  const size_t position = first_in_buffer(step.inputs, operand);
  const int64_t elements = elements_reached(step, operand.buffer, symbols);
  const auto width = static_cast<int64_t>(element_bytes(operand.type));
  const double reach = reach_of(step, position, operand.type);
  Block& block = inputs_[{position, operand.type, reach}];
  if (reserve(block, elements * width)) {
    // A prime length keeps the repeats from lining up with rows.
    Tensor pattern(operand.type, {std::min<int64_t>(65521, elements)});
    std::mt19937 generator(position);
    std::uniform_real_distribution<double> draw(operand.type == DataType::uint8 ? 0 : -reach,
                                                reach);
    for (int64_t i = 0; i < pattern.element_count(); ++i) set_real(pattern, i, draw(generator));
    void* start = block.memory.get();
    queue_->upload(start, pattern.data(), pattern.byte_count());
    for (auto done = static_cast<int64_t>(pattern.byte_count()); done < block.bytes; done *= 2) {
      queue_->copy_on_device(offset_by(start, done), start, std::min(done, block.bytes - done));
    }
  }
  return offset_by(block.memory.get(), operand.offset.evaluate(symbols) * width);
}

void* TacticBench::output_address(const Step& step, const Operand& operand,
                                  const SymbolValues& symbols) {
  const auto width = static_cast<int64_t>(element_bytes(operand.type));
  Block& block = outputs_[first_in_buffer(step.outputs, operand)];
  reserve(block, elements_reached(step, operand.buffer, symbols) * width);
  return offset_by(block.memory.get(), operand.offset.evaluate(symbols) * width);
}

/// Scales that keep an 8-bit layer's results from overflowing, or from all saturating.
void* TacticBench::small_scales(const ConvDesc& conv, DataType input) {
  const double typical_product = is_floating(input) ? 100 : 2000;
  const double depth = static_cast<double>(conv.taps() * conv.group_channels());
  const Tensor scales =
      filled_tensor(DataType::float32, {conv.filters}, 16 / typical_product / std::sqrt(depth));
  return chosen_input(scales);
}

void* TacticBench::chosen_input(const Tensor& content) {
  reserve(chosen_input_, static_cast<int64_t>(content.byte_count()));
  queue_->upload(chosen_input_.memory.get(), content.data(), content.byte_count());
  return chosen_input_.memory.get();
}

/// Through several layers, made-up scales and biases would leave few results in a telling range.
void TacticBench::use_own_constants(const Step& fused, Binding& binding) {
  own_constants_.clear();
  for (size_t i = 0; i < fused.inputs.size(); ++i) {
    const Operand& input = fused.inputs[i];
    if (!input.is_constant) continue;
    Memory& memory = own_constants_[input.buffer];
    if (!memory) {
      const Value* source = fused.get<FusedDesc>().constants.at(input.buffer);
      const Tensor content = converted(source->constant.value(), input.type);
      memory = backend_.allocate(content.byte_count());
      queue_->upload(memory.get(), content.data(), content.byte_count());
    }
    const auto width = static_cast<int64_t>(element_bytes(input.type));
    binding.inputs[i] = offset_by(memory.get(), binding(input.offset) * width);
  }
}

/// Offsets and lengths of 0 would leave attention next to nothing to do.
void TacticBench::show_all_keys(const Step& attention, Binding& binding) {
  const auto& desc = attention.get<AttentionDesc>();
  if (!desc.query_offsets_input && !desc.key_lengths_input) return;
  const int64_t keys = HeadSizes(attention.inputs[1]).rows.evaluate(binding.symbols);
  const int64_t queries = HeadSizes(attention.inputs[0]).rows.evaluate(binding.symbols);
  const auto extent = [&](std::optional<size_t> input) {
    return input ? extent_of(attention.inputs[*input], binding.symbols) : 0;
  };
  const int64_t offsets = extent(desc.query_offsets_input);
  Ints numbers(offsets, std::max<int64_t>(keys - queries, 0));
  numbers.resize(offsets + extent(desc.key_lengths_input), keys);
  auto* list = static_cast<int64_t*>(chosen_input(integer_tensor(numbers)));
  if (desc.query_offsets_input) binding.inputs[*desc.query_offsets_input] = list;
  if (desc.key_lengths_input) binding.inputs[*desc.key_lengths_input] = list + offsets;
}

TacticBench::Result TacticBench::run(const Step& step, const Kernel& kernel,
                                     const SymbolValues& symbols) {
  Binding binding{symbols, *queue_};
  for (const Operand& input : step.inputs)
    binding.inputs.push_back(random_input(step, input, symbols));
  for (const Operand& output : step.outputs) {
    binding.outputs.push_back(output_address(step, output, symbols));
  }
  if (step.as<ConvDesc>() && element_bytes(step.inputs[0].type) == 1) {
    binding.inputs[1] = small_scales(step.get<ConvDesc>(), step.inputs[0].type);
  }
  if (step.as<FusedDesc>()) use_own_constants(step, binding);
  if (step.as<AttentionDesc>()) show_all_keys(step, binding);
  const auto* recurrent = step.as<RecurrentDesc>();
  if (const auto place = recurrent ? recurrent->inputs.places[Recurrent::lengths] : std::nullopt) {
    // Sequences of length 0 would leave nothing to time or to compare.
    const formulas::Sequences run = sequences_of(step, binding);
    binding.inputs[*place] =
        chosen_input(filled_tensor(DataType::int32, {run.batch}, static_cast<double>(run.steps)));
  }
  const Operand& output = step.outputs.front();
  const int64_t elements = extent_of(output, symbols);
  const auto width = static_cast<int64_t>(element_bytes(output.type));
  reserve(workspace_, static_cast<int64_t>(kernel.workspace_bytes(symbols)));
  binding.workspace = workspace_.memory.get();
  const auto worker_bytes = static_cast<int64_t>(kernel.worker_bytes(symbols));
  if (worker_bytes > 0) {
    reserve(worker_memory_, checked_multiply(worker_bytes, backend_.threads()));
    binding.worker_memory = {worker_memory_.memory.get(), worker_bytes};
  }
  binding.weights = kernel.weights.memory.get();

  Tensor stretch = filled_tensor(output.type, {std::min(elements, stretch_elements)}, unwritten);
  const int64_t spare = elements - stretch.element_count();
  const Ints starts{0, spare / 2 * width, spare * width};
  for (const int64_t start : starts) {
    queue_->upload(offset_by(binding.outputs[0], start), stretch.data(), stretch.byte_count());
  }
  Result result{backend_.measure(kernel, binding, weight_bytes_), {}};
  for (const int64_t start : starts) {
    queue_->download(stretch.data(), offset_by(binding.outputs[0], start), stretch.byte_count());
    const Tensor values = converted(stretch, DataType::float32);
    result.sample.insert(result.sample.end(), values.data<float>(),
                         values.data<float>() + values.element_count());
  }
  return result;
}

double TacticBench::tolerance_for(const Step& step, const Backend& backend) {
  const auto of_type = [](DataType type) {
    if (type == DataType::bfloat16) return 2e-2;
    // A sum near a boundary may round either way, and FP8 tensor cores add in about 14 bits.
    if (element_bytes(type) == 1) return 5e-2;
    return type == DataType::float16 ? 5e-3 : 1e-4;
  };
  const bool reads_reals = !step.inputs.empty() && is_floating(step.inputs[0].type);
  const DataType input = reads_reals ? step.inputs[0].type : DataType::float32;
  return std::max(
      {of_type(backend.coarsest_type()), of_type(input), of_type(step.outputs[0].type)});
}

bool TacticBench::agree(const std::vector<float>& a, const std::vector<float>& b,
                        double tolerance) {
  double error = 0;
  double norm = 0;
  for (size_t i = 0; i < a.size(); ++i) {
    // Made-up inputs can lead an epilogue out of its domain, and then do so for both.
    if (!std::isfinite(a[i]) && !std::isfinite(b[i])) continue;
    if (a[i] == unwritten && b[i] == unwritten) continue;  // A gap between the rows.
    error += std::pow(double{a[i]} - b[i], 2);
    norm += std::pow(double{b[i]}, 2);
  }

  return error <= tolerance * tolerance * norm;
}

}  // namespace ingot
