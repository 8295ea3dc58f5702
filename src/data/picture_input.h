// A picture, resized and laid out as a model's input.
#pragma once

#include "data/picture.h"
#include "ingot/data.h"

namespace ingot {

/// A size that the input leaves open is the picture's own, as far as the input's range allows.
Tensor picture_as_input(const Picture& picture, const TensorInfo& input,
                        const ImageOptions& options);

}  // namespace ingot
