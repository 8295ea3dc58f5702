// Plugins of version 2. All forms but the dynamic one see shapes without the batch.
#include <algorithm>
#include <cstring>

#include "nvinfer/plugins/plugin_object.h"

namespace ingot::tensorrt {
namespace {

/// A plugin's bytes, followed by room in which a plugin that oversteps them does no harm.
class GuardedBytes {
 public:
  explicit GuardedBytes(size_t size) : size_(size), memory_(new char[size + room_bytes]) {
    std::memset(memory_.get(), 0, size);
    for (size_t i = 0; i < watched_bytes; ++i) memory_[size + i] = pattern_at(i);
  }

  char* data() { return memory_.get(); }
  std::string content() const { return {memory_.get(), size_}; }
  /// How far past the end something has been written, as far as that is watched.
  size_t overrun() const {
    size_t end = watched_bytes;
    while (end > 0 && memory_[size_ + end - 1] == pattern_at(end - 1)) --end;
    return end;
  }

 private:
  static constexpr size_t watched_bytes = 64 << 10;
  /// Pages that are never touched cost nothing.
  static constexpr size_t room_bytes = 256 << 20;

  static char pattern_at(size_t index) { return static_cast<char>(0xA5 + index % 7); }

  size_t size_;
  std::unique_ptr<char[]> memory_;
};

class PluginV2 final : public PluginObject {
 public:
  explicit PluginV2(nv::IPluginV2& plugin)
      : plugin_(plugin), form_(static_cast<nv::PluginVersion>(plugin.getTensorRTVersion() >> 24)) {}
  PluginV2(const PluginV2&) = delete;
  ~PluginV2() override {
    if (is_attached_) extended().detachFromContext();
    if (is_initialized_) plugin_.terminate();
    plugin_.destroy();
  }

  PluginIdentity identity() const override {
    // Many plugins never set their namespace, and give any address for it.
    return {text_or_empty(plugin_.getPluginType()), text_or_empty(plugin_.getPluginVersion())};
  }
  size_t output_count() const override {
    const int32_t count = plugin_.getNbOutputs();
    if (count < 1) refuse(identity(), " has ", count, " outputs");
    return count;
  }
  std::unique_ptr<PluginObject> clone() const override { return clone_of(plugin_); }

  ShapeFormulas output_shapes(const std::vector<PluginTensor>& inputs) override {
    if (inputs.empty()) refuse("it has no inputs");
    FormulaRecorder recorder(shapes_of(inputs));
    const std::vector<nv::DataType> types = types_of(inputs);
    const auto count = static_cast<int32_t>(inputs.size());
    for (int32_t i = 0; i < static_cast<int32_t>(output_count()); ++i) {
      const nv::DataType type = form_ == nv::PluginVersion::kV2
                                    ? types[0]
                                    : extended().getOutputDataType(i, types.data(), count);
      recorder.add_output(from_nv(type), is_dynamic_form()
                                             ? dynamic().getOutputDimensions(
                                                   i, recorder.inputs.data(), count, recorder)
                                             : batched_shape(i, inputs, recorder));
    }
    return recorder.formulas;
  }

  bool supports(const PluginTensors& tensors) override {
    const auto all = descriptions_of(tensors, is_dynamic_form() ? 0 : 1);
    const auto [inputs, outputs] = counts_of(tensors);
    if (form_ < nv::PluginVersion::kV2_IOEXT)
      return plugin_.supportsFormat(all[0].type, all[0].format);
    for (int32_t position = 0; position < inputs + outputs; ++position) {
      const bool is_supported =
          is_dynamic_form()
              ? dynamic().supportsFormatCombination(position, all.data(), inputs, outputs)
              : described().supportsFormatCombination(position, all.data(), inputs, outputs);
      if (!is_supported) return false;
    }
    return true;
  }

  size_t configure(const PluginTensors& tensors) override {
    const auto [inputs, outputs] = counts_of(tensors);
    if (!is_dynamic_form()) return configure_with_fixed_shapes(tensors);
    const auto all = dynamic_descriptions_of(tensors);
    dynamic().configurePlugin(all.data(), inputs, all.data() + inputs, outputs);
    size_t most = 0;
    for (const auto extreme : {&nv::DynamicPluginTensorDesc::min, &nv::DynamicPluginTensorDesc::opt,
                               &nv::DynamicPluginTensorDesc::max}) {
      std::vector<nv::PluginTensorDesc> sized = descriptions_of(tensors, 0);
      for (size_t i = 0; i < all.size(); ++i) sized[i].dims = all[i].*extreme;
      most = std::max(
          most, dynamic().getWorkspaceSize(sized.data(), inputs, sized.data() + inputs, outputs));
    }
    return most;
  }

  std::string serialize() const override {
    constexpr size_t most_bytes = size_t{1} << 31;
    const size_t promised = plugin_.getSerializationSize();
    if (promised > most_bytes) refuse("its getSerializationSize asks for ", promised, " bytes");
    GuardedBytes bytes(promised);
    plugin_.serialize(bytes.data());
    if (const size_t overrun = bytes.overrun(); overrun > 0) {
      refuse("its getSerializationSize promises ", promised,
             " bytes, but its serialize writes at least ", promised + overrun);
    }
    return bytes.content();
  }

  void initialize() override {
    check_status(plugin_.initialize(), "initialize");
    is_initialized_ = true;
  }

  std::unique_ptr<PluginObject> clone_for_context() override {
    std::unique_ptr<PluginObject> copy = clone();
    auto& own = static_cast<PluginV2&>(*copy);
    // Only the later forms promise that a clone has what `initialize` set up.
    if (form_ == nv::PluginVersion::kV2) {
      own.initialize();
    } else {
      own.extended().attachToContext(nullptr, nullptr, nullptr);
      own.is_attached_ = true;
    }
    return copy;
  }

  void run(const PluginTensors& tensors, const void* const* inputs, void* const* outputs,
           void* workspace, cudaStream_t stream) override {
    if (!is_dynamic_form()) {
      const auto batch = static_cast<int32_t>(tensors.inputs.at(0).shape.at(0));
      return check_status(plugin_.enqueue(batch, inputs, outputs, workspace, stream), "enqueue");
    }
    const auto [input_count, output_count] = counts_of(tensors);
    if (tensors != last_tensors_) {
      const auto ranges = dynamic_descriptions_of(tensors);
      dynamic().configurePlugin(ranges.data(), input_count, ranges.data() + input_count,
                                output_count);
      last_tensors_ = tensors;
    }
    const auto all = descriptions_of(tensors, 0);
    check_status(
        dynamic().enqueue(all.data(), all.data() + input_count, inputs, outputs, workspace, stream),
        "enqueue");
  }

 private:
  bool is_dynamic_form() const { return form_ == nv::PluginVersion::kV2_DYNAMICEXT; }
  nv::IPluginV2Ext& extended() const { return static_cast<nv::IPluginV2Ext&>(plugin_); }
  nv::IPluginV2IOExt& described() const { return static_cast<nv::IPluginV2IOExt&>(plugin_); }
  nv::IPluginV2DynamicExt& dynamic() const {
    return static_cast<nv::IPluginV2DynamicExt&>(plugin_);
  }

  static std::vector<nv::Dims> item_shapes(const PluginTensors& tensors) {
    std::vector<nv::Dims> shapes;
    for (const nv::PluginTensorDesc& tensor : descriptions_of(tensors, 1)) {
      if (is_dynamic(from_nv(tensor.dims)))
        refuse("only its batch may be dynamic, unless it is an IPluginV2DynamicExt");
      shapes.push_back(tensor.dims);
    }
    return shapes;
  }

  nv::DimsExprs batched_shape(int32_t output, const std::vector<PluginTensor>& inputs,
                              FormulaRecorder& recorder) const {
    const std::vector<nv::Dims> shapes = item_shapes({inputs});
    Sizes sizes = from_nv(
        plugin_.getOutputDimensions(output, shapes.data(), static_cast<int32_t>(shapes.size())));
    sizes.insert(sizes.begin(), 0);
    const nv::Dims whole = to_nv(sizes);
    nv::DimsExprs shape{whole.nbDims, {recorder.inputs[0].d[0]}};
    for (int32_t axis = 1; axis < whole.nbDims; ++axis)
      shape.d[axis] = recorder.constant(whole.d[axis]);
    return shape;
  }

  size_t configure_with_fixed_shapes(const PluginTensors& tensors) const {
    const auto [inputs, outputs] = counts_of(tensors);
    const auto batch = static_cast<int32_t>(tensors.inputs.at(0).range.max.at(0));
    const std::vector<nv::Dims> shapes = item_shapes(tensors);
    const auto all = descriptions_of(tensors, 1);
    if (form_ == nv::PluginVersion::kV2) {
      plugin_.configureWithFormat(shapes.data(), inputs, shapes.data() + inputs, outputs,
                                  all[0].type, all[0].format, batch);
    } else if (form_ == nv::PluginVersion::kV2_EXT) {
      const auto none_is_broadcast = std::make_unique<bool[]>(all.size());
      extended().configurePlugin(shapes.data(), inputs, shapes.data() + inputs, outputs,
                                 types_of(tensors.inputs).data(), types_of(tensors.outputs).data(),
                                 none_is_broadcast.get(), none_is_broadcast.get(), all[0].format,
                                 batch);
    } else {
      described().configurePlugin(all.data(), inputs, all.data() + inputs, outputs);
    }
    return plugin_.getWorkspaceSize(batch);
  }

  nv::IPluginV2& plugin_;
  nv::PluginVersion form_;
  bool is_initialized_ = false;
  bool is_attached_ = false;
  PluginTensors last_tensors_;
};

}  // namespace

std::unique_ptr<PluginObject> adopt(nv::IPluginV2* plugin) {
  if (plugin == nullptr) refuse("its creator gives null");
  return std::make_unique<PluginV2>(*plugin);
}

std::unique_ptr<PluginObject> clone_of(const nv::IPluginV2& plugin) {
  nv::IPluginV2* copy = plugin.clone();
  if (copy == nullptr || copy == &plugin) {
    refuse("the clone of plugin ", quote(text_or_empty(plugin.getPluginType())),
           " is not a new object");
  }
  return adopt(copy);
}

std::unique_ptr<PluginObject> restore(nv::IPluginCreator& creator, const std::string& bytes) {
  GuardedBytes copy(bytes.size());
  std::ranges::copy(bytes, copy.data());
  return adopt(creator.deserializePlugin(creator.getPluginName(), copy.data(), bytes.size()));
}

}  // namespace ingot::tensorrt
