// The operators that OpenMMLab's mmdeploy and mmcv write, spelt with ONNX's own.
#include "import/ops/translate.h"
#include "plugin/plugin_operator.h"

namespace ingot::onnx {
namespace {

Values deformable(SourceNode& node, Value* weights, Value* bias, Value* mask) {
  AttributeReader& given = node.attributes;
  // mmdeploy lists the padding of each axis twice for one operator, and once for the other.
  Ints pads = given.take<Ints>("padding").value_or(Ints{0, 0});
  pads = pads.size() == 4 ? Ints{pads[0], pads[2], pads[1], pads[3]} : joined(pads, pads);
  const Attributes attributes{
      {"pads", pads},
      {"strides", given.take<Ints>("stride").value_or(Ints{1, 1})},
      {"dilations", given.take<Ints>("dilation").value_or(Ints{1, 1})},
      {"group", given.take_int("groups", given.take_int("group", 1))},
      {"offset_group", given.take_int("deform_groups", given.take_int("deformable_groups", 1))}};
  return {
      node.spell("DeformConv", {node.input(0), weights, node.input(1), bias, mask}, attributes)};
}

/// Inputs: the image, the offsets and the weights.
Values deform_conv(SourceNode& node) {
  if (node.attributes.take_flag("bias", false)) fail("it has no input for a bias");
  node.attributes.take<int64_t>("im2col_step");  // It only limits mmcv's working memory.
  return deformable(node, node.input(2), nullptr, nullptr);
}

/// Inputs: the image, the offsets, the mask, the weights and perhaps a bias.
Values modulated_deform_conv(SourceNode& node) {
  return deformable(node, node.input(3), node.optional_input(4), node.input(2));
}

Values grid_sampler(SourceNode& node) {
  const auto choice = [&](const char* name, const std::vector<std::string>& meanings) {
    const int64_t code = node.attributes.take_int(name, 0);
    if (code < 0 || code >= std::ssize(meanings))
      fail("{} is {}, which has no meaning", name, code);
    return meanings[code];
  };
  return {node.spell("GridSample", node.inputs,
                     {{"mode", choice("interpolation_mode", {"linear", "nearest", "cubic"})},
                      {"padding_mode", choice("padding_mode", {"zeros", "border", "reflection"})},
                      {"align_corners", node.attributes.take_int("align_corners", 0)}})};
}

/// Gives rows of a box and its score, their classes, and perhaps the boxes' positions. Unused rows
/// are 0, with -1 for the other two.
Values batched_nms(SourceNode& node) {
  AttributeReader& given = node.attributes;
  const Expr boxes = node.input(0).with_rank(4, "the boxes");
  // Unlike TensorRT's own operator, it adds no pixel to a box's sides, whatever this says.
  given.take<int64_t>("is_normalized");
  const bool gives_positions = given.take_flag("return_index", false);
  const Attributes fields{{"shareLocation", int64_t{boxes.size(2) == 1}},
                          {"backgroundLabelId", given.take_int("background_label_id", -1)},
                          {"numClasses", given.take_required<int64_t>("num_classes")},
                          {"topK", given.take_required<int64_t>("topk")},
                          {"keepTopK", given.take_required<int64_t>("keep_topk")},
                          {"scoreThreshold", given.take_required<float>("score_threshold")},
                          {"iouThreshold", given.take_required<float>("iou_threshold")},
                          {"clipBoxes", given.take_int("clip_boxes", 0)},
                          {"returnIndex", int64_t{gives_positions}}};
  const Values found = add_plugin(node.build, "BatchedNMS_TRT", node.inputs, fields, 0);
  const Expr rows = node.expr(found[1]).joined(2, {node.expr(found[2]).unsqueezed({2})});
  Values outputs{rows, node.expr(found[3]).cast(DataType::int32)};
  if (gives_positions) outputs.push_back(found[4]);
  return outputs;
}

/// mmcv's takes the boxes of one image and one class, and gives positions. Early versions of
/// mmdeploy write ONNX's operator under the same name, with attributes in place of inputs.
Values non_max_suppression(SourceNode& node) {
  AttributeReader& given = node.attributes;
  const bool is_single = node.input(0)->rank() == 2;
  Expr boxes = is_single ? node.input(0).unsqueezed({0}) : node.input(0);
  const Expr scores = is_single ? node.input(1).unsqueezed({0, 1}) : node.input(1);
  if (given.take_flag("offset", false)) {
    const Expr far_corner = node.constant(integer_tensor({0, 0, 1, 1})).cast(boxes->type);
    boxes = boxes + far_corner;
  }
  const int64_t most = given.take_int("max_output_boxes_per_class", 0);
  const auto real = [&](float number) { return node.build.scalar(DataType::float32, number); };
  const std::optional<float> least_score = given.take<float>("score_threshold");
  const Expr kept = node.spell("NonMaxSuppression",
                               {boxes, scores, node.integer(most > 0 ? Dim(most) : boxes.size(1)),
                                real(given.take_required<float>("iou_threshold")),
                                least_score ? real(*least_score) : nullptr},
                               {{"center_point_box", given.take_int("center_point_box", 0)}});
  return {is_single ? kept.gathered(node.integer(2), 1) : kept};
}

const Registered<Translation> openmmlab_translations{
    {"mmcv.MMCVDeformConv2d", 3, deform_conv},
    {"mmcv.MMCVModulatedDeformConv2d", 5, modulated_deform_conv},
    {"mmcv.NonMaxSuppression", 2, non_max_suppression},
    {"mmcv.grid_sampler", 2, grid_sampler},
    {"mmdeploy.MMCVDeformConv2d", 3, deform_conv},
    {"mmdeploy.MMCVModulatedDeformConv2d", 5, modulated_deform_conv},
    {"mmdeploy.TRTBatchedNMS", 2, batched_nms},
    {"mmdeploy.grid_sampler", 2, grid_sampler},
};

}  // namespace
}  // namespace ingot::onnx
