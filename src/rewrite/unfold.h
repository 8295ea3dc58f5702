// A convolution's windows as a tensor of their own (im2col), for products that no layer can run.
#pragma once

#include "ops/expr.h"
#include "ops/nn/window.h"

namespace ingot {

/// Adds the windows' padding of zeros to [batch, channels, positions...].
Expr with_padding(Expr x, std::span<const WindowAxis> axes);

/// The windows of a tensor that has its padding, as [batch, channels, taps..., outputs...].
Expr unfolded(NodeBuilder& build, Expr padded, std::span<const WindowAxis> axes);

}  // namespace ingot
