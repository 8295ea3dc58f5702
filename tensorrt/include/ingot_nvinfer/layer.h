// Tensors, and what all layers have in common. The network owns both.
#pragma once

#include "plugin_registry.h"

namespace nvinfer1 {

class ITensor : public INoCopy {
 public:
  virtual void setName(char const* name) noexcept = 0;
  virtual char const* getName() const noexcept = 0;
  /// For inputs only.
  virtual void setDimensions(Dims const& dims) noexcept = 0;
  virtual Dims getDimensions() const noexcept = 0;
  virtual void setDimensionName(int32_t index, char const* name) noexcept = 0;
  virtual char const* getDimensionName(int32_t index) const noexcept = 0;
  /// It counts for inputs and outputs.
  virtual void setType(DataType type) noexcept = 0;
  virtual DataType getType() const noexcept = 0;
  virtual bool isNetworkInput() const noexcept = 0;
  virtual bool isNetworkOutput() const noexcept = 0;
  /// The build fails unless they include kLINEAR.
  virtual void setAllowedFormats(TensorFormats formats) noexcept = 0;
  virtual TensorFormats getAllowedFormats() const noexcept = 0;

  virtual bool setDynamicRange(float min, float max) noexcept = 0;
  virtual bool dynamicRangeIsSet() const noexcept = 0;
  virtual void resetDynamicRange() noexcept = 0;
  virtual float getDynamicRangeMin() const noexcept = 0;
  virtual float getDynamicRangeMax() const noexcept = 0;

  TensorLocation getLocation() const noexcept { return TensorLocation::kDEVICE; }
  bool isShapeTensor() const noexcept { return false; }
  bool isExecutionTensor() const noexcept { return true; }
};

enum class LayerType : int32_t {
  kCONVOLUTION,
#if NV_TENSORRT_MAJOR == 8
  kFULLY_CONNECTED,
#else
  kCAST,
#endif
  kACTIVATION,
  kPOOLING,
  kLRN,
  kSCALE,
  kSOFTMAX,
  kDECONVOLUTION,
  kCONCATENATION,
  kELEMENTWISE,
  kPLUGIN,
  kUNARY,
  kPADDING,
  kSHUFFLE,
  kREDUCE,
  kTOPK,
  kGATHER,
  kMATRIX_MULTIPLY,
  kRAGGED_SOFTMAX,
  kCONSTANT,
#if NV_TENSORRT_MAJOR == 8
  kRNN_V2,
#endif
  kIDENTITY,
  kPLUGIN_V2,
  kSLICE,
  kSHAPE,
  kPARAMETRIC_RELU,
  kRESIZE,
  kTRIP_LIMIT,
  kRECURRENCE,
  kITERATOR,
  kLOOP_OUTPUT,
  kSELECT,
  kFILL,
  kQUANTIZE,
  kDEQUANTIZE,
  kCONDITION,
  kCONDITIONAL_INPUT,
  kCONDITIONAL_OUTPUT,
  kSCATTER,
  kEINSUM,
  kASSERTION,
  kONE_HOT,
  kNON_ZERO,
  kGRID_SAMPLE,
  kNMS,
  kREVERSE_SEQUENCE,
  kNORMALIZATION,
#if NV_TENSORRT_MAJOR == 8
  kCAST,
#endif
  kPLUGIN_V3,
  kSQUEEZE,
  kUNSQUEEZE,
#if NV_TENSORRT_MAJOR > 8
  kFULLY_CONNECTED = 100,
#endif
};

namespace detail {

/// The library's side of a layer. Settings go by their names in TensorRT's Python interface.
class LayerState : public INoCopy {
 public:
  virtual LayerType kind() const noexcept = 0;
  virtual void setName(char const* name) noexcept = 0;
  virtual char const* name() const noexcept = 0;
  virtual void setMetadata(char const* metadata) noexcept = 0;
  virtual char const* metadata() const noexcept = 0;
  virtual int32_t inputCount() const noexcept = 0;
  virtual ITensor* input(int32_t index) const noexcept = 0;
  virtual void setInput(int32_t index, ITensor& tensor) noexcept = 0;
  virtual int32_t outputCount() const noexcept = 0;
  virtual ITensor* output(int32_t index) const noexcept = 0;
  /// Null resets them. Where there is none, the result is false.
  virtual void setPrecision(DataType const* type) noexcept = 0;
  virtual bool precision(DataType& type) const noexcept = 0;
  virtual void setOutputType(int32_t index, DataType const* type) noexcept = 0;
  virtual bool outputType(int32_t index, DataType& type) const noexcept = 0;

  virtual void setNumber(char const* key, int64_t value) noexcept = 0;
  virtual int64_t number(char const* key) const noexcept = 0;
  virtual void setReal(char const* key, float value) noexcept = 0;
  virtual float real(char const* key) const noexcept = 0;
  virtual void setDims(char const* key, Dims const& value) noexcept = 0;
  virtual Dims dims(char const* key) const noexcept = 0;
  virtual void setType(char const* key, DataType value) noexcept = 0;
  virtual DataType type(char const* key) const noexcept = 0;
  virtual void setWeights(char const* key, Weights const& value) noexcept = 0;
  virtual Weights weights(char const* key) const noexcept = 0;
  virtual void setReals(char const* key, float const* values, int32_t count) noexcept = 0;
  virtual int32_t reals(char const* key, float* values, int32_t room) const noexcept = 0;
};

}  // namespace detail

/// A setting that cannot be served is logged, and makes the build fail.
class ILayer : public INoCopy {
 public:
  LayerType getType() const noexcept { return mState->kind(); }
  void setName(char const* name) noexcept { mState->setName(name); }
  char const* getName() const noexcept { return mState->name(); }
  void setMetadata(char const* metadata) noexcept { mState->setMetadata(metadata); }
  char const* getMetadata() const noexcept { return mState->metadata(); }
  int32_t getNbInputs() const noexcept { return mState->inputCount(); }
  ITensor* getInput(int32_t index) const noexcept { return mState->input(index); }
  void setInput(int32_t index, ITensor& tensor) noexcept { mState->setInput(index, tensor); }
  int32_t getNbOutputs() const noexcept { return mState->outputCount(); }
  ITensor* getOutput(int32_t index) const noexcept { return mState->output(index); }

  void setPrecision(DataType type) noexcept { mState->setPrecision(&type); }
  void resetPrecision() noexcept { mState->setPrecision(nullptr); }
  DataType getPrecision() const noexcept {
    DataType type = DataType::kFLOAT;
    mState->precision(type);
    return type;
  }
  bool precisionIsSet() const noexcept {
    DataType type{};
    return mState->precision(type);
  }
  void setOutputType(int32_t index, DataType type) noexcept { mState->setOutputType(index, &type); }
  void resetOutputType(int32_t index) noexcept { mState->setOutputType(index, nullptr); }
  DataType getOutputType(int32_t index) const noexcept {
    DataType type{};
    return mState->outputType(index, type) || !getOutput(index) ? type
                                                                : getOutput(index)->getType();
  }
  bool outputTypeIsSet(int32_t index) const noexcept {
    DataType type{};
    return mState->outputType(index, type);
  }

 protected:
  /// For integers, truth values and enumerations.
  template <class T>
  void set(char const* key, T value) noexcept {
    mState->setNumber(key, static_cast<int64_t>(value));
  }
  template <class T>
  T get(char const* key) const noexcept {
    return static_cast<T>(mState->number(key));
  }
  DimsHW getPair(char const* key) const noexcept {
    Dims const dims = mState->dims(key);
    return {dims.d[0], dims.d[1]};
  }

  detail::LayerState* mState = nullptr;
};

}  // namespace nvinfer1
