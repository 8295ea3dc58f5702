#include "builder/description.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <set>

#include "import/axis_ties.h"
#include "ops/control/control.h"
#include "plan/lower/calls.h"
#include "plan/steps/conv.h"
#include "plan/steps/fused.h"
#include "plan/steps/host.h"
#include "plan/steps/plugin.h"
#include "plugin/plugin_operator.h"

namespace ingot {
namespace {

using Json = nlohmann::ordered_json;

Json tensor_json(const std::string& name, DataType type, const Shape& sizes) {
  Json shape = Json::array();
  for (const Dim& size : sizes) {
    shape.push_back(size.is_static() ? Json(size.value()) : Json(onnx::declared_name(size)));
  }
  return {{"name", name}, {"type", to_string(type)}, {"shape", shape}};
}

/// A layer computes in the type of its main input. Other steps are known by what they store.
std::string precision_of(const Step& step) {
  if (const auto* fused = step.as<FusedDesc>()) {
    return precision_of(*std::ranges::find_if(fused->links(), &Step::as<ConvDesc>));
  }
  const bool goes_by_input = !layers_of(step).empty() || step.outputs.empty();
  const std::vector<Operand>& operands = goes_by_input ? step.inputs : step.outputs;
  return operands.empty() ? "" : to_string(operands.front().type);
}

/// Tells each step which earlier ones wrote the buffers that it reads.
void add_edges(std::span<const Step* const> listed, Json& steps) {
  std::map<int, std::vector<size_t>> writers;
  for (size_t i = 0; i < listed.size(); ++i) {
    std::set<size_t> sources;
    for (const Operand& input : listed[i]->inputs) {
      sources.insert(writers[input.buffer].begin(), writers[input.buffer].end());
    }
    steps[i]["reads"] = sources;
    for (const Operand& output : listed[i]->outputs) writers[output.buffer].push_back(i);
  }
}

/// Each is named after its buffer, and has the shape in which the step sees it.
Json operands_json(const std::vector<Operand>& operands) {
  Json list = Json::array();
  for (const Operand& operand : operands) {
    if (!operand.is_constant)
      list.push_back(tensor_json(text("buffer{}", operand.buffer), operand.type, operand.shape));
  }
  return list;
}

Json step_json(const Step& step, const std::vector<Choice>& choices, bool is_gpu) {
  std::vector<std::string> tactics;
  for (const Choice& choice : choices) {
    if (std::ranges::count(tactics, choice.tactic) == 0) tactics.push_back(choice.tactic);
  }
  Json nodes = Json::array();
  Json operators = Json::array();
  for (const Origin& origin : step.origins) {
    nodes.push_back(origin.name);
    operators.push_back(origin.op_type);
  }
  return {{"name", step.origins.front().name},
          {"kind", kind_of(step)},
          {"summary", summary_of(step)},
          {"tactics", tactics},
          {"on_host", is_gpu && step.is_on_host() && !step.as<CallDesc>()},
          {"precision", precision_of(step)},
          {"nodes", nodes},
          {"operators", operators},
          {"inputs", operands_json(step.inputs)},
          {"outputs", operands_json(step.outputs)},
          {"reads", nullptr}};  // A key that is added later makes the object copy all others.
}

/// The plan lists a schedule's steps, and then those of each of its bodies.
Json steps_json(const Schedule& schedule, const Plan& plan, const std::vector<bool>& is_unused,
                size_t& next_choice, bool is_gpu) {
  Json steps = Json::array();
  std::vector<const Step*> listed;
  for (const Step& step : schedule.steps) {
    const size_t number = next_choice++;
    if (is_unused[number]) continue;
    steps.push_back(step_json(step, plan.choices[number], is_gpu));
    listed.push_back(&step);
  }
  add_edges(listed, steps);
  auto body = schedule.bodies.begin();
  for (size_t i = 0; i < listed.size(); ++i) {
    const auto* call = listed[i]->as<CallDesc>();
    for (size_t k = 0; call != nullptr && k < bodies_of(*call->node).size(); ++k) {
      steps[i]["bodies"].push_back(steps_json(*body++, plan, is_unused, next_choice, is_gpu));
    }
  }
  return steps;
}

Json plugins_json(const Schedule& schedule) {
  Json plugins = Json::array();
  for (const Step* step : all_steps(schedule)) {
    const auto* desc = step->as<PluginDesc>();
    const auto* on_host = step->as<ReferenceDesc>();
    const Node* node = desc != nullptr ? desc->node : on_host != nullptr ? on_host->node : nullptr;
    if (node == nullptr || !node->as<PluginOperator>()) continue;
    const PluginId& id = node->as<PluginOperator>()->instance.id();
    const Json entry{{"name", id.name}, {"version", id.version}, {"namespace", id.name_space}};
    if (std::ranges::count(plugins, entry) == 0) plugins.push_back(entry);
  }
  return plugins;
}

Json parsed(const std::string& object) {
  Json json = Json::parse(object, nullptr, false);
  if (!json.is_object()) fail("the engine's description is damaged");
  return json;
}

void add_identities(const Json& steps, std::vector<StepIdentity>& identities) {
  for (const Json& step : steps) {
    identities.push_back({step.at("name"), step.at("kind"), step.at("summary")});
  }
  for (const Json& step : steps) {
    if (!step.contains("bodies")) continue;
    for (const Json& body : step["bodies"]) add_identities(body, identities);
  }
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
    info.dimension_names.push_back(size.is_static() ? "" : onnx::declared_name(size));
  }
  return info;
}

std::string kind_of(const Backend& backend) { return backend.uses_host_memory() ? "cpu" : "cuda"; }

std::string describe_engine(const Graph& graph, const Schedule& schedule, const Backend& backend,
                            const Plan& plan, const EngineIndex& index,
                            const RewriteReport& rewrites) {
  Json inputs = Json::array();
  for (const Value* input : graph.inputs())
    inputs.push_back(tensor_json(input->name, input->type, input->shape));
  Json outputs = Json::array();
  for (const auto& [name, value] : graph.outputs()) {
    outputs.push_back(tensor_json(name, value->type, value->shape));
    if (value->producer != nullptr) outputs.back()["source"] = to_string(value->producer->origin);
  }
  size_t next_choice = 0;
  Json steps = steps_json(schedule, plan, find_unused_steps(schedule, plan), next_choice,
                          !backend.uses_host_memory());
  Json plans = Json::array();
  for (const Plan& stored : index.plans) plans.push_back(plan_json(stored));
  size_t weight_bytes = 0;
  for (const Value& value : graph.values()) {
    if (value.constant && !value.consumers.empty()) weight_bytes += value.constant->byte_count();
  }
  Json description{{"device", kind_of(backend)},
                   {"target", plan.target},
                   {"precision", to_string(index.settings.precision)},
                   {"weight_bytes", weight_bytes},
                   {"plans", plans},
                   {"plugins", plugins_json(schedule)},
                   {"inputs", inputs},
                   {"outputs", outputs},
                   {"rewrites", rewrites.counts},
                   {"declined_rewrites", rewrites.declined},
                   {"steps", std::move(steps)}};
  if (!index.settings.allows_winograd) description["winograd"] = false;
  if (!index.settings.quantization.empty()) description.update(parsed(index.settings.quantization));
  return description.dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::string Engine::calibration_cache() const {
  const Json cache = parsed(inspect())["quantization"]["calibration_cache"];
  if (!cache.is_string()) fail("the engine was built without calibration");
  return cache;
}

std::pair<std::string, std::vector<StepIdentity>> described_steps(const std::string& description) {
  try {
    const Json json = Json::parse(description);
    std::vector<StepIdentity> identities;
    add_identities(json.at("steps"), identities);
    return {json.at("target").get<std::string>(), identities};
  } catch (const Json::exception& error) {
    fail("the engine's description is damaged: {}", error.what());
  }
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
