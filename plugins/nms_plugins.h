// The kinds of non-maximum suppression. docs/detectors.md gives their fields.
#pragma once

#include "nms.h"

namespace ingot::plugin {

class EfficientNms : public Nms {
 public:
  static constexpr const char* name = "EfficientNMS_TRT";
  static constexpr Field fields[] = {
      required<float>("score_threshold"),    required<float>("iou_threshold"),
      required<int64_t>("max_output_boxes"), required<int64_t>("background_class"),
      required<int64_t>("score_activation"), required<int64_t>("box_coding"),
      optional<int64_t>("class_agnostic")};

  explicit EfficientNms(const Fields& given);
  void infer(Inference& inference) const;
};

class BatchedNms : public Nms {
 public:
  static constexpr const char* name = "BatchedNMS_TRT";
  static constexpr Field fields[] = {
      required<int64_t>("shareLocation"), required<int64_t>("backgroundLabelId"),
      required<int64_t>("numClasses"),    required<int64_t>("topK"),
      required<int64_t>("keepTopK"),      required<float>("scoreThreshold"),
      required<float>("iouThreshold"),    optional<int64_t>("isNormalized"),
      optional<int64_t>("clipBoxes"),     optional<int64_t>("caffeSemantics"),
      optional<int64_t>("scoreBits"),     optional<int64_t>("returnIndex")};

  explicit BatchedNms(const Fields& given, bool counts_are_a_column = false);
  void infer(Inference& inference) const;

 private:
  bool counts_are_a_column_;
  bool shares_boxes_;
  int class_count_;
};

class BatchedNmsDynamic : public BatchedNms {
 public:
  static constexpr const char* name = "BatchedNMSDynamic_TRT";

  explicit BatchedNmsDynamic(const Fields& given) : BatchedNms(given, true) {}
};

class YoloNms : public Nms {
 public:
  static constexpr const char* name = "YoloNMS";
  static constexpr Field fields[] = {
      required<float>("score_threshold"), required<int64_t>("max_output_boxes"),
      optional<float>("iou_threshold"), optional<std::string>("nms_kind"),
      optional<float>("beta_nms")};

  explicit YoloNms(const Fields& given);
  void infer(Inference& inference) const;
};

}  // namespace ingot::plugin
