// `read_mask`: walks back from a bias, and follows where the queries' and the keys' axes come from.
#include <algorithm>
#include <cmath>

#include "ops/math/elementwise.h"
#include "ops/tensor/concat.h"
#include "ops/tensor/view.h"
#include "rewrite/mask_formula.h"
#include "rewrite/views.h"

namespace ingot {
namespace {

using Kind = MaskFormula::Kind;

/// Query or key number i reads a value at `start + i` along `axis`. Without an axis, all read
/// alike.
struct Track {
  std::optional<size_t> axis;
  Dim start;
};

/// How the scores see one value.
struct Frame {
  Track query;
  Track key;
  std::vector<const Value*> views;
  /// The tracks hold only if these do.
  EqualSizes equal_sizes;
};

Frame before_broadcast(Frame frame, const Shape& from, const Shape& to) {
  const size_t added = to.size() - from.size();
  for (Track* track : {&frame.query, &frame.key}) {
    if (!track->axis) continue;
    const size_t axis = *track->axis;
    track->axis.reset();
    if (axis < added || from[axis - added] == 1) continue;
    track->axis = axis - added;
    if (from[axis - added] != to[axis])
      frame.equal_sizes.emplace_back(from[axis - added], to[axis]);
  }
  return frame;
}

/// For each axis of a Slice's input, where it starts. Nothing if a step is not 1.
std::optional<Shape> starts_of_slice(const Value* slice) {
  const Shape& source = viewed_input(slice)->shape;
  Shape starts;
  for (size_t axis = 0; axis < source.size(); ++axis) {
    Strided along{source, Shape(source.size()), 0};
    along.strides[axis] = 1;
    const auto window = layout_of_view(slice, along);
    if (!window || window->strides[axis] != 1) return std::nullopt;
    starts.push_back(window->offset);
  }
  return starts;
}

std::optional<Frame> before_view(Frame frame, const Value* view) {
  const Node& node = *view->producer;
  const Shape& source = node.inputs[0]->shape;
  frame.views.push_back(view);
  if (node.op_type == "Expand") return before_broadcast(frame, source, view->shape);
  const auto starts = node.op_type == "Slice" ? starts_of_slice(view) : std::nullopt;
  if (!starts && !node.as<Transpose>() && !node.as<Reshaping>()) return std::nullopt;
  for (Track* track : {&frame.query, &frame.key}) {
    if (!track->axis) continue;
    const size_t axis = *track->axis;
    if (starts) {
      track->start = track->start + (*starts)[axis];
    } else if (const auto* transpose = node.as<Transpose>()) {
      track->axis = transpose->permutation(view->rank())[axis];
    } else {
      track->axis = axis_before_reshape(source, view->shape, axis);
      if (!track->axis || source[*track->axis] != view->shape[axis]) return std::nullopt;
    }
  }
  return frame;
}

/// Whether a double holds the number, and `==` can compare it.
bool is_plain(DataType type, double number) {
  return is_floating(type) ? !std::isnan(number) : std::abs(number) < 0x1p53;
}

/// A constant stack of matrices, by its diagonals. Diagonal t holds the elements [r, r + t].
class Diagonals {
 public:
  Diagonals(const Tensor& tensor, size_t row_axis, size_t column_axis)
      : tensor_(tensor),
        strides_(broadcast_strides(tensor.shape(), tensor.shape().size())),
        row_stride_(strides_[row_axis]),
        column_stride_(strides_[column_axis]),
        rows_(tensor.shape()[row_axis]),
        columns_(tensor.shape()[column_axis]) {
    Ints stack = tensor.shape();
    stack[row_axis] = stack[column_axis] = 1;
    for (Position at(stack); at.is_valid(); at.advance()) matrices_.push_back(at.offset(strides_));
  }

  int64_t lowest() const { return 1 - rows_; }
  int64_t highest() const { return columns_ - 1; }
  double first_on(int64_t diagonal) const {
    return real_at(tensor_, diagonal < 0 ? -diagonal * row_stride_ : diagonal * column_stride_);
  }

  /// The first diagonal from `first` on, `step` apart, that is not all like the start of `first`.
  int64_t end_of_run(int64_t first, int64_t step) const {
    const double number = first_on(first);
    int64_t diagonal = first;
    while (diagonal >= lowest() && diagonal <= highest() && is_all(diagonal, number)) {
      diagonal += step;
    }
    return diagonal;
  }

 private:
  bool is_all(int64_t diagonal, double number) const {
    if (!is_plain(tensor_.type(), number)) return false;
    const int64_t end = std::min(rows_, columns_ - diagonal);
    for (int64_t row = std::max<int64_t>(-diagonal, 0); row < end; ++row) {
      const int64_t place = row * row_stride_ + (row + diagonal) * column_stride_;
      for (const int64_t matrix : matrices_) {
        if (real_at(tensor_, matrix + place) != number) return false;
      }
    }
    return true;
  }

  const Tensor& tensor_;
  Ints strides_;
  int64_t row_stride_;
  int64_t column_stride_;
  int64_t rows_;
  int64_t columns_;
  Ints matrices_;
};

/// The number `sign * d + base`.
struct Distance {
  /// One of three formulas, for a number below, at and above 0.
  MaskFormula select(MaskFormula negative, const MaskFormula& zero, MaskFormula positive) const {
    if (sign < 0) std::swap(negative, positive);
    const Dim root = base * -sign;
    if (negative == zero) return choice_formula(root + 1, zero, positive);
    return choice_formula(root, negative, choice_formula(root + 1, zero, positive));
  }

  int64_t sign;
  Dim base;
};

std::optional<Distance> distance_in(const Strided& positions, const Frame& frame) {
  if (!frame.query.axis || !frame.key.axis) return std::nullopt;
  const Dim sign = positions.strides[*frame.key.axis];
  if (sign != 1 && sign != -1) return std::nullopt;
  for (size_t axis = 0; axis < positions.shape.size(); ++axis) {
    if (axis == frame.key.axis || positions.shape[axis] == 1) continue;
    if (positions.strides[axis] != (axis == frame.query.axis ? sign * -1 : 0)) return std::nullopt;
  }
  return Distance{sign.value(), positions.offset + sign * (frame.key.start - frame.query.start)};
}

bool is_comparison(ScalarOp op) {
  return op == ScalarOp::equal || op == ScalarOp::less || op == ScalarOp::less_equal ||
         op == ScalarOp::greater || op == ScalarOp::greater_equal;
}

class MaskReader {
 public:
  explicit MaskReader(EqualSizes& equal_sizes) : equal_sizes_(equal_sizes) {}

  MaskFormula read(Value* value, const Frame& frame) {
    if (value->constant) return read_constant(value, frame);
    const Node* node = value->producer;
    if (--budget_ < 0 || node == nullptr) return unknown(value, frame);
    if (node->op_type.starts_with("Gather") || node->op_type == "CumSum") {
      return read_lookup(value, frame);
    }
    if (Value* input = viewed_input(value)) {
      const auto inner = before_view(frame, value);
      return inner ? read(input, *inner) : unknown(value, frame);
    }
    if (node->as<Concat>()) return read_concat(value, frame);
    if (!node->as<Elementwise>()) return unknown(value, frame);
    if (const auto comparison = read_comparison(*node, frame)) return *comparison;
    std::vector<MaskFormula> operands;
    for (Value* input : node->inputs) {
      operands.push_back(read(input, before_broadcast(frame, input->shape, value->shape)));
    }
    return applied_formula(value, std::move(operands));
  }

 private:
  static MaskFormula unknown(Value* value, const Frame& frame) {
    const bool is_truth = value->type == DataType::boolean;
    return {Kind::tensor, value->type, is_truth ? 0 : -INFINITY, is_truth ? 1 : INFINITY,
            value,        frame.views};
  }

  void rely_on(const Frame& frame) {
    for (const auto& sizes : frame.equal_sizes) {
      if (std::ranges::count(equal_sizes_, sizes) == 0) equal_sizes_.push_back(sizes);
    }
  }

  /// A constant matrix is seen as two corners of one number each, and a band between them.
  MaskFormula read_constant(Value* value, const Frame& frame) {
    const Tensor& tensor = value->constant.value();
    if (tensor.element_count() == 0) return unknown(value, frame);
    if (!frame.query.axis || !frame.key.axis) {
      const double first = real_at(tensor, 0);
      for (int64_t i = 0; i < tensor.element_count(); ++i) {
        if (real_at(tensor, i) != first || !is_plain(value->type, first))
          return unknown(value, frame);
      }
      return number_formula(value->type, first);
    }
    const Diagonals diagonals(tensor, *frame.query.axis, *frame.key.axis);
    const auto all_as_on = [&](int64_t diagonal) {
      return number_formula(value->type, diagonals.first_on(diagonal));
    };
    const int64_t band_start = diagonals.end_of_run(diagonals.lowest(), 1);
    if (band_start > diagonals.highest()) return all_as_on(diagonals.lowest());
    const int64_t band_end = diagonals.end_of_run(diagonals.highest(), -1) + 1;
    rely_on(frame);
    const Dim shift = frame.query.start - frame.key.start;
    MaskFormula result = diagonals.end_of_run(band_start, 1) >= band_end ? all_as_on(band_start)
                                                                         : unknown(value, frame);
    if (band_end <= diagonals.highest()) {
      result = choice_formula(shift + band_end, result, all_as_on(diagonals.highest()));
    }
    if (band_start > diagonals.lowest()) {
      result = choice_formula(shift + band_start, all_as_on(diagonals.lowest()), result);
    }
    return result;
  }

  /// Columns for the past keys, joined to a square mask for the new ones.
  MaskFormula read_concat(Value* value, const Frame& frame) {
    const Node& node = *value->producer;
    const size_t axis = node.as<Concat>()->axis(value->rank());
    if (node.inputs.size() != 2 || axis != frame.key.axis) return unknown(value, frame);
    Frame second = frame;
    second.key.start = frame.key.start - node.inputs[0]->shape[axis];
    const MaskFormula past = read(node.inputs[0], frame);
    const MaskFormula present = read(node.inputs[1], second);
    if (past.contains(Kind::tensor) || present.contains(Kind::tensor)) return unknown(value, frame);
    rely_on(frame);
    // A key's index is at least d, so from this distance on it lies in the second part.
    return choice_formula(second.key.start * -1, either_formula(past, present), present);
  }

  /// Lookups in one number give that number, and so do the running sums of 0. That is how
  /// transformers finds that positions which count up are all of one packed sequence.
  MaskFormula read_lookup(Value* value, const Frame& frame) {
    const size_t relied_on = equal_sizes_.size();
    MaskFormula data = read(value->producer->inputs[0], {});
    if (data.kind == Kind::number && (value->producer->op_type != "CumSum" || data.low == 0)) {
      return data;
    }
    equal_sizes_.resize(relied_on);
    return unknown(value, frame);
  }

  /// a against b, or |a| against b, where the difference is a distance or one number.
  std::optional<MaskFormula> read_comparison(const Node& node, Frame frame) {
    const ScalarFunction& function = node.as<Elementwise>()->function;
    if (!is_comparison(function.op)) return std::nullopt;
    const auto positions = [&](const Value* side) -> std::optional<Strided> {
      const auto found = positions_of(side, frame.equal_sizes);
      if (!found) return std::nullopt;
      return broadcast_positions(*found, node.output()->shape, frame.equal_sizes);
    };
    const bool is_swapped = applies(node.inputs[1]->producer, ScalarOp::abs);
    const Value* left = node.inputs[is_swapped ? 1 : 0];
    const bool is_absolute = applies(left->producer, ScalarOp::abs);
    const auto a = positions(is_absolute ? left->producer->inputs[0] : left);
    const auto b = positions(node.inputs[is_swapped ? 0 : 1]);
    if (!a || !b) return std::nullopt;

    const auto truth = [&](double sign) {
      return number_formula(DataType::boolean, apply(function, is_swapped ? -sign : sign, 0., 0.));
    };
    const auto compared = [&](int64_t sign_of_a) -> std::optional<MaskFormula> {
      const Strided excess =
          sum_of_positions(scaled_positions(*a, sign_of_a), scaled_positions(*b, -1));
      if (is_uniform(excess) && excess.offset.is_static()) {
        return truth(static_cast<double>(excess.offset.value()));
      }
      const auto distance = distance_in(excess, frame);
      if (!distance) return std::nullopt;
      return distance->select(truth(-1), truth(0), truth(1));
    };
    auto result = compared(1);
    if (is_absolute) {
      const auto mirrored = compared(-1);
      const auto distance = distance_in(*a, frame);
      if (!result || !mirrored || !distance) return std::nullopt;
      result = distance->select(*mirrored, *result, *result);
    }
    if (result) rely_on(frame);
    return result;
  }

  EqualSizes& equal_sizes_;
  /// Bounds the formula, as a graph that shares values can be huge as a tree.
  int budget_ = 128;
};

}  // namespace

MaskFormula read_mask(Value* bias, const Shape& scores, EqualSizes& equal_sizes) {
  const Frame frame{.query = {scores.size() - 2}, .key = {scores.size() - 1}};
  return MaskReader(equal_sizes).read(bias, before_broadcast(frame, bias->shape, scores));
}

}  // namespace ingot
