// Layers that work on pictures and volumes.
#pragma once

#include "layer.h"

namespace nvinfer1 {

enum class PaddingMode : int32_t {
  kEXPLICIT_ROUND_DOWN,
  kEXPLICIT_ROUND_UP,
  kSAME_UPPER,
  kSAME_LOWER,
  kCAFFE_ROUND_DOWN,
  kCAFFE_ROUND_UP
};

enum class PoolingType : int32_t { kMAX, kAVERAGE, kMAX_AVERAGE_BLEND };

enum class InterpolationMode : int32_t { kNEAREST, kLINEAR, kCUBIC };
using ResizeMode = InterpolationMode;

enum class ResizeCoordinateTransformation : int32_t { kALIGN_CORNERS, kASYMMETRIC, kHALF_PIXEL };

enum class ResizeSelector : int32_t { kFORMULA, kUPPER };

enum class ResizeRoundMode : int32_t { kHALF_UP, kHALF_DOWN, kFLOOR, kCEIL };

enum class SampleMode : int32_t {
  kSTRICT_BOUNDS,
  kWRAP,
  kCLAMP,
  kFILL,
  kREFLECT,
  kDEFAULT = kSTRICT_BOUNDS
};
using SliceMode = SampleMode;

namespace detail {

class WindowLayer : public ILayer {
 public:
  void setStrideNd(Dims const& value) noexcept { mState->setDims("stride_nd", value); }
  Dims getStrideNd() const noexcept { return mState->dims("stride_nd"); }
  void setStride(DimsHW const& value) noexcept { mState->setDims("stride_nd", value); }
  DimsHW getStride() const noexcept { return getPair("stride_nd"); }
  void setPaddingNd(Dims const& value) noexcept { mState->setDims("padding_nd", value); }
  Dims getPaddingNd() const noexcept { return mState->dims("padding_nd"); }
  void setPadding(DimsHW const& value) noexcept { mState->setDims("padding_nd", value); }
  DimsHW getPadding() const noexcept { return getPair("padding_nd"); }
  void setPrePadding(Dims const& value) noexcept { mState->setDims("pre_padding", value); }
  Dims getPrePadding() const noexcept { return mState->dims("pre_padding"); }
  void setPostPadding(Dims const& value) noexcept { mState->setDims("post_padding", value); }
  Dims getPostPadding() const noexcept { return mState->dims("post_padding"); }
  void setPaddingMode(PaddingMode value) noexcept { set("padding_mode", value); }
  PaddingMode getPaddingMode() const noexcept { return get<PaddingMode>("padding_mode"); }
};

/// Inputs 1 and 2 may take the place of its weights.
class FilterLayer : public WindowLayer {
 public:
  void setKernelSizeNd(Dims const& value) noexcept { mState->setDims("kernel_size_nd", value); }
  Dims getKernelSizeNd() const noexcept { return mState->dims("kernel_size_nd"); }
  void setKernelSize(DimsHW const& value) noexcept { mState->setDims("kernel_size_nd", value); }
  DimsHW getKernelSize() const noexcept { return getPair("kernel_size_nd"); }
  void setNbOutputMaps(Size value) noexcept { set("num_output_maps", value); }
  Size getNbOutputMaps() const noexcept { return get<Size>("num_output_maps"); }
  void setNbGroups(Size value) noexcept { set("num_groups", value); }
  Size getNbGroups() const noexcept { return get<Size>("num_groups"); }
  void setDilationNd(Dims const& value) noexcept { mState->setDims("dilation_nd", value); }
  Dims getDilationNd() const noexcept { return mState->dims("dilation_nd"); }
  void setDilation(DimsHW const& value) noexcept { mState->setDims("dilation_nd", value); }
  DimsHW getDilation() const noexcept { return getPair("dilation_nd"); }
  void setKernelWeights(Weights value) noexcept { mState->setWeights("kernel", value); }
  Weights getKernelWeights() const noexcept { return mState->weights("kernel"); }
  void setBiasWeights(Weights value) noexcept { mState->setWeights("bias", value); }
  Weights getBiasWeights() const noexcept { return mState->weights("bias"); }
};

}  // namespace detail

class IConvolutionLayer : public detail::FilterLayer {};

class IDeconvolutionLayer : public detail::FilterLayer {};

class IFullyConnectedLayer : public ILayer {
 public:
  void setNbOutputChannels(detail::Size value) noexcept { set("num_output_channels", value); }
  detail::Size getNbOutputChannels() const noexcept {
    return get<detail::Size>("num_output_channels");
  }
  void setKernelWeights(Weights value) noexcept { mState->setWeights("kernel", value); }
  Weights getKernelWeights() const noexcept { return mState->weights("kernel"); }
  void setBiasWeights(Weights value) noexcept { mState->setWeights("bias", value); }
  Weights getBiasWeights() const noexcept { return mState->weights("bias"); }
};

class IPoolingLayer : public detail::WindowLayer {
 public:
  void setPoolingType(PoolingType value) noexcept { set("type", value); }
  PoolingType getPoolingType() const noexcept { return get<PoolingType>("type"); }
  void setWindowSizeNd(Dims const& value) noexcept { mState->setDims("window_size_nd", value); }
  Dims getWindowSizeNd() const noexcept { return mState->dims("window_size_nd"); }
  void setWindowSize(DimsHW const& value) noexcept { mState->setDims("window_size_nd", value); }
  DimsHW getWindowSize() const noexcept { return getPair("window_size_nd"); }
  void setBlendFactor(float value) noexcept { mState->setReal("blend_factor", value); }
  float getBlendFactor() const noexcept { return mState->real("blend_factor"); }
  void setAverageCountExcludesPadding(bool value) noexcept {
    set("average_count_excludes_padding", value);
  }
  bool getAverageCountExcludesPadding() const noexcept {
    return get<bool>("average_count_excludes_padding");
  }
};

class ILRNLayer : public ILayer {
 public:
  void setWindowSize(detail::Size value) noexcept { set("window_size", value); }
  detail::Size getWindowSize() const noexcept { return get<detail::Size>("window_size"); }
  void setAlpha(float value) noexcept { mState->setReal("alpha", value); }
  float getAlpha() const noexcept { return mState->real("alpha"); }
  void setBeta(float value) noexcept { mState->setReal("beta", value); }
  float getBeta() const noexcept { return mState->real("beta"); }
  void setK(float value) noexcept { mState->setReal("k", value); }
  float getK() const noexcept { return mState->real("k"); }
};

class IPaddingLayer : public ILayer {
 public:
  void setPrePaddingNd(Dims const& value) noexcept { mState->setDims("pre_padding_nd", value); }
  Dims getPrePaddingNd() const noexcept { return mState->dims("pre_padding_nd"); }
  void setPostPaddingNd(Dims const& value) noexcept { mState->setDims("post_padding_nd", value); }
  Dims getPostPaddingNd() const noexcept { return mState->dims("post_padding_nd"); }
  void setPrePadding(DimsHW const& value) noexcept { mState->setDims("pre_padding_nd", value); }
  DimsHW getPrePadding() const noexcept { return getPair("pre_padding_nd"); }
  void setPostPadding(DimsHW const& value) noexcept { mState->setDims("post_padding_nd", value); }
  DimsHW getPostPadding() const noexcept { return getPair("post_padding_nd"); }
};

class IResizeLayer : public ILayer {
 public:
  void setOutputDimensions(Dims const& value) noexcept { mState->setDims("shape", value); }
  Dims getOutputDimensions() const noexcept { return mState->dims("shape"); }
  void setResizeMode(InterpolationMode value) noexcept { set("resize_mode", value); }
  InterpolationMode getResizeMode() const noexcept { return get<InterpolationMode>("resize_mode"); }
  void setCoordinateTransformation(ResizeCoordinateTransformation value) noexcept {
    set("coordinate_transformation", value);
  }
  ResizeCoordinateTransformation getCoordinateTransformation() const noexcept {
    return get<ResizeCoordinateTransformation>("coordinate_transformation");
  }
  void setSelectorForSinglePixel(ResizeSelector value) noexcept {
    set("selector_for_single_pixel", value);
  }
  ResizeSelector getSelectorForSinglePixel() const noexcept {
    return get<ResizeSelector>("selector_for_single_pixel");
  }
  void setNearestRounding(ResizeRoundMode value) noexcept { set("nearest_rounding", value); }
  ResizeRoundMode getNearestRounding() const noexcept {
    return get<ResizeRoundMode>("nearest_rounding");
  }
  void setCubicCoeff(float value) noexcept { mState->setReal("cubic_coeff", value); }
  float getCubicCoeff() const noexcept { return mState->real("cubic_coeff"); }
  void setExcludeOutside(bool value) noexcept { set("exclude_outside", value); }
  bool getExcludeOutside() const noexcept { return get<bool>("exclude_outside"); }
  void setScales(float const* scales, int32_t count) noexcept {
    mState->setReals("scales", scales, count);
  }
  int32_t getScales(int32_t room, float* scales) const noexcept {
    return mState->reals("scales", scales, room);
  }
  void setAlignCorners(bool aligns) noexcept {
    setCoordinateTransformation(aligns ? ResizeCoordinateTransformation::kALIGN_CORNERS
                                       : ResizeCoordinateTransformation::kASYMMETRIC);
  }
  bool getAlignCorners() const noexcept {
    return getCoordinateTransformation() == ResizeCoordinateTransformation::kALIGN_CORNERS;
  }
};

class IGridSampleLayer : public ILayer {
 public:
  void setInterpolationMode(InterpolationMode value) noexcept { set("interpolation_mode", value); }
  InterpolationMode getInterpolationMode() const noexcept {
    return get<InterpolationMode>("interpolation_mode");
  }
  void setAlignCorners(bool value) noexcept { set("align_corners", value); }
  bool getAlignCorners() const noexcept { return get<bool>("align_corners"); }
  bool setSampleMode(SampleMode value) noexcept {
    set("sample_mode", value);
    return value != SampleMode::kSTRICT_BOUNDS && value != SampleMode::kWRAP;
  }
  SampleMode getSampleMode() const noexcept { return get<SampleMode>("sample_mode"); }
};

}  // namespace nvinfer1
