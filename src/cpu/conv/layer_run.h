// The base of one run of a floating-point convolution or GEMM.
#pragma once

#include "cpu/conv/conv_input.h"
#include "cpu/elementwise/epilogue.h"

namespace ingot::cpu {

/// What the runs of a convolution's floating-point products have in common. See `KernelOf`.
template <class Weight>
class LayerRun {
 public:
  void bind(const Binding& binding) {
    epilogue_.bind(binding);
    input_.bind(binding);
    weights_ = static_cast<const Weight*>(binding.weights);
    memory_ = Workspace::of(binding);
  }

  WorkspaceLayout workspace;

 protected:
  LayerRun(const StepContext& context, const Epilogue& epilogue, const SymbolValues& symbols)
      : epilogue_(epilogue, symbols, workspace, context.pool.size()),
        input_(context, symbols, workspace, epilogue.storage()) {}

  EpilogueRun epilogue_;
  ConvInput input_;
  const Weight* weights_ = nullptr;
  Workspace memory_;
};

}  // namespace ingot::cpu
