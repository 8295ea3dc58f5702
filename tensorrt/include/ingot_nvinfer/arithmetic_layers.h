// Layers that compute element by element, multiply matrices, or reduce axes.
#pragma once

#include "layer.h"

namespace nvinfer1 {

enum class ActivationType : int32_t {
  kRELU,
  kSIGMOID,
  kTANH,
  kLEAKY_RELU,
  kELU,
  kSELU,
  kSOFTSIGN,
  kSOFTPLUS,
  kCLIP,
  kHARD_SIGMOID,
  kSCALED_TANH,
  kTHRESHOLDED_RELU,
  kGELU_ERF,
  kGELU_TANH
};

enum class UnaryOperation : int32_t {
  kEXP,
  kLOG,
  kSQRT,
  kRECIP,
  kABS,
  kNEG,
  kSIN,
  kCOS,
  kTAN,
  kSINH,
  kCOSH,
  kASIN,
  kACOS,
  kATAN,
  kASINH,
  kACOSH,
  kATANH,
  kCEIL,
  kFLOOR,
  kERF,
  kNOT,
  kSIGN,
  kROUND,
  kISINF,
  kISNAN
};

enum class ElementWiseOperation : int32_t {
  kSUM,
  kPROD,
  kMAX,
  kMIN,
  kSUB,
  kDIV,
  kPOW,
  kFLOOR_DIV,
  kAND,
  kOR,
  kXOR,
  kEQUAL,
  kGREATER,
  kLESS
};

enum class ScaleMode : int32_t { kUNIFORM, kCHANNEL, kELEMENTWISE };

enum class MatrixOperation : int32_t { kNONE, kTRANSPOSE, kVECTOR };

enum class ReduceOperation : int32_t { kSUM, kPROD, kMAX, kMIN, kAVG };

enum class TopKOperation : int32_t { kMAX, kMIN };

/// Until they are set, alpha and beta have ONNX's defaults.
class IActivationLayer : public ILayer {
 public:
  void setActivationType(ActivationType value) noexcept { set("type", value); }
  ActivationType getActivationType() const noexcept { return get<ActivationType>("type"); }
  void setAlpha(float value) noexcept { mState->setReal("alpha", value); }
  float getAlpha() const noexcept { return mState->real("alpha"); }
  void setBeta(float value) noexcept { mState->setReal("beta", value); }
  float getBeta() const noexcept { return mState->real("beta"); }
};

class IUnaryLayer : public ILayer {
 public:
  void setOperation(UnaryOperation value) noexcept { set("op", value); }
  UnaryOperation getOperation() const noexcept { return get<UnaryOperation>("op"); }
};

class IElementWiseLayer : public ILayer {
 public:
  void setOperation(ElementWiseOperation value) noexcept { set("op", value); }
  ElementWiseOperation getOperation() const noexcept { return get<ElementWiseOperation>("op"); }
};

class IScaleLayer : public ILayer {
 public:
  void setMode(ScaleMode value) noexcept { set("mode", value); }
  ScaleMode getMode() const noexcept { return get<ScaleMode>("mode"); }
  void setShift(Weights value) noexcept { mState->setWeights("shift", value); }
  Weights getShift() const noexcept { return mState->weights("shift"); }
  void setScale(Weights value) noexcept { mState->setWeights("scale", value); }
  Weights getScale() const noexcept { return mState->weights("scale"); }
  void setPower(Weights value) noexcept { mState->setWeights("power", value); }
  Weights getPower() const noexcept { return mState->weights("power"); }
  void setChannelAxis(int32_t value) noexcept { set("channel_axis", value); }
  int32_t getChannelAxis() const noexcept { return get<int32_t>("channel_axis"); }
};

class IParametricReLULayer : public ILayer {};

class ISelectLayer : public ILayer {};

class IEinsumLayer : public ILayer {};

class IIdentityLayer : public ILayer {};

class ICastLayer : public ILayer {
 public:
  void setToType(DataType value) noexcept { mState->setType("to_type", value); }
  DataType getToType() const noexcept { return mState->type("to_type"); }
};

class IMatrixMultiplyLayer : public ILayer {
 public:
  void setOperation(int32_t index, MatrixOperation value) noexcept {
    set(index == 0 ? "op0" : "op1", value);
  }
  MatrixOperation getOperation(int32_t index) const noexcept {
    return get<MatrixOperation>(index == 0 ? "op0" : "op1");
  }
};

namespace detail {

class QuantizationLayer : public ILayer {
 public:
  void setAxis(int32_t value) noexcept { set("axis", value); }
  int32_t getAxis() const noexcept { return get<int32_t>("axis"); }
  void setToType(DataType value) noexcept { mState->setType("to_type", value); }
  DataType getToType() const noexcept { return mState->type("to_type"); }
};

}  // namespace detail

class IQuantizeLayer : public detail::QuantizationLayer {};

class IDequantizeLayer : public detail::QuantizationLayer {};

class ISoftMaxLayer : public ILayer {
 public:
  void setAxes(uint32_t value) noexcept { set("axes", value); }
  uint32_t getAxes() const noexcept { return get<uint32_t>("axes"); }
};

class IReduceLayer : public ILayer {
 public:
  void setOperation(ReduceOperation value) noexcept { set("op", value); }
  ReduceOperation getOperation() const noexcept { return get<ReduceOperation>("op"); }
  void setReduceAxes(uint32_t value) noexcept { set("axes", value); }
  uint32_t getReduceAxes() const noexcept { return get<uint32_t>("axes"); }
  void setKeepDimensions(bool value) noexcept { set("keep_dims", value); }
  bool getKeepDimensions() const noexcept { return get<bool>("keep_dims"); }
};

class ITopKLayer : public ILayer {
 public:
  void setOperation(TopKOperation value) noexcept { set("op", value); }
  TopKOperation getOperation() const noexcept { return get<TopKOperation>("op"); }
  void setK(int32_t value) noexcept { set("k", value); }
  int32_t getK() const noexcept { return get<int32_t>("k"); }
  void setReduceAxes(uint32_t value) noexcept { set("axes", value); }
  uint32_t getReduceAxes() const noexcept { return get<uint32_t>("axes"); }
  void setIndicesType(DataType value) noexcept { mState->setType("indices_type", value); }
  DataType getIndicesType() const noexcept { return mState->type("indices_type"); }
};

class INormalizationLayer : public ILayer {
 public:
  void setEpsilon(float value) noexcept { mState->setReal("epsilon", value); }
  float getEpsilon() const noexcept { return mState->real("epsilon"); }
  void setAxes(uint32_t value) noexcept { set("axes", value); }
  uint32_t getAxes() const noexcept { return get<uint32_t>("axes"); }
  void setNbGroups(detail::Size value) noexcept { set("num_groups", value); }
  detail::Size getNbGroups() const noexcept { return get<detail::Size>("num_groups"); }
  void setComputePrecision(DataType value) noexcept { mState->setType("compute_precision", value); }
  DataType getComputePrecision() const noexcept { return mState->type("compute_precision"); }
};

}  // namespace nvinfer1
