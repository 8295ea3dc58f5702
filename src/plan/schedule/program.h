// Element-wise work as data: what a generated kernel or an epilogue computes for each element.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "core/dim.h"
#include "ingot/tensor.h"
#include "ops/math/scalar.h"

namespace ingot {

/// Moves a load by `stride` times an index that is read from another input.
struct Lookup {
  int index_input;
  Dim size;
  Dim stride;
};

struct Instruction {
  enum class Kind { anchor_result, load, literal, apply };

  Kind kind;
  /// The graph's type for the result. Floating-point values are computed in at least FP32.
  DataType type;
  /// For `load`: which of the step's inputs.
  int input = 0;
  std::vector<Lookup> lookups;
  /// For `literal`: one element.
  Tensor literal;
  /// For `apply`: the arguments are positions of earlier instructions.
  ScalarFunction function;
  std::array<int, 3> arguments{};

  bool casts_to_float32_or(DataType stored) const {
    return kind == Kind::apply && function.op == ScalarOp::cast &&
           (type == DataType::float32 || type == stored);
  }
};

/// Work on single elements. The last instruction gives the result.
using Program = std::vector<Instruction>;

bool has_lookups(const Program& program);
/// The names of its functions, as in "add relu". A plain copy has none.
std::string functions_of(const Program& program);

}  // namespace ingot
