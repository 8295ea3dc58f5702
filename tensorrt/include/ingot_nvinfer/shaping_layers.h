// Layers that make tensors, or move and pick their elements.
#pragma once

#include "spatial_layers.h"

namespace nvinfer1 {

enum class GatherMode : int32_t { kDEFAULT, kELEMENT, kND };

enum class ScatterMode : int32_t { kELEMENT, kND };

/// Only kLINSPACE can be built.
enum class FillOperation : int32_t { kLINSPACE, kRANDOM_UNIFORM, kRANDOM_NORMAL };

struct Permutation {
  int32_t order[Dims::MAX_DIMS];
};

class IConstantLayer : public ILayer {
 public:
  void setWeights(Weights value) noexcept { mState->setWeights("weights", value); }
  Weights getWeights() const noexcept { return mState->weights("weights"); }
  void setDimensions(Dims const& value) noexcept { mState->setDims("shape", value); }
  Dims getDimensions() const noexcept { return mState->dims("shape"); }
};

class IShapeLayer : public ILayer {};

class ISqueezeLayer : public ILayer {};

class IUnsqueezeLayer : public ILayer {};

class IFillLayer : public ILayer {
 public:
  void setDimensions(Dims const& value) noexcept { mState->setDims("shape", value); }
  Dims getDimensions() const noexcept { return mState->dims("shape"); }
  void setOperation(FillOperation value) noexcept { set("operation", value); }
  FillOperation getOperation() const noexcept { return get<FillOperation>("operation"); }
  void setAlpha(double value) noexcept { mState->setReal("alpha", static_cast<float>(value)); }
  double getAlpha() const noexcept { return mState->real("alpha"); }
  void setBeta(double value) noexcept { mState->setReal("beta", static_cast<float>(value)); }
  double getBeta() const noexcept { return mState->real("beta"); }
  void setToType(DataType value) noexcept { mState->setType("to_type", value); }
  DataType getToType() const noexcept { return mState->type("to_type"); }
};

class IConcatenationLayer : public ILayer {
 public:
  void setAxis(int32_t value) noexcept { set("axis", value); }
  int32_t getAxis() const noexcept { return get<int32_t>("axis"); }
};

class IShuffleLayer : public ILayer {
 public:
  void setReshapeDimensions(Dims const& value) noexcept { mState->setDims("reshape_dims", value); }
  Dims getReshapeDimensions() const noexcept { return mState->dims("reshape_dims"); }
  void setZeroIsPlaceholder(bool value) noexcept { set("zero_is_placeholder", value); }
  bool getZeroIsPlaceholder() const noexcept { return get<bool>("zero_is_placeholder"); }
  void setFirstTranspose(Permutation value) noexcept { setOrder("first_transpose", value); }
  Permutation getFirstTranspose() const noexcept { return getOrder("first_transpose"); }
  void setSecondTranspose(Permutation value) noexcept { setOrder("second_transpose", value); }
  Permutation getSecondTranspose() const noexcept { return getOrder("second_transpose"); }

 private:
  void setOrder(char const* key, Permutation const& permutation) noexcept {
    Dims dims{Dims::MAX_DIMS, {}};
    for (int32_t i = 0; i < dims.nbDims; ++i) dims.d[i] = permutation.order[i];
    mState->setDims(key, dims);
  }
  Permutation getOrder(char const* key) const noexcept {
    Dims const dims = mState->dims(key);
    Permutation permutation{{0, 1, 2, 3, 4, 5, 6, 7}};
    for (int32_t i = 0; i < dims.nbDims; ++i)
      permutation.order[i] = static_cast<int32_t>(dims.d[i]);
    return permutation;
  }
};

class ISliceLayer : public ILayer {
 public:
  void setStart(Dims const& value) noexcept { mState->setDims("start", value); }
  Dims getStart() const noexcept { return mState->dims("start"); }
  void setSize(Dims const& value) noexcept { mState->setDims("shape", value); }
  Dims getSize() const noexcept { return mState->dims("shape"); }
  void setStride(Dims const& value) noexcept { mState->setDims("stride", value); }
  Dims getStride() const noexcept { return mState->dims("stride"); }
  void setMode(SampleMode value) noexcept { set("mode", value); }
  SampleMode getMode() const noexcept { return get<SampleMode>("mode"); }
  void setAxes(Dims const& value) noexcept { mState->setDims("axes", value); }
  Dims getAxes() const noexcept { return mState->dims("axes"); }
};

class IGatherLayer : public ILayer {
 public:
  void setGatherAxis(int32_t value) noexcept { set("axis", value); }
  int32_t getGatherAxis() const noexcept { return get<int32_t>("axis"); }
  void setNbElementWiseDims(int32_t value) noexcept { set("num_elementwise_dims", value); }
  int32_t getNbElementWiseDims() const noexcept { return get<int32_t>("num_elementwise_dims"); }
  void setMode(GatherMode value) noexcept { set("mode", value); }
  GatherMode getMode() const noexcept { return get<GatherMode>("mode"); }
};

class IScatterLayer : public ILayer {
 public:
  void setMode(ScatterMode value) noexcept { set("mode", value); }
  ScatterMode getMode() const noexcept { return get<ScatterMode>("mode"); }
  void setAxis(int32_t value) noexcept { set("axis", value); }
  int32_t getAxis() const noexcept { return get<int32_t>("axis"); }
};

class IOneHotLayer : public ILayer {
 public:
  void setAxis(int32_t value) noexcept { set("axis", value); }
  int32_t getAxis() const noexcept { return get<int32_t>("axis"); }
};

class INonZeroLayer : public ILayer {
 public:
  void setIndicesType(DataType value) noexcept { mState->setType("indices_type", value); }
  DataType getIndicesType() const noexcept { return mState->type("indices_type"); }
};

}  // namespace nvinfer1
