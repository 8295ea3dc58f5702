// A LayerNorm or RMSNorm that is folded into the weights of the linear layer after it.
//
// With a scale g and a bias b, the layer gives r * (x . (g * w)) + b . w, where r is the reciprocal
// of the row's deviation. A LayerNorm's mean drops out once g * w is centred along the channels. So
// the kernel only has to find r.
#pragma once

#include "cuda/kernel.h"
#include "plan/steps/input_norm.h"

namespace ingot::cuda {

class FoldedNorm {
 public:
  /// Empty unless the fused step's links are such a norm and such a layer.
  static std::optional<FoldedNorm> of(const Step& fused);

  const Step& layer() const;
  /// Adds what row_norm.cuh needs.
  Config& configure(Config& config) const;

  /// In the layout of the layer's own weights.
  Tensor folded_weights(DataType type) const;
  /// The lists that the kernel reads, and then the packed weights.
  Tensor with_lists(const Tensor& packed) const;

  /// The layer's, but with the norm's input, and with its result as a second output.
  Binding layer_binding(const Binding& fused) const;
  RowNormParams params(const Binding& of_layer) const;

 private:
  FoldedNorm(const Step& fused, InputNorm norm) : fused_(fused), norm_(std::move(norm)) {}

  std::vector<float> list_of(const std::optional<Operand>& list, float otherwise) const;
  /// A power of two that the norm's scale is divided by, so that 16 bits hold the products.
  float weight_scale() const;
  int64_t offset_count() const;
  int64_t list_bytes() const;

  const Step& fused_;
  InputNorm norm_;
};

}  // namespace ingot::cuda
