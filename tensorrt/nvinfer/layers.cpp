// ITensor and ILayer.
#include <algorithm>
#include <cmath>

#include "nvinfer/facades.h"

namespace ingot::tensorrt {
namespace {

/// A setter has no result, so its failure must fail the build.
template <class Action>
void apply_setting(const Reporter& reporter, NetworkDefinition& network, const Action& action) {
  reporter.attempt([&] {
    try {
      action();
    } catch (const Error& error) {
      network.refuse_setting(error.what());
    }
  });
}

class TensorFacade final : public nv::ITensor {
 public:
  TensorFacade(NetworkTensor& own, const Reporter& reporter) : tensor(own), reporter_(reporter) {}

  void setName(const char* name) noexcept override {
    change([&] { tensor.name = from_nv(name); });
  }
  const char* getName() const noexcept override { return tensor.name.c_str(); }
  void setDimensions(const nv::Dims& dims) noexcept override {
    change([&] { tensor.set_shape(from_nv(dims)); });
  }
  nv::Dims getDimensions() const noexcept override {
    return reporter_.guard(invalid_dims, [&] { return to_nv(tensor.shape()); });
  }
  void setDimensionName(int32_t index, const char* name) noexcept override {
    change([&] { tensor.set_dimension_name(index, name != nullptr ? name : ""); });
  }
  const char* getDimensionName(int32_t index) const noexcept override {
    const auto found = tensor.dimension_names.find(index);
    return found != tensor.dimension_names.end() ? found->second.c_str() : nullptr;
  }
  void setType(nv::DataType type) noexcept override {
    change([&] { tensor.set_type(from_nv(type)); });
  }
  nv::DataType getType() const noexcept override {
    return reporter_.guard(nv::DataType::kFLOAT, [&] { return to_nv(tensor.type()); });
  }
  bool isNetworkInput() const noexcept override { return tensor.is_input(); }
  bool isNetworkOutput() const noexcept override { return tensor.is_output(); }
  void setAllowedFormats(nv::TensorFormats formats) noexcept override {
    tensor.allowed_formats = formats;
  }
  nv::TensorFormats getAllowedFormats() const noexcept override { return tensor.allowed_formats; }

  bool setDynamicRange(float min, float max) noexcept override {
    return reporter_.attempt([&] { tensor.set_dynamic_range(min, max); });
  }
  bool dynamicRangeIsSet() const noexcept override { return tensor.dynamic_range.has_value(); }
  void resetDynamicRange() noexcept override { tensor.dynamic_range.reset(); }
  float getDynamicRangeMin() const noexcept override { return range().first; }
  float getDynamicRangeMax() const noexcept override { return range().second; }

  NetworkTensor& tensor;

 private:
  template <class Action>
  void change(const Action& action) {
    apply_setting(reporter_, tensor.network, action);
  }
  std::pair<float, float> range() const {
    return tensor.dynamic_range.value_or(std::pair(NAN, NAN));
  }

  const Reporter& reporter_;
};

class LayerAccess final : public nv::detail::LayerState {
 public:
  LayerAccess(Layer& layer, nv::LayerType kind, const Reporter& reporter)
      : layer_(layer), kind_(kind), reporter_(reporter) {}

  nv::LayerType kind() const noexcept override { return kind_; }
  void setName(const char* name) noexcept override {
    change([&] { layer_.name = from_nv(name); });
  }
  const char* name() const noexcept override { return layer_.name.c_str(); }
  void setMetadata(const char* metadata) noexcept override {
    change([&] { layer_.metadata = from_nv(metadata); });
  }
  const char* metadata() const noexcept override { return layer_.metadata.c_str(); }
  int32_t inputCount() const noexcept override {
    return static_cast<int32_t>(layer_.inputs.size());
  }
  nv::ITensor* input(int32_t index) const noexcept override { return at(layer_.inputs, index); }
  void setInput(int32_t index, nv::ITensor& tensor) noexcept override {
    change([&] { layer_.set_input(index, *unwrap(&tensor)); });
  }
  int32_t outputCount() const noexcept override {
    return static_cast<int32_t>(layer_.outputs.size());
  }
  nv::ITensor* output(int32_t index) const noexcept override { return at(layer_.outputs, index); }

  void setPrecision(const nv::DataType* type) noexcept override {
    change([&] { layer_.precision = optional_type(type); });
  }
  bool precision(nv::DataType& type) const noexcept override {
    return layer_.precision && reporter_.attempt([&] { type = to_nv(*layer_.precision); });
  }
  void setOutputType(int32_t index, const nv::DataType* type) noexcept override {
    change([&] { layer_.set_output_type(index, optional_type(type)); });
  }
  bool outputType(int32_t index, nv::DataType& type) const noexcept override {
    return layer_.output_types.contains(index) &&
           reporter_.attempt([&] { type = to_nv(layer_.output_types.at(index)); });
  }

  void setNumber(const char* key, int64_t value) noexcept override {
    change([&] { layer_.set(key, value); });
  }
  int64_t number(const char* key) const noexcept override {
    return reporter_.guard(int64_t{0}, [&] { return get<int64_t>(key); });
  }
  void setReal(const char* key, float value) noexcept override {
    change([&] { layer_.set(key, value); });
  }
  float real(const char* key) const noexcept override {
    return reporter_.guard(0.0F, [&] { return get<float>(key); });
  }
  void setDims(const char* key, const nv::Dims& value) noexcept override {
    change([&] { layer_.set(key, from_nv(value)); });
  }
  nv::Dims dims(const char* key) const noexcept override {
    return reporter_.guard(invalid_dims, [&] { return to_nv(get<Sizes>(key)); });
  }
  void setType(const char* key, nv::DataType value) noexcept override {
    change([&] { layer_.set(key, static_cast<int64_t>(from_nv(value))); });
  }
  nv::DataType type(const char* key) const noexcept override {
    return reporter_.guard(nv::DataType::kFLOAT,
                           [&] { return to_nv(DataType(get<int64_t>(key))); });
  }
  void setWeights(const char* key, const nv::Weights& value) noexcept override {
    change([&] { layer_.set(key, from_nv(value)); });
  }
  nv::Weights weights(const char* key) const noexcept override {
    return reporter_.guard(nv::Weights{}, [&] {
      const auto own = get<Weights>(key);
      return nv::Weights{to_nv(own.type), own.values, own.count};
    });
  }
  void setReals(const char* key, const float* values, int32_t count) noexcept override {
    change([&] {
      if (values == nullptr || count < 0)
        refuse("the ", key, " of ", quote(layer_.name), " are null");
      layer_.set(key, Floats(values, values + count));
    });
  }
  int32_t reals(const char* key, float* values, int32_t room) const noexcept override {
    return reporter_.guard(-1, [&] {
      const auto own = get<Floats>(key);
      if (values != nullptr && room < std::ssize(own)) return -1;
      if (values != nullptr) std::ranges::copy(own, values);
      return static_cast<int32_t>(own.size());
    });
  }

 private:
  template <class Action>
  void change(const Action& action) {
    apply_setting(reporter_, layer_.network, action);
  }
  template <class T>
  T get(const char* key) const {
    return std::get<T>(layer_.get(key));
  }
  static std::optional<DataType> optional_type(const nv::DataType* type) {
    return type != nullptr ? std::optional(from_nv(*type)) : std::nullopt;
  }
  nv::ITensor* at(const std::vector<NetworkTensor*>& tensors, int32_t index) const {
    if (index < 0 || index >= std::ssize(tensors)) return nullptr;
    return reporter_.or_null([&] { return facade_of(tensors[index], reporter_); });
  }

  Layer& layer_;
  nv::LayerType kind_;
  const Reporter& reporter_;
};

template <class Interface>
class LayerFacade final : public Interface {
 public:
  explicit LayerFacade(nv::detail::LayerState* owned) { this->mState = owned; }
  ~LayerFacade() override { delete this->mState; }
};

template <class Interface>
nv::ILayer* new_layer(nv::detail::LayerState* state) {
  return new LayerFacade<Interface>(state);
}

struct LayerClass {
  std::string_view type_name;
  nv::LayerType type;
  nv::ILayer* (*make)(nv::detail::LayerState* state);
};

using enum nv::LayerType;

constexpr LayerClass layer_classes[] = {
    {"ACTIVATION", kACTIVATION, new_layer<nv::IActivationLayer>},
    {"CAST", kCAST, new_layer<nv::ICastLayer>},
    {"CONCATENATION", kCONCATENATION, new_layer<nv::IConcatenationLayer>},
    {"CONSTANT", kCONSTANT, new_layer<nv::IConstantLayer>},
    {"CONVOLUTION", kCONVOLUTION, new_layer<nv::IConvolutionLayer>},
    {"DECONVOLUTION", kDECONVOLUTION, new_layer<nv::IDeconvolutionLayer>},
    {"DEQUANTIZE", kDEQUANTIZE, new_layer<nv::IDequantizeLayer>},
    {"EINSUM", kEINSUM, new_layer<nv::IEinsumLayer>},
    {"ELEMENTWISE", kELEMENTWISE, new_layer<nv::IElementWiseLayer>},
    {"FILL", kFILL, new_layer<nv::IFillLayer>},
    {"FULLY_CONNECTED", kFULLY_CONNECTED, new_layer<nv::IFullyConnectedLayer>},
    {"GATHER", kGATHER, new_layer<nv::IGatherLayer>},
    {"GRID_SAMPLE", kGRID_SAMPLE, new_layer<nv::IGridSampleLayer>},
    {"IDENTITY", kIDENTITY, new_layer<nv::IIdentityLayer>},
    {"LRN", kLRN, new_layer<nv::ILRNLayer>},
    {"MATRIX_MULTIPLY", kMATRIX_MULTIPLY, new_layer<nv::IMatrixMultiplyLayer>},
    {"NON_ZERO", kNON_ZERO, new_layer<nv::INonZeroLayer>},
    {"NORMALIZATION", kNORMALIZATION, new_layer<nv::INormalizationLayer>},
    {"ONE_HOT", kONE_HOT, new_layer<nv::IOneHotLayer>},
    {"PADDING", kPADDING, new_layer<nv::IPaddingLayer>},
    {"PARAMETRIC_RELU", kPARAMETRIC_RELU, new_layer<nv::IParametricReLULayer>},
    {"PLUGIN", kPLUGIN, new_layer<nv::ILayer>},
    {"PLUGIN_V2", kPLUGIN_V2, new_layer<nv::IPluginV2Layer>},
    {"PLUGIN_V3", kPLUGIN_V3, new_layer<nv::IPluginV3Layer>},
    {"POOLING", kPOOLING, new_layer<nv::IPoolingLayer>},
    {"QUANTIZE", kQUANTIZE, new_layer<nv::IQuantizeLayer>},
    {"REDUCE", kREDUCE, new_layer<nv::IReduceLayer>},
    {"RESIZE", kRESIZE, new_layer<nv::IResizeLayer>},
    {"SCALE", kSCALE, new_layer<nv::IScaleLayer>},
    {"SCATTER", kSCATTER, new_layer<nv::IScatterLayer>},
    {"SELECT", kSELECT, new_layer<nv::ISelectLayer>},
    {"SHAPE", kSHAPE, new_layer<nv::IShapeLayer>},
    {"SHUFFLE", kSHUFFLE, new_layer<nv::IShuffleLayer>},
    {"SLICE", kSLICE, new_layer<nv::ISliceLayer>},
    {"SOFTMAX", kSOFTMAX, new_layer<nv::ISoftMaxLayer>},
    {"SQUEEZE", kSQUEEZE, new_layer<nv::ISqueezeLayer>},
    {"TOPK", kTOPK, new_layer<nv::ITopKLayer>},
    {"UNARY", kUNARY, new_layer<nv::IUnaryLayer>},
    {"UNSQUEEZE", kUNSQUEEZE, new_layer<nv::IUnsqueezeLayer>}};

}  // namespace

nv::ITensor* facade_of(NetworkTensor* tensor, const Reporter& reporter) {
  if (tensor == nullptr) return nullptr;
  if (!tensor->facade) tensor->facade = std::make_shared<TensorFacade>(*tensor, reporter);
  return static_cast<TensorFacade*>(tensor->facade.get());
}

nv::ILayer* facade_of(Layer& layer, const Reporter& reporter) {
  if (!layer.facade) {
    const auto* found = std::ranges::find(layer_classes, layer.type_name(), &LayerClass::type_name);
    if (found == std::end(layer_classes))
      refuse("no class stands for a ", layer.type_name(), " layer");
    layer.facade.reset(found->make(new LayerAccess(layer, found->type, reporter)));
  }
  return static_cast<nv::ILayer*>(layer.facade.get());
}

NetworkTensor* unwrap(nv::ITensor* tensor) {
  return tensor != nullptr ? &static_cast<TensorFacade*>(tensor)->tensor : nullptr;
}

}  // namespace ingot::tensorrt
