// Winograd's 3x3 convolution. Squares of the input and the weights are transformed, so that each
// position in a square needs one GEMM over the channels: 36 for 16 pixels, in place of 144.
#include <algorithm>

#include "cpu/bf16/bfloat_conv.h"
#include "cpu/conv/conv_kernels.h"
#include "cpu/conv/layer_run.h"
#include "cpu/conv/panels.h"
#include "plan/steps/conv.h"

namespace ingot::cpu {
namespace {

constexpr int64_t kernel_side = 3;
constexpr int64_t kernel_taps = kernel_side * kernel_side;
constexpr int64_t most_positions = 36;

class WinogradRun : public LayerRun<float> {
 public:
  struct Fixed : StepContext {
    const ConvDesc& conv;
    int64_t side;
    Sharing sharing;
    Epilogue epilogue;
    /// Whether the transformed inputs and weights are rounded to pairs of BF16 numbers.
    bool has_pairs;
    /// The floats that one position's channels take, and its weights.
    int64_t k_size;
    Panels panels;

    bool heeds_bfloat() const { return epilogue.storage() == Storage::also_bfloat; }
    int64_t span() const { return side + kernel_side - 1; }
    int64_t positions() const { return span() * span(); }
  };

  WinogradRun(const Fixed& fixed, const SymbolValues& symbols)
      : LayerRun(fixed, fixed.epilogue, symbols),
        fixed_(fixed),
        squares_down_(
            winograd_squares(input_.vertical.output, input_.vertical.dilation, fixed.side)),
        squares_across_(
            winograd_squares(input_.horizontal.output, input_.horizontal.dilation, fixed.side)),
        blocks_(fixed.pool, fixed.sharing, input_.batch * squares_down_ * squares_across_,
                most_block_squares(fixed), tile_rows),
        inputs_(add_transformed(fixed.k_size)),
        sums_(add_transformed(fixed.conv.filters)),
        rows_(workspace.add<const float*>(blocks_.largest(), fixed.pool.size())) {}

  void operator()() const {
    const ConvDesc& conv = fixed_.conv;
    const int64_t positions = fixed_.positions();
    blocks_.run([&](Range block, const Team& team) {
      float* inputs = inputs_.region.in(memory_, team.owner);
      float* sums = sums_.region.in(memory_, team.owner);
      team.for_each_range(block.size(), positions * conv.channels, [&](Range part, int /*worker*/) {
        for (int64_t i = part.begin; i < part.end; ++i)
          transform_input(square_at(block.begin + i), inputs + i * inputs_.square_stride);
      });
      team.for_each_range(positions, conv.channels * conv.filters, [&](Range part, int worker) {
        for (int64_t i = part.begin; i < part.end; ++i)
          multiply(i, block.size(), inputs, sums, worker);
      });
      team.for_each_range(block.size(), positions * conv.filters, [&](Range part, int worker) {
        for (int64_t i = part.begin; i < part.end; ++i) {
          if (i + 1 < part.end) prefetch_output(square_at(block.begin + i + 1));
          transform_output(square_at(block.begin + i), sums + i * sums_.square_stride, worker);
        }
      });
    });
  }

 private:
  /// A block's [square, position, channel or filter].
  struct Transformed {
    Region<float> region;
    int64_t position_stride;
    int64_t square_stride;
  };

  /// By its first output pixel.
  struct Square {
    int64_t image;
    int64_t y;
    int64_t x;
  };

  static int64_t most_block_squares(const Fixed& fixed) {
    const int64_t cached_floats = fixed.sharing == Sharing::blocks ? 96 << 10 : 1 << 20;
    const int64_t square_floats = fixed.positions() * (fixed.k_size + fixed.conv.filters);
    return std::clamp(cached_floats / square_floats, 3 * tile_rows, 32 * tile_rows);
  }

  Transformed add_transformed(int64_t length) {
    // Odd numbers of cache lines keep positions and squares out of each other's cache sets.
    const int64_t position_stride = (ceil_div(length, most_lanes) | 1) * most_lanes;
    const int64_t square_stride = fixed_.positions() * position_stride + most_lanes;
    return {workspace.add(blocks_.largest() * square_stride, blocks_.owners()), position_stride,
            square_stride};
  }

  Square square_at(int64_t number) const {
    const auto start_of = [&](int64_t square, int64_t dilation) {
      return square / dilation * dilation * fixed_.side + square % dilation;
    };
    const int64_t line = number / squares_across_;
    return {line / squares_down_, start_of(line % squares_down_, input_.vertical.dilation),
            start_of(number % squares_across_, input_.horizontal.dilation)};
  }

  void transform_input(const Square& square, float* to) const {
    const float* pixels[most_positions];
    const int64_t top = square.y - input_.vertical.pad_before;
    const int64_t left = square.x - input_.horizontal.pad_before;
    const int64_t span = fixed_.span();
    for (int64_t y = 0; y < span; ++y) {
      for (int64_t x = 0; x < span; ++x) {
        pixels[y * span + x] = input_.pixel(square.image, top + y * input_.vertical.dilation,
                                            left + x * input_.horizontal.dilation);
      }
    }
    (fixed_.heeds_bfloat() ? bfloat_kernels().winograd_input : fixed_.kernels.winograd_input)(
        {.side = fixed_.side,
         .pixels = pixels,
         .channels = fixed_.conv.channels,
         .transformed = to,
         .position_stride = inputs_.position_stride,
         .reads_pairs = input_.has_pairs(),
         .writes_pairs = fixed_.has_pairs});
  }

  void multiply(int64_t position, int64_t squares, const float* inputs, float* sums,
                int worker) const {
    const Panels& panels = fixed_.panels;
    const float** rows = rows_.in(memory_, worker);
    list_rows(inputs + position * inputs_.position_stride, inputs_.square_stride, squares, rows);
    const int64_t all_floats = fixed_.positions() * panels.floats();
    for (int64_t panel = 0; panel < panels.count(); ++panel) {
      const Range columns = panels.columns(panel);
      const int64_t start = position * panels.floats() + panels.offset(panel);
      const int64_t floats = fixed_.k_size * panels.width(panel);
      const int64_t next = (start + floats) % all_floats;
      (fixed_.has_pairs ? bfloat_kernels().multiply : fixed_.kernels.multiply)(
          {.runs = rows,
           .k_size = fixed_.k_size,
           .rows = squares,
           .columns = columns.size(),
           .panel = weights_ + start,
           .destination = {sums + position * sums_.position_stride + columns.begin,
                           sums_.square_stride},
           .upcoming = weights_ + next,
           .upcoming_count = std::min(floats, all_floats - next)});
    }
  }

  void prefetch_output(const Square& square) const {
    const Sweep& down = input_.vertical;
    const int64_t width = input_.horizontal.output;
    if (down.dilation != 1 || input_.horizontal.dilation != 1) return;
    for (int64_t y = square.y; y < std::min(square.y + fixed_.side, down.output); ++y) {
      const int64_t line = (square.image * down.output + y) * width;
      epilogue_.prefetch({line + square.x, line + std::min(square.x + fixed_.side, width)});
    }
  }

  void transform_output(const Square& square, const float* from, int worker) const {
    const int64_t height = input_.vertical.output;
    const int64_t width = input_.horizontal.output;
    if (square.y >= height || square.x >= width) return;
    const int64_t down = input_.vertical.dilation;
    const int64_t across = input_.horizontal.dilation;
    const int64_t corner = (square.image * height + square.y) * width + square.x;
    const WinogradOutputJob job{
        .side = fixed_.side,
        .transformed = from,
        .position_stride = sums_.position_stride,
        .filters = fixed_.conv.filters,
        .rows = std::min(fixed_.side, ceil_div(height - square.y, down)),
        .columns = std::min(fixed_.side, ceil_div(width - square.x, across)),
        .row_step = down * width,
        .column_step = across,
        .destination = epilogue_.destination(corner, 0),
        .activation = epilogue_.activation()};
    (fixed_.heeds_bfloat() ? bfloat_kernels().winograd_output
                           : fixed_.kernels.winograd_output)(job);
    const int64_t neighbours = across == 1 ? job.columns : 1;
    for (int64_t y = 0; y < job.rows; ++y) {
      for (int64_t x = 0; x < job.columns; x += neighbours) {
        const int64_t first = corner + y * job.row_step + x * across;
        epilogue_.interpret({first, first + neighbours}, {0, job.filters}, worker);
      }
    }
  }

  const Fixed& fixed_;
  int64_t squares_down_;
  int64_t squares_across_;
  Blocks blocks_;
  Transformed inputs_;
  Transformed sums_;
  Region<const float*> rows_;
};

/// The [position, tap] matrix that transforms a kernel. Along one axis it evaluates the kernel as a
/// polynomial at each point, and divides by that point's distances from the others.
std::vector<float> kernel_transform(int64_t side) {
  constexpr double inner = winograd_inner_point;
  constexpr double outer = winograd_outer_point;
  const auto points = side == 2 ? std::vector<double>{0, 1, -1}
                                : std::vector<double>{0, inner, -inner, outer, -outer};
  std::vector<std::array<double, kernel_side>> along_axis;
  for (const double point : points) {
    double distances = 1;
    for (const double other : points) distances *= other == point ? 1 : point - other;
    along_axis.push_back({1 / distances, point / distances, point * point / distances});
  }
  along_axis.push_back({0, 0, 1});
  std::vector<float> matrix;
  for (const auto& down : along_axis) {
    for (const auto& across : along_axis) {
      for (int64_t tap = 0; tap < kernel_taps; ++tap) {
        matrix.push_back(static_cast<float>(down[tap / kernel_side] * across[tap % kernel_side]));
      }
    }
  }
  return matrix;
}

PackedWeights pack_weights(const WinogradRun::Fixed& fixed) {
  const Panels& panels = fixed.panels;
  const FilterBank bank(fixed.conv);
  const std::vector<float> transform = kernel_transform(fixed.side);
  const float* rows[most_positions];
  list_rows(transform.data(), kernel_taps, fixed.positions(), rows);
  PackedWeights packed = allocate_weights(fixed.positions() * panels.floats());
  fixed.pool.for_each(panels.count(), [&](int64_t panel, int /*worker*/) {
    const int64_t width = panels.width(panel);
    float* to = static_cast<float*>(packed.memory.get()) + panels.offset(panel);
    // [position, channel of the pair, filter].
    std::vector<float> pair(fixed.has_pairs ? fixed.positions() * 2 * width : 0);
    panels.for_each_channel(bank, 0, panel, [&](int64_t channel, const float* taps) {
      const Destination destination =
          fixed.has_pairs ? Destination{pair.data() + channel % 2 * width, 2 * width}
                          : Destination{to + channel * width, panels.floats()};
      fixed.kernels.multiply({.runs = rows,
                              .k_size = kernel_taps,
                              .rows = fixed.positions(),
                              .columns = width,
                              .panel = taps,
                              .destination = destination});
      if (!fixed.has_pairs || (channel % 2 == 0 && channel + 1 < fixed.conv.channels)) return;
      for (int64_t position = 0; position < fixed.positions(); ++position) {
        bfloat_kernels().pair_rows(pair.data() + position * 2 * width, 1 + channel % 2, width,
                                   to + position * panels.floats() + channel / 2 * width);
      }
    });
  });
  return packed;
}

}  // namespace

std::unique_ptr<Kernel> make_winograd_conv(const StepContext& context, int64_t side, bool in_bfloat,
                                           Sharing sharing, WeightPool& weights) {
  const ConvDesc& conv = context.step.conv();
  const Storage storage = multiplies_in_bfloat(context) ? Storage::also_bfloat : Storage::fp32;
  const int64_t k_size = in_bfloat ? ceil_div(conv.channels, 2) : conv.channels;
  const WinogradRun::Fixed fixed{context,
                                 conv,
                                 side,
                                 sharing,
                                 Epilogue(context, storage),
                                 in_bfloat,
                                 k_size,
                                 Panels(context.kernels, k_size, conv.filters)};
  const std::string packing = text("winograd{}{}", side, in_bfloat ? "_pairs" : "");
  return std::make_unique<KernelOf<WinogradRun>>(
      fixed, weights.get(packing, [&] { return pack_weights(fixed); }));
}

}  // namespace ingot::cpu
