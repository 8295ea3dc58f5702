#include "saved_engines.h"

#include <algorithm>
#include <climits>

#include "model_writer.h"

namespace ingot::provider {
namespace {

template <class Content>
Content attribute_of(const Ort::ConstNode& node, const char* name, Content fallback) {
  Ort::ConstOpAttr attribute;
  if (node.GetAttributeByName(name, attribute).IsOK() && attribute != nullptr) {
    Ort::ThrowOnError(attribute.GetValue(fallback));
  }
  return fallback;
}

std::vector<std::string> names_of(const Values& values) {
  std::vector<std::string> names;
  for (const auto& value : values) names.push_back(value.GetName());
  return names;
}

std::string bytes_of(const IngotEngine* engine) {
  std::string bytes;
  const auto append = [](void* user, const void* data, size_t count) -> int32_t {
    static_cast<std::string*>(user)->append(static_cast<const char*>(data), count);
    return 0;
  };
  check(ingot_engine_save(engine, append, &bytes));
  if (bytes.size() > INT_MAX) {
    throw std::runtime_error("the engine is too large to embed; set ep.context_embed_mode to 0");
  }
  return bytes;
}

}  // namespace

bool is_saved_engine(const Ort::ConstNode& node) {
  return operator_name(node) == "com.microsoft.EPContext" &&
         attribute_of<std::string>(node, "source", "") == provider_name;
}

Handle<IngotEngine> load_saved_engine(const Ort::ConstNode& node,
                                      const std::filesystem::path& model,
                                      const Settings& settings) {
  const auto content = attribute_of<std::string>(node, "ep_cache_context", "");
  if (attribute_of<int64_t>(node, "embed_mode", 1) != 0) {
    return created<IngotEngine>(ingot_load_memory, content.data(), content.size(),
                                settings.options.get());
  }
  const std::filesystem::path file = content;
  if (file.has_root_path() || std::ranges::count(file, "..") > 0) {
    throw std::runtime_error("the engine \"" + content + "\" must lie in the model's folder");
  }
  if (model.empty() && settings.context_model.empty()) {
    throw std::runtime_error("a model in memory needs ep.context_file_path to find its engine");
  }
  const std::filesystem::path path =
      (model.empty() ? settings.context_model : model).parent_path() / file;
  return created<IngotEngine>(ingot_load_file, path.string().c_str(), settings.options.get());
}

Ort::Node save_engine(const IngotEngine* engine, const Ort::ConstNode& fused,
                      const std::filesystem::path& model, const Settings& settings) {
  std::string content;
  if (settings.embeds_engines) {
    content = bytes_of(engine);
  } else {
    const std::filesystem::path& beside =
        settings.context_model.empty() ? model : settings.context_model;
    if (beside.empty())
      throw std::runtime_error("an engine that is not embedded needs ep.context_file_path");
    content = beside.stem().string() + "_" + fused.GetName() + ".engine";
    check(ingot_engine_save_file(engine, (beside.parent_path() / content).string().c_str()));
  }
  std::vector<Ort::OpAttr> attributes;
  const auto add_text = [&](const char* name, std::string_view text) {
    attributes.emplace_back(name, text.data(), static_cast<int>(text.size()), ORT_OP_ATTR_STRING);
  };
  add_text("ep_cache_context", content);
  add_text("source", provider_name);
  add_text("ep_sdk_version", ingot_version());
  add_text("partition_name", fused.GetName());
  const int64_t embed_mode = settings.embeds_engines ? 1 : 0;
  attributes.emplace_back("embed_mode", &embed_mode, 1, ORT_OP_ATTR_INT);
  return {"EPContext",
          "com.microsoft",
          fused.GetName(),
          names_of(fused.GetInputs()),
          names_of(fused.GetOutputs()),
          attributes};
}

}  // namespace ingot::provider
