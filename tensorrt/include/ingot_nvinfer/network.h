// A network, which is parsed or is written layer by layer.
#pragma once

#include "arithmetic_layers.h"
#include "shaping_layers.h"
#include "spatial_layers.h"

namespace nvinfer1 {

/// In version 8, a network without kEXPLICIT_BATCH has an implicit batch, which its shapes and axes
/// leave out.
enum class NetworkDefinitionCreationFlag : int32_t {
  kEXPLICIT_BATCH,
#if NV_TENSORRT_MAJOR == 8
  kEXPLICIT_PRECISION
#else
  kSTRONGLY_TYPED
#endif
};
using NetworkDefinitionCreationFlags = uint32_t;

class IPluginV2Layer : public ILayer {};
class IPluginV3Layer : public ILayer {};

class INetworkDefinition : public IReporting {
 public:
  void destroy() noexcept { delete this; }
  virtual void setName(char const* name) noexcept = 0;
  virtual char const* getName() const noexcept = 0;
  virtual NetworkDefinitionCreationFlags getFlags() const noexcept = 0;
  bool getFlag(NetworkDefinitionCreationFlag flag) const noexcept {
    return (getFlags() & detail::bit(flag)) != 0;
  }
  virtual bool hasImplicitBatchDimension() const noexcept = 0;

  virtual ITensor* addInput(char const* name, DataType type, Dims const& dims) noexcept = 0;
  virtual void markOutput(ITensor& tensor) noexcept = 0;
  virtual void unmarkOutput(ITensor& tensor) noexcept = 0;
  virtual int32_t getNbInputs() const noexcept = 0;
  virtual ITensor* getInput(int32_t index) const noexcept = 0;
  virtual int32_t getNbOutputs() const noexcept = 0;
  virtual ITensor* getOutput(int32_t index) const noexcept = 0;
  virtual int32_t getNbLayers() const noexcept = 0;
  virtual ILayer* getLayer(int32_t index) const noexcept = 0;
  /// Names serve refitting alone.
  bool setWeightsName(Weights /*weights*/, char const* /*name*/) noexcept { return true; }

  // Pictures and volumes.

  virtual IConvolutionLayer* addConvolutionNd(ITensor& input, detail::Size nbOutputMaps,
                                              Dims const& kernelSize, Weights kernel,
                                              Weights bias) noexcept = 0;
  virtual IDeconvolutionLayer* addDeconvolutionNd(ITensor& input, detail::Size nbOutputMaps,
                                                  Dims const& kernelSize, Weights kernel,
                                                  Weights bias) noexcept = 0;
  virtual IFullyConnectedLayer* addFullyConnected(ITensor& input, int32_t nbOutputs, Weights kernel,
                                                  Weights bias) noexcept = 0;
  virtual IPoolingLayer* addPoolingNd(ITensor& input, PoolingType type,
                                      Dims const& windowSize) noexcept = 0;
  virtual ILRNLayer* addLRN(ITensor& input, detail::Size window, float alpha, float beta,
                            float k) noexcept = 0;
  virtual IPaddingLayer* addPaddingNd(ITensor& input, Dims const& before,
                                      Dims const& after) noexcept = 0;
  virtual IResizeLayer* addResize(ITensor& input) noexcept = 0;
  virtual IGridSampleLayer* addGridSample(ITensor& input, ITensor& grid) noexcept = 0;

  IConvolutionLayer* addConvolution(ITensor& input, int32_t nbOutputMaps, DimsHW kernelSize,
                                    Weights kernel, Weights bias) noexcept {
    return addConvolutionNd(input, nbOutputMaps, kernelSize, kernel, bias);
  }
  IDeconvolutionLayer* addDeconvolution(ITensor& input, int32_t nbOutputMaps, DimsHW kernelSize,
                                        Weights kernel, Weights bias) noexcept {
    return addDeconvolutionNd(input, nbOutputMaps, kernelSize, kernel, bias);
  }
  IPoolingLayer* addPooling(ITensor& input, PoolingType type, DimsHW windowSize) noexcept {
    return addPoolingNd(input, type, windowSize);
  }
  IPaddingLayer* addPadding(ITensor& input, DimsHW before, DimsHW after) noexcept {
    return addPaddingNd(input, before, after);
  }

  // Arithmetic.

  virtual IActivationLayer* addActivation(ITensor& input, ActivationType type) noexcept = 0;
  virtual IUnaryLayer* addUnary(ITensor& input, UnaryOperation op) noexcept = 0;
  virtual IElementWiseLayer* addElementWise(ITensor& first, ITensor& second,
                                            ElementWiseOperation op) noexcept = 0;
  virtual IScaleLayer* addScale(ITensor& input, ScaleMode mode, Weights shift, Weights scale,
                                Weights power) noexcept = 0;
  IScaleLayer* addScaleNd(ITensor& input, ScaleMode mode, Weights shift, Weights scale,
                          Weights power, int32_t channelAxis) noexcept {
    IScaleLayer* const layer = addScale(input, mode, shift, scale, power);
    if (layer != nullptr) layer->setChannelAxis(channelAxis);
    return layer;
  }
  virtual IParametricReLULayer* addParametricReLU(ITensor& input, ITensor& slope) noexcept = 0;
  virtual ISelectLayer* addSelect(ITensor& condition, ITensor& thenInput,
                                  ITensor& elseInput) noexcept = 0;
  virtual IMatrixMultiplyLayer* addMatrixMultiply(ITensor& first, MatrixOperation firstOp,
                                                  ITensor& second,
                                                  MatrixOperation secondOp) noexcept = 0;
  virtual IEinsumLayer* addEinsum(ITensor* const* inputs, int32_t nbInputs,
                                  char const* equation) noexcept = 0;
  virtual IIdentityLayer* addIdentity(ITensor& input) noexcept = 0;
  virtual ICastLayer* addCast(ITensor& input, DataType toType) noexcept = 0;
  virtual IQuantizeLayer* addQuantize(ITensor& input, ITensor& scale,
                                      DataType outputType = DataType::kINT8) noexcept = 0;
  virtual IDequantizeLayer* addDequantize(ITensor& input, ITensor& scale,
                                          DataType outputType = DataType::kFLOAT) noexcept = 0;
  virtual ISoftMaxLayer* addSoftMax(ITensor& input) noexcept = 0;
  virtual IReduceLayer* addReduce(ITensor& input, ReduceOperation op, uint32_t axes,
                                  bool keepDimensions) noexcept = 0;
  virtual ITopKLayer* addTopK(ITensor& input, TopKOperation op, int32_t k, uint32_t axes,
                              DataType indicesType = DataType::kINT32) noexcept = 0;
  virtual INormalizationLayer* addNormalization(ITensor& input, ITensor& scale, ITensor& bias,
                                                uint32_t axes) noexcept = 0;
  /// Both take one scale and bias for each group or for each channel.
  INormalizationLayer* addNormalizationV2(ITensor& input, ITensor& scale, ITensor& bias,
                                          uint32_t axes) noexcept {
    return addNormalization(input, scale, bias, axes);
  }

  // Shapes and positions.

  virtual IConstantLayer* addConstant(Dims const& dims, Weights weights) noexcept = 0;
  virtual IShapeLayer* addShape(ITensor& input) noexcept = 0;
  virtual IFillLayer* addFill(Dims const& dims, FillOperation op,
                              DataType outputType = DataType::kFLOAT) noexcept = 0;
  virtual IConcatenationLayer* addConcatenation(ITensor* const* inputs,
                                                int32_t nbInputs) noexcept = 0;
  virtual IShuffleLayer* addShuffle(ITensor& input) noexcept = 0;
  virtual ISqueezeLayer* addSqueeze(ITensor& input, ITensor& axes) noexcept = 0;
  virtual IUnsqueezeLayer* addUnsqueeze(ITensor& input, ITensor& axes) noexcept = 0;
  virtual ISliceLayer* addSlice(ITensor& input, Dims const& start, Dims const& size,
                                Dims const& stride) noexcept = 0;
  virtual IGatherLayer* addGather(ITensor& data, ITensor& indices, int32_t axis) noexcept = 0;
  virtual IGatherLayer* addGatherV2(ITensor& data, ITensor& indices, GatherMode mode) noexcept = 0;
  virtual IScatterLayer* addScatter(ITensor& data, ITensor& indices, ITensor& updates,
                                    ScatterMode mode) noexcept = 0;
  virtual IOneHotLayer* addOneHot(ITensor& indices, ITensor& values, ITensor& depth,
                                  int32_t axis) noexcept = 0;
  virtual INonZeroLayer* addNonZero(ITensor& input,
                                    DataType indicesType = DataType::kINT32) noexcept = 0;

  // Plugins are cloned now, so the caller may destroy its own.

  virtual IPluginV2Layer* addPluginV2(ITensor* const* inputs, int32_t nbInputs,
                                      IPluginV2& plugin) noexcept = 0;
  /// It takes no shape inputs.
  virtual IPluginV3Layer* addPluginV3(ITensor* const* inputs, int32_t nbInputs,
                                      ITensor* const* shapeInputs, int32_t nbShapeInputs,
                                      IPluginV3& plugin) noexcept = 0;
};

}  // namespace nvinfer1
