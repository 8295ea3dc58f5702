#include "trtexec/building.h"

#include <algorithm>
#include <fstream>
#include <random>
#include <utility>

#include "io/elements.h"
#include "io/files.h"
#include "io/platform.h"
#include "io/shapes.h"
#include "io/terminal.h"

namespace ingot::cli::trtexec {
namespace {

namespace fs = std::filesystem;
using Shape = std::vector<int64_t>;

/// As in trtexec, one * in a pattern stands for any text.
bool matches(const std::string& pattern, const std::string& name) {
  const size_t star = pattern.find('*');
  if (star == std::string::npos || name.size() + 1 < pattern.size()) return pattern == name;
  return name.starts_with(pattern.substr(0, star)) && name.ends_with(pattern.substr(star + 1));
}

/// The flag's value for each input that it names. A whole name comes before a pattern.
std::map<std::string, std::string> values_for(const Flags& flags, const std::string& flag,
                                              const std::vector<TensorInfo>& inputs) {
  std::map<std::string, std::string> values;
  for (const auto& [pattern, value] : flags.pairs(flag)) {
    bool is_used = false;
    for (const TensorInfo& input : inputs) {
      if (!matches(pattern, input.name)) continue;
      if (pattern == input.name || !values.contains(input.name)) values[input.name] = value;
      is_used = true;
    }
    if (!is_used)
      throw Error("--" + flag + " names " + in_quotes(pattern) + ", which is not an input");
  }
  return values;
}

NamedShapes shapes_in(const Flags& flags, const std::string& flag,
                      const std::vector<TensorInfo>& inputs) {
  NamedShapes shapes;
  for (const auto& [name, sizes] : values_for(flags, flag, inputs)) {
    try {
      shapes[name] = parse_shapes({"x=" + sizes}).at("x").opt;
    } catch (const UsageError&) {
      throw Error("--" + flag + " takes name:1x3x224x224, not " + in_quotes(sizes));
    }
  }
  return shapes;
}

std::map<std::string, ShapeRange> profile_of(const Flags& flags,
                                             const std::vector<TensorInfo>& inputs) {
  const auto first_given = [&](const TensorInfo& input, const std::vector<std::string>& names) {
    for (const std::string& flag : names) {
      const NamedShapes shapes = shapes_in(flags, flag, inputs);
      if (shapes.contains(input.name)) return std::optional(shapes.at(input.name));
    }
    return std::optional<Shape>();
  };
  std::map<std::string, ShapeRange> profile;
  for (const TensorInfo& input : inputs) {
    std::optional<Shape> opt =
        first_given(input, {"optShapes", "maxShapes", "minShapes", "shapes"});
    if (!opt) {
      opt = input.shape;
      std::ranges::replace(*opt, -1, 1);
      if (*opt != input.shape) {
        report('W', "Dynamic dimensions required for input: " + input.name +
                        ", but no shapes were provided. Automatically overriding shape to: " +
                        shape_text(*opt));
      }
    }
    profile[input.name] = {first_given(input, {"minShapes"}).value_or(*opt), *opt,
                           first_given(input, {"maxShapes"}).value_or(*opt)};
  }
  return profile;
}

/// It also gives the tensors their new types.
void add_formats(const Flags& flags, const std::string& flag, std::vector<TensorInfo>& tensors,
                 BuildOptions& options) {
  static const std::map<std::string, DataType> types{{"fp32", DataType::float32},
                                                     {"fp16", DataType::float16},
                                                     {"bf16", DataType::bfloat16},
                                                     {"uint8", DataType::uint8}};
  if (!flags.has(flag)) return;
  const std::vector<std::string> formats = split(flags.text(flag), ',');
  if (formats.size() != 1 && formats.size() != tensors.size()) {
    throw Error("--" + flag + " needs one entry, or one for each tensor");
  }
  for (size_t i = 0; i < tensors.size(); ++i) {
    const std::vector<std::string> parts = split(formats[i % formats.size()], ':');
    const bool is_linear = std::ranges::count(split(parts.back(), '+'), "chw") > 0;
    const bool keeps_type = parts.size() == 1 || parts[0] == to_string(tensors[i].type);
    if (!is_linear || (!keeps_type && !types.contains(parts[0]))) {
      throw Error("--" + flag + " is not supported here: " + in_quotes(tensors[i].name) +
                  " can be chw, in the model's type or in fp32, fp16, bf16 or uint8");
    }
    if (keeps_type || types.at(parts[0]) == tensors[i].type) continue;
    tensors[i].type = types.at(parts[0]);
    options.io_formats[tensors[i].name] = to_string(tensors[i].type);
  }
}

/// Builds the smallest engine, as only that shows which device "auto" is.
std::string device_for(const Flags& flags) {
  if (flags.has("device")) return "cuda:" + flags.text("device");
  Network network;
  network.add_output("y", network.add_input("x", DataType::float32, {1}));
  return build(network, {.opt_level = 0, .cache = false}).device();
}

std::string precision_for(const Flags& flags, const ModelInfo& model, bool is_on_gpu) {
  const bool wants_codes = flags.has("int8") || flags.has("best") || flags.has("fp8");
  const bool wants_halves = flags.has("fp16") || flags.has("bf16");
  if (flags.has("stronglyTyped") && (wants_codes || wants_halves)) {
    throw Error("--stronglyTyped keeps the model's types, so it takes no flags for others");
  }
  if (flags.has("int8") || flags.has("best")) return "int8";
  if (flags.has("fp8") && model.is_quantized) return "fp8";
  if (flags.has("fp8")) report('W', "--fp8 changes nothing, as the model has no Q/DQ nodes");
  if (!is_on_gpu) {
    if (wants_halves) report('I', "The CPU computes in FP32, which --fp16 and --bf16 also allow");
    return "fp32";
  }
  if (wants_halves) return flags.has("fp16") ? "fp16" : "bf16";
  return flags.has("noTF32") ? "fp32" : "tf32";
}

void set_calibration(const Flags& flags, const ModelInfo& model, BuildOptions& options) {
  if (flags.has("calib") && fs::exists(path_of(flags.text("calib")))) {
    options.calibration.data = path_of(flags.text("calib"));
    return;
  }
  report('W',
         "There is no calibration cache, so ranges come from one random batch. The engine is "
         "good for timing, but its results are not");
  std::mt19937 random(0);
  std::optional<Tensors> batch(std::in_place);
  for (const TensorInfo& input : model.inputs) {
    batch->emplace(input.name,
                   random_tensor(input.type, options.shapes.at(input.name).opt, random));
  }
  options.calibration.next_sample = [batch]() mutable {
    return std::exchange(batch, std::nullopt);
  };
}

void set_layer_precisions(const Flags& flags, const ModelInfo& model, BuildOptions& options,
                          bool calibrates) {
  const bool is_on_gpu = options.device != "cpu";
  const std::string constraints = flags.text("precisionConstraints");
  const bool is_8_bit = options.precision == "int8" || options.precision == "fp8";
  std::string wide = options.precision == "tf32" ? "fp32" : options.precision;
  if (is_8_bit) wide = is_on_gpu ? "fp16" : "fp32";
  for (const std::string flag : {"layerPrecisions", "layerOutputTypes"}) {
    if (flags.has(flag) && constraints != "obey" && constraints != "prefer") {
      report('W', "--" + flag + " is ignored without --precisionConstraints=obey or prefer");
      continue;
    }
    for (const auto& [layer, type] : flags.pairs(flag)) {
      if (layer.find_first_of("*?") == std::string::npos &&
          std::ranges::count(model.nodes, layer, &ModelInfo::Node::name) == 0) {
        report('W', "--" + flag + " names " + in_quotes(layer) + ", but no layer is called so");
        continue;
      }
      if (type == "fp32" && is_on_gpu) {
        options.layer_precisions.emplace_back(layer, "fp32");
        continue;
      }
      if (type == wide && !is_8_bit) options.layer_precisions.emplace_back(layer, "wide");
      const bool can_pin = calibrates && flag == "layerPrecisions";
      if (can_pin) options.layer_precisions.emplace_back(layer, type == "int8" ? "8-bit" : "wide");
      if (type == "int8" ? can_pin : (type == wide || !is_on_gpu) && (can_pin || !is_8_bit))
        continue;
      std::string reason = "--" + flag;
      reason += " cannot give " + in_quotes(layer) + " the type " + type;
      reason += ": this engine's wide layers are all " + wide;
      if (constraints == "obey") throw Error(reason);
      report('W', reason);
    }
  }
  // For trtexec, * stands for the layers that are not named, wherever it is in the list.
  std::ranges::stable_partition(options.layer_precisions,
                                [](const auto& pin) { return pin.first == "*"; });
}

/// Returns whether the file may be written afterwards.
bool load_timings(const std::string& path) {
  std::ifstream file(path_of(path), std::ios::binary);
  const std::string content(std::istreambuf_iterator<char>(file), {});
  try {
    if (!content.empty()) import_timings(content);
    return true;
  } catch (const Error& error) {
    report('W', in_quotes(path) + " is neither used nor replaced: " + error.what());
    return false;
  }
}

Engine build_model(const Flags& flags, const Plugins& plugins) {
  const std::string path = flags.text("onnx");
  ModelInfo model = read_model_info(path_of(path), plugins);
  const double level = flags.number("builderOptimizationLevel", 3);
  if (level > 5) throw Error("--builderOptimizationLevel is from 0 to 5");

  BuildOptions options{.device = device_for(flags), .shapes = profile_of(flags, model.inputs)};
  const bool is_on_gpu = options.device != "cpu";
  options.precision = precision_for(flags, model, is_on_gpu);
  add_formats(flags, "inputIOFormats", model.inputs, options);
  add_formats(flags, "outputIOFormats", model.outputs, options);
  options.opt_level = level < 1 ? 0 : level < 4 ? 1 : 2;
  options.plugins = plugins;
  const bool calibrates = options.precision == "int8" && !model.is_quantized;
  if (calibrates) set_calibration(flags, model, options);
  set_layer_precisions(flags, model, options, calibrates);
  report('I', "Precision: " + options.precision);

  const bool saves_timings =
      flags.has("timingCacheFile") && load_timings(flags.text("timingCacheFile"));
  Engine engine = build(path_of(path), options);
  if (saves_timings) write_text(flags.text("timingCacheFile"), export_timings());
  return engine;
}

Tensor read_raw(const std::string& path, const TensorInfo& input, const Shape& shape) {
  Tensor tensor(input.type, shape);
  std::ifstream file(path_of(path), std::ios::binary);
  if (!file || fs::is_directory(path_of(path))) throw Error("cannot read " + in_quotes(path));
  const std::string bytes(std::istreambuf_iterator<char>(file), {});
  if (bytes.size() != tensor.byte_count()) {
    throw Error(in_quotes(path) + " has " + std::to_string(bytes.size()) + " bytes, but input " +
                in_quotes(input.name) + " needs " + std::to_string(tensor.byte_count()));
  }
  std::ranges::copy(bytes, tensor.data<char>());
  return tensor;
}

}  // namespace

Engine build_or_load(const Flags& flags) {
  if (flags.has("onnx") == flags.has("loadEngine"))
    throw Error("give one of --onnx and --loadEngine");
  const std::vector<std::string> libraries = flags.all("staticPlugins");
  Plugins plugins;
  for (const std::string& library : libraries) plugins.emplace_back(path_of(library));
  for (const char* flag :
       {"saveEngine", "exportOutput", "exportTimes", "exportProfile", "exportLayerInfo"}) {
    const Arguments reading{.source = flags.text(flags.has("onnx") ? "onnx" : "loadEngine")};
    if (flags.has(flag)) check_output(reading, flags.text(flag));
  }
  if (flags.has("onnx")) return build_model(flags, plugins);
  const std::string device = flags.has("device") ? "cuda:" + flags.text("device") : "auto";
  return load(path_of(flags.text("loadEngine")), {.device = device, .plugins = plugins});
}

Tensors make_inputs(const Engine& engine, const Flags& flags) {
  NamedShapes shapes = shapes_in(flags, "shapes", engine.inputs());
  std::mt19937 random(0);
  Tensors tensors;
  for (const TensorInfo& input : engine.inputs()) {
    shapes.emplace(input.name, input.typical_shape);
    tensors[input.name] = random_tensor(input.type, shapes.at(input.name), random);
  }
  for (const auto& [name, path] : values_for(flags, "loadInputs", engine.inputs())) {
    const auto input = std::ranges::find(engine.inputs(), name, &TensorInfo::name);
    tensors[name] = read_raw(path, *input, shapes.at(name));
  }
  return tensors;
}

}  // namespace ingot::cli::trtexec
