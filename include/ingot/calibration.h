// The options of calibration, which finds the ranges for 8-bit precisions.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "ingot/data.h"
#include "ingot/engine.h"

namespace ingot {

/// Where the samples for 8-bit precisions come from, and how ranges are drawn from them.
struct CalibrationOptions {
  using Sample = std::map<std::string, Tensor>;

  /// An .npy or .npz file, a folder of those or of pictures, or a TensorRT calibration cache.
  std::filesystem::path data;
  /// In place of `data`: gives a sample or a batch of them with each call, and then nothing.
  std::function<std::optional<Sample>()> next_sample;
  ImageOptions image;
  /// "mse", "minmax", "entropy" or "percentile".
  std::string method = "mse";
  double percentile = 99.99;
  /// Cancels the mean error that rounding a layer's weights causes.
  bool bias_correction = true;
  /// Moves a part of the differences between channels from activations into weights.
  bool smoothing = true;
  /// In place of `data`: the text of a TensorRT calibration cache.
  std::string cache;
};

/// How far one sample's outputs are from those in FP32: 0 or more, and 0 where they are equal.
using ErrorMetric = std::function<double(const Outputs& expected, const Outputs& actual)>;

}  // namespace ingot
