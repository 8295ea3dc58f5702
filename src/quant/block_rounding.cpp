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
  BlockRounder(const Tensor& weights, const BlockQuantization& format,
               const ErrorFeedback* feedback)
      : feedback_(feedback),
        format_(format),
        weights_(converted(weights, DataType::float32)),
        columns_(weights.shape()[1]),
        codes_(filled_tensor(DataType::uint8, {columns_, format.code_bytes()}, 0)),
        scales_(weights.type(), {columns_, format.blocks()}),
        zero_points_(filled_tensor(DataType::uint8, {columns_, format.zero_point_bytes()}, 0)) {}

  std::vector<Tensor> run() {
    ThreadScope::pool().for_each(ceil_div(columns_, strip), [&](int64_t number, int /*worker*/) {
      round_strip(number * strip, std::min(strip, columns_ - number * strip));
    });
    return {codes_, scales_, zero_points_};
  }

 private:
  static constexpr int64_t strip = ErrorFeedback::strip;

  void round_strip(int64_t first_column, int64_t width) {
    // Feedback moves the weights that are rounded, but errors count from the original ones.
    std::vector<float> moved(format_.depth * strip);
    for (int64_t k = 0; k < format_.depth; ++k) {
      std::copy_n(weights_.data<float>() + k * columns_ + first_column, width, &moved[k * strip]);
    }
    std::vector<float> errors = moved;
    for (int64_t block = 0; block < format_.blocks(); ++block) {
      const int64_t begin = block * format_.block_size;
      const int64_t end = std::min(begin + format_.block_size, format_.depth);
      if (feedback_ != nullptr) feedback_->carry(errors.data(), 0, moved.data(), begin, end);
      std::array<CodeGrid, strip> grids;
      std::vector<float> gathered(end - begin);
      for (int64_t i = 0; i < width; ++i) {
        for (int64_t k = begin; k < end; ++k) gathered[k - begin] = moved[k * strip + i];
        grids[i] = store_grid(first_column + i, block, gathered);
      }
      for (int64_t k = begin; k < end; ++k) {
        if (feedback_ != nullptr) feedback_->carry(errors.data(), begin, moved.data(), k, k + 1);
        for (int64_t i = 0; i < width; ++i) {
          const int code = grids[i].code_of(moved[k * strip + i]);
          format_.pack(code, codes_.data<uint8_t>() + (first_column + i) * format_.code_bytes(), k);
          errors[k * strip + i] -= static_cast<float>(code - grids[i].zero_point) * grids[i].scale;
        }
      }
    }
  }

  CodeGrid store_grid(int64_t column, int64_t block, std::span<const float> weights) {
    CodeGrid grid = best_grid(weights, (1 << format_.bits) - 1);
    // The codes must suit the scale as it is stored, which may be in 16 bits.
    const int64_t place = column * format_.blocks() + block;
    set_real(scales_, place, grid.scale);
    grid.scale = static_cast<float>(real_at(scales_, place));
    format_.pack(grid.zero_point,
                 zero_points_.data<uint8_t>() + column * format_.zero_point_bytes(), block);
    return grid;
  }

  const ErrorFeedback* feedback_;
  BlockQuantization format_;
  Tensor weights_;
  int64_t columns_;
  Tensor codes_;
  Tensor scales_;
  Tensor zero_points_;
};

}  // namespace

std::vector<Tensor> round_in_blocks(const Tensor& weights, const BlockQuantization& format,
                                    const ErrorFeedback* feedback) {
  return BlockRounder(weights, format, feedback).run();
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
