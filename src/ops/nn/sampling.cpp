#include "ops/nn/sampling.h"

#include <algorithm>
#include <cmath>

namespace ingot {
namespace {

using formulas::SamplingRule;

Dim pixels_of(const Shape& shape) { return product(axes_of(shape, 2, shape.size())); }

Sampling sampling_between(SamplingRule rule, const Shape& input, const Shape& output) {
  rule.rank = static_cast<int>(output.size()) - 2;
  Sampling sampling{.rule = rule, .input_pixels = pixels_of(input)};
  for (size_t axis = 2; axis < output.size(); ++axis) {
    sampling.axes.push_back({.input = input[axis], .output = output[axis]});
  }
  return sampling;
}

void require_image(Inference& inference, int64_t least_axes, int64_t most_axes) {
  const Shape& x = inference.inputs[0].shape;
  inference.require_floating(0);
  if (std::ssize(x) < least_axes + 2 || std::ssize(x) > most_axes + 2) {
    fail("the input {} must have batch, channels and {} to {} spatial axes", x, least_axes,
         most_axes);
  }
  inference.require_at_least(pixels_of(x), 1, "the input {} has no pixels", {x});
}

void require_regions(Inference& inference, int64_t numbers) {
  const Shape& regions = inference.inputs[1].shape;
  require_image(inference, 2, 2);
  inference.require_same_type(0, 1);
  const std::string message = text("rois must be [regions, {}], but is {{}}", numbers);
  if (regions.size() != 2) fail("rois must be [regions, {}], but is {}", numbers, regions);
  inference.require_equal(regions[1], numbers, message, {regions});
}

class GridSample final : public SamplingOperator {
 public:
  explicit GridSample(AttributeReader& attributes) {
    using enum formulas::Interpolation;
    // The last two are the names from before opset 20.
    constexpr formulas::Interpolation modes[] = {linear, nearest, cubic, linear, cubic};
    rule_.mode = modes[attributes.take_choice(
        "mode", {"linear", "nearest", "cubic", "bilinear", "bicubic"})];
    rule_.padding = static_cast<SamplingRule::Padding>(
        attributes.take_choice("padding_mode", {"zeros", "border", "reflection"}));
    rule_.aligns_corners = attributes.take_flag("align_corners", false);
  }

  void infer(Inference& inference) const override {
    const ValueInfo& x = inference.inputs[0];
    const Shape& grid = inference.inputs[1].shape;
    require_image(inference, 1, formulas::most_sampled_axes);
    inference.require_floating(1);
    constexpr const char* misfit = "the grid {} does not fit the input {}";
    if (grid.size() != x.shape.size()) fail(misfit, grid, x.shape);
    inference.require_equal(grid.front(), x.shape[0], misfit, {grid, x.shape});
    inference.require_equal(grid.back(), x.rank() - 2, misfit, {grid, x.shape});
    Shape shape{x.shape[0], x.shape[1]};
    shape.insert(shape.end(), grid.begin() + 1, grid.end() - 1);
    inference.add_output(x.type, shape);
  }

  Sampling sampling(const Shape& input, const Shape& output) const override {
    Sampling result = sampling_between(rule_, input, output);
    result.reals = 1;
    return result;
  }

 private:
  SamplingRule rule_{.kind = SamplingRule::Kind::grid};
};

class RoiAlign final : public SamplingOperator {
 public:
  explicit RoiAlign(AttributeReader& attributes)
      : bins_{attributes.take_int("output_height", 1), attributes.take_int("output_width", 1)} {
    constexpr int64_t most_samples = 1024;
    checked_list("the output's size", bins_, 2, 1);
    rule_.takes_largest = attributes.take_choice("mode", {"avg", "max"}) == 1;
    rule_.aligns_corners = attributes.take_choice("coordinate_transformation_mode",
                                                  {"half_pixel", "output_half_pixel"}) == 1;
    rule_.scale = attributes.take_float("spatial_scale", 1);
    const int64_t samples = attributes.take_int("sampling_ratio", 0);
    if (samples > most_samples) fail("sampling_ratio is {}, above {}", samples, most_samples);
    rule_.samples = static_cast<int>(std::max<int64_t>(samples, 0));
  }

  void infer(Inference& inference) const override {
    const ValueInfo& x = inference.inputs[0];
    const Shape& regions = inference.inputs[1].shape;
    const ValueInfo& images = inference.inputs[2];
    require_regions(inference, 4);
    if (images.type != DataType::int64 || images.rank() != 1) {
      fail("batch_indices must be a list of int64, but is {} {}", images.type, images.shape);
    }
    inference.require_equal(images.shape[0], regions[0], "batch_indices {} does not fit rois {}",
                            {images.shape, regions});
    inference.add_output(x.type, {regions[0], x.shape[1], bins_[0], bins_[1]});
  }

  Sampling sampling(const Shape& input, const Shape& output) const override {
    Sampling result = sampling_between(rule_, input, output);
    result.reals = 1;
    result.integers = 2;
    return result;
  }

 private:
  Ints bins_;
  SamplingRule rule_{.kind = SamplingRule::Kind::roi_align};
};

class MaxRoiPool final : public SamplingOperator {
 public:
  explicit MaxRoiPool(AttributeReader& attributes)
      : bins_(checked_list("pooled_shape", attributes.take_required<Ints>("pooled_shape"), 2, 1)) {
    rule_.scale = attributes.take_float("spatial_scale", 1);
  }

  void infer(Inference& inference) const override {
    const ValueInfo& x = inference.inputs[0];
    require_regions(inference, 5);
    inference.add_output(x.type, {inference.inputs[1].shape[0], x.shape[1], bins_[0], bins_[1]});
  }

  Sampling sampling(const Shape& input, const Shape& output) const override {
    Sampling result = sampling_between(rule_, input, output);
    result.reals = 1;
    return result;
  }

 private:
  Ints bins_;
  SamplingRule rule_{.kind = SamplingRule::Kind::roi_pool, .takes_largest = true};
};

class Col2Im final : public SamplingOperator {
 public:
  explicit Col2Im(AttributeReader& attributes)
      : strides_(attributes.take<Ints>("strides")),
        dilations_(attributes.take<Ints>("dilations")),
        pads_(attributes.take<Ints>("pads")) {}

  void infer(Inference& inference) const override {
    const ValueInfo& x = inference.inputs[0];
    const int64_t rank = inference.list_length(1);
    if (x.rank() != 3) fail("the input {} must have 3 axes", x.shape);
    if (rank < 1 || rank > formulas::most_sampled_axes || inference.list_length(2) != rank ||
        inference.inputs[2].type != DataType::int64) {
      fail("image_shape and block_shape must be int64 lists of one length, from 1 to {}",
           formulas::most_sampled_axes);
    }
    const auto known_image = inference.integers(1);
    const auto block = inference.integers(2);
    const Dim channels =
        block ? floor_div(x.shape[1], max_of(product(*block), 1)) : inference.unknown_shape(1)[0];
    const Shape image = known_image ? *known_image : inference.unknown_shape(rank);
    const std::vector<WindowAxis> spatial = axes(image);
    if (block) require_blocks(inference, spatial, *block, channels);
    Shape shape{x.shape[0], channels};
    shape.insert(shape.end(), image.begin(), image.end());
    inference.add_output(x.type, shape);
  }

  Sampling sampling(const Shape& input, const Shape& output) const override {
    const std::vector<WindowAxis> spatial = axes(axes_of(output, 2, output.size()));
    return {.rule = {.kind = SamplingRule::Kind::fold, .rank = static_cast<int>(spatial.size())},
            .axes = spatial,
            .input_pixels = floor_div(input[1], max_of(output[1], 1)) * input[2],
            .integers = 2};
  }

 private:
  std::vector<WindowAxis> axes(const Shape& image) const {
    const size_t rank = image.size();
    const Ints strides = checked_list("strides", strides_, rank, 1);
    const Ints dilations = checked_list("dilations", dilations_, rank, 1);
    const Ints pads = checked_list("pads", pads_, 2 * rank, 0);
    std::vector<WindowAxis> result;
    for (size_t i = 0; i < rank; ++i) {
      result.push_back({1, strides[i], dilations[i], pads[i], pads[rank + i], 1, image[i]});
    }
    return result;
  }

  static void require_blocks(Inference& inference, const std::vector<WindowAxis>& spatial,
                             const Shape& block, const Dim& channels) {
    const Shape& x = inference.inputs[0].shape;
    constexpr const char* misfit = "the input {} does not hold an image {} in blocks of {}";
    Shape image;
    for (const WindowAxis& axis : spatial) image.push_back(axis.output);
    Dim count = 1;
    for (size_t i = 0; i < block.size(); ++i) {
      const WindowAxis& axis = spatial[i];
      const Dim travel =
          axis.output + axis.pad_before + axis.pad_after - (block[i] - 1) * axis.dilation - 1;
      inference.require_at_least(min_of(min_of(travel, axis.output), block[i] - 1), 0, misfit,
                                 {x, image, block});
      count = count * (floor_div(travel, axis.stride) + 1);
    }
    inference.require_equal(count, x[2], misfit, {x, image, block});
    inference.require_equal(channels * product(block), x[1], misfit, {x, image, block});
  }

  std::optional<Ints> strides_;
  std::optional<Ints> dilations_;
  std::optional<Ints> pads_;
};

/// Makes one channel of one pixel.
template <class Real>
struct ReferenceSink {
  void start(int64_t image, Real value) {
    plane = input + image * image_elements;
    result = value;
  }
  void add(formulas::Tap<Real> tap) {
    const double term = plane[tap.index] * tap.weight;
    if (!takes_largest) {
      result += term;
    } else if (term > result || std::isnan(term)) {
      result = term;
    }
  }

  /// The channel's plane in the first image.
  const double* input;
  int64_t image_elements;
  bool takes_largest;
  const double* plane = nullptr;
  double result = 0;
};

/// Positions are worked out in `Real`.
template <class Real>
void sample_all(const Sampling& sampling, InputTensors inputs, Tensor& y) {
  const Tensor x = converted(inputs[0], DataType::float64);
  formulas::SamplingArgs args = sampling.args(x.shape()[0], {});
  Tensor reals;
  if (sampling.reals) {
    reals = converted(inputs[*sampling.reals],
                      std::is_same_v<Real, double> ? DataType::float64 : DataType::float32);
    args.reals = reals.data();
  }
  if (sampling.integers) args.integers = inputs[*sampling.integers].data<int64_t>();
  const int64_t channels = y.shape()[1];
  const int64_t pixels = sampling.input_pixels.value();
  for (Position at({y.shape()[0], channels, args.output_pixels}); at.is_valid(); at.advance()) {
    ReferenceSink<Real> sink{x.data<double>() + at[1] * pixels, channels * pixels,
                             sampling.rule.takes_largest};
    const formulas::PixelSampler<Real> sampler(sampling.rule, args, at[0], static_cast<int>(at[2]));
    if (!sampler.sample(sink)) fail("the batch index of region {} is out of range", at[0]);
    set_real(y, at.flat(), sink.result);
  }
}

}  // namespace

formulas::SamplingArgs Sampling::args(int64_t images, const SymbolValues& symbols) const {
  const auto narrow = [](int64_t size) {
    constexpr int64_t most = 1 << 30;
    if (size > most) fail("an image of {} pixels is beyond the limit of {}", size, most);
    return static_cast<int>(size);
  };
  narrow(input_pixels.evaluate(symbols));
  formulas::SamplingArgs result{.images = images, .output_pixels = 1};
  for (size_t i = 0; i < axes.size(); ++i) {
    const FixedWindowAxis axis = evaluate(axes[i], symbols);
    result.axes[i] = {narrow(axis.input),    narrow(axis.output),   narrow(axis.kernel),
                      narrow(axis.stride),   narrow(axis.dilation), narrow(axis.pad_before),
                      narrow(axis.pad_after)};
    result.output_pixels = narrow(result.output_pixels * axis.output);
  }
  return result;
}

void SamplingOperator::reference(InputTensors inputs, OutputTensors outputs) const {
  const Sampling how = sampling(to_shape(inputs[0].shape()), to_shape(outputs[0].shape()));
  if (how.reals && inputs[*how.reals].type() == DataType::float64) {
    sample_all<double>(how, inputs, outputs[0]);
  } else {
    sample_all<float>(how, inputs, outputs[0]);
  }
}

Sampling sampling_of(const Pool& pool, const Shape& input) {
  return {.rule = {.kind = SamplingRule::Kind::window,
                   .rank = static_cast<int>(input.size()) - 2,
                   .takes_largest = pool.kind == PoolKind::max,
                   .counts_padding = pool.kind == PoolKind::average_with_padding,
                   .counts_columns_first = pool.counts_columns_first},
          .axes = pool.axes(input),
          .input_pixels = pixels_of(input)};
}

namespace {

const Registered<OperatorEntry> sampling_operators{
    operator_entry<Col2Im>("Col2Im", 3, 3),
    operator_entry<GridSample>("GridSample", 2, 2),
    operator_entry<MaxRoiPool>("MaxRoiPool", 2, 2),
    operator_entry<RoiAlign>("RoiAlign", 3, 3),
};

}  // namespace
}  // namespace ingot
