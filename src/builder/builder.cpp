// `build` and `add_plan`. A build writes its graph to an engine file and reads it back before
// planning, so a fresh engine and a loaded one come from the same bytes by the same code.
#include <algorithm>
#include <cmath>

#include "builder/description.h"
#include "builder/devices.h"
#include "builder/engine_builder.h"
#include "builder/engine_key.h"
#include "builder/trial_engines.h"
#include "builder/typical_sizes.h"
#include "core/file_watch.h"
#include "core/hash.h"
#include "core/thread_pool.h"
#include "import/extra_outputs.h"
#include "import/functions.h"
#include "import/importer.h"
#include "import/io_formats.h"
#include "onnx/external_data.h"
#include "ops/control/control.h"
#include "plan/lower/quantized/quantized.h"
#include "plugin/registry.h"
#include "quant/batch_axis.h"
#include "quant/fp16_range.h"
#include "quant/quantizer.h"
#include "quant/weight_calibration.h"
#include "quant/widening.h"
#include "rewrite/layer_rules.h"

namespace ingot {
namespace {

namespace fs = std::filesystem;
using Clock = std::chrono::steady_clock;

/// The handler is told often, so that it can stop a build, but each call may wait for a lock such
/// as Python's. This passes on each new phase, its end, and little else.
ProgressHandler throttled(const ProgressHandler& handler) {
  if (!handler) return [](std::string_view, size_t, size_t) {};
  const auto last = std::make_shared<std::pair<std::string, Clock::time_point>>();
  return [handler, last](std::string_view phase, size_t done, size_t total) {
    const bool is_recent = Clock::now() - last->second < std::chrono::milliseconds(50);
    const bool is_end = total > 0 && done == total;
    if (phase == last->first && is_recent && !is_end) return;
    handler(phase, done, total);
    *last = {std::string(phase), Clock::now()};
  };
}

std::optional<Clock::time_point> deadline_after(std::optional<double> seconds) {
  if (!seconds) return std::nullopt;
  if (std::isnan(*seconds) || *seconds < 0) {
    fail("the time budget is {} seconds, but must be 0 or more", *seconds);
  }
  constexpr double longest_seconds = 1e9;  // The clock cannot count much further.
  const std::chrono::duration<double> budget(std::min(*seconds, longest_seconds));
  return Clock::now() + std::chrono::duration_cast<Clock::duration>(budget);
}

TuningOptions tuning_for(const PlanOptions& options) {
  if (options.opt_level < 0 || options.opt_level > 2) {
    fail("opt_level is {}, but must be 0, 1 or 2", options.opt_level);
  }
  return {.opt_level = options.opt_level,
          .vendor_kernels = options.vendor_kernels,
          .cache = options.cache ? DiskCache::standard() : DiskCache::in_memory(),
          .progress = throttled(options.progress),
          .deadline = deadline_after(options.time_budget_seconds)};
}

std::shared_ptr<Backend> open_for_tuning(const PlanOptions& options, Precision precision,
                                         bool allows_winograd, const DiskCache& cache) {
  std::shared_ptr<Backend> backend =
      open_device({options.device, options.arch, options.threads, precision, cache, true,
                   options.vendor_kernels && options.opt_level > 0, allows_winograd});
  if (options.opt_level > 0 && !backend->obstacle().empty()) {
    fail("tactics cannot be timed, because {}. Build with opt_level 0 (-O0)", backend->obstacle());
  }
  return backend;
}

PlanOptions plan_options_of(const BuildOptions& options) {
  return {options.device,
          options.opt_level,
          options.threads,
          options.cache,
          options.arch,
          options.vendor_kernels,
          options.time_budget_seconds,
          options.progress,
          options.plugins};
}

/// Those of the file as well as the graph, since the importer drops nodes such as Identity.
std::set<std::string> node_names(std::string_view model, Graph& graph) {
  std::set<std::string> names;
  onnx::for_each_graph(onnx::parse_and_inline_functions(model), [&](const onnx::GraphProto& part) {
    for (const onnx::NodeProto& node : part.nodes) names.insert(node.shown_name());
  });
  for_each_graph(graph, [&](Graph& part) {
    for (const Node& node : part.nodes()) names.insert(node.origin.name);
  });
  return names;
}

class Build {
 public:
  Build(ModelSource model, const BuildOptions& options)
      : threads_(options.threads),
        plugins_(options.plugins),
        model_(std::move(model)),
        options_(options),
        tuning_(tuning_for(plan_options_of(options))),
        precision_(parse_precision(options.precision)),
        backend_(open_for_tuning(plan_options_of(options), precision_, options.winograd,
                                 tuning_.cache)) {
    use_allocator(*backend_, options.allocator);
  }

  Engine run() {
    quant::check_options(options_, precision_);
    const bool calibrates = quant::has_calibration_data(options_);
    if (!tuning_.cache.folder().empty() && !options_.error_metric) {
      report("searching the cache");
      key_ = engine_key(model_, options_, *backend_);
    }
    const std::optional<std::string> model_key = key_;
    if (std::optional<Engine> engine = calibrates ? std::nullopt : find_in_cache())
      return *std::move(engine);

    EngineIndex index;
    std::optional<ImportedModel> model = import_and_rewrite();
    const bool calibrates_8_bits = calibrates && is_quantized(precision_);
    if (std::optional<Engine> cached = calibrates_8_bits
                                           ? calibrate(*model, index.settings)
                                           : fit_to_precision(*model, index.settings)) {
      return *std::move(cached);
    }
    EngineFile file = write_graph(*model, index);
    FileWatch::check_and_forget();
    // A model in the caller's memory may have changed too. Otherwise an engine with some of the new
    // weights would be kept under the old ones' key.
    if (key_ && model_key != engine_key(model_, options_, *backend_)) {
      fail("it was changed while it was being read");
    }
    model.reset();
    model_ = {};

    report("planning");
    EngineBuilder builder(std::move(file), std::move(index), backend_);
    const Plan& plan = builder.adopt(builder.new_plan(tuning_), rewrites_);
    write_index(builder);
    if (key_ && !plan.is_cut_short) tuning_.cache.store_file("engines", *key_, builder.file.file());
    tuning_.cache.trim();
    return builder.finish(plan, tuning_.progress);
  }

 private:
  void report(std::string_view phase) const { tuning_.progress(phase, 0, 0); }

  std::optional<Engine> find_in_cache() {
    std::optional<File> entry = key_ ? tuning_.cache.find_file("engines", *key_) : std::nullopt;
    if (!entry) return std::nullopt;
    std::optional<EngineBuilder> builder;
    try {
      EngineIndex index;
      EngineFile file = EngineFile::open(*std::move(entry), index);
      builder.emplace(std::move(file), std::move(index), backend_);
    } catch (const Error& error) {
      log(LogLevel::info, "the cached engine is built again, because {}", error.what());
      return std::nullopt;
    }
    const Plan* plan = builder->stored_plan();
    if (plan == nullptr || !builder->has_libraries_of(*plan)) return std::nullopt;
    log(LogLevel::debug, "the engine comes from the cache");
    repeat_warnings(*plan);
    return builder->finish(*plan, tuning_.progress);
  }

  ImportedModel import_and_rewrite() {
    report("importing");
    ImportedModel model = import_onnx(model_.bytes, model_.files,
                                      in_models_layout(options_.shapes, options_.io_formats));
    add_extra_outputs(model.graph, options_.extra_outputs);
    apply_io_formats(model.graph, options_.io_formats);
    if (!options_.layer_precisions.empty()) {
      quant::expect_matches(options_.layer_precisions, node_names(model_.bytes.bytes, model.graph));
      siblings_ = quant::find_siblings(model.graph);
      quant::pin_nodes_to_fp32(model.graph, options_.layer_precisions);
    }
    report("rewriting");
    if (backend_->has_kernels()) rewrites_ = rewrite(model.graph, skipped_rewrites());
    return model;
  }

  /// Quantises layers to 8 bits. Returns an engine instead if the cache has one for the samples.
  std::optional<Engine> calibrate(ImportedModel& model, EngineSettings& settings) {
    dequantize_block_weights(model.graph);
    quant::widen_fp16_layers(model.graph);
    const quant::TrialBuilder trials = make_trial_builder(model, options_, backend_, tuning_);
    quant::Quantizer quantizer(model, siblings_, options_, *backend_, trials);
    if (key_) *key_ += "|" + quantizer.key();
    if (std::optional<Engine> engine = find_in_cache()) return engine;
    check_fp16_range(model, quantizer.samples().size() > 0 ? &quantizer.samples() : nullptr,
                     trials);
    std::tie(model.graph, settings.quantization) = quantizer.run();
    if (quantizer.has_met_noise()) key_.reset();
    return std::nullopt;
  }

  /// As `calibrate`, where samples are optional.
  std::optional<Engine> fit_to_precision(ImportedModel& model, EngineSettings& settings) {
    if (is_quantized(precision_) && !has_quantized_values(model.graph)) {
      fail(
          "the precision {} needs calibration data, a few dozen typical inputs, unless the model "
          "is quantised already",
          precision_);
    }
    const bool has_samples = quant::has_calibration_data(options_);
    if (stores_fp16() && (has_samples || quant::asks_for(options_.layer_precisions, "fp32"))) {
      quant::widen_fp16_layers(model.graph);
    }
    const quant::TrialBuilder trials = make_trial_builder(model, options_, backend_, tuning_);
    std::optional<quant::SampleStore> samples;
    if (has_samples) {
      samples.emplace(model.graph, model.ranges, quant::batch_test_for(model.graph, trials));
      quant::read_samples(options_.calibration, *samples, tuning_.progress);
      if (key_) *key_ += text("|{}", samples->checksum());
      if (std::optional<Engine> engine = find_in_cache()) return engine;
    }
    check_fp16_range(model, samples ? &*samples : nullptr, trials);
    if (options_.weights.empty()) return std::nullopt;
    const int64_t bits = quant::weight_bits(options_.weights);
    quant::RoundedLayers rounded;
    if (samples) rounded = quant::round_on_samples(model.graph, bits, *samples, trials);
    report("quantising weights");
    quant::quantize_weights(model.graph, bits, std::move(rounded));
    settings.quantization = quant::weight_only_report(options_.weights, has_samples);
    return std::nullopt;
  }

  bool stores_fp16() const {
    return backend_->storage_type(DataType::float32, true) == DataType::float16;
  }

  void check_fp16_range(ImportedModel& model, const quant::SampleStore* samples,
                        const quant::TrialBuilder& trials) const {
    if (!backend_->uses_host_memory()) quant::warn_of_narrow_pinned_nodes(model.graph);
    if (!stores_fp16()) return;
    if (samples != nullptr) {
      quant::exempt_values_outside_fp16(model.graph, *samples, *backend_, trials);
    } else if (options_.opt_level > 0) {
      const std::vector<SymbolValues> sizes = typical_sizes(model.graph, model.ranges, {1});
      if (sizes.empty()) return;
      quant::exempt_values_outside_fp16(model.graph, sizes.front(), *backend_, trials);
    }
  }

  /// Calibration caches and pinned precisions speak of the layers as the model has them.
  std::vector<std::string> skipped_rewrites() const {
    std::vector<std::string> names = options_.disabled_rewrites;
    const bool calibrates = quant::has_calibration_data(options_) && is_quantized(precision_);
    if (calibrates) names.emplace_back(gated_layer_rewrite);
    if (calibrates || backend_->uses_host_memory()) names = joined(names, gpu_only_rewrites());
    return names;
  }

  EngineFile write_graph(ImportedModel& model, EngineIndex& index) {
    lower_precision_of_all_weights(model.graph, precision_, *backend_);
    index.settings.precision = precision_;
    index.settings.ranges = model.ranges;
    index.settings.graph_build_id = build_id();
    index.settings.disabled_rewrites = options_.disabled_rewrites;
    index.settings.allows_winograd = options_.winograd;
    index.settings.states = options_.states;
    index.settings.io_formats = options_.io_formats;
    index.settings.metadata = options_.metadata;
    for (const std::string_view tensor : onnx::parse_model(model_.bytes.bytes).initializers) {
      index.settings.initializer_names.push_back(onnx::name_of_tensor(tensor));
    }
    const auto write_to = [&](File file) {
      return EngineFile::start(std::move(file), model.graph, index,
                               [&] { report("writing weights"); });
    };
    if (key_) {
      try {
        return write_to(tuning_.cache.draft_file("engines"));
      } catch (const WriteError& error) {
        give_up_caching(error);
      }
    }
    return write_to(File::temporary());
  }

  void write_index(EngineBuilder& builder) {
    try {
      builder.file.finish(builder.index);
    } catch (const WriteError& error) {
      if (!key_) throw;
      give_up_caching(error);
      builder.file = builder.file.restart_in(File::temporary());
      builder.file.finish(builder.index);
    }
  }

  void give_up_caching(const WriteError& error) {
    tuning_.cache.report_failure(error.what());
    key_.reset();
  }

  ThreadScope threads_;
  PluginScope plugins_;
  ModelSource model_;
  const BuildOptions& options_;
  TuningOptions tuning_;
  Precision precision_;
  std::shared_ptr<Backend> backend_;
  RewriteReport rewrites_;
  quant::Siblings siblings_;
  /// Empty if the engine is not to be cached.
  std::optional<std::string> key_;
};

}  // namespace

Engine build(const fs::path& model, const BuildOptions& options) {
  return watching_files([&] {
    Build job({File::open(model).map(), onnx::files_below(model.parent_path())}, options);
    return about(in_quotes(model.string()), [&] { return job.run(); });
  });
}

Engine build(std::span<const std::byte> model, const BuildOptions& options) {
  return watching_files([&] {
    Build job({{nullptr, as_text(model)}, {}}, options);
    return about("the model", [&] { return job.run(); });
  });
}

Engine add_plan(const fs::path& engine, const PlanOptions& options) {
  const ThreadScope threads(options.threads);
  const PluginScope plugins(options.plugins);
  const TuningOptions tuning = tuning_for(options);
  const std::string subject = in_quotes(engine.string());
  EngineIndex index;
  EngineFile copy = watching_files([&] {
    const EngineFile source = open_engine(subject, File::open(engine), index);
    return about(subject, [&] { return source.restart_in(File::temporary()); });
  });
  const auto backend = open_for_tuning(options, index.settings.precision,
                                       index.settings.allows_winograd, tuning.cache);
  return about(subject, [&] {
    const RewriteReport rewrites = described_rewrites(index.description);
    EngineBuilder builder(std::move(copy), std::move(index), backend);
    const Plan& plan = builder.adopt(builder.new_plan(tuning), rewrites);
    builder.file.finish(builder.index);
    tuning.cache.trim();
    return builder.finish(plan, tuning.progress);
  });
}

std::string version() { return INGOT_VERSION; }

}  // namespace ingot
