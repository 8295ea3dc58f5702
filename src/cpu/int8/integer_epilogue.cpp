#include "cpu/int8/integer_epilogue.h"

#include <algorithm>
#include <cmath>

#include "core/tensors.h"
#include "plan/schedule/program.h"
#include "plan/steps/conv.h"

namespace ingot::cpu {
namespace {

using Kind = Instruction::Kind;

// Each such epilogue starts with sum * scale + bias.
constexpr int scale_position = 1;
constexpr int bias_position = 3;
constexpr int biased_position = 4;

}  // namespace

/// Takes instructions off the end of a program for as long as they fit a `RescaleJob`.
class IntegerEpilogue::Matcher {
 public:
  explicit Matcher(const Step& step)
      : step_(step),
        program_(step.conv().epilogue),
        position_(static_cast<int>(program_.size()) - 1) {}

  std::optional<Form> match() {
    Form form;
    const DataType output = step_.outputs[0].type;
    if (output == DataType::uint8 && take(ScalarOp::saturate)) {
      const int saturated = position_;
      Numbers zero_point(0);
      if (take(ScalarOp::add, zero_point) && !zero_point.input &&
          is_quantized_type(zero_point.copies[0]) && take(ScalarOp::round)) {
        form.zero_point = static_cast<int32_t>(zero_point.copies[0]);
      } else {
        position_ = saturated;
      }
    } else if (output != DataType::float32) {
      return std::nullopt;
    }
    const int bounded = position_;
    take(ScalarOp::min, form.high);
    if (!take(ScalarOp::max, form.low) && take(ScalarOp::relu)) form.low = Numbers(0);
    form.has_bounds = position_ != bounded || form.zero_point != 0;
    if (position_ == biased_position) return form;

    const auto [left, right, unused] = program_[position_].arguments;
    if (!take(ScalarOp::add) || (left != biased_position && right != biased_position)) return {};
    position_ = left == biased_position ? right : left;
    take(ScalarOp::mul, form.residual_scale);
    if (program_[position_].type == DataType::float32) take(ScalarOp::cast);
    if (program_[position_].kind != Kind::load) return std::nullopt;
    form.residual = program_[position_].input;
    const DataType type = step_.inputs[*form.residual].type;
    return type == DataType::float32 || type == DataType::uint8 ? std::optional(form)
                                                                : std::nullopt;
  }

 private:
  static bool is_quantized_type(float number) {
    return number >= 0 && number <= 255 && number == std::floor(number);
  }

  bool is_next(ScalarOp op) const {
    return position_ > biased_position && program_[position_].kind == Kind::apply &&
           program_[position_].function.op == op;
  }

  bool take(ScalarOp op) {
    if (!is_next(op)) return false;
    position_ = program_[position_].arguments[0];
    return true;
  }

  bool take(ScalarOp op, Numbers& numbers) {
    if (!is_next(op)) return false;
    const Instruction& operand = program_[program_[position_].arguments[1]];
    if (operand.kind == Kind::literal && !std::isnan(real_at(operand.literal, 0))) {
      numbers = Numbers(static_cast<float>(real_at(operand.literal, 0)));
    } else if (operand.kind == Kind::load && step_.inputs[operand.input].strides[0] == 0 &&
               step_.inputs[operand.input].type == DataType::float32) {
      numbers.input = operand.input;
    } else {
      return false;
    }
    return take(op);
  }

  const Step& step_;
  const Program& program_;
  int position_;
};

IntegerEpilogue::IntegerEpilogue(const Int8Context& context)
    : step_(context.step), program_(step_.conv().epilogue), integers_(context.integers) {
  if (const std::optional<Form> form = Matcher(step_).match()) {
    form_ = *form;
    return;
  }
  // The interpreter finds the biased sums in place of the layer's own input.
  Program program = step_.conv().epilogue;
  std::fill_n(program.begin(), biased_position + 1,
              Instruction{.kind = Kind::load, .type = DataType::float32, .input = 0});
  rest_.emplace(context.kernels, std::move(program));
}

IntegerEpilogueRun::IntegerEpilogueRun(const IntegerEpilogue& epilogue, WorkspaceLayout& workspace,
                                       int workers)
    : epilogue_(epilogue),
      sums_(workspace.add<int32_t>((most_rows + epilogue.integers_.matrix_side) * strip_filters,
                                   workers)) {
  if (!epilogue.rest_) return;
  scratch_ = workspace.add(Interpreter::tile_elements + epilogue.rest_->scratch_floats(), workers);
}

void IntegerEpilogueRun::bind(const Binding& binding) {
  const Step& step = epilogue_.step_;
  memory_ = Workspace::of(binding);
  for (size_t i = 0; i < step.inputs.size(); ++i) {
    inputs_.push_back(
        {binding.inputs[i], step.inputs[i].type, binding(step.inputs[i].strides[0]), 1});
  }
  output_ = {binding.outputs[0], step.outputs[0].type, binding(step.outputs[0].strides[0]), 1};
}

RescaleJob IntegerEpilogueRun::job_for(Range rows, Range filters, const int32_t* sums) const {
  const Program& program = epilogue_.program_;
  const IntegerEpilogue::Form& form = epilogue_.form_;
  const auto list = [&](int input) {
    return static_cast<const float*>(inputs_[input].data) + filters.begin;
  };
  const auto per_filter = [&](const IntegerEpilogue::Numbers& numbers) {
    return numbers.input ? PerFilter{list(*numbers.input), 1} : PerFilter{numbers.copies.data(), 0};
  };
  RescaleJob job{.sums = sums,
                 .rows = rows.size(),
                 .filters = filters.size(),
                 .scale = list(program[scale_position].input),
                 .bias = list(program[bias_position].input),
                 .residual_scale = per_filter(form.residual_scale),
                 .has_bounds = form.has_bounds,
                 .low = per_filter(form.low),
                 .high = per_filter(form.high),
                 .zero_point = form.zero_point,
                 .output = output_.at(rows.begin, filters.begin),
                 .has_byte_output = output_.type == DataType::uint8,
                 .output_stride = output_.row_stride};
  if (form.residual) {
    const View2d& residual = inputs_[*form.residual];
    job.residual = residual.at(rows.begin, filters.begin);
    job.has_byte_residual = residual.type == DataType::uint8;
    job.residual_stride = residual.row_stride;
  }
  return job;
}

void IntegerEpilogueRun::prefetch(Range rows, Range filters) const {
  const auto ask_for = [&](const View2d& plane, const auto& prefetch_line) {
    constexpr int64_t line_bytes = 64;
    const int64_t width = plane.type == DataType::float32 ? 4 : 1;
    const char* line = static_cast<const char*>(plane.at(rows.begin, filters.begin));
    for (int64_t row = 0; row < rows.size(); ++row, line += plane.row_stride * width) {
      for (int64_t byte = 0; byte < filters.size() * width; byte += line_bytes) {
        prefetch_line(line + byte);
      }
    }
  };
  ask_for(output_, [](const char* line) { prefetch_for_writing(line); });
  if (const std::optional<int> residual = epilogue_.form_.residual) {
    ask_for(inputs_[*residual], [](const char* line) { __builtin_prefetch(line, 0, 2); });
  }
}

void IntegerEpilogueRun::finish(Range rows, Range filters, int worker) const {
  if (epilogue_.rest_) return interpret(rows, filters, worker);
  epilogue_.integers_.rescale(job_for(rows, filters, sums(worker)));
}

void IntegerEpilogueRun::interpret(Range rows, Range filters, int worker) const {
  const int64_t height = Interpreter::tile_elements / filters.size();
  float* biased = scratch_.in(memory_, worker);
  View2d inputs[Interpreter::most_values];
  inputs[0] = float_view(biased, filters.size());
  for (int64_t row = rows.begin; row < rows.end; row += height) {
    const Range part{row, std::min(row + height, rows.end)};
    RescaleJob job = job_for(part, filters, sums(worker) + (row - rows.begin) * strip_filters);
    job.output = biased;
    job.has_byte_output = false;
    job.output_stride = filters.size();
    epilogue_.integers_.rescale(job);
    for (size_t i = 1; i < inputs_.size(); ++i) {
      inputs[i] = inputs_[i];
      inputs[i].data = inputs_[i].at(row, filters.begin);
    }
    epilogue_.rest_.value().run(
        {.inputs = inputs,
         .output = {output_.at(row, filters.begin), output_.type, output_.row_stride, 1},
         .rows = part.size(),
         .columns = filters.size(),
         .scratch = biased + Interpreter::tile_elements});
  }
}

}  // namespace ingot::cpu
