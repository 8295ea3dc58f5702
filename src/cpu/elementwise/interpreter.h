// The vectorised interpreter of element-wise programs.
#pragma once

#include "cpu/elementwise/copy_2d.h"
#include "plan/backend.h"
#include "plan/schedule/program.h"
#include "plan/schedule/step.h"

namespace ingot::cpu {

/// Whether the program ends in x * sigmoid(x).
bool ends_in_silu(const Program& program);

/// Runs a program over a tile, one instruction at a time. A tile is small enough for the values
/// between instructions to stay in the first-level cache, and large enough to hide the dispatch.
class Interpreter {
 public:
  static constexpr int64_t tile_elements = 1024;
  /// More than the largest group of fused nodes can have.
  static constexpr size_t most_values = 128;

  struct Tile {
    /// For each of the step's inputs.
    const View2d* inputs;
    View2d output;
    /// FP32, if the program reads an anchor's result. It may be the output.
    View2d anchor;
    int64_t rows;
    int64_t columns;
    float* scratch;
    /// Needed for lookups only.
    const SymbolValues* symbols;
    const View2d* further_outputs = nullptr;
    /// Where a lookup leaves an index that is out of range.
    BadIndex* bad_index = nullptr;
  };

  /// `further_results` are positions in the program, as in `PointwiseDesc`.
  Interpreter(const Kernels& kernels, Program program, std::vector<int> further_results = {});

  int64_t scratch_floats() const { return std::ssize(program_) * tile_elements; }
  /// Returns false if an index was out of range.
  bool run(const Tile& tile) const;

 private:
  bool load(const Instruction& instruction, const Tile& tile, const View2d& to) const;
  void apply(const Instruction& instruction, const Source* values, const Tile& tile,
             const View2d& to) const;

  const Kernels& kernels_;
  Program program_;
  std::vector<int> further_results_;
  /// By instruction.
  std::vector<std::array<float, most_lanes>> literals_;
  /// If so, the final product is dropped from `program_`, and done along with the sigmoid.
  bool ends_in_silu_;
};

}  // namespace ingot::cpu
