// Plugins of version 3, which are stored as their fields.
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

#include "nvinfer/plugins/plugin_fields.h"
#include "nvinfer/plugins/plugin_object.h"

namespace ingot::tensorrt {
namespace {

/// The record is a protocol buffer. A field's bytes come last, and end it.
enum RecordField : uint32_t { tactic_field = 1, name_field, type_field, length_field, bytes_field };

class PluginV3 final : public PluginObject {
 public:
  PluginV3(nv::IPluginV3* plugin, int32_t tactic) : plugin_(plugin), tactic_(tactic) {
    if (plugin == nullptr) refuse("the plugin or its creator gives null in place of a new plugin");
  }

  PluginIdentity identity() const override {
    const auto& core = capability<nv::IPluginV3OneCore>(nv::PluginCapabilityType::kCORE);
    return {text_or_empty(core.getPluginName()), text_or_empty(core.getPluginVersion()),
            text_or_empty(core.getPluginNamespace())};
  }
  size_t output_count() const override {
    const int32_t count = building().getNbOutputs();
    if (count < 1) refuse(identity(), " has ", count, " outputs");
    return count;
  }
  std::unique_ptr<PluginObject> clone() const override {
    return std::make_unique<PluginV3>(plugin_->clone(), tactic_);
  }

  ShapeFormulas output_shapes(const std::vector<PluginTensor>& inputs) override {
    FormulaRecorder recorder(shapes_of(inputs));
    const auto input_count = static_cast<int32_t>(inputs.size());
    const auto count = static_cast<int32_t>(output_count());
    std::vector<nv::DataType> types(count);
    std::vector<nv::DimsExprs> shapes(count);
    check_status(
        building().getOutputDataTypes(types.data(), count, types_of(inputs).data(), input_count),
        "getOutputDataTypes");
    check_status(building().getOutputShapes(recorder.inputs.data(), input_count, nullptr, 0,
                                            shapes.data(), count, recorder),
                 "getOutputShapes");
    for (int32_t i = 0; i < count; ++i) recorder.add_output(from_nv(types[i]), shapes[i]);
    return recorder.formulas;
  }

  bool supports(const PluginTensors& tensors) override {
    const auto all = dynamic_descriptions_of(tensors);
    const auto [inputs, outputs] = counts_of(tensors);
    for (int32_t position = 0; position < inputs + outputs; ++position) {
      if (!building().supportsFormatCombination(position, all.data(), inputs, outputs))
        return false;
    }
    return true;
  }

  size_t configure(const PluginTensors& tensors) override {
    const auto all = dynamic_descriptions_of(tensors);
    const auto [inputs, outputs] = counts_of(tensors);
    check_status(building().configurePlugin(all.data(), inputs, all.data() + inputs, outputs),
                 "configurePlugin");
    if (const int32_t count = building().getNbTactics(); count > 0) {
      std::vector<int32_t> tactics(count);
      check_status(building().getValidTactics(tactics.data(), count), "getValidTactics");
      tactic_ = tactics[0];
    }
    return building().getWorkspaceSize(all.data(), inputs, all.data() + inputs, outputs);
  }

  std::string serialize() const override {
    std::string record;
    protozero::pbf_writer writer(record);
    writer.add_int32(tactic_field, tactic_);
    for (const nv::PluginField& field : fields_in(running().getFieldsToSerialize())) {
      writer.add_string(name_field, text_or_empty(field.name));
      writer.add_int32(type_field, static_cast<int32_t>(field.type));
      writer.add_int32(length_field, field.length);
      writer.add_bytes(bytes_field, bytes_of(field));
    }
    return record;
  }

  void initialize() override {}

  std::unique_ptr<PluginObject> clone_for_context() override {
    static nv::IPluginResourceContext no_resources;
    return std::make_unique<PluginV3>(running().attachToContext(&no_resources), tactic_);
  }

  void run(const PluginTensors& tensors, const void* const* inputs, void* const* outputs,
           void* workspace, cudaStream_t stream) override {
    const auto all = descriptions_of(tensors, 0);
    const auto [input_count, output_count] = counts_of(tensors);
    if (tensors != last_tensors_) {
      check_status(running().setTactic(tactic_), "setTactic");
      check_status(
          running().onShapeChange(all.data(), input_count, all.data() + input_count, output_count),
          "onShapeChange");
      last_tensors_ = tensors;
    }
    check_status(
        running().enqueue(all.data(), all.data() + input_count, inputs, outputs, workspace, stream),
        "enqueue");
  }

 private:
  template <class Capability>
  Capability& capability(nv::PluginCapabilityType type) const {
    nv::IPluginCapability* found = plugin_->getCapabilityInterface(type);
    if (found == nullptr) refuse("a plugin lacks capability number ", static_cast<int>(type));
    return static_cast<Capability&>(*found);
  }
  nv::IPluginV3OneBuild& building() const {
    return capability<nv::IPluginV3OneBuild>(nv::PluginCapabilityType::kBUILD);
  }
  nv::IPluginV3OneRuntime& running() const {
    return capability<nv::IPluginV3OneRuntime>(nv::PluginCapabilityType::kRUNTIME);
  }

  std::unique_ptr<nv::IPluginV3> plugin_;
  int32_t tactic_;
  PluginTensors last_tensors_;
};

}  // namespace

std::unique_ptr<PluginObject> adopt(nv::IPluginV3* plugin) {
  return std::make_unique<PluginV3>(plugin, 0);
}

std::unique_ptr<PluginObject> clone_of(nv::IPluginV3& plugin) { return adopt(plugin.clone()); }

std::unique_ptr<PluginObject> restore(nv::IPluginCreatorV3One& creator, const std::string& bytes) {
  using protozero::tag_and_type;
  constexpr auto number = protozero::pbf_wire_type::varint;
  constexpr auto text = protozero::pbf_wire_type::length_delimited;
  OwnedFields fields;
  int32_t tactic = 0;
  std::string name;
  nv::PluginField next;
  for (protozero::pbf_reader reader(bytes); reader.next();) {
    switch (reader.tag_and_type()) {
      case tag_and_type(tactic_field, number): tactic = reader.get_int32(); break;
      case tag_and_type(name_field, text): name = reader.get_string(); break;
      case tag_and_type(type_field, number):
        next.type = nv::PluginFieldType{reader.get_int32()};
        break;
      case tag_and_type(length_field, number): next.length = reader.get_int32(); break;
      case tag_and_type(bytes_field, text):
        fields.add(name, next.type, next.length, reader.get_bytes());
        break;
      default: reader.skip();
    }
  }
  nv::IPluginV3* plugin = creator.createPlugin(creator.getPluginName(), fields.collection(),
                                               nv::TensorRTPhase::kRUNTIME);
  return std::make_unique<PluginV3>(plugin, tactic);
}

}  // namespace ingot::tensorrt
