// Times and checks the tactics of one step.
#pragma once

#include "plan/backend.h"
#include "plan/steps/conv.h"

namespace ingot {

/// Runs kernels of single steps on made-up data, to time them and compare their results.
class TacticBench {
 public:
  struct Result {
    double milliseconds;
    /// Stretches from the start, middle and end of the output.
    std::vector<float> sample;
  };

  /// Exact in FP16 and BF16, and far from any result, so it shows where a kernel wrote nothing.
  static constexpr float unwritten = 12288;

  TacticBench(Backend& backend, size_t model_weight_bytes)
      : backend_(backend), queue_(backend.create_queue()), weight_bytes_(model_weight_bytes) {}

  Result run(const Step& step, const Kernel& kernel, const SymbolValues& symbols);

  /// How much of a buffer the step reaches, fused or not.
  static int64_t elements_reached(const Step& step, int buffer, const SymbolValues& symbols);
  /// The relative difference between two tactics that rounding explains.
  static double tolerance_for(const Step& step, const Backend& backend);
  static bool agree(const std::vector<float>& a, const std::vector<float>& b, double tolerance);

 private:
  struct Block {
    Memory memory;
    int64_t bytes = 0;
  };

  /// Returns whether the block had to grow, which loses its content.
  bool reserve(Block& block, int64_t bytes);
  /// Integers other than bytes are all 0, so that they are good indices.
  void* random_input(const Step& step, const Operand& operand, const SymbolValues& symbols);
  void* output_address(const Step& step, const Operand& operand, const SymbolValues& symbols);
  void* small_scales(const ConvDesc& conv, DataType input);
  void use_own_constants(const Step& fused, Binding& binding);
  void show_all_keys(const Step& attention, Binding& binding);
  /// For the one input of a step that random numbers would not suit.
  void* chosen_input(const Tensor& content);

  Backend& backend_;
  std::unique_ptr<Queue> queue_;
  size_t weight_bytes_;
  std::map<std::tuple<size_t, DataType, double>, Block> inputs_;
  Block chosen_input_;
  /// By buffer.
  std::map<int, Memory> own_constants_;
  std::map<size_t, Block> outputs_;
  Block workspace_;
  Block worker_memory_;
};

}  // namespace ingot
