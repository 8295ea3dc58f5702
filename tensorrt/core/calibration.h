// TensorRT's calibrators and dynamic ranges, as sources of samples and of ranges.
#pragma once

#include "core/builder.h"
#include "core/translation.h"

namespace ingot::tensorrt {

/// A calibrator's batches have the typical shapes of `batches`. Ranges that are set on tensors
/// replace those that it finds.
Engine build_calibrated(Translation& translation, const std::optional<Calibrator>& calibrator,
                        const Profile& batches, BuildOptions options);

}  // namespace ingot::tensorrt
