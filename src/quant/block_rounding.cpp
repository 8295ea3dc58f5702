#include "quant/block_rounding.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "core/thread_pool.h"

namespace ingot::quant {
namespace {

/// The weights that a block's codes stand for: (code - zero point) * scale.
struct CodeGrid {
  /// A weight below the first code's or above the last one's takes that code.
  int code_of(float weight) const {
    if (scale == 0) return zero_point;
    const float position = weight / scale + static_cast<float>(zero_point) + 0.5F;
    return static_cast<int>(std::clamp(position, 0.0F, static_cast<float>(last_code)));
  }

  float scale = 0;
  int zero_point = 0;
  int last_code = 0;
};

struct FittedGrid {
  CodeGrid grid;
  double squared_error = std::numeric_limits<double>::infinity();
};

/// Keeps the codes that `grid` gives, and finds their best scale by least squares.
FittedGrid with_best_scale(CodeGrid grid, std::span<const float> weights) {
  double weights_by_steps = 0;
  double squared_steps = 0;
  double squared_weights = 0;
  for (const float weight : weights) {
    const double steps = grid.code_of(weight) - grid.zero_point;
    weights_by_steps += weight * steps;
    squared_steps += steps * steps;
    squared_weights += static_cast<double>(weight) * weight;
  }
  const double scale = squared_steps > 0 ? weights_by_steps / squared_steps : 0;
  grid.scale = static_cast<float>(scale);
  return {grid, squared_weights - scale * weights_by_steps};
}

/// A grid that clips the extreme weights has finer steps for the rest, so a few widths are tried.
CodeGrid best_grid(std::span<const float> weights, int last_code) {
  constexpr std::array<double, 7> extra_steps{0, -0.4, 0.4, 0.8, 1.2, 1.7, 2.3};
  const auto [least, greatest] = std::ranges::minmax(weights);
  // The zero point is a code, so the grid must include 0.
  const double low = std::min(least, 0.0F);
  const double high = std::max(greatest, 0.0F);
  if (low == high) return {0, 0, last_code};
  FittedGrid best;
  for (const double extra : extra_steps) {
    const double scale = (high - low) / (last_code + extra);
    const double centered = std::round((last_code - (low + high) / scale) / 2);
    const int zero_point = std::clamp(static_cast<int>(centered), 0, last_code);
    const FittedGrid fitted =
        with_best_scale({static_cast<float>(scale), zero_point, last_code}, weights);
    if (fitted.squared_error < best.squared_error) best = fitted;
  }
  return best.grid;
}

class BlockRounder {
 public:
  BlockRounder(const Tensor& weights, const BlockQuantization& format)
      : format_(format),
        weights_(converted(weights, DataType::float32)),
        columns_(weights.shape()[1]),
        codes_(filled_tensor(DataType::uint8, {columns_, format.code_bytes()}, 0)),
        scales_(weights.type(), {columns_, format.blocks()}),
        zero_points_(filled_tensor(DataType::uint8, {columns_, format.zero_point_bytes()}, 0)) {}

  std::vector<Tensor> run() {
    for_each_part(columns_, weights_.byte_count(), [&](int64_t first, int64_t end) {
      std::vector<float> gathered(format_.block_size);
      // Neighbouring columns share cache lines, so they are the inner loop.
      for (int64_t block = 0; block < format_.blocks(); ++block) {
        for (int64_t column = first; column < end; ++column) round_block(column, block, gathered);
      }
    });
    return {codes_, scales_, zero_points_};
  }

 private:
  void round_block(int64_t column, int64_t block, std::span<float> room) {
    const int64_t first = block * format_.block_size;
    const std::span<float> weights = room.first(std::min(std::ssize(room), format_.depth - first));
    const float* source = weights_.data<float>() + first * columns_ + column;
    for (int64_t i = 0; i < std::ssize(weights); ++i) weights[i] = source[i * columns_];

    CodeGrid grid = best_grid(weights, (1 << format_.bits) - 1);
    // The codes must suit the scale as it is stored, which may be in 16 bits.
    const int64_t place = column * format_.blocks() + block;
    set_real(scales_, place, grid.scale);
    grid.scale = static_cast<float>(real_at(scales_, place));
    format_.pack(grid.zero_point,
                 zero_points_.data<uint8_t>() + column * format_.zero_point_bytes(), block);
    uint8_t* codes = codes_.data<uint8_t>() + column * format_.code_bytes();
    for (int64_t i = 0; i < std::ssize(weights); ++i) {
      format_.pack(grid.code_of(weights[i]), codes, first + i);
    }
  }

  BlockQuantization format_;
  Tensor weights_;
  int64_t columns_;
  Tensor codes_;
  Tensor scales_;
  Tensor zero_points_;
};

}  // namespace

std::vector<Tensor> round_in_blocks(const Tensor& weights, const BlockQuantization& format) {
  return BlockRounder(weights, format).run();
}

std::vector<Tensor> round_by_rows(const Tensor& table) {
  constexpr int largest_code = 127;
  const Tensor wide = converted(table, DataType::float32);
  const int64_t rows = table.shape()[0];
  const int64_t width = table.shape()[1];
  Tensor codes(DataType::int8, table.shape());
  Tensor scales(DataType::float32, {rows, 1});
  for_each_part(rows, wide.byte_count(), [&](int64_t first, int64_t end) {
    for (int64_t row = first; row < end; ++row) {
      const std::span<const float> weights(wide.data<float>() + row * width, width);
      const auto [least, greatest] = std::ranges::minmax(weights);
      const CodeGrid grid{std::max(-least, greatest) / largest_code, largest_code,
                          2 * largest_code};
      scales.data<float>()[row] = grid.scale;
      std::ranges::transform(weights, codes.data<int8_t>() + row * width, [&](float weight) {
        return static_cast<int8_t>(grid.code_of(weight) - grid.zero_point);
      });
    }
  });
  return {codes, scales};
}

}  // namespace ingot::quant
