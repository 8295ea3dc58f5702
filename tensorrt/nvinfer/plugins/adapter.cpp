#include "nvinfer/plugins/adapter.h"

#include <algorithm>
#include <cstdio>
#include <mutex>
#include <set>

#include "core/execution_context.h"
#include "nvinfer/plugins/registry.h"

namespace ingot::tensorrt {
namespace {

struct Prototypes {
  std::mutex mutex;
  std::map<StoredPlugin, std::weak_ptr<PluginObject>> by_content;
};

Prototypes& prototypes() {
  static Prototypes all;
  return all;
}

std::unique_ptr<PluginObject> restored(const StoredPlugin& stored) {
  if (const auto entry = find_creator(stored.identity)) {
    return entry->version_2 != nullptr ? restore(*entry->version_2, stored.bytes)
                                       : restore(*entry->version_3, stored.bytes);
  }
  const std::lock_guard lock(prototypes().mutex);
  const auto found = prototypes().by_content.find(stored);
  if (found != prototypes().by_content.end()) {
    if (const auto prototype = found->second.lock()) return prototype->clone();
  }
  refuse("no creator is registered for it. Link or load the library that defines it");
}

std::vector<PluginTensor> tensors_from(const IngotTensor* tensors, int32_t count) {
  std::vector<PluginTensor> result;
  for (const IngotTensor& tensor : std::span(tensors, count)) {
    Sizes shape(tensor.shape, tensor.shape + tensor.rank);
    for (int64_t& size : shape) size = std::max<int64_t>(size, -1);
    result.push_back({static_cast<DataType>(tensor.type), shape, ShapeRange::fixed(shape)});
  }
  return result;
}

PluginTensors tensors_from(const IngotCall& call) {
  return {tensors_from(call.inputs, call.input_count),
          tensors_from(call.outputs, call.output_count)};
}

/// Serves one node. Any thread may call it.
class NodePlugin {
 public:
  void infer(IngotInference& inference) {
    if (formulas) return formulas->apply(inference);
    const std::lock_guard lock(mutex_);
    const ChosenTypes chosen =
        choose_types(*plugin, tensors_from(inference.inputs, inference.input_count));
    if (chosen.real_type != DataType::float32) refuse("in an ONNX model, it must take FP32");
    // Ingot converts the node's real tensors for the plugin, and they keep the model's type.
    ShapeFormulas own = chosen.formulas;
    const auto first =
        static_cast<DataType>(inference.input_count > 0 ? inference.inputs[0].type : 0);
    for (ShapeFormulas::Output& output : own.outputs) {
      if (is_real(output.type) && is_real(first)) output.type = first;
    }
    own.apply(inference);
  }

  size_t workspace_bytes(const IngotCall& call) {
    if (formulas) return stored_workspace;
    const std::lock_guard lock(mutex_);
    return plugin->clone()->configure(tensors_from(call));
  }

  void run(const IngotCall& call) {
    const PluginTensors tensors = tensors_from(call);
    std::vector<void*> data;
    for (const IngotTensor& input : std::span(call.inputs, call.input_count))
      data.push_back(input.data);
    for (const IngotTensor& output : std::span(call.outputs, call.output_count))
      data.push_back(output.data);
    const auto run_on = [&](std::shared_ptr<void>& slot) {
      worker_in(slot, tensors)
          .run(tensors, data.data(), data.data() + call.input_count, call.workspace,
               static_cast<cudaStream_t>(call.stream));
    };
    if (ExecutionContext* context = ExecutionContext::current())
      return run_on(context->plugin_clones[this]);
    const std::lock_guard lock(mutex_);
    run_on(builders_worker_);
  }

  std::string title;
  /// Null for a layer that is only asked for its shapes.
  std::shared_ptr<PluginObject> plugin;
  /// A layer's plugin has been configured and has these. An ONNX node's has not.
  std::optional<ShapeFormulas> formulas;
  size_t stored_workspace = 0;

 private:
  /// The clone goes first, as it may use what its parent holds.
  struct Worker {
    std::shared_ptr<PluginObject> parent;
    std::unique_ptr<PluginObject> clone;
    PluginTensors configured_for;
  };

  PluginObject& worker_in(std::shared_ptr<void>& slot, const PluginTensors& tensors) {
    auto* worker = static_cast<Worker*>(slot.get());
    if (worker != nullptr && (formulas || worker->configured_for == tensors)) return *worker->clone;
    const std::lock_guard lock(mutex_);
    if (!plugin) refuse("it was stored without its content");
    if (!initialized_ || (!formulas && initialized_for_ != tensors)) {
      // TensorRT initialises the very object that it has deserialised.
      const std::shared_ptr<PluginObject> fresh = formulas ? plugin : plugin->clone();
      if (!formulas) fresh->configure(tensors);
      fresh->initialize();
      initialized_ = fresh;
      initialized_for_ = tensors;
    }
    slot =
        std::make_shared<Worker>(Worker{initialized_, initialized_->clone_for_context(), tensors});
    return *static_cast<Worker*>(slot.get())->clone;
  }

  std::recursive_mutex mutex_;
  std::shared_ptr<PluginObject> initialized_;
  PluginTensors initialized_for_;
  /// For calibration and timing, which have no execution context.
  std::shared_ptr<void> builders_worker_;
};

template <class Action>
int32_t with_status(const NodePlugin& node, IngotPluginError* error,
                    const Action& action) noexcept {
  try {
    action();
    return 0;
  } catch (const std::exception& cause) {
    std::snprintf(error->message, sizeof error->message, "%s%s", node.title.c_str(), cause.what());
    return 1;
  }
}

void read_layer_fields(std::span<const IngotField> fields, NodePlugin& node) {
  std::map<std::string, std::string> texts;
  for (const IngotField& field : fields) {
    const auto* numbers = static_cast<const int64_t*>(field.data);
    if (field.type == INGOT_FIELD_STRING)
      texts[field.name].assign(static_cast<const char*>(field.data), field.count);
    if (field.type == INGOT_FIELD_INT) node.stored_workspace = *numbers;
    if (field.type == INGOT_FIELD_INTS)
      node.formulas = ShapeFormulas::decode({numbers, numbers + field.count});
  }
  if (texts.empty()) return;
  const StoredPlugin stored{{texts["name"], texts["version"], texts["namespace"]}, texts["bytes"]};
  node.title = message_of(stored.identity, ": ");
  node.plugin = restored(stored);
}

void read_attributes(const RegisteredCreator& entry, std::span<const IngotField> attributes,
                     NodePlugin& node) {
  OwnedFields fields;
  for (const nv::PluginField& declared : entry.fields()) {
    const auto given =
        std::ranges::find(attributes, text_or_empty(declared.name),
                          [](const IngotField& field) { return std::string_view(field.name); });
    if (given != attributes.end()) fields.add(*given, declared.type);
  }
  const char* name = entry.identity.name.c_str();
  node.plugin = entry.version_2 != nullptr
                    ? adopt(entry.version_2->createPlugin(name, fields.collection()))
                    : adopt(entry.version_3->createPlugin(name, fields.collection(),
                                                          nv::TensorRTPhase::kBUILD));
}

NodePlugin& node_at(const void* instance) {
  return *static_cast<NodePlugin*>(const_cast<void*>(instance));
}

int32_t create_node(const IngotPlugin* self, int32_t count, const IngotField* fields,
                    void** instance, IngotPluginError* error) {
  std::unique_ptr<NodePlugin> node(new (std::nothrow) NodePlugin);
  if (!node) return 1;
  return with_status(*node, error, [&] {
    const std::span given(fields, count);
    if (self->data == nullptr) {
      read_layer_fields(given, *node);
    } else {
      read_attributes(*static_cast<const RegisteredCreator*>(self->data), given, *node);
    }
    *instance = node.release();
  });
}

int32_t infer_node(const void* instance, IngotInference* inference, IngotPluginError* error) {
  return with_status(node_at(instance), error, [&] { node_at(instance).infer(*inference); });
}

int32_t workspace_of_node(const void* instance, const IngotCall* call, uint64_t* bytes,
                          IngotPluginError* error) {
  return with_status(node_at(instance), error,
                     [&] { *bytes = node_at(instance).workspace_bytes(*call); });
}

int32_t run_node(const void* instance, const IngotCall* call, IngotPluginError* error) {
  return with_status(node_at(instance), error, [&] { node_at(instance).run(*call); });
}

/// Such plugins often copy or wait in `enqueue`, so they are never captured in a CUDA graph.
IngotPlugin definition_named(const char* name, DataType real_type,
                             std::span<const IngotFieldDeclaration> fields) {
  const uint32_t precisions = real_type == DataType::float16
                                  ? INGOT_PLUGIN_CPU_FP16 | INGOT_PLUGIN_CUDA_FP16
                                  : INGOT_PLUGIN_CPU_FP32 | INGOT_PLUGIN_CUDA_FP32;
  // With a GPU, Ingot would otherwise hand host memory to the plugin when it folds constants.
  const bool is_on_host = default_device() == "cpu";
  return {.abi_version = INGOT_PLUGIN_ABI_VERSION,
          .flags = precisions | INGOT_PLUGIN_NO_CUDA_GRAPH,
          .name = name,
          .field_count = static_cast<int32_t>(fields.size()),
          .fields = fields.data(),
          .create = create_node,
          .destroy = [](void* instance) { delete &node_at(instance); },
          .infer = infer_node,
          .workspace_bytes = workspace_of_node,
          .run_cpu = is_on_host ? run_node : nullptr,
          .run_cuda = is_on_host ? nullptr : run_node};
}

PluginSource definition_for(const RegisteredCreator& entry) {
  struct Definition {
    RegisteredCreator entry;
    std::vector<IngotFieldDeclaration> fields;
    IngotPlugin plugin;
  };
  const auto own = std::make_shared<Definition>(Definition{entry});
  std::set<std::string> taken{"", "plugin_name", "plugin_version", "plugin_namespace"};
  for (const nv::PluginField& field : entry.fields()) {
    if (taken.insert(text_or_empty(field.name)).second)
      own->fields.push_back({field.name, ingot_field_type(field.type), 1});
  }
  own->plugin = definition_named(own->entry.identity.name.c_str(), DataType::float32, own->fields);
  own->plugin.version = own->entry.identity.version.c_str();
  own->plugin.name_space = own->entry.identity.name_space.c_str();
  own->plugin.data = &own->entry;
  return std::shared_ptr<const IngotPlugin>(own, &own->plugin);
}

Plugins provide_plugins(bool has_layers) {
  static constexpr IngotFieldDeclaration layer_fields[] = {
      {"shapes", INGOT_FIELD_INTS, 0},      {"workspace", INGOT_FIELD_INT, 1},
      {"name", INGOT_FIELD_STRING, 1},      {"version", INGOT_FIELD_STRING, 1},
      {"namespace", INGOT_FIELD_STRING, 1}, {"bytes", INGOT_FIELD_STRING, 1}};
  static const IngotPlugin for_layers[] = {
      definition_named(adapter_name(DataType::float32), DataType::float32, layer_fields),
      definition_named(adapter_name(DataType::float16), DataType::float16, layer_fields)};
  Plugins plugins;
  if (has_layers) plugins = {&for_layers[0], &for_layers[1]};
  const std::vector<std::string> operators = supported_operators();
  for (const RegisteredCreator& entry : registered_creators()) {
    // As in TensorRT's parser, a plugin never replaces one of ONNX's own operators.
    if (!std::ranges::binary_search(operators, entry.identity.name))
      plugins.push_back(definition_for(entry));
  }
  return plugins;
}

const bool is_provider_set = (set_plugin_provider(provide_plugins), true);

}  // namespace

const char* adapter_name(DataType real_type) {
  return real_type == DataType::float16 ? "TensorRTLayerFP16" : "TensorRTLayer";
}

ChosenTypes choose_types(PluginObject& plugin, std::vector<PluginTensor> inputs) {
  for (const DataType real_type : {DataType::float32, DataType::float16}) {
    for (PluginTensor& input : inputs) {
      if (is_real(input.type)) input.type = real_type;
    }
    ShapeFormulas formulas = plugin.output_shapes(inputs);
    for (ShapeFormulas::Output& output : formulas.outputs) {
      if (is_real(output.type)) output.type = real_type;
    }
    const PluginTensors tensors = with_outputs(inputs, formulas);
    if (plugin.supports(tensors)) return {real_type, formulas, tensors};
  }
  refuse("it must take the format kLINEAR, with all real tensors in FP32 or all in FP16");
}

void offer_prototype(const StoredPlugin& stored, const std::shared_ptr<PluginObject>& plugin) {
  const std::lock_guard lock(prototypes().mutex);
  std::erase_if(prototypes().by_content, [](const auto& entry) { return entry.second.expired(); });
  prototypes().by_content[stored] = plugin;
}

}  // namespace ingot::tensorrt
