#include "cpu/elementwise/interpreter.h"

#include <algorithm>
#include <cstring>

#include "core/tensors.h"
#include "core/text.h"
#include "cpu/elementwise/lookup.h"
#include "plan/schedule/program.h"

namespace ingot::cpu {
namespace {

using Kind = Instruction::Kind;

Source source_of(const View2d& view) {
  return {static_cast<const float*>(view.data), view.row_stride, 1};
}

template <class Function>
void apply_to_each_element(const FunctionJob& job, const Function& function) {
  for (int64_t row = 0; row < job.rows; ++row) {
    for (int64_t column = 0; column < job.columns; ++column) {
      const auto operand = [&](int index) {
        const Source& source = job.sources[index];
        return source.data[row * source.row_stride + column * source.step];
      };
      job.output[row * job.output_stride + column] = function(operand(0), operand(1));
    }
  }
}

/// The value that a cast to a type with fewer values than FP32 gives.
float narrowed(float value, DataType type) {
  if (type == DataType::boolean) return value != 0 ? 1 : 0;
  if (type == DataType::float16) return half_to_float(float_to_half(value));
  return bfloat_to_float(float_to_bfloat(value));
}

}  // namespace

bool ends_in_silu(const Program& program) {
  const int gate = static_cast<int>(program.size()) - 2;
  if (gate < 0 || program[gate].function.op != ScalarOp::sigmoid) return false;
  const auto [low, high] = std::minmax(program.back().arguments[0], program.back().arguments[1]);
  return program.back().function.op == ScalarOp::mul && low == program[gate].arguments[0] &&
         high == gate;
}

Interpreter::Interpreter(const Kernels& kernels, Program program, std::vector<int> further_results)
    : kernels_(kernels),
      program_(std::move(program)),
      further_results_(std::move(further_results)),
      literals_(program_.size()),
      ends_in_silu_(ends_in_silu(program_) &&
                    std::ranges::none_of(further_results_, [&](int position) {
                      return position + 2 >= std::ssize(program_);
                    })) {
  if (ends_in_silu_) program_.pop_back();
  if (program_.size() > most_values) fail("a program of {} values is too long", program_.size());
  for (size_t i = 0; i < program_.size(); ++i) {
    Instruction& instruction = program_[i];
    if (instruction.kind == Kind::literal) {
      literals_[i].fill(static_cast<float>(real_at(instruction.literal, 0)));
    }
    // Squares are by far the commonest powers.
    const int exponent = instruction.arguments[1];
    if (instruction.function.op == ScalarOp::pow && literals_[exponent][0] == 2) {
      instruction.function.op = ScalarOp::mul;
      instruction.arguments[1] = instruction.arguments[0];
    }
  }
}

bool Interpreter::load(const Instruction& instruction, const Tile& tile, const View2d& to) const {
  if (!instruction.lookups.empty()) return load_by_index(kernels_, instruction, tile, to);
  copy_2d(kernels_, tile.inputs[instruction.input], to, tile.rows, tile.columns);
  return true;
}

void Interpreter::apply(const Instruction& instruction, const Source* values, const Tile& tile,
                        const View2d& to) const {
  FunctionJob job{instruction.function, {},        static_cast<float*>(to.data),
                  to.row_stride,        tile.rows, tile.columns};
  job.gates_operand = ends_in_silu_ && &instruction == &program_.back();
  const ScalarOp op = instruction.function.op;
  for (int i = 0; i < 3; ++i) {
    job.sources[i] = values[instruction.arguments[i < operand_count(op) ? i : 0]];
  }
  if (op == ScalarOp::cast && instruction.type != DataType::float32) {
    apply_to_each_element(job, [&](float x, float /*b*/) { return narrowed(x, instruction.type); });
  } else if (!kernels_.apply(job)) {
    apply_to_each_element(job, [&](double a, double b) {
      return static_cast<float>(ingot::apply(instruction.function, a, b, 0.0));
    });
  }
}

bool Interpreter::run(const Tile& tile) const {
  // Plain moves skip FP32, which cannot hold every value of every type.
  const Instruction& last = program_.back();
  const bool has_one_result = further_results_.empty();
  if (has_one_result && last.kind == Kind::load &&
      tile.inputs[last.input].type == tile.output.type) {
    return load(last, tile, tile.output);
  }
  if (has_one_result && last.kind == Kind::literal && last.literal.type() == tile.output.type) {
    const View2d literal{const_cast<void*>(last.literal.data()), last.literal.type(), 0, 0};
    copy_2d(kernels_, literal, tile.output, tile.rows, tile.columns);
    return true;
  }

  Source values[most_values];
  View2d place{};
  for (size_t i = 0; i < program_.size(); ++i) {
    const Instruction& instruction = program_[i];
    const bool is_last = i + 1 == program_.size();
    place = is_last && tile.output.has_float_rows()
                ? tile.output
                : float_view(tile.scratch + i * tile_elements, tile.columns);
    values[i] = source_of(place);
    switch (instruction.kind) {
      case Kind::anchor_result:
        values[i] = source_of(tile.anchor);
        if (is_last) place = tile.anchor;
        break;
      case Kind::literal:
        values[i] = {literals_[i].data(), 0, 0};
        if (is_last) place = float_view(literals_[i].data(), 0, 0);
        break;
      case Kind::load:
        if (!is_last && instruction.lookups.empty() &&
            tile.inputs[instruction.input].has_float_rows()) {
          values[i] = source_of(tile.inputs[instruction.input]);
        } else if (!load(instruction, tile, place)) {
          return false;
        }
        break;
      case Kind::apply: {
        const Source& operand = values[instruction.arguments[0]];
        if (is_last && instruction.function.op == ScalarOp::saturate) {
          place = float_view(operand.data, operand.row_stride, operand.step);  // The copy does it.
        } else if (!is_last && instruction.function.op == ScalarOp::cast &&
                   instruction.type == DataType::float32) {
          values[i] = operand;
        } else {
          apply(instruction, values, tile, place);
        }
        break;
      }
    }
  }
  if (place.data != tile.output.data) {
    copy_2d(kernels_, place, tile.output, tile.rows, tile.columns);
  }
  for (size_t i = 0; i < further_results_.size(); ++i) {
    const Source& result = values[further_results_[i]];
    copy_2d(kernels_, float_view(result.data, result.row_stride, result.step),
            tile.further_outputs[i], tile.rows, tile.columns);
  }
  return true;
}

}  // namespace ingot::cpu
