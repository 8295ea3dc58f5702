// What the mutation tests and the fuzzer do with an engine file.
#pragma once

#include <cstring>

#include "core/hash.h"
#include "core/tensors.h"
#include "ingot/ingot.h"

namespace ingot {

// The header is as docs/engine-format.md describes it.
constexpr size_t engine_header_bytes = 64;

inline uint64_t index_offset(const std::string& file) {
  constexpr size_t position_in_header = 32;
  uint64_t offset = 0;
  std::memcpy(&offset, &file[position_in_header], sizeof offset);
  return offset;
}

/// Makes the header's size and checksum true, so that damage gets past them.
inline void repair_header(std::string& file) {
  constexpr size_t checksum_at = 8;
  constexpr size_t checked_from = 16;
  constexpr size_t size_at = 24;
  if (file.size() < engine_header_bytes) return;
  const uint64_t size = file.size();
  std::memcpy(&file[size_at], &size, sizeof size);
  const uint64_t checksum = hash_bytes(std::string_view(file).substr(checked_from));
  std::memcpy(&file[checksum_at], &checksum, sizeof checksum);
}

inline Engine load_on_cpu(const std::string& file) {
  return load(std::as_bytes(std::span(file)), {.device = "cpu", .threads = 1});
}

inline Outputs run_on_ones(const Engine& engine) {
  std::vector<Tensor> tensors;
  Inputs inputs;
  for (const TensorInfo& input : engine.inputs()) {
    tensors.push_back(filled_tensor(input.type, input.typical_shape, 1));
    inputs[input.name] = tensors.back().view();
  }
  return engine.run(inputs);
}

}  // namespace ingot
