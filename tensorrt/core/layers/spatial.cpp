// Layers that work on pictures and volumes.
#include <algorithm>
#include <cmath>
#include <functional>
#include <span>

#include "core/layer_kind.h"

namespace ingot::tensorrt {
namespace {

/// TensorRT takes any number of axes, or none, before the channels. ONNX takes exactly one.
Value with_one_batch_axis(LayerCall& call, int64_t spatial_axes,
                          const std::function<Value(Value)>& apply) {
  const Value x = call.input();
  const int64_t rank = call.rank(x);
  const int64_t leading = rank - spatial_axes - 1;
  if (leading < call.batch_axes) {
    refuse("its input has ", rank - call.batch_axes, " axes, but needs at least ",
           spatial_axes + 1);
  }
  if (leading == 1) return apply(x);
  const Value folded = call.join({call.integers({-1}), call.sizes_of(x, leading, rank)});
  const Value y = apply(call.add("Reshape", {x, folded}));
  const Value whole =
      call.join({call.sizes_of(x, 0, leading), call.sizes_of(y, 1, spatial_axes + 2)});
  return call.add("Reshape", {y, whole});
}

struct Window {
  Window(const LayerCall& call, const std::string& size_key)
      : size(call.sizes(size_key)),
        stride(call.sizes("stride_nd", size.size(), 1)),
        before(call.sizes("pre_padding", size.size(), 0)),
        after(call.sizes("post_padding", size.size(), 0)),
        mode(
            call.choice("padding_mode", {"down", "up", "SAME_UPPER", "SAME_LOWER", "down", "up"})) {
    if (size.empty() || std::ranges::min(size) < 1) refuse("its ", size_key, " is ", size);
  }

  int64_t axes() const { return std::ssize(size); }

  Network::Attributes attributes() const {
    Network::Attributes result{{"kernel_shape", size}, {"strides", stride}};
    Sizes pads = before;
    pads.insert(pads.end(), after.begin(), after.end());
    if (mode.starts_with("SAME")) {
      result["auto_pad"] = mode;
    } else {
      result["pads"] = pads;
    }
    return result;
  }

  Sizes size;
  Sizes stride;
  Sizes before;
  Sizes after;
  std::string mode;
};

Values convolve(LayerCall& call, bool is_transposed) {
  Window window(call, "kernel_size_nd");
  const int64_t groups = call.number("num_groups");
  const int64_t filters = call.number("num_output_maps");
  Sizes extra(window.size.size());
  for (size_t i = 0; i < extra.size(); ++i) {
    if (is_transposed) extra[i] = std::max(zero, -window.after[i]);
    if (!is_transposed && window.mode == "up") extra[i] = window.stride[i] - 1;
    window.after[i] += extra[i];
  }
  Network::Attributes attributes = window.attributes();
  attributes["dilations"] = call.sizes("dilation_nd", window.size.size(), 1);
  attributes["group"] = groups;
  if (is_transposed) attributes["output_padding"] = extra;

  return {with_one_batch_axis(call, window.axes(), [&](Value x) {
    const int64_t channels = call.fixed_size(x, 1);
    if (groups < 1 || channels % groups != 0 || filters % groups != 0) {
      refuse(groups, " groups do not divide its ", channels, " channels and ", filters, " filters");
    }
    Sizes shape =
        is_transposed ? Sizes{channels, filters / groups} : Sizes{filters, channels / groups};
    shape.insert(shape.end(), window.size.begin(), window.size.end());
    const std::optional<Value> kernel = call.parameter("kernel", 1, shape);
    if (!kernel) refuse("it has no kernel weights");
    const Value bias = call.parameter("bias", 2, {filters}).value_or(Value());
    return call.add(is_transposed ? "ConvTranspose" : "Conv", {x, *kernel, bias}, attributes);
  })};
}

Values fully_connected(LayerCall& call) {
  const Value x = call.input();
  const int64_t leading = call.rank(x) - 3;
  if (leading < call.batch_axes) refuse("its input needs at least 3 axes");
  const int64_t filters = call.number("num_output_channels");
  const int64_t depth = volume({call.fixed_size(x, leading), call.fixed_size(x, leading + 1),
                                call.fixed_size(x, leading + 2)});
  const std::optional<Value> kernel = call.parameter("kernel", 1, {filters, depth});
  if (!kernel) refuse("it has no kernel weights");
  const Value bias = call.parameter("bias", 2, {filters}).value_or(Value());
  const Value rows = call.add("Flatten", {x}, {{"axis", leading}});
  const Value y = call.add("Gemm", {rows, *kernel, bias}, {{"transB", one}});
  const Value shape = call.join({call.sizes_of(x, 0, leading), call.integers({filters, 1, 1})});
  return {call.add("Reshape", {y, shape})};
}

Values pooling(LayerCall& call) {
  const Window window(call, "window_size_nd");
  const std::string kind = call.choice("type", {"max", "average", "blend"});
  Network::Attributes attributes = window.attributes();
  if (window.mode == "up") attributes["ceil_mode"] = one;
  return {with_one_batch_axis(call, window.axes(), [&](Value x) {
    if (kind == "max") return call.add("MaxPool", {x}, attributes);
    const Sizes shape = call.shape(x);
    const bool covers_all = std::ranges::equal(window.size, std::span(shape).subspan(2)) &&
                            std::ranges::max(window.before) == 0 &&
                            std::ranges::max(window.after) == 0 && !window.mode.starts_with("SAME");
    Network::Attributes counted = attributes;
    counted["count_include_pad"] = call.number("average_count_excludes_padding") != 0 ? zero : one;
    const Value mean =
        covers_all ? call.add("GlobalAveragePool", {x}) : call.add("AveragePool", {x}, counted);
    if (kind == "average") return mean;
    const Value peak = call.add("MaxPool", {x}, attributes);
    const Value share = call.scalar(call.real("blend_factor"), call.type(x));
    return call.add("Add", {peak, call.add("Mul", {call.add("Sub", {mean, peak}), share})});
  })};
}

Values local_response_normalization(LayerCall& call) {
  return {with_one_batch_axis(call, 2, [&](Value x) {
    return call.add("LRN", {x},
                    {{"size", call.number("window_size")},
                     {"alpha", call.real("alpha")},
                     {"beta", call.real("beta")},
                     {"bias", call.real("k")}});
  })};
}

Values padding(LayerCall& call) {
  const Value x = call.input();
  const int64_t rank = call.rank(x);
  Sizes pads;
  for (const char* key : {"pre_padding_nd", "post_padding_nd"}) {
    const Sizes given = call.sizes(key);
    if (std::ssize(given) > rank - call.batch_axes) refuse("its ", key, " has too many sizes");
    pads.insert(pads.end(), rank - given.size(), 0);
    pads.insert(pads.end(), given.begin(), given.end());
  }
  return {call.add("Pad", {x, call.integers(pads)})};
}

/// The scales and the sizes of ONNX's Resize, of which one is absent.
std::pair<Value, Value> resize_target(LayerCall& call, Value x) {
  if (call.has_input(1) || call.is_set("shape")) {
    const Value sizes = call.list_input(1, "shape");
    return {{}, call.batch_axes > 0 ? call.join({call.sizes_of(x, 0, 1), sizes}) : sizes};
  }
  const int64_t rank = call.rank(x);
  auto scales = std::get<Floats>(call.layer.get("scales"));
  scales.insert(scales.begin(), scales.empty() ? rank : call.batch_axes, 1.0F);
  if (std::ssize(scales) != rank) refuse("it needs one scale for each axis of its input");
  const Value listed =
      call.translation.network.add_constant({DataType::float32, {rank}, scales.data()});
  if (std::ranges::all_of(scales, [](float scale) { return scale == std::floor(scale); })) {
    return {listed, {}};
  }
  // TensorRT samples by the ratio of the sizes, and ONNX by the scales that gave them.
  return {{}, call.add("Shape", {call.add("Resize", {x, {}, listed})})};
}

Values resize(LayerCall& call) {
  const Value x = call.input();
  const std::string mode = call.choice("resize_mode", {"nearest", "linear", "cubic"});
  const bool takes_first_pixel = call.number("selector_for_single_pixel") == 1;
  Network::Attributes attributes{
      {"mode", mode},
      {"coordinate_transformation_mode",
       call.choice("coordinate_transformation",
                   {"align_corners", "asymmetric",
                    takes_first_pixel ? "pytorch_half_pixel" : "half_pixel"})},
      {"nearest_mode", call.choice("nearest_rounding",
                                   {"round_prefer_ceil", "round_prefer_floor", "floor", "ceil"})},
      {"cubic_coeff_a", call.real("cubic_coeff")},
      {"exclude_outside", call.number("exclude_outside")}};
  const auto [scales, sizes] = resize_target(call, x);
  return {call.add("Resize", {x, {}, scales, sizes}, attributes)};
}

Values grid_sample(LayerCall& call) {
  const std::string outside =
      call.choice("sample_mode", {nullptr, nullptr, "border", "zeros", "reflection"});
  return {call.add("GridSample", {call.input(0), call.input(1)},
                   {{"mode", call.choice("interpolation_mode", {"nearest", "linear", "cubic"})},
                    {"padding_mode", outside},
                    {"align_corners", call.number("align_corners")}})};
}

Settings with_window(Settings own) {
  own.insert({{"stride_nd", Sizes()},
              {"pre_padding", Sizes()},
              {"post_padding", Sizes()},
              {"padding_mode", zero}});
  return own;
}

}  // namespace

std::vector<LayerKind> spatial_layers() {
  const Settings convolution = with_window({{"kernel_size_nd", Sizes()},
                                            {"num_output_maps", zero},
                                            {"num_groups", one},
                                            {"dilation_nd", Sizes()},
                                            {"kernel", Weights()},
                                            {"bias", Weights()}});
  constexpr int64_t fill_mode = 3;
  constexpr int64_t round_down = 2;
  return {
      {"CONVOLUTION", "Convolution", [](LayerCall& call) { return convolve(call, false); },
       convolution, 3},
      {"DECONVOLUTION", "Deconvolution", [](LayerCall& call) { return convolve(call, true); },
       convolution, 3},
      {"FULLY_CONNECTED",
       "Fully Connected",
       fully_connected,
       {{"num_output_channels", zero}, {"kernel", Weights()}, {"bias", Weights()}},
       3},
      {"POOLING", "Pooling", pooling,
       with_window({{"type", zero},
                    {"window_size_nd", Sizes()},
                    {"blend_factor", 0.0F},
                    {"average_count_excludes_padding", one}})},
      {"LRN",
       "LRN",
       local_response_normalization,
       {{"window_size", one}, {"alpha", 0.0F}, {"beta", 0.0F}, {"k", 1.0F}}},
      {"PADDING", "Padding", padding, {{"pre_padding_nd", Sizes()}, {"post_padding_nd", Sizes()}}},
      {.type_name = "RESIZE",
       .title = "Resize",
       .translate = resize,
       .defaults = {{"shape", Sizes()},
                    {"scales", Floats()},
                    {"resize_mode", zero},
                    {"coordinate_transformation", one},
                    {"selector_for_single_pixel", zero},
                    {"nearest_rounding", round_down},
                    {"cubic_coeff", -0.75F},
                    {"exclude_outside", zero}},
       .most_inputs = 2,
       .replaces = {"shape", "scales"}},
      {"GRID_SAMPLE",
       "GridSample",
       grid_sample,
       {{"interpolation_mode", one}, {"align_corners", zero}, {"sample_mode", fill_mode}},
       2,
       true}};
}

}  // namespace ingot::tensorrt
