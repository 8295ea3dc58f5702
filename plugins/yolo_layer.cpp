#include "yolo_layer.h"

#include "field_ranges.h"

namespace ingot::plugin {

YoloLayer::YoloLayer(const Fields& given) : decodes_(flag_field(given, "decode", 1)) {
  head_.class_count = integer_field(given, "classes", 1, largest_count);
  head_.scale_xy = real_field(given, "scale_xy", 1);
  head_.least_objectness = real_field(given, "objectness_threshold", -INFINITY);
  head_.has_new_coords = flag_field(given, "new_coords", 0);
  const auto width = static_cast<float>(integer_field(given, "net_width", 1, largest_count));
  const auto height = static_cast<float>(integer_field(given, "net_height", 1, largest_count));
  const auto anchors = given.get<std::vector<float>>("anchors");
  const auto mask = given.get<std::vector<int64_t>>("mask");
  require(anchors.size() % 2 == 0, R"(field "anchors" must list pairs of a width and a height)");
  require(!mask.empty() && mask.size() <= yolo::most_anchors,
          R"(field "mask" must pick from 1 to )" + std::to_string(yolo::most_anchors) + " anchors");
  for (const int64_t anchor : mask) {
    require(anchor >= 0 && anchor < std::ssize(anchors) / 2,
            R"(field "mask" picks anchor )" + std::to_string(anchor) + ", but there are only " +
                std::to_string(anchors.size() / 2));
    head_.anchors[head_.anchor_count][0] = anchors[2 * anchor] / width;
    head_.anchors[head_.anchor_count++][1] = anchors[2 * anchor + 1] / height;
  }
}

void YoloLayer::infer(Inference& inference) const {
  const TensorType x = inference.input(0);
  require(inference.input_count() == 1 && x.shape.size() == 4,
          "it takes one input, [images, channels, height, width]");
  require(x.type == DataType::float32 || x.type == DataType::float16,
          "the input must be float32 or float16");
  const int64_t channels = head_.anchor_count * (yolo::first_class_channel + head_.class_count);
  inference.require_equal(x.shape[1], channels, "the channels and anchors * (5 + classes)");
  if (!decodes_) return inference.add_output(x);
  const Size boxes = x.shape[2] * x.shape[3] * head_.anchor_count;
  inference.add_output({x.type, {x.shape[0], boxes, 4}});
  inference.add_output({x.type, {x.shape[0], boxes, head_.class_count}});
}

yolo::Problem<float> YoloLayer::problem_of(const Call& call) const {
  return {head_,
          call.input(0).shape()[2],
          call.input(0).shape()[3],
          call.input(0).data<float>(),
          call.output(0).data<float>(),
          decodes_ ? call.output(1).data<float>() : nullptr};
}

void YoloLayer::run_cpu(const Call& call) const {
  const yolo::Problem<float> problem = problem_of(call);
  const int64_t planes = call.input(0).shape()[0] * head_.anchor_count;
  const int64_t per_row = problem.columns * (decodes_ ? 1 : problem.channels());
  call.parallel_for(planes * problem.rows, [&](int64_t row) {
    for (int64_t item = row * per_row; item < (row + 1) * per_row; ++item) {
      if (decodes_) {
        problem.write_box(item);
        problem.write_scores(item, 0, 1);
      } else {
        problem.activate(item);
      }
    }
  });
}

void YoloLayer::run_cuda(const Call& call) const {
  const yolo::Problem<float> problem = problem_of(call);
  const int64_t elements = call.input(0).element_count();
  if (!decodes_) return call.launch("activate", Grid::covering(elements), problem, elements);
  const int64_t boxes = elements / problem.channels();
  call.launch("decode", Grid::covering(boxes * yolo::threads_per_box), problem, boxes);
}

}  // namespace ingot::plugin
