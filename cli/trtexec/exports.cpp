#include "trtexec/exports.h"

#include <algorithm>
#include <iostream>
#include <numeric>

#include "io/elements.h"
#include "io/files.h"
#include "io/json.h"
#include "io/shapes.h"
#include "io/terminal.h"

namespace ingot::cli::trtexec {
namespace {

void write_if_asked(const Flags& flags, const std::string& flag, const Json& content) {
  if (!flags.has(flag)) return;
  write_text(flags.text(flag), content.dump(1, ' ', true, Json::error_handler_t::replace) + "\n");
}

Json tensors_json(const Json& operands) {
  Json tensors = Json::array();
  for (const Json& operand : operands) {
    tensors.push_back({{"Name", operand.at("name")},
                       {"Dimensions", operand.at("shape")},
                       {"Format/Datatype", operand.at("type")}});
  }
  return tensors;
}

Json values_of(const Tensor& tensor) {
  const bool has_fractions = is_real(tensor.type());
  Json values = Json::array();
  for (int64_t i = 0; i < tensor.element_count(); ++i) {
    values.push_back(has_fractions ? Json(tensor.get(i)) : Json::parse(text_at(tensor, i)));
  }
  return values;
}

}  // namespace

void export_layers(const Engine& engine, const Flags& flags) {
  const bool is_detailed = flags.text("profilingVerbosity") == "detailed";
  const Json description = Json::parse(engine.inspect());
  Json layers = Json::array();
  if (flags.has("dumpLayerInfo")) report('I', "Layer Information:\nLayers:");
  for (const Json& step : description.at("steps")) {
    const std::string name = joined(step.at("nodes"), " + ");
    const Json details{{"Name", name},
                       {"LayerType", step.at("kind")},
                       {"Inputs", tensors_json(step.at("inputs"))},
                       {"Outputs", tensors_json(step.at("outputs"))},
                       {"TacticValue", joined(step.at("tactics"), ", ")}};
    layers.push_back(is_detailed ? details : Json(name));
    if (flags.has("dumpLayerInfo")) report('I', is_detailed ? details.dump() : name);
  }
  Json bindings = Json::array();
  for (const auto* tensors : {&engine.inputs(), &engine.outputs()}) {
    for (const TensorInfo& tensor : *tensors) bindings.push_back(tensor.name);
  }
  write_if_asked(flags, "exportLayerInfo", {{"Layers", layers}, {"Bindings", bindings}});
}

void export_times(const std::vector<RunTimes>& runs, const Flags& flags) {
  if (!flags.has("exportTimes")) return;
  Json entries = Json::array();
  for (const RunTimes& run : runs) {
    entries.push_back({{"startEnqMs", run.uploaded},
                       {"endEnqMs", run.enqueued},
                       {"startH2dMs", run.started},
                       {"endH2dMs", run.uploaded},
                       {"startComputeMs", run.uploaded},
                       {"endComputeMs", run.computed},
                       {"startD2hMs", run.computed},
                       {"endD2hMs", run.downloaded},
                       {"h2dMs", run.upload()},
                       {"computeMs", run.compute()},
                       {"d2hMs", run.download()},
                       {"latencyMs", run.latency()}});
  }
  write_if_asked(flags, "exportTimes", entries);
}

void export_outputs(const Engine& engine, const Tensors& inputs, const Flags& flags) {
  if (!flags.has("dumpOutput") && !flags.has("exportOutput")) return;
  const Outputs outputs = engine.run(views_of(inputs));
  Json entries = Json::array();
  if (flags.has("dumpOutput")) report('I', "Output Tensors:");
  for (const TensorInfo& output : engine.outputs()) {
    const Tensor& tensor = outputs.at(output.name);
    const std::string shape = shape_text(tensor.shape());
    entries.push_back(
        {{"name", output.name}, {"dimensions", shape}, {"values", values_of(tensor)}});
    if (!flags.has("dumpOutput")) continue;
    std::vector<std::string> words(tensor.element_count());
    for (int64_t i = 0; i < tensor.element_count(); ++i) words[i] = text_at(tensor, i);
    report('I', printable(output.name) + ": (" + shape + ")\n" + joined(words, " "));
  }
  write_if_asked(flags, "exportOutput", entries);
}

void export_profile(const Engine& engine, const Tensors& inputs, const Flags& flags) {
  if (!flags.has("dumpProfile") && !flags.has("exportProfile")) return;
  const auto count = static_cast<int>(std::max(flags.number("iterations", 10), 1.0));
  Context context = engine.create_context();
  context.set_inputs(views_of(inputs));
  std::map<int, std::pair<std::string, std::vector<double>>> steps;
  double total = 0;
  for (int run = 0; run < count; ++run) {
    for (const StepTime& step : context.profile(1)) {
      steps[step.number].first = step.name;
      steps[step.number].second.push_back(step.milliseconds);
      total += step.milliseconds;
    }
  }
  Json entries = Json::array({{{"count", count}}});
  if (flags.has("dumpProfile")) {
    report('I', "=== Profile (" + std::to_string(count) +
                    " iterations ) ===\nTime(ms) Avg.(ms) Median(ms) Time(%) Layer");
  }
  for (auto& [number, step] : steps) {
    auto& [name, times] = step;
    std::ranges::sort(times);
    const double sum = std::reduce(times.begin(), times.end());
    const double median = times[times.size() / 2];
    const double percentage = total > 0 ? 100 * sum / total : 0;
    entries.push_back({{"name", name},
                       {"timeMs", sum},
                       {"averageMs", sum / count},
                       {"medianMs", median},
                       {"percentage", percentage}});
    if (!flags.has("dumpProfile")) continue;
    report('I', joined({with_decimals(sum, 2), with_decimals(sum / count, 4),
                        with_decimals(median, 4), with_decimals(percentage, 1), printable(name)},
                       " "));
  }
  write_if_asked(flags, "exportProfile", entries);
}

}  // namespace ingot::cli::trtexec
