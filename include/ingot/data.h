// Inputs and outputs, in the files that people keep them in.
#pragma once

#include "ingot/engine.h"

namespace ingot {

/// How a picture becomes numbers: each is (pixel - mean) / deviation.
struct ImageOptions {
  /// One number, or one for each of the input's channels.
  std::vector<double> mean{0};
  std::vector<double> deviation{1};
  /// The value of a white pixel. By default 1, or 255 for an input of integers.
  std::optional<double> white;
  /// Keeps the proportions, and takes this share of the largest central part that fits the input.
  /// ImageNet's models expect 0.875. Without it, the whole picture is stretched.
  std::optional<double> crop;
  /// Whether blue comes first.
  bool is_bgr = false;
  /// Keeps the proportions and the whole picture, with mid-grey bars beside it, as Darknet's
  /// `letter_box` does.
  bool letterbox = false;
};

/// Reads one input from a .npy file, an .npz archive, an ONNX tensor (.pb), raw bytes (.bin or
/// .raw), or a JPEG or PNG picture, which becomes a batch of one. Reals are widened, or rounded
/// from float64 to float32, and integers are converted if they fit. Other types are an error.
INGOT_API Tensor read_input(const std::filesystem::path& path, const TensorInfo& input,
                            const ImageOptions& image = {});

/// Reads all arrays of an .npz archive, each of which must be named after one of `inputs`.
INGOT_API std::map<std::string, Tensor> read_inputs(const std::filesystem::path& archive,
                                                    const std::vector<TensorInfo>& inputs);

/// Writes an .npz archive, which replaces any file at that path atomically.
INGOT_API void write_outputs(const std::filesystem::path& archive, const Outputs& outputs);

}  // namespace ingot
