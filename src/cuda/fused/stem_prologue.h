// The element-wise work that a stem does on each value that it reads, such as a picture's
// normalisation.
#pragma once

#include "cuda/kernel.h"

namespace ingot::cuda {

class StemPrologue {
 public:
  /// Whether `pointwise` reads one tensor that is laid out as its result is, and besides that only
  /// constants that depend on the layer's channel alone.
  static bool fits(const Step& pointwise, const Step& layer);

  /// With a null `pointwise`, it leaves the layer's input as it is.
  StemPrologue(const Step* pointwise, const Step& layer);

  DataType input_type() const { return first_.inputs[image_].type; }
  /// `binding` is that of the element-wise step, or else the layer's.
  void* input_address(const Binding& binding) const { return binding.inputs[image_]; }

  /// The `Prologue` struct, whose results get rounded to `type`, and the words that fill it.
  std::string source(DataType type) const;
  Ints words(const Binding& binding) const;

 private:
  bool exists() const { return &first_ != &layer_; }

  const Step& first_;
  const Step& layer_;
  /// A position among the first step's inputs.
  size_t image_;
};

}  // namespace ingot::cuda
