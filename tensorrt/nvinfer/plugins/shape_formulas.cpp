#include "nvinfer/plugins/shape_formulas.h"

#include <algorithm>
#include <limits>

namespace ingot::tensorrt {
namespace {

using Operation = nv::DimensionOperation;
using Term = ShapeFormulas::Term;
using MaybeSize = std::optional<int64_t>;

/// Each of TensorRT's operations in Ingot's six. `basic` takes an `IngotSizeOperation` and two
/// sizes.
template <class Size, class Basic>
Size operate(int64_t operation, Size a, Size b, const Basic& basic) {
  const auto is_less = [&](Size left, Size right) {
    return basic(INGOT_SIZE_MIN, 1,
                 basic(INGOT_SIZE_MAX, 0, basic(INGOT_SIZE_SUBTRACT, right, left)));
  };
  switch (static_cast<Operation>(operation)) {
    case Operation::kSUM: return basic(INGOT_SIZE_ADD, a, b);
    case Operation::kPROD: return basic(INGOT_SIZE_MULTIPLY, a, b);
    case Operation::kMAX: return basic(INGOT_SIZE_MAX, a, b);
    case Operation::kMIN: return basic(INGOT_SIZE_MIN, a, b);
    case Operation::kSUB: return basic(INGOT_SIZE_SUBTRACT, a, b);
    case Operation::kLESS: return is_less(a, b);
    case Operation::kEQUAL:
      return basic(INGOT_SIZE_SUBTRACT, 1, basic(INGOT_SIZE_ADD, is_less(a, b), is_less(b, a)));
    case Operation::kFLOOR_DIV: return basic(INGOT_SIZE_FLOOR_DIVIDE, a, b);
    case Operation::kCEIL_DIV:
      return basic(INGOT_SIZE_FLOOR_DIVIDE,
                   basic(INGOT_SIZE_SUBTRACT, basic(INGOT_SIZE_ADD, a, b), 1), b);
  }
  return basic(0, a, b);
}

/// Empty unless both are known, and the result is defined.
MaybeSize on_numbers(int32_t operation, MaybeSize a, MaybeSize b) {
  if (!a || !b) return std::nullopt;
  int64_t result = 0;
  switch (operation) {
    case INGOT_SIZE_ADD: return __builtin_add_overflow(*a, *b, &result) ? MaybeSize() : result;
    case INGOT_SIZE_SUBTRACT: return __builtin_sub_overflow(*a, *b, &result) ? MaybeSize() : result;
    case INGOT_SIZE_MULTIPLY: return __builtin_mul_overflow(*a, *b, &result) ? MaybeSize() : result;
    case INGOT_SIZE_MIN: return std::min(a, b);
    case INGOT_SIZE_MAX: return std::max(a, b);
    case INGOT_SIZE_FLOOR_DIVIDE: return *b < 1 ? MaybeSize() : *a / *b - (*a % *b < 0 ? 1 : 0);
    default: return std::nullopt;
  }
}

/// The value of each term.
template <class Size, class Number, class Input, class Basic>
std::vector<Size> values_of(const std::vector<Term>& terms, const Number& number,
                            const Input& input, const Basic& basic) {
  std::vector<Size> values;
  for (const auto& [operation, first, second] : terms) {
    if (operation == Term::number) {
      values.push_back(number(first));
    } else if (operation == Term::input_size) {
      values.push_back(input(first, second));
    } else {
      values.push_back(operate(operation, values.at(first), values.at(second), basic));
    }
  }
  return values;
}

}  // namespace

Sizes ShapeFormulas::encode() const {
  Sizes numbers{std::ssize(terms)};
  for (const Term& term : terms)
    numbers.insert(numbers.end(), {term.operation, term.first, term.second});
  for (const Output& output : outputs) {
    numbers.insert(numbers.end(), {static_cast<int64_t>(output.type), std::ssize(output.terms)});
    numbers.insert(numbers.end(), output.terms.begin(), output.terms.end());
  }
  return numbers;
}

ShapeFormulas ShapeFormulas::decode(const Sizes& numbers) {
  size_t position = 0;
  const auto next = [&] { return numbers.at(position++); };
  ShapeFormulas formulas;
  for (int64_t left = next(); left > 0; --left) formulas.terms.push_back({next(), next(), next()});
  while (position < numbers.size()) {
    formulas.outputs.push_back({static_cast<DataType>(next())});
    for (int64_t left = next(); left > 0; --left) formulas.outputs.back().terms.push_back(next());
  }
  return formulas;
}

std::vector<Sizes> ShapeFormulas::evaluate(const std::vector<Sizes>& inputs) const {
  const auto input = [&](int64_t index, int64_t axis) {
    const int64_t size = inputs.at(index).at(axis);
    return size < 0 ? MaybeSize() : size;
  };
  const auto values = values_of<MaybeSize>(terms, std::identity(), input, on_numbers);
  std::vector<Sizes> shapes;
  for (const Output& output : outputs) {
    Sizes& shape = shapes.emplace_back();
    for (const int64_t term : output.terms) shape.push_back(values.at(term).value_or(-1));
  }
  return shapes;
}

void ShapeFormulas::apply(IngotInference& inference) const {
  const auto basic = [&](int32_t operation, int64_t a, int64_t b) {
    return inference.combine(&inference, operation, a, b);
  };
  // Ingot would take a negative number for a handle.
  const auto number = [&](int64_t value) {
    return value >= 0 ? value : basic(INGOT_SIZE_SUBTRACT, 0, -std::max(value, -INT64_MAX));
  };
  const auto input = [&](int64_t index, int64_t axis) {
    if (index < 0 || index >= inference.input_count || axis < 0 ||
        axis >= inference.inputs[index].rank) {
      refuse("its shapes need axis ", axis, " of input ", index, ", which is not there");
    }
    return inference.inputs[index].shape[axis];
  };
  const Sizes values = values_of<int64_t>(terms, number, input, basic);
  for (const Output& output : outputs) {
    Sizes shape;
    for (const int64_t term : output.terms) shape.push_back(values.at(term));
    inference.add_output(&inference, static_cast<int32_t>(output.type),
                         static_cast<int32_t>(shape.size()), shape.data());
  }
}

nv::detail::Size FormulaRecorder::Expression::getConstantValue() const noexcept {
  return static_cast<nv::detail::Size>(
      value.value_or(std::numeric_limits<nv::detail::Size>::min()));
}

FormulaRecorder::FormulaRecorder(const std::vector<Sizes>& input_shapes) {
  for (const Sizes& shape : input_shapes) {
    nv::DimsExprs sizes{to_nv(shape).nbDims, {}};
    for (int32_t axis = 0; axis < sizes.nbDims; ++axis) {
      sizes.d[axis] = add({Term::input_size, std::ssize(inputs), axis},
                          shape[axis] < 0 ? MaybeSize() : shape[axis]);
    }
    inputs.push_back(sizes);
  }
}

const nv::IDimensionExpr* FormulaRecorder::add(const Term& term, MaybeSize value) {
  Expression& expression = expressions_.emplace_back();
  expression.term = std::ssize(formulas.terms);
  expression.value = value;
  formulas.terms.push_back(term);
  return &expression;
}

const nv::IDimensionExpr* FormulaRecorder::constant(nv::detail::Size value) noexcept {
  return add({Term::number, value, 0}, value);
}

const nv::IDimensionExpr* FormulaRecorder::operation(Operation op, const nv::IDimensionExpr& first,
                                                     const nv::IDimensionExpr& second) noexcept {
  const auto& a = static_cast<const Expression&>(first);
  const auto& b = static_cast<const Expression&>(second);
  const auto number = static_cast<int64_t>(op);
  return add({number, a.term, b.term}, operate(number, a.value, b.value, on_numbers));
}

void FormulaRecorder::add_output(DataType type, const nv::DimsExprs& shape) {
  const size_t index = formulas.outputs.size();
  if (shape.nbDims < 0 || shape.nbDims > nv::Dims::MAX_DIMS) {
    refuse("it gives output ", index, " a shape of ", shape.nbDims, " axes");
  }
  ShapeFormulas::Output output{type};
  for (int32_t axis = 0; axis < shape.nbDims; ++axis) {
    // It is looked for, since an axis that the plugin did not set holds any address.
    const auto found = std::ranges::find(expressions_, shape.d[axis],
                                         [](const nv::IDimensionExpr& known) { return &known; });
    if (found == expressions_.end())
      refuse("it gives no size for axis ", axis, " of output ", index);
    output.terms.push_back(found->term);
  }
  formulas.outputs.push_back(output);
}

}  // namespace ingot::tensorrt
