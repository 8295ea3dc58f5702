#include "builder/trial_engines.h"

#include "builder/engine_builder.h"
#include "builder/engine_key.h"
#include "core/hash.h"
#include "onnx/writer.h"
#include "ops/control/control.h"

namespace ingot {
namespace {

/// Stands for all that an engine's speed depends on, which its weights' values do not.
std::string speed_key(const ImportedModel& model, const BuildOptions& options) {
  std::string key = write_onnx(model.graph, [](std::string_view) { return 0; });
  for (const SymbolRange& range : model.ranges) key += text(" {}", range.opt);
  if (!options.winograd) key += " without Winograd";
  return text("engine {} -O{} {}", content_name(key), options.opt_level, options.vendor_kernels);
}

}  // namespace

void lower_precision_of_all_weights(Graph& graph, Precision precision, const Backend& backend) {
  const DataType type = layer_type(precision, !backend.uses_host_memory());
  for_each_graph(graph, [&](Graph& part) { lower_weight_precision(part, type); });
}

quant::TrialBuilder make_trial_builder(const ImportedModel& model, const BuildOptions& options,
                                       const std::shared_ptr<Backend>& backend,
                                       const TuningOptions& tuning) {
  const auto build = [&model, &options, &backend, &tuning](Graph graph, quant::Purpose purpose) {
    EngineIndex index{.settings = {.ranges = model.ranges}};
    if (purpose == quant::Purpose::truth_of_body) {
      index.settings.ranges.assign(graph.input_symbol_count(), {});
    }
    std::shared_ptr<Backend> device = backend;
    if (purpose == quant::Purpose::accuracy || purpose == quant::Purpose::speed) {
      index.settings.precision = parse_precision(options.precision);
      // Subgraphs are shared with the FP32 graph, and so stay as they are.
      lower_weight_precision(graph,
                             layer_type(index.settings.precision, !backend->uses_host_memory()));
    } else if (!backend->uses_host_memory()) {
      const bool stays_on_gpu =
          purpose != quant::Purpose::truth_on_host && backend->obstacle().empty();
      const std::string name = stays_on_gpu ? backend->device() : "cpu";
      device = open_device({name, "", options.threads, Precision::fp32, tuning.cache});
    }
    TuningOptions own = tuning;
    if (purpose != quant::Purpose::speed) own.opt_level = 0;
    EngineFile file = EngineFile::start(File::temporary(), graph, index, [] {});
    EngineBuilder builder(std::move(file), std::move(index), device);
    builder.is_quiet = true;
    return builder.finish(builder.new_plan(own));
  };
  return {build, tuning.progress, tuning.cache,
          text("{}|{}", machine_key(*backend), speed_key(model, options))};
}

}  // namespace ingot
