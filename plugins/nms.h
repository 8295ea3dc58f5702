// What the built-in plugins for non-maximum suppression (NMS) share.
#pragma once

#include "ingot/plugin.h"
#include "nms_math.h"
#include "plugin_kernel_text.h"

namespace ingot::plugin {

/// The kernels of every kind of non-maximum suppression. The inputs are boxes, scores and perhaps
/// anchors; the outputs are counts, boxes, scores and classes.
class Nms {
 public:
  static constexpr uint32_t flags = INGOT_PLUGIN_CUDA_FP32 | INGOT_PLUGIN_CUDA_FP16;
  static constexpr const char* cuda_source = nms_cuda_source;
  static constexpr const char* cuda_kernels[] = {"clear_counters", "count_bins", "fill_bins",
                                                 "suppress"};

  size_t workspace_bytes(const Call& call) const;
  void run_cpu(const Call& call) const;
  void run_cuda(const Call& call) const;

 protected:
  /// Checks that the boxes and scores fit each other, and adds the outputs.
  void infer_detections(Inference& inference, bool counts_are_a_column) const;

  nms::Rules rules_;
};

}  // namespace ingot::plugin
