// Operators that few networks use, and that no others can spell.
#include <algorithm>
#include <cmath>
#include <utility>

#include "ops/families.h"
#include "ops/tensor/gather.h"

namespace ingot {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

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

class Unique final : public Operator {
 public:
  explicit Unique(AttributeReader& attributes)
      : axis_(attributes.take<int64_t>("axis")), is_sorted_(attributes.take_flag("sorted", true)) {}

  void infer(Inference& inference) const override {
    const ValueInfo& x = inference.inputs[0];
    const Tensor* content = inference.content(0);
    const Dim count =
        content != nullptr ? std::ssize(groups_of(*content)) : inference.unknown_shape(1)[0];
    Shape shape = axis_ ? x.shape : Shape{product(x.shape)};
    const Dim length =
        std::exchange(shape[checked_axis(axis_.value_or(0), std::ssize(shape))], count);
    inference.add_output(x.type, shape);
    const Dim list_lengths[] = {count, length, count};
    for (size_t i = 1; i < std::min<size_t>(inference.output_count, 4); ++i) {
      inference.add_output(DataType::int64, {list_lengths[i - 1]});
    }
  }

  void reference(InputTensors inputs, OutputTensors outputs) const override {
    const std::vector<Ints> groups = groups_of(inputs[0]);
    Ints firsts;
    Ints inverse(lanes_of(inputs[0]).length);
    Ints counts;
    for (const Ints& group : groups) {
      for (const int64_t member : group) inverse[member] = std::ssize(firsts);
      firsts.push_back(group.front());
      counts.push_back(std::ssize(group));
    }
    AttributeReader along({{"axis", axis_.value_or(0)}});
    const Tensor slices = axis_ ? inputs[0] : inputs[0].reshaped({inputs[0].element_count()});
    Gather(along).reference(std::vector{slices, integer_tensor(firsts)}, outputs.first(1));
    const Ints* lists[] = {&firsts, &inverse, &counts};
    for (size_t i = 1; i < outputs.size(); ++i) {
      convert_elements(integer_tensor(*lists[i - 1]), outputs[i]);
    }
  }

 private:
  Lanes lanes_of(const Tensor& x) const {
    if (!axis_) return {{x.element_count()}, 0};
    return {x.shape(), checked_axis(*axis_, std::ssize(x.shape()))};
  }

  /// NaN equals NaN, and follows all numbers.
  static bool precedes(const Tensor& x, int64_t a, int64_t b) {
    if (x.type() == DataType::uint64) return x.data<uint64_t>()[a] < x.data<uint64_t>()[b];
    if (!is_floating(x.type())) return integer_at(x, a) < integer_at(x, b);
    return real_at(x, a) < real_at(x, b) ||
           (!std::isnan(real_at(x, a)) && std::isnan(real_at(x, b)));
  }

  /// The positions of equal slices, in the order of the result.
  std::vector<Ints> groups_of(const Tensor& x) const {
    const Lanes lanes = lanes_of(x);
    const auto is_before = [&](int64_t a, int64_t b) {
      for (int64_t lane = 0; lane < lanes.count(); ++lane) {
        if (precedes(x, lanes.index(lane, a), lanes.index(lane, b))) return true;
        if (precedes(x, lanes.index(lane, b), lanes.index(lane, a))) return false;
      }
      return false;
    };
    Ints order = first_integers(lanes.length);
    std::ranges::stable_sort(order, is_before);
    std::vector<Ints> groups;
    for (const int64_t position : order) {
      if (groups.empty() || is_before(groups.back().front(), position)) groups.emplace_back();
      groups.back().push_back(position);
    }
    if (!is_sorted_) std::ranges::sort(groups);
    return groups;
  }

  std::optional<int64_t> axis_;
  bool is_sorted_;
};

class CumProd final : public Operator {
 public:
  explicit CumProd(AttributeReader& attributes)
      : is_exclusive_(attributes.take_flag("exclusive", false)),
        is_reversed_(attributes.take_flag("reverse", false)) {}

  void infer(Inference& inference) const override {
    inference.require_index_type(1);
    if (inference.list_length(1) != 1) fail("the axis must be a scalar");
    inference.add_output(inference.inputs[0].type, inference.inputs[0].shape);
  }

  void reference(InputTensors inputs, OutputTensors outputs) const override {
    const Tensor& x = inputs[0];
    const Lanes lanes(x.shape(), checked_axis(integer_at(inputs[1], 0), std::ssize(x.shape())));
    if (is_floating(x.type())) {
      accumulate<double>(lanes, x, outputs[0], real_at, set_real);
    } else {
      accumulate<uint64_t>(lanes, x, outputs[0], integer_at, set_integer);
    }
  }

 private:
  template <class Number>
  void accumulate(const Lanes& lanes, const Tensor& x, Tensor& y, auto read, auto write) const {
    for (int64_t lane = 0; lane < lanes.count(); ++lane) {
      Number total = 1;
      for (int64_t step = 0; step < lanes.length; ++step) {
        const int64_t index = lanes.index(lane, is_reversed_ ? lanes.length - 1 - step : step);
        const Number before = std::exchange(total, total * read(x, index));
        write(y, index, is_exclusive_ ? before : total);
      }
    }
  }

  bool is_exclusive_;
  bool is_reversed_;
};

class LogCumSumExp final : public Operator {
 public:
  explicit LogCumSumExp(AttributeReader& attributes) : axis_(attributes.take_int("axis", 0)) {}

  void infer(Inference& inference) const override {
    inference.require_floating(0);
    checked_axis(axis_, inference.inputs[0].rank());
    inference.add_output(inference.inputs[0].type, inference.inputs[0].shape);
  }

  void reference(InputTensors inputs, OutputTensors outputs) const override {
    const Lanes lanes(inputs[0].shape(), checked_axis(axis_, std::ssize(inputs[0].shape())));
    for (int64_t lane = 0; lane < lanes.count(); ++lane) {
      double total = -infinity;
      for (int64_t i = 0; i < lanes.length; ++i) {
        const double next = real_at(inputs[0], lanes.index(lane, i));
        const double gap = next == total ? 0 : std::abs(next - total);
        total = std::max(total, next) + std::log1p(std::exp(-gap));
        set_real(outputs[0], lanes.index(lane, i), total);
      }
    }
  }

 private:
  int64_t axis_;
};

}  // namespace

OperatorTable rare_operators() {
  return {
      operator_entry<CumProd>("CumProd", 2, 2),
      operator_entry<Determinant>("Det", 1, 1),
      operator_entry<LogCumSumExp>("LogCumSumExp", 1, 1),

      operator_entry<Unique>("Unique", 1, 1),
  };
}

}  // namespace ingot
