#include "ops/math/matrix.h"

#include <algorithm>

namespace ingot {
namespace {

Shape batch_axes(const Shape& shape) {
  return axes_of(shape, 0, shape.size() - std::min<size_t>(shape.size(), 2));
}

/// One row of a product: `a`'s row at `a_start` times the matrix of `b` at `b_start`.
void multiply_row(const Tensor& a, int64_t a_start, const Tensor& b, int64_t b_start, int64_t depth,
                  std::vector<double>& row) {
  const int64_t columns = std::ssize(row);
  std::ranges::fill(row, 0);
  for (int64_t k = 0; k < depth; ++k) {
    const double factor = real_at(a, a_start + k);
    for (int64_t n = 0; n < columns; ++n) row[n] += factor * real_at(b, b_start + k * columns + n);
  }
}

int64_t integer_dot(const Tensor& a, int64_t a_start, const Tensor& b, int64_t b_start,
                    int64_t b_stride, int64_t depth) {
  uint64_t sum = 0;
  for (int64_t k = 0; k < depth; ++k) {
    sum += static_cast<uint64_t>(integer_at(a, a_start + k)) *
           static_cast<uint64_t>(integer_at(b, b_start + k * b_stride));
  }
  return static_cast<int64_t>(sum);
}

}  // namespace

void MatMul::infer(Inference& inference) const {
  const Shape& a = inference.inputs[0].shape;
  const Shape& b = inference.inputs[1].shape;
  inference.require_same_type(0, 1);
  if (a.empty() || b.empty()) fail("a scalar cannot be multiplied: A is {}, B is {}", a, b);
  inference.require_equal(a.back(), b[b.size() - std::min<size_t>(b.size(), 2)],
                          "inner sizes differ: A is {}, B is {}", {a, b});
  Shape shape = inference.broadcast(batch_axes(a), batch_axes(b), {a, b});
  if (a.size() > 1) shape.push_back(a[a.size() - 2]);
  if (b.size() > 1) shape.push_back(b.back());
  inference.add_output(inference.inputs[0].type, shape);
}

void MatMul::reference(InputTensors inputs, OutputTensors outputs) const {
  Ints a_shape = inputs[0].shape();
  Ints b_shape = inputs[1].shape();
  Tensor& y = outputs[0];
  Ints rows = y.shape();
  if (b_shape.size() == 1) {
    b_shape.push_back(1);
  } else {
    rows.pop_back();
  }
  if (a_shape.size() == 1) {
    a_shape.insert(a_shape.begin(), 1);
    rows.push_back(1);
  }
  const Ints a_strides = broadcast_strides(a_shape, rows.size() + 1);
  Ints b_strides = broadcast_strides(b_shape, rows.size() + 1);
  b_strides[rows.size() - 1] = 0;
  const int64_t depth = a_shape.back();
  const int64_t columns = b_shape.back();
  std::vector<double> row(columns);
  for (Position at(rows); at.is_valid(); at.advance()) {
    const int64_t a_start = at.offset(a_strides);
    const int64_t b_start = at.offset(b_strides);
    if (is_floating(y.type())) multiply_row(inputs[0], a_start, inputs[1], b_start, depth, row);
    for (int64_t n = 0; n < columns; ++n) {
      if (is_floating(y.type())) {
        set_real(y, at.flat() * columns + n, row[n]);
      } else {
        set_integer(y, at.flat() * columns + n,
                    integer_dot(inputs[0], a_start, inputs[1], b_start + n, columns, depth));
      }
    }
  }
}

namespace {

const Registered<OperatorEntry> matrix_operators{
    operator_entry<MatMul>("MatMul", 2, 2),
};

}  // namespace
}  // namespace ingot
