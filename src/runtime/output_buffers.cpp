#include "runtime/output_buffers.h"

#include <algorithm>

#include "core/text.h"
#include "runtime/input_check.h"

namespace ingot {
namespace {

size_t position_of(const Graph& graph, const std::string& name) {
  const auto found = std::ranges::find(graph.outputs(), name, &Graph::Output::name);
  if (found != graph.outputs().end()) return found - graph.outputs().begin();
  fail("there is no output called {}; the model's outputs are {}", in_quotes(name),
       quoted_names(graph.outputs(), &Graph::Output::name));
}

void check_buffer(const Backend& backend, const std::string& name, const OutputBuffer& buffer) {
  if (buffer.bytes == 0) return;
  if (buffer.data == nullptr) fail("output {} has a null buffer", in_quotes(name));
  if (buffer.location == Location::host) return;
  try {
    backend.check_device_address(buffer.data, buffer.bytes);
  } catch (const Error& error) {
    fail("the buffer of output {}: {}", in_quotes(name), error.what());
  }
}

}  // namespace

bool MemoryRange::overlaps(const MemoryRange& other) const {
  const auto start = reinterpret_cast<uintptr_t>(data);
  const auto other_start = reinterpret_cast<uintptr_t>(other.data);
  return std::max(start, other_start) < std::min(start + bytes, other_start + other.bytes);
}

OutputWriter::OutputWriter(const Executable& executable) : executable_(executable) {
  const Schedule& schedule = executable.schedule;
  for (const Operand& output : schedule.outputs) {
    const Buffer& buffer = schedule.buffers[output.buffer];
    slots_.emplace_back().can_be_direct =
        buffer.kind == Buffer::Kind::scratch && buffer.type == output.type && output.offset == 0 &&
        buffer.elements == product(output.shape) &&
        symbols_needed(output.shape) <= executable.graph.input_symbol_count() &&
        std::ranges::count(schedule.outputs, output.buffer, &Operand::buffer) == 1;
  }
  for (const Schedule::Cache& cache : schedule.caches) {
    const int buffer = schedule.outputs[cache.output].buffer;
    slots_[cache.output].can_be_direct =
        std::ranges::count(schedule.outputs, buffer, &Operand::buffer) == 1;
  }
}

void OutputWriter::set(const OutputBuffers& buffers) {
  for (Slot& slot : slots_) slot.buffer.reset();
  for (const auto& [name, buffer] : buffers) {
    position_of(executable_.graph, name);
    check_buffer(*executable_.backend, name, buffer);
    for (const auto& [other_name, other] : buffers) {
      if (&other == &buffer) break;
      if (!MemoryRange{buffer.data, buffer.bytes}.overlaps({other.data, other.bytes})) continue;
      fail("the buffers of outputs {} and {} overlap", in_quotes(other_name), in_quotes(name));
    }
  }
  for (const auto& [name, buffer] : buffers) {
    slots_[position_of(executable_.graph, name)].buffer = buffer;
  }
}

size_t OutputWriter::bytes_to_write(size_t output, const SymbolValues& symbols) const {
  const Operand& operand = executable_.schedule.outputs[output];
  auto bytes = static_cast<int64_t>(element_bytes(operand.type));
  for (const Dim& size : operand.shape) bytes = checked_multiply(bytes, size.evaluate(symbols));
  const size_t room = slots_[output].buffer->bytes;
  if (static_cast<size_t>(bytes) > room && !slots_[output].buffer->provide) {
    fail("output {} is {} {} and needs {} bytes, but its buffer has {}",
         in_quotes(executable_.graph.outputs()[output].name), operand.type,
         evaluate(operand.shape, symbols), bytes, room);
  }
  return bytes;
}

void OutputWriter::add_addresses_to(AddressSets& sets) const {
  for (const Slot& slot : slots_) {
    if (slot.buffer && slot.can_be_direct) sets.add(reinterpret_cast<uintptr_t>(slot.buffer->data));
  }
}

void OutputWriter::place(const SymbolValues& symbols,
                         const std::function<bool(const MemoryRange&)>& is_taken,
                         std::vector<void*>& addresses) {
  // Sizes make no sense for shapes that the model refuses.
  if (std::ranges::any_of(slots_, [](const Slot& slot) { return slot.buffer.has_value(); })) {
    check_requirements(executable_.segments.front(), symbols);
  }
  const bool is_on_host = executable_.backend->uses_host_memory();
  for (size_t i = 0; i < slots_.size(); ++i) {
    Slot& slot = slots_[i];
    const Operand& output = executable_.schedule.outputs[i];
    if (slot.can_be_direct) addresses[output.buffer] = nullptr;
    if (!slot.buffer || slot.buffer->provide) continue;
    if (symbols_needed(output.shape) > std::ssize(symbols)) continue;
    const MemoryRange written{slot.buffer->data, bytes_to_write(i, symbols)};
    const bool is_reachable = is_on_host || slot.buffer->location == Location::device;
    if (slot.can_be_direct && is_reachable && written.is_aligned() && !is_taken(written)) {
      addresses[output.buffer] = slot.buffer->data;
    }
  }
}

std::span<const Copy> OutputWriter::plan_copies(const BoundSegment& last) {
  device_copies_.clear();
  downloads_.clear();
  for (size_t i = 0; i < slots_.size(); ++i) {
    if (!slots_[i].buffer) continue;
    const OutputBuffer& buffer = *slots_[i].buffer;
    const size_t bytes = bytes_to_write(i, last.symbols);
    const Operand& output = executable_.schedule.outputs[i];
    void* target = buffer.data;
    if (buffer.provide) {
      target = buffer.provide(evaluate(output.shape, last.symbols), bytes);
      check_buffer(*executable_.backend, executable_.graph.outputs()[i].name,
                   {target, bytes, buffer.location});
    }
    const void* result = last.address_of(output);
    if (result == target || bytes == 0) continue;
    std::vector<Copy>& copies = buffer.location == Location::host ? downloads_ : device_copies_;
    copies.push_back({target, result, bytes});
  }
  return device_copies_;
}

void OutputWriter::download(Queue& queue) const {
  for (const Copy& copy : downloads_) queue.download(copy.to, copy.from, copy.bytes);
}

}  // namespace ingot
