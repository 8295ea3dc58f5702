// The parts of a run that the host computes, whatever the device.
#pragma once

#include "plan/backend.h"

namespace ingot {

/// For a `ReferenceDesc`. A `ShapeReadbackDesc` gets a kernel that does nothing.
std::unique_ptr<Kernel> make_host_kernel(const Step& step, const Backend& backend);

/// Reads a shape readback step's inputs, and gives values to the symbols that they decide.
void read_back_sizes(const Step& step, const std::vector<void*>& inputs, Queue& queue,
                     SymbolValues& symbols);

/// Computes values that depend on sizes alone, each once.
class ShapeOnlyValues {
 public:
  explicit ShapeOnlyValues(const SymbolValues& symbols) : symbols_(symbols) {}
  Tensor get(const Value* value);

 private:
  std::optional<Tensor> find(const Value* value) const;

  const SymbolValues& symbols_;
  std::map<const Value*, Tensor> known_;
};

}  // namespace ingot
