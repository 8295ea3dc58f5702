// Turns programs into CUDA C++.
#pragma once

#include "cuda/kernel.h"
#include "plan/schedule/program.h"

namespace ingot::cuda {

/// If so, `store_rounded` can do its last instruction, several elements at a time.
bool ends_in_quantization(const Program& program);

/// Statements that compute one element, and leave it in `results[i]`. `read` gives the expression
/// for an instruction that loads, or that takes the anchor's result.
std::string program_statements(const Program& program, DataType output_type,
                               bool leaves_rounding_to_store,
                               const std::function<std::string(const Instruction&)>& read);

/// The expression for an instruction's result as it goes into an output of that type.
std::string stored_value(const Program& program, int position, DataType output_type);

/// Whether a program's results can be too large for the type, when its inputs are not.
bool may_overflow_fp16(const Program& program, std::span<const Operand> inputs,
                       DataType output_type);
/// Whether it may give minus infinity on purpose.
bool may_make_mask(const Program& program);

/// The `Epilogue` struct for a `ConvDesc`, and the words that fill it.
std::string epilogue_source(const Step& step);
Ints epilogue_words(const Step& step, const Binding& binding);
/// Those of an epilogue's operands that depend on the row, as a residual does.
std::vector<Operand> cell_inputs(const Step& step);
/// Whether an epilogue's operands depend on the filter alone, as a bias does.
bool reads_only_columns(const Step& step);

}  // namespace ingot::cuda
