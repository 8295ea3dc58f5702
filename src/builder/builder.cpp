// `build` and `load`. A build writes its graph to an engine file and reads it back before planning,
// so a fresh engine and a loaded one come from the same bytes by the same code.
#include <algorithm>
#include <ranges>

#include "builder/description.h"
#include "builder/devices.h"
#include "builder/typical_sizes.h"
#include "plan/lower.h"
#include "runtime/engine_state.h"

namespace ingot {
namespace {

namespace fs = std::filesystem;

/// Puts the file's name in front of any error, and turns a failed allocation into one.
template <class Action>
auto about(const std::string& subject, const Action& action) {
  try {
    return action();
  } catch (const Error& error) {
    fail("{}: {}", subject, error.what());
  } catch (const std::bad_alloc&) {
    fail("{}: out of memory", subject);
  }
}

std::string kind_of(const Backend& backend) { return backend.uses_host_memory() ? "cpu" : "cuda"; }

bool has_vendor_tactics(const EngineIndex& index) {
  for (const Plan& plan : index.plans) {
    for (const Choice& choice : plan.choices | std::views::join) {
      if (!choice.fallback.empty()) return true;
    }
  }
  return false;
}

/// A stored graph on its way to becoming an engine on one device.
class Assembly {
 public:
  Assembly(EngineFile stored, EngineIndex stored_index, std::shared_ptr<Backend> device)
      : file(std::move(stored)),
        index(std::move(stored_index)),
        backend_(std::move(device)),
        graph_(file.read_graph(index)),
        schedule_(lower(graph_, *backend_)),
        points_(typical_sizes(graph_, index.settings.ranges, backend_->typical_batches())),
        can_time_(!points_.empty()) {
    if (!can_time_) points_.emplace_back(graph_.symbols().size(), 1);
  }

  const Plan* stored_plan() const {
    const auto found = std::ranges::find_if(index.plans, [&](const Plan& plan) {
      return plan_fits(plan, schedule_, *backend_, points_.front());
    });
    return found == index.plans.end() ? nullptr : &*found;
  }

  /// Adds a plan to the index, and describes it there.
  const Plan& add_plan(TuningOptions options, const RewriteReport& rewrites) {
    if (!can_time_ && options.opt_level > 0) {
      log(LogLevel::warning,
          "no tactics are timed, because the model accepts none of the default "
          "sizes. Give typical ones with the shapes option");
      options.opt_level = 0;
    }
    options.points = points_;
    const Plan& plan =
        index.plans.emplace_back(make_plan(schedule_, *backend_, std::move(options)));
    index.settings.device_kind = kind_of(*backend_);
    index.description = describe_engine(graph_, schedule_, plan, index.settings, rewrites);
    report_host_steps();
    return plan;
  }

  Engine finish(const Plan& plan) {
    auto state = std::make_shared<Engine::State>(std::move(file));
    state->device = backend_->device();
    state->description = index.description;
    for (const Value* input : graph_.inputs()) {
      state->inputs.push_back(describe_tensor(input->name, *input));
      state->inputs.back().typical_shape = evaluate(input->shape, points_.front());
    }
    for (const auto& [name, value] : graph_.outputs()) {
      state->outputs.push_back(describe_tensor(name, *value));
    }
    state->obstacle = backend_->obstacle();
    if (state->obstacle.empty()) {
      state->executable = std::make_shared<Executable>(std::move(graph_), std::move(schedule_),
                                                       index.settings.ranges, plan, backend_);
    }
    return Engine(state);
  }

  EngineFile file;
  EngineIndex index;

 private:
  void report_host_steps() const {
    std::vector<std::string> names;
    for (const Step& step : schedule_.steps) {
      if (step.is_on_host()) names.push_back(to_string(step.origins.front()));
    }
    if (names.empty() || backend_->uses_host_memory()) return;
    log(LogLevel::warning, "these steps leave the GPU for the host: {}", join(names, ", "));
  }

  std::shared_ptr<Backend> backend_;
  Graph graph_;
  Schedule schedule_;
  std::vector<SymbolValues> points_;
  bool can_time_;
};

Engine build_model(const std::string& subject, const std::function<ImportedModel()>& import,
                   const BuildOptions& options) {
  if (options.opt_level < 0 || options.opt_level > 2) {
    fail("opt_level is {}, but must be 0, 1 or 2", options.opt_level);
  }
  EngineIndex index;
  index.settings.precision = parse_precision(options.precision);
  const DiskCache cache = options.cache ? DiskCache::standard() : DiskCache();
  const std::shared_ptr<Backend> backend =
      open_device({options.device, options.arch, options.threads, index.settings.precision, cache,
                   true, options.vendor_kernels && options.opt_level > 0});
  if (options.opt_level > 0 && !backend->obstacle().empty()) {
    fail("tactics cannot be timed, because {}. Build with opt_level 0 (-O0)", backend->obstacle());
  }
  const auto report = [&](const char* phase) {
    if (options.progress) options.progress(phase, 0, 0);
  };

  return about(subject, [&] {
    report("importing");
    ImportedModel model = import();
    report("rewriting");
    const RewriteReport rewrites = rewrite(model.graph, options.disabled_rewrites);
    if (index.settings.precision == Precision::fp16) narrow_weights(model.graph);
    index.settings.ranges = model.ranges;
    EngineFile file = EngineFile::start(model.graph, index);
    model = {};

    Assembly assembly(std::move(file), std::move(index), backend);
    const Plan& plan = assembly.add_plan(
        {{}, options.opt_level, options.vendor_kernels, cache, options.progress}, rewrites);
    assembly.file.finish(assembly.index);
    report("packing weights");
    return assembly.finish(plan);
  });
}

Engine load_file(const std::string& subject, File source, const LoadOptions& options) {
  EngineIndex index;
  EngineFile file = about(subject + " is not a usable engine",
                          [&] { return EngineFile::open(std::move(source), index); });
  const bool stays_on_cpu = options.device == "auto" && index.settings.device_kind == "cpu";
  const DiskCache cache = DiskCache::standard();
  const std::shared_ptr<Backend> backend =
      open_device({stays_on_cpu ? "cpu" : options.device, "", options.threads,
                   index.settings.precision, cache, false, has_vendor_tactics(index)});
  return about(subject, [&] {
    Assembly assembly(std::move(file), std::move(index), backend);
    if (const Plan* plan = assembly.stored_plan()) return assembly.finish(*plan);
    log(LogLevel::warning,
        "{} has no plan for {} from this build of Ingot, so it is planned again without timing. "
        "Build it here for full speed",
        subject, backend->target());
    const RewriteReport rewrites = described_rewrites(assembly.index.description);
    return assembly.finish(assembly.add_plan({.cache = cache}, rewrites));
  });
}

}  // namespace

Engine build(const fs::path& model, const BuildOptions& options) {
  const File file = File::open(model);
  const auto import = [&] {
    return import_onnx(file.map(), onnx::files_below(model.parent_path()), options.shapes);
  };
  return build_model(in_quotes(model.string()), import, options);
}

Engine build(std::span<const std::byte> model, const BuildOptions& options) {
  const auto import = [&] { return import_onnx({nullptr, as_text(model)}, {}, options.shapes); };
  return build_model("the model", import, options);
}

Engine load(const fs::path& engine, const LoadOptions& options) {
  return load_file(in_quotes(engine.string()), File::open(engine), options);
}

Engine load(std::span<const std::byte> engine, const LoadOptions& options) {
  File copy = File::temporary();
  copy.write(0, as_text(engine));
  return load_file("the data", std::move(copy), options);
}

bool is_engine_file(const fs::path& path) { return EngineFile::has_signature(File::open(path)); }

std::string inspect(const fs::path& engine) {
  File file = File::open(engine);
  EngineIndex index;
  about(in_quotes(engine.string()) + " is not a usable engine",
        [&] { return EngineFile::open(std::move(file), index); });
  return index.description;
}

std::string version() { return INGOT_VERSION; }

}  // namespace ingot
