#include "commands/arguments.h"

#include <CLI/CLI.hpp>

#include <cmath>
#include <utility>

#include "io/platform.h"
#include "io/shapes.h"
#include "io/terminal.h"

namespace ingot::cli {
namespace {

constexpr const char* model_only_group = "Options for building a model";

/// The name may have an equals sign of its own.
std::pair<std::string, std::string> name_and_value_in(const std::string& text, const char* usage) {
  const size_t equals = text.rfind('=');
  if (equals == std::string::npos) throw UsageError(usage);
  return {text.substr(0, equals), text.substr(equals + 1)};
}

class Parser {
 public:
  Parser() {
    app_.set_version_flag("--version", "ingot " + version());
    app_.require_subcommand(0, 1);

    CLI::App& build = add_command(Command::build, "build", "Compile a model into an engine file");
    build.add_option("-o,--output", result_.output, "The engine file to write")->required();
    build
        .add_option("--save-calibration", result_.saved_calibration,
                    "Write the ranges as a TensorRT calibration cache")
        ->type_name("FILE");

    add_command(Command::add_plan, "add-plan", "Tune an engine for one more target")
        .add_option("-o,--output", result_.output, "The engine file to write; it may be ENGINE")
        ->required();

    CLI::App& refit =
        add_command(Command::refit, "refit", "Give an engine another model's weights");
    refit.add_option("MODEL", result_.new_model, "An ONNX model of the same structure")->required();
    refit.add_option("-o,--output", result_.output, "The engine file to write; it may be ENGINE")
        ->required();

    CLI::App& run = add_command(Command::run, "run", "Run once and summarise the outputs");
    add_inputs(run);
    add_load_options(run);
    run.add_option("-o,--output", result_.output, "An .npz file to write the outputs to");
    CLI::Option* labels =
        run.add_option("--labels", result_.labels, "Print the best classes, named one a line here")
            ->type_name("FILE");
    run.add_option("--top", result_.top_classes, "How many classes")
        ->check(CLI::PositiveNumber.description(""))
        ->needs(labels)
        ->capture_default_str();

    CLI::App& bench = add_command(Command::bench, "bench", "Measure latency and throughput");
    add_inputs(bench);
    add_load_options(bench);
    add_bench_options(bench);
    bench.add_flag("--json", result_.json, "Print JSON");

    CLI::App& inspect =
        add_command(Command::inspect, "inspect", "Show inputs, outputs, rewrites and steps");
    inspect.add_flag("--json", result_.json, "Print JSON");
    CLI::Option* html =
        inspect.add_option("--html", result_.html, "Time the steps, and write a page to look at")
            ->type_name("FILE");
    add_inputs(inspect)->needs(html);
    inspect.add_option("--onnx", result_.exported_model, "Export the rewritten graph")
        ->type_name("FILE");

    CLI::App& compare =
        add_command(Command::compare, "compare",
                    "Check outputs against the reference, and find the cause of a difference");
    add_inputs(compare);
    compare
        .add_option("--expected", result_.expected,
                    "Outputs to compare with instead, as run -o writes them")
        ->type_name("FILE");
    compare
        .add_option("--tolerance", result_.tolerance,
                    "The relative error to accept (default: by precision)")
        ->check(CLI::NonNegativeNumber.description(""));
    add_cache_command();
    app_.add_subcommand("doctor", "Show what was found of GPUs, their driver and their libraries")
        ->callback([this] { result_.command = Command::doctor; });
    app_.add_subcommand("trtexec", "Take the flags of TensorRT's trtexec");
    app_.add_subcommand("serve", "Serve over HTTP; it needs the Python package");
    app_.add_subcommand("chat", "Chat with a language model; it needs the Python package");
  }

  std::optional<Arguments> parse(int count, const char* const* words) {
    try {
      app_.parse(count, words);
    } catch (const CLI::Success& request) {
      app_.exit(request);
      return std::nullopt;
    } catch (const CLI::ParseError& error) {
      throw UsageError(error.what());
    }
    if (app_.get_subcommands().empty()) {
      throw UsageError(
          "a command is needed: build, add-plan, run, bench, inspect, compare, cache, trtexec, "
          "serve or chat");
    }
    for (const CLI::Option* option : app_.get_subcommands().front()->get_options()) {
      if (option->get_group() != model_only_group || option->count() == 0) continue;
      result_.model_only_options.push_back(option->get_name());
    }
    for (const double seconds : {result_.bench.seconds, result_.bench.warm_up_seconds}) {
      if (std::isfinite(seconds) && seconds >= 0) continue;
      throw UsageError("--duration and --warm-up take a number of seconds, 0 or more");
    }
    if (const auto seconds = result_.build.time_budget_seconds; seconds && !(*seconds >= 0)) {
      throw UsageError("--time-budget takes a number of seconds, 0 or more");
    }
    result_.build.shapes = parse_shapes(shapes_);
    for (const std::string& library : plugins_)
      result_.build.plugins.emplace_back(path_of(library));
    result_.build.calibration.data = path_of(calibration_data_);
    result_.build.calibration.image = result_.image;
    for (const std::string& pin : layer_precisions_) {
      result_.build.layer_precisions.push_back(
          name_and_value_in(pin, "--layer-precision takes NAME=fp32, NAME=wide or NAME=8-bit"));
    }
    for (const std::string& entry : io_formats_) {
      const auto [name, format] = name_and_value_in(entry, "--io-format takes NAME=FORMAT");
      result_.build.io_formats[name] = format;
    }
    if (names_weight_format()) result_.build.weights = std::exchange(result_.weights, {});
    result_.build.cache = !no_cache_;
    result_.build.winograd = !no_winograd_;
    result_.build.vendor_kernels = !no_vendor_kernels_;
    return result_;
  }

 private:
  /// `--weights` otherwise names the file of a Darknet network, whose .cfg may have any extension.
  bool names_weight_format() const {
    const std::filesystem::path extension = path_of(result_.source).extension();
    const bool is_format = result_.weights == "int4" || result_.weights == "int8";
    return extension == ".onnx" || (is_format && extension != ".cfg");
  }

  CLI::App& add_command(Command command, const std::string& name, const std::string& purpose) {
    CLI::App& app = *app_.add_subcommand(name, purpose);
    app.callback([this, command] { result_.command = command; });
    if (command == Command::build) {
      app.add_option("MODEL", result_.source, "An ONNX model")->required();
    } else if (command == Command::add_plan || command == Command::refit) {
      app.add_option("ENGINE", result_.source, "An engine")->required();
    } else {
      app.add_option("FILE", result_.source, "An ONNX model or an engine")->required();
    }
    app.add_option("--device", result_.build.device, "auto (default), cpu, cuda or cuda:N");
    app.add_option("--threads", result_.build.threads, "CPU threads (default: all usable cores)")
        ->check(CLI::PositiveNumber.description(""));
    app.add_flag("-v,--verbose", result_.verbose, "Log each decision");
    app.add_option("--plugin", plugins_, "A plugin library to load")
        ->type_name("FILE")
        ->allow_extra_args(false);
    if (command == Command::refit) return app;
    if (command != Command::add_plan) {
      add_image_options(app);
      add_model_options(app);
    }
    add_plan_options(app);
    app.option_defaults()->group("Options");
    return app;
  }

  void add_model_options(CLI::App& app) {
    app.add_option("--shape", shapes_, "An input's shape, such as 1x3x224x224, or MIN:OPT:MAX")
        ->type_name("NAME=SHAPE")
        ->allow_extra_args(false);
    app.option_defaults()->group(model_only_group);
    app.add_option("--precision", result_.build.precision,
                   "fp32 (default), tf32, fp16, bf16, int8, fp8 or mixed");
    app.add_option("--io-format", io_formats_,
                   "As in 'x=uint8 channels_last mean:124,116,104 std:58,57,57', or y=float16")
        ->type_name("NAME=FORMAT")
        ->allow_extra_args(false);
    app.add_option("--extra-output", result_.build.extra_outputs,
                   "Make an inner tensor an output too")
        ->type_name("NAME")
        ->allow_extra_args(false);
    app.add_option("--disable-rewrite", result_.build.disabled_rewrites, "Switch off one rewrite")
        ->type_name("NAME")
        ->allow_extra_args(false);
    app.add_flag(
        "--no-winograd", no_winograd_,
        "Leave out Winograd's methods, with which a huge input spoils the outputs near it");
    add_quantization_options(app);
    add_darknet_options(app);
  }

  void add_quantization_options(CLI::App& app) {
    BuildOptions& build = result_.build;
    app.add_option("--calibration-data", calibration_data_,
                   "Samples, as an .npy, an .npz or a folder, or a calibration cache")
        ->type_name("PATH");
    app.add_option("--calibration-method", build.calibration.method,
                   "mse (default), minmax, entropy or percentile");
    app.add_option("--percentile", build.calibration.percentile, "For that method")
        ->capture_default_str();
    app.add_flag("!--no-bias-correction", build.calibration.bias_correction,
                 "Leave biases as they are");
    app.add_flag("!--no-smoothing", build.calibration.smoothing,
                 "Give all of a tensor's channels one range");
    app.add_option("--layer-precision", layer_precisions_, "Pin nodes; * and ? are wildcards")
        ->type_name("NAME=fp32|wide|8-bit")
        ->allow_extra_args(false);
    app.add_option("--latency-factor", build.latency_factor,
                   "mixed: the least error within this multiple of INT8's latency");
    app.add_option("--max-error", build.max_error, "mixed: the least latency within this error");
  }

  void add_darknet_options(CLI::App& app) {
    DetectionOptions& detection = result_.detection;
    CLI::Option* weights =
        app.add_option(
               "--weights", result_.weights,
               "int4 or int8, to quantise weights alone; or for a Darknet .cfg, its weights")
            ->type_name("FORMAT|FILE");
    const auto add = [&](const char* name, auto& value, const char* purpose) {
      app.add_option(name, value, purpose)->needs(weights)->capture_default_str();
    };
    add("--score-threshold", detection.score_threshold, "Darknet: a detection scores above this");
    add("--iou-threshold", detection.iou_threshold, "Darknet: the overlap that drops a box");
    add("--max-detections", detection.max_detections, "Darknet: the most for one image");
  }

  void add_plan_options(CLI::App& app) {
    BuildOptions& build = result_.build;
    app.add_option("-O,--opt-level", build.opt_level,
                   "0 times no tactics, 1 (default) a shortlist, 2 all")
        ->check(CLI::Range(0, 2));
    app.add_option("--time-budget", build.time_budget_seconds,
                   "Stop timing tactics after this long")
        ->type_name("SECONDS");
    app.add_option("--arch", build.arch, "A GPU such as sm_90; with -O0 none need be present");
    app.add_flag("--no-cache", no_cache_, "Neither read nor keep engines, timings and kernels");
    app.add_flag("--no-vendor-kernels", no_vendor_kernels_, "Leave out cuBLASLt and cuDNN");
  }

  void add_load_options(CLI::App& app) {
    constexpr const char* group = "Options for loading an engine";
    app.add_flag("--strict", result_.strict, "Refuse an engine that would be planned again")
        ->group(group);
    app.add_flag("--ignore-stored-code", result_.ignore_stored_code,
                 "Compile GPU kernels afresh, and do not trust those in the file")
        ->group(group);
  }

  void add_cache_command() {
    CLI::App& cache = *app_.add_subcommand("cache", "Show or change what builds have kept");
    cache.callback([this] { result_.command = Command::cache; })->require_subcommand(0, 1);
    const auto add = [&](CacheAction action, const char* name, const char* purpose) {
      return cache.add_subcommand(name, purpose)->callback([this, action] {
        result_.cache_action = action;
      });
    };
    add(CacheAction::info, "info", "Show the folder, its limit and its contents (default)");
    add(CacheAction::clear, "clear", "Remove all entries, or those of one kind")
        ->add_option("KIND", result_.cache_kind)
        ->check(CLI::IsMember({"engines", "kernels", "plans", "timings"}));
    add(CacheAction::export_timings, "export", "Print the timings as text");
    add(CacheAction::import_timings, "import", "Add timings that were exported")
        ->add_option("FILE", result_.source)
        ->required();
  }

  CLI::Option* add_inputs(CLI::App& app) {
    return app
        .add_option("--input", result_.inputs,
                    "A .npy, .npz, .pb, .bin, JPEG or PNG file; with none, inputs are made up")
        ->type_name("[NAME=]FILE")
        ->allow_extra_args(false);
  }

  void add_image_options(CLI::App& app) {
    constexpr const char* group = "Options for pictures, which become (pixel - mean) / std";
    ImageOptions& image = result_.image;
    const auto add_list = [&](const char* name, std::vector<double>& list, const char* purpose) {
      app.add_option(name, list, purpose)->delimiter(',')->allow_extra_args(false)->group(group);
    };
    add_list("--image-mean", image.mean, "One number, or one a channel, as in 0.485,0.456,0.406");
    add_list("--image-std", image.deviation, "Likewise, as in 0.229,0.224,0.225");
    app.add_option("--image-white", image.white, "A white pixel's value (1; for integers, 255)")
        ->group(group);
    app.add_option("--image-crop", image.crop, "Keep proportions, and this share of the centre")
        ->group(group);
    app.add_flag("--image-letterbox", image.letterbox, "Keep proportions, and add grey bars")
        ->group(group);
    app.add_flag("--image-bgr", image.is_bgr, "Put blue first")->group(group);
  }

  void add_bench_options(CLI::App& app) {
    BenchOptions& bench = result_.bench;
    app.add_option("--warm-up", bench.warm_up_seconds, "Seconds of untimed runs")
        ->capture_default_str();
    app.add_option("--duration", bench.seconds, "Least seconds of timed runs")
        ->capture_default_str();
    app.add_option("--runs", bench.least_runs, "Least number of timed runs")
        ->check(CLI::PositiveNumber.description(""))
        ->capture_default_str();
    app.add_flag("--transfers", bench.with_transfers, "Include copying inputs in and outputs out");
    app.add_flag("--steps", bench.with_steps,
                 "List the time of each step and kind of step, against its floor");
    app.add_option("--trace", bench.trace, "Write the steps as a Chrome trace")->type_name("FILE");
  }

  CLI::App app_{"Compiles ONNX models into engines, and runs them on the GPU or the CPU.", "ingot"};
  Arguments result_;
  std::vector<std::string> shapes_;
  std::vector<std::string> plugins_;
  std::vector<std::string> layer_precisions_;
  std::vector<std::string> io_formats_;
  std::string calibration_data_;
  bool no_cache_ = false;
  bool no_vendor_kernels_ = false;
  bool no_winograd_ = false;
};

}  // namespace

std::optional<Arguments> parse_arguments(int count, const char* const* words) {
  return Parser().parse(count, words);
}

}  // namespace ingot::cli
