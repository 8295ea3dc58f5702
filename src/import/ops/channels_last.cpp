// The operators that ONNX Runtime's optimiser writes for diffusion models, with channels last.
#include "import/ops/layout.h"

namespace ingot::onnx {
namespace {

/// The weights have their channels last too.
Values nhwc_conv(SourceNode& node) {
  const Values operands{channels_first(node.input(0)), channels_first(node.input(1)),
                        node.optional_input(2)};
  return {channels_last(node.spell("Conv", operands, node.attributes.take_rest()))};
}

Values nhwc_max_pool(SourceNode& node) {
  const Expr x = channels_first(node.input(0));
  return {channels_last(node.spell("MaxPool", {x}, node.attributes.take_rest()))};
}

/// The first half of the channels is gated by the second.
Values bias_split_gelu(SourceNode& node) {
  const Expr x = node.input(0) + node.input(1).with_shape({node.input(0).size(-1)}, "the bias");
  const Dim half = node.divided(x.size(-1), 2, "the channels");
  return {x.sliced(-1, 0, half) * x.sliced(-1, half, half * 2).apply("Gelu")};
}

Values bias_add(SourceNode& node) {
  const Expr x = node.input(0);
  return {x + node.input(1).with_shape({x.size(-1)}, "the bias") +
          node.input(2).with_shape(x->shape, "the residual")};
}

const Registered<Translation> channels_last_translations{
    {"com.microsoft.BiasAdd", 3, bias_add},
    {"com.microsoft.BiasSplitGelu", 2, bias_split_gelu},
    {"com.microsoft.NhwcConv", 3, nhwc_conv},
    {"com.microsoft.NhwcMaxPool", 1, nhwc_max_pool},
};

}  // namespace
}  // namespace ingot::onnx
