#include "core/builder.h"

#include <algorithm>

#include "core/calibration.h"
#include "core/translation.h"

namespace ingot::tensorrt {
namespace {

void check_range(const NetworkTensor& input, const ShapeRange& range) {
  const Sizes& shape = input.input_shape;
  bool fits = is_rising(range) && range.min.size() == shape.size();
  for (size_t axis = 0; fits && axis < shape.size(); ++axis) {
    fits = shape[axis] < 0 || (range.min[axis] == shape[axis] && range.max[axis] == shape[axis]);
  }
  if (fits) return;
  refuse("a profile does not fit input ", quote(input.name), ", of shape ", shape, ": it has min ",
         range.min, ", opt ", range.opt, " and max ", range.max);
}

/// The profile with all inputs, and with the batch where that is implicit.
Profile completed(Profile profile, const NetworkDefinition& network, int64_t max_batch) {
  for (const auto& [name, range] : profile) {
    if (std::ranges::count(network.inputs, name, &NetworkTensor::name) == 0) {
      refuse("a profile names ", quote(name), ", which is not an input");
    }
  }
  for (const NetworkTensor* input : network.inputs) {
    if (!profile.contains(input->name) && is_dynamic(input->input_shape)) {
      refuse("input ", quote(input->name), " is dynamic, but no optimization profile has it");
    }
    ShapeRange& range =
        profile.try_emplace(input->name, ShapeRange::fixed(input->input_shape)).first->second;
    check_range(*input, range);
    if (!network.options.has_implicit_batch) continue;
    range.min.insert(range.min.begin(), 1);
    range.opt.insert(range.opt.begin(), max_batch);
    range.max.insert(range.max.begin(), max_batch);
  }
  return profile;
}

/// One range covers all profiles, and is tuned at the first one's typical shapes.
InputRanges union_of(const std::vector<Profile>& profiles) {
  InputRanges ranges = profiles.front();
  for (const Profile& profile : profiles) {
    for (auto& [name, range] : ranges) {
      for (size_t axis = 0; axis < range.min.size(); ++axis) {
        range.min[axis] = std::min(range.min[axis], profile.at(name).min[axis]);
        range.max[axis] = std::max(range.max[axis], profile.at(name).max[axis]);
      }
    }
  }
  return ranges;
}

bool is_quantized(const NetworkDefinition& network) {
  const auto has_scales = [](const ParsedModel& model) { return model.info.is_quantized; };
  const auto dequantizes = [](const Layer& layer) { return layer.type_name() == "DEQUANTIZE"; };
  return std::ranges::any_of(network.models, has_scales) ||
         std::ranges::any_of(network.layers, dequantizes);
}

std::string choose_precision(const NetworkDefinition& network, const BuilderConfig& config) {
  if (network.options.is_strongly_typed &&
      (config.allows_int8 || config.allows_fp8 || config.allows_fp16 || config.allows_bf16)) {
    refuse("a strongly typed network takes no precision flags");
  }
  if (config.allows_int8) return "int8";
  // A CPU gains only from INT8.
  if (default_device() == "cpu") return "fp32";
  if (config.allows_fp8 && is_quantized(network)) return "fp8";
  if (config.allows_fp16) return "fp16";
  if (config.allows_bf16) return "bf16";
  return config.allows_tf32 ? "tf32" : "fp32";
}

/// The type that layers outside 8 bits keep their results in.
DataType wide_type(const std::string& precision) {
  if (default_device() == "cpu" || precision == "fp32" || precision == "tf32") {
    return DataType::float32;
  }
  return precision == "bf16" ? DataType::bfloat16 : DataType::float16;
}

/// An FP32 output is had by running the whole layer in FP32, unless it is to run in INT8.
bool wants_fp32(const Layer& layer) {
  const auto is_fp32 = [](const auto& output) { return output.second == DataType::float32; };
  return layer.precision == DataType::float32 ||
         (layer.precision != DataType::int8 && std::ranges::any_of(layer.output_types, is_fp32));
}

void pin_layers(const Translation& translation, const BuilderConfig& config, const LogHandler& log,
                BuildOptions& options) {
  const NetworkDefinition& network = translation.definition;
  if (config.constraints == Constraints::ignored) return;
  const DataType wide = wide_type(options.precision);
  const bool calibrates = options.precision == "int8" && !is_quantized(network);
  for (const Layer& layer : network.layers) {
    const std::string& name = layer.kind != nullptr ? layer.name : layer.name_in_model;
    if (!translation.node_names.contains(name)) continue;
    if (wants_fp32(layer) && default_device() != "cpu") {
      options.layer_precisions.emplace_back(name, "fp32");
      continue;
    }
    const std::string type = layer.type_name();
    const bool has_weights = type == "CONVOLUTION" || type == "DECONVOLUTION" ||
                             type == "FULLY_CONNECTED" || type == "MATRIX_MULTIPLY";
    const bool wants_int8 = layer.precision == DataType::int8;
    if (layer.precision && has_weights && calibrates) {
      options.layer_precisions.emplace_back(name, wants_int8 ? "8-bit" : "wide");
    }
    std::optional<DataType> unmet;
    const auto check = [&](DataType wanted) {
      if (is_real(wanted) && wanted != wide && wide != DataType::float32) unmet = wanted;
    };
    if (layer.precision) check(*layer.precision);
    for (const auto& [index, output_type] : layer.output_types) check(output_type);
    if (wants_int8 && has_weights && !calibrates) unmet = DataType::int8;
    if (!unmet) continue;
    const std::string reason = message_of("layer ", quote(layer.name), " cannot run in ", *unmet,
                                          ": this engine's wide layers are all ", wide);
    if (config.constraints == Constraints::obeyed) refuse(reason);
    log(LogLevel::warning, reason);
  }
}

void check_boundary(const NetworkTensor& tensor, bool is_computed_as_real) {
  if ((tensor.allowed_formats & 1) == 0) {
    refuse(quote(tensor.name), " must be allowed the linear format, which is the only one");
  }
  if (tensor.wanted_type == DataType::int8 && is_computed_as_real) {
    refuse(quote(tensor.name),
           " holds real numbers, which inputs and outputs cannot carry as INT8");
  }
}

void add_outputs(NetworkDefinition& network, Translation& translation) {
  for (const NetworkTensor* input : network.inputs) {
    check_boundary(*input, input->dynamic_range.has_value());
  }
  for (const ParsedModel& model : network.models) {
    for (size_t i = 0; i < model.inputs.size(); ++i) {
      check_boundary(*model.inputs[i], is_real(model.info.inputs[i].type));
    }
  }
  for (NetworkTensor* output : network.outputs) {
    const Value value = translation.value_of(*output);
    const DataType computed = translation.network.describe(value).type;
    check_boundary(*output, is_real(computed));
    const DataType type = output->wanted_type.value_or(network.visible_type(computed));
    translation.network.add_output(output->name, translation.cast(value, type, output->name));
  }
}

}  // namespace

bool is_rising(const ShapeRange& range) {
  const Sizes zeros(range.min.size());
  return std::ranges::equal(zeros, range.min, std::less_equal()) &&
         std::ranges::equal(range.min, range.opt, std::less_equal()) &&
         std::ranges::equal(range.opt, range.max, std::less_equal());
}

bool import_timing_cache(const std::string& content, const LogHandler& log) {
  try {
    if (!content.empty()) import_timings(content);
    return true;
  } catch (const Error& error) {
    log(LogLevel::warning, message_of("the timing cache is not used: ", error.what()));
    return false;
  }
}

std::shared_ptr<CudaEngine> build_engine(NetworkDefinition& network, const BuilderConfig& config,
                                         const LogHandler& log) {
  if (network.refused_setting) refuse("a setting was refused: ", *network.refused_setting);
  if (network.tensors.empty()) refuse("the network is empty: no model has been parsed into it");
  if (network.outputs.empty()) refuse("the network has no outputs; mark at least one");
  if (config.max_batch < 1) refuse("the largest batch is ", config.max_batch);
  if (default_device() == "cpu") {
    log(LogLevel::warning, "there is no GPU, so the engine is for the CPU");
  }
  EngineNotes notes{network.name, network.options.has_implicit_batch ? config.max_batch : 0};
  for (const Profile& profile :
       config.profiles.empty() ? std::vector<Profile>(1) : config.profiles) {
    notes.profiles.push_back(completed(profile, network, config.max_batch));
  }
  const int level = config.optimization_level;
  BuildOptions options{.device = default_device(),
                       .precision = choose_precision(network, config),
                       .shapes = union_of(notes.profiles),
                       .opt_level = level < 1 ? 0 : (level < 4 ? 1 : 2),
                       .cache = config.uses_cache,
                       .progress = config.progress,
                       .metadata = notes.write(),
                       .allocator = config.allocator};
  Translation translation(network, options.shapes);
  add_outputs(network, translation);
  pin_layers(translation, config, log, options);
  if (options.precision != "int8" || is_quantized(network)) {
    return std::make_shared<CudaEngine>(build(translation.network, options));
  }
  Profile batches = notes.profiles.front();
  if (config.calibration_profile) {
    for (const auto& [name, range] : *config.calibration_profile) batches[name] = range;
  }
  return std::make_shared<CudaEngine>(
      build_calibrated(translation, config.calibrator, batches, options));
}

}  // namespace ingot::tensorrt
