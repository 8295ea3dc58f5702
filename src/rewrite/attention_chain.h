// Reads what a model does between an attention's two products: scales, a cap, biases, masks,
// Softmax, and any casts and reshapes among them.
#pragma once

#include "graph/graph.h"

namespace ingot {

/// One thing that is done to the scores on their way from the product to Softmax.
struct Adjustment {
  enum class Kind { scale, multiply_rows, divide_rows, tanh, add, fill_where, fill_unless, clamp };

  bool is_fill() const { return kind == Kind::fill_where || kind == Kind::fill_unless; }
  bool is_of_rows() const { return kind == Kind::multiply_rows || kind == Kind::divide_rows; }

  Kind kind;
  /// The factor, the fill or the lower limit.
  double number = 0;
  /// The factors, the bias or the condition.
  Value* operand = nullptr;
  /// The scores' shape at that point, which the operand broadcasts to.
  Shape shape;
  /// The product of the scales that follow.
  double later_scale = 1;
};

/// The nodes from the product of Q and Kᵀ to that of the weights and V.
class AttentionChain {
 public:
  /// Nothing but the chain may use the values in it.
  bool match(Value* weights);
  /// Finds the scale and the cap. Returns why an attention cannot stand for the chain, or null.
  const char* settle();

  bool is_reshaped() const { return is_reshaped_; }
  /// The scores' shape that has the most leading axes, out of the chain's own and `others`. Its
  /// heads lie apart from the batch, so K and V can be read in place.
  Shape finest_shape(const std::vector<Shape>& others) const;

  const Node* product = nullptr;
  const Node* softmax = nullptr;
  /// In the order in which they apply.
  std::vector<Adjustment> adjustments;
  double scale = 1;
  double softcap = 0;
  bool zeroes_nan_rows = false;

 private:
  Value* before_weight_step(const Value* weights);
  Value* pass(Value* input, const Value* result);
  bool match_scores(Value* scores, int nodes_left);
  bool match_adjustment(const Node& node, int nodes_left);
  const char* settle_scales();
  const char* settle_zeroing();

  /// The weights' shape first.
  std::vector<Shape> shapes_;
  std::vector<Adjustment> zeroings_;
  bool is_reshaped_ = false;
  bool mixes_matrices_ = false;
  bool renames_sizes_ = false;
  /// Whether an IsNaN is the second user of the value at hand.
  bool is_tested_ = false;
};

/// Of a stack of matrices.
inline Shape leading_axes(const Shape& shape) { return axes_of(shape, 0, shape.size() - 2); }
/// Whether a reshape from one to the other only regroups a stack of matrices.
bool have_same_matrices(const Shape& a, const Shape& b);

}  // namespace ingot
