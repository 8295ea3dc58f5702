// `refit`. Rewrites mix weights with each other, so the new model is imported and rewritten whole.
// Its steps then take the old plan's tactics, as after an upgrade.
#include "ingot/refit.h"

#include <algorithm>

#include "builder/devices.h"
#include "builder/engine_builder.h"
#include "builder/engine_key.h"
#include "builder/trial_engines.h"
#include "core/file_watch.h"
#include "core/hash.h"
#include "core/thread_pool.h"
#include "import/extra_outputs.h"
#include "import/importer.h"
#include "import/io_formats.h"
#include "onnx/external_data.h"
#include "ops/control/control.h"
#include "plugin/registry.h"
#include "quant/weight_only.h"
#include "rewrite/layer_rules.h"
#include "runtime/engine_state.h"

namespace ingot {
namespace {

/// The `shapes` option that the engine was built with, or one to the same effect.
std::map<std::string, ShapeRange> shapes_of(const Graph& graph,
                                            const std::vector<SymbolRange>& ranges) {
  std::map<std::string, ShapeRange> shapes;
  for (const Value* input : graph.inputs()) {
    ShapeRange shape;
    bool was_given = true;
    for (const Dim& size : input->shape) {
      const std::optional<int> symbol = size.as_symbol();
      const SymbolRange range =
          symbol ? ranges[*symbol] : SymbolRange{size.value(), size.value(), size.value()};
      was_given = was_given && (!symbol || range.opt > 0);
      shape.min.push_back(range.min);
      shape.opt.push_back(range.opt);
      shape.max.push_back(range.max);
    }
    if (was_given) shapes[input->name] = shape;
  }
  return shapes;
}

std::map<std::string, std::string> types_and_shapes(const Graph& graph) {
  std::map<std::string, std::string> described;
  const auto add = [&](const char* side, const std::string& name, const Value& value) {
    Ints sizes;
    for (const Dim& size : value.shape) sizes.push_back(size.is_static() ? size.value() : -1);
    described[text("the {} {}", side, in_quotes(name))] = text("{} {}", value.type, sizes);
  };
  for (const Value* input : graph.inputs()) add("input", input->name, *input);
  for (const auto& [name, value] : graph.outputs()) add("output", name, *value);
  return described;
}

void expect_same_interface(const Graph& before, const Graph& after) {
  std::map<std::string, std::string> old_tensors = types_and_shapes(before);
  std::map<std::string, std::string> new_tensors = types_and_shapes(after);
  for (const auto& [name, unused] : new_tensors) old_tensors.emplace(name, "missing");
  for (const auto& [name, old_kind] : old_tensors) {
    const std::string& new_kind = new_tensors.emplace(name, "missing").first->second;
    if (new_kind != old_kind)
      fail("{} is {}, but in the engine it is {}", name, new_kind, old_kind);
  }
}

/// By the nodes' names.
void copy_exemptions(Graph& from, Graph& to) {
  std::map<std::string, Exemption> by_name;
  for_each_graph(from, [&](Graph& part) {
    for (const Node& node : part.nodes()) {
      Exemption& strongest = by_name[node.origin.name];
      strongest = std::max(strongest, node.origin.exemption);
    }
  });
  for_each_graph(to, [&](Graph& part) {
    for (Node& node : part.nodes()) node.origin.exemption = by_name[node.origin.name];
  });
}

/// The bits of the option `weights`, or 0.
int64_t weight_bits_of(const EngineSettings& settings) {
  if (settings.quantization.empty()) return 0;
  for (const char* type : {"int4", "int8"}) {
    if (settings.quantization == quant::weight_only_report(type)) return quant::weight_bits(type);
  }
  fail(
      "the engine was calibrated for its old weights, so it cannot be refitted. "
      "Build it again; its timings come from the cache");
}

class Refit {
 public:
  Refit(const Engine& engine, const RefitOptions& options)
      : engine_(Engine::State::of(engine)),
        options_(options),
        old_backend_(*engine_.runnable()->backend),
        threads_(old_backend_.threads()),
        plugins_(engine_.plugins),
        index_(engine_.file.read_index()) {}

  Engine run(const ModelSource& source) {
    const EngineSettings& settings = index_.settings;
    DiskCache cache = DiskCache::standard();
    const auto backend =
        open_device({engine_.device, "", old_backend_.threads(), settings.precision, cache, false,
                     has_vendor_tactics(index_), settings.allows_winograd});
    use_allocator(*backend, old_backend_.allocator);
    EngineFile file = write_graph(source, *backend);
    FileWatch::check_and_forget();

    // They were made for the old graph, so a load must match them up with the new one's steps.
    for (Plan& plan : index_.plans) plan.build_id.clear();
    EngineBuilder builder(std::move(file), std::move(index_), backend);
    const Plan& plan =
        builder.adopt(builder.new_plan(kept_tuning(builder, *backend, cache)), rewrites_);
    builder.file.finish(builder.index);
    return builder.finish(plan, options_.progress);
  }

 private:
  ImportedModel import_like_before(const ModelSource& source, const Graph& before) const {
    std::map<std::string, Tensor> replaced;
    for (const auto& [name, view] : options_.weights) replaced[name] = host_copy(name, view);
    const IoFormats& formats = index_.settings.io_formats;
    const auto shapes = in_models_layout(shapes_of(before, index_.settings.ranges), formats);
    ImportedModel model = import_onnx(source.bytes, source.files, shapes, replaced);
    std::vector<std::string> outputs;
    for (const Graph::Output& output : before.outputs()) outputs.push_back(output.name);
    add_extra_outputs(model.graph, outputs);
    apply_io_formats(model.graph, formats);
    expect_same_interface(before, model.graph);
    return model;
  }

  EngineFile write_graph(const ModelSource& source, const Backend& backend) {
    EngineSettings& settings = index_.settings;
    const int64_t weight_bits = weight_bits_of(settings);
    Graph before = read_graph(index_, engine_.file.map_weights());
    ImportedModel model = import_like_before(source, before);
    copy_exemptions(before, model.graph);
    std::vector<std::string> skipped = settings.disabled_rewrites;
    if (backend.uses_host_memory()) skipped = joined(skipped, gpu_only_rewrites());
    if (backend.has_kernels()) rewrites_ = rewrite(model.graph, skipped);
    if (weight_bits > 0) quant::quantize_weights(model.graph, weight_bits);
    lower_precision_of_all_weights(model.graph, settings.precision, backend);
    settings.ranges = model.ranges;
    settings.graph_build_id = build_id();
    return EngineFile::start(File::temporary(), model.graph, index_, [&] {
      if (options_.progress) options_.progress("writing weights", 0, 0);
    });
  }

  static TuningOptions kept_tuning(const EngineBuilder& builder, Backend& backend,
                                   const DiskCache& cache) {
    TuningOptions tuning{.cache = cache};
    const Plan* old_plan = builder.plan_for_target();
    if (old_plan == nullptr) return tuning;
    KeptTactics kept = builder.tactics_kept_from(*old_plan);
    if (!kept.untuned.empty()) {
      log(LogLevel::warning,
          "the new weights change {} of the {} tunable steps, first {}. Their tactics are chosen "
          "without timing",
          kept.untuned.size(), kept.tunable_steps, kept.untuned.front());
    }
    tuning.kept = std::move(kept.choices);
    backend.add_code(old_plan->code);
    return tuning;
  }

  const Engine::State& engine_;
  const RefitOptions& options_;
  const Backend& old_backend_;
  ThreadScope threads_;
  PluginScope plugins_;
  EngineIndex index_;
  RewriteReport rewrites_;
};

}  // namespace

Engine refit(const Engine& engine, const std::filesystem::path& model,
             const RefitOptions& options) {
  return watching_files([&] {
    const ModelSource source{File::open(model).map(), onnx::files_below(model.parent_path())};
    return about(in_quotes(model.string()), [&] { return Refit(engine, options).run(source); });
  });
}

Engine refit(const Engine& engine, std::span<const std::byte> model, const RefitOptions& options) {
  return watching_files([&] {
    return about("the model",
                 [&] { return Refit(engine, options).run({{nullptr, as_text(model)}, {}}); });
  });
}

}  // namespace ingot
