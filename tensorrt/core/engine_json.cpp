// What an engine keeps and tells as JSON.
#include <nlohmann/json.hpp>

#include "core/engine.h"

namespace ingot::tensorrt {
namespace {

using Json = nlohmann::ordered_json;

constexpr const char* notes_key = "tensorrt";

std::string to_text(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

Json layers_of(const Engine& engine) {
  const Json description = Json::parse(engine.inspect());
  Json layers = Json::array();
  for (const Json& step : description.at("steps")) {
    Json layer{{"Name", step.at("name")}, {"LayerType", step.at("kind")}};
    layer.update(step);
    layers.push_back(layer);
  }
  return layers;
}

}  // namespace

EngineNotes EngineNotes::read(const std::map<std::string, std::string>& metadata) try {
  if (!metadata.contains(notes_key)) return {};
  const Json json = Json::parse(metadata.at(notes_key));
  EngineNotes notes{json.at("name"), json.at("max_batch")};
  for (const Json& ranges : json.at("profiles")) {
    Profile& profile = notes.profiles.emplace_back();
    for (const auto& [input, range] : ranges.items()) {
      profile[input] = {range.at(0), range.at(1), range.at(2)};
    }
  }
  return notes;
} catch (const Json::exception& error) {
  refuse("the engine's notes on its profiles are damaged: ", error.what());
}

std::map<std::string, std::string> EngineNotes::write() const {
  Json json{{"name", name}, {"max_batch", max_batch}, {"profiles", Json::array()}};
  for (const Profile& profile : profiles) {
    Json& ranges = json["profiles"].emplace_back(Json::object());
    for (const auto& [input, range] : profile) {
      ranges[input] = Json::array({range.min, range.opt, range.max});
    }
  }
  return {{notes_key, to_text(json)}};
}

std::vector<std::string> CudaEngine::describe_steps() const {
  std::vector<std::string> steps;
  for (const Json& layer : layers_of(engine)) steps.push_back(to_text(layer));
  return steps;
}

std::string CudaEngine::describe() const {
  return to_text({{"Layers", layers_of(engine)}, {"Bindings", binding_names_}});
}

}  // namespace ingot::tensorrt
