#include "builder/engine_builder.h"

#include <algorithm>

#include "builder/description.h"
#include "builder/earlier_engines.h"
#include "builder/typical_sizes.h"
#include "import/importer.h"
#include "ops/control/control.h"
#include "plan/lower/caches.h"
#include "plan/lower/calls.h"
#include "plan/lower/lower.h"
#include "plan/steps/host.h"
#include "plugin/registry.h"
#include "runtime/engine_state.h"
#include "runtime/states.h"

namespace ingot {
namespace {

void add_range(TensorInfo& info, const Value& input, const std::vector<SymbolRange>& ranges) {
  for (const Dim& size : input.shape) {
    const auto symbol = size.as_symbol();
    const int64_t most = symbol ? ranges[*symbol].max : size.value();
    info.min_shape.push_back(symbol ? ranges[*symbol].min : size.value());
    info.max_shape.push_back(most == SymbolRange().max ? -1 : most);
  }
}

Graph graph_to_lower(const EngineIndex& index, const SharedBytes& weights, const Backend& backend) {
  Graph graph = prepared_for_lowering(
      with_current_operators(read_graph(index, weights), index.settings, backend), backend);
  check_state_pairs(graph, index.settings.states);
  add_spare_row_symbols(graph, backend);
  return graph;
}

/// Names the nodes that the build, and not the user, has exempted.
std::optional<std::string> describe_exemptions(const Schedule& schedule) {
  constexpr size_t most_shown = 3;
  std::vector<std::string> names;
  for (const Step* step : all_steps(schedule)) {
    for (const Origin& origin : step->origins) {
      if (origin.exemption == Exemption::none || origin.exemption == Exemption::fp32) continue;
      if (std::ranges::count(names, to_string(origin)) == 0) names.push_back(to_string(origin));
    }
  }
  if (names.empty()) return std::nullopt;
  const size_t hidden = names.size() - std::min(names.size(), most_shown);
  names.resize(names.size() - hidden);
  return text("values that are too large or too small for FP16 are kept in FP32, at {}{}",
              join(names, ", "), hidden > 0 ? text(" and {} more", hidden) : "");
}

}  // namespace

EngineFile open_engine(const std::string& subject, File source, EngineIndex& index) {
  source.watch();
  return about(subject + " is not a usable engine",
               [&] { return EngineFile::open(std::move(source), index); });
}

Graph read_graph(const EngineIndex& index, const SharedBytes& weights) {
  const auto model = std::make_shared<const std::string>(index.graph);
  Graph graph = import_stored_graph({model, *model}, weights);
  if (graph.input_symbol_count() != std::ssize(index.settings.ranges)) {
    fail("its ranges of sizes do not fit its graph");
  }
  return graph;
}

EngineBuilder::EngineBuilder(EngineFile stored, EngineIndex stored_index,
                             std::shared_ptr<Backend> device)
    : file(std::move(stored)),
      index(std::move(stored_index)),
      backend_(std::move(device)),
      weights_(file.map_weights()),
      graph_(graph_to_lower(index, weights_, *backend_)),
      schedule_(lower(graph_, *backend_)),
      points_(typical_sizes(graph_, index.settings.ranges, backend_->typical_batches())),
      can_time_(!points_.empty()) {
  if (!can_time_) points_.emplace_back(graph_.symbols().size(), 1);
  identify_steps(index);
}

bool EngineBuilder::fits(const Plan& plan) const {
  return plan_fits(plan, schedule_, *backend_, points_.front());
}

const Plan* EngineBuilder::stored_plan() const {
  const auto found =
      std::ranges::find_if(index.plans, [&](const Plan& plan) { return fits(plan); });
  return found == index.plans.end() ? nullptr : &*found;
}

bool EngineBuilder::has_libraries_of(const Plan& plan) const {
  return plan.vendor_tactics == vendor_tactics_on_offer(schedule_, *backend_, points_.front());
}

const Plan* EngineBuilder::plan_for_target() const {
  const auto found = std::ranges::find(index.plans, backend_->target(), &Plan::target);
  return found == index.plans.end() ? nullptr : &*found;
}

KeptTactics EngineBuilder::tactics_kept_from(const Plan& plan) const {
  return keep_tactics(plan, schedule_, *backend_, points_);
}

Plan EngineBuilder::new_plan(TuningOptions options) const {
  std::vector<std::string> warnings;
  if (!can_time_ && options.opt_level > 0) {
    warnings.push_back(
        text("no tactics are timed, because the model accepts none of the default sizes{}. Give "
             "typical ones with the shapes option",
             explain_refusal(graph_, index.settings.ranges, backend_->typical_batches().front())));
    options.opt_level = 0;
  }
  if (const auto names = host_step_names(); !names.empty() && !backend_->uses_host_memory()) {
    warnings.push_back("these steps leave the GPU for the host: " + join(names, ", "));
  }
  for (const Step* step : all_steps(schedule_)) {
    if (const auto* call = step->as<CallDesc>())
      warnings = joined(warnings, failures_of(*call->node));
  }
  if (const auto exemptions = describe_exemptions(schedule_);
      exemptions && !backend_->uses_host_memory()) {
    warnings.push_back(*exemptions);
  }
  if (is_quiet) warnings.clear();
  for (const std::string& warning : warnings) log_message(LogLevel::warning, warning);
  options.points = points_;
  Plan plan = make_plan(schedule_, *backend_, std::move(options));
  plan.warnings.insert(plan.warnings.begin(), warnings.begin(), warnings.end());
  return plan;
}

const Plan& EngineBuilder::adopt(Plan plan, const RewriteReport& rewrites) {
  std::erase_if(index.plans, [&](const Plan& old) { return old.target == plan.target; });
  if (index.settings.device_kind != "cuda") index.settings.device_kind = kind_of(*backend_);
  index.plans.push_back(std::move(plan));
  describe(index.plans.back(), rewrites);
  return index.plans.back();
}

void EngineBuilder::describe(const Plan& plan, const RewriteReport& rewrites) {
  index.description = describe_engine(graph_, schedule_, *backend_, plan, index, rewrites);
}

Engine EngineBuilder::finish(const Plan& plan, const ProgressHandler& progress) {
  auto state = std::make_shared<Engine::State>(std::move(file));
  state->device = backend_->device();
  state->plugins = PluginScope::current().given();
  state->description = std::move(index.description);
  state->metadata = std::move(index.settings.metadata);
  const StatePairs& pairs = state->states = index.settings.states;
  for (const Value* input : graph_.inputs()) {
    if (pairs.contains(input->name)) continue;
    state->inputs.push_back(describe_tensor(input->name, *input));
    state->inputs.back().typical_shape = evaluate(input->shape, points_.front());
    add_range(state->inputs.back(), *input, index.settings.ranges);
  }
  for (const auto& [name, value] : graph_.outputs()) {
    if (std::ranges::count(pairs, name, &StatePairs::value_type::second) > 0) continue;
    state->outputs.push_back(describe_tensor(name, *value));
  }
  state->obstacle = backend_->obstacle();
  if (!state->obstacle.empty()) return Engine(state);
  const auto on_packed = [&](std::string_view source) {
    weights_.release_pages(source);
    if (progress) progress("packing weights", 0, 0);
  };
  on_packed(weights_.bytes);
  const auto executable = std::make_shared<Executable>(
      std::move(graph_), std::move(schedule_), index.settings.ranges, plan, backend_, on_packed);
  executable->initializer_names = std::move(index.settings.initializer_names);
  executable->states = pairs;
  state->executable = executable;
  return Engine(state);
}

std::vector<std::string> EngineBuilder::host_step_names() const {
  std::vector<std::string> names;
  for (const Step* step : all_steps(schedule_)) {
    if (!step->is_on_host() || step->as<CallDesc>()) continue;
    // Their tensors stay on the device, and only a count or three bounds are read.
    const auto* readback = step->as<ShapeReadbackDesc>();
    if (readback && (readback->reads_count || readback->node->op_type == "Range")) continue;
    names.push_back(to_string(step->origins.front()));
  }
  return names;
}

void repeat_warnings(const Plan& plan) {
  for (const std::string& warning : plan.warnings) log_message(LogLevel::warning, warning);
}

}  // namespace ingot
