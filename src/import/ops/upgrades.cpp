// Operators that graphs have, but that older opsets wrote differently.
#include "import/ops/translate.h"

namespace ingot::onnx {
namespace {

auto with_list_before(int64_t opset, const char* name) {
  return [=](SourceNode& node) {
    if (node.opset < opset) node.list_to_input(name, 1);
    return node.unchanged();
  };
}

Values dft(SourceNode& node) {
  if (node.opset < 20) {
    node.limit_inputs(2);
    node.inputs.resize(2);
    node.inputs.push_back(node.integer(node.attributes.take_int("axis", 1)));
  }
  return node.unchanged();
}

Values slice(SourceNode& node) {
  if (node.opset < 10) {
    node.list_to_input("starts", 1);
    node.list_to_input("ends", 2);
    node.list_to_input("axes", 3);
  }
  return node.unchanged();
}

/// Before opset 13, Softmax works on everything from `axis` on.
Values softmax(SourceNode& node) {
  if (node.opset >= 13) return node.unchanged();
  const Expr x = node.input(0);
  const auto axis =
      static_cast<int64_t>(checked_axis(node.attributes.take_int("axis", 1), x->rank()));
  if (axis == x->rank() - 1) return node.unchanged();
  return {x.apply("Flatten", {}, {{"axis", axis}}).apply(node.op_type).reshaped(x->shape)};
}

Values top_k(SourceNode& node) {
  if (node.opset < 10) {
    node.limit_inputs(1);
    const auto k = node.attributes.take_required<int64_t>("k");
    node.inputs.push_back(node.constant(integer_tensor({k})));
  }
  return node.unchanged();
}

const Registered<Translation> upgrade_translations{
    {"TopK", 2, top_k},
    {"DFT", 3, dft},
    {"LogSoftmax", 1, softmax},

    {"ReduceMax", 2, with_list_before(18, "axes")},
    {"ReduceMean", 2, with_list_before(18, "axes")},
    {"ReduceMin", 2, with_list_before(18, "axes")},
    {"ReduceProd", 2, with_list_before(18, "axes")},
    {"ReduceSum", 2, with_list_before(13, "axes")},
    {"Slice", 5, slice},
    {"Softmax", 1, softmax},
    {"Split", 2, with_list_before(13, "split")},
    {"Squeeze", 2, with_list_before(13, "axes")},
    {"Unsqueeze", 2, with_list_before(13, "axes")},
};

}  // namespace
}  // namespace ingot::onnx
