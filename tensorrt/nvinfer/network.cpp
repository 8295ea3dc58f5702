// INetworkDefinition.
#include "nvinfer/facades.h"
#include "nvinfer/plugins/plugin_layer.h"

namespace ingot::tensorrt {
namespace {

/// An argument of a call that adds a layer. Making one never throws.
struct Argument {
  using Content = std::variant<int64_t, float, nv::Dims, nv::Weights, nv::DataType, const char*>;

  template <class T>
  Argument(const char* name, const T& value) : key(name) {
    if constexpr (std::is_integral_v<T> ||
                  (std::is_enum_v<T> && !std::is_same_v<T, nv::DataType>)) {
      content = static_cast<int64_t>(value);
    } else {
      content = value;
    }
  }

  Setting setting() const {
    const auto convert = []<class T>(const T& value) -> Setting {
      if constexpr (std::is_arithmetic_v<T>) {
        return value;
      } else if constexpr (std::is_enum_v<T>) {
        return static_cast<int64_t>(from_nv(value));
      } else {
        return from_nv(value);
      }
    };
    return std::visit(convert, content);
  }

  const char* key;
  Content content;
};

using Arguments = std::initializer_list<Argument>;

std::vector<NetworkTensor*> unwrap_all(nv::ITensor* const* tensors, int32_t count) {
  if (count < 0 || (count > 0 && tensors == nullptr)) refuse("a layer's list of inputs is invalid");
  std::vector<NetworkTensor*> unwrapped;
  for (int32_t i = 0; i < count; ++i) unwrapped.push_back(unwrap(tensors[i]));
  return unwrapped;
}

NetworkDefinition::Options options_for(nv::NetworkDefinitionCreationFlags flags) {
  constexpr bool is_version_8 = NV_TENSORRT_MAJOR == 8;
  return {.has_implicit_batch = is_version_8 && (flags & 1U) == 0,
          .is_strongly_typed = !is_version_8 && (flags & 2U) != 0,
          .has_int64 = !is_version_8};
}

class NetworkFacade final : public Reporting<nv::INetworkDefinition> {
 public:
  NetworkFacade(nv::NetworkDefinitionCreationFlags flags, const Reporter& inherited)
      : Reporting(inherited), network(options_for(flags)), flags_(flags) {}

  void setName(const char* name) noexcept override {
    reporter.attempt([&] { network.name = from_nv(name); });
  }
  const char* getName() const noexcept override { return network.name.c_str(); }
  nv::NetworkDefinitionCreationFlags getFlags() const noexcept override { return flags_; }
  bool hasImplicitBatchDimension() const noexcept override {
    return network.options.has_implicit_batch;
  }

  nv::ITensor* addInput(const char* name, nv::DataType type,
                        const nv::Dims& dims) noexcept override {
    return reporter.or_null([&] {
      return facade_of(&network.add_input(from_nv(name), from_nv(type), from_nv(dims)), reporter);
    });
  }
  void markOutput(nv::ITensor& tensor) noexcept override {
    reporter.attempt([&] { network.mark_output(*unwrap(&tensor)); });
  }
  void unmarkOutput(nv::ITensor& tensor) noexcept override {
    network.unmark_output(*unwrap(&tensor));
  }
  int32_t getNbInputs() const noexcept override {
    return static_cast<int32_t>(network.inputs.size());
  }
  nv::ITensor* getInput(int32_t index) const noexcept override { return at(network.inputs, index); }
  int32_t getNbOutputs() const noexcept override {
    return static_cast<int32_t>(network.outputs.size());
  }
  nv::ITensor* getOutput(int32_t index) const noexcept override {
    return at(network.outputs, index);
  }
  int32_t getNbLayers() const noexcept override {
    return static_cast<int32_t>(network.layers.size());
  }
  nv::ILayer* getLayer(int32_t index) const noexcept override { return at(network.layers, index); }

  nv::IConvolutionLayer* addConvolutionNd(nv::ITensor& input, nv::detail::Size maps,
                                          const nv::Dims& size, nv::Weights kernel,
                                          nv::Weights bias) noexcept override {
    return static_cast<nv::IConvolutionLayer*>(add(
        "CONVOLUTION", {&input},
        {{"num_output_maps", maps}, {"kernel_size_nd", size}, {"kernel", kernel}, {"bias", bias}}));
  }
  nv::IDeconvolutionLayer* addDeconvolutionNd(nv::ITensor& input, nv::detail::Size maps,
                                              const nv::Dims& size, nv::Weights kernel,
                                              nv::Weights bias) noexcept override {
    return static_cast<nv::IDeconvolutionLayer*>(add(
        "DECONVOLUTION", {&input},
        {{"num_output_maps", maps}, {"kernel_size_nd", size}, {"kernel", kernel}, {"bias", bias}}));
  }
  nv::IFullyConnectedLayer* addFullyConnected(nv::ITensor& input, int32_t outputs,
                                              nv::Weights kernel,
                                              nv::Weights bias) noexcept override {
    return static_cast<nv::IFullyConnectedLayer*>(
        add("FULLY_CONNECTED", {&input},
            {{"num_output_channels", outputs}, {"kernel", kernel}, {"bias", bias}}));
  }
  nv::IPoolingLayer* addPoolingNd(nv::ITensor& input, nv::PoolingType type,
                                  const nv::Dims& size) noexcept override {
    return static_cast<nv::IPoolingLayer*>(
        add("POOLING", {&input}, {{"type", type}, {"window_size_nd", size}}));
  }
  nv::ILRNLayer* addLRN(nv::ITensor& input, nv::detail::Size window, float alpha, float beta,
                        float k) noexcept override {
    return static_cast<nv::ILRNLayer*>(add(
        "LRN", {&input}, {{"window_size", window}, {"alpha", alpha}, {"beta", beta}, {"k", k}}));
  }
  nv::IPaddingLayer* addPaddingNd(nv::ITensor& input, const nv::Dims& before,
                                  const nv::Dims& after) noexcept override {
    return static_cast<nv::IPaddingLayer*>(
        add("PADDING", {&input}, {{"pre_padding_nd", before}, {"post_padding_nd", after}}));
  }
  nv::IResizeLayer* addResize(nv::ITensor& input) noexcept override {
    return static_cast<nv::IResizeLayer*>(add("RESIZE", {&input}));
  }
  nv::IGridSampleLayer* addGridSample(nv::ITensor& input, nv::ITensor& grid) noexcept override {
    return static_cast<nv::IGridSampleLayer*>(add("GRID_SAMPLE", {&input, &grid}));
  }
  nv::IActivationLayer* addActivation(nv::ITensor& input,
                                      nv::ActivationType type) noexcept override {
    return static_cast<nv::IActivationLayer*>(add("ACTIVATION", {&input}, {{"type", type}}));
  }
  nv::IUnaryLayer* addUnary(nv::ITensor& input, nv::UnaryOperation op) noexcept override {
    return static_cast<nv::IUnaryLayer*>(add("UNARY", {&input}, {{"op", op}}));
  }
  nv::IElementWiseLayer* addElementWise(nv::ITensor& first, nv::ITensor& second,
                                        nv::ElementWiseOperation op) noexcept override {
    return static_cast<nv::IElementWiseLayer*>(add("ELEMENTWISE", {&first, &second}, {{"op", op}}));
  }
  nv::IScaleLayer* addScale(nv::ITensor& input, nv::ScaleMode mode, nv::Weights shift,
                            nv::Weights scale, nv::Weights power) noexcept override {
    return static_cast<nv::IScaleLayer*>(add(
        "SCALE", {&input}, {{"mode", mode}, {"shift", shift}, {"scale", scale}, {"power", power}}));
  }
  nv::IParametricReLULayer* addParametricReLU(nv::ITensor& input,
                                              nv::ITensor& slope) noexcept override {
    return static_cast<nv::IParametricReLULayer*>(add("PARAMETRIC_RELU", {&input, &slope}));
  }
  nv::ISelectLayer* addSelect(nv::ITensor& condition, nv::ITensor& first,
                              nv::ITensor& second) noexcept override {
    return static_cast<nv::ISelectLayer*>(add("SELECT", {&condition, &first, &second}));
  }
  nv::IMatrixMultiplyLayer* addMatrixMultiply(nv::ITensor& first, nv::MatrixOperation op0,
                                              nv::ITensor& second,
                                              nv::MatrixOperation op1) noexcept override {
    return static_cast<nv::IMatrixMultiplyLayer*>(
        add("MATRIX_MULTIPLY", {&first, &second}, {{"op0", op0}, {"op1", op1}}));
  }
  nv::IEinsumLayer* addEinsum(nv::ITensor* const* inputs, int32_t count,
                              const char* equation) noexcept override {
    return static_cast<nv::IEinsumLayer*>(
        add_many("EINSUM", inputs, count, {{"equation", equation}}));
  }
  nv::IIdentityLayer* addIdentity(nv::ITensor& input) noexcept override {
    return static_cast<nv::IIdentityLayer*>(add("IDENTITY", {&input}));
  }
  nv::ICastLayer* addCast(nv::ITensor& input, nv::DataType type) noexcept override {
    return static_cast<nv::ICastLayer*>(add("CAST", {&input}, {{"to_type", type}}));
  }
  nv::IQuantizeLayer* addQuantize(nv::ITensor& input, nv::ITensor& scale,
                                  nv::DataType type) noexcept override {
    return static_cast<nv::IQuantizeLayer*>(add("QUANTIZE", {&input, &scale}, {{"to_type", type}}));
  }
  nv::IDequantizeLayer* addDequantize(nv::ITensor& input, nv::ITensor& scale,
                                      nv::DataType type) noexcept override {
    return static_cast<nv::IDequantizeLayer*>(
        add("DEQUANTIZE", {&input, &scale}, {{"to_type", type}}));
  }
  nv::ISoftMaxLayer* addSoftMax(nv::ITensor& input) noexcept override {
    return static_cast<nv::ISoftMaxLayer*>(add("SOFTMAX", {&input}));
  }
  nv::IReduceLayer* addReduce(nv::ITensor& input, nv::ReduceOperation op, uint32_t axes,
                              bool keeps) noexcept override {
    return static_cast<nv::IReduceLayer*>(
        add("REDUCE", {&input}, {{"op", op}, {"axes", axes}, {"keep_dims", keeps}}));
  }
  nv::ITopKLayer* addTopK(nv::ITensor& input, nv::TopKOperation op, int32_t k, uint32_t axes,
                          nv::DataType type) noexcept override {
    return static_cast<nv::ITopKLayer*>(
        add("TOPK", {&input}, {{"op", op}, {"k", k}, {"axes", axes}, {"indices_type", type}}));
  }
  nv::INormalizationLayer* addNormalization(nv::ITensor& input, nv::ITensor& scale,
                                            nv::ITensor& bias, uint32_t axes) noexcept override {
    return static_cast<nv::INormalizationLayer*>(
        add("NORMALIZATION", {&input, &scale, &bias}, {{"axes", axes}}));
  }
  nv::IConstantLayer* addConstant(const nv::Dims& dims, nv::Weights weights) noexcept override {
    return static_cast<nv::IConstantLayer*>(
        add("CONSTANT", {}, {{"shape", dims}, {"weights", weights}}));
  }
  nv::IShapeLayer* addShape(nv::ITensor& input) noexcept override {
    return static_cast<nv::IShapeLayer*>(add("SHAPE", {&input}));
  }
  nv::IFillLayer* addFill(const nv::Dims& dims, nv::FillOperation op,
                          nv::DataType type) noexcept override {
    return static_cast<nv::IFillLayer*>(
        add("FILL", {}, {{"shape", dims}, {"operation", op}, {"to_type", type}}));
  }
  nv::IConcatenationLayer* addConcatenation(nv::ITensor* const* inputs,
                                            int32_t count) noexcept override {
    return static_cast<nv::IConcatenationLayer*>(add_many("CONCATENATION", inputs, count));
  }
  nv::IShuffleLayer* addShuffle(nv::ITensor& input) noexcept override {
    return static_cast<nv::IShuffleLayer*>(add("SHUFFLE", {&input}));
  }
  nv::ISqueezeLayer* addSqueeze(nv::ITensor& input, nv::ITensor& axes) noexcept override {
    return static_cast<nv::ISqueezeLayer*>(add("SQUEEZE", {&input, &axes}));
  }
  nv::IUnsqueezeLayer* addUnsqueeze(nv::ITensor& input, nv::ITensor& axes) noexcept override {
    return static_cast<nv::IUnsqueezeLayer*>(add("UNSQUEEZE", {&input, &axes}));
  }
  nv::ISliceLayer* addSlice(nv::ITensor& input, const nv::Dims& start, const nv::Dims& size,
                            const nv::Dims& stride) noexcept override {
    return static_cast<nv::ISliceLayer*>(
        add("SLICE", {&input}, {{"start", start}, {"shape", size}, {"stride", stride}}));
  }
  nv::IGatherLayer* addGather(nv::ITensor& data, nv::ITensor& indices,
                              int32_t axis) noexcept override {
    return static_cast<nv::IGatherLayer*>(add("GATHER", {&data, &indices}, {{"axis", axis}}));
  }
  nv::IGatherLayer* addGatherV2(nv::ITensor& data, nv::ITensor& indices,
                                nv::GatherMode mode) noexcept override {
    return static_cast<nv::IGatherLayer*>(add("GATHER", {&data, &indices}, {{"mode", mode}}));
  }
  nv::IScatterLayer* addScatter(nv::ITensor& data, nv::ITensor& indices, nv::ITensor& updates,
                                nv::ScatterMode mode) noexcept override {
    return static_cast<nv::IScatterLayer*>(
        add("SCATTER", {&data, &indices, &updates}, {{"mode", mode}}));
  }
  nv::IOneHotLayer* addOneHot(nv::ITensor& indices, nv::ITensor& values, nv::ITensor& depth,
                              int32_t axis) noexcept override {
    return static_cast<nv::IOneHotLayer*>(
        add("ONE_HOT", {&indices, &values, &depth}, {{"axis", axis}}));
  }
  nv::INonZeroLayer* addNonZero(nv::ITensor& input, nv::DataType type) noexcept override {
    return static_cast<nv::INonZeroLayer*>(add("NON_ZERO", {&input}, {{"indices_type", type}}));
  }

  nv::IPluginV2Layer* addPluginV2(nv::ITensor* const* inputs, int32_t count,
                                  nv::IPluginV2& plugin) noexcept override {
    return static_cast<nv::IPluginV2Layer*>(reporter.or_null([&] {
      return facade_of(network.add_layer("PLUGIN_V2", unwrap_all(inputs, count), {},
                                         layer_plugin(clone_of(plugin))),
                       reporter);
    }));
  }
  nv::IPluginV3Layer* addPluginV3(nv::ITensor* const* inputs, int32_t count,
                                  nv::ITensor* const* /*shape_inputs*/, int32_t shape_count,
                                  nv::IPluginV3& plugin) noexcept override {
    return static_cast<nv::IPluginV3Layer*>(reporter.or_null([&] {
      if (shape_count != 0) refuse("Ingot gives a plugin no shape inputs");
      return facade_of(network.add_layer("PLUGIN_V3", unwrap_all(inputs, count), {},
                                         layer_plugin(clone_of(plugin))),
                       reporter);
    }));
  }

  /// Even the interface's `const` calls make facades.
  mutable NetworkDefinition network;

 private:
  nv::ILayer* add_many(const char* type_name, nv::ITensor* const* inputs, int32_t count,
                       Arguments arguments = {}) noexcept {
    return reporter.or_null([&] {
      Settings settings;
      for (const Argument& argument : arguments) settings[argument.key] = argument.setting();
      return facade_of(network.add_layer(type_name, unwrap_all(inputs, count), settings), reporter);
    });
  }
  nv::ILayer* add(const char* type_name, std::initializer_list<nv::ITensor*> inputs,
                  Arguments arguments = {}) noexcept {
    return add_many(type_name, inputs.begin(), static_cast<int32_t>(inputs.size()), arguments);
  }

  template <class List>
  auto at(List& list, int32_t index) const -> decltype(facade_of(list[index], reporter)) {
    if (index < 0 || index >= std::ssize(list)) return nullptr;
    return reporter.or_null([&] { return facade_of(list[index], reporter); });
  }

  nv::NetworkDefinitionCreationFlags flags_;
};

}  // namespace

nv::INetworkDefinition* new_network(nv::NetworkDefinitionCreationFlags flags,
                                    const Reporter& reporter) {
  return new NetworkFacade(flags, reporter);
}

NetworkDefinition& unwrap(nv::INetworkDefinition& network) {
  return static_cast<NetworkFacade&>(network).network;
}

const Reporter& reporter_of(nv::INetworkDefinition& network) {
  return static_cast<NetworkFacade&>(network).reporter;
}

}  // namespace ingot::tensorrt
