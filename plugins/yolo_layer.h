// The built-in plugin that decodes a YOLO head.
#pragma once

#include "ingot/plugin.h"
#include "plugin_kernel_text.h"
#include "yolo_math.h"

namespace ingot::plugin {

/// One of Darknet's [yolo] heads. docs/detectors.md gives its fields.
class YoloLayer {
 public:
  static constexpr const char* name = "YoloLayer";
  static constexpr Field fields[] = {required<int64_t>("classes"),
                                     required<std::vector<float>>("anchors"),
                                     required<std::vector<int64_t>>("mask"),
                                     required<int64_t>("net_width"),
                                     required<int64_t>("net_height"),
                                     optional<float>("scale_xy"),
                                     optional<int64_t>("new_coords"),
                                     optional<float>("objectness_threshold"),
                                     optional<int64_t>("decode")};
  // No FP16: halves would round boxes to about a pixel, and make many scores equal.
  static constexpr const char* cuda_source = yolo_cuda_source;
  static constexpr const char* cuda_kernels[] = {"activate", "decode"};

  explicit YoloLayer(const Fields& given);
  void infer(Inference& inference) const;
  void run_cpu(const Call& call) const;
  void run_cuda(const Call& call) const;

 private:
  yolo::Problem<float> problem_of(const Call& call) const;

  yolo::Head head_{};
  bool decodes_;
};

}  // namespace ingot::plugin
