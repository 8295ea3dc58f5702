#include "nms_plugins.h"

#include <cmath>

#include "field_ranges.h"

namespace ingot::plugin {
namespace {

/// Turns a strict threshold into an inclusive one.
float just_above(float threshold) { return std::nextafter(threshold, INFINITY); }

float logit(float probability) {
  if (probability <= 0) return -INFINITY;
  if (probability >= 1) return INFINITY;
  return static_cast<float>(std::log(probability / (1.0 - probability)));
}

}  // namespace

EfficientNms::EfficientNms(const Fields& given) {
  const float threshold = real_field(given, "score_threshold");
  rules_.has_logits = flag_field(given, "score_activation");
  rules_.least_score = rules_.has_logits ? logit(threshold) : threshold;
  rules_.least_overlap = real_field(given, "iou_threshold");
  rules_.most_outputs = integer_field(given, "max_output_boxes", 1, largest_count);
  rules_.most_visits = 5000;
  rules_.background = integer_field(given, "background_class", -1, largest_count);
  rules_.has_centres = flag_field(given, "box_coding");
  rules_.ignores_classes = flag_field(given, "class_agnostic", 0);
}

void EfficientNms::infer(Inference& inference) const {
  require(inference.input_count() <= 3, "it takes boxes, scores and anchors, and nothing more");
  infer_detections(inference, true);
  if (!inference.has_input(2)) return;
  const TensorType boxes = inference.input(0);
  const TensorType anchors = inference.input(2);
  require(anchors.type == boxes.type, "the boxes and the anchors must be of one type");
  require(anchors.shape.size() == 3, "the anchors must be [1 or images, boxes, 4]");
  if (anchors.shape[0].number().value_or(1) != 1) {
    inference.require_equal(anchors.shape[0], boxes.shape[0], "the sets of anchors and the images");
  }
  inference.require_equal(anchors.shape[1], boxes.shape[1], "the anchors and the boxes");
  inference.require_equal(anchors.shape[2], 4, "the anchors' last size");
}

BatchedNms::BatchedNms(const Fields& given, bool counts_are_a_column)
    : counts_are_a_column_(counts_are_a_column),
      shares_boxes_(flag_field(given, "shareLocation")),
      class_count_(integer_field(given, "numClasses", 1, largest_count)) {
  rules_.least_score = just_above(real_field(given, "scoreThreshold"));
  rules_.least_overlap = just_above(real_field(given, "iouThreshold"));
  rules_.most_outputs = integer_field(given, "keepTopK", 1, largest_count);
  rules_.most_visits_of_class = integer_field(given, "topK", 1, nms::no_limit);
  rules_.background = integer_field(given, "backgroundLabelId", -1, largest_count);
  rules_.clips = flag_field(given, "clipBoxes", 1);
  rules_.has_real_classes = true;
  rules_.gives_positions = flag_field(given, "returnIndex", 0);
  rules_.box_margin = flag_field(given, "isNormalized", 1) ? 0 : 1;
  rules_.shared_margin = flag_field(given, "caffeSemantics", 1) ? rules_.box_margin : 0;
  // `scoreBits` lets TensorRT sort by rounded scores. Here they are always sorted exactly.
}

void BatchedNms::infer(Inference& inference) const {
  require(inference.input_count() <= 2, "it takes boxes and scores, and nothing more");
  infer_detections(inference, counts_are_a_column_);
  const TensorType boxes = inference.input(0);
  inference.require_equal(inference.input(1).shape[2], class_count_,
                          "the scores' classes and numClasses");
  inference.require_equal(boxes.shape.size() == 4 ? boxes.shape[2] : 1,
                          shares_boxes_ ? 1 : class_count_,
                          "the boxes' classes and what shareLocation asks for");
}

YoloNms::YoloNms(const Fields& given) {
  constexpr float darknet_beta = 0.6F;
  const std::string kind = given.find<std::string>("nms_kind").value_or("default");
  require(kind == "default" || kind == "greedynms" || kind == "diounms",
          R"(field "nms_kind" is ")" + kind + R"(", but must be default, greedynms or diounms)");
  rules_.least_score = just_above(real_field(given, "score_threshold"));
  rules_.least_overlap = just_above(real_field(given, "iou_threshold", 0.45F));
  rules_.most_outputs = integer_field(given, "max_output_boxes", 1, largest_count);
  rules_.subtracts_distance = kind != "default";
  rules_.distance_power =
      kind == "diounms" ? real_field(given, "beta_nms", darknet_beta) : darknet_beta;
}

void YoloNms::infer(Inference& inference) const {
  require(inference.input_count() <= 2, "it takes boxes and scores, and nothing more");
  infer_detections(inference, true);
}

}  // namespace ingot::plugin
