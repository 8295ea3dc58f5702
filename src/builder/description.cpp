#include "builder/description.h"

#include <nlohmann/json.hpp>

namespace ingot {
namespace {

using Json = nlohmann::ordered_json;

Json tensor_json(const std::string& name, const Value& value) {
  Json shape = Json::array();
  for (const Dim& size : value.shape) {
    shape.push_back(size.is_static() ? Json(size.value()) : Json(to_string(size)));
  }
  return {{"name", name}, {"type", to_string(value.type)}, {"shape", shape}};
}

Json step_json(const Step& step, const std::vector<Choice>& choices, bool is_gpu) {
  std::vector<std::string> tactics;
  for (const Choice& choice : choices) {
    if (std::ranges::count(tactics, choice.tactic) == 0) tactics.push_back(choice.tactic);
  }
  Json nodes = Json::array();
  for (const Origin& origin : step.origins) nodes.push_back(origin.name);
  return {{"name", step.origins.front().name},
          {"kind", kind_of(step)},
          {"summary", summary_of(step)},
          {"tactics", tactics},
          {"on_host", is_gpu && step.is_on_host()},
          {"nodes", nodes}};
}

Json plan_json(const Plan& plan) {
  size_t code_bytes = 0;
  for (const auto& [name, code] : plan.code) code_bytes += code.size();
  return {{"target", plan.target}, {"build", plan.build_id}, {"code_bytes", code_bytes}};
}

}  // namespace

TensorInfo describe_tensor(const std::string& name, const Value& value) {
  TensorInfo info{name, value.type};
  for (const Dim& size : value.shape) {
    info.shape.push_back(size.is_static() ? size.value() : -1);
    info.dimension_names.push_back(size.is_static() ? "" : to_string(size));
  }
  return info;
}

std::string kind_of(const Backend& backend) { return backend.uses_host_memory() ? "cpu" : "cuda"; }

std::string describe_engine(const Graph& graph, const Schedule& schedule, const Backend& backend,
                            const Plan& plan, const EngineIndex& index,
                            const RewriteReport& rewrites) {
  Json inputs = Json::array();
  for (const Value* input : graph.inputs()) inputs.push_back(tensor_json(input->name, *input));
  Json outputs = Json::array();
  for (const auto& [name, value] : graph.outputs()) outputs.push_back(tensor_json(name, *value));
  Json steps = Json::array();
  for (size_t i = 0; i < schedule.steps.size(); ++i) {
    steps.push_back(step_json(schedule.steps[i], plan.choices[i], !backend.uses_host_memory()));
  }
  Json plans = Json::array();
  for (const Plan& stored : index.plans) plans.push_back(plan_json(stored));
  size_t weight_bytes = 0;
  for (const Value& value : graph.values()) {
    if (value.constant && !value.consumers.empty()) weight_bytes += value.constant->byte_count();
  }
  const Json description{{"device", kind_of(backend)},
                         {"target", plan.target},
                         {"precision", to_string(index.settings.precision)},
                         {"weight_bytes", weight_bytes},
                         {"plans", plans},
                         {"inputs", inputs},
                         {"outputs", outputs},
                         {"rewrites", rewrites.counts},
                         {"declined_rewrites", rewrites.declined},
                         {"steps", steps}};
  return description.dump(-1, ' ', false, Json::error_handler_t::replace);
}

RewriteReport described_rewrites(const std::string& description) {
  try {
    const Json json = Json::parse(description);
    return {json.at("rewrites"), json.at("declined_rewrites")};
  } catch (const Json::exception& error) {
    fail("the engine's description is damaged: {}", error.what());
  }
}

}  // namespace ingot
