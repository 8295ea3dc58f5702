// Det, by Gaussian elimination.
#include <algorithm>
#include <cmath>

#include "ops/operator.h"

namespace ingot {
namespace {

class Determinant final : public Operator {
 public:
  void infer(Inference& inference) const override {
    const ValueInfo& x = inference.inputs[0];
    inference.require_floating(0);
    const size_t rows = checked_axis(-2, x.rank());
    inference.require_equal(x.shape[rows], x.shape.back(), "the matrices {} are not square",
                            {x.shape});
    inference.add_output(x.type, axes_of(x.shape, 0, rows));
  }

  void reference(InputTensors inputs, OutputTensors outputs) const override {
    const int64_t size = inputs[0].shape().back();
    Tensor matrices = converted(inputs[0], DataType::float64).clone();
    for (int64_t i = 0; i < outputs[0].element_count(); ++i) {
      set_real(outputs[0], i, eliminate(matrices.data<double>() + i * size * size, size));
    }
  }

 private:
  /// Gaussian elimination, with the largest pivot of each column.
  static double eliminate(double* matrix, int64_t size) {
    const auto row = [&](int64_t index) { return matrix + index * size; };
    double result = 1;
    for (int64_t k = 0; k < size; ++k) {
      int64_t pivot = k;
      for (int64_t i = k + 1; i < size; ++i) {
        if (std::abs(row(i)[k]) > std::abs(row(pivot)[k])) pivot = i;
      }
      if (pivot != k) std::swap_ranges(row(k), row(k + 1), row(pivot));
      result *= pivot == k ? row(k)[k] : -row(k)[k];
      if (row(k)[k] == 0) break;
      for (int64_t i = k + 1; i < size; ++i) {
        const double factor = row(i)[k] / row(k)[k];
        for (int64_t j = k; j < size; ++j) row(i)[j] -= factor * row(k)[j];
      }
    }
    return result;
  }
};

const Registered<OperatorEntry> determinant_operators{operator_entry<Determinant>("Det", 1, 1)};

}  // namespace
}  // namespace ingot
